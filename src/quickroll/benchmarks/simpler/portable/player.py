"""SimplerEnv's episodes as its evaluator plays them, each in a new environment, but drawn only on request."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from quickroll.benchmarks.simpler.portable import expert, stages
from quickroll.benchmarks.simpler.portable.progress import Progress
from quickroll.process.portable.patching import patched

CAMERA = "pixels/image"
WIDOWX = {
    "control_mode": "arm_pd_ee_target_delta_pose_align2_gripper_pd_joint_pos",
    "control_freq": 5,
    "sim_freq": 500,
    "rgb_overlay_cameras": ["3rd_view_camera"],
}
GOOGLE_ROBOT = {
    "control_mode": (
        "arm_pd_ee_delta_pose_align_interpolate_by_planner_gripper_pd_joint_target_delta_pos_interpolate_by_planner"
    ),
    "control_freq": 3,
    "sim_freq": 513,
    "rgb_overlay_cameras": ["overhead_camera"],
}

_kept: list[Any] = []  # An empty scene. When SAPIEN's last one goes, so do the compiled shaders.


class Player:
    def __init__(self, may_terminate: bool, device: str) -> None:
        importlib.import_module("mani_skill2_real2sim.envs")
        self._may_terminate, self._device = may_terminate, device
        self._env: Any = None

    def choose(self, start: dict[str, Any]) -> None:
        self._start = start

    def reset(self, index: int, seed: int) -> dict[str, Any]:
        """The start alone fixes an episode: every new environment draws the same seed."""
        self.close()
        env = self._env = self._built()
        x, y, yaw = self._start["robot_pose"]
        pose = importlib.import_module("sapien.core").Pose
        facing = pose(q=[np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]) * pose(q=[0, 0, 0, 1])
        objects = {name: np.array(at) if name == "init_xy" else at for name, at in self._start["objects"].items()}
        robot = {"init_xy": np.array([x, y]), "init_rot_quat": facing.q}
        env.reset(options={"robot_init_options": robot, "obj_init_options": objects})
        for model in {actor.name for actor in env.get_actors()} & env.model_db.keys():
            stages.require_looks(model)

        self._camera = env._cameras[env.rgb_overlay_cameras[0]]
        height, width = self._camera.camera_cfg.height, self._camera.camera_cfg.width
        if env.rgb_overlay_img is not None:  # The environment would resize it for every frame.
            env.rgb_overlay_img = importlib.import_module("cv2").resize(env.rgb_overlay_img, (width, height))
        self._progress = Progress(env)
        self._expert: Iterator[Any] = expert.actions(env)
        space, more = env.action_space, np.ones(int(self._may_terminate), np.float32)
        return {
            "cameras": {CAMERA: [height, width, 3]},
            "low": np.concatenate([space.low, -more]),
            "high": np.concatenate([space.high, more]),
            "fps": env.control_freq,
            "prompt": env.get_language_instruction(),
        }

    def _built(self) -> Any:
        start = self._start
        photo = start["photo"] and stages.require(stages.data_folder() / "real_inpainting" / f"{start['photo']}.png")
        spec = importlib.import_module("mani_skill2_real2sim.utils.registration").REGISTERED_ENVS[start["env"]]
        env = spec.make(
            obs_mode="none",
            robot=start["robot"],
            scene_name=start["stage"],
            rgb_overlay_path=photo and str(photo),
            camera_cfgs={"add_segmentation": True},
            renderer_kwargs={"device": self._device} if self._device.startswith("cuda") else None,
            **(WIDOWX if start["robot"].startswith("widowx") else GOOGLE_ROBOT),
            **start["arguments"],
        )
        if not _kept:
            _kept.extend([env._engine, env._renderer, env._engine.create_scene()])
        return env

    def step(self, action: Any) -> dict[str, Any]:
        env, done = self._env, bool(self._may_terminate and action[7] > 0)
        if done and not env.is_final_subtask():
            done = False
            env.advance_to_next_subtask()
        _, reward, success, _, info = env.step(np.asarray(action[:7], np.float64))
        measures = self._progress.measures(info)
        # The authors' own figures. As numbers, an episode keeps those of its last step, as their evaluator does.
        measures.update({name: float(value) for name, value in info["episode_stats"].items() if name not in measures})
        prompt = env.get_language_instruction()
        return {"reward": reward, "success": success, "done": done, "measures": measures, "prompt": prompt}

    def state(self) -> dict[str, Any]:
        env = self._env
        agent, hand = env._get_obs_agent(), env.agent.robot.pose.inv() * env.tcp.pose
        opening = 1 - env.agent.get_gripper_closedness()
        return {
            "agent_pos": np.array([*hand.p, *hand.q, opening], np.float32),
            **{f"agent/{name}": np.array(agent[name]) for name in ("qpos", "qvel", "base_pose")},
            "extra/tcp_pose": np.hstack([env.tcp.pose.p, env.tcp.pose.q]),
        }

    def render(self, camera: str) -> Any:
        """The environment pastes its own photo. It is shown only the camera and the textures that this takes."""
        env, name = self._env, self._camera.uid
        textures = ("Color",) if env.rgb_overlay_img is None else ("Color", "Segmentation")
        only_this_camera = patched(env, _obs_mode="image", _cameras={name: self._camera})
        with only_this_camera, patched(self._camera, texture_names=textures):
            color = env.get_obs()["image"][name]["Color"]
        color *= 255
        return np.clip(color, 0, 255, out=color).astype(np.uint8)[..., :3]

    def expert_action(self) -> Any:
        return np.asarray(next(self._expert)[: 7 + self._may_terminate], np.float32)

    def close(self) -> None:
        if self._env is not None:
            self._env.close()
        self._env = None
