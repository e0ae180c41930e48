"""The classes of policy whose packages' conventions quickroll knows. Each has a test against the real package."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any

import numpy as np

from quickroll.core.errors import QuickrollError, describe
from quickroll.core.user_policy import Policy
from quickroll.policies.python.portable.old_gym import unpickled

NONE = "none"  # As a flag's value: the user says that there is none.


class Known(Policy):
    """Wraps a package's model. It gets the environment's own observation, and its arguments are `--policy.*` flags."""

    call: str  # In words.
    notes: list[str]
    is_exact: bool  # No part of the model is the user's own code, which might remember.
    draws = True  # Whether it may draw from a global generator.

    def require_fit(self, observation: Any, action_size: int) -> None:
        """Refuse an environment that the model was not made for."""


class StableBaselines(Known):
    """Calls `predict` as Stable-Baselines3's `evaluate_policy` does."""

    def __init__(self, model: Any, vec_normalize: Any = None, deterministic: bool = True) -> None:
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
        packages = {type(part).__module__.partition(".")[0] for part in (model, *self.network.modules())}
        self.is_exact = packages <= {"stable_baselines3", "sb3_contrib", "torch"}
        self.draws = not (self.is_exact and deterministic)

    def require_fit(self, observation: Any, action_size: int) -> None:
        try:
            self.network.obs_to_tensor(self._normalised(observation))
        except (ValueError, KeyError, IndexError, TypeError, AssertionError) as error:
            raise QuickrollError(
                f"The model takes observations of {str(self.model.observation_space)[:300]}, and the environment's do "
                f"not fit that or the VecNormalize statistics: {error}\nGive the environment the wrappers that it was "
                "trained with, in a function that --env.entry names."
            ) from None
        if np.prod(self.model.action_space.shape) != action_size:
            raise QuickrollError(
                f"The model's actions are {self.model.action_space}, and the environment takes {action_size} values. "
                "Name the environment that it was trained on."
            )

    def start(self, seed: int) -> dict[str, Any]:
        return {"state": None, "episode_start": np.ones(1, bool)}

    def act(self, observations: Any, memories: Any) -> list[Any]:
        (observation,), (memory,) = observations, memories
        action, state = self.model.predict(self._normalised(observation), **memory, deterministic=self._deterministic)
        memory.update(state=state, episode_start=np.zeros(1, bool))
        return [action]

    def _normalised(self, observation: Any) -> Any:
        """A vector environment holds each observation in the type of its space."""
        space = self.model.observation_space
        if hasattr(space, "spaces"):
            observation = {key: np.asarray(observation[key], part.dtype) for key, part in space.spaces.items()}
        else:
            observation = np.asarray(observation, space.dtype)
        return observation if self._statistics is None else self._statistics.normalize_obs(observation)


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
