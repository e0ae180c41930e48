"""The examples in the manual's pages.

A code block with `title="NAME"` is a file. An `sh` or `python` block that is followed by a block with `title="Output"`
is run. The lines of that block must be among those that it prints, in order, and `...` stands for any text.
"""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from bench.standins import ROOT
from tests.support.processes import cli

PAGES = {str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
OUTPUT = "Output"


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page):
    fences = [token for token in MarkdownIt().parse(PAGES[page].read_text()) if token.type == "fence"]
    return [
        Block(fence.info.partition(" ")[0], "".join(re.findall(r'title="(.*?)"', fence.info)), fence.content)
        for fence in fences
    ]


def run_examples(page):
    """Run them in the working folder. Yields the output that the page shows for each, and all that it printed."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    programs = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    previous = None
    for block in blocks(page):
        if block.title == OUTPUT:
            program = ["bash", "-c", '"$@" 2>&1', "-", *programs[previous.language]]
            yield block.text, cli(previous.text, program=program, env={"PATH": path, "COLUMNS": None})
        elif block.title:
            Path(block.title).write_text(block.text)
        previous = block


def first_line_missing(shown, printed):
    rest = (" ".join(line.split()) for line in printed.splitlines())
    for line in (" ".join(line.split()) for line in shown.splitlines()):
        pattern = re.compile(".*".join(map(re.escape, line.split("..."))))
        if line not in ("", "...") and not any(map(pattern.fullmatch, rest)):
            return line
    return None
