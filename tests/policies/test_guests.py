"""`--policy.python`: a policy in a real Python 3.8 or 3.10 that has NumPy 1 and no quickroll."""

import shlex
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import quickroll
from bench.standins import ROOT
from quickroll import QuickrollError
from tests.support import libero_script
from tests.support.guests import guest_python
from tests.support.processes import cli, stored, wait_for
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy", "task": "a", "cameras": 2}
INLINE = {"use_async_envs": False}


@pytest.fixture(autouse=True)
def _with_the_policies():
    shutil.copy(ROOT / "tests/support/guest_policies.py", "mine.py")


def run(name, python=None, flags=None, output_dir=None, **options):
    policy = {"entry": f"mine.py:{name}"} | ({"python": python} if python else {}) | (flags or {})
    return evaluate_noting(policy, TOY, output_dir=output_dir, **{"n_episodes": 4} | options)


def assert_leaves_no_process():
    def is_gone(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    pids = list(map(int, Path("pids").read_text().split()))
    assert pids
    wait_for(lambda: all(map(is_gone, pids)), 60)


@pytest.mark.parametrize("version", ["3.8", "3.10"])
def test_a_guest_plays_the_same_episodes_in_batches_and_prints_to_a_log(version, capfd):
    python, flags = guest_python(f"py{version.replace('.', '')}"), {"scale": "0.5", "label": "007", "folder": Path("x")}
    here, _ = run("Planner", None, flags, **INLINE)
    capfd.readouterr()
    there, notes = run("Planner", python, flags, "out", batch_size=3, **INLINE)
    assert there.complete
    assert contents(there) == contents(here)
    assert "rows" not in "".join(capfd.readouterr())
    assert f"prints go to {Path('out/logs/policy.log').absolute()}" in notes
    lines = Path("out/logs/policy.log").read_text().splitlines()
    assert f"Python {version}, NumPy 1, 3 rows" in lines
    assert sum(int(line.split()[-2]) for line in lines) == sum(-(-len(one.actions) // 4) for one in there.episodes)


def test_replicas_of_an_object_with_a_reset_play_the_same_episodes_behind_a_launcher():
    here, _ = run("Queued", **INLINE)
    assert len({episode.actions[0].tobytes() for episode in here.episodes}) == 4
    # Like `conda run`, this launcher starts Python as its child, and passes on neither input nor output.
    launcher = shlex.join(["sh", "-c", '"$@" </dev/null >/dev/null 2>&1; exit', "sh", guest_python("py38")])
    there, notes = run("Queued", launcher, workers=3, replicas=2)
    assert contents(there) == contents(here)
    assert "2 replicas" in notes
    assert "called as select_action(observation). reset() is called before each episode" in notes


def test_a_run_resumes_with_the_same_python_however_that_is_named():
    python = guest_python("py38")
    whole, _ = run("Queued", **INLINE)
    run("Queued", python, output_dir="out", n_episodes=2, **INLINE)
    with pytest.raises(QuickrollError, match=r'policy\.python\.python: "3\.8\.\d+" there, "3\.10'):
        run("Queued", guest_python("py310"), output_dir="out", **INLINE)
    flags = ["eval", "--output_dir=out", "--eval.n_episodes=4", "--policy.entry=mine.py:Queued"]
    assert f"add --policy.python={python}" in cli(*flags, status=2)
    Path("my env").symlink_to(Path(python).parents[1])
    assert "2 of them already stored" in cli(*flags, "--policy.python=my env", "--resume=true")
    assert contents("out") == contents(whole)


def test_an_error_shows_the_guests_own_traceback():
    result, notes = run("Fragile", guest_python("py38"), {"fault": "raise"}, **INLINE)
    assert (result.complete, len(contents(result))) == (False, 3)
    (told,) = (notice for notice in notes.notices if "ValueError: the model broke" in notice)
    assert all(words in told for words in ("mine.py", "in act", "self.break_down()", "in break_down"))
    assert "<quickroll" not in told
    assert_leaves_no_process()


@pytest.mark.parametrize(("fault", "words"), [("segfault once", "SIGSEGV"), ("hang once", "--eval.timeout_s")])
def test_a_guest_that_dies_or_hangs_is_replaced(fault, words):
    result, notes = run("Fragile", guest_python("py310"), {"fault": fault}, timeout_s=3, **INLINE)
    assert result.complete
    for episode in result.episodes:
        np.testing.assert_allclose(episode.actions[:, 0], np.repeat([0.1, 0.2, 0.3], 4)[: len(episode.actions)])
    (told,) = (notice for notice in notes.notices if "is replaced" in notice)
    assert words in told
    assert "in break_down" in told or "hang" in fault
    assert_leaves_no_process()


def test_a_crash_at_every_attempt_costs_no_other_episode(monkeypatch):
    monkeypatch.setenv("FAULT", "segfault")
    broken, _ = run("Fragile", guest_python("py38"), output_dir="out", workers=2)
    before = contents(broken)
    assert sorted(index for _, index in before) == [0, 1, 3]
    monkeypatch.delenv("FAULT")
    mended, _ = run("Fragile", guest_python("py38"), output_dir="out", resume=True, **INLINE)
    assert mended.complete
    assert before.items() < contents(mended).items()
    assert_leaves_no_process()


def test_killing_quickroll_ends_a_busy_guest_and_keeps_the_stored_episodes(launch):
    policy = ["--policy.entry=mine.py:Fragile", "--policy.fault=hang", f"--policy.python={guest_python('py38')}"]
    options = ["--eval.n_episodes=4", "--eval.video=none", "--eval.use_async_envs=false", "--output_dir=out"]
    command = launch("eval", "--env.type=toy", "--env.task=a", *policy, *options)
    wait_for(lambda: Path("hanging").exists() and len(stored("out")) == 2)
    command.kill()
    assert_leaves_no_process()
    assert len(stored("out")) == 2


def test_after_ctrl_c_a_session_does_not_take_the_late_reply_for_the_next_one():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell ignores it for a job in the background.
    policy = {"entry": "mine.py:Fragile", "python": guest_python("py38"), "fault": "interrupt once"}
    options = {"n_episodes": 4, "video": "none", "output_dir": "out", "resume": True} | INLINE
    with quickroll.Session() as session:
        with pytest.raises(KeyboardInterrupt) as _kept_with_its_traceback:
            session.evaluate(policy, TOY, **options)
        assert session.evaluate(policy, TOY, **options).complete
    assert_leaves_no_process()


@pytest.mark.parametrize(
    ("python", "source", "message"),
    [
        ("no-such-python -u", "", "'no-such-python', which is not a program"),
        (" ", "", "is empty"),
        ("conda run 'python", "", "as a command"),
        ("false", "", "does not start a Python"),
        ("{python} -S", "", "No module named 'numpy'"),
        ("{python}", "import torch", r"No module named 'torch'\n.*mine.py.*line 1"),
        ("{python}", "match 1:\n  case 1: pass", "SyntaxError.*mine.py, line 1"),
        ("{python}", "import sys; sys.exit('no GPU')", "sys.exit.*no GPU"),
        ("{python}", "print('loading'); import os; os._exit(9)", "status 9.\nloading"),
        ("{python}", "class Queued:\n  def __init__(self): 1 / 0\n  def act(self, o): pass", "ZeroDivisionError"),
    ],
)
def test_a_guest_that_cannot_run_the_policy_is_refused_with_the_cause(python, source, message):
    Path("mine.py").write_text(source)
    with pytest.raises(QuickrollError, match=message):
        run("Queued", python.format(python=guest_python("py38")), **INLINE)


ANNOTATED = """
from pathlib import Path
from typing import List, Optional, Union
from lab.defaults import STILL

class Annotated:
    def __init__(self, key: Optional[str], sizes: List[int], hub: Union[str, Path, None], file: Optional[Path], n=0):
        Path("arguments").write_text(repr((key, sizes, hub, file, n)))

    def __call__(self, observation):
        return STILL
"""


@pytest.mark.parametrize("python", [None, "py38", "py310"])
def test_a_script_deep_in_a_repository_gets_the_same_arguments_and_imports_in_every_python(python):
    for folder in ("lab", "scripts/eval"):
        Path(folder).mkdir(parents=True)
    Path("lab/defaults.py").write_text("STILL = [0, 0]")
    Path("scripts/eval/run.py").write_text(ANNOTATED)
    flags = {"entry": "scripts/eval/run.py:Annotated", "key": "1.10", "sizes": "1,2", "hub": "s3://a", "file": "7"}
    flags |= {"n": "3"} | ({"python": guest_python(python)} if python else {})
    options = ["--env.type=toy", "--eval.n_episodes=1", "--eval.video=none", "--eval.use_async_envs=false"]
    script = [sys.executable, "-P", "-m", "quickroll"]  # Like the installed command, it has no "" on its path.
    cli("eval", *(f"--policy.{name}={value}" for name, value in flags.items()), *options, program=script)
    assert Path("arguments").read_text() == repr(("1.10", [1, 2], "s3://a", Path("7"), 3))


def test_arguments_from_python_reach_a_guest_as_plain_data_or_are_refused():
    Path("mine.py").write_text("class Told:\n  def __init__(self, **given): raise KeyError(given)\n  act = print")
    with pytest.raises(QuickrollError, match=r"'files': \['a/b'\]"):
        run("Told", guest_python("py38"), {"files": [Path("a/b")]}, **INLINE)
    with pytest.raises(QuickrollError, match=r"--policy\.model cannot be sent"):
        run("Told", guest_python("py38"), {"model": object()}, **INLINE)


@pytest.mark.parametrize("others", [{}, {"path": "checkpoint"}, {"type": "random"}])
def test_a_python_without_an_entry_is_refused(others):
    with pytest.raises(QuickrollError, match=r"only a policy that --policy\.entry"):
        evaluate_noting({"python": guest_python("py38")} | others, TOY)


def test_a_change_to_a_module_that_only_the_guest_can_import_is_refused():
    Path("src/theirs").mkdir(parents=True)
    Path("src/theirs/__init__.py").touch()
    source = Path("mine.py").rename("src/theirs/model.py")
    policy = {
        "entry": "theirs.model:Queued",
        "python": f"env PYTHONPATH={Path('src').absolute()} {guest_python('py38')}",
    }
    for _ in range(2):
        assert evaluate_noting(policy, TOY, output_dir="out", n_episodes=1, resume=True, **INLINE)[0].complete
    source.write_text(source.read_text() + "# A change.\n")
    with pytest.raises(QuickrollError, match=r"policy\.entry names has changed"):
        evaluate_noting(policy, TOY, output_dir="out", n_episodes=1, resume=True, **INLINE)


@pytest.mark.usefixtures("libero_assets")
def test_a_scripted_libero_policy_that_counts_its_steps_scores_3_of_3():
    blind = "\nclass Blind(Script):\n    cameras = ()\n    act = lambda self, seen, memories: [self(seen[0])]\n"
    Path("script.py").write_text(Path(libero_script.__file__).read_text() + blind)
    policy = {"entry": "script.py:Blind", "python": guest_python("py38")}
    result, notes = evaluate_noting(policy, libero_script.ENV, n_episodes=3, batch_size=2, **INLINE)
    assert [episode.success for episode in result.episodes] == [True] * 3
    assert "one episode at a time" in notes
