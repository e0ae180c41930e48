"""Plays the episodes of someone else's environment, in the worker or in another Python."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from quickroll.benchmarks.gym.portable import success
from quickroll.benchmarks.gym.portable.environment import Environment, Limit, Transition
from quickroll.benchmarks.gym.portable.making import Recipe, loaded, make
from quickroll.benchmarks.gym.portable.seeding import (
    Seeding,
    Start,
    examine,
    global_states,
    reseed,
    seed_globals,
    states,
)
from quickroll.benchmarks.gym.portable.shutter import Shutter, has_an_engine
from quickroll.benchmarks.gym.portable.spaces import Actions
from quickroll.interfaces.errors import MAX_STEPS, QuickrollError
from quickroll.interfaces.observations import is_camera
from quickroll.interfaces.spaces import FRAMES, REUSE, Space, pack_observation

RENDER_CAMERA = "pixels/render"
LEARNS = (
    "NormalizeObservation learns its statistics anew in each episode, so the policy may see other values than in "
    "training. Give it the trained obs_rms, and set its update_running_mean to False."
)


class Reading(TypedDict, total=False):
    """What the user has said of the environment, and what a trial of it has found."""

    episode_length: int | None
    render_camera: bool
    success_key: str
    success_function: Any  # A function, or an entry's fields.
    reset_options: dict[str, Any]
    action_keys: list[str]
    seeding: Sequence[Any]  # The fields of a `Seeding`. Without it, the environment is examined before its first reset.
    has_engine: bool  # It imports MuJoCo, PyBullet or SAPIEN.
    build_seed: int  # If its constructor makes its fixed starts, which must be the same for all episodes.


class Moment(TypedDict):
    """What a reset or a step reports, so that each is one round trip."""

    steps: int
    prompt: str | None
    success: bool | None  # None if the environment has not said.
    reward: float
    done: bool
    measures: dict[str, Any]
    has_drawn: bool
    has_skipped: bool
    drawing_seconds: float


class Beginning(TypedDict):
    moment: Moment
    cameras: dict[str, Sequence[int]]
    space: Space
    low: Any
    high: Any
    fps: float
    shortcuts: list[str]  # Those that it may take.
    is_known: bool
    is_used: bool
    building_seconds: float


class Player:
    def __init__(self, source: Recipe | Callable[[], Environment], reading: Reading) -> None:
        self._source, self._reading = source, reading
        self._seeding = Seeding(*reading["seeding"]) if "seeding" in reading else None
        self._built: Environment | None = None
        self._shutter, self._resets = Shutter(), 0
        self._success_function: Any = None
        if reading.get("success_function"):
            with loaded(reading["success_function"]) as function:
                self._success_function = function

    @property
    def environment(self) -> Environment:
        assert self._built
        return self._built

    def build(self, seed: int, draws: bool = False) -> None:
        self.close()
        seed_globals(self._reading.get("build_seed", seed))
        before = global_states()
        self._draws = draws or self._reading.get("render_camera", False)
        source = self._source
        built = self._built = source() if callable(source) else Environment(make(source, self._draws))
        self.actions = Actions(built.action_space(), self._reading.get("action_keys", ()))
        self.limit = self.own_limit = built.limit()
        self._resets = 0
        # A known class follows its seed, but its maker may have drawn a mass or a map, which one copy would keep.
        is_drawn = global_states() != before and not built.conventions.rebuilds_at_reset()
        if is_drawn and not built.unknown_class:
            built.shortcuts -= {REUSE}
        steps = self._reading.get("episode_length")
        if steps:
            built.set_limit(steps)
            self.limit = Limit(steps, "--env.episode_length", False)

    def seeding(self) -> Sequence[Any]:
        """How its episodes get their starts. A known environment's follow the seed."""
        if self._seeding is None:
            if self._built is None:
                self.build(0)
            follows_seed = not self.environment.unknown_class and self.environment.conventions.follows_seed()
            found = (
                Seeding() if follows_seed else examine(self._first_moments, self._layers, self.environment.is_one_env)
            )
            if self.environment.conventions.init_states():  # Its index picks its start.
                found = found._replace(counts_resets=False)
            elif self.environment.is_learning():
                found = found._replace(counts_resets=False, caveat=LEARNS)
            self._seeding = found
        return self._seeding

    def unknown_part(self) -> str:
        """A success function may read frames or change the environment, as a wrapper may."""
        return self.environment.unknown_class or ("--env.success_function" if self._success_function else "")

    def _layers(self) -> list[Any]:
        return self.environment.layers

    def _first_moments(self, index: int, how: Seeding, is_new: bool, resets: int = 1) -> Start:
        """With one step, since a goal may show only in the reward."""
        if is_new and self._resets:
            self.build(index)
        for _ in range(resets):
            self._begin(index, index, how, "drawn")
        first = self._arrays
        step = self.environment.step(self.actions.shaped(np.clip(0, self.actions.low, self.actions.high).astype("f4")))
        second = {f"next {key}": array for key, array in self.environment.arrays(step.observation)[0].items()}
        prompt = np.frombuffer((self._prompt or "").encode(), np.uint8)
        return {**first, **second, "#reward": np.array([step.reward], float), "#prompt": prompt}

    def reset(self, index: int, seed: int, declared: Sequence[str] | None, frames: str, is_filmed: bool) -> Beginning:
        """`declared` holds the shortcuts to take. With None, it takes those that are known to be safe."""
        how, start = Seeding(*self.seeding()), time.perf_counter()
        may_keep = self._built is not None and REUSE in self._allowed(declared) and not how.counts_resets
        is_used = may_keep and (self._draws or not is_filmed)
        if self._built is not None and self._built.is_kept(index, self._resets):
            is_used = False
        elif not is_used:
            self.build(seed, is_filmed)
        building_seconds, self._shortcuts = time.perf_counter() - start, self._allowed(declared)
        moment = self._begin(index, seed, how, frames if FRAMES in self._shortcuts else "drawn")
        return {
            "moment": moment,
            "cameras": {key: array.shape for key, array in self._arrays.items() if is_camera(key)},
            "space": self.actions.form,
            "low": self.actions.low,
            "high": self.actions.high,
            "fps": self.environment.fps(),
            "shortcuts": sorted(self._shortcuts),
            "is_known": not self.unknown_part(),
            "is_used": is_used,
            "building_seconds": building_seconds,
        }

    def _allowed(self, declared: Sequence[str] | None) -> frozenset[str]:
        if declared is None:
            return frozenset() if self.unknown_part() else self.environment.shortcuts
        return self.environment.shortcuts.intersection(declared)

    def _begin(self, index: int, seed: int, how: Seeding, frames: str) -> Moment:
        def reset(index: int, seed: int) -> tuple[Any, Mapping[str, Any]]:
            seed_globals(seed)
            self._resets += 1
            return self.environment.reset(index, seed, self._reading.get("reset_options", {}))

        # The first reset comes before any reseeding, since it may make what all episodes share, such as a maze.
        for earlier in range(self._resets, index if how.counts_resets else how.reseeds):
            reset(earlier, seed - index + earlier)
        if how.reseeds:
            reseed(self._layers(), seed)
        # The shutter may reset twice, which only an environment that follows its seed can take.
        frames = "drawn" if how.reseeds or how.counts_resets else frames
        untouched = states(self._layers()) if how.has_idle_generators else []
        observation, info = self._shutter.reset(lambda: reset(index, seed), frames)
        if untouched:
            reseed(self._layers(), seed, untouched)
        self.steps = 0
        moment = self._keep(observation, "drawn")
        with contextlib.suppress(QuickrollError):  # No score depends on this flag.
            moment["success"] = next(iter(self.flags(info).values()), None)
        return moment

    def step(self, action: Any, frames: str) -> Moment:
        frames, shaped = frames if FRAMES in self._shortcuts else "drawn", self.actions.shaped(action)
        step = self.latest = self._shutter.step(lambda: self.environment.step(shaped), frames)
        self.steps += 1
        final = step.info.get("final_info")  # Of a wrapper that has begun the next episode.
        info = self.info = {**step.info, **final} if isinstance(final, Mapping) else step.info
        moment = self._keep(step.observation, frames)
        moment["reward"], moment["done"] = step.reward, step.terminated or step.truncated
        moment["success"], moment["measures"] = self._success(step.observation, info), success.numbers_in(info)
        self._check_limit(step, bool(moment["success"]))
        return moment

    def flags(self, info: Mapping[str, Any]) -> dict[str, bool]:
        return {} if self._success_function else success.flags_in(info, self._reading.get("success_key", ""))

    def _success(self, observation: Any, info: Mapping[str, Any]) -> bool | None:
        if self._success_function:
            value = self._success_function(self.environment.env, observation, info)
            return success.truth(value, "the value of --env.success_function")
        flags, conventions = self.flags(info), self.environment.conventions
        if flags or self._reading.get("success_key") or not conventions.success_source:
            return next(iter(flags.values()), None)
        return success.truth(conventions.success(), conventions.success_source)

    def _check_limit(self, step: Transition, is_success: bool) -> None:
        """An episode must have the length that its limit says, whichever layer of the environment counts the steps."""
        limit, is_done = self.limit, step.terminated or step.truncated
        if limit and limit.is_checked and self.steps == limit.steps and not is_done:
            raise QuickrollError(
                f"The environment goes on after the {limit.steps} steps of {limit.source}. Give the limit that you "
                f"mean, as in --env.episode_length={limit.steps}."
            )
        asked = self._reading.get("episode_length") or 0
        is_early = is_done and self.steps < asked and not is_success
        if is_early and (not step.terminated or self.environment.may_be_its_own_limit(self.steps)):
            raise cut_off(self.steps, asked)
        if not limit and not is_done and self.steps == MAX_STEPS:
            raise QuickrollError(
                f"An episode has not ended after {MAX_STEPS} steps. Give a limit, as in --env.episode_length=500."
            )

    def _keep(self, observation: Any, frames: str) -> Moment:
        self._arrays, self._prompt = self.environment.arrays(observation)
        self._observation, self._is_drawn = observation, frames == "drawn"
        shutter, seconds = self._shutter, self._shutter.seconds
        has_skipped = shutter.has_skipped
        has_drawn = shutter.has_drawn or (not has_skipped and any(map(is_camera, self._arrays)))
        if self._reading.get("render_camera"):
            has_skipped, has_drawn = has_skipped or not self._is_drawn, has_drawn or self._is_drawn
            if self._is_drawn:
                start = time.perf_counter()
                self.render(RENDER_CAMERA)
                seconds += time.perf_counter() - start
            else:
                self.environment.conventions.skip_render()
        return {
            "steps": self.steps,
            "prompt": self._prompt,
            "success": None,
            "reward": 0.0,
            "done": False,
            "measures": {},
            "has_drawn": has_drawn,
            "has_skipped": has_skipped,
            "drawing_seconds": seconds,
        }

    def state(self) -> dict[str, Any]:
        return {key: array for key, array in self._arrays.items() if not is_camera(key)}

    def raw_observation(self) -> dict[str, Any]:
        return pack_observation(self.environment.raw(self._observation))

    def render(self, camera: str) -> Any:
        if camera == RENDER_CAMERA and camera not in self._arrays:
            frame = self.environment.render()
            if frame is None:
                raise QuickrollError(
                    "--env.render_camera needs a render() that returns an RGB frame. "
                    "Make the environment with render_mode='rgb_array'."
                )
            self._arrays[camera] = frame
        if camera not in self._arrays:
            cameras = ", ".join(filter(is_camera, self._arrays)) or "none"
            raise QuickrollError(f"The policy reads the camera {camera}, and one of the tasks has only: {cameras}.")
        return self._arrays[camera]

    def picture(self, camera: str | None) -> Any:
        """The camera's frame, unless that is only a stand-in."""
        if camera == RENDER_CAMERA:
            return self.render(camera)
        if camera and self._is_drawn:
            return self.environment.conventions.upright(self.render(camera))
        return self.environment.render()

    def close(self) -> None:
        built, self._built = self._built, None
        if built:
            built.close()
            del built
            # If it were collected later, it could take the next one's physics or renderer with it.
            if self._reading.get("has_engine", has_an_engine()):
                gc.collect()


def cut_off(steps: int, asked: int) -> QuickrollError:
    return QuickrollError(
        f"The environment cut an episode off after {steps} steps, before the {asked} of --env.episode_length. Raise "
        "its limit through its own arguments. If you only mean that no episode is longer, pass "
        f"--eval.max_episode_steps={asked} in place of that flag."
    )
