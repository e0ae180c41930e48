"""`quickroll report`."""

import sys

from quickroll.cli.display import emit, say
from quickroll.cli.parser import COMMANDS
from quickroll.interfaces.errors import INCOMPLETE_STATUS, QuickrollError
from quickroll.interfaces.notices import count, printable
from quickroll.process.files import write_whole
from quickroll.reports.pages.report import as_html, write_report
from quickroll.reports.scores import as_csv, as_markdown
from quickroll.results.store.folder import open_run
from quickroll.results.store.outputs import REPORT_FILE
from quickroll.results.summary import Summary

FORMATS = {".html": "html", ".htm": "html", ".md": "markdown", ".markdown": "markdown", ".csv": "csv"}
NOT_REPORTS = (".sqlite", ".json", ".mp4", ".pdf", ".xlsx", ".png")


def run(arguments: list[str]) -> int:
    options, _ = COMMANDS["report"].parse(arguments)
    folder = options.folder
    output, suffix = options.output, options.output.suffix.lower() if options.output else ""
    if output and (output.is_dir() or suffix in NOT_REPORTS):
        raise QuickrollError(f"--output={output} is no name for a report. Give a file ending in .html, .md or .csv.")
    summary = Summary(open_run(folder), everything=options.all)
    kind = options.format or FORMATS.get(suffix, "html")
    baseline = Summary(open_run(options.baseline)) if options.baseline else None
    if baseline and kind != "html":
        raise QuickrollError("--baseline goes into the HTML report. Drop it, or the other format.")
    if kind != "html":
        text = as_csv(summary) if kind == "csv" else as_markdown(summary)
        if output:
            write_whole(output, text)
        else:
            emit(text)
    elif output and output.resolve() != (folder / REPORT_FILE).resolve():
        may_link = options.embed_videos is False and output.parent.resolve() == folder.resolve()
        write_whole(output, as_html(summary, not may_link, baseline))
    else:
        output = folder / REPORT_FILE
        write_report(summary, options.embed_videos, baseline)
    if output:
        say(f"Wrote {output}")
    if summary.not_shown:
        print(f"--all adds {count(summary.not_shown, 'more episode')} that the folder holds.", file=sys.stderr)
    if not summary.complete:
        print(printable(summary.gap), file=sys.stderr)
    return 0 if summary.complete else INCOMPLETE_STATUS
