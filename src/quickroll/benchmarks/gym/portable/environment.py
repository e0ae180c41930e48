"""One environment of Gymnasium, the older gym, robosuite or dm_env, behind Gymnasium's API."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Iterator, Mapping
from numbers import Integral
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from quickroll.benchmarks.gym.portable.known import conventions_of, is_a, known_shortcuts
from quickroll.benchmarks.gym.portable.spaces import flat_observation
from quickroll.interfaces.spaces import as_array

USUAL_FPS = 30
PROMPT_ATTRIBUTES = ("task_description", "task")
DM_ENV = r"dm_env\._environment\.Environment"
GYMNASIUM = r"gymnasium\.core\.Env"
TIME_LIMIT = r"gym(nasium)?\.wrappers\.\w+\.TimeLimit\w*"
NORMALIZER = r"gym(nasium)?\.wrappers\.\w+\.NormalizeObservation\w*"
# The return is the sum of the rewards that these wrappers are given, whatever is made of them further out.
TAKES_TRUE_REWARDS = (
    r"gym(nasium)?\.wrappers\.\w+\.(RecordEpisodeStatistics|NormalizeReward)\w*"
    r"|stable_baselines3\.common\.monitor\.Monitor|metaworld\.wrappers\.NormalizeRewardsExponential"
)


class Transition(NamedTuple):
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


class Limit(NamedTuple):
    steps: int
    source: str
    is_checked: bool  # A wrapper may count steps otherwise, so the environment must really end there.


def layers_of(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the environment itself."""
    while hasattr(env, "step"):
        yield env
        is_deepminds = is_a(env, rf"{DM_ENV}|shimmy\.dm_control_compatibility\.\w+")
        own = getattr(env, "__dict__", {})
        env = own.get("env", own.get("_env") if is_deepminds else None)


def _called(value: Any) -> Any:
    """A prompt may be a method, as it may be under LeRobot."""
    return value() if inspect.ismethod(value) and not inspect.signature(value).parameters else value


class Environment:
    is_one_env = True  # Its own loop plays all episodes on one environment.

    def __init__(self, env: Any) -> None:
        self.env, self.layers = env, list(layers_of(env))
        self.conventions = conventions_of(self.layers)
        self.shortcuts, self.unknown_class = known_shortcuts(self.conventions.parts())
        self._is_batched = self._attribute("num_envs") == 1
        self._rewards: list[float] = []
        self.reward_source = ""
        takers = [layer for layer in self.layers[:-1] if is_a(layer, TAKES_TRUE_REWARDS)]
        if takers:
            self.reward_source = type(takers[-1]).__name__
            self._overhear_rewards(takers[-1].env)

    def _overhear_rewards(self, inner: Any) -> None:
        real, rewards = inner.step, self._rewards

        def step(action: Any) -> Any:
            result = real(action)
            rewards.append(as_array(result[1]).item())
            return result

        inner.step = step

    def _attributes(self, name: str) -> Iterator[Any]:
        """Each layer's own value, from the outside in. Some wrappers would pass the question on, with a warning."""
        for layer in self.layers:
            if name in getattr(layer, "__dict__", ()) or hasattr(type(layer), name):
                with contextlib.suppress(AttributeError, NotImplementedError):
                    yield getattr(layer, name)

    def _attribute(self, name: str) -> Any:
        return next((value for value in self._attributes(name) if value is not None), None)

    def action_space(self) -> Any:
        if hasattr(self.env, "action_space"):
            return self.env.action_space
        if callable(self.env.action_spec):
            spec = self.env.action_spec()
            low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
            return SimpleNamespace(low=low, high=high, shape=spec.shape, dtype=spec.dtype)
        low, high = self.env.action_spec
        return SimpleNamespace(low=low, high=high, shape=np.shape(low))

    def reset(self, index: int, seed: int, options: Mapping[str, Any]) -> tuple[Any, Mapping[str, Any]]:
        arguments: dict[str, Any] = {"options": copy.deepcopy(options)} if options else {}
        if self._takes_a_seed():
            arguments["seed"] = seed
        with self.conventions.resetting(index, seed):
            if not is_a(self.env, GYMNASIUM) and callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            result = self.env.reset(**arguments)
        if hasattr(result, "step_type"):
            return result.observation, {}
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if has_info else (result, {})

    def _takes_a_seed(self) -> bool:
        """A wrapper's `**kwargs` go to the layer inside, as does the seed that the older gym's wrappers take."""
        for layer in self.layers:
            parameters = inspect.signature(layer.reset).parameters
            if "seed" in parameters and not type(layer).__module__.startswith("gym.wrappers"):
                return True
            if "seed" not in parameters and all(one.kind is not one.VAR_KEYWORD for one in parameters.values()):
                return False
        return True

    def step(self, action: Any) -> Transition:
        self._rewards.clear()
        result = self.env.step(action)
        if hasattr(result, "step_type"):
            is_truncated = result.last() and bool(result.discount)
            result = result.observation, result.reward, result.last() and not is_truncated, is_truncated, {}
        elif len(result) == 4:
            is_truncated = bool(result[3].get("TimeLimit.truncated"))
            result = *result[:2], as_array(result[2]).any() and not is_truncated, is_truncated, result[3]
        observation, reward, terminated, truncated, info = result
        reward = sum(self._rewards) if self.reward_source else as_array(reward).item()
        return Transition(observation, reward, bool(terminated), bool(truncated), info)

    def arrays(self, observation: Any) -> tuple[dict[str, Any], str | None]:
        """The observation's arrays under quickroll's keys, and the prompt of this moment."""
        arrays, text = flat_observation(observation, self._is_batched)
        return arrays, text or self.prompt()

    def raw(self, observation: Any) -> Any:
        """The observation as a policy that was written for this environment reads it."""
        return observation

    def prompt(self) -> str | None:
        values = (value for name in PROMPT_ATTRIBUTES for value in self._attributes(name))
        values = (_called(value) for value in values)
        return next((str(value) for value in values if isinstance(value, str) and value), None)

    def limit(self) -> Limit | None:
        counted = [layer._max_episode_steps for layer in self.layers if is_a(layer, TIME_LIMIT)]
        if any(counted):
            return Limit(int(min(filter(None, counted))), "its TimeLimit", True)
        for name in ("max_episode_steps", "_max_episode_steps"):
            for value in self._attributes(name):
                if isinstance(value, Integral) and int(value) > 0:
                    return Limit(int(value), f"its {name}", False)
        steps = self.conventions.limit()
        return Limit(steps, f"its {self.conventions.limit_attribute}", len(self.layers) > 1) if steps else None

    def set_limit(self, steps: int) -> None:
        for layer in self.layers:
            if is_a(layer, TIME_LIMIT):
                layer._max_episode_steps = steps
        if self.conventions.limit_attribute:
            setattr(self.layers[-1], self.conventions.limit_attribute, steps)

    def may_be_its_own_limit(self, steps: int) -> bool:
        values = (getattr(self.layers[-1], name, None) for name in ("horizon", "max_episode_steps", "max_steps"))
        return any(isinstance(value, Integral) and int(value) == steps for value in values)

    def is_learning(self) -> bool:
        return any(is_a(layer, NORMALIZER) and getattr(layer, "update_running_mean", True) for layer in self.layers)

    def _metadata(self) -> Mapping[str, Any]:
        return getattr(self.env, "metadata", None) or {}

    def render(self) -> Any:
        """An upright RGB frame, or None."""
        mode, said = self._attribute("render_mode"), self._metadata()
        is_older = not mode and not is_a(self.env, GYMNASIUM)
        older_modes = said.get("render.modes", said.get("render_modes", ())) if is_older else ()
        if mode == "rgb_array":
            frame = self.env.render()
        else:
            frame = self.env.render(mode="rgb_array") if "rgb_array" in older_modes else self.conventions.render()
        if frame is None:
            return None
        frame = as_array(frame)
        return np.array(frame.reshape(frame.shape[-3:])[..., :3], np.uint8, order="C")

    def fps(self) -> float:
        inner, said = self.layers[-1], self._metadata()
        is_dm_control = is_a(inner, DM_ENV) and hasattr(inner, "control_timestep")
        seconds = inner.control_timestep() if is_dm_control else self._attribute("dt")
        rate = 1 / seconds if isinstance(seconds, float) and seconds else self._attribute("control_freq")
        return float(rate or said.get("render_fps") or said.get("video.frames_per_second") or USUAL_FPS)

    def is_kept(self, index: int, resets: int) -> bool:
        """Whether it must serve the next episode too, since a new one cannot be had."""
        return False

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
