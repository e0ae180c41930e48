site_name: quickroll
site_description: Score robot policies in simulation
use_directory_urls: false # So that the built site opens from disk.

theme:
  name: material
  font: false # The site loads nothing from the network.
  features: [content.code.copy, navigation.sections, navigation.footer, search.highlight, search.suggest]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

hooks: [scripts/docs_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            heading_level: 3

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

validation: # With --strict, each of these fails the build.
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - install.md
  - Tutorial: tutorial.md
  - How to:
      - how-to/score-a-checkpoint.md
      - how-to/own-policy.md
      - how-to/own-environment.md
      - how-to/paper-protocol.md
      - how-to/paper-table.md
      - how-to/gpus-and-clusters.md
      - how-to/score-is-zero.md
  - Benchmarks:
      - Overview: benchmarks/index.md
      - benchmarks/libero.md
      - benchmarks/libero_plus.md
      - benchmarks/libero_pro.md
      - benchmarks/calvin.md
      - benchmarks/simpler.md
      - benchmarks/maniskill.md
      - benchmarks/metaworld.md
      - benchmarks/pusht.md
      - benchmarks/aloha.md
      - benchmarks/gym.md
      - benchmarks/lerobot.md
  - Policies:
      - policies.md
      - python-policies.md
      - stable-baselines3.md
      - servers.md
      - guests.md
      - latency.md
  - Results:
      - results.md
      - resuming.md
      - studies.md
      - tables.md
      - stopping.md
      - statistics.md
  - Reference:
      - from-lerobot-eval.md
      - commands.md
      - python.md
      - api.md
      - scaling.md
      - run-folder.md
      - performance.md
      - architecture.md
      - internals.md
      - tests.md
