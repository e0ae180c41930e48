"""One task of ManiSkill 3, which draws a camera only when its frame is asked for."""

from __future__ import annotations

import contextlib
import copy
import gc
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.process.portable.patching import patched

PLANNERS = "mani_skill.examples.motionplanning.panda.run"
GRASP_KEYS = ("is_grasped", "is_cubeA_grasped", "is_obj_grasped")
PLANNED_MODE = "pd_joint_pos"
EXPERT_NEEDS = (
    "ManiSkill's expert is its motion planner, which crashes under NumPy 2, moves the joints to positions, and is too "
    "slow for most step limits. Pass --env.control_mode=pd_joint_pos --env.episode_length=300, and name a Python that "
    "has mani-skill and 'numpy<2' with --env.python."
)


def _registry() -> dict[str, Any]:
    if "mani_skill.envs" not in sys.modules:
        importlib.import_module("mani_skill.envs")
        gc.freeze()  # Each reset collects garbage, and would spend half its time on the imports' objects.
    return dict(importlib.import_module("mani_skill.utils.registration").REGISTERED_ENVS)


def step_limits() -> dict[str, int]:
    return {name: spec.max_episode_steps for name, spec in _registry().items() if spec.max_episode_steps}


class ManiSkillTask:
    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        if arguments["render_backend"] == "cpu":
            # ManiSkill imports MuJoCo, which would load the system's Mesa. Another Mesa's lavapipe then does not load.
            with patched(os, environ={**os.environ, "MUJOCO_GL": "disable"}), contextlib.suppress(ImportError):
                importlib.import_module("mujoco")
        self._name, self._env = name, _built(name, arguments)
        self._has_cameras = arguments["obs_mode"] != "state"
        self._stale = self._env._get_obs_sensor_data() if self._has_cameras else {}
        space = self._env.single_action_space
        self._robots = dict(space) if isinstance(space, Mapping) else {"": space}

    def _unseen(self) -> contextlib.AbstractContextManager[None]:
        """Some tasks paste a photo over their frames, so they get old ones to work on."""
        return patched(self._env, _get_obs_sensor_data=lambda *_, **__: {k: dict(v) for k, v in self._stale.items()})

    def reset(self, index: int, seed: int) -> dict[str, Any]:
        self._seed = seed
        self._plan: list[Any] = []
        with self._unseen():
            self._observation, self._info = self._env.reset(seed=seed)
        if "success" not in self._info:
            raise QuickrollError(
                f"{self._name} does not report success, which is what --env.type=maniskill scores. To score its "
                "return, wrap it in ManiSkill's CPUGymWrapper in a function, and pass --env.entry=FILE.py:NAME."
            )
        return {
            "cameras": {f"pixels/{name}": list(data["rgb"].shape[1:]) for name, data in self._stale.items()},
            "low": np.concatenate([space.low for space in self._robots.values()]),
            "high": np.concatenate([space.high for space in self._robots.values()]),
            "fps": self._env.control_freq,
        }

    def step(self, action: Any) -> dict[str, Any]:
        """An episode runs to its limit, as in ManiSkill's own evaluation, so that both kinds of success are known."""
        ends = np.cumsum([space.shape[0] for space in self._robots.values()])
        parts = dict(zip(self._robots, np.split(action, ends[:-1])))
        with self._unseen():
            self._observation, reward, _, _, self._info = self._env.step(parts.get("", parts))
        reported = {name: value for name, value in self._info.items() if getattr(value, "shape", None) == (1,)}
        measures = {name: float(value) for name, value in reported.items() if name not in ("success", "elapsed_steps")}
        for name in measures.keys() & GRASP_KEYS:
            measures["grasped"] = bool(measures.pop(name))
        success = bool(self._info["success"])
        if self._env.reward_mode == "normalized_dense":
            measures["progress"] = 1.0 if success else float(np.clip(float(reward), 0, 0.99))
        return {"reward": float(reward), "success": success, "done": False, "measures": measures}

    def state(self) -> dict[str, Any]:
        if not self._has_cameras:
            return {"agent_pos": _array(self._observation)}
        parts = dict(_leaves({name: self._observation[name] for name in ("agent", "extra")}))
        return {"agent_pos": np.concatenate([part.reshape(-1) for part in parts.values()], dtype=np.float32), **parts}

    def render(self, camera: str) -> Any:
        name = camera.partition("/")[2]
        with contextlib.ExitStack() as unread:
            for other in set(self._env.scene.sensors) - {name}:
                nothing = {"capture": lambda: None, "get_obs": lambda old=self._stale[other], **_: copy.copy(old)}
                unread.enter_context(patched(self._env.scene.sensors[other], **nothing))
            return _array(self._env.get_obs(self._info)["sensor_data"][name]["rgb"])

    def picture(self) -> Any:
        frame = self._env.render_rgb_array()
        return None if frame is None else _array(frame)

    def hold_action(self) -> Any:
        """A controller that takes joint positions gets the present ones, and any other gets zeros."""
        parts = []
        for agent in getattr(self._env.agent, "agents", [self._env.agent]):
            for controller in getattr(agent.controller, "controllers", {"": agent.controller}).values():
                size, config = controller.single_action_space.shape[0], controller.config
                is_absolute = not getattr(config, "use_delta", True)
                now = _array(controller.qpos)[:size] if is_absolute else np.zeros(size)
                if is_absolute and hasattr(controller, "ee_link"):
                    raise QuickrollError("--eval.latency does not know how to hold still in this control mode.")
                if is_absolute and config.normalize_action:
                    now = np.clip(2 * (now - config.lower) / np.subtract(config.upper, config.lower) - 1, -1, 1)
                parts.append(np.pad(now, (0, size - len(now))))  # Velocities may follow the positions.
        return np.concatenate(parts, dtype=np.float32)

    def expert_action(self) -> Any:
        """The plan's last action is repeated, which keeps the robot where it is."""
        if not self._plan:
            self._plan = self._planned()
        return self._plan.pop(0) if len(self._plan) > 1 else self._plan[0]

    def _planned(self) -> list[Any]:
        """The planner plays a whole episode itself, so its actions are noted and the episode is started again."""
        if self._env.control_mode != PLANNED_MODE or not np.__version__.startswith("1."):
            raise QuickrollError(EXPERT_NEEDS)
        solvers = importlib.import_module(PLANNERS).MP_SOLUTIONS
        if self._name not in solvers:
            raise QuickrollError(f"ManiSkill has no planner for {self._name}, only for {', '.join(sorted(solvers))}.")
        actions, step = [], self._env.step

        def noting(action: Any) -> Any:
            actions.append(np.asarray(action, np.float32))
            return step(actions[-1].copy())

        with self._unseen(), patched(self._env, step=noting):
            solvers[self._name](self._env, seed=self._seed)
        self.reset(0, self._seed)
        return actions or [self.hold_action()]

    def close(self) -> None:
        self._env.close()


def _built(name: str, arguments: dict[str, Any]) -> Any:
    """Its scene is built anew at each reset, as ManiSkill's authors prescribe for an evaluation."""
    spec, assets = _registry()[name], importlib.import_module("mani_skill.utils.assets")
    groups = assets.DATA_GROUPS
    needed = (one for wanted in spec.asset_download_ids or [] for one in _sources(wanted, groups))
    if not all(map(assets.is_data_source_downloaded, needed)):
        raise QuickrollError(f"{name} needs assets. Get them with `python -m mani_skill.utils.download_asset {name}`.")
    try:
        return spec.make(**{"reconfiguration_freq": 1, **arguments}, num_envs=1, sim_backend="physx_cpu")
    except (AssertionError, TypeError, KeyError, NotImplementedError) as error:
        raise QuickrollError(f"ManiSkill cannot build {name} with these --env flags: {error}") from None


def _sources(name: str, groups: Mapping[str, Any]) -> list[str]:
    return [one for member in groups[name] for one in _sources(member, groups)] if name in groups else [name]


def _array(tensor: Any) -> Any:
    """ManiSkill's values are batches of one."""
    return np.array(tensor[0].cpu().numpy())


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        yield from (
            _leaves(value, f"{prefix}{name}/") if isinstance(value, Mapping) else [(prefix + name, _array(value))]
        )
