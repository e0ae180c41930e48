"""Adapts each way of writing a policy to the methods of `quickroll.Policy`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any

from quickroll.core.errors import QuickrollError
from quickroll.core.user_policy import Policy

METHODS = ("act", "infer", "select_action", "get_action", "predict", "step")
TASK_ARGUMENTS = ("task", "prompt", "instruction", "task_description")
WHAT_IS_A_POLICY = (
    "Give a function from an observation to actions, a subclass of quickroll.Policy, a LeRobot policy with its "
    f"processors, or an object with one of these methods: {', '.join(METHODS)}."
)


class TaskInfo(str):
    """A task's instruction, with attributes. It is a string because people use the word "task" for both."""

    suite: str
    name: str
    id: int
    max_steps: int

    @property
    def text(self) -> str:
        return str(self)


def require_policy(thing: Any) -> Any:
    kind = thing if inspect.isclass(thing) else type(thing)
    if not (any("__call__" in vars(base) for base in kind.__mro__) or any(hasattr(thing, name) for name in METHODS)):
        what = "The class" if inspect.isclass(thing) else "An object of type"
        raise QuickrollError(f"{what} {kind.__name__} is not a policy. {WHAT_IS_A_POLICY}")
    return thing


class Form:
    """The methods and settings of a function, a `quickroll.Policy`, or any other object that acts."""

    def __init__(self, thing: Any) -> None:
        self._takes_batches = _has_policy_methods(thing)
        names = [name for name in METHODS if callable(getattr(thing, name, None))]
        self.method = "act" if self._takes_batches else names[0] if names and not _is_callable(thing) else None
        self._function: Callable[..., Any] = getattr(thing, self.method) if self.method else thing
        self._task_arguments = [name for name in _required(self._function)[1:] if name in TASK_ARGUMENTS]

        # Any other object may have attributes of these names for its own purposes.
        settings = thing if self._takes_batches else Policy
        cameras, history = getattr(settings, "cameras", None), getattr(settings, "history", None)
        self.cameras = None if cameras is None else [cameras] if isinstance(cameras, str) else list(map(str, cameras))
        self.batch_size = getattr(settings, "batch_size", 1)
        self.history = int(history) if isinstance(history, Integral) and not isinstance(history, bool) else None
        self._start = getattr(thing, "start", None) if self._takes_batches else None

        unwrapped = thing.func if isinstance(thing, partial) else thing
        self.owner = unwrapped.__self__ if inspect.ismethod(unwrapped) else unwrapped
        reset = getattr(self.owner, "reset", None)
        can_reset = callable(reset) and set(_required(reset)) <= {"seed", *TASK_ARGUMENTS}
        self._reset = reset if can_reset else None
        has_own_start = self._start is not None and getattr(self._start, "__func__", None) is not Policy.start
        self.cannot_reset = callable(reset) and not can_reset and not has_own_start

    @property
    def remembers(self) -> bool:
        """Whether the object itself holds the state of its episode."""
        return self._reset is not None

    def start(self, seed: int, task: TaskInfo) -> Any:
        """Begin an episode, and return its memory."""
        if self._reset:
            known = {"seed": seed, **dict.fromkeys(TASK_ARGUMENTS, task)}
            self._reset(**{name: known[name] for name in _parameters(self._reset) if name in known})
        if not self._start:
            return {}
        return self._start(seed, **{name: task for name in _parameters(self._start) if name in TASK_ARGUMENTS})

    def act(self, observations: Sequence[dict[str, Any]], memories: Sequence[Any], task: TaskInfo) -> Any:
        """Return one answer for each observation. `task` is that of the first."""
        if self._takes_batches:
            return self._function(observations, memories)
        return [self._function(observations[0], **dict.fromkeys(self._task_arguments, task))]

    def networks(self) -> list[Any]:
        """The policy, if it is a PyTorch module, and those of its attributes that are."""
        torch = sys.modules.get("torch")
        parts = [self.owner, *getattr(self.owner, "__dict__", {}).values()]
        return [part for part in parts if torch and isinstance(part, torch.nn.Module)]


def _has_policy_methods(thing: Any) -> bool:
    """Whether it is a `quickroll.Policy`, or has an `act(observations, memories)` without inheriting from that."""
    if isinstance(thing, Policy):
        return True
    names = _required(thing.act) if callable(getattr(thing, "act", None)) else []
    return len(names) == 2 and (names[1] == "memories" or not (_is_callable(thing) or names[1] in TASK_ARGUMENTS))


def _is_callable(thing: Any) -> bool:
    """Every PyTorch module has a `__call__`, but it only works if the module defines `forward`."""
    return callable(thing) and getattr(getattr(thing, "forward", None), "__name__", "") != "_forward_unimplemented"


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters
    except (TypeError, ValueError):  # A function that is written in C may have no signature.
        return {}
    return {name: one for name, one in parameters.items() if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def _required(function: Callable[..., Any]) -> list[str]:
    return [name for name, one in _parameters(function).items() if one.default is one.empty]
