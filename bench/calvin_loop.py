"""The CALVIN authors' own evaluation loop, and a cheap policy for both it and quickroll.

This runs as a guest in the Python that has calvin_env and calvin_agent, so it is valid Python 3.8.
"""

from __future__ import annotations

import importlib
import sys
import zlib
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

from quickroll.benchmarks.calvin.portable.expert import SCALES, Expert

FRAMES = ("observation.images.static", "observation.images.gripper")
DEPTHS = ("observation.depth.static", "observation.depth.gripper")
STATES = ("observation.state", "observation.environment_state")
# The loop's module imports these for the authors' own model, and the loop uses none of them.
FOR_THEIR_MODEL = (
    "torch",
    "pytorch_lightning",
    "calvin_agent.models.calvin_base_model",
    "calvin_agent.models.mcil",
    "calvin_agent.utils.utils",
)
JITTER = 0.02  # In units of a relative action.


class Watchful:
    """The scripted expert, with a jitter that is seeded by every byte that it has seen since it was reset."""

    def __init__(self, subtasks: dict[str, str], chunk: int, is_absolute: bool = False, depth: bool = False) -> None:
        """`subtasks` has the name of each sentence's subtask."""
        self.cameras = FRAMES + DEPTHS * depth
        self._subtasks, self._chunk, self._is_absolute = subtasks, chunk, is_absolute

    def start(self, seed: int) -> dict[str, Any]:
        return {}

    def act(self, observations: list[dict[str, Any]], memories: list[dict[str, Any]]) -> list[Any]:
        return [self._actions(observation, memory) for observation, memory in zip(observations, memories)]

    def _actions(self, observation: dict[str, Any], memory: dict[str, Any]) -> Any:
        robot, scene = (observation[name].astype(np.float64) for name in STATES)
        if not memory:
            memory.update(expert=Expert(self._subtasks[observation["task"]], robot, scene), aim=None, seen=0)
        for name in (*self.cameras, *STATES):
            memory["seen"] = zlib.crc32(observation[name].tobytes(), memory["seen"])
        actions = np.array([memory["expert"].absolute_action(robot) for _ in range(self._chunk)], np.float64)
        if not self._is_absolute:
            aims = actions[:, :6].copy()
            if memory["aim"] is None:
                memory["aim"] = np.array([*robot[:3], *aims[0, 3:]])
            actions[:, :6], memory["aim"] = np.diff([memory["aim"], *aims], axis=0) / SCALES, aims[-1]
        noise = np.random.RandomState(memory["seen"]).uniform(-JITTER, JITTER, (self._chunk, 6))
        actions[:, :6] += noise * (SCALES if self._is_absolute else 1)
        return actions.astype(np.float32)


class AsTheirModel:
    """A policy behind the two methods that the authors' loop calls."""

    def __init__(self, policy: Watchful, is_absolute: bool) -> None:
        self._policy, self._is_absolute = policy, is_absolute
        self.actions: list[Any] = []

    def reset(self) -> None:
        self._memory, self._chunk = self._policy.start(0), []

    def step(self, obs: dict[str, Any], goal: str) -> Any:
        if not self._chunk:
            values = [obs["depth_obs"]["depth_static"], obs["depth_obs"]["depth_gripper"]]
            values += [obs["robot_obs"], obs["scene_obs"]]
            seen = {name: np.asarray(value, np.float32) for name, value in zip(DEPTHS + STATES, values)}
            seen.update(zip(FRAMES, (obs["rgb_obs"]["rgb_static"], obs["rgb_obs"]["rgb_gripper"])), task=goal)
            self._chunk = list(self._policy.act([seen], [self._memory])[0])
        action = self._chunk.pop(0)
        self.actions.append(action.copy())
        return (action[:3], action[3:6], int(action[6])) if self._is_absolute else action


def _their_loop() -> Any:
    sys.modules.update(dict.fromkeys(FOR_THEIR_MODEL, MagicMock()))
    return importlib.import_module("calvin_agent.evaluation.evaluate_policy")


def _their_file(name: str) -> Any:
    loop = _their_loop()
    return loop.OmegaConf.load(Path(loop.__file__).parents[2] / "conf" / name)


def _their_config(dataset: str) -> Any:
    """The data set's, or without one, what the authors recorded it with."""
    import calvin_env
    import hydra
    from omegaconf import OmegaConf

    if dataset:
        config = OmegaConf.load(Path(dataset, "validation/.hydra/merged_config.yaml"))
        del config.cameras["tactile"]
        return config
    with hydra.initialize_config_dir(str(Path(calvin_env.__file__).parents[1] / "conf")):
        quiet = ["hydra/job_logging=none", "hydra/hydra_logging=none"]
        return hydra.compose("config_data_collection", ["cameras=static_and_gripper", *quiet])


def sentences() -> dict[str, str]:
    return {name: texts[0] for name, texts in _their_file("annotations/new_playtable_validation.yaml").items()}


def starts(conditions: list[dict[str, Any]]) -> list[Any]:
    return [_their_loop().get_env_state_for_initial_condition(condition) for condition in conditions]


def every_chain() -> list[Any]:
    return list(_their_loop().get_sequences(1000))


def play(chains: list[Any], policy: dict[str, Any], use_egl: bool = True, dataset: str = "") -> list[dict[str, Any]]:
    """Play the chains on one environment, as the authors do. Only the first has it new."""
    loop = _their_loop()
    flags = {"show_gui": False, "use_vr": False, "use_scene_info": True, "use_egl": use_egl}
    env = loop.hydra.utils.instantiate(_their_config(dataset).env, **flags)
    oracle = loop.hydra.utils.instantiate(_their_file("callbacks/rollout/tasks/new_playtable_tasks.yaml"))
    annotations = _their_file("annotations/new_playtable_validation.yaml")
    results = []
    for start, subtasks in chains:
        model = AsTheirModel(Watchful(**policy), policy.get("is_absolute", False))
        plans: dict[str, list[Any]] = {name: [] for name in subtasks}
        length = loop.evaluate_sequence(env, model, oracle, start, subtasks, annotations, plans, False)
        results.append({"length": length, "actions": np.array(model.actions)})
    return results
