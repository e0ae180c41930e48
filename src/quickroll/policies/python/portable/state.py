"""A picture of all that a policy can reach and change, which shows whether it remembers."""

from __future__ import annotations

import contextlib
import dis
import gc
import inspect
import itertools
import math
import operator
import sys
import sysconfig
import zlib
from collections import deque
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from quickroll.interfaces.spaces import as_array

MOST_OBJECTS = 50_000
MOST_ITEMS = 500  # Read at each end of a container.
MOST_VALUES = 2**18  # Read of an array, at even steps.
MOST_WEIGHTS = 2**12  # Of a parameter that is read. All the weights are too many to read for each episode.
PLAIN = (type(None), bool, int, str, bytes, range)
# What these change in themselves is no memory of an episode: logs, locks, caches and streams of random numbers.
NO_MEMORY = (
    *("_io.", "threading.", "logging.", "pathlib.", "random.", "socket.", "ssl.", "tqdm.", "typing."),
    *("numpy.random.", "torch.distributions.", "gymnasium.spaces.", "gym.spaces.", "quickroll.api."),
    "stable_baselines3.common.distributions.",
)
# Code that uses only these packages, and none of these names, computes and does nothing else.
ONLY_COMPUTE = {
    *("_abc", "abc", "builtins", "collections", "copy", "dataclasses", "enum", "functools", "itertools", "math"),
    *("numpy", "operator", "quickroll", "random", "scipy", "torch", "typing"),
}
REACH_OUT = {"open", "print", "input", "breakpoint", "eval", "exec", "__import__", "load", "save", "tofile", "cuda"}
SMALL = 2**20  # Values in all. A larger model spreads itself over the cores.
LIBRARIES = sysconfig.get_path("stdlib")


class State:
    """It follows attributes, items, closures, default arguments, and the globals that the policy's own code names."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.roots = roots
        self.kept: dict[str, Any] = {}  # What caches and imports inside functions hold. They fill as the policy runs.
        self._packages = {str(getattr(root, "__module__", "")).partition(".")[0] for root in roots.values()}
        self._packages -= {"functools", "torch"}
        self._values: dict[str, Any] = {}
        self._arrays = 0
        # Whether it is small, and shares nothing outside its process, so that copies of it can run side by side.
        self.is_self_contained = True
        waiting, seen = deque(roots.items()), {}
        while waiting and len(self._values) < MOST_OBJECTS:
            name, thing = waiting.popleft()
            self._values[name] = _value(thing)
            if type(thing) not in (*PLAIN, float) and id(thing) not in seen:
                seen[id(thing)] = thing  # Kept alive, so that no other object gets its id.
                with contextlib.suppress(Exception):  # A proxy may refuse to be looked into.
                    waiting.extend(self._parts(name, thing))
                self.is_self_contained = self.is_self_contained and self._only_computes(thing)
        self.is_self_contained &= not waiting

    def _only_computes(self, thing: Any) -> bool:
        """Copies of a generator would all draw the same numbers."""
        kind = type(thing)
        if kind is np.ndarray or _is_tensor(thing):
            self._arrays += math.prod(thing.shape)
            return self._arrays <= SMALL and str(getattr(thing, "device", "cpu")) == "cpu"
        if kind is FunctionType and self._is_own(thing.__globals__):
            return not _imports(thing) and all(REACH_OUT.isdisjoint(one.co_names) for one in _codes_in(thing.__code__))
        if kind is ModuleType:
            return self._is_own(vars(thing)) or thing.__name__.partition(".")[0] in ONLY_COMPUTE
        if kind.__module__.startswith(("random", "numpy.random")) or kind.__name__ in ("Generator", "memmap"):
            return False
        home = thing if isinstance(thing, (type, FunctionType)) else kind
        return str(home.__module__).partition(".")[0] in ONLY_COMPUTE or self._is_own_class(home)

    def change(self) -> str | None:
        """The name of something that differs by now."""
        now, then = State(self.roots)._values, self._values
        return next((name for name in (*now, *then) if now.get(name) != then.get(name)), None)

    def _parts(self, name: str, thing: Any) -> Iterator[tuple[str, Any]]:
        kind = type(thing)
        if f"{kind.__module__}.".startswith(NO_MEMORY) or kind is np.ndarray:
            return
        if isinstance(thing, type):
            for base in filter(self._is_own_class, thing.__mro__):
                yield from _attributes(base.__name__, base)
            return
        if isinstance(thing, ModuleType):
            yield from _attributes(thing.__name__, thing) if self._is_own(vars(thing)) else ()
            return
        if kind is FunctionType:
            yield from self._reached_by(thing)
        elif kind is MethodType:
            yield from ((f"{name}.__self__", thing.__self__), (f"{name}.__func__", thing.__func__))
        elif isinstance(thing, dict):
            yield from ((f"{name}[{_key(key)}]", value) for key, value in _ends(dict.items(thing)))
        elif isinstance(thing, (list, tuple, deque)):
            yield from ((f"{name}[{place}]", item) for place, item in enumerate(_ends(thing)))
        elif inspect.isgenerator(thing):
            yield from ((f"{name}.{key}", value) for key, value in inspect.getgeneratorlocals(thing).items())
        elif isinstance(thing, partial):
            yield from ((f"{name}.{key}", getattr(thing, key)) for key in ("func", "args", "keywords"))
        elif isinstance(thing, (staticmethod, classmethod)):
            yield f"{name}.__func__", thing.__func__
        elif kind.__name__ == "_lru_cache_wrapper":
            parts = [one for one in gc.get_referents(thing) if one is not vars(thing)]
            cache = [one for one in parts if type(one) is dict][-1]  # A bounded cache shows its results before this.
            held = _ends([one for one in (*parts, *cache.values()) if one is not cache])
            self.kept.update({f"{name}()<{place}>": one for place, one in enumerate(held)})
        elif kind.__name__ == "ScriptModule" and kind.__module__ == "torch":  # TorchScript keeps its attributes in C++.
            found = dict(sys.modules["torch"]._C._jit_debug_module_iterators(thing)["named_attributes"])
            yield from ((f"{name}.{key}", value) for key, value in found.items() if key != "training")
        elif kind.__module__ in ("builtins", "itertools") and not isinstance(thing, (set, frozenset)):
            # An iterator or a bound `queue.pop` shows its parts only to the collector.
            yield from ((f"{name}<{place}>", part) for place, part in enumerate(_ends(gc.get_referents(thing))))
        yield from _attributes(name, thing)
        yield f"type({name})", kind

    def _reached_by(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        title = function.__qualname__.rpartition(">.")[2]
        for key, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # It has no value yet.
                yield f"{title}: {key}", cell.cell_contents
        yield f"{title}: defaults", (function.__defaults__, function.__kwdefaults__)
        if self._is_own(function.__globals__):
            names = [key for code in _codes_in(function.__code__) for key in code.co_names]
            yield from ((f"{title}: {key}", function.__globals__[key]) for key in names if key in function.__globals__)
            self.kept.update({key: sys.modules[key] for key in _imports(function) if key in sys.modules})

    def _is_own(self, module: dict[str, Any]) -> bool:
        """Whether these are the globals of the user's code. A library's globals are full of caches."""
        package, file = str(module.get("__name__")).partition(".")[0], module.get("__file__")
        if package == "quickroll" or package in sys.builtin_module_names:
            return False
        is_installed = file and (file.startswith(LIBRARIES) or "site-packages" in file or "dist-packages" in file)
        return package in self._packages or not is_installed

    def _is_own_class(self, kind: Any) -> bool:
        module = sys.modules.get(kind.__module__)
        return module is None or self._is_own(vars(module))


def _value(thing: Any) -> Any:
    kind = type(thing)
    if kind in PLAIN:
        return kind, thing
    with contextlib.suppress(Exception):
        if isinstance(thing, (int, float, str, np.generic, itertools.count)):
            return repr(thing)
        if _is_tensor(thing):
            if isinstance(thing, sys.modules["torch"].nn.Parameter) and thing.numel() > MOST_WEIGHTS:
                return thing.data_ptr(), thing._version
            return tuple(thing.shape), _checksum(as_array(thing.flatten()[:: 1 + thing.numel() // MOST_VALUES]))
        if isinstance(thing, np.ndarray):
            return thing.shape, _checksum(thing.flat[:: 1 + thing.size // MOST_VALUES])
        if kind.__module__.startswith(("jax", "tensorflow")) and hasattr(thing, "__array__"):
            return id(thing)  # Such an array is replaced, and not changed.
        if isinstance(thing, (set, frozenset)):
            return hash(frozenset(thing))
        if isinstance(thing, (dict, list, tuple, deque)):
            return kind, len(thing)
        if kind.__module__ in ("builtins", "array", "_queue", "itertools"):
            return kind, _progress(thing)
    return kind


def _progress(thing: Any) -> Any:
    """How far a generator, an iterator, a queue or a buffer of the standard library has come."""
    if inspect.isgenerator(thing):
        return thing.gi_frame and thing.gi_frame.f_lasti
    if hasattr(thing, "qsize"):
        return thing.qsize()
    with contextlib.suppress(TypeError):
        return zlib.crc32(memoryview(thing))
    return operator.length_hint(thing)


def _attributes(name: str, thing: Any) -> Iterator[tuple[str, Any]]:
    found = dict(getattr(thing, "__dict__", ()))
    for base in () if isinstance(thing, type) else type(thing).__mro__:
        for key, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if inspect.ismemberdescriptor(slot) and hasattr(thing, key):
                found[key] = getattr(thing, key)
    if "_modules" in found:  # PyTorch's mode and TorchScript's methods, which the first call may set.
        found = {key: one for key, one in found.items() if key != "training" and type(one).__name__ != "ScriptMethod"}
    for key, value in found.items():
        if not key.startswith("__") or (isinstance(value, (FunctionType, MethodType)) and key != "__init__"):
            yield f"{name}.{key}", value


def _imports(function: FunctionType) -> list[str]:
    steps = (step for code in _codes_in(function.__code__) for step in dis.get_instructions(code))
    return [step.argval for step in steps if step.opname == "IMPORT_NAME"]


def _codes_in(code: CodeType) -> list[CodeType]:
    return [code, *(inner for one in code.co_consts if isinstance(one, CodeType) for inner in _codes_in(one))]


def _ends(items: Any) -> list[Any]:
    if len(items) <= 2 * MOST_ITEMS:
        return list(items)
    return [*itertools.islice(items, MOST_ITEMS), *itertools.islice(reversed(items), MOST_ITEMS)]


def _key(key: Any) -> str:
    return repr(key) if type(key) in PLAIN else f"<{hash(key)}>"


def _is_tensor(thing: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.Tensor)


def _checksum(array: Any) -> int:
    return zlib.crc32(array.tobytes())
