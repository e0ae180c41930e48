import json
from dataclasses import fields
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickroll import QuickrollError
from quickroll.benchmarks.registry import open_benchmark
from quickroll.core.flags import parse_arguments, to_arguments
from quickroll.core.settings import EvalSettings, JobSettings, Settings
from quickroll.workflows.planning import make_plan


def settings(*words):
    return Settings.from_flags(parse_arguments(words)[0])


@pytest.mark.parametrize(
    "words",
    [["--eval.n_episodes=7"], ["--eval.n_episodes", "7"], ["eval.n_episodes=7"], [" --Eval.N-Episodes= 7\r"]],
)
def test_every_way_to_write_a_flag_means_the_same(words):
    assert settings(*words).eval.n_episodes == 7


@pytest.mark.parametrize("word", ["False", "FALSE", "false", "no", "0"])
def test_truth_values_take_any_case(word):
    assert settings(f"--eval.use_async_envs={word}").eval.use_async_envs is False


@given(
    st.text(st.characters(codec="utf-8"), min_size=1).map(str.strip).filter(lambda text: text not in ("null", "None"))
)
def test_a_job_name_survives_the_command_line(name):
    assert settings(*to_arguments({"job_name": name})).job.job_name == name


@given(st.dictionaries(st.text("abc._", min_size=1), st.text("xyz._", min_size=1)))
def test_a_rename_map_survives_the_command_line(mapping):
    assert settings(*to_arguments({"rename_map": mapping})).job.rename_map == mapping


@pytest.mark.parametrize("word", ["[0,2]", "0,2", "[2, 0, 2]", "0, 2"])
def test_task_ids_as_people_type_them(word):
    assert [task.id for task in open_benchmark({"type": "LIBERO", "task_ids": word}).tasks()] == [0, 2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", b"seed: 5\neval:\n  n_episodes: 3\n  workers: 2\n"),
        ("a.yml", b"\xef\xbb\xbfseed: 5\r\n\r\neval:\r\n  n_episodes: 3\r\n  workers: 2\r\n"),
        ("a.JSON", json.dumps({"seed": 5, "eval": {"n_episodes": 3, "workers": 2}}, indent="\t").encode("utf-16")),
    ],
)
def test_the_command_line_overrides_a_config_file(name, content):
    Path(name).write_bytes(content)
    result = settings(f"--config_path={name}", "--eval.workers=4")
    assert (result.job.seed, result.eval.n_episodes, result.eval.workers) == (5, 3, 4)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--eval.n_episode=3", "Did you mean '--eval.n_episodes'"),
        ("--evl.n_episodes=3", "Did you mean '--eval.n_episodes'"),
        ("--n_episodes=3", "Did you mean '--eval.n_episodes'"),
        ("--output-dirr=x", "Did you mean '--output_dir'"),
        ("--eval.n_episodes=0", "between 1 and"),
        ("--eval.n_episodes=2.5", "whole number"),
        ("--eval.n_episodes", "whole number"),
        ("--eval.n_episodes=999999999999", "between 1 and 1,000,000"),
        ("--eval.workers=-1", "between 0 and"),
        ("--eval.timeout_s=nan", "between 1 and"),
        ("--seed=-1", "between 0 and"),
        ("--eval.video=al", "Choose from: full, none, seen"),
        ("--eval.shard_id=1", "needs --eval.num_shards"),
        ("--eval.num_shards=2", "needs --eval.shard_id"),
        ("--eval.num_shards=2 --eval.shard_id=2", "between 0 and 1"),
        ("--ray.address=x", "--backend=ray"),
        ("--rename_map=[1]", "a mapping"),
        ("--config_path=missing.yaml", "Cannot read"),
    ],
)
def test_a_bad_flag_is_refused_with_its_cause(flag, message):
    with pytest.raises(QuickrollError, match=message):
        settings(*flag.split())


EXECUTION = {
    "eval.n_episodes": 3,
    "eval.workers": 2,
    "eval.batch_size": 2,
    "eval.threads": 2,
    "eval.use_async_envs": False,
    "eval.video": "full",
    "eval.n_videos": 1,
    "eval.shard_id": 1,
    "eval.num_shards": 2,
    "eval.timeout_s": 9,
    "eval.recording": True,
    "eval.recording_repo_id": "a/b",
    "eval.recording_private": True,
    "output_dir": "elsewhere",
    "job_name": "other",
    "trust_remote_code": True,
    "backend": "slurm",
}
EXPERIMENT = ("seed", "rename_map", "eval.render_device")


def test_every_setting_is_either_experiment_or_execution():
    names = {field.name for field in fields(JobSettings)} | {f"eval.{field.name}" for field in fields(EvalSettings)}
    assert names == {*EXECUTION, *EXPERIMENT}

    base = {"env.type": "toy", "policy.type": "random"}
    execution = {name: value for name, value in EXECUTION.items() if name != "backend"}
    usual, changed, reseeded = (
        make_plan(Settings.from_flags(base | flags)).experiment for flags in ({}, execution, {"seed": 1})
    )
    assert usual == changed != reseeded
