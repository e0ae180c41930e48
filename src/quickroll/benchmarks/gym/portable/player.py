"""A Gymnasium environment, with the methods that a `HeldSimulator` calls."""

from __future__ import annotations

import gc
import sys
import time
from typing import Any

import numpy as np

from quickroll.benchmarks.gym.portable import making
from quickroll.benchmarks.gym.portable.making import attribute, layers
from quickroll.benchmarks.gym.portable.shutter import Shutter
from quickroll.benchmarks.gym.portable.spaces import as_array, bounds, flat_observation, is_picture, shaped_action
from quickroll.core.errors import QuickrollError
from quickroll.core.spaces import pack_observation

SUCCESS_KEYS = ("is_success", "success")
RENDER_CAMERA = "pixels/render"
USUAL_FPS = 30
TRIAL_SECONDS = 0.5
ENGINES = (
    "gymnasium",
    "gym",
    "mujoco",
    "mujoco_py",
    "pybullet",
    "sapien",
    "robosuite",
    "dm_control",
    "pygame",
    "pymunk",
)


class GymEnv:
    def __init__(self, recipe: dict[str, Any], episode_length: int | None, render_camera: bool) -> None:
        """`recipe` has the arguments of `making.make`."""
        self._recipe, self._episode_length, self._render_camera = recipe, episode_length, render_camera
        self._env: Any = None
        self._replaced_sim: Any = None
        self._shutter, self._frames, self._reuses = Shutter(), "drawn", False

    def expect(self, frames: str, reuses: bool) -> None:
        self._frames, self._reuses = frames, reuses

    def reset(self, index: int, seed: int) -> dict[str, Any]:
        self._is_used = self._reuses and self._env is not None
        if not self._is_used:
            self._build(seed)
        observation, self._info = self._shutter.reset(lambda: self._reset_env(seed), self._frames)
        said = self._keep(observation, "drawn")
        low, high = bounds(self._space)
        cameras = {
            key: array.shape for key, array in self._arrays.items() if key.startswith("pixels") and is_picture(array)
        }
        return {**said, "cameras": cameras, "low": low, "high": high, "fps": self._fps()}

    def _reset_env(self, seed: int) -> tuple[Any, dict[str, Any]]:
        """robosuite 1.5 leaves the simulation that a reset replaces to the garbage collector.

        Collecting it releases the current OpenGL context, and every later frame is noise. So it is kept until just
        before the next reset, which makes a new context.
        """
        sim = attribute(self._env, "sim")
        # Making a new environment may have reset it too.
        if self._replaced_sim is not None or (sim is not None and not self._is_used):
            self._replaced_sim = None
            gc.collect()
        result = making.reset(self._env, seed)
        self._replaced_sim = None if sim is attribute(self._env, "sim") else sim
        return result

    def _build(self, seed: int) -> None:
        self.close()
        making.seed_everything(seed)
        env = self._env = making.make(**self._recipe)
        self._is_batched = attribute(env, "num_envs") == 1
        self._space = env.action_space
        for layer in layers(env):
            if type(layer).__name__.startswith("TimeLimit") and self._episode_length:
                layer._max_episode_steps = self._episode_length

    def step(self, action: Any) -> dict[str, Any]:
        shaped = shaped_action(self._space, action)
        observation, reward, *ends, self._info = self._shutter.step(lambda: self._env.step(shaped), self._frames)
        numbers = _numbers(self._info)
        flags = [numbers.pop(key) for key in SUCCESS_KEYS if key in numbers]
        return {
            **self._keep(observation, self._frames),
            "reward": as_array(reward).item(),
            "done": any(as_array(end).any() for end in ends),
            "success": bool(flags[0]) if flags else None,
            "measures": numbers,
        }

    def _keep(self, observation: Any, frames: str) -> dict[str, Any]:
        self._arrays, text = flat_observation(observation, self._is_batched)
        self._observation, self._is_drawn = observation, frames == "drawn"
        if self._render_camera and self._is_drawn:
            self.render(RENDER_CAMERA)
        self._shutter.has_skipped |= self._render_camera and not self._is_drawn
        prompt = text or getattr(getattr(self._env, "unwrapped", self._env), "task_description", None)
        return {"prompt": prompt and str(prompt), "has_skipped": self._shutter.has_skipped, "is_used": self._is_used}

    def state(self) -> dict[str, Any]:
        return {key: array for key, array in self._arrays.items() if key.partition("/")[0] != "pixels"}

    def raw_observation(self) -> dict[str, Any]:
        return pack_observation(self._observation)

    def render(self, camera: str) -> Any:
        if camera not in self._arrays:
            frame = self._rendered()
            if frame is None:
                raise QuickrollError(
                    "--env.render_camera needs a render() that returns an RGB frame. "
                    "Make the environment with render_mode='rgb_array'."
                )
            self._arrays[camera] = frame
        return self._arrays[camera]

    def picture(self, camera: str | None) -> Any:
        """The camera's frame, unless that is only a stand-in."""
        if camera and (self._is_drawn or camera == RENDER_CAMERA):
            return self.render(camera)
        return self._rendered()

    def _rendered(self) -> Any:
        if attribute(self._env, "render_mode") == "rgb_array":
            frame = self._env.render()
        else:
            modes = getattr(self._env, "metadata", {})
            is_old = attribute(self._env, "render_mode") is None and "gymnasium" not in str(type(self._env).__mro__)
            can_draw = "rgb_array" in modes.get("render.modes", modes.get("render_modes", ()))
            frame = self._env.render(mode="rgb_array") if is_old and can_draw else None
        if frame is None:
            return None
        frame = as_array(frame)
        return np.array(frame.reshape(frame.shape[-3:])[..., :3], np.uint8, order="C")

    def _fps(self) -> float:
        seconds = attribute(self._env, "dt")
        rate = 1 / seconds if isinstance(seconds, float) and seconds else attribute(self._env, "control_freq")
        said = getattr(self._env, "metadata", {})
        return float(rate or said.get("render_fps") or said.get("video.frames_per_second") or USUAL_FPS)

    def survey(self) -> dict[str, Any]:
        """Play with random actions for a moment, to see what the environment reports."""
        start = self.reset(0, 0)
        limit = self._episode_length or attribute(self._env, "_max_episode_steps", "max_episode_steps", "horizon")
        low, high = (np.nan_to_num(start[end], neginf=-1, posinf=1) for end in ("low", "high"))
        reported, chance, deadline = (
            set(_numbers(self._info)),
            np.random.default_rng(0),
            time.process_time() + TRIAL_SECONDS,
        )
        self.expect("stale", True)
        for _ in range(limit or 1):
            is_done = self.step(chance.uniform(low, high).astype(np.float32))["done"]
            reported.update(_numbers(self._info))
            if is_done or time.process_time() > deadline or reported.intersection(SUCCESS_KEYS):
                break
        named = self._recipe["name"].rpartition(":")[0].strip()
        homes = {
            name.partition(".")[0] for name in (named, *(type(layer).__module__ for layer in layers(self._env))) if name
        }
        return {
            "max_steps": limit and int(limit),
            "prompt": start["prompt"],
            "reports": sorted(reported),
            "packages": sorted(homes.union(name for name in ENGINES if name in sys.modules)),
            "is_installed": self._is_registered_by_a_package() and all(map(_is_installed, homes)),
        }

    def _is_registered_by_a_package(self) -> bool:
        specs, library = self._recipe["specs"], sys.modules.get("gymnasium")
        name = self._recipe["name"].rpartition(":")[2].strip()
        return self._recipe["maker"] is None and not (
            library and name in specs and library.registry[name] is specs[name]
        )

    def close(self) -> None:
        env, self._env, self._replaced_sim = self._env, None, None
        if hasattr(env, "close"):
            env.close()
            del env
            gc.collect()  # If it were collected later, it could take the next one's physics or renderer with it.


def _numbers(info: Any) -> dict[str, Any]:
    """Its single numbers and truth values, and those under "metrics"."""
    entries = {**info, **info["metrics"]} if isinstance(info.get("metrics"), dict) else info
    return {
        str(name): value.item() if hasattr(value, "item") else value
        for name, value in entries.items()
        if isinstance(value, (int, float))
        or (getattr(value, "shape", None) in ((), (1,)) and as_array(value).dtype.kind in "biuf")
    }


def _is_installed(module: str) -> bool:
    return "-packages" in (getattr(sys.modules.get(module), "__file__", None) or "")
