"""Sphinx's settings. The pages are plain Markdown that reads well in the repository, and `prepare` adds the rest."""

import re
from argparse import SUPPRESS, ArgumentParser

from quickroll.benchmarks.registry import BUILT_IN
from quickroll.cli.help import add_benchmark_flags
from quickroll.cli.parser import COMMANDS

project = html_title = "quickroll"
extensions = ["myst_parser"]
myst_heading_anchors = 4  # The anchors are GitHub's, so one link works in both places.
smartquotes = False  # It would turn the two hyphens of a flag into a dash.

html_theme = "furo"
html_static_path = html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_use_index = False
html_show_search_summary = False  # A browser lets no page that was opened from disk read another.

LISTED_PAGE = re.compile(r"^- \[(.*?)\]\((\S+)\.md\)", re.MULTILINE)
TITLED_BLOCK = re.compile(r'^```(\w+) title="(.*)"$', re.MULTILINE)


def navigation(index):
    """The sidebar has a section for each heading of `index.md` that has a list of pages under it."""
    for section in index.split("\n## ")[1:]:
        if pages := [f"{title} <{page}>" for title, page in LISTED_PAGE.findall(section.replace("`", ""))]:
            yield "\n".join(["\n```{toctree}", ":hidden:", f":caption: {section.splitlines()[0]}", *pages, "```\n"])


def help_texts():
    for name, command in COMMANDS.items():
        yield f"quickroll {name}", command.help()
    for name in BUILT_IN:
        parser = ArgumentParser(usage=SUPPRESS, add_help=False)
        add_benchmark_flags(parser, {"type": name})
        yield f"Flags of {name}", parser.format_help()


def prepare(app, page, source):
    source[0] = TITLED_BLOCK.sub(r"```{code-block} \1\n:caption: \2\n", source[0])
    if page == "index":
        source[0] += "".join(navigation(source[0]))
    elif page == "commands":
        source[0] += "".join(f"\n## {title}\n\n```text\n{text}```\n" for title, text in help_texts())


def setup(app):
    app.connect("source-read", prepare)
