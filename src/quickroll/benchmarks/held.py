"""A simulator whose own code runs either in the worker or in another Python, which `--env.python` names.

That code lives in the benchmark's `portable` folder, and its methods take and return plain data.
"""

import contextlib
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, cast

from quickroll.core.errors import CallError, LostError, ProcessLostError
from quickroll.core.experiment import installed_versions
from quickroll.core.records import Array, Observation, Step, Task
from quickroll.core.simulation import Simulator
from quickroll.process.children import tree_cpu_seconds
from quickroll.process.guest import Guest, guest_command, guest_versions

PYTHON_FLAG = "--env.python"

_guests: dict[str, Guest] = {}  # A guest outlives its scenes, so that its imports are paid for once.


class Held:
    """The object that `factory`, written as `module:name`, makes. A guest holds one such object at a time."""

    def __init__(self, python: str | None, factory: str, /, **arguments: Any) -> None:
        self._python = python
        if not python:
            self._object = pkgutil.resolve_name(factory)(**arguments)
            return
        if python not in _guests or not _guests[python].close.alive:
            _guests[python] = Guest(guest_command(python, PYTHON_FLAG))
        self._guest = _guests[python]
        try:
            self._guest.hold(factory, **arguments)
        except ProcessLostError as error:
            raise LostError(str(error)) from None

    def call(self, method: str, /, **arguments: Any) -> Any:
        if not self._python:
            return getattr(self._object, method)(**arguments)
        try:
            return self._guest.call(method, **arguments)
        except ProcessLostError as error:  # It costs the episode one attempt, as a worker's death does.
            raise LostError(str(error)) from None

    def close(self) -> None:
        if not self._python or self._guest.close.alive:
            with contextlib.suppress(CallError):
                self.call("close")


class _Proxy:
    """Has the methods of a class whose instance a guest holds."""

    def __init__(self, held: Held, kind: type) -> None:
        self.close = held.close
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_") and name != "close":
                setattr(self, name, partial(self._call, held, name, list(inspect.signature(method).parameters)[1:]))

    @staticmethod
    def _call(held: Held, name: str, parameters: list[str], /, *given: Any, **named: Any) -> Any:
        return held.call(name, **dict(zip(parameters, given, strict=False)), **named)


def hold[**P, T](python: str | None, kind: Callable[P, T], /, *given: P.args, **named: P.kwargs) -> T:
    """Make an object of a portable class, here or in another Python. Only its public methods can be used."""
    if not python:
        return kind(*given, **named)
    arguments = inspect.signature(kind).bind(*given, **named).arguments
    return cast(T, _Proxy(Held(python, f"{kind.__module__}:{kind.__name__}", **arguments), cast(type, kind)))


class HeldSimulator(Simulator):
    """Forwards each call to a held object with methods of the same names.

    Its `reset` returns "cameras", "low", "high" and "fps", and may add "sensors" and "prompt". Its `step` returns
    "reward", "success" and "done", and may add "measures" and "prompt", so that a step is one round trip.
    """

    def __init__(self, held: Held) -> None:
        self._held = held
        self._latest: Mapping[str, Any] = {}

    def reset(self, index: int, seed: int) -> None:
        said = self._latest = self._held.call("reset", index=index, seed=seed)
        self.cameras = {key: tuple(shape) for key, shape in said["cameras"].items()}
        self.sensors = {key: tuple(shape) for key, shape in said.get("sensors", {}).items()}
        self.action_bounds, self.fps = (said["low"], said["high"]), said["fps"]

    def step(self, action: Array) -> Step:
        said = self._latest = self._held.call("step", action=action)
        return Step(float(said["reward"]), bool(said["success"]), bool(said["done"]))

    def state(self) -> Observation:
        return dict(self._held.call("state"))

    def sensor_shapes(self) -> Mapping[str, tuple[int, ...]]:
        return self.sensors

    def render(self, camera: str) -> Array:
        frame: Array = self._held.call("render", camera=camera)
        return frame

    def measures(self) -> dict[str, float]:
        return dict(self._latest.get("measures", {}))

    def prompt(self) -> str | None:
        return self._latest.get("prompt")

    def expert_action(self) -> Array:
        action: Array = self._held.call("expert_action")
        return action

    def vary(self, task: Task) -> None:
        self._held.call("vary", task=asdict(task))

    def close(self) -> None:
        self._held.close()


def versions_in(python: str | None, packages: Iterable[str]) -> dict[str, str]:
    """The versions of those `packages` that the simulator's Python has."""
    if not python:
        return installed_versions(packages)
    return guest_versions(guest_command(python, PYTHON_FLAG), list(packages))


def guests_cpu_seconds() -> float:
    """The CPU time of this process's simulators in other Pythons."""
    return sum(tree_cpu_seconds(guest.pid) for guest in _guests.values())
