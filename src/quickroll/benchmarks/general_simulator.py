"""A Gymnasium vector environment of one, as a simulator."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from quickroll.core.errors import QuickrollError
from quickroll.core.observations import flatten, is_camera
from quickroll.core.records import Array, Observation, Step
from quickroll.core.simulation import Simulator

# Where LeRobot's wrappers keep the number of their start state, which they do not take from the seed.
START_STATE_ATTRIBUTES = ("init_state_id",)


class GeneralSimulator(Simulator):
    def __init__(self, build: Callable[[], Any], fps: float, max_steps: int, rebuild: bool) -> None:
        self.fps = fps
        self._build = build
        self._max_steps = max_steps
        self._rebuild = rebuild
        self._env: Any = None

    def reset(self, index: int, seed: int) -> None:
        from lerobot.envs.utils import NEW_ROLLOUT_OPTION
        from lerobot.utils.random_utils import set_seed

        if self._rebuild:  # A new environment cannot remember an earlier episode.
            self.close()
        set_seed(seed)
        if self._env is None:
            self._env = self._build()
        if self._env.num_envs != 1:
            raise QuickrollError(f"The benchmark made {self._env.num_envs} environments when asked for one.")
        for inner in getattr(self._env, "envs", []):
            for name in START_STATE_ATTRIBUTES:
                if hasattr(inner.unwrapped, name):
                    setattr(inner.unwrapped, name, index)
        observation, _ = self._env.reset(seed=[seed], options={NEW_ROLLOUT_OPTION: True})
        self._keep(observation)
        self._steps, self._has_flag = 0, False
        self.cameras = {key: value.shape for key, value in self._observation.items() if is_camera(key)}
        self.action_bounds = self._env.single_action_space.low, self._env.single_action_space.high

    def step(self, action: Array) -> Step:
        observation, reward, terminated, truncated, info = self._env.step(action[None])
        self._keep(observation)
        self._steps += 1
        done = bool(terminated[0] or truncated[0])
        final = info.get("final_info", info)
        flag = (final if isinstance(final, Mapping) else final[0] or {}).get("is_success")
        self._has_flag |= flag is not None
        if not self._has_flag and (done or self._steps == self._max_steps):
            raise QuickrollError(
                "The benchmark never reported 'is_success' in a step's info, so it has no success rate. "
                "Make its environment set info['is_success']."
            )
        return Step(float(reward[0]), flag is not None and bool(_to_numpy(flag).any()), done)

    def state(self) -> Observation:
        return {key: value for key, value in self._observation.items() if not is_camera(key)}

    def render(self, camera: str) -> Array:
        return self._observation[camera]

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        with contextlib.suppress(NotImplementedError):  # Only the environment knows which way is up.
            frame = self._env.call("render")[0]
            if frame is not None:
                return _to_numpy(frame)
        return super().picture(seen)

    def caveats(self, seed: int) -> list[str]:
        starts = []
        for index in (0, 1, 0):
            self.reset(index, seed + index)
            starts.append(self._observation)
        first, second, first_again = starts
        if not _same(first, first_again):
            return [
                "Warning: this benchmark's seed does not fix its episodes. "
                "The score is a fair sample, but another run, a resume or a replay gets other episodes."
            ]
        if _same(first, second):
            return [
                "Warning: episodes with different seeds start alike here, so the score says little of other starts."
            ]
        return []

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
            self._env = None

    def _keep(self, observation: Any) -> None:
        if not isinstance(observation, Mapping):
            raise QuickrollError(
                "LeRobot needs observations that are a dict, with keys such as 'pixels' and 'agent_pos'."
            )
        arrays = {key: _to_numpy(value) for key, value in flatten(observation).items()}
        self._observation = {key: np.array(array[0]) for key, array in arrays.items() if array.dtype.kind in "biuf"}


def _to_numpy(value: Any) -> Array:
    return np.asarray(value.cpu() if hasattr(value, "cpu") else value)


def _same(first: Observation, second: Observation) -> bool:
    return all(np.array_equal(first[key], second[key]) for key in first)
