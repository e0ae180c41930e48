"""One LIBERO task. All that reaches into LIBERO and robosuite is here."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import mujoco
import numpy as np
from libero.libero.envs.env_wrapper import ControlEnv
from robosuite.utils.binding_utils import MjSim
from robosuite.utils.errors import RandomizationError
from robosuite.utils.observables import Observable, sensor

from quickroll.benchmarks.libero import files
from quickroll.benchmarks.mujoco_model import PristineModel
from quickroll.benchmarks.mujoco_painter import Painter, View
from quickroll.core.heap import give_back_freed_memory
from quickroll.core.records import Array, Observation, Step
from quickroll.core.simulation import Simulator

if TYPE_CHECKING:
    from quickroll.benchmarks.libero.benchmark import Libero

SETTLING_STEPS = 10
NO_MOTION = [0, 0, 0, 0, 0, 0, -1]
PLACEMENT_ATTEMPTS = 100
STATE_SENSORS = {
    "robot_state/eef/pos": "robot0_eef_pos",
    "robot_state/eef/quat": "robot0_eef_quat",
    "robot_state/gripper/qpos": "robot0_gripper_qpos",
    "robot_state/gripper/qvel": "robot0_gripper_qvel",
    "robot_state/joints/pos": "robot0_joint_pos",
    "robot_state/joints/vel": "robot0_joint_vel",
}
# Before this version each `mj_forward` moved the solver's warm start, so even a repeated one counted.
FORWARD_IS_IDEMPOTENT = mujoco.mj_version() >= 337


class LiberoSimulator(Simulator):
    def __init__(self, flags: "Libero", task: str) -> None:
        self.fps = flags.fps
        self.action_bounds = np.full(7, -1.0), np.full(7, 1.0)
        self._flags = flags
        self._start_states = files.start_states(task) if flags.init_states else None
        self._compiled: PristineModel | None = None
        with self._compiling_once():
            self._wrapper = ControlEnv(
                bddl_file_name=str(files.problem_file(task)),
                control_freq=flags.fps,
                hard_reset=flags.hard_reset,
                use_camera_obs=False,
                has_offscreen_renderer=False,
                ignore_done=True,  # The task's own limit ends an episode.
            )
        self._env = env = self._wrapper.env
        self._initializers = list(env.object_property_initializers)

        model = env.sim.model._model
        options = mujoco.MjvOption()
        options.geomgroup[:2] = 0, 1  # Visual meshes, and no collision shapes.
        self._views = {
            f"pixels/{name}": View(model, camera.removesuffix("_image"), options)
            for camera, name in flags.camera_names().items()
        }
        self.cameras = dict.fromkeys(self._views, (flags.observation_height, flags.observation_width, 3))
        self._painter = Painter(model, flags.observation_width, flags.observation_height)
        for name, observable in env._observables.items():
            observable.set_enabled(name in STATE_SENSORS.values())
        self._add_shutter()

    def _add_shutter(self) -> None:
        """robosuite samples cameras part-way through a step. Capture the scenes then, and paint on demand."""

        def shutter(obs_cache: Any) -> float:
            for view in self._views.values():
                view.capture(self._env.sim.model._model, self._env.sim.data._data)
            return 0.0

        timed_like_a_camera = Observable("shutter", sensor("image")(shutter), sampling_rate=self.fps, active=False)
        self._env.add_observable(timed_like_a_camera)

    @contextlib.contextmanager
    def _compiling_once(self) -> Iterator[None]:
        """A hard reset writes the same XML again, so put the compiled model back as new instead."""

        def simulation(xml: str) -> Any:
            if self._compiled is None:
                self._xml, self._compiled = xml, PristineModel(_compile(xml))
            elif xml != self._xml:
                raise RuntimeError("This task's scene changes between resets. Try --env.type=libero_plus.")
            sim = MjSim(self._compiled.restore())
            sim.forward()  # As robosuite's render context does when it is made.
            return sim

        with patch.object(MjSim, "from_xml_string", simulation):
            yield

    def reset(self, index: int, seed: int) -> None:
        env = self._env
        if self._flags.hard_reset:
            # Each load of the model adds to this list, and each entry draws a number before the fixtures are
            # placed. LeRobot has loaded it twice before its first episode.
            env.object_property_initializers = self._initializers * 2
        else:
            env.robots[0].gripper.current_action = np.zeros(env.robots[0].gripper.dof)
        env.seed(seed)
        with self._compiling_once():
            self._place_objects()
        if self._start_states is not None:
            self._wrapper.set_init_state(self._start_states[index % len(self._start_states)])
        env.robots[0].controller.use_delta = True
        for _ in range(SETTLING_STEPS):
            self._advance(NO_MOTION)
        env.robots[0].controller.use_delta = self._flags.control_mode == "relative"

    def _place_objects(self) -> None:
        """LIBERO's own loop swallows every exception, Ctrl-C too."""
        for attempt in itertools.count(1):
            try:
                self._env.reset()
                return
            except RandomizationError:
                if attempt == PLACEMENT_ATTEMPTS:
                    raise

    def step(self, action: Array) -> Step:
        reward, success = self._advance(action)
        return Step(float(reward), bool(success), bool(success))

    def _advance(self, action: Any) -> tuple[float, bool]:
        with _one_forward_pass_a_substep(self._env.sim) if FORWARD_IS_IDEMPOTENT else contextlib.nullcontext():
            self._sensors, reward, success, _ = self._env.step(action)
        return reward, success

    def state(self) -> Observation:
        if self._flags.obs_type == "pixels":
            return {}
        state = {key: self._sensors[name] for key, name in STATE_SENSORS.items()}
        return state | {"robot_state/eef/mat": self._env.robots[0].controller.ee_ori_mat}

    def render(self, camera: str) -> Array:
        return self._painter.paint(self._views[camera])

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        frame = super().picture(seen)
        return None if frame is None else frame[::-1, ::-1]

    def close(self) -> None:
        self._painter.close()
        self._wrapper.close()


def _compile(xml: str) -> Any:
    if hasattr(mujoco, "mj_setCacheCapacity"):  # Or else it keeps a copy of every mesh and texture that it reads.
        cache = mujoco.mj_getCache()
        mujoco.mj_clearCache(cache)  # Shrinking a used cache can crash, and so does a capacity of 0.
        mujoco.mj_setCacheCapacity(cache, 1)
    model = mujoco.MjModel.from_xml_string(xml)
    mujoco.MjModel.from_xml_string("<mujoco/>")  # It also holds on to the last model's source.
    give_back_freed_memory()
    return model


@contextlib.contextmanager
def _one_forward_pass_a_substep(sim: Any) -> Iterator[None]:
    """robosuite works out the dynamics three times a substep: twice for its controller, then to integrate.

    The controller reads positions and velocities only, which is the case that MuJoCo's split step is for.
    """
    model, data = sim.model._model, sim.data._data
    prepared = False

    def forward() -> None:
        nonlocal prepared
        if not prepared:
            mujoco.mj_step1(model, data)
            prepared = True

    def step() -> None:
        nonlocal prepared
        forward()
        mujoco.mj_step2(model, data)
        prepared = False

    sim.forward, sim.step = forward, step
    try:
        yield
    finally:
        del sim.forward, sim.step
