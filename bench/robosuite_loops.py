"""The own loops of robosuite, robomimic and RoboCasa, and a policy whose actions depend on all that it sees.

It runs in their Pythons, without quickroll.
"""

from __future__ import annotations

import gc
import hashlib
import importlib
import json
import random
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

HAND = ("eef_pos", "eef_quat", "gripper_qpos")
IN_A_KITCHEN = ("base_to_eef_pos", "base_to_eef_quat", "base_pos", "base_quat", "gripper_qpos")


def chunk_for(seen: list[Any], prompt: str, shape: tuple[int, int]) -> Any:
    digest = hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in seen) + prompt.encode()).digest()
    return np.random.default_rng(list(digest)).uniform(-0.5, 0.5, shape).astype(np.float32)


class Watchful:
    """For quickroll. It reads the frames, the state, and on RoboCasa the prompt."""

    def __init__(self, chunk: int = 8, size: int = 7) -> None:
        self._shape = chunk, size

    def __call__(self, observation: dict[str, Any]) -> Any:
        frames = [observation[name] for name in sorted(observation) if name.startswith("observation.images.")]
        prompt = observation["task"] if "observation.robot0_base_to_eef_pos" in observation else ""
        return chunk_for([*frames, observation["observation.state"]], prompt, self._shape)


def as_a_policy_sees(observation: dict[str, Any], parts: tuple[str, ...], rows: int) -> list[Any]:
    frames = [observation[name][::rows] for name in sorted(observation) if name.endswith("_image")]
    names = [f"robot{number}_{part}" for number in (0, 1) for part in parts]
    return [*frames, np.concatenate([observation[name] for name in names if name in observation]).astype(np.float32)]


def seed_episode(env: Any, seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if hasattr(env, "rng"):
        env.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def old_imports() -> None:
    """robomimic 0.3 imports bindings that robosuite 1.4 has no use for, and a compiled probe for GPUs."""
    sys.modules["mujoco_py"] = SimpleNamespace(builder=SimpleNamespace(MujocoException=()))
    sys.modules["egl_probe"] = SimpleNamespace(get_available_devices=list)


def robosuite_loop(name: str, seeds: list[int], steps: int, chunk: int, raw: bool = False, **arguments: Any) -> Any:
    """Without arguments the task is RoboCasa's, and its authors' function makes it. `raw` reads all that there is."""
    robosuite = importlib.import_module("robosuite")
    is_kitchen = not arguments
    if is_kitchen:
        robosuite.load_controller_config = robosuite.load_part_controller_config  # Its name before version 1.5.
        env = importlib.import_module("robocasa.utils.eval_utils").create_eval_env(name, seed=0)
    else:
        if name not in robosuite.ALL_ENVIRONMENTS:
            importlib.import_module("mimicgen")
        env = robosuite.make(name, ignore_done=True, **with_controller(robosuite, arguments))
    episodes, replaced = [], []  # Collecting a simulation that a reset has replaced would turn the frames into noise.
    for seed in seeds:
        replaced.append(env.sim)
        seed_episode(env, seed)
        observation, actions, rewards = env.reset(), [], []
        prompt = env.get_ep_meta()["lang"] if is_kitchen else ""
        for step in range(steps):
            if step % chunk == 0:
                parts = IN_A_KITCHEN if is_kitchen else HAND
                seen = list(observation.values()) if raw else as_a_policy_sees(observation, parts, -1)
                actions.extend(chunk_for(seen, prompt, (chunk, env.action_dim)))
            observation, reward, done, _ = env.step(actions[step].copy())
            rewards.append(float(reward))
            if done or env._check_success():
                break
        episodes.append({"actions": np.array(actions[: len(rewards)]), "rewards": rewards, "prompt": prompt})
    env.close()
    del env, replaced
    gc.collect()
    return episodes


def with_controller(robosuite: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """OSC_POSE is the default only from version 1.5 on."""
    if robosuite.__version__ >= "1.5":
        return arguments
    return {"controller_configs": robosuite.load_controller_config(default_controller="OSC_POSE"), **arguments}


def robomimic_rollouts(policy: Any, env: Any, seeds: list[int], steps: int) -> list[dict[str, Any]]:
    """The rollout by which robomimic's training scores a checkpoint."""
    run_rollout = importlib.import_module("robomimic.utils.train_utils").run_rollout
    real, inner, episodes = env.step, getattr(env, "unwrapped", env).env, []

    def step(action: Any) -> Any:
        episodes[-1]["actions"].append(action.copy())
        return real(action)

    env.step = step
    for seed in seeds:
        episodes.append({"actions": []})
        seed_episode(inner, seed)
        sys.modules["torch"].manual_seed(seed ^ 2**31)  # As quickroll seeds a policy.
        result = run_rollout(policy, env, steps, terminate_on_success=True)
        episodes[-1] = {"actions": np.array(episodes[-1]["actions"]), "success": bool(result["Success_Rate"])}
    return episodes


def mimicgen_loop(name: str, seeds: list[int], steps: int, chunk: int) -> list[dict[str, Any]]:
    old_imports()
    importlib.import_module("mimicgen")
    algo, utils = importlib.import_module("robomimic.algo"), importlib.import_module("robomimic.utils.env_utils")
    cameras = ["agentview", "robot0_eye_in_hand"]
    arguments = with_controller(sys.modules["robosuite"], {"robots": ["Panda"]})
    meta = {"env_name": name, "type": 1, "env_kwargs": arguments}
    env = utils.create_env_for_data_processing(meta, cameras, 84, 84, reward_shaping=False)

    class Chunked(algo.RolloutPolicy):
        def start_episode(self) -> None:
            self.left: list[Any] = []

        def __call__(self, ob: dict[str, Any], goal: Any = None) -> Any:
            self.left = self.left or list(chunk_for(as_a_policy_sees(ob, HAND, 1), "", (chunk, 7)))
            return self.left.pop(0)

    return robomimic_rollouts(Chunked(None), env, seeds, steps)


def step_limits(benchmark: str) -> dict[str, int]:
    """From its authors' registry of data sets, by the tasks' names in small letters."""
    if benchmark == "robocasa_v02":
        sets = dict(importlib.import_module("robocasa.utils.dataset_registry").SINGLE_STAGE_TASK_DATASETS)
        del sets["NavigateKitchen"]
    elif benchmark == "mimicgen":
        registry = importlib.import_module("mimicgen").DATASET_REGISTRY
        sets = {**registry["core"], **registry["object"]}
    else:
        sets = {
            task + suffix: kinds[kind]["raw"]
            for task, kinds in importlib.import_module("robomimic").DATASET_REGISTRY.items()
            for kind, suffix in (("ph", ""), ("mh", "mh"))
            if kind in kinds and "real" not in task
        }
    return {name.lower().replace("_", ""): one["horizon"] for name, one in sets.items()}


if __name__ == "__main__":
    loop, given, file = sys.argv[1:]
    np.savez(file, *(episode["actions"] for episode in globals()[loop](*json.loads(given))))
