"""CALVIN's own environment and task oracle, with frames drawn only when they are asked for."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any

import numpy as np

from quickroll.benchmarks.calvin.portable.probes import CONFIGS, repository
from quickroll.interfaces.errors import QuickrollError
from quickroll.process.portable.patching import patched

CAMERAS = ("static", "gripper")


class World:
    def __init__(self, use_egl: bool) -> None:
        try:
            self._module = importlib.import_module("calvin_env.envs.play_table_env")
            from hydra.utils import instantiate
        except ImportError as error:
            raise QuickrollError(
                f"CALVIN's simulator does not import: {error}. Install the packages in its requirements.txt, or name "
                "the Python that has them with --env.python."
            ) from None
        config = _config()
        self._build = partial(instantiate, config.env, use_egl=use_egl, use_scene_info=True)
        self._oracle = instantiate(config.tasks)
        self.shapes = {name: (config.cameras[name].height, config.cameras[name].width) for name in CAMERAS}
        self._env: Any = None

    def start(self, robot: Any, scene: Any) -> None:
        """Build a new environment. After a `reset` of a used one, the blocks end up millimetres elsewhere."""
        self.close()
        if self._module.p.isConnected():
            raise QuickrollError(
                "CALVIN needs pybullet to itself, and this process already has a pybullet client. Drop "
                "--eval.use_async_envs=false, or name a Python for CALVIN with --env.python."
            )
        with patched(self._module, get_git_commit_hash=lambda path: ""):  # It would fail outside a git clone.
            env = self._env = self._build()
        env.get_obs = lambda: None
        for name in ("arm_joint_ids", "gripper_joint_ids", "gripper_joint_limits"):  # OmegaConf's lists are slow.
            setattr(env.robot, name, list(getattr(env.robot, name)))
        env.reset(robot_obs=robot, scene_obs=scene)
        self._info = env.get_info()
        self._drawn: dict[str, Any] = {}
        self._has_drawn = False

    def begin_subtask(self) -> None:
        self._info_at_start = self._info

    def step(self, action: Any) -> None:
        self._info = self._env.step(action)[3]
        self._drawn = {}

    def has_solved(self, subtask: str) -> bool:
        return bool(self._oracle.get_task_info_for_set(self._info_at_start, self._info, {subtask}))

    def state(self) -> tuple[Any, Any]:
        """CALVIN's `robot_obs` and `scene_obs`."""
        state = self._env.get_state_obs()
        return state["robot_obs"], state["scene_obs"]

    def target(self) -> Any:
        """The position and the Euler angles that a relative action is added to."""
        return np.concatenate([self._env.robot.target_pos, self._env.robot.target_orn])

    def look(self, camera: str) -> tuple[Any, Any]:
        """The colours and the depth. The segmentation, which CALVIN draws and throws away, is left out."""
        if camera not in self._drawn:
            bullet = self._module.p
            with patched(bullet, getCameraImage=partial(bullet.getCameraImage, flags=bullet.ER_NO_SEGMENTATION_MASK)):
                if not self._has_drawn:
                    # EGL's first two frames have no shadows. The authors' reset draws those, and no policy sees them.
                    self._env.get_camera_obs()
                    self._has_drawn = True
                colours, depth = self._env.cameras[CAMERAS.index(camera)].render()
            self._drawn[camera] = np.ascontiguousarray(colours, np.uint8), np.asarray(depth, np.float32)
        frames: tuple[Any, Any] = self._drawn[camera]
        return frames

    def close(self) -> None:
        env, self._env = self._env, None
        if env is not None:
            env.close()
            env.close = lambda: None  # Its `__del__` would disconnect the next environment.


def _config() -> Any:
    """From the simulator's own files, which give what the data set's `merged_config.yaml` has."""
    from omegaconf import OmegaConf

    root = repository()
    files = {name: OmegaConf.load(f"{root}/{path}") for name, path in CONFIGS.items()}
    del files["fingers"]["defaults"]
    return OmegaConf.create(
        {
            **{name: files[name] for name in ("env", "scene", "tasks")},
            "robot": OmegaConf.merge(files["arm"], files["fingers"]),
            "cameras": {name: files[name] for name in CAMERAS},
            "data_path": "data",
            "use_vr": False,
        }
    )
