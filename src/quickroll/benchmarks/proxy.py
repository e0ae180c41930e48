"""A simulator whose own code runs either in the worker or in another Python, which `--env.python` names.

That code lives in the benchmark's `portable` folder, and its methods take and return plain data.
"""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from quickroll.interfaces.errors import LostError
from quickroll.interfaces.records import Array, Observation, Step
from quickroll.interfaces.simulation import Benchmark, Simulator, installed_versions
from quickroll.process.guest import Guest, guest_command, guest_versions
from quickroll.process.hardware import tree_cpu_seconds

PYTHON_FLAG = "--env.python"

_guests: dict[str, Guest] = {}  # A guest outlives its scenes, so that its imports are paid for once.


@dataclass(frozen=True)
class GuestBenchmark(Benchmark):
    """A benchmark whose `packages` may be those of another Python.

    Attributes:
        python: The Python that has the simulator, as a path or a command. By default it is this one.
    """

    python: str | None = None

    def versions(self) -> dict[str, str]:
        return versions_in(self.python, self.packages)


def hold[**P, T](python: str | None, kind: Callable[P, T], /, *given: P.args, **named: P.kwargs) -> T:
    """Make an object of a portable class, here or in another Python, which holds one such object at a time.

    Only its methods can be used. A guest's death costs the episode one attempt, as a worker's does.
    """
    if not python:
        return kind(*given, **named)
    if python not in _guests or _guests[python].child.is_closed:
        _guests[python] = Guest(guest_command(python, PYTHON_FLAG), lost=LostError)
    return _guests[python].hold(kind, *given, **named)


class PortableSimulator(Protocol):
    def reset(self, index: int, seed: int) -> Mapping[str, Any]:
        """Returns "cameras", "low", "high" and "fps", and may add "sensors" and "prompt"."""

    def step(self, action: Any) -> Mapping[str, Any]:
        """Returns "reward", "success" and "done", and may add "measures" and "prompt", to save round trips."""

    def state(self) -> Mapping[str, Any]: ...

    def render(self, camera: str) -> Any: ...

    def expert_action(self) -> Any: ...

    def close(self) -> None: ...


class ProxySimulator[T: PortableSimulator](Simulator):
    """Forwards each call to the object that `hold` has made."""

    def __init__(self, held: T) -> None:
        self._held = held
        self._latest: Mapping[str, Any] = {}

    def reset(self, index: int, seed: int) -> None:
        said = self._latest = self._held.reset(index, seed)
        self.cameras = {key: tuple(shape) for key, shape in said["cameras"].items()}
        self.sensors = {key: tuple(shape) for key, shape in said.get("sensors", {}).items()}
        self.action_bounds, self.fps = (said["low"], said["high"]), said["fps"]

    def step(self, action: Array) -> Step:
        said = self._latest = self._held.step(action)
        return Step(float(said["reward"]), bool(said["success"]), bool(said["done"]))

    def state(self) -> Observation:
        return dict(self._held.state())

    def sensor_shapes(self) -> Mapping[str, tuple[int, ...]]:
        return self.sensors

    def render(self, camera: str) -> Array:
        frame: Array = self._held.render(camera)
        return frame

    def measures(self) -> dict[str, float]:
        return dict(self._latest.get("measures", {}))

    def prompt(self) -> str | None:
        return self._latest.get("prompt")

    def expert_action(self) -> Array:
        action: Array = self._held.expert_action()
        return action

    def close(self) -> None:
        self._held.close()


def python_command(python: str | None) -> list[str]:
    """For a probe that needs a process of its own, even if the simulator is in this Python."""
    return guest_command(python or sys.executable, PYTHON_FLAG)


def versions_in(python: str | None, packages: Iterable[str]) -> dict[str, str]:
    """The versions of those `packages` that the simulator's Python has."""
    if not python:
        return installed_versions(packages)
    return guest_versions(guest_command(python, PYTHON_FLAG), list(packages))


def guests_cpu_seconds() -> float:
    """The CPU time of this process's simulators in other Pythons."""
    return sum(tree_cpu_seconds(guest.child.pid) for guest in _guests.values())
