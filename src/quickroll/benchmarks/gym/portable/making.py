"""Making an environment of Gymnasium or of the older gym, from an id or from the user's own function."""

from __future__ import annotations

import contextlib
import copy
import importlib
import importlib.util
import os
import sys
from typing import Any, ContextManager, TypedDict

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.process.portable.entries import Entry, imported
from quickroll.process.portable.patching import patched

LIBRARIES = ("gymnasium", "gym")


class Recipe(TypedDict):
    name: str
    maker: Any  # A function, or an entry's fields, or None for the id `name`.
    arguments: dict[str, Any]
    folder: str
    specs: dict[str, Any]  # The ids that the user's script has registered.


def loaded(function: Any) -> ContextManager[Any]:
    """A function, or the one that an entry's fields name."""
    return contextlib.nullcontext(function) if callable(function) else imported(Entry(*function))


def make(recipe: Recipe, draws: bool) -> Any:
    """With `draws`, an id gets a render mode if it has one."""
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        os.environ.setdefault("MUJOCO_GL", "egl")
    arguments = copy.deepcopy(recipe["arguments"])  # An environment may change what it is given.
    if recipe["maker"] is None:
        env = _from_id(recipe, arguments, draws)
    else:
        with loaded(recipe["maker"]) as function:
            if not callable(function):
                raise QuickrollError("--env.entry must name a function that makes an environment, or a Benchmark.")
            env = function(**arguments)
    has_actions = hasattr(env, "action_space") or hasattr(env, "action_spec")
    if not (hasattr(env, "reset") and hasattr(env, "step") and has_actions):
        raise QuickrollError(
            f"The function returned a {type(env).__name__}, and not an environment with reset, step and action_space."
        )
    if any(kind.__name__ in ("VectorEnv", "VecEnv") for kind in type(env).__mro__):
        raise QuickrollError("The function returned a vector environment. Return a single one: quickroll runs many.")
    return env


def _from_id(recipe: Recipe, arguments: dict[str, Any], draws: bool) -> Any:
    module, _, name = (part.strip() for part in recipe["name"].rpartition(":"))
    specs = recipe["specs"]
    if module:
        if recipe["folder"] not in sys.path:
            sys.path.append(recipe["folder"])
        with patched(sys, argv=[module]):
            importlib.import_module(module)
    known: dict[str, Any] = {}
    for library in map(importlib.import_module, filter(importlib.util.find_spec, LIBRARIES)):
        registry = library.envs.registry
        if name in specs and name not in registry:
            registry[name] = specs[name]
        known.update(getattr(registry, "env_specs", registry))
        if name in known:
            mode = {"render_mode": "rgb_array"} if draws and _can_draw(library, known[name]) else {}
            return library.make(name, **{**mode, **arguments})
    advice = f"If a package registers it, write --env.task=PACKAGE:{name}."
    raise unknown("Gymnasium id", name, known, advice if known else "Install gymnasium in the simulator's Python.")


def _can_draw(library: Any, spec: Any) -> bool:
    if library.__name__ != "gymnasium":
        return False
    creator = spec.entry_point
    creator = library.envs.registration.load_env_creator(creator) if isinstance(creator, str) else creator
    is_metaworld = spec.id == "Meta-World/MT1"  # Its entry point is a function, which has no metadata.
    return is_metaworld or "rgb_array" in (getattr(creator, "metadata", None) or {}).get("render_modes", ())
