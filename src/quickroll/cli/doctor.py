"""`quickroll doctor`."""

import contextlib
import json
import sys
from collections.abc import Iterable

from quickroll.bridge import imports
from quickroll.cli.display import console
from quickroll.cli.parser import COMMANDS
from quickroll.interfaces.errors import REFUSED_STATUS
from quickroll.interfaces.notices import printable
from quickroll.settings.flags import section
from quickroll.tools.device_report import device_report
from quickroll.tools.doctor import Finding, examine, examine_benchmark

STYLES = {"ok": "green", "absent": "dim", "warning": "yellow", "failed": "red"}


def run(arguments: list[str]) -> int:
    options, flags = COMMANDS["doctor"].parse(arguments)
    imports.several_families = options.json  # The report tries ACT and Diffusion.
    findings = examine_benchmark(env) if (env := section(flags, "env")) else examine()
    if options.json:
        return _report(findings)
    status, output = 0, console()
    for finding in findings:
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
