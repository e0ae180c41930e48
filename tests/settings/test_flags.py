import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quickroll import QuickrollError
from quickroll.benchmarks.registry import open_benchmark
from quickroll.interfaces.records import Renderer
from quickroll.results.identity import task_terms
from quickroll.run.local import LocalBackend
from quickroll.run.planning import make_plan
from quickroll.settings.decoding import decode_value, with_overrides
from quickroll.settings.experiment import fingerprint
from quickroll.settings.flags import parse_arguments, to_arguments
from quickroll.settings.options import EvalSettings, JobSettings, Settings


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


@given(st.dictionaries(st.text(st.characters(codec="utf-8"), min_size=1), st.text(st.characters(codec="utf-8"))))
def test_a_rename_map_survives_the_command_line(mapping):
    assert settings(*to_arguments({"rename_map": mapping})).job.rename_map == mapping


@pytest.mark.parametrize("word", ["[0,2]", "0,2", "[2, 0, 2]", "0, 2", "[000,002]", "(0, 2)"])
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
        ("--output_dir", "has no value"),
        ("--output_dir --seed=1", "has no value"),
        ("--output_dir=", "is empty"),
        ("--output_dir=~nobody-at-all/x", "unknown user"),
        (f"--output_dir={'x' * 300}", "over the limit of 255 bytes"),
        ("--rename_map={a:b}", "'a:b' needs a space"),
        ("--rename_map={a}", "a mapping"),
        (f"--rename_map={'[' * 2000}", "nested more than"),
        ("--eval.weather=1", r"weather'. Add --help"),
        ("--seed=1:20", "whole number"),
        ("--seed=0-0", "whole number"),
        ("--eval.n_episodes=999999999999", "between 1 and 1,000,000"),
        ("--eval.workers=-1", "between 0 and"),
        ("--eval.timeout_s=nan", "between 1 and"),
        ("--seed=-1", "between 0 and"),
        ("--eval.video=al", "Choose from: failures, full, none, seen"),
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
    "eval.sample": 2,
    "eval.workers": 2,
    "eval.replicas": 2,
    "eval.batch_size": 2,
    "eval.threads": 2,
    "eval.use_async_envs": False,
    "eval.video": "full",
    "eval.n_videos": 1,
    "eval.video_size": 100,
    "eval.video_fps": 5,
    "eval.shard_id": 1,
    "eval.num_shards": 2,
    "eval.timeout_s": 9,
    "eval.allow_mismatch": True,
    "eval.recording": True,
    "eval.recording_keep": "successes",
    "eval.recording_per_task": False,
    "eval.recording_format": "lerobot",
    "eval.recording_repo_id": "a/b",
    "eval.recording_private": False,
    "output_dir": "elsewhere",
    "resume": True,
    "overwrite": False,
    "job_name": "other",
    "trust_remote_code": True,
    "backend": "slurm",
}
EXPERIMENT = {
    "seed": 1,
    "tf32": False,
    "rename_map": {"observation.images.image": "observation.images.other"},
    "eval.max_episode_steps": 3,
    "eval.latency": "80ms",
    "eval.env_shortcuts": True,
    "eval.render_device": "gpu",
}


def identity(flags):
    plan = make_plan(Settings.from_flags(flags), LocalBackend())
    return plan.experiment, task_terms(plan.request.tasks)


def test_every_setting_is_either_experiment_or_execution(checkpoint, monkeypatch):
    names = {field.name for field in fields(JobSettings)} | {f"eval.{field.name}" for field in fields(EvalSettings)}
    assert names == {*EXECUTION, *EXPERIMENT, "eval.precision"}

    monkeypatch.setattr("quickroll.run.local.choose_renderer", lambda device, *_: Renderer(device))
    base = {"env.type": "libero", "policy.path": checkpoint("act", "toy", n_action_steps=4)}
    usual = identity(base)
    assert identity(base | {name: value for name, value in EXECUTION.items() if name != "backend"}) == usual
    assert identity(base | {"eval.precision": 5}) == usual
    others = {"policy.n_action_steps": 2, "policy.use_amp": 1, "env.episode_length": 9, "env.fps": 10}
    others["env.camera_name"] = "robot0_eye_in_hand_image,agentview_image"
    assert not [name for name, value in (EXPERIMENT | others).items() if identity(base | {name: value}) == usual]
    for word in ("0", "false", "False", "no"):
        assert fingerprint(identity(base | {"policy.use_amp": word})[0]) == fingerprint(usual[0])


LOOKS_LIKE_MORE = st.from_regex(r"[0-9a-fxo_.:+-]{1,12}", fullmatch=True).filter(lambda text: text[-1] not in ":-")
LOOKS_LIKE_MORE |= st.sampled_from(["20261226_0419", "1.10", "2026-12-26", "no", "True", "1e3", "0123", "1:20"])


@given(LOOKS_LIKE_MORE)
def test_text_in_a_config_file_is_used_as_typed(text):
    Path("a.yaml").write_text(f"job_name: {text}\noutput_dir: {text}\nrename_map:\n  {text}: {text}\n")
    result = settings("--config_path=a.yaml")
    for decoded in (result, settings(*to_arguments(result.flags))):  # As a shard gets them.
        assert (decoded.job.job_name, decoded.job.output_dir, decoded.job.rename_map) == (
            text,
            Path(text),
            {text: text},
        )


@given(LOOKS_LIKE_MORE, st.booleans())
def test_a_number_is_decimal_or_refused_by_name(text, in_a_file):
    Path("a.yaml").write_text(f"seed: {text}\n")
    try:
        seed = settings("--config_path=a.yaml" if in_a_file else f"--seed={text}").job.seed
    except QuickrollError as error:
        assert "--seed" in str(error)
    else:
        assert seed == float(text)


@given(st.lists(st.integers(0, 89), min_size=1, unique=True), st.integers(1, 3), st.sampled_from(["[{}]", "{}"]))
def test_task_ids_with_leading_zeros_are_decimal(ids, width, form):
    typed = form.format(",".join(f"{number:0{width}}" for number in ids))
    benchmark = open_benchmark({"type": "libero", "task": "libero_90", "task_ids": typed})
    assert [task.id for task in benchmark.tasks()] == sorted(ids)


def test_where_no_type_says_only_plain_numbers_are_numbers():
    typed = '{a: 1.5, b: "1.5", c: 010, d: [1e-3, True, null], e: "1:20"}'
    expected = {"a": 1.5, "b": "1.5", "c": "010", "d": [0.001, True, None], "e": "1:20"}
    assert decode_value(dict[str, Any], typed, "--x") == expected == with_overrides({}, {"x": typed})["x"]


@pytest.mark.parametrize("value", ["0-4", "[1, null]", [True], "[[1]]", {"1": 1}, 1])
def test_a_list_of_numbers_takes_nothing_else(value):
    with pytest.raises(QuickrollError, match="--x must be a list"):
        decode_value(list[int], value, "--x")


def test_a_null_in_a_file_leaves_the_default():
    Path("a.yaml").write_text("env:\n  type: libero\n  task: null\n  task_ids:\n")
    assert open_benchmark(settings("--config_path=a.yaml").env) == open_benchmark({"type": "libero"})


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(25))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.yaml", "eval:\n  workers: 2\neval:\n  n_episodes: 3\n", "'eval' is given twice"),
        ("a.yaml", "eval:\n  workers: 2\nEval.Workers: 3\n", "'eval.workers' is given twice"),
        ("a.json", '{"seed": 1, "seed": 2}', "'seed' is given twice"),
        ("a.yaml", "eval:\n  workers:2\n", "needs a space"),
        ("a.yaml", BOMB, "more than 100,000 values"),
        ("a.yaml", "a: &a [*a]", "nested more than"),
        ("a.yaml", "[" * 2000 + "]" * 2000, "nested more than"),
        ("a.json", '{"job_name": ' + "[" * 2000 + "]" * 2000 + "}", "nested more than"),
        ("a.yaml", "#" * 300_000, "larger than the limit"),
        ("a.yaml", "eval: {n_episode: 3}", "In a.yaml: Unknown flag '--eval.n_episode'"),
        ("a.yaml", "env: {type: toy, stepz: 3}", "In a.yaml: Unknown flag '--env.stepz'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_file_is_refused_with_its_cause(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(QuickrollError, match=message):
        make_plan(settings(f"--config_path={name}"), LocalBackend())
