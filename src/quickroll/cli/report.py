"""`quickroll report`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from quickroll.cli.arguments import read
from quickroll.core.files import write_whole
from quickroll.core.flags import decode
from quickroll.results.folder import open_run
from quickroll.results.report import REPORT_FILE, as_html
from quickroll.results.summary import Summary
from quickroll.results.tables import as_csv, as_markdown


@dataclass(frozen=True)
class Options:
    format: Literal["html", "markdown", "md", "csv"] = "html"
    output: Path | None = None
    embed_videos: bool = False


def run(arguments: list[str]) -> int:
    flags, (folder,) = read(arguments, "report DIR", 1, 1)
    options = decode(Options, flags)
    summary = Summary(open_run(folder))
    output = options.output
    if options.format == "html":
        output = output or folder / REPORT_FILE
        away_from_videos = output.parent.resolve() != folder.resolve()
        text = as_html(summary, options.embed_videos or away_from_videos)
    else:
        text = as_csv(summary) if options.format == "csv" else as_markdown(summary)
    if output:
        write_whole(output, text)
        print(f"Wrote {output}")
    else:
        sys.stdout.write(text)
    return 0
