"""`quickroll eval`."""

import time

from quickroll.cli.display import Display
from quickroll.cli.parser import COMMANDS
from quickroll.cli.scores import conclude
from quickroll.run.resuming import with_stored_flags
from quickroll.run.session import Session
from quickroll.settings.options import Settings
from quickroll.tools.evaluation import evaluate


def run(arguments: list[str]) -> int:
    began = time.time()
    _, flags = COMMANDS["eval"].parse(arguments)
    with Display() as display, Session(display) as session:
        summary = evaluate(session, with_stored_flags(Settings.from_flags(flags)))
    return conclude(summary, began) if summary else 0
