"""One Meta-World task."""

from collections.abc import Mapping
from typing import Any

import metaworld
import metaworld.policies
import mujoco
import numpy as np

from quickroll.benchmarks.metaworld.segments import segments
from quickroll.benchmarks.metaworld.stages import Stages
from quickroll.benchmarks.mujoco_model import PristineModel
from quickroll.benchmarks.mujoco_painter import Painter, View
from quickroll.benchmarks.mujoco_sensors import Sensors
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.records import Array, Observation, Step
from quickroll.interfaces.simulation import Simulator
from quickroll.process.portable.patching import patched

SIZE = 480
CAMERA = "corner2"
CAMERA_POSITION = (0.75, 0.075, 0.7)
GOAL_SEED = 42


class MetaWorldSimulator(Simulator):
    """A used environment remembers its last episode, so each episode gets a new one around the same model."""

    has_sketches = True
    fps = 80

    def __init__(self, name: str, obs_type: str) -> None:
        self.cameras = {"pixels": (SIZE, SIZE, 3)} if "pixels" in obs_type else {}
        self.action_bounds = np.full(4, -1.0), np.full(4, 1.0)
        self._state_size = {"pixels": 0, "pixels_agent_pos": 4}.get(obs_type, 39)
        self._expert = metaworld.policies.ENV_POLICY_MAP[name]()
        with patched(metaworld, _N_GOALS=1):  # It would simulate 50 layouts, and only the first is used.
            suite = metaworld.MT1(name, seed=GOAL_SEED)
        self._first_layout = suite.train_tasks[0]
        original = suite.train_classes[name]
        self._model = PristineModel(mujoco.MjModel.from_xml_path(original.model_name.fget(None)))
        self._env_class = type(original.__name__, (original,), {"_initialize_simulation": self._fresh_simulation})
        self._stages = Stages(name, self._model.model)
        self._view = View(self._model.model, CAMERA, mujoco.MjvOption())
        self._painter = Painter(self._model.model, SIZE, SIZE, source=name)
        views, model = {"pixels": self._view}, self._model.model
        self._sensors = Sensors(self._painter, views, lambda: segments(model), is_mirrored=False)
        self.sensors = self._sensors.shapes

    def _fresh_simulation(self) -> tuple[Any, Any]:
        return self._model.restore(), mujoco.MjData(self._model.model)

    def reset(self, index: int, seed: int) -> None:
        self._env = env = self._env_class(render_mode="rgb_array", camera_name=CAMERA)
        env.set_task(self._first_layout)
        env.model.cam_pos[2] = CAMERA_POSITION
        env.reset()
        env._freeze_rand_vec, env.seeded_rand_vec = False, True
        env.seed(seed)
        self._observation, _ = env.reset(seed=seed)
        self._measures: dict[str, float] = {}
        self._is_captured = False

    def step(self, action: Array) -> Step:
        self._observation, reward, terminated, truncated, info = self._env.step(action)
        self._is_captured = False
        success = bool(info["success"])
        self._measures = self._stages.measure(self._env, self._observation[4:7], success)
        return Step(lerobot().reward(reward), success, success or terminated or truncated)

    def measures(self) -> dict[str, float]:
        return self._measures

    def hold_action(self) -> Array:
        return np.zeros(4, np.float32)

    def state(self) -> Observation:
        return {"agent_pos": self._observation[: self._state_size]} if self._state_size else {}

    def sensor_shapes(self) -> Mapping[str, tuple[int, ...]]:
        return self.sensors

    def render(self, camera: str) -> Array:
        self._capture()
        if camera in self.sensors:
            return self._sensors.read(camera)
        return self._painter.paint(self._view)[:, ::-1]  # Gymnasium flips the rows, and LeRobot both axes.

    def segment_names(self) -> list[str]:
        return self._sensors.segments.names

    def picture(self, seen: Mapping[str, Array]) -> Array:
        return seen["pixels"] if "pixels" in seen else self.render("pixels")

    def sketch(self, camera: str | None, longest_side: int) -> Array:
        self._capture()
        return self._painter.sketch(self._view, longest_side)[:, ::-1]

    def _capture(self) -> None:
        if not self._is_captured:
            self._view.capture(self._env.model, self._env.data)
            self._is_captured = True

    def expert_action(self) -> Array:
        # The experts overshoot. The simulator would clip the same way, and a recorded data set should be in range.
        return np.asarray(np.clip(self._expert.get_action(self._observation.copy()), -1, 1), np.float32)

    def close(self) -> None:
        self._painter.close()
