"""LeRobot's vector environment of one, read as a single environment."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from quickroll.benchmarks.gym.portable.environment import Environment, Limit, Transition
from quickroll.benchmarks.gym.portable.known import Conventions
from quickroll.benchmarks.gym.simulator import GymSimulator
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.observations import flatten, with_prompt
from quickroll.interfaces.records import Array, Observation
from quickroll.interfaces.spaces import as_array
from quickroll.process.portable.patching import patched


class LeRobotEnvironment(Environment):
    """LeRobot resets and steps it. Its info is read inside, since LeRobot reports a failure where there is no flag."""

    is_one_env = False  # Each episode of LeRobot's batch has a new one.

    def __init__(self, vector: Any, fps: float, counts_resets: bool = False, is_built_once: bool = False) -> None:
        """With `counts_resets`, it is a server's, whose init state i is reached only by i + 1 resets."""
        if vector.num_envs != 1:
            raise QuickrollError(f"The benchmark made {vector.num_envs} environments when asked for one.")
        inner = lerobot().inner_envs(vector)
        super().__init__(inner[0] if inner else vector)
        self.conventions = Conventions(self.layers)  # LeRobot's own loop is the reference.
        self._vector, self._fps, self._info = vector, fps, None
        self._counts_resets, self._is_built_once = counts_resets, is_built_once
        if inner:
            self._overhear_info()
            if hasattr(vector, "autoreset_mode"):  # A success function must see the last step, and not the next start.
                vector.autoreset_mode = type(vector.autoreset_mode).NEXT_STEP

    def _overhear_info(self) -> None:
        real = self.env.step

        def step(action: Any) -> Any:
            result = real(action)
            self._info = result[-1]
            return result

        self.env.step = step

    def action_space(self) -> Any:
        """LeRobot's own vector environments declare no bounds."""
        return getattr(self.env, "single_action_space", self.env.action_space)

    def reset(self, index: int, seed: int, options: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
        if hasattr(self.layers[-1], "init_state_id"):  # LeRobot's wrappers do not take their init state from the seed.
            self.layers[-1].init_state_id = index
        with self._only_the_first_layout():
            return lerobot().reset(self._vector, seed), {}

    def _only_the_first_layout(self) -> contextlib.AbstractContextManager[None]:
        """Each of LeRobot's Meta-World environments would simulate 50 layouts in its first reset, and use one."""
        is_metaworld = not self.unknown_class and type(self.layers[-1]).__name__ == "MetaworldEnv"
        return patched(sys.modules["metaworld"], _N_GOALS=1) if is_metaworld else contextlib.nullcontext()

    def step(self, action: Any) -> Transition:
        self._rewards.clear()
        observation, reward, terminated, truncated, info = self._vector.step(np.asarray(action)[None])
        total = lerobot().reward(sum(self._rewards)) if self.reward_source else float(reward[0])
        info = info if self._info is None else self._info
        final = info.get("final_info")
        if isinstance(final, np.ndarray):  # An older vector environment has one for each of its rows.
            info = {**info, "final_info": final[0]}
        return Transition(observation, total, bool(terminated[0]), bool(truncated[0]), info)

    def arrays(self, observation: Any) -> tuple[dict[str, Any], str | None]:
        if not isinstance(observation, Mapping):
            raise QuickrollError(
                "LeRobot needs observations that are a dict, with keys such as 'pixels' and 'agent_pos'."
            )
        batches = {key: as_array(value) for key, value in lerobot().observation(self._vector, observation).items()}
        arrays = {key: np.array(batch[0]) for key, batch in batches.items() if batch.dtype.kind in "biuf"}
        return arrays, self.prompt() or lerobot().prompt(self._vector)

    def raw(self, observation: Any) -> Any:
        return {key: as_array(batch)[0] for key, batch in flatten(observation).items()}

    def limit(self) -> Limit | None:
        return None  # The task has LeRobot's.

    def render(self) -> Array | None:
        try:
            frame = self._vector.call("render")[0]
        except NotImplementedError:
            return None
        return None if frame is None else as_array(frame)

    def fps(self) -> float:
        return getattr(getattr(self._vector, "descriptor", None), "fps", self._fps)

    def is_kept(self, index: int, resets: int) -> bool:
        return self._is_built_once or (self._counts_resets and resets <= index)

    def close(self) -> None:
        self._vector.close()


class LeRobotSimulator(GymSimulator):
    """As under `lerobot-eval`, a policy reads the prompt of the moment, and a new one does not cut its chunk short."""

    def state(self) -> Observation:
        prompt = self._latest["prompt"] or ""
        return super().state() if prompt == self._task.text else with_prompt(super().state(), prompt)

    def prompt(self) -> None:
        return None
