"""Looking at environments before a run, in a process of their own, since one may crash or hold a renderer."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quickroll.benchmarks.gym.portable.trial import Found, Trial
from quickroll.benchmarks.held import hold
from quickroll.core.errors import CallError, QuickrollError
from quickroll.process.children import describe_exit, kill_child, last_lines, start_child
from quickroll.process.lifeline import die_with_parent
from quickroll.process.portable.blame import described

if TYPE_CHECKING:
    from quickroll.benchmarks.gym.benchmark import Gym

SECONDS_A_TASK = 600


def survey(benchmark: "Gym") -> dict[str, Found]:
    """What a trial finds of each task."""
    return _survey(pickle.dumps(benchmark), len(benchmark.names()))


@cache
def _survey(pickled_benchmark: bytes, tasks: int) -> dict[str, Found]:
    """A study asks the same for each of its cells."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        letter = Path(folder, "letter")
        letter.write_bytes(pickled_benchmark)
        child = start_child(__name__, [str(letter)], {}, log)
        try:
            status = child.wait(SECONDS_A_TASK * tasks)
        except subprocess.TimeoutExpired:
            raise QuickrollError(f"The environment does not start: it hangs.\n{last_lines(log)}") from None
        finally:
            kill_child(child)
        if not letter.with_suffix(".json").exists():
            raise QuickrollError(f"The environment does not start: it {describe_exit(status)}.\n{last_lines(log, 12)}")
        answer = json.loads(letter.with_suffix(".json").read_bytes())
    if isinstance(answer, str):
        raise QuickrollError(answer)
    return dict(answer)


def _answer(benchmark: "Gym") -> dict[str, Any] | str:
    found = {}
    for name in benchmark.names():
        try:
            trial = hold(benchmark.python, Trial, benchmark.recipe(name), benchmark.reading())
            found[name] = trial.run()
            trial.close()
        except QuickrollError as error:
            return str(error)
        except CallError as error:  # A guest has described it already.
            return f"The environment {name} does not start: {error}"
        except (Exception, SystemExit) as error:
            return f"The environment {name} does not start: {described(error)}"
    return found


if __name__ == "__main__":
    die_with_parent()
    letter = Path(sys.argv.pop())
    letter.with_suffix(".json").write_text(json.dumps(_answer(pickle.loads(letter.read_bytes()))))
    os._exit(0)  # A renderer's teardown may hang or crash.
