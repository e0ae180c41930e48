"""One LIBERO task."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.compiled_step import CompiledStep
from quickroll.benchmarks.libero.flags import LiberoFlags
from quickroll.benchmarks.libero.goal import Goal
from quickroll.benchmarks.libero.packages import ControlEnv, MjSim
from quickroll.benchmarks.libero.placement import Placement
from quickroll.benchmarks.libero.scene import load_scene
from quickroll.benchmarks.libero.segments import segments
from quickroll.benchmarks.libero.shutter import Shutter
from quickroll.benchmarks.libero.substeps import share_compiling
from quickroll.benchmarks.mujoco_model import FORWARD_IS_IDEMPOTENT, PristineModel
from quickroll.benchmarks.mujoco_painter import Painter, View
from quickroll.benchmarks.mujoco_sensors import Sensors
from quickroll.interfaces.errors import describe
from quickroll.interfaces.records import Array, Observation, Step
from quickroll.interfaces.simulation import SIMULATOR_LOG, Simulator
from quickroll.process.portable.patching import patched

type Advance = Callable[[Array], tuple[float, bool]]

NO_MOTION = np.array([0, 0, 0, 0, 0, 0, -1.0])
TRIAL_ACTIONS = np.array(
    [[0.3, -0.6, -0.9, 0.2, -0.4, 0.7, 1], [-1, 0.8, -1, -0.9, 0.5, 0.1, 1], [0.1, 0.2, 0.6, 0, 0, 0, -1]], np.float32
)

_trusted: dict[tuple[int, str], bool] = {}  # Whether the compiled step passed its trial, by control rate and mode.


class LiberoSimulator(Simulator):
    has_sketches = True

    def __init__(self, flags: LiberoFlags, problem: Path, start_states: Path, **arena: Any) -> None:
        share_compiling()
        self.fps = flags.fps
        self.action_bounds = np.full(7, -1.0), np.full(7, 1.0)
        self._flags = flags
        self._start_states = files.start_states(start_states) if flags.init_states else None
        if self._start_states is not None and not self._start_states.size:  # As in a few of LIBERO-PRO's tasks.
            self._start_states = None
        with contextlib.ExitStack() as building:

            def simulation(xml: str) -> Any:
                model, self._textures = load_scene(xml, flags.restores_colors)
                self._source = xml, flags.restores_colors
                _skip_unread_results(model)
                self._compiled = PristineModel(model)
                building.enter_context(_without_constraints(model))
                return MjSim(model)

            building.enter_context(patched(MjSim, from_xml_string=simulation))
            self._wrapper = ControlEnv(
                bddl_file_name=str(problem),
                control_freq=flags.fps,
                hard_reset=False,  # A hard reset would write the same XML again. `_renew` does the rest of one.
                use_camera_obs=False,
                has_offscreen_renderer=False,
                ignore_done=True,  # The task's own limit ends an episode.
                **arena,
            )
        self._env = env = self._wrapper.env
        self._goal = Goal(env)
        self._placement = Placement(env, flags.hard_reset)
        if flags.hard_reset:
            env.sim.reset = self._renew

        model = self._compiled.model
        options = mujoco.MjvOption()
        options.geomgroup[:2] = 0, 1  # Visual meshes, and no collision shapes.
        self._views = {
            f"pixels/{name}": View(model, camera.removesuffix("_image"), options)
            for camera, name in flags.camera_names().items()
        }
        self.cameras = dict.fromkeys(self._views, (flags.observation_height, flags.observation_width, 3))
        self._painter = Painter(
            model, flags.observation_width, flags.observation_height, self._textures, options, self._source
        )
        self._shutter = Shutter(env, self._views.values())
        self._sensors = Sensors(self._painter, self._views, lambda: segments(env), is_mirrored=True)
        self.sensors = self._sensors.shapes

        settings = flags.fps, flags.control_mode
        if settings not in _trusted:
            _trusted[settings] = self._compiled_step_passes_trial()
        self._advance: Advance = CompiledStep(env, self._shutter) if _trusted[settings] else self._robosuite_step

    def _compiled_step_passes_trial(self) -> bool:
        """Its rounding follows robosuite's only as long as NumPy's and SciPy's linear algebra agree on this machine."""
        expected = self._trial(self._robosuite_step)
        try:
            if self._trial(CompiledStep(self._env, self._shutter)) == expected:
                return True
            problem = "differs from robosuite's on this machine"
        except Exception as error:
            problem = f"cannot run on this machine ({describe(error).splitlines()[0]})"
        finally:
            self._compiled.restore()
        SIMULATOR_LOG.info(
            f"LIBERO's compiled step {problem}, so robosuite's slower step is used, which gives the same scores.",
            extra={"kind": "speed"},
        )
        return False

    def _trial(self, advance: Advance) -> list[object]:
        self._compiled.restore()
        self._lay_out(index=0, seed=0)
        self._use_control_mode()
        data = self._env.sim.data
        seen: list[object] = []
        for action in TRIAL_ACTIONS:
            seen.append(advance(action))
            seen += [array.tobytes() for array in (data.qpos, data.qvel, *self._robot_state().values())]
        return seen

    def reset(self, index: int, seed: int) -> None:
        self._lay_out(index, seed)
        for _ in range(self._flags.num_steps_wait):
            self._advance(NO_MOTION)
        self._use_control_mode()

    def _use_control_mode(self) -> None:
        self._env.robots[0].controller.use_delta = self._flags.control_mode == "relative"

    def _lay_out(self, index: int, seed: int) -> None:
        gripper = self._env.robots[0].gripper
        gripper.current_action = np.zeros(gripper.dof)
        with _without_constraints(self._compiled.model) if FORWARD_IS_IDEMPOTENT else contextlib.nullcontext():
            if self._flags.fixture_seed is None:
                self._placement.reset_seeded(seed)
            else:  # The sequence starts again where the init states do.
                self._placement.reset_in_sequence(self._flags.fixture_seed, index % files.INIT_STATES)
        if self._start_states is not None:
            self._wrapper.set_init_state(self._start_states[index % len(self._start_states)])

    def _renew(self) -> None:
        model, data = self._compiled.restore(), self._env.sim.data._data
        mujoco.mj_resetData(model, data)
        if not FORWARD_IS_IDEMPOTENT:
            mujoco.mj_forward(model, data)  # As robosuite does for a new simulation,
            mujoco.mj_forward(model, data)  # and again for its render context.

    def step(self, action: Array) -> Step:
        reward, success = self._advance(action)
        return Step(float(reward), bool(success), bool(success))

    def _robosuite_step(self, action: Array) -> tuple[float, bool]:
        _, reward, success, _ = self._env.step(action)
        return reward, success

    def measures(self) -> dict[str, float]:
        return self._goal.measures()

    def hold_action(self) -> Array:
        action = NO_MOTION.astype(np.float32)
        if self._flags.control_mode == "absolute":
            state = self._robot_state()
            action[:3] = state["robot_state/eef/pos"]
            action[3:6] = Rotation.from_matrix(state["robot_state/eef/mat"]).as_rotvec()
        return action

    def state(self) -> Observation:
        return {} if self._flags.obs_type == "pixels" else self._robot_state()

    def _robot_state(self) -> Observation:
        return {**self._shutter.state, "robot_state/eef/mat": self._env.robots[0].controller.ee_ori_mat}

    def sensor_shapes(self) -> Mapping[str, tuple[int, ...]]:
        return self.sensors

    def render(self, camera: str) -> Array:
        return self._sensors.read(camera) if camera in self.sensors else self._painter.paint(self._views[camera])

    def segment_names(self) -> list[str]:
        return self._sensors.segments.names

    def picture(self, seen: Mapping[str, Array]) -> Array | None:
        frame = super().picture(seen)
        return None if frame is None else frame[::-1, ::-1]

    def sketch(self, camera: str | None, longest_side: int) -> Array:
        return self._painter.sketch(self._views[camera or next(iter(self._views))], longest_side)[::-1, ::-1]

    def close(self) -> None:
        self._painter.close()


def _skip_unread_results(model: Any) -> None:
    model.vis.global_.bvactive = 0  # A flag for each triangle, for a debugging view, cleared at every substep.
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)  # The force and torque at the wrist.


@contextlib.contextmanager
def _without_constraints(model: Any) -> Iterator[None]:
    """Until they are placed, all objects lie inside each other, and robosuite solves for forces that nothing reads."""
    before = model.opt.disableflags
    model.opt.disableflags = before | int(mujoco.mjtDisableBit.mjDSBL_CONSTRAINT)
    try:
        yield
    finally:
        model.opt.disableflags = before
