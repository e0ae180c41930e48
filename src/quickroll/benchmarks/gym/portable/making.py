"""Making an environment of Gymnasium or of the older gym, from an id or from the user's own function."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import os
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from quickroll.core.errors import QuickrollError, unknown
from quickroll.core.patching import patched
from quickroll.process.portable.entries import Entry, imported

LIBRARIES = ("gymnasium", "gym")


def make(name: str, maker: Any, arguments: dict[str, Any], folder: str, specs: dict[str, Any]) -> Any:
    """`maker` is a function, or an entry's fields, or None for the id `name`. `specs` has ids of the user's script."""
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("MUJOCO_GL", "egl")
    if maker is None:
        env = _from_id(name, arguments, folder, specs)
    else:
        with contextlib.nullcontext(maker) if callable(maker) else imported(Entry(*maker)) as function:
            if not callable(function):
                raise QuickrollError("--env.entry must name a function that makes an environment, or a Benchmark.")
            env = function(**arguments)
    if not all(hasattr(env, part) for part in ("reset", "step", "action_space")):
        raise QuickrollError(
            f"The function returned a {type(env).__name__}, and not an environment with reset, step and action_space."
        )
    if any(kind.__name__ == "VectorEnv" for kind in type(env).__mro__):
        raise QuickrollError("The function returned a vector environment. Return a single one: quickroll runs many.")
    return env


def _from_id(text: str, arguments: dict[str, Any], folder: str, specs: dict[str, Any]) -> Any:
    module, _, name = (part.strip() for part in text.rpartition(":"))
    if module:
        sys.path += [folder] * (folder not in sys.path)
        with patched(sys, argv=[module]):
            importlib.import_module(module)
    known: dict[str, Any] = {}
    for library in map(importlib.import_module, filter(importlib.util.find_spec, LIBRARIES)):
        registry = library.envs.registry
        if name in specs and name not in registry:
            registry[name] = specs[name]
        known.update(getattr(registry, "env_specs", registry))
        if name in known:
            return _made(library, name, known[name], arguments)
    advice = f"If a package registers it, write --env.task=PACKAGE:{name}."
    raise unknown("Gymnasium id", name, known, advice if known else "Install gymnasium in the simulator's Python.")


def _made(library: Any, name: str, spec: Any, arguments: dict[str, Any]) -> Any:
    """With a render mode for videos, where the environment has one."""
    creator = spec.entry_point
    creator = (
        library.envs.registration.load_env_creator(creator)
        if isinstance(creator, str) and hasattr(library.envs.registration, "load_env_creator")
        else creator
    )
    can_draw = (
        "rgb_array" in getattr(creator, "metadata", {}).get("render_modes", ()) and library.__name__ == "gymnasium"
    )
    return library.make(name, **{"render_mode": "rgb_array", **arguments} if can_draw else arguments)


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the environment itself."""
    while env is not None:
        yield env
        env = getattr(env, "__dict__", {}).get("env")


def attribute(env: Any, *names: str) -> Any:
    """The first of these that any layer has, or None."""
    values = (getattr(layer, name, None) for name in names for layer in reversed(list(layers(env))))
    return next((value for value in values if value is not None), None)


def seed_everything(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def reset(env: Any, seed: int) -> tuple[Any, dict[str, Any]]:
    """The older gym takes its seed apart, and returns no info."""
    seed_everything(seed)
    takes = [inspect.signature(layer.reset).parameters for layer in layers(env)]
    if (any("seed" in names for names in takes) and not _is_of_old_gym(env)) or "seed" in takes[-1]:
        result = env.reset(seed=seed)
    else:
        if callable(getattr(env, "seed", None)):
            env.seed(seed)
        result = env.reset()
    has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
    return result if has_info else (result, {})


def _is_of_old_gym(env: Any) -> bool:
    """Its wrappers take a seed even where the environment inside does not."""
    return any(kind.__module__.startswith("gym.") for kind in type(env).__mro__)
