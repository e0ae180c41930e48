"""The manual's examples run, and its commands, flags and links exist. `make lint` checks the site's own links."""

import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest

from bench.standins import ROOT
from quickroll.benchmarks.registry import BUILT_IN
from quickroll.cli.help import descriptions
from quickroll.cli.parser import COMMANDS
from quickroll.settings.decoding import decode
from quickroll.settings.flags import parse_arguments
from quickroll.settings.options import Settings
from tests.support.manual import OUTPUT, PAGES, blocks, first_line_missing, run_examples

LIBERO = ("docs/benchmarks/libero.md", "docs/how-to/paper-protocol.md")
SLOW = (*LIBERO, *(f"docs/benchmarks/{name}.md" for name in ("aloha", "maniskill", "metaworld", "pusht", "robosuite")))
NOT_INSTALLABLE = ("docs/benchmarks/calvin.md", "docs/benchmarks/simpler.md")  # No registry has their simulators.
OTHER_ENV_FLAGS = ("discover_packages_path", "hub_path", "max_parallel_tasks", "seed", "split")  # Of other packages.
WITH_EXAMPLES = [
    page for page in PAGES if page not in NOT_INSTALLABLE and any(block.title == OUTPUT for block in blocks(page))
]


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=[pytest.mark.slow] * (page in SLOW)) for page in WITH_EXAMPLES]
)
def test_the_examples_print_what_the_page_shows(page, checkpoint, request):
    if page in LIBERO:
        request.getfixturevalue("libero_assets")
    if "my_checkpoint" in PAGES[page].read_text():
        Path("my_checkpoint").symlink_to(checkpoint("act", "pusht"))
    for shown, printed in run_examples(page):
        assert first_line_missing(shown, printed) is None, printed


def test_an_output_that_differs_is_noticed():
    printed = "a   1/2\nTime: 3 s\nb 2/2\n"
    assert first_line_missing("a 1/2\n...\nb ...", printed) is None
    assert first_line_missing("a 1/", printed) == "a 1/"
    assert first_line_missing("b 2/2\na 1/2", printed) == "a 1/2"


def commands():
    scripts = (block.text for page in PAGES for block in blocks(page) if block.language == "sh")
    for script in scripts:
        for line in re.findall(r"^quickroll (.*)", script.replace("\\\n", " "), re.MULTILINE):
            yield [word for word in shlex.split(line, comments=True) if not word.startswith("$")]


def test_every_command_in_the_manual_has_only_flags_that_exist():
    found = list(commands())
    assert len(found) > 50
    for name, *words in found:
        if name != "eval":
            own = {word.partition("=")[0] for word in words if re.match(r"--[\w-]+(=|$)", word)}
            assert not [flag for flag in own if flag not in COMMANDS[name].help() + COMMANDS["eval"].help()], words
        elif not {"--help", "$RUN"} & set(words):
            env = Settings.from_flags(parse_arguments(words)[0]).env
            if (kind := env.pop("type", None)) in BUILT_IN and kind != "gym" and "server.endpoint" not in env:
                decode(BUILT_IN[kind], env, "env.")


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_benchmark_is_listed_and_its_help_describes_every_flag(name):
    assert {field.name for field in fields(BUILT_IN[name])} <= descriptions(BUILT_IN[name]).keys()
    assert f"`{name}`" in PAGES["docs/benchmarks/index.md"].read_text()


def test_every_flag_in_the_manuals_text_exists():
    """A policy's flags are its own, so they are not checked."""
    helps = [command.help() for command in COMMANDS.values()]
    known = set(re.findall(r"--(?:env|eval)\.\w+", " ".join(helps)))
    known |= {f"--env.{field.name}" for kind in BUILT_IN.values() for field in fields(kind)}
    known |= {f"--env.{name}" for name in OTHER_ENV_FLAGS}
    for page, path in PAGES.items():
        assert not set(re.findall(r"`(--(?:env|eval)\.[a-z_\d]+)", path.read_text())) - known, page


def test_the_readmes_links_lead_somewhere():
    links = re.findall(r"\]\((docs/[^)#]*)#?([^)]*)\)", PAGES["README.md"].read_text())
    assert links
    for path, anchor in links:
        assert (ROOT / path).is_file(), path
        if anchor:
            assert re.search(rf"^#+ {anchor.replace('-', '.')}$", (ROOT / path).read_text(), re.MULTILINE | re.I)
