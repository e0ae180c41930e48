"""A robosuite environment, made by name or by robomimic, for the Gymnasium adapter's player."""

from __future__ import annotations

import contextlib
import copy
import importlib
import sys
from types import SimpleNamespace
from typing import Any, TypedDict

import numpy as np

from quickroll.benchmarks.gym.portable.environment import Environment, Transition
from quickroll.benchmarks.gym.portable.player import Player
from quickroll.interfaces.errors import QuickrollError, describe, unknown
from quickroll.interfaces.spaces import REUSE
from quickroll.process.portable.patching import patched

GRASPED = "grasped an object"
LONGEST_SIDE = 480  # A larger picture would make robosuite replace its frame buffer.


class Setup(TypedDict, total=False):
    name: str
    packages: list[str]  # They are imported in turn, until one has registered the name.
    arguments: dict[str, Any]  # Of `robosuite.make`.
    controller: str  # Empty if the arguments hold its configuration.
    is_absolute: bool
    acts_as_1_4: bool  # robomimic's data sets for version 1.5 keep the frame of actions and the step of 1.4.
    state: list[str]  # The parts of each robot's share of "agent_pos".
    has_scenes: bool  # Each episode has its own objects and its own prompt.
    ends_at_success: bool
    checkpoint: dict[str, Any]  # A robomimic checkpoint without its weights.


class RobosuitePlayer(Player):
    def __init__(self, setup: Setup) -> None:
        super().__init__(lambda: RobosuiteEnvironment(setup, self._seed), {"seeding": [], "has_engine": True})

    def build(self, seed: int, draws: bool = False) -> None:
        self._seed = seed
        super().build(seed, draws=True)  # Any of them can be filmed.

    def sketch(self, camera: str | None, longest_side: int) -> Any:
        assert isinstance(self.environment, RobosuiteEnvironment)
        return self.environment.draw(camera, min(longest_side, LONGEST_SIDE))


class RobosuiteEnvironment(Environment):
    """Its frames are upright. Its raw observation is robosuite's, or robomimic's if that has made it."""

    def __init__(self, setup: Setup, seed: int) -> None:
        seeded = np.random.default_rng  # Version 1.5 makes a generator, and most tasks take no seed for it.
        with patched(np.random, default_rng=lambda given=None: seeded(seed if given is None else given)):
            super().__init__(_made(setup))
        self._setup, self._inner = setup, self.layers[-1]
        self._text: str | None = None
        if not self._inner.hard_reset:
            self.shortcuts -= {REUSE}

    def action_space(self) -> Any:
        low, high = self._inner.action_spec
        return SimpleNamespace(low=low, high=high, shape=low.shape)

    def limit(self) -> None:
        """It ignores its horizon, so the task's limit ends an episode."""

    def reset(self, index: int, seed: int, options: Any) -> Any:
        first = super().reset(index, seed, options)
        self._text = self._inner.get_ep_meta()["lang"] if self._setup.get("has_scenes") else None
        self._hands = _Hands(self._inner)
        return first

    def step(self, action: Any) -> Transition:
        observation, reward, done, _ = self.env.step(action)
        flag = self.conventions.success()
        success = bool(flag["task"] if isinstance(flag, dict) else flag)
        done = bool(done) or (success and self._setup["ends_at_success"])
        return Transition(observation, float(reward), done, False, {"success": success, GRASPED: self._hands.hold()})

    def arrays(self, observation: Any) -> tuple[dict[str, Any], str | None]:
        env = self._inner
        own = observation if env is self.env else env._get_observations()
        rows = -1 if sys.modules["robosuite.macros"].IMAGE_CONVENTION == "opengl" else 1
        cameras = env.camera_names if env.use_camera_obs else []
        arrays = {f"pixels/{name}": own[f"{name}_image"][::rows].copy() for name in cameras}
        prefixes = tuple(robot.robot_model.naming_prefix for robot in env.robots)
        for key, value in own.items():
            if key.startswith(prefixes) and np.ndim(value) < 2 and not key.endswith("-state"):
                arrays[key] = np.array(value, ndmin=1)
        arms = (prefix + arm for prefix in prefixes for arm in ("", "right_", "left_"))
        names = (arm + part for arm in arms for part in self._setup["state"])
        arrays["agent_pos"] = np.concatenate([arrays[name] for name in names if name in arrays])
        if "object-state" in own and not self._setup.get("has_scenes"):
            arrays["environment_state"] = own["object-state"].copy()
        return arrays, self._text

    def draw(self, camera: str | None, longest_side: int) -> Any:
        env, sim = self._inner, self._inner.sim
        if sim._render_context_offscreen is None:
            with patched(sim, forward=lambda: None):  # That would change how the next step's solver starts.
                context = sys.modules["robosuite.utils.binding_utils"].MjRenderContextOffscreen(sim, device_id=-1)
            context.vopt.geomgroup[:2] = env.render_collision_mesh, env.render_visual_mesh
        place = env.camera_names.index(camera.partition("/")[2]) if camera else 0
        shape = env.camera_heights[place], env.camera_widths[place]
        height, width = (max(2, round(side * longest_side / max(shape))) for side in shape)
        return sim.render(camera_name=env.camera_names[place], height=height, width=width)[::-1].copy()

    def close(self) -> None:
        self._inner.close()


class _Hands:
    """A grasp is robosuite's own: the pads of both fingers touch one thing. Here that is any body that can move."""

    def __init__(self, env: Any) -> None:
        model, self._data = env.sim.model, env.sim.data._data
        held = (robot.gripper for robot in env.robots)
        grippers = [one for each in held for one in (each.values() if isinstance(each, dict) else [each])]

        def pad(gripper: Any, side: str) -> Any:
            numbers = [model._geom_name2id.get(name) for name in gripper.important_geoms.get(f"{side}_fingerpad", [])]
            return np.isin(np.arange(model.ngeom), [number for number in numbers if number is not None])

        self._pads = [(pad(gripper, "left"), pad(gripper, "right")) for gripper in grippers]
        robots = [model.body_name2id(robot.robot_model.root_body) for robot in env.robots]
        is_robots = np.isin(model.body_rootid[model.geom_bodyid], robots)
        self._things = np.where(is_robots, 0, model.body_weldid[model.geom_bodyid])

    def hold(self) -> bool:
        pairs = np.stack([self._data.contact.geom1, self._data.contact.geom2])
        others = self._things[pairs[::-1]]
        return any(set(others[left[pairs]]) & set(others[right[pairs]]) - {0} for left, right in self._pads)


def _made(setup: Setup) -> Any:
    robosuite, name = importlib.import_module("robosuite"), setup["name"]
    version = tuple(map(int, robosuite.__version__.split(".")[:2]))
    if version < (1, 4):
        raise QuickrollError(
            f"This needs robosuite 1.4 or later, and the simulator's Python has {robosuite.__version__}."
        )
    for package in setup.get("packages", ()):
        if name not in robosuite.ALL_ENVIRONMENTS:
            with contextlib.suppress(ModuleNotFoundError) if "checkpoint" in setup else contextlib.nullcontext():
                importlib.import_module(package)
    if name not in robosuite.ALL_ENVIRONMENTS:
        raise QuickrollError(
            f"robosuite {robosuite.__version__} has no task {name} in the simulator's Python. ToolHang and Transport "
            "need robosuite 1.4.1 or later. MimicGen's tasks need mimicgen and robosuite 1.4, and its Kitchen and "
            "HammerCleanup need robosuite_task_zoo as well."
        )
    arguments = copy.deepcopy(setup["arguments"])
    robots = arguments["robots"] if isinstance(arguments["robots"], list) else [arguments["robots"]]
    renamed = ["PandaMobile"] if "checkpoint" in setup else []  # RoboCasa's older name for PandaOmron.
    robots = arguments["robots"] = [_named("robot", robot, [*robosuite.ALL_ROBOTS, *renamed]) for robot in robots]
    if setup["controller"]:
        configs = [_controller(robosuite, robot, setup) for robot in robots]
        arguments["controller_configs"] = configs if len(configs) > 1 else configs[0]
    if setup.get("acts_as_1_4") and version > (1, 4):
        arguments.setdefault("lite_physics", False)
    try:
        if "checkpoint" in setup:
            return _made_by_robomimic(setup["checkpoint"], name, arguments)
        return robosuite.make(name, **arguments)
    except (AssertionError, TypeError, KeyError, ValueError, ImportError, FileNotFoundError) as error:
        cause = error.__context__ if "sensor" in str(error) and error.__context__ else error  # It lists the cameras.
        raise QuickrollError(
            f"robosuite {robosuite.__version__} cannot build {name}: {describe(cause)}\nCheck the --env flags, that "
            "the task's assets are downloaded, and that a checkpoint runs on the robosuite that it was trained on."
        ) from None


def _made_by_robomimic(checkpoint: dict[str, Any], name: str, arguments: dict[str, Any]) -> Any:
    """It imports the bindings of an older robosuite, and probes for a GPU where quickroll has chosen one already."""
    with patched(sys.modules, mujoco_py=SimpleNamespace(), egl_probe=SimpleNamespace(get_available_devices=list)):
        files = importlib.import_module("robomimic.utils.file_utils")
        saved = {
            **checkpoint,
            "env_metadata": {**checkpoint["env_metadata"], "env_name": name, "env_kwargs": arguments},
        }
        files.ObsUtils.initialize_obs_utils_with_config(files.config_from_checkpoint(ckpt_dict=saved)[0])
        return files.env_from_checkpoint(ckpt_dict=saved)[0]


def _controller(robosuite: Any, robot: str, setup: Setup) -> dict[str, Any]:
    """Version 1.5 has a controller for each part of a robot. An arm's name replaces only those of the arms."""
    if hasattr(robosuite, "load_composite_controller_config"):
        name = _named(
            "controller", setup["controller"], [*robosuite.ALL_PART_CONTROLLERS, *robosuite.ALL_COMPOSITE_CONTROLLERS]
        )
        if name in robosuite.ALL_COMPOSITE_CONTROLLERS:
            return dict(robosuite.load_composite_controller_config(controller=name))
        arm = robosuite.load_part_controller_config(default_controller=name)
        arm.update({"input_type": "absolute"} if setup["is_absolute"] else {})
        arm.update({"input_ref_frame": "world"} if setup.get("acts_as_1_4") and "input_ref_frame" in arm else {})
        whole = robosuite.load_composite_controller_config(robot=robot)
        for side in whole["body_parts"].keys() & {"right", "left"}:
            whole["body_parts"][side] = {**arm, "gripper": {"type": "GRIP"}}
        return dict(whole)
    name = _named("controller", setup["controller"], list(robosuite.ALL_CONTROLLERS))
    if setup["is_absolute"] and not name.startswith("OSC"):
        raise QuickrollError(
            "robosuite 1.4 takes absolute actions only with --env.controller=OSC_POSE or OSC_POSITION."
        )
    arm = robosuite.load_controller_config(default_controller=name)
    return {**arm, "control_delta": False} if setup["is_absolute"] else dict(arm)


def _named(kind: str, typed: str, names: list[str]) -> str:
    for name in names:
        if name.lower() == typed.lower():
            return name
    raise unknown(f"robosuite {kind}", typed, names)
