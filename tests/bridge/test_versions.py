"""What differs between the versions of LeRobot, against whichever is installed."""

import contextlib
import dataclasses
import json
import sqlite3
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import quickroll
from bench.standins import ROOT, SEARCH_PATH
from quickroll import QuickrollError
from quickroll.benchmarks.registry import BUILT_IN, open_benchmark
from quickroll.bridge.configs import encode, env_config, env_types
from quickroll.bridge.versions import for_version, version_warning
from quickroll.policies.registry import open_policy
from quickroll.settings.options import Settings
from tests.support import reference
from tests.support.processes import TOY, cli
from tests.support.runs import contents, evaluate_noting, toy_run

DIFFERENCES = (ROOT / "docs/from-lerobot-eval.md").read_text()


@pytest.mark.parametrize(
    ("version", "treated_as", "warned"),
    [("0.6.1", "0.6.1", False), ("0.6.2", "0.6.1", True), ("0.7.0", "0.7.x", False), ("0.8.0.dev1", "0.7.x", True)],
)
def test_a_version_is_run_as_the_nearest_below_it(version, treated_as, warned):
    assert (for_version(version).name, bool(version_warning(version))) == (treated_as, warned)


def test_an_older_lerobot_is_refused_and_a_newer_one_is_a_condition_of_the_score():
    def with_lerobot(version):
        Path(f"{version}/lerobot-{version}.dist-info").mkdir(parents=True)
        Path(f"{version}/lerobot-{version}.dist-info/METADATA").write_text(f"Name: lerobot\nVersion: {version}\n")
        return {"PYTHONPATH": ":".join([str(Path(version).resolve()), *SEARCH_PATH])}

    old, new = with_lerobot("0.5.1"), with_lerobot("0.9.0")
    output = cli("eval", *TOY, "--eval.n_episodes=1", "--output_dir=out", env=new)
    assert "LeRobot 0.9.0 is newer" in output
    assert "LeRobot 0.9.0 is newer" in Path("out/eval_info.json").read_text()
    for command in (["eval", *TOY], ["list"], ["replay", "out"], ["sweep", "."]):
        (line,) = cli(*command, env=old, status=2).splitlines()
        assert "LeRobot 0.5.1 is too old: quickroll runs 0.6.1 and 0.7.x" in line
    assert "complete" in cli("status", "out", env=old)


@pytest.mark.parametrize("name", ["metaworld", "libero", "libero_plus", "pusht", "aloha"])
def test_a_built_in_benchmark_has_lerobots_flags_and_defaults(name):
    original = encode(env_config({"type": name}))
    mirror = {field.name: field.default for field in dataclasses.fields(BUILT_IN[name])}
    mirror |= {"max_parallel_tasks": 1, "server": None}
    assert not original.keys() - mirror.keys() - {"type"}
    differing = {flag for flag in original if mirror.get(flag) != original[flag]} - {"type", "features", "features_map"}
    assert differing == ({"task"} if name == "metaworld" and reference.ON_0_6 else set())  # Its default is no task.


@pytest.mark.parametrize(
    "flags", [{"type": "pusht"}, {"type": "aloha"}, {"type": "aloha", "task": "AlohaTransferCube-v0"}]
)
def test_prompts_and_groups_are_this_lerobots(flags):
    from quickroll.bridge.versions import lerobot

    (task,) = open_benchmark(flags).tasks()
    _, env = reference.stock_env(flags, task.group, 0, 0)
    env.reset(seed=[0])
    assert task.text == lerobot().prompt(env)
    reference.close(env)
    assert open_benchmark(flags | {"instruction": "go on"}).tasks()[0].text == "go on"


def test_every_flag_of_lerobot_eval_is_taken_or_listed_as_a_difference():
    from lerobot.configs.default import EvalConfig
    from lerobot.configs.eval import EvalPipelineConfig

    def refused(flag, attempt):
        try:
            attempt()
        except QuickrollError as error:
            return "Unknown flag" in str(error) and f"`--{flag}" not in DIFFERENCES
        return False

    flags = [
        field.name for field in dataclasses.fields(EvalPipelineConfig) if field.name not in ("env", "eval", "policy")
    ]
    flags += [f"eval.{field.name}" for field in dataclasses.fields(EvalConfig)]
    assert refused("eval.latenzy", lambda: Settings.from_flags({"eval.latenzy": None}))
    assert not [flag for flag in flags if refused(flag, lambda flag=flag: Settings.from_flags({flag: None}))]
    for kind in set(env_types()) - {"slider", "toy_in_lerobot"}:
        for name, value in encode(env_config({"type": kind})).items():
            given = {"type": kind, name: value}
            assert not refused(f"env.{name}", lambda given=given: open_benchmark(given)), (kind, name)


def test_every_flag_of_a_policy_is_taken(own_checkpoint):
    usual = open_policy({"path": own_checkpoint}, {}, None).lerobot_config()
    settings = {name: value for name, value in encode(usual).items() if name != "type"}
    again = open_policy({"path": own_checkpoint, "trust_remote_code": "false"} | settings, {}, None).lerobot_config()
    assert again == usual


@pytest.mark.parametrize(
    "flags",
    [
        {"type": "pusht", "observation_width": "96", "observation_height": "96"},
        {"type": "metaworld", "task": "reach-v3", "episode_length": "400", "multitask_eval": "false"},
    ],
)
def test_flags_that_lerobot_dropped_are_still_taken(flags, checkpoint):
    path = checkpoint("act", flags["type"], n_action_steps=3)
    run = quickroll.evaluate(path, flags, n_episodes=1, max_episode_steps=2, video="none", trust_remote_code=True)
    assert len(run.episodes[0].actions) == 2


def test_eval_info_and_the_descriptions_are_those_of_lerobot_eval(checkpoint):
    def keys(value, prefix=""):
        items = (
            value.items()
            if isinstance(value, dict)
            else [("[]", item) for item in value]
            if isinstance(value, list)
            else []
        )
        return {name for key, inner in items for name in (f"{prefix}.{key}", *keys(inner, f"{prefix}.{key}"))}

    flags = [f"--policy.path={checkpoint('act', 'pusht', n_action_steps=8)}", "--env.type=pusht", "--eval.n_episodes=2"]
    flags += ["--env.episode_length=30", "--eval.batch_size=1", "--seed=3"]
    if not reference.ON_0_6:
        flags += ["--eval.max_episode_steps=20", "--tf32=false", "--env.instruction=push it"]
    stock = [sys.executable, "-m", "lerobot.scripts.lerobot_eval"]
    subprocess.run([*stock, *flags, "--output_dir=stock"], check=True, capture_output=True)
    cli("eval", *flags, "--output_dir=ours")

    theirs, ours = (json.loads(Path(f"{name}/eval_info.json").read_text()) for name in ("stock", "ours"))
    assert not keys(theirs) - keys(ours)
    their_metrics, our_metrics = (info["per_task"][0]["metrics"] for info in (theirs, ours))
    assert our_metrics["max_rewards"] == their_metrics["max_rewards"] != [0, 0]
    assert our_metrics["sum_rewards"] == pytest.approx(their_metrics["sum_rewards"])
    if not reference.ON_0_6:
        assert all("progress" in episode.pop("metrics") for episode in our_metrics["per_episode"])
        assert our_metrics["per_episode"] == list(map(pytest.approx, their_metrics["per_episode"]))
        assert Path("ours/task_descriptions.json").read_text() == Path("stock/task_descriptions.json").read_text()

    before = {path: path.read_bytes() for path in Path("stock").rglob("*") if path.is_file()}
    assert "not written by quickroll" in cli("eval", *flags, "--output_dir=stock", status=2)
    assert {path: path.read_bytes() for path in Path("stock").rglob("*") if path.is_file()} == before


def edit_config(folder, edit):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(edit(json.loads(path.read_text()))))


def test_a_checkpoint_of_the_other_version_runs_or_asks_for_an_upgrade(own_checkpoint):
    new_fields = {"dtype": None, "optimizer_fused": False}
    if reference.ON_0_6:
        edit_config(own_checkpoint, lambda config: config | new_fields)
        with pytest.raises(QuickrollError, match=r"\(dtype, optimizer_fused\).*Upgrade LeRobot"):
            toy_run("out", own_checkpoint)
    else:
        expected = contents(toy_run("new", own_checkpoint))
        edit_config(own_checkpoint, lambda config: {name: config[name] for name in config.keys() - new_fields})
        assert contents(toy_run("old", own_checkpoint)) == expected


@reference.needs_0_7
def test_only_the_user_can_consent_to_a_policys_code(own_checkpoint):
    edit_config(own_checkpoint, lambda config: config | {"trust_remote_code": True})
    asked, unasked = (
        open_policy({"path": own_checkpoint} | flags, {}, None) for flags in ({"trust_remote_code": "1"}, {})
    )
    assert (asked.lerobot_config().trust_remote_code, unasked.lerobot_config().trust_remote_code) == (True, False)
    assert asked.experiment() == unasked.experiment()


def test_a_partial_mapping_merges_as_in_lerobot(own_checkpoint):
    from lerobot.configs import PreTrainedConfig

    flags = {
        "normalization_mapping": '{"VISUAL": "IDENTITY"}',
        "input_features": '{"observation.images.view0": {"shape": [3, 64, 64]}}',
    }
    stock = PreTrainedConfig.from_pretrained(own_checkpoint, cli_overrides=[f"--{k}={v}" for k, v in flags.items()])
    ours = open_policy({"path": own_checkpoint} | flags, {}, None).lerobot_config()
    assert (ours.normalization_mapping, ours.input_features) == (stock.normalization_mapping, stock.input_features)
    assert len(ours.normalization_mapping) == 3


@pytest.mark.parametrize("tf32", [True, False])
def test_tf32_is_set_while_the_policy_runs(own_checkpoint, tf32, monkeypatch):
    import torch
    from lerobot.policies.act.modeling_act import ACTPolicy

    seen, usual = set(), ACTPolicy.select_action

    def noting(self, batch):
        seen.update((torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32))
        return usual(self, batch)

    monkeypatch.setattr(ACTPolicy, "select_action", noting)
    toy_run("out", own_checkpoint, n_episodes=1, tf32=tf32)
    assert seen == {tf32}


def released_folder(name):
    """As the first release wrote it under LeRobot 0.6.1, but with the MuJoCo that is installed here."""
    Path(name).mkdir(parents=True)
    script = (Path(__file__).parent / f"{Path(name).name.split('_')[0]}_under_0_6.sql").read_text()
    with contextlib.closing(sqlite3.connect(f"{name}/episodes.sqlite")) as database:
        database.executescript(script.replace('"mujoco": "3.3.7"', f'"mujoco": "{metadata.version("mujoco")}"'))
    return contents(name)


def test_a_folder_begun_under_0_6_resumes_where_the_policy_sees_the_same():
    folder = "outputs/eval/metaworld_expert_0123456789"
    before = released_folder(folder)
    run, notes = evaluate_noting({"type": "expert"}, {"type": "metaworld", "task": "reach-v3"}, n_episodes=2)
    assert (run.output_dir, len(run.episodes)) == (Path(folder), 2)
    assert before.items() < contents(run).items()
    assert ("ran under LeRobot 0.6.1" in notes) != reference.ON_0_6
    fresh = quickroll.evaluate("expert", "metaworld", task="reach-v3", n_episodes=1, video="none", output_dir="fresh")
    np.testing.assert_allclose(run.episodes[0].actions, fresh.episodes[0].actions, atol=1e-4)


@reference.needs_0_7
def test_a_folder_begun_under_0_6_is_refused_where_a_prompt_changed():
    before = released_folder("pusht")
    command = ["eval", "--policy.type=random", "--env.type=pusht", "--env.episode_length=3", "--eval.n_episodes=2"]
    assert 'PushT-v0.prompt: "" there, "Push the T' in cli(*command, "--output_dir=pusht", status=2)
    assert contents("pusht") == before
    assert "as stored" in cli("replay", "pusht")
