"""The forms that a checkpoint comes in, and the ways in which it can be wrong."""

import json
import random
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.modeling_act import ACTPolicy
from safetensors.torch import load_file, save_file

import quickroll
import tests.support.plugin.drifter  # noqa: F401
from quickroll import QuickrollError
from quickroll.policies.registry import open_policy
from quickroll.policies.synthetic import SyntheticEpisode
from quickroll.results.store.folder import open_run
from quickroll.settings.flags import parse_arguments, section
from tests.support.processes import cli, stored
from tests.support.reference import needs_0_7
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy", "task": "a"}
WRIST = {"observation.images.wrist": (3, 48, 48)}
RENAME = {"observation.images.view0": "observation.images.wrist"}


def run(policy, env=TOY, **options):
    return evaluate_noting(policy, env, **{"n_episodes": 2, "use_async_envs": False} | options)


def assert_refused_unless_allowed(policy, fault, remedy, env=TOY, **options):
    """Returns the refusal. The override must leave the fault with the stored score."""
    with pytest.raises(QuickrollError, match=r"pass --eval\.allow_mismatch=true") as refusal:
        run(policy, env, output_dir="misfit", **options)
    assert fault in str(refusal.value)
    assert remedy in str(refusal.value)
    assert not stored("misfit")
    assert run(policy, env, output_dir="misfit", allow_mismatch=True, **options)[0].complete
    (text,) = [one.text for one in open_run(Path("misfit")).notices() if one.kind == "override"]
    assert fault in text
    shutil.rmtree("misfit")
    return str(refusal.value)


def edit_tensors(path, edit):
    save_file(edit(load_file(path)), path)


def edit_json(path, edit):
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


def test_a_checkpoint_is_known_by_its_content_wherever_it_lies(own_checkpoint):
    first, _ = run(own_checkpoint)
    shutil.copytree(own_checkpoint, "train/checkpoints/000100/pretrained_model")
    Path("train/checkpoints/last").symlink_to("000100")
    for path in ("train", "train/checkpoints/000100", "train/checkpoints/last/pretrained_model/model.safetensors"):
        again, notes = run({"path": path, "n_action_steps": "4", "device": "cpu"})
        assert again.output_dir == first.output_dir
        assert "2 of them already stored" in notes

    edit_tensors(own_checkpoint / "model.safetensors", lambda tensors: {k: v * 1.01 for k, v in tensors.items()})
    with pytest.raises(QuickrollError, match=r"(?s)policy\.n_action_steps: 4 there, 2 now.*policy\.weights"):
        run({"path": own_checkpoint, "n_action_steps": 2}, output_dir=first.output_dir)


def test_a_hub_checkpoint_keeps_its_commit_and_works_offline(checkpoint, tmp_path):
    repository = tmp_path / "hub/models--someone--act"
    (repository / "refs").mkdir(parents=True)
    for seed, letter in enumerate("ab"):
        shutil.copytree(checkpoint("act", "toy", n_action_steps=4, seed=seed), repository / "snapshots" / (letter * 40))
    env = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    command = ["eval", "--env.type=toy", "--env.task=a", "--output_dir=out"]
    for episodes, letter in enumerate("ab", 1):
        (repository / "refs/main").write_text(letter * 40)
        assert "a" * 40 in cli(*command, "--policy.path=someone/act", f"--eval.n_episodes={episodes}", env=env)
    assert contents("out") == contents(run(repository / "snapshots" / ("a" * 40))[0])
    assert "no checkpoint at 'someone/else'" in cli(*command, "--policy.path=someone/else", env=env, status=2)


def test_an_older_checkpoint_has_its_statistics_in_its_weights(checkpoint):
    name = "observation.images.left_wrist"
    new = checkpoint("act", "toy", n_action_steps=4, cameras={name: (3, 48, 48)})
    old = Path(shutil.copytree(new, "old", ignore=shutil.ignore_patterns("policy_p*")))
    buffers = {}
    for key, value in load_file(next(new.glob("policy_preprocessor*.safetensors"))).items():
        feature, statistic = key.rsplit(".", 1)
        module = "unnormalize_outputs" if feature == "action" else "normalize_inputs"
        buffers[f"{module}.buffer_{feature.replace('.', '_')}.{statistic}"] = value
    rename_map = {"observation.images.view0": name}
    with pytest.raises(QuickrollError, match="no 'mean' statistics"):
        run(old, rename_map=rename_map)
    edit_tensors(old / "model.safetensors", lambda tensors: tensors | buffers)
    assert contents(run(old, rename_map=rename_map)[0]) == contents(run(new, rename_map=rename_map)[0])


def test_a_peft_adapter_acts_as_its_merged_weights_do(own_checkpoint):
    from peft import LoraConfig, get_peft_model

    base = contents(run(own_checkpoint)[0])
    adapter = Path(shutil.copytree(own_checkpoint, "adapter", ignore=shutil.ignore_patterns("model.safetensors")))
    merged = shutil.copytree(own_checkpoint, "merged")
    lora = LoraConfig(target_modules=["action_head"], init_lora_weights=False)
    policy = get_peft_model(ACTPolicy.from_pretrained(own_checkpoint), lora)
    policy.peft_config["default"].base_model_name_or_path = str(own_checkpoint)
    policy.save_pretrained(adapter)
    policy.merge_and_unload().save_pretrained(merged)

    adapted, notes = run(adapter)
    assert "in chunks" in notes
    assert contents(adapted) != base
    np.testing.assert_allclose(adapted.episodes[0].actions, run(merged)[0].episodes[0].actions, atol=1e-4)


def test_a_policy_in_memory_is_left_as_it_was_found(checkpoint):
    from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy

    path = checkpoint("diffusion", "toy")
    policy = DiffusionPolicy.from_pretrained(path).train()
    policy.diffusion.rgb_encoder.eval()
    preprocessor, postprocessor = make_pre_post_processors(policy.config, pretrained_path=path)

    def surroundings():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        return [module.training for module in policy.modules()], generators, torch.backends.cudnn.benchmark

    def evaluate():
        return quickroll.evaluate(policy, TOY, preprocessor=preprocessor, postprocessor=postprocessor, n_episodes=2)

    before, first = surroundings(), evaluate()
    assert surroundings() == before
    assert contents(first) == contents(run(path)[0])
    next(policy.diffusion.unet.parameters()).data += 0.1
    assert evaluate().output_dir != first.output_dir


def test_mixed_precision_is_used_when_asked_for(own_checkpoint):
    full, mixed = (run({"path": own_checkpoint, "use_amp": amp})[0].episodes[0].actions for amp in (False, True))
    assert 0 < np.abs(full - mixed).max() < 0.05


def truncate(folder):
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-100])


def drop_tensors(pattern, word):
    return lambda folder: edit_tensors(next(folder.glob(pattern)), lambda t: {k: t[k] for k in t if word not in k})


def poison(folder):
    edit_tensors(folder / "model.safetensors", lambda t: t | {"model.action_head.bias": torch.full((2,), torch.nan)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").unlink(), "has no weights"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot read"),
        (truncate, "truncated"),
        (drop_tensors("model.safetensors", "action_head"), "did not load: 2 tensors"),
        (
            lambda folder: edit_json(folder / "config.json", lambda c: c.update(dim_model=64)),
            "did not load.*size mismatch",
        ),
        (lambda folder: edit_json(folder / "config.json", lambda c: c.update(type="mystery")), "not installed"),
        (drop_tensors("policy_preprocessor*.safetensors", "observation.state"), "no 'mean' statistics"),
        (drop_tensors("policy_postprocessor*.safetensors", "action"), "normalises action"),
        (poison, "NaN"),
    ],
)
def test_a_broken_checkpoint_stops_the_run_before_its_first_episode(own_checkpoint, damage, message):
    damage(own_checkpoint)
    with pytest.raises(QuickrollError, match=message):
        run(own_checkpoint)


def test_pi0_does_not_get_away_with_weights_that_did_not_load(checkpoint, small_settings):
    folder = Path(shutil.copytree(checkpoint("pi0", "toy", **small_settings("pi0")), "pi0"))
    edit_tensors(folder / "model.safetensors", lambda t: t | {"model.action_out_proj.bias": torch.zeros(3)})
    with pytest.raises(QuickrollError, match="did not load"):
        run(folder)
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    with pytest.raises(QuickrollError, match="could not read"):
        run(folder)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"n_action_step": "2"}, "Did you mean '--policy.n_action_steps'"),
        ({"n_action_steps": "99"}, "chunk size"),
        ({"n_action_steps": "many"}, "whole number"),
        ({"optimizer_lr": "0.5"}, "no effect.*Only training"),
        ({"normalization_mapping.STATE": "MIN_MAX"}, "no effect.*policy_preprocessor.json"),
    ],
)
def test_a_wrong_policy_flag_is_refused(own_checkpoint, flags, message):
    with pytest.raises(QuickrollError, match=message):
        run({"path": own_checkpoint, **flags})


def test_a_policy_for_another_robot_is_refused(checkpoint):
    path = checkpoint("act", "metaworld", cameras={"observation.images.view0": (3, 48, 48)})
    with pytest.raises(
        QuickrollError, match=r"(?s)does not fit.*state has size 4, and the benchmark's has 2.*action has size 4"
    ):
        run(path)


def test_unmatched_cameras_get_a_rename_map_and_a_saved_one_survives(checkpoint):
    folder = Path(shutil.copytree(checkpoint("act", "toy", cameras=WRIST), "wrist"))
    with pytest.raises(QuickrollError) as refusal:
        run(folder, output_dir="out")
    assert f"--rename_map='{json.dumps(RENAME)}'" in str(refusal.value)

    given, notes = run(folder, rename_map=RENAME, output_dir="out")
    assert "observation.images.view0 → observation.images.wrist" in notes
    assert "n_action_steps: 50" in notes
    edit_json(folder / "policy_preprocessor.json", lambda c: c["steps"][0]["config"].update(rename_map=RENAME))
    assert contents(run(folder)[0]) == contents(given)


def test_a_camera_that_the_policy_was_trained_with_must_be_there(checkpoint, small_settings):
    cameras = WRIST | {"observation.images.view0": (3, 48, 48)}
    path = Path(shutil.copytree(checkpoint("smolvla", "toy", cameras=cameras, **small_settings("smolvla")), "vla"))
    with pytest.raises(QuickrollError, match=r"expects observation\.images\.wrist.*--env\.camera_name"):
        run(path)
    remedy = '--rename_map=\'{"observation.images.view1": "observation.images.wrist"}\''
    assert_refused_unless_allowed(path, "expects observation.images.wrist", remedy, TOY | {"cameras": 2}, n_episodes=1)

    # As when a base model with more cameras and a longer state is fine-tuned: only its statistics follow the data.
    for pattern in ("policy_preprocessor*.safetensors", "policy_postprocessor*.safetensors"):
        drop_tensors(pattern, "wrist")(path)
    edit_json(path / "config.json", lambda config: config["input_features"]["observation.state"].update(shape=[6]))
    edit_json(
        path / "policy_preprocessor.json",
        lambda saved: [step["config"].get("features", {}).pop(*WRIST, None) for step in saved["steps"]],
    )
    assert "(none) → observation.images.wrist" in run(path, n_episodes=1)[1]


def test_a_state_that_would_be_broadcast_is_refused(checkpoint, small_settings):
    path = Path(shutil.copytree(checkpoint("smolvla", "toy", **small_settings("smolvla")), "vla"))
    edit_tensors(
        next(path.glob("policy_preprocessor*.safetensors")),
        lambda tensors: {name: one[:1].clone() if "state" in name else one for name, one in tensors.items()},
    )
    fault = "observation.state has size 1, and the benchmark's has 2"
    assert_refused_unless_allowed(path, fault, "--env.obs_type", n_episodes=1)


def test_a_rename_map_that_names_no_input_is_refused(own_checkpoint):
    typo = {"observation.images.veiw0": "observation.images.view0"}
    assert_refused_unless_allowed(own_checkpoint, "no effect on observation.images.veiw0", "view0", rename_map=typo)


def test_flat_actions_for_a_dictionary_need_the_order_of_its_parts(own_checkpoint, load):
    policy, sample, _ = load(own_checkpoint)
    space = {"dict": {"y": {"shape": [1]}, "x": {"shape": [1]}}}
    turn = SyntheticEpisode(sample, 0).turn(policy, 0, {})
    with pytest.raises(QuickrollError, match=r"--env\.action_keys=y,x"):
        policy.answers([replace(turn, action_space=space)])
    assert policy.answers([replace(turn, action_space=space | {"ordered": True})])[0].shape == (4, 2)


def test_nan_during_an_episode_is_an_error_and_not_a_failure(checkpoint):
    result, _ = run({"path": checkpoint("drifter", "toy"), "nan_at_step": 2})
    assert (result.complete, result.info["overall"]["pc_success"]) == (False, None)
    assert "NaN or infinite actions at step 2" in result.errors["a", 0]


def test_a_known_family_that_reads_more_than_it_should_falls_back(own_checkpoint, monkeypatch):
    usual = ACTPolicy.select_action
    monkeypatch.setattr(ACTPolicy, "select_action", lambda self, batch: usual(self, batch) + batch["observation.state"])
    _, notes = run(own_checkpoint)
    assert "step by step, because its chunks differed" in notes


def test_a_processor_that_does_not_describe_itself_is_not_taken_for_the_same(own_checkpoint):
    from lerobot.processor import ProcessorStep

    class Dim(ProcessorStep):
        def __init__(self, k):
            self.k = k

        def __call__(self, transition):
            return transition | {"action": transition["action"] * self.k * outside}

        def transform_features(self, features):
            return features

    policy = ACTPolicy.from_pretrained(own_checkpoint)

    def actions(k, **options):
        before, after = make_pre_post_processors(policy.config, pretrained_path=own_checkpoint)
        after.steps = [*after.steps, Dim(k)]
        options |= {"preprocessor": before, "postprocessor": after, "n_episodes": 1, "use_async_envs": False}
        return quickroll.evaluate(policy, TOY, **options).episodes[0].actions[0]

    outside = 1
    whole = actions(1.0, output_dir="out")
    np.testing.assert_allclose(actions(1.0), whole)
    np.testing.assert_allclose(actions(0.1), 0.1 * whole, rtol=1e-6)
    with pytest.raises(QuickrollError, match=r"Dim\.k: 1 there, 0\.1 now"):
        actions(0.1, output_dir="out")
    outside = 0.5
    np.testing.assert_allclose(actions(1.0), 0.5 * whole)


@pytest.mark.parametrize("file", ["checkpoint/tokenizer/vocab.txt", "checkpoint/tokenizer.json", "far/tokenizer.json"])
def test_a_tokenizer_is_part_of_the_experiment(own_checkpoint, file):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text("one")
    edit_json(own_checkpoint / "config.json", lambda config: config.update(tokenizer_name="far"))
    before = open_policy({"path": own_checkpoint}, {}, None).details()
    (own_checkpoint / "notes.txt").write_text("It does not count.")
    assert open_policy({"path": own_checkpoint}, {}, None).details() == before
    Path(file).write_text("two")
    assert open_policy({"path": own_checkpoint}, {}, None).details() != before


@pytest.mark.parametrize("lost", ["policy_postprocessor.json", "policy_preprocessor_step*"])
def test_a_half_downloaded_checkpoint_is_refused_before_it_names_a_run(own_checkpoint, lost):
    next(own_checkpoint.glob(lost)).unlink()
    with pytest.raises(QuickrollError, match="lacks policy_p"):
        run(own_checkpoint)
    assert not Path("outputs").exists()


def test_a_crop_of_larger_frames_is_refused_with_flags_that_mend_it(checkpoint):
    path, larger = checkpoint("diffusion", "toy", crop_shape=(42, 42)), TOY | {"size": 68}
    fault = "at 48×48, gets 68×68 and does not resize, so its 42×42 crop shows 38% of a frame and not 77%"
    refusal = assert_refused_unless_allowed(path, fault, "Pass --policy.resize_shape", larger)
    remedy = refusal.splitlines()[0].partition("Pass ")[2].rstrip(".")
    flags = section(parse_arguments(shlex.split(remedy))[0], "policy") | {"path": path}
    assert tuple(open_policy(flags, {}, None).lerobot_config().crop_shape) == (42, 42)
    assert run(flags, larger)[0].complete


def test_more_action_steps_than_the_horizon_holds_are_refused_as_a_flag_and_else_stored_as_taken(checkpoint):
    path = Path(shutil.copytree(checkpoint("diffusion", "toy"), "copy"))
    with pytest.raises(QuickrollError, match=r"--policy\.n_action_steps would have no effect.*gives 15 actions"):
        run({"path": path, "n_action_steps": 30})
    edit_json(path / "config.json", lambda config: config.update(n_action_steps=30))
    result, notes = run(path)
    assert "n_action_steps: 15, since a call gives fewer than 30" in notes
    assert run({"path": path, "n_action_steps": 15})[0].output_dir == result.output_dir
    assert "<dd>15</dd>" in (result.output_dir / "report.html").read_text()


@pytest.mark.parametrize("saved_compiled", [False, True])
def test_weights_load_with_or_without_compile_model(checkpoint, saved_compiled):
    plain = checkpoint("diffusion", "toy")
    folder = Path(shutil.copytree(plain, "copy"))
    if saved_compiled:
        edit_tensors(folder / "model.safetensors", lambda t: {k.replace(".unet.", ".unet._orig_mod."): t[k] for k in t})
    with torch.compiler.set_stance("force_eager"):  # The names change all the same.
        assert contents(run({"path": folder, "compile_model": not saved_compiled})[0]) == contents(run(plain)[0])


def test_a_rename_map_that_contradicts_the_saved_one_is_a_condition(checkpoint):
    folder = Path(shutil.copytree(checkpoint("act", "toy", cameras=WRIST), "wrist"))
    for saved, warned in ((RENAME, False), ({"observation.images.view0": "observation.images.top"}, True)):
        edit_json(folder / "policy_preprocessor.json", lambda c, m=saved: c["steps"][0]["config"].update(rename_map=m))
        assert ("--rename_map replaces" in run(folder, rename_map=RENAME)[1]) == warned


def test_a_load_that_fails_shows_its_own_error_before_any_size(checkpoint, monkeypatch):
    path = checkpoint("act", "metaworld", cameras={"observation.images.view0": (3, 48, 48)})
    monkeypatch.setattr(ACTPolicy, "__init__", lambda *_, **__: __import__("a_missing_package"))
    with pytest.raises(QuickrollError, match=r"^The policy does not load: .*a_missing_package"):
        run(path)


def test_a_fault_of_the_fast_path_is_told(own_checkpoint, monkeypatch):
    monkeypatch.setattr("quickroll.policies.lerobot.chunked.ChunkedPolicy._queue", lambda self: 1 / 0)
    result, notes = run(own_checkpoint)
    assert result.complete
    assert "slower than it could be: it goes step by step, because its chunks failed" in notes
    assert "ZeroDivisionError" in notes


def empty_the_normalisers(folder, **changes):
    """As lerobot/pi05_libero_base has them: no features, and no file of statistics."""

    def empty(pipeline):
        for step in pipeline["steps"]:
            if "normalizer" in step["registry_name"]:
                step["config"] |= {"features": {}} | changes
                step.pop("state_file", None)

    for name in ("policy_preprocessor.json", "policy_postprocessor.json"):
        edit_json(folder / name, empty)


def test_a_normaliser_without_features_is_refused_if_it_should_have_normalised(own_checkpoint):
    empty_the_normalisers(own_checkpoint)
    fault = "should normalise observation.state by MEAN_STD and action by MEAN_STD"
    assert_refused_unless_allowed(own_checkpoint, fault, "fine-tuned checkpoint")
    empty_the_normalisers(own_checkpoint, norm_map=dict.fromkeys(("VISUAL", "STATE", "ACTION"), "IDENTITY"))
    assert "Warning" not in run(own_checkpoint)[1]


@pytest.mark.usefixtures("libero_assets")
def test_xvla_on_libero_is_refused_relative_control_and_nothing_else(xvla_for_libero):
    empty_the_normalisers(xvla_for_libero, norm_map={"ACTION": "MEAN_STD"})
    libero = {"type": "libero", "task": "libero_spatial", "task_ids": [0], "episode_length": 1}
    libero |= {"observation_height": 64, "observation_width": 64}
    with pytest.raises(QuickrollError, match=r"^The policy's actions are.* Pass --env\.control_mode=absolute\.\nTo"):
        run(xvla_for_libero, libero, n_episodes=1)
    assert "Warning" not in run(xvla_for_libero, libero | {"control_mode": "absolute"}, n_episodes=1)[1]


def test_averaged_weights_beside_the_scored_ones_are_pointed_out(own_checkpoint):
    step = Path("my run/checkpoints/000100").absolute()
    shutil.copytree(own_checkpoint, step / "pretrained_model")
    assert "EMA" not in run(step)[1]
    shutil.copytree(own_checkpoint, step / "pretrained_model_ema")
    edit_tensors(step / "pretrained_model_ema/model.safetensors", lambda t: {k: v * 1.01 for k, v in t.items()})
    raw, notes = run(step, output_dir="raw")
    (flag,) = shlex.split(next(notice for notice in notes.notices if "EMA" in notice).partition("pass ")[2][:-1])
    averaged, notes = run(flag.removeprefix("--policy.path="))
    assert "EMA" not in notes
    assert contents(averaged) != contents(raw)


@needs_0_7
def test_a_distributed_checkpoint_gets_the_command_that_converts_it(own_checkpoint):
    import torch.distributed.checkpoint as dcp
    from lerobot.scripts.lerobot_convert_dcp import main as convert

    expected = contents(run(own_checkpoint)[0])
    weights = own_checkpoint / "model.safetensors"
    dcp.save({"model": load_file(weights)}, checkpoint_id=own_checkpoint / "pytorch_model_fsdp_0", no_dist=True)
    assert open_policy({"path": own_checkpoint}, {}, None).name == "act"  # It may be saved in both forms.
    weights.unlink()
    with pytest.raises(QuickrollError, match=r"distributed \(DCP\) checkpoint") as refusal:
        run(own_checkpoint)
    with patch("sys.argv", shlex.split(str(refusal.value).split("`")[1])), patch("logging.root.handlers", []):
        convert()
    assert contents(run(own_checkpoint, output_dir="converted")[0]) == expected


def test_a_config_without_a_type_takes_it_from_the_flag(own_checkpoint):
    usual, _ = run(own_checkpoint)
    with pytest.raises(QuickrollError, match=r"type is 'act'\. Drop --policy\.type=diffusion"):
        run({"path": own_checkpoint, "type": "diffusion"})
    edit_json(own_checkpoint / "config.json", lambda config: config.pop("type"))
    with pytest.raises(QuickrollError, match=r"Say which it is, as in --policy\.type"):
        run(own_checkpoint)
    for flag in ("path", "pretrained_path"):
        given = {flag: own_checkpoint, "type": " ACT"}
        assert contents(run(given, output_dir=flag)[0]) == contents(usual)
        assert run(given)[0].output_dir == usual.output_dir
    with pytest.raises(QuickrollError, match=r"does not load as --policy\.type=diffusion"):
        run({"path": own_checkpoint, "type": "diffusion"})

    (own_checkpoint / "config.json").write_text('{"action_dim": 32, "paligemma_variant": "gemma_2b"}')
    for kind, advice in (("pi05", "Convert it"), ("groot", "--policy.base_model_path")):
        with pytest.raises(QuickrollError, match=f"it is not LeRobot's.*{advice}"):
            run({"path": own_checkpoint, "type": kind})
