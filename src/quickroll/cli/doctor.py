"""`quickroll doctor`."""

from quickroll.cli.arguments import read, require_no_flags
from quickroll.cli.display import console
from quickroll.core.errors import REFUSED_STATUS
from quickroll.core.wording import printable
from quickroll.tools.doctor import examine

STYLES = {"ok": "green", "absent": "dim", "warning": "yellow", "failed": "red"}


def run(arguments: list[str]) -> int:
    require_no_flags(read(arguments)[0], "doctor")
    status, output = 0, console()
    for finding in examine():
        output.print(f"{finding.verdict:8}", style=STYLES[finding.verdict], end="")
        output.print(f"{finding.subject:10} {printable(finding.detail)}", soft_wrap=True)
        if finding.verdict == "failed":
            status = REFUSED_STATUS
    return status
