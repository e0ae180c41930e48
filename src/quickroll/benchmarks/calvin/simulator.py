"""The worker's side of CALVIN's simulator, whose own code is in `portable`."""

import numpy as np

from quickroll.benchmarks.calvin.chains import HAND_POSE, ROBOT_START, SENTENCES, chains
from quickroll.benchmarks.calvin.portable.player import ChainPlayer
from quickroll.benchmarks.calvin.portable.world import CAMERAS
from quickroll.benchmarks.proxy import ProxySimulator, hold
from quickroll.interfaces.records import Array, Observation, Task
from quickroll.interfaces.spaces import Space, flat_space, pack_observation


class CalvinSimulator(ProxySimulator[ChainPlayer]):
    restarts_policy = True

    def __init__(self, task: Task, python: str | None, use_egl: bool, is_absolute: bool, subtask_steps: int) -> None:
        super().__init__(hold(python, ChainPlayer, use_egl, is_absolute, subtask_steps))
        self._hold = np.array([*(HAND_POSE if is_absolute else [0] * 6), 1], np.float32)
        # The authors' absolute action is (position, orientation, gripper).
        self._space: Space = {"tuple": list(map(flat_space, (3, 3, 1)))} if is_absolute else flat_space(7)
        self.vary(task)

    def vary(self, task: Task) -> None:
        start, subtasks = chains()[task.id]
        sentences = [SENTENCES[name] for name in subtasks]
        self._held.choose(np.array(ROBOT_START), start.scene(), list(subtasks), sentences)

    def raw_observation(self) -> Observation:
        """As CALVIN's `get_obs()`, without the tactile camera."""
        state = self.state()
        return pack_observation(
            {
                "rgb_obs": {f"rgb_{name}": self.render(f"pixels/{name}") for name in CAMERAS},
                "depth_obs": {f"depth_{name}": self.render(f"depth/{name}") for name in CAMERAS},
                "robot_obs": state["agent_pos"],
                "scene_obs": state["environment_state"],
            }
        )

    def action_form(self) -> Space:
        return self._space

    def hold_action(self) -> Array:
        return self._hold
