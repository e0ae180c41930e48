"""A Gymnasium vector environment of one, as a simulator."""

import contextlib
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from quickroll.benchmarks.gym.portable.shutter import Shutter
from quickroll.benchmarks.seeding import seed_caveats
from quickroll.bridge.versions import lerobot
from quickroll.core.errors import QuickrollError
from quickroll.core.observations import is_camera, with_prompt
from quickroll.core.records import FRAMES, REUSE, Array, Observation, Shortcuts, Step, Task
from quickroll.core.shortcuts import Abridging

# Where LeRobot's wrappers keep the number of their start state, which they do not take from the seed.
START_STATE_ATTRIBUTES = ("init_state_id",)


class GeneralSimulator(Abridging):
    """With `counts_resets`, start state i is reached by i + 1 resets, as a server offers no other way."""

    def __init__(
        self, build: Callable[[], Any], task: Task, fps: float, offered: Shortcuts, rebuild: bool, counts_resets: bool
    ) -> None:
        self.fps, self.offered = fps, offered
        self._shutter = Shutter()
        self._build = build
        self._task = task
        self._rebuild = rebuild
        self._counts_resets = counts_resets
        self._env: Any = None
        self._resets = 0
        self._metrics: dict[str, Any] = {}

    def reset(self, index: int, seed: int) -> None:
        self._is_used = self._env is not None and REUSE in self.allowed
        self._shutter.reset(lambda: self._reset(index, seed), self.frames)

    def taken(self) -> Shortcuts:
        return frozenset([FRAMES] * self._shutter.has_skipped + [REUSE] * self._is_used)

    def _reset(self, index: int, seed: int) -> None:
        from lerobot.utils.random_utils import set_seed

        if self._resets > index if self._counts_resets else self._rebuild and not self._is_used:
            self.close()
        set_seed(seed)
        if self._env is None:
            self._env, self._resets = self._build(), 0
        if self._env.num_envs != 1:
            raise QuickrollError(f"The benchmark made {self._env.num_envs} environments when asked for one.")
        inner_envs = lerobot().inner_envs(self._env)
        for inner, name in itertools.product(inner_envs, START_STATE_ATTRIBUTES):
            if hasattr(inner.unwrapped, name):
                setattr(inner.unwrapped, name, index)
        for _ in range(index + 1 - self._resets if self._counts_resets else 1):
            self._keep(lerobot().reset(self._env, seed))
            self._resets += 1
        self._steps, self._has_flag, self._metrics = 0, False, {}
        self.cameras = {key: value.shape for key, value in self._observation.items() if is_camera(key)}
        # LeRobot's own vector environments declare no bounds.
        innermost = inner_envs[0] if inner_envs else self._env
        space = getattr(innermost, "single_action_space", innermost.action_space)
        self.action_bounds = space.low, space.high
        self.fps = getattr(getattr(self._env, "descriptor", None), "fps", self.fps)
        self._watch_for_the_flag(inner_envs)

    def _watch_for_the_flag(self, inner_envs: list[Any]) -> None:
        """LeRobot's vector environment may report a failure for a simulator that never says."""
        self._flag_is_made_up = bool(inner_envs) and hasattr(self._env, "descriptor")
        for inner in inner_envs if self._flag_is_made_up else []:

            def step(action: Any, inner: Any = inner) -> Any:
                result = type(inner).step(inner, action)
                self._has_flag |= not result[-1].keys().isdisjoint(("is_success", "success"))
                return result

            inner.step = step

    def step(self, action: Array) -> Step:
        observation, reward, terminated, truncated, info = self._shutter.step(
            lambda: self._env.step(action[None]), self.frames
        )
        self._keep(observation)
        self._steps += 1
        done = bool(terminated[0] or truncated[0])
        final = info.get("final_info", info)
        flag = (final if isinstance(final, Mapping) else final[0] or {}).get("is_success")
        self._has_flag |= flag is not None and not self._flag_is_made_up
        self._metrics = info.get("metrics") or {}
        if not self._has_flag and (done or self._steps == self._task.max_steps):
            raise QuickrollError(
                "The benchmark never reported 'is_success' in a step's info, so it has no success rate. "
                "Make its environment set info['is_success'], or score it by its return with --env.type=gym."
            )
        return Step(float(reward[0]), flag is not None and bool(_to_numpy(flag).any()), done)

    def state(self) -> Observation:
        state = {key: value for key, value in self._observation.items() if not is_camera(key)}
        prompt = lerobot().prompt(self._env)
        return state if prompt == self._task.text else with_prompt(state, prompt)

    def measures(self) -> dict[str, float]:
        # Gymnasium adds a mask for each key of an info, under the key's name after an underscore.
        return {name: float(_to_numpy(row)[0]) for name, row in self._metrics.items() if not name.startswith("_")}

    def render(self, camera: str) -> Array:
        return self._observation[camera]

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        with contextlib.suppress(NotImplementedError):  # Only the environment knows which way is up.
            frame = self._env.call("render")[0]
            if frame is not None:
                return _to_numpy(frame)
        return super().picture(seen)

    def caveats(self, seed: int) -> list[str]:
        return [] if self._counts_resets else seed_caveats(self, seed)

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
            self._env = None

    def _keep(self, observation: Any) -> None:
        if not isinstance(observation, Mapping):
            raise QuickrollError(
                "LeRobot needs observations that are a dict, with keys such as 'pixels' and 'agent_pos'."
            )
        arrays = {key: _to_numpy(value) for key, value in lerobot().observation(self._env, observation).items()}
        self._observation = {key: np.array(array[0]) for key, array in arrays.items() if array.dtype.kind in "biuf"}


def _to_numpy(value: Any) -> Array:
    return np.asarray(value.cpu() if hasattr(value, "cpu") else value)
