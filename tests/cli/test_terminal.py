"""Whatever becomes of a command's terminal, its output or its first moments."""

import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pytest

from quickroll.cli.display import show
from quickroll.reports.layout import TextTable
from tests.support.processes import QUICKROLL, TOY, cli, stored, wait_for
from tests.support.runs import toy_run

RUN = ["eval", *TOY, "--eval.n_episodes=10", "--output_dir=out"]


def shell(arguments, rest, status=0):
    return cli(
        "-o", "pipefail", "-c", f"{shlex.join([*QUICKROLL, *arguments])} {rest}", program=["bash"], status=status
    )


@pytest.mark.parametrize("rest", ["2>&1 | head -1", ">&- 2>&-", ">/dev/full"])
def test_a_run_outlives_its_output(rest):
    shell(RUN, rest)
    assert len(stored("out")) == 20
    assert Path("out/report.html").exists()


def test_output_that_is_the_product_must_arrive():
    toy_run("out")
    assert "No space left" in shell(["report", "out", "--format=csv"], ">/dev/full", status=2)


def test_a_run_outlives_its_terminal():
    ours, terminal = pty.openpty()
    command = ["setsid", "--ctty", *QUICKROLL, *RUN, "--env.step_seconds=0.02"]
    process = subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    wait_for(lambda: stored("out"))
    os.close(ours)
    assert (process.wait(), len(stored("out"))) == (0, 20)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("library", ["_multiarray_umath", "libtorch", "torchvision"])
def test_a_signal_during_start_up_gives_no_traceback(number, library, launch, checkpoint):
    path = checkpoint("act", "toy", n_action_steps=4)
    process = launch("eval", "--env.type=toy", f"--policy.path={path}", "--eval.n_episodes=9999")
    wait_for(lambda: any(library in mapped.path for mapped in psutil.Process(process.pid).memory_maps()))
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert "Traceback" not in process.output()


def test_names_and_a_small_character_set_do_no_harm():
    result = subprocess.run(
        [*QUICKROLL, *RUN, "--job_name=red\x1b[31m\udcff", "--env.task=a\x1b]0;x\x07"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "latin-1"},
    )
    output = (result.stdout + result.stderr).decode()
    assert result.returncode == 0, output
    assert "\x1b" not in output
    assert all(words in output for words in (r"red\x1b[31m", r"a\x1b]0;x\x07", "0.0–"))


def test_a_narrow_table_breaks_names_between_their_words(monkeypatch):
    ours, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    monkeypatch.setenv("COLUMNS", "80")
    name = "pick_up_the_black_bowl_between_the_plate_and_the_ramekin_and_place_it_on_the_plate"
    with open(terminal, "w") as screen:  # noqa: PTH123
        monkeypatch.setattr(sys, "stdout", screen)
        table = TextTable(["Group", "Id", "Task"], ["Successes", "Rate", "95% interval"])
        table.add("libero_spatial", "7", name, "50/50", "100.0%", "92.9–100.0%")
        show(table)
        lines = re.sub(r"\x1b\[.*?m", "", os.read(ours, 10_000).decode()).splitlines()
    assert max(map(len, lines)) <= 80
    assert re.findall("[a-z]+", " ".join(lines[3:])) == ["libero", "spatial", *name.split("_")]


def test_help_lists_the_flags_of_the_benchmark_named():
    assert "--env.control_mode {relative,absolute}" in cli("eval", "--env.type=libero", "--help")
    assert "--env.split " in cli("eval", "--help", "--env.type", "robocasa")


@pytest.mark.parametrize(("name", "start"), [("t.csv", "job_name,"), ("t.MD", "| Group"), ("t.html", "<!doctype")])
def test_a_reports_format_follows_its_name(name, start):
    toy_run("out")
    cli("report", "out", f"--output={name}")
    assert Path(name).read_text().strip().startswith(start)
    assert "no name for a report" in cli("report", "out", "--output=.", status=2)


def test_windows_is_refused_in_one_line():
    code = "import sys; from quickroll.cli import dispatch, main; sys.platform = 'win32'; main.main(['status', '.'])"
    assert cli("-c", code, program=[sys.executable], status=2).splitlines() == [
        "quickroll: error: Windows is not supported. Run quickroll under WSL 2, on Linux or on macOS."
    ]
