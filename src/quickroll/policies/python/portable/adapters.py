"""Reads how a policy is called and reset: as is known, as the user declares, or in the only way that there is."""

from __future__ import annotations

import ast
import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from numbers import Integral
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.policy import Policy
from quickroll.policies.python.portable.known import NONE, Known

CALL = "__call__"
METHODS = ("act", "infer", "select_action", "get_action", "predict", "step")
TASK_ARGUMENTS = ("task", "prompt", "instruction", "task_description")
# Methods with these names are never called unasked. They only show that there is a choice to make.
MAY_ACT = re.compile(r"(select|get|predict|sample|compute|choose|generate|infer)_(\w+_)?actions?(_chunk)?|inference")
MAY_RESET = re.compile(
    r"(\w+_)?(reset|restart)(?!_parameters)(_\w+)?|(\w+_)?episode_(start|begin)|(start|begin|new|init)_episode"
)
MAY_BE_FED_BACK = re.compile(r"(\w+_)?(states?|hidden|carry|memory|hxs?|h)")
WHAT_IS_A_POLICY = (
    "Give a function from an observation to actions, a subclass of quickroll.Policy, a LeRobot policy with its "
    f"processors, or an object with one of these methods: {', '.join(METHODS)}. --policy.method names any other."
)
OR_NO_RESET = f"If it needs no reset between episodes, pass --policy.reset={NONE}."


class TaskInfo(str):
    """A task's instruction, with attributes. It is a string because people use the word "task" for both."""

    suite: str
    name: str
    id: int
    max_steps: int

    @property
    def text(self) -> str:
        return str(self)


def require_policy(thing: Any, declared: Mapping[str, Any]) -> Any:
    kind = thing if inspect.isclass(thing) else type(thing)
    is_callable = any(CALL in vars(base) for base in kind.__mro__)
    if not (is_callable or "method" in declared or any(hasattr(thing, name) for name in METHODS)):
        what = "The class" if inspect.isclass(thing) else "An object of type"
        raise QuickrollError(f"{what} {kind.__name__} is not a policy. {WHAT_IS_A_POLICY}")
    return thing


class PolicyAdapter:
    """The call, the reset and the settings of a function, a `quickroll.Policy`, or any other object that acts.

    `authors_method` is the method that the benchmark's own loop calls, as `method(raw observation, goal)`.
    """

    def __init__(self, thing: Any, declared: Mapping[str, Any], authors_method: str = "") -> None:
        unwrapped = thing.func if isinstance(thing, partial) else thing
        self.owner = unwrapped.__self__ if inspect.ismethod(unwrapped) else unwrapped
        goal = _goal_argument(getattr(thing, authors_method, None)) if authors_method else None
        is_ours = isinstance(thing, Policy) or (_is_method(thing, "act") and _required(thing.act)[1:] == ["memories"])
        method = declared.get("method") or ("act" if is_ours else authors_method if goal else _only_method(thing))
        self.function = thing if method == CALL else _method(thing, method, "--policy.method")
        goal = goal if method == authors_method else None
        self.takes_batches = is_ours and method == "act"
        self.is_raw = declared.get("observations", "raw" if goal or isinstance(thing, Known) else "") == "raw"
        name = getattr(unwrapped, "__name__", type(unwrapped).__name__) if method == CALL else method
        self._task_arguments = [goal] if goal else [] if self.takes_batches else _task_arguments(self.function, name)
        arguments = ["observations, memories" if self.takes_batches else "observation", *self._task_arguments]
        self.call = thing.call if isinstance(thing, Known) else f"{name}({', '.join(arguments)})"

        # Any other object may have attributes of these names for its own purposes.
        settings = thing if self.takes_batches else Policy
        cameras, history = getattr(settings, "cameras", None), getattr(settings, "history", None)
        self.cameras = None if cameras is None else [cameras] if isinstance(cameras, str) else list(map(str, cameras))
        self.batch_size = getattr(settings, "batch_size", 1)
        if history is not None and (isinstance(history, bool) or not isinstance(history, Integral)):
            raise QuickrollError(
                f"A Policy's history is a number of steps, and this one is a {type(history).__name__}. "
                "If the attribute is for your own use, give it another name."
            )
        self.history = None if history is None else int(history)
        self._start = getattr(thing, "start", None) if self.takes_batches else None
        has_own_start = self._start is not None and getattr(self._start, "__func__", None) is not Policy.start

        told, is_stateless = declared.get("reset"), declared.get("stateless", False)
        self.reset_name = ""
        self.reset: Callable[..., Any] | None = None
        if told is None and not is_stateless:
            self.reset_name = _only_reset(self.owner, has_own_start)
        elif told not in (None, NONE):
            self.reset_name = told if isinstance(told, str) else getattr(told, "__name__", "reset")
        if self.reset_name:
            self.reset = told if callable(told) else _reset_named(self.owner, self.reset_name)
            _require_callable_reset(self.reset, self.reset_name)
        is_vouched_for = thing.is_exact if isinstance(thing, Known) else isinstance(thing, Policy)
        self.one_at_a_time = bool(self.reset) or not (is_vouched_for or is_stateless)
        # Whether it is taken to remember nothing, with nobody's word for that.
        starts_itself = has_own_start and not is_stateless and not isinstance(thing, Known)
        self.is_watched = not (self.reset or told or is_vouched_for or starts_itself)
        self.shares_start = has_own_start and not (self.one_at_a_time or told or isinstance(thing, Known))
        unset = [name for name, one in list(_parameters(self.function).items())[1:] if one.default is None]
        self._fed_back = [] if is_stateless else list(filter(MAY_BE_FED_BACK.fullmatch, unset))

    def start(self, seed: int, task: TaskInfo) -> Any:
        """Begin an episode, and return its memory."""
        if self.reset:
            known = {"seed": seed, **dict.fromkeys(TASK_ARGUMENTS, task)}
            result = self.reset(**{name: known[name] for name in _parameters(self.reset) if name in known})
            if inspect.iscoroutine(result) or inspect.isgenerator(result):
                result.close()
                raise QuickrollError(
                    f"The policy's reset is async or yields, so a call of {self.reset_name} does nothing. Write an "
                    "ordinary method that runs it, and name that with --policy.reset."
                )
        if not self._start:
            return {}
        return self._start(seed, **{name: task for name in _parameters(self._start) if name in TASK_ARGUMENTS})

    def act(self, observations: Sequence[Any], memories: Sequence[Any], task: TaskInfo) -> Any:
        """`task` is that of the first observation."""
        if self.takes_batches:
            return self.function(observations, memories)
        answer = self.function(observations[0], **dict.fromkeys(self._task_arguments, task))
        if self._fed_back and isinstance(answer, (tuple, Mapping)):
            parts = answer.values() if isinstance(answer, Mapping) else answer
            if sum(part is not None for part in parts) > 1:
                raise QuickrollError(
                    f"The policy takes `{self._fed_back[0]}` and returns more than actions, so it may expect its "
                    "memory back in the next call, and quickroll passes none. Wrap it in an object that keeps that "
                    "memory and has a reset(). If it needs nothing back, pass --policy.stateless=true."
                )
        return answer

    def networks(self) -> list[Any]:
        """The policy, if it is a PyTorch module, and those of its attributes that are."""
        return list(filter(_is_network, [self.owner, *getattr(self.owner, "__dict__", {}).values()]))


def _only_method(thing: Any) -> str:
    # Every PyTorch module has a `__call__`, but it only works if the module defines `forward`.
    has_forward = getattr(getattr(thing, "forward", None), "__name__", "") != "_forward_unimplemented"
    names = [CALL] if callable(thing) and has_forward else []
    rivals = [*METHODS, *(filter(MAY_ACT.fullmatch, dir(type(thing))) if names else ())]
    names += [name for name in dict.fromkeys(rivals) if _is_method(thing, name)]
    if not names:
        raise QuickrollError(f"An object of type {type(thing).__name__} is not a policy. {WHAT_IS_A_POLICY}")
    bodies = [getattr(thing, "forward" if name == CALL and _is_network(thing) else name) for name in names]
    if any(body != bodies[0] for body in bodies):
        choices = " or ".join(f"--policy.method={name}" for name in names)
        forward = f" {CALL} runs its forward()." if CALL in names and _is_network(thing) else ""
        raise QuickrollError(
            f"{type(thing).__name__} has the methods {' and '.join(names)}. Which is meant to choose the actions? "
            f"Pass {choices}.{forward}"
        )
    return names[0]


def _only_reset(owner: Any, has_own_start: bool) -> str:
    """Return "reset" or nothing, and refuse if another method may be the one that starts an episode."""
    listed = sorted({"reset", *dir(owner)})  # A wrapper may pass it on through `__getattr__`.
    names = [name for name in listed if MAY_RESET.fullmatch(name) and name[0] != "_" and _is_method(owner, name)]
    if has_own_start:
        return "reset" if "reset" in names and not _lacking(owner.reset) else ""
    names = [name for name in names if name == "reset" or "episode" in name] if "reset" in names else names
    if names not in ([], ["reset"]):
        choices = " or ".join(f"--policy.reset={name}" for name in names)
        raise QuickrollError(
            f"The policy has {' and '.join(f'{name}()' for name in names)}, and quickroll does not know what to call "
            f"before each episode. Pass {choices}. {OR_NO_RESET}"
        )
    return "".join(names)


def _reset_named(owner: Any, text: str) -> Callable[..., Any]:
    """Read `NAME`, `PART.NAME`, or either with literal arguments, as in `reset([0])`."""
    name, bracket, _ = text.partition("(")
    method: Callable[..., Any] = _method(owner, name.strip(), "--policy.reset")
    if not bracket:
        return method
    try:
        call: Any = ast.parse(text, mode="eval").body
        named = {one.arg: ast.literal_eval(one.value) for one in call.keywords}
        positional = list(map(ast.literal_eval, call.args))
        signature = inspect.signature(method)
        given = signature.bind_partial(*positional, **named).arguments
    except (SyntaxError, ValueError, TypeError, AttributeError) as error:
        raise QuickrollError(
            f"Cannot read --policy.reset='{text[:80]}': {error}. Write a name, or a call with plain values, such as "
            "'reset([0])'."
        ) from None

    def reset(**known: Any) -> Any:
        return method(*positional, **named, **known)

    left = [one for key, one in signature.parameters.items() if key not in given]
    reset.__signature__ = signature.replace(parameters=left)  # type: ignore[attr-defined]
    return reset


def _require_callable_reset(reset: Callable[..., Any], name: str) -> None:
    if lacking := _lacking(reset):
        name = name.partition("(")[0]
        raise QuickrollError(
            f"The policy's {name}() needs {', '.join(lacking)}, which quickroll cannot supply. Give the values, as in "
            f"--policy.reset='{name}({lacking[0]}=[0])', or name another method with --policy.reset. {OR_NO_RESET}"
        )


def _lacking(reset: Callable[..., Any]) -> list[str]:
    return [name for name in _required(reset) if name not in ("seed", *TASK_ARGUMENTS)]


def _method(thing: Any, name: str, flag: str) -> Any:
    """A dotted name among an object's attributes, or among what a function closes over and its module holds."""
    first, *rest = name.split(".")
    scope = {**thing.__globals__, **inspect.getclosurevars(thing).nonlocals} if inspect.isfunction(thing) else {}
    found = reduce(lambda part, key: getattr(part, key, None), rest, getattr(thing, first, scope.get(first)))
    if not callable(found):
        raise QuickrollError(f"The policy has no method '{name[:80]}'. Check the name in {flag}.")
    return found


def _task_arguments(function: Callable[..., Any], name: str) -> list[str]:
    """The arguments that get the instruction. Any other that has no default is refused."""
    others = list(_parameters(function).values())[1:]
    lacking = [one.name for one in others if one.default is one.empty and one.name not in TASK_ARGUMENTS]
    if lacking:
        raise QuickrollError(
            f"The policy's {name}() needs {', '.join(lacking)} beside the observation, which quickroll cannot supply. "
            "An argument named task gets the instruction. For batches or a memory of each episode, subclass "
            "quickroll.Policy. If another method chooses the actions, name it with --policy.method."
        )
    unset = [one.name for one in others if any(one.default is blank for blank in (one.empty, None, ""))]
    return [name for name in unset if name in TASK_ARGUMENTS]


def _goal_argument(method: Any) -> str | None:
    """The second argument of a method that was written for the authors' loop, and not for quickroll's names."""
    for one in list(_parameters(method).values())[1:2] if callable(method) else ():
        if one.name == "goal" or (one.default is one.empty and one.name not in TASK_ARGUMENTS):
            return one.name
    return None


def _is_method(thing: Any, name: str) -> bool:
    """A layer is none, although it can be called and may be named `act`."""
    try:
        found = getattr(thing, name)
    except Exception:  # A property may fail until the first reset.
        return False
    return callable(found) and not _is_network(found)


def _is_network(thing: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.nn.Module)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        parameters = inspect.signature(function.forward if _is_network(function) else function).parameters  # type: ignore[attr-defined]
    except (TypeError, ValueError):  # A function that is written in C may have no signature.
        return {}
    return {name: one for name, one in parameters.items() if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}


def _required(function: Callable[..., Any]) -> list[str]:
    return [name for name, one in _parameters(function).items() if one.default is one.empty]
