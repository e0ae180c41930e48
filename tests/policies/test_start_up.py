import hashlib
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from quickroll.bridge import imports
from quickroll.interfaces.errors import QuickrollError
from quickroll.policies import checkpoint as checkpoints
from quickroll.policies.lerobot import check_cache, preflight
from quickroll.process import files, timing
from quickroll.process.heap import zero
from quickroll.process.timing import start_up_phase, take_start_up_phases
from tests.support import reference
from tests.support.processes import cli
from tests.support.runs import contents, evaluate_noting

TOY = {"type": "toy", "task": "a"}


def test_a_phase_does_not_count_those_inside_it(monkeypatch):
    moments = iter([0, 1, 3, 4, 9, 10])
    monkeypatch.setattr(timing, "time", type("Clock", (), {"perf_counter": lambda: next(moments)}))
    take_start_up_phases()
    with start_up_phase("policy"):
        for _ in range(2):
            with start_up_phase("imports"):
                pass
    assert [take_start_up_phases(), take_start_up_phases()] == [{"imports": 7, "policy": 3}, {}]


@pytest.mark.parametrize("size", [0, 1, 2**16, 2**17 + 5])
def test_a_file_is_hashed_whole(size, monkeypatch):
    monkeypatch.setattr(files, "HASH_BLOCK", 2**16)
    Path("file").write_bytes(content := np.random.default_rng(size).bytes(size))
    assert files.file_hash(Path("file")) == hashlib.sha256(content).digest()


def test_an_error_in_hashing_is_raised_by_the_run(own_checkpoint, monkeypatch):
    def unreadable(path):
        raise QuickrollError(f"Cannot read {path.name}")

    monkeypatch.setattr(checkpoints, "file_hash", unreadable)
    with pytest.raises(QuickrollError, match=r"Cannot read model\.safetensors"):
        evaluate_noting(own_checkpoint, TOY)


def test_zeroing_clears_an_array_and_nothing_around_it():
    for start, size in np.random.default_rng(0).integers(0, 20_000, (50, 2)):
        memory = np.ones(50_000, np.uint8)
        zero(memory[start : start + size])
        assert np.array_equal(np.flatnonzero(memory == 0), np.arange(start, start + size))


def test_a_passed_check_is_recalled_only_while_nothing_has_changed(own_checkpoint, checkpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("QUICKROLL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(imports, "process_is_ours", True)
    monkeypatch.setattr("quickroll.policies.lerobot.loading.keep_freed_memory", lambda: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    checks, check = [], preflight._checked_path
    monkeypatch.setattr(preflight, "_checked_path", lambda *given: checks.append(given) or check(*given))

    def run(path=own_checkpoint, **flags):
        """How many checks it made, the path that it took, and its episodes."""
        checks.clear()
        played, notes = evaluate_noting(
            {"path": path, **flags}, TOY, output_dir="out", n_episodes=1, use_async_envs=False
        )
        episodes = contents(played)
        shutil.rmtree("out")
        return len(checks), [note for note in notes.notices if note.startswith("act runs")], episodes

    first = run()
    assert (first[0], run()) == (1, (0, *first[1:]))
    [entry] = (tmp_path / "cache/checks").iterdir()
    entry.write_text('{"shortcuts": ["no such"]')
    assert [run(), run()[0]] == [first, 0]
    assert run(n_action_steps=2)[0] == run(checkpoint("act", "toy", n_action_steps=4, seed=1))[0] == 1
    for name, value in {"versions": lambda names: {"torch": "0"}, "editable": lambda names: ["lerobot"]}.items():
        monkeypatch.setattr(check_cache, name, value)
        assert run()[0] == 1


def test_smolvla_needs_no_backbone_weights_and_equals_the_reference_that_reads_them(checkpoint, small_settings):
    from transformers import AutoConfig, AutoModelForImageTextToText

    settings = small_settings("smolvla") | {"load_vlm_weights": True, "n_action_steps": 3}
    backbone = Path(settings["vlm_model_name"])
    config = AutoConfig.from_pretrained(backbone)
    AutoModelForImageTextToText.from_config(config, dtype=torch.float32).save_pretrained("whole")
    shutil.copy("whole/model.safetensors", backbone)
    path = checkpoint("smolvla", "pusht", **settings)
    (backbone / "model.safetensors").unlink()
    run, _ = evaluate_noting(path, {"type": "pusht"}, n_episodes=1, max_episode_steps=5, use_async_envs=False)
    shutil.copy("whole/model.safetensors", backbone)
    reference.assert_equals_reference(run.episodes[0], path, {"type": "pusht"}, max_steps=5)


@reference.needs_0_7
def test_lerobots_own_environment_imports_no_other_family_and_its_worker_no_torchvision(checkpoint):
    Path("witness").mkdir()
    Path("witness/__init__.py").write_text(
        "import sys, bench.wrappers\n"
        "from lerobot.sim.integrations.metaworld import MetaworldEnv\n"
        "step = MetaworldEnv.step\n"
        "MetaworldEnv.step = lambda *given: open('imported', 'w').write(' '.join(sys.modules)) and step(*given)\n"
    )
    printed = cli(
        *("eval", f"--policy.path={checkpoint('act', 'metaworld', n_action_steps=4)}", "--env.task=reach-v3"),
        *("--env.type=lerobot_metaworld", "--env.discover_packages_path=witness", "--output_dir=out"),
        *("--eval.n_episodes=1", "--eval.max_episode_steps=1", "--eval.video=none"),
        env={"PYTHONVERBOSE": "1", "PYTHONPATH": f"{Path.cwd()}:{os.environ['PYTHONPATH']}"},
    )
    assert "import 'lerobot.policies.act.modeling_act'" in printed
    assert "import 'lerobot.policies.groot" not in printed
    in_the_worker = set(Path("imported").read_text().split())
    assert "lerobot.envs" in in_the_worker
    assert not in_the_worker & {"lerobot.policies", "torchvision", "transformers"}
    assert re.search(r"^Start: .*imports [\d.]+ s, .*other", printed, re.MULTILINE)
