"""`quickroll doctor`."""

from quickroll.cli.arguments import read, require_no_flags
from quickroll.cli.display import console
from quickroll.core.errors import REFUSED_STATUS
from quickroll.core.wording import printable
from quickroll.settings.flags import section
from quickroll.tools.doctor import examine, examine_benchmark

STYLES = {"ok": "green", "absent": "dim", "warning": "yellow", "failed": "red"}


def run(arguments: list[str]) -> int:
    flags = read(arguments)[0]
    env = section(flags, "env")
    require_no_flags({name: value for name, value in flags.items() if not name.startswith("env.")}, "doctor")
    status, output = 0, console()
    for finding in examine_benchmark(env) if env else examine():
        output.print(f"{finding.verdict:8}", style=STYLES[finding.verdict], end="")
        output.print(f"{finding.subject:10} {printable(finding.detail)}", soft_wrap=True)
        if finding.verdict == "failed":
            status = REFUSED_STATUS
    return status
