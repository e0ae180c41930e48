import json
import re
import sys
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from bench.standins import ROOT
from quickroll.cli import report, table
from quickroll.cli.help import COMMANDS
from quickroll.reports.table.figures import Layout
from quickroll.settings.options import EvalSettings, JobSettings, RaySettings, WandbSettings
from quickroll.studies.race import StopRule
from quickroll.tools.doctor import check_versions
from quickroll.tools.replay import Selection
from quickroll.tools.trial_run import Lap, disagreement
from tests.support.processes import TOY, cli


@pytest.mark.parametrize("arguments", [["--help"], ["eval", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    imported = cli("-X", "importtime", "-m", "quickroll", *arguments, program=[sys.executable])
    assert "Score" in imported
    assert not re.search(r"\| +(numpy|torch|rich|draccus)\n", imported)


@pytest.mark.parametrize(
    ("command", "prefix", "settings"),
    [
        ("eval", "eval.", EvalSettings),
        ("eval", "", JobSettings),
        ("eval", "ray.", RaySettings),
        ("eval", "wandb.", WandbSettings),
        ("study", "", StopRule),
        ("sweep", "", StopRule),
        ("table", "", table.Options),
        ("table", "", Layout),
        ("report", "", report.Options),
        ("replay", "", Selection),
    ],
)
def test_help_names_every_eval_flag(command, prefix, settings):
    assert not [field.name for field in fields(settings) if f"--{prefix}{field.name}" not in COMMANDS[command]]


def test_a_run_on_a_headless_machine_ends_with_a_table_and_a_video():
    flags = ["policy.type=expert", "--env.type", "metaworld", "--env.task=reach-v3", "--eval.n_episodes=3"]
    output = cli("eval", *flags, "--eval.n_videos=1", "--output_dir=out", env={"MUJOCO_GL": None, "DISPLAY": None})
    assert "3/3 episodes, 100.0% success" in output
    assert re.search(r"overall +3/3 +100.0% +43.9–100.0%", output)
    assert re.search(r"reset .*physics .*rendering .*idle", output)
    assert "\x1b" not in output
    assert json.loads(Path("out/eval_info.json").read_text())["overall"]["video_paths"] == [
        "out/videos/reach-v3_0/eval_episode_0.mp4"
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evl"], "Did you mean 'eval'"),
        (["--env.type=toy"], "The command comes first"),
        (["eval"], "--env.type=metaworld"),
        (["eval", "--env.type=toy"], "No policy is given"),
        (["eval", "--env.type=toy", "--policy.pth=x"], "Did you mean '--policy.path'"),
        (["eval", "--env.type=toy", "--policy.path=./nothing"], "no checkpoint at"),
        (["eval", "--env.type=pusht", "--policy.type=expert"], "no scripted expert"),
        (["eval", *TOY, "--env.task=a,", "b"], "quote a value with spaces"),
        (["eval", *TOY, "--eval.n_episodes=600000"], "over the limit of 1,000,000"),
        (["eval", *TOY, "--output_dir=/dev/null/out"], "Cannot write"),
        (["parallel", *TOY, "--num-shards=5000"], "between 1 and 1,024"),
        (["status", "."], "holds no quickroll run"),
        (["report"], "Usage: quickroll report DIR"),
    ],
)
def test_a_mistake_gets_a_short_error(arguments, message):
    output = cli(*arguments, status=2)
    assert message in output
    assert len(output.splitlines()) == 1


def test_a_missing_simulator_names_its_extra(monkeypatch):
    from quickroll import QuickrollError, evaluate

    monkeypatch.setattr("quickroll.benchmarks.pusht.PushT.packages", ("no-such-package",))
    with pytest.raises(QuickrollError, match=r"\[pusht\]"):
        evaluate("random", "pusht")


def test_list_shows_benchmarks_groups_and_tasks():
    assert "easy (28), medium (11), hard (6), very_hard (5)" in cli("list")
    assert "turn on the stove" in cli("list", "libero")


@pytest.mark.usefixtures("libero_assets")
def test_doctor_tries_each_simulator():
    output = cli("doctor")
    assert all(re.search(rf"ok +{name} ", output) for name in ("renderer", "metaworld", "libero", "pusht", "aloha"))
    assert re.search(r"ok +policy +a small ACT on \w+, on metaworld with renderer egl.*matches the plain loop", output)


def test_doctor_sees_a_fast_path_that_differs():
    plain = Lap("step by step", "cuda", 1, [np.zeros((10, 4)), np.ones((10, 4))])
    assert not disagreement(Lap("in chunks", "cuda", 1, [one + 1e-3 for one in plain.actions]), plain)
    assert disagreement(Lap("in chunks", "cuda", 1, plain.actions[::-1]), plain)
    assert disagreement(Lap("in chunks", "cpu", 1, [one + 1e-6 for one in plain.actions]), plain)
    assert disagreement(plain, plain) == "it ran step by step"


def test_doctor_knows_bad_versions():
    findings = check_versions({"lerobot": "0.6.1", "torch": "2", "gymnasium": "0.29.1", "mujoco": "3.4.0"})
    assert [finding.verdict for finding in findings] == ["ok", "ok", "failed", "warning"]


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    cli("wheel", "-q", "--no-deps", "--no-build-isolation", "--no-index", ROOT, program=[sys.executable, "-m", "pip"])
    with zipfile.ZipFile(next(tmp_path.glob("quickroll-*.whl"))) as wheel:
        wheel.extractall("site")
    code = "import quickroll as q; q.evaluate('random', 'pusht', n_episodes=1, output_dir='out'); print(q.__file__)"
    assert str(tmp_path) in cli("-c", code, program=[sys.executable], env={"PYTHONPATH": str(tmp_path / "site")})
    assert "<style>:root" in Path("out/report.html").read_text()
