"""Sampling the robot's state and the cameras' scenes at the moments at which robosuite does."""

from collections.abc import Iterable
from typing import Any

from quickroll.benchmarks.libero.packages import Observable, sensor
from quickroll.benchmarks.mujoco_painter import View
from quickroll.interfaces.records import Observation

STATE_SENSORS = {
    "robot_state/eef/pos": "robot0_eef_pos",
    "robot_state/eef/quat": "robot0_eef_quat",
    "robot_state/gripper/qpos": "robot0_gripper_qpos",
    "robot_state/gripper/qvel": "robot0_gripper_qvel",
    "robot_state/joints/pos": "robot0_joint_pos",
    "robot_state/joints/vel": "robot0_joint_vel",
}
NAME = "shutter"
DRY_RUN = "dry run"


class Shutter:
    """robosuite samples its observables part-way through a step, all at once. This one takes the place of them all."""

    def __init__(self, env: Any, views: Iterable[View]) -> None:
        self.state: Observation = {}
        self._model, self._data = env.sim.model._model, env.sim.data._data
        self._views = list(views)
        self._sensors = {key: env._observables[name]._sensor for key, name in STATE_SENSORS.items()}
        self._timestep = env.model_timestep

        def when_due(notes: dict[str, Any]) -> float:
            if DRY_RUN not in notes:
                self.click()
            return 0.0

        self._clock = Observable(NAME, sensor("image")(when_due), sampling_rate=env.control_freq, active=False)
        env._observables = {NAME: self._clock}

    def click(self) -> None:
        self.state = {key: read({}) for key, read in self._sensors.items()}
        for view in self._views:
            view.capture(self._model, self._data)

    def wind(self, substeps: int) -> int:
        """Move the clock on without clicking. Returns after how many of the substeps the last click is due, or 0."""
        notes: dict[str, Any] = {DRY_RUN: True}
        due = 0
        for substep in range(1, substeps + 1):
            self._clock.update(self._timestep, notes)
            if NAME in notes:  # Where an observable leaves its sample.
                del notes[NAME]
                due = substep
        return due
