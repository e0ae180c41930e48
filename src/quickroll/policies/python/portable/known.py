"""The classes of policy whose packages' conventions quickroll knows. Each has a test against the real package."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.policy import Policy
from quickroll.policies.python.portable.old_gym import unpickled

NONE = "none"  # As a flag's value: the user says that there is none.
VEC_ENV = "stable_baselines3.common.vec_env"


class Known(Policy):
    """Wraps a package's model. It gets the environment's own observation, and its arguments are `--policy.*` flags."""

    call: str  # In words.
    notes: list[str]
    is_exact: bool  # No part of the model is the user's own code, which might remember.
    draws = True  # Whether it may draw from a global generator.

    def require_fit(self, observation: Any, bounds: list[Any]) -> None:
        """Refuse an environment that the model was not made for."""


class StableBaselines(Known):
    """Calls `predict` as Stable-Baselines3's `evaluate_policy` does."""

    def __init__(self, model: Any, vec_normalize: Any = None, deterministic: bool = True, frame_stack: int = 0) -> None:
        self.model, self.network, self._deterministic = model, getattr(model, "policy", model), deterministic
        if "action_masks" in inspect.signature(model.predict).parameters:
            raise QuickrollError(
                "This model needs action masks, and would score wrongly without them. Put the masks into the "
                "environment's observation, and score a function that passes them to the model's predict()."
            )
        attached = getattr(model, "get_vec_normalize_env", lambda: None)()
        self._statistics = attached if vec_normalize is None else _statistics_in(vec_normalize)
        # An off-policy algorithm sets this attribute in any case, and an on-policy one only under VecNormalize.
        had_statistics = hasattr(model, "gae_lambda") and getattr(model, "_last_original_obs", None) is not None
        if had_statistics and self._statistics is None and vec_normalize is None:
            raise QuickrollError(
                "This model was trained under VecNormalize, and no VecNormalize statistics were found. Name their "
                f"file with --policy.vec_normalize=FILE, or pass --policy.vec_normalize={NONE} to score it without."
            )
        self.call = f"Stable-Baselines3's predict(observation, state, episode_start, {deterministic=})"
        if self._statistics is None:
            how = "were found" if vec_normalize is None else "are used"
            self.notes = [f"No VecNormalize statistics {how}, so the model gets the observations as they are."]
        else:
            self.notes = ["The observations go through the model's VecNormalize statistics, which stay fixed."]
        wrappers, env = sys.modules[VEC_ENV], getattr(model, "env", None)
        stack = wrappers.unwrap_vec_wrapper(env, wrappers.VecFrameStack)
        self._frames = frame_stack or (stack.stacked_obs.n_stack if stack else 1)
        if self._frames > 1:
            self.notes.append(f"The last {self._frames} observations are stacked, as by VecFrameStack.")
        normalised = getattr(self._statistics, "observation_space", model.observation_space)
        self._stacks_first = _size_of(normalised) == _size_of(model.observation_space)
        packages = {type(part).__module__.partition(".")[0] for part in (model, *self.network.modules())}
        self.is_exact = packages <= {"stable_baselines3", "sb3_contrib", "torch"}
        self.draws = not (self.is_exact and deterministic)

    def require_fit(self, observation: Any, bounds: list[Any]) -> None:
        try:
            if self.network.obs_to_tensor(self._prepared(observation, self.start(0)))[1]:
                raise ValueError("they have one axis more, and would be taken for a batch")
        except (ValueError, KeyError, IndexError, TypeError, AssertionError) as error:
            raise QuickrollError(
                f"The model takes observations of {str(self.model.observation_space)[:300]}, and the environment's do "
                f"not fit that or the VecNormalize statistics: {error}\nGive the environment the wrappers that it was "
                "trained with, in a function that --env.entry names. For VecFrameStack, pass --policy.frame_stack=N."
            ) from None
        space = self.model.action_space
        choices = 2 if type(space).__name__ == "MultiBinary" else getattr(space, "nvec", getattr(space, "n", 0))
        own = [getattr(space, "low", 0), getattr(space, "high", choices - 1)]
        own = [np.broadcast_to(bound, space.shape).ravel() for bound in own]
        if np.shape(own) != np.shape(bounds) or not np.allclose(own, bounds):
            raise QuickrollError(
                f"The model's actions are {space}, and the environment takes values from {bounds[0]} to {bounds[1]}. "
                "Name the environment that it was trained on, with the same wrappers, such as RescaleAction."
            )

    def start(self, seed: int) -> dict[str, Any]:
        return {"state": None, "episode_start": np.ones(1, bool), "stacks": {}}

    def act(self, observations: Any, memories: Any) -> list[Any]:
        (observation,), (memory,) = observations, memories
        recurrent = {name: memory[name] for name in ("state", "episode_start")}
        observation = self._prepared(observation, memory)
        action, state = self.model.predict(observation, **recurrent, deterministic=self._deterministic)
        memory.update(state=state, episode_start=np.zeros(1, bool))
        return [action]

    def _prepared(self, observation: Any, memory: dict[str, Any]) -> Any:
        """Do what the vector environment and its wrappers did in training."""

        def each(function: Callable[[Any, Any, Any], Any], whole: Any) -> Any:
            space = self.model.observation_space
            if hasattr(space, "spaces"):
                return {key: function(key, whole[key], part) for key, part in space.spaces.items()}
            return function(None, whole, space)

        def typed(key: Any, value: Any, space: Any) -> Any:
            if space.dtype == np.uint8 and np.asarray(value).dtype.kind == "f" and np.any(value % 1):
                raise TypeError("they hold fractions")
            return np.asarray(value, space.dtype)

        def stacked(key: Any, value: Any, space: Any) -> Any:
            if key not in memory["stacks"]:
                box = type(space)(0, 255, value.shape, value.dtype.type)  # Only its shape and type choose the axis.
                memory["stacks"][key] = sys.modules[VEC_ENV].StackedObservations(1, self._frames, box)
            return memory["stacks"][key].update(value[None], [False], [{}])[0][0]

        steps = [partial(each, stacked)] if self._frames > 1 else []
        if self._statistics is not None:
            steps.insert(int(self._stacks_first), self._statistics.normalize_obs)
        return reduce(lambda value, step: step(value), steps, each(typed, observation))


def _size_of(space: Any) -> int:
    return sum(map(_size_of, space.spaces.values())) if hasattr(space, "spaces") else int(np.prod(space.shape))


def _statistics_in(given: Any) -> Any:
    """Take a `VecNormalize`, its file, the content of that, or the word for none."""
    if isinstance(given, str) and given.strip().lower() == NONE:
        return None
    try:
        given = Path(given).expanduser().read_bytes() if isinstance(given, (str, Path)) else given
        given = unpickled(given) if isinstance(given, bytes) else given
    except Exception as error:
        raise QuickrollError(
            f"Cannot read the VecNormalize statistics: {describe(error)}. Name their file with --policy.vec_normalize."
        ) from None
    if not hasattr(type(given), "normalize_obs"):
        raise QuickrollError(f"--policy.vec_normalize must be a VecNormalize, and is a {type(given).__name__}.")
    return given


# By the full name of a base class, so that no package is imported to find out.
KNOWN: dict[str, type[Known]] = {
    "stable_baselines3.common.base_class.BaseAlgorithm": StableBaselines,
    "stable_baselines3.common.policies.BasePolicy": StableBaselines,
}


ARGUMENTS = {name for wrapper in KNOWN.values() for name in list(inspect.signature(wrapper).parameters)[1:]}


def wrapper_for(thing: Any) -> type[Known] | None:
    names = (f"{base.__module__}.{base.__qualname__}" for base in type(thing).__mro__)
    return next((KNOWN[name] for name in names if name in KNOWN), None)
