"""`quickroll eval`."""

import time

from quickroll.cli.arguments import read
from quickroll.cli.display import Display
from quickroll.cli.scores import conclude
from quickroll.core.settings import Settings
from quickroll.workflows.resuming import with_stored_flags
from quickroll.workflows.session import evaluate


def run(arguments: list[str]) -> int:
    began = time.time()
    flags, _ = read(arguments)
    with Display() as display:
        summary = evaluate(with_stored_flags(Settings.from_flags(flags)), display)
    return conclude(summary, began) if summary else 0
