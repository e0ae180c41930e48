import json
import re
import sys
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from bench.standins import ROOT
from quickroll import QuickrollError
from quickroll.benchmarks.registry import BUILT_IN
from quickroll.cli.help import descriptions
from quickroll.cli.parser import COMMANDS
from quickroll.settings.options import EvalSettings, JobSettings
from quickroll.tools.doctor import check_versions
from quickroll.tools.trial_run import TrialResult, disagreement
from tests.support.processes import TOY, cli


@pytest.mark.parametrize("arguments", [["--help"], ["eval", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    imported = cli("-X", "importtime", "-m", "quickroll", *arguments, program=[sys.executable])
    assert "Score" in imported
    assert not re.search(r"\| +(numpy|torch|rich|pydantic)\n", imported)


@pytest.mark.parametrize("settings", [EvalSettings, JobSettings])
def test_help_describes_every_eval_flag(settings):
    assert list(descriptions(settings)) == [field.name for field in fields(settings)]
    assert "The number of episodes for each task. (default: 50)" in " ".join(COMMANDS["eval"].help().split())


@pytest.mark.parametrize("name", BUILT_IN)
def test_help_describes_each_benchmark(name):
    assert f"Flags of --env.type={name}" in COMMANDS["eval"].help(["--help", "--env.type", name])


@pytest.mark.parametrize(
    "words",
    [
        ["a", "b", "--json", "--fail-if-worse", "2", "--vary=x", "--vary", "y=1"],
        ["--JSON", "a", " --fail_if_worse=2\r", "vary=x", "b", "", "--Vary=y=1"],
        ["json=yes", "fail-if-worse=2.0", "--vary", "x", "--vary", "y=1", "a", "b"],
    ],
)
def test_a_commands_own_flags_take_every_spelling(words):
    options, _ = COMMANDS["compare"].parse(words)
    assert (options.first, options.others) == (Path("a"), [Path("b")])
    assert (options.json, options.fail_if_worse, options.vary) == (True, 2, ["x", "y=1"])


def test_a_switch_can_be_set_to_false():
    spellings = [], ["--embed_videos"], ["--embed_videos=false"]
    assert [COMMANDS["report"].parse([*words, "out"])[0].embed_videos for words in spellings] == [None, True, False]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["report", "a", "--fromat=csv"], "Did you mean '--format'"),
        (["report", "a", "--format=pdf"], "Choose from: csv, html, markdown"),
        (["report", "a", "--output"], "--output: expected one argument"),
        (["report", "a", "b"], "Unexpected 'b'"),
        (["compare", "a"], "Usage: quickroll compare A B"),
        (["replay", "a", "--workers=two"], "--workers must be a whole number"),
        (["status", "a", "--all=maybe"], "--all must be true or false"),
    ],
)
def test_a_mistake_in_a_commands_own_flags_is_named(words, message):
    with pytest.raises(QuickrollError, match=message):
        COMMANDS[words[0]].parse(words[1:])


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
    from quickroll import evaluate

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
    plain = TrialResult("step by step", "cuda", 1, [np.zeros((10, 4)), np.ones((10, 4))])
    assert not disagreement(TrialResult("in chunks", "cuda", 1, [one + 1e-3 for one in plain.actions]), plain)
    assert disagreement(TrialResult("in chunks", "cuda", 1, plain.actions[::-1]), plain)
    assert disagreement(TrialResult("in chunks", "cpu", 1, [one + 1e-6 for one in plain.actions]), plain)
    assert disagreement(plain, plain) == "it ran step by step"


def test_doctor_knows_bad_versions():
    light = {"gymnasium": "1.1.1", "mujoco": "3.4.0"}
    assert [finding.verdict for finding in check_versions(light)] == ["absent", "absent", "ok", "ok"]
    findings = check_versions(light | {"lerobot": "0.6.1", "torch": "2", "gymnasium": "0.29.1", "hf-libero": "0.1.6"})
    assert [finding.verdict for finding in findings] == ["ok", "ok", "failed", "warning"]


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    cli("wheel", "-q", "--no-deps", "--no-build-isolation", "--no-index", ROOT, program=[sys.executable, "-m", "pip"])
    with zipfile.ZipFile(next(tmp_path.glob("quickroll-*.whl"))) as wheel:
        wheel.extractall("site")
    code = "import quickroll as q; q.evaluate('random', 'pusht', n_episodes=1, output_dir='out'); print(q.__file__)"
    assert str(tmp_path) in cli("-c", code, program=[sys.executable], env={"PYTHONPATH": str(tmp_path / "site")})
    assert "<style>:root" in Path("out/report.html").read_text()
