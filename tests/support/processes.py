import contextlib
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from quickroll.results.store.folder import read_folders
from tests.support.runs import command as run_command

QUICKROLL = [sys.executable, "-m", "quickroll"]
READERS = ("compare", "merge", "report", "status", "table")
TOY = ["--env.type=toy", "--policy.type=random", "--eval.video=none"]


def require(available, reason):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def cli(*arguments, status=0, env=None, prefix=(), program=QUICKROLL):
    """Run a command to its end, and give all that it printed.

    One that only reads results runs in this process, unless it is refused or is given its own surroundings. Pass
    `env={}` where it must know nothing that this process has learnt, such as a secret.
    """
    if (env, prefix, program) == (None, (), QUICKROLL) and status != 2 and arguments and arguments[0] in READERS:
        with io.StringIO(newline=None) as out, io.StringIO(newline=None) as errors:
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(errors):
                returned = run_command(*arguments)
            output = out.getvalue() + errors.getvalue()
        assert returned == status, output
        return output
    environment = {name: value for name, value in (os.environ | (env or {})).items() if value is not None}
    command = [*prefix, *program, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, stdin=subprocess.DEVNULL)
    output = result.stdout + result.stderr
    assert result.returncode == status, output
    assert "Traceback" not in output, output
    return output


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.05)
    return result


def stored(folder):
    return read_folders([Path(folder)]).finished


class Launcher:
    """Starts commands in the background, and ends those that a test leaves."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []

    def __call__(self, *arguments, env=None, program=QUICKROLL):
        log = self._folder / f"command-{len(self._started)}.log"
        with log.open("w") as output:
            process = psutil.Popen(
                [*program, *map(str, arguments)], stdout=output, stderr=output, env=os.environ | (env or {})
            )
        process.output = log.read_text
        self._started.append(process)
        return process

    def end_all(self):
        for process in self._started:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.poll() is None:
                    for member in [*process.children(recursive=True), process]:
                        with contextlib.suppress(psutil.NoSuchProcess):
                            member.kill()
                    process.wait()
