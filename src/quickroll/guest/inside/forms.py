"""The forms in which people write a policy, each brought to that of `quickroll.Policy`."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from quickroll.core.errors import QuickrollError
from quickroll.core.user_policy import Policy

METHODS = ("act", "infer", "select_action", "get_action", "predict", "step")
NAMES_OF_THE_PROMPT = ("prompt", "instruction", "task_description")
WHAT_IS_A_POLICY = (
    "Give a function from an observation to actions, an object with such a method, a subclass of quickroll.Policy, "
    "or a LeRobot policy with its processors."
)


class TaskInfo(NamedTuple):
    """What a policy is told of its task."""

    name: str
    group: str
    id: int
    text: str
    max_steps: int

    @property
    def suite(self) -> str:
        return self.group


def require_policy(thing: Any) -> Any:
    kind = thing if inspect.isclass(thing) else type(thing)
    if not (any("__call__" in vars(base) for base in kind.__mro__) or any(hasattr(kind, name) for name in METHODS)):
        what = "The class" if inspect.isclass(thing) else "An object of type"
        raise QuickrollError(f"{what} {kind.__name__} is not a policy. {WHAT_IS_A_POLICY}")
    return thing


class Form:
    """A policy object's methods and settings, whichever way it was written."""

    def __init__(self, thing: Any) -> None:
        methods = [getattr(thing, name) for name in METHODS if callable(getattr(thing, name, None))]
        is_function = _is_callable(thing) and not isinstance(thing, Policy)
        function = thing if is_function or not methods else methods[0]
        self._function: Callable[..., Any] = function
        self._takes_batches = isinstance(thing, Policy) or (
            function is not thing
            and function.__name__ == "act"
            and len(_required(function)) == 2
            and "task" not in _required(function)
        )
        self._takes_task = not self._takes_batches and "task" in _required(function)[1:]
        settings = thing if self._takes_batches else Policy
        self.cameras, self.batch_size = getattr(settings, "cameras", None), getattr(settings, "batch_size", 1)
        history = getattr(settings, "history", None)
        self.history = history if type(history) is int else None  # A policy may have a list of that name for itself.
        unwrapped = getattr(thing, "func", thing)  # A partial's.
        self.owner = unwrapped.__self__ if inspect.ismethod(unwrapped) else unwrapped
        start = getattr(thing, "start", None) if self._takes_batches else None
        self._start = None if getattr(start, "__func__", None) is Policy.start else start
        reset = getattr(self.owner, "reset", None)
        can_reset = callable(reset) and set(_required(reset)) <= {"seed", "task", *NAMES_OF_THE_PROMPT}
        self._reset = reset if can_reset and not self._start else None
        self.cannot_reset = callable(reset) and not can_reset and not self._start

    @property
    def remembers(self) -> bool:
        """Whether it keeps its episode in itself."""
        return self._reset is not None

    def start(self, seed: int, task: TaskInfo) -> Any:
        if self._reset:
            known = {"seed": seed, "task": task, **dict.fromkeys(NAMES_OF_THE_PROMPT, task.text)}
            self._reset(**{name: known[name] for name in _required(self._reset)})
        if not self._start:
            return {}
        return self._start(seed, task=task) if "task" in _required(self._start)[1:] else self._start(seed)

    def act(self, observations: Sequence[dict[str, Any]], memories: Sequence[Any], task: TaskInfo) -> Any:
        """`task` is the first row's."""
        if self._takes_batches:
            return self._function(observations, memories)
        return [self._function(observations[0], task=task) if self._takes_task else self._function(observations[0])]

    def networks(self) -> list[Any]:
        """The PyTorch modules that it is, or holds."""
        torch = sys.modules.get("torch")
        parts = [self.owner, *getattr(self.owner, "__dict__", {}).values()]
        return [part for part in parts if torch and isinstance(part, torch.nn.Module)]


def _is_callable(thing: Any) -> bool:
    """A PyTorch module without a `forward` of its own only seems to be."""
    return callable(thing) and getattr(getattr(thing, "forward", None), "__name__", "") != "_forward_unimplemented"


def _required(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # One that is written in C may have none to show.
        return []
    return [
        one.name
        for one in parameters
        if one.default is one.empty and one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    ]
