"""The plain loops of SimplerEnv and ManiSkill, and a cheap policy. This runs in the simulator's own Python."""

import contextlib
import io
import shlex
import subprocess
import sys
import zlib
from pathlib import Path
from unittest import mock

import numpy as np

RECORDER = 'python() { echo "ARGUMENTS $*"; }; source "$0"'


def glance(frames, state, text, chunk, low, high):
    """A chunk of actions that changes with any pixel, any state value and any letter of the prompt."""
    seen = [*(np.ascontiguousarray(frame) for frame in frames), np.asarray(state, np.float32), text.encode()]
    generator = np.random.default_rng([zlib.crc32(part) for part in seen])
    return generator.uniform(low, high, (chunk, len(low))).astype(np.float32)


def small_moves(terminates):
    """SimplerEnv's bounds for `glance`. With an eighth value, about one action in 20 asks to end the episode."""
    low, high = [-0.02] * 3 + [-0.1] * 3 + [-1, -19], [0.02] * 3 + [0.1] * 3 + [1, 1]
    return low[: 7 + terminates], high[: 7 + terminates]


def _scripted_episodes():
    """The arguments with which the authors' evaluator plays each episode of their scripts for RT-1."""
    import simpler_env
    from simpler_env.evaluation import argparse, maniskill2_evaluator

    root, episodes = Path(simpler_env.__file__).parents[1], []
    commands = {}
    for script in sorted(root.glob("scripts/rt1*.sh")):
        printed = subprocess.run(["bash", "-c", RECORDER, script], capture_output=True, text=True, check=True).stdout
        for words in (shlex.split(line)[2:] for line in printed.splitlines() if line.startswith("ARGUMENTS")):
            words[words.index("--ckpt-path") + 1] = "checkpoint"
            commands[tuple(words)] = None
    with mock.patch.object(maniskill2_evaluator, "run_maniskill2_eval_single_episode", lambda **k: episodes.append(k)):
        for words in commands:
            with mock.patch.object(sys, "argv", ["", *words]), contextlib.redirect_stdout(io.StringIO()):
                maniskill2_evaluator.maniskill2_evaluator(None, argparse.get_args())
    return episodes


def _as_start(episode):
    """In the form of quickroll's `Start`, without its text."""
    arguments = dict(episode["additional_env_build_kwargs"] or {})
    arguments.update({"shader_dir": "rt"} if episode["enable_raytracing"] else {})
    w, _, _, z = episode["robot_init_quat"].tolist()
    position = [episode.get("obj_init_x"), episode.get("obj_init_y")]
    return {
        "env": episode["env_name"],
        "stage": episode["scene_name"],
        "max_steps": episode["max_episode_steps"],
        "robot_pose": [episode["robot_init_x"], episode["robot_init_y"], round(2 * np.arctan2(-w, z), 5) + 0.0],
        "objects": {"episode_id": episode["obj_episode_id"]} if position[0] is None else {"init_xy": position},
        "arguments": {name: None if value == "None" else value for name, value in arguments.items()},
        "photo": episode["rgb_overlay_path"] and Path(episode["rgb_overlay_path"]).stem,
        "robot": episode["robot_name"],
    }


def simpler_starts():
    return [_as_start(episode) for episode in _scripted_episodes()]


def move_near_texts(env):
    """The prompt of each of that environment's layouts."""
    import gymnasium
    import mani_skill2_real2sim.envs  # noqa: F401

    made, texts = gymnasium.make(env, obs_mode="none").unwrapped, []
    for layout in range(60):
        made.reset(options={"obj_init_options": {"episode_id": layout}})
        texts.append(made.get_language_instruction())
    return texts


class _Model:
    """Takes a chunk from `glance`, or plays given actions. Like quickroll, it drops its chunk at a new prompt."""

    def __init__(self, chunk, terminates, given):
        self._size, self._bounds, self._given = chunk, small_moves(terminates), given
        self.actions, self.texts = [], []

    def reset(self, text):
        self._chunk, self._text = list(self._given if self._given is not None else []), text

    def step(self, image, text):
        if self._given is None and (not self._chunk or text != self._text):
            self._chunk, self._text = list(glance([image], [], text, self._size, *self._bounds)), text
        self.actions.append(self._chunk.pop(0))
        self.texts.append(text)
        action = np.append(self.actions[-1], 0).astype(np.float64)
        parts = {"world_vector": action[:3], "rot_axangle": action[3:6], "gripper": action[6:7]}
        return None, {**parts, "terminate_episode": action[7:8]}

    def visualize_epoch(self, *arguments, **named):
        pass


def simpler(starts, chunk=1, terminates=False, given=None, ray_tracing=True, max_steps=None):
    """Play those episodes of the authors' scripts by their own function, without its videos and plots."""
    import tempfile

    import mani_skill2_real2sim
    import sapien.core as sapien
    from simpler_env.evaluation import maniskill2_evaluator as evaluator

    # Without a scene that stays, the software renderer sets itself up again for each episode, which takes longer
    # than the episode. That would flatter quickroll.
    engine = sapien.Engine()
    engine.set_renderer(renderer := sapien.SapienRenderer())
    kept = engine.create_scene(), renderer  # noqa: F841
    scripted, results = [(_as_start(episode), episode) for episode in _scripted_episodes()], []
    for number, start in enumerate(starts):
        episode = dict(next(episode for one, episode in scripted if one == start))
        model = _Model(chunk, terminates, given and given[number])
        if photo := episode["rgb_overlay_path"]:
            episode["rgb_overlay_path"] = str(mani_skill2_real2sim.ASSET_DIR / "real_inpainting" / Path(photo).name)
        if not ray_tracing:
            arguments = {k: v for k, v in (episode["additional_env_build_kwargs"] or {}).items() if k != "shader_dir"}
            episode.update(enable_raytracing=False, additional_env_build_kwargs=arguments)
        with tempfile.TemporaryDirectory() as folder, mock.patch.object(evaluator, "write_video") as write_video:
            episode.update(model=model, logging_dir=folder, max_episode_steps=max_steps or start["max_steps"])
            success = evaluator.run_maniskill2_eval_single_episode(**episode)
        path, frames = write_video.call_args.args
        said = {"success": success, "name": Path(path).stem, "last_frame": frames[-1], "texts": model.texts}
        results.append({"actions": np.array(model.actions), **said})
    return results


def maniskill(task, seeds, chunk, text, steps=None, **arguments):
    """Gymnasium's loop, with the settings that ManiSkill's authors prescribe for an evaluation."""
    import gymnasium
    import mani_skill.envs  # noqa: F401
    from mani_skill.utils.common import flatten_state_dict

    settings = {"obs_mode": "rgb", "sim_backend": "physx_cpu", "reconfiguration_freq": 1, "max_episode_steps": steps}
    env, results = gymnasium.make(task, **settings, **arguments), []
    for seed in seeds:
        (seen, _), is_over = env.reset(seed=seed), False
        pending, actions, rewards, successes = [], [], [], []
        while not is_over:
            if not pending:
                frames = [seen["sensor_data"][name]["rgb"][0].cpu().numpy() for name in sorted(seen["sensor_data"])]
                state = flatten_state_dict({"agent": seen["agent"], "extra": seen["extra"]}, use_torch=True)[0].numpy()
                pending = list(glance(frames, state, text, chunk, env.action_space.low, env.action_space.high))
            actions.append(pending.pop(0))
            seen, reward, _, is_over, info = env.step(actions[-1].copy())
            rewards.append(float(reward))
            successes.append(bool(info["success"]))
        results.append({"actions": np.array(actions), "rewards": np.array(rewards), "success": any(successes)})
    return results
