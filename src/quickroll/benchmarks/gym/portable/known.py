"""The environments and wrappers that quickroll knows, and their packages' conventions.

Shortcuts are taken by themselves only if every class of a stack has a row in `KNOWN`. A subclass has none. Each row has
a test against the real package in tests/benchmarks. A package's conventions say how its environments
are seeded, limited and scored, so they hold for a subclass and under any wrapper too.
"""

from __future__ import annotations

import gc
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from quickroll.interfaces.spaces import FRAMES, REUSE

BOTH = frozenset({FRAMES, REUSE})

# A pattern for the class's module and name, and the shortcuts that leave its episodes as they are. Meta-World, LIBERO
# and PyBullet carry something over from one episode to the next, so they are not kept.
KNOWN = {
    r"gymnasium\.envs\.classic_control\.\w+\.\w+Env": BOTH,
    r"gymnasium\.envs\.toy_text\.(frozen_lake|cliffwalking|taxi)\.\w+Env": BOTH,
    r"gymnasium\.envs\.mujoco\.\w+_v[45]\.\w+Env": BOTH,
    r"gymnasium\.wrappers\.\w+\.(TimeLimit|OrderEnforcing|PassiveEnvChecker|RecordEpisodeStatistics)": BOTH,
    r"gymnasium\.wrappers\.\w+\.(ClipAction|RescaleAction|ClipReward)": BOTH,
    r"gymnasium\.wrappers\.\w+\.(AddRender|Filter|Flatten|Resize|Grayscale|Reshape|Dtype|TimeAware)Observation": BOTH,
    r"gymnasium\.wrappers\.\w+\.(FrameStack|Delay)Observation": {REUSE},
    r"gymnasium\.wrappers\.\w+\.NormalizeReward": BOTH,  # The rewards are read beneath it.
    r"gymnasium_robotics\.envs\.fetch\.\w+\.MujocoFetch\w+Env": BOTH,
    r"gymnasium_robotics\.envs\.shadow_dexterous_hand\.\w+\.MujocoHand\w+Env": BOTH,
    r"gymnasium_robotics\.envs\.maze\.(point_maze|ant_maze_v[45])\.\w+MazeEnv": BOTH,
    r"gymnasium_robotics\.envs\.adroit_hand\.\w+\.AdroitHand\w+Env": BOTH,
    r"gymnasium_robotics\.envs\.franka_kitchen\.kitchen_env\.KitchenEnv": BOTH,
    r"metaworld\.envs\.\w+\.Sawyer\w+EnvV3": {FRAMES},
    r"metaworld\.wrappers\.(Checkpoint|RandomTaskSelect|AutoTerminateOnSuccess)Wrapper": BOTH,
    r"panda_gym\.envs\.panda_tasks\.Panda(Reach|Push|Slide|PickAndPlace|Stack)Env": {FRAMES},
    r"robosuite\.environments\.manipulation\.(lift|stack|pick_place|nut_assembly|door|wipe|tool_hang)\.\w+": BOTH,
    r"robosuite\.environments\.manipulation\.two_arm_(lift|peg_in_hole|handover|transport)\.\w+": BOTH,
    r"mimicgen\.envs\.robosuite\.\w+\.\w+_[DO]\d": BOTH,
    r"robocasa\.environments\.kitchen\.single_stage\.kitchen_(?!navigate)\w+\.\w+": BOTH,
    r"robomimic\.envs\.env_robosuite\.EnvRobosuite": BOTH,
    r"robomimic\.envs\.wrappers\.FrameStackWrapper": {REUSE},
    r"robosuite\.wrappers\.gym_wrapper\.GymWrapper": BOTH,
    r"dm_control\.rl\.control\.Environment": BOTH,
    r"dm_control\.suite\.(?!lqr|dog|humanoid_CMU|quadruped|stacker)\w+\.\w+": BOTH,  # Its task.
    r"dm_control\.suite\.wrappers\.pixels\.Wrapper": BOTH,
    r"shimmy\.dm_control_compatibility\.DmControlCompatibilityV0": BOTH,
    r"lerobot\.(sim\.integrations|envs)\.(libero\.LiberoEnv|metaworld\.MetaworldEnv)": {FRAMES},
}


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def is_a(layer: Any, pattern: str) -> bool:
    """Whether a base class's module and name fit, which needs no import of its package."""
    return any(re.fullmatch(pattern, class_name(kind)) for kind in type(layer).__mro__)


def known_shortcuts(parts: Sequence[Any]) -> tuple[frozenset[str], str]:
    """Return the shortcuts that no known class of a stack rules out, and its first class that is not known, if any.

    An object on which a method has been replaced is not the known class.
    """
    shortcuts, unknown = BOTH, []
    for part in parts:
        row = next((row for pattern, row in KNOWN.items() if re.fullmatch(pattern, class_name(type(part)))), None)
        if row is None or any(isinstance(getattr(type(part), name, None), FunctionType) for name in vars(part)):
            unknown.append(type(part).__name__)
        shortcuts = shortcuts.intersection(BOTH if row is None else row)
    return shortcuts, unknown[0] if unknown else ""


class Conventions:
    """What a package expects of the loop that runs its environments. These defaults are Gymnasium's."""

    success_at = "any step"
    success_source = ""  # Where `success` reads it, in words.
    limit_attribute = ""  # Of the innermost environment.

    def __init__(self, layers: Sequence[Any]) -> None:
        self.layers, self.env = layers, layers[-1]

    def parts(self) -> list[Any]:
        """All the objects whose classes must be known."""
        return list(self.layers)

    def init_states(self) -> int | None:
        """The number of fixed starts, if an episode's index picks one."""
        return None

    def follows_seed(self) -> bool:
        """Whether its known classes give each episode a start of its own."""
        return True

    def rebuilds_at_reset(self) -> bool:
        """Whether a reset draws again whatever its constructor has drawn."""
        return False

    def limit(self) -> int | None:
        steps = getattr(self.env, self.limit_attribute, math.inf)
        return math.ceil(steps) if math.isfinite(steps) else None

    @contextmanager
    def resetting(self, index: int, seed: int) -> Iterator[None]:
        yield

    def success(self) -> Any:
        """The flag of a package that has none in its info."""
        return None

    def render(self) -> Any:
        """A frame of an environment that has no render mode."""
        return None

    def skip_render(self) -> None:
        """Do what a `render()` would do besides drawing."""

    def upright(self, frame: Any) -> Any:
        """A camera's frame as a person should see it."""
        return frame


class GymnasiumMujoco(Conventions):
    """Its renderer aims the free camera when it draws its first frame, so a kept environment's is aimed again."""

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__(layers)
        holders = (self.env, *(getattr(self.env, name, None) for name in ("point_env", "ant_env", "robot_env")))
        self._renderer = next(filter(None, (getattr(one, "mujoco_renderer", None) for one in holders)), None)
        self._is_aimed_for_good = getattr(self._renderer, "viewer", None) is not None

    @contextmanager
    def resetting(self, index: int, seed: int) -> Iterator[None]:
        viewer = getattr(self._renderer, "viewer", None)
        yield
        if self._renderer and hasattr(viewer, "_init_camera") and not self._is_aimed_for_good:
            viewer._init_camera()  # type: ignore[union-attr]
            self._renderer._set_cam_config()


class FetchAndHand(GymnasiumMujoco):
    success_at = "last step"

    def skip_render(self) -> None:
        self.env._render_callback()  # It runs the forward dynamics, which changes how the next step's solver starts.


class MetaWorld(Conventions):
    """Its reset ignores the seed, and its ids draw one of 50 goals. Its authors evaluate on each goal in turn."""

    limit_attribute = "max_path_length"

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__(layers)
        self._goals: list[Any] = []
        for layer in layers:
            draws = is_a(layer, r"metaworld\.wrappers\.RandomTaskSelectWrapper") and layer.sample_tasks_on_reset
            if draws or is_a(layer, r"metaworld\.wrappers\.PseudoRandomTaskSelectWrapper"):
                self._goals, layer.sample_tasks_on_reset = list(layer.tasks), False

    def init_states(self) -> int | None:
        return len(self._goals) or None

    def follows_seed(self) -> bool:
        return bool(self._goals)  # Otherwise `set_task` has fixed one.

    @contextmanager
    def resetting(self, index: int, seed: int) -> Iterator[None]:
        self.env.seed(seed)
        if self._goals:
            self.env.set_task(self._goals[index % len(self._goals)])
        yield


class Robosuite(Conventions):
    success_source = "_check_success()"
    limit_attribute = "horizon"
    _replaced_sim: Any = None

    def rebuilds_at_reset(self) -> bool:
        return bool(self.env.hard_reset)

    @contextmanager
    def resetting(self, index: int, seed: int) -> Iterator[None]:
        """Version 1.5 leaves the simulation that a reset replaces to the garbage collector.

        Collecting it releases the current OpenGL context, and every later frame is noise. So it is kept until just
        before the next reset, which makes a new context.
        """
        if isinstance(getattr(self.env, "rng", None), np.random.Generator):  # Its samplers hold the same object.
            self.env.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state
        self._replaced_sim = None
        gc.collect()
        sim = self.env.sim
        yield
        self._replaced_sim = sim

    def success(self) -> Any:
        return self.env._check_success()

    def upright(self, frame: Any) -> Any:
        return frame[::-1]


class DmControl(Conventions):
    limit_attribute = "_step_limit"

    def parts(self) -> list[Any]:
        return [*self.layers, self.env.task]

    @contextmanager
    def resetting(self, index: int, seed: int) -> Iterator[None]:
        if hasattr(self.env.task, "_random"):
            self.env.task._random = np.random.RandomState(seed)
        yield

    def render(self) -> Any:
        return self.env.physics.render(camera_id=0 if self.env.physics.model.ncam else -1)


# By a base class of the innermost environment. The first that fits counts.
CONVENTIONS = {
    r"metaworld\.sawyer_xyz_env\.SawyerXYZEnv": MetaWorld,
    r"gymnasium_robotics\.envs\.robot_env\.MujocoRobotEnv": FetchAndHand,
    r"gymnasium_robotics\.core\.GoalEnv|gymnasium\.envs\.mujoco\.mujoco_env\.MujocoEnv": GymnasiumMujoco,
    r"robosuite\.environments\.base\.MujocoEnv": Robosuite,
    r"dm_control\.rl\.control\.Environment": DmControl,
}


def conventions_of(layers: Sequence[Any]) -> Conventions:
    return next((kind for base, kind in CONVENTIONS.items() if is_a(layers[-1], base)), Conventions)(layers)
