"""`quickroll doctor`."""

import contextlib
import json
import sys
from collections.abc import Iterable

from quickroll.cli.arguments import pop_switch, read, require_no_flags
from quickroll.cli.display import console
from quickroll.core.errors import REFUSED_STATUS
from quickroll.core.wording import printable
from quickroll.tools.device_report import device_report
from quickroll.tools.doctor import Finding, examine

STYLES = {"ok": "green", "absent": "dim", "warning": "yellow", "failed": "red"}


def run(arguments: list[str]) -> int:
    flags = read(arguments)[0]
    as_json = pop_switch(flags, "json")
    require_no_flags(flags, "doctor")
    if as_json:
        return _report(examine())
    status, output = 0, console()
    for finding in examine():
        output.print(f"{finding.verdict:8}", style=STYLES[finding.verdict], end="")
        output.print(f"{finding.subject:10} {printable(finding.detail)}", soft_wrap=True)
        if finding.verdict == "failed":
            status = REFUSED_STATUS
    return status


def _report(findings: Iterable[Finding]) -> int:
    with contextlib.redirect_stdout(sys.stderr):  # Libraries print as they load.
        report = device_report(list(findings))
    print(json.dumps(report, indent=2))
    has_failed = any(one["verdict"] == "failed" for one in report["findings"])
    return REFUSED_STATUS if has_failed or not all(path["agrees"] for path in report["paths"]) else 0
