"""numba's cache on disk, which a machine's workers fill together. If it is damaged, that costs only a compilation."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from numba.core import caching, dispatcher

from quickroll.process.files import MAKING_SECONDS, sole_maker
from quickroll.process.heap import without_collecting
from quickroll.process.portable.patching import patched


class _ForgivingCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any, inputs: tuple[str, ...]) -> None:
        super().__init__(function)
        self._inputs = inputs

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), *self._inputs)

    def has(self, signature: Any, codegen: Any) -> bool:
        with contextlib.suppress(Exception):
            return self._index_key(signature, codegen) in self._cache_file._load_index()
        return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()  # Saving reads the index first, so a damaged one would never be replaced.
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)


@contextlib.contextmanager
def forgiving_cache(*inputs: str) -> Iterator[None]:
    """Applies to the functions that are defined meanwhile with `cache=True`.

    numba keys a function by its own file alone. `inputs` stand for whatever else is compiled into it.
    """

    def enable_caching(function: Any) -> None:
        with contextlib.suppress(RuntimeError):  # Neither the install nor the user's cache folder can be written.
            function._cache = _ForgivingCache(function.py_func, inputs)
            function.compile = partial(_compile_once, function)

    with patched(dispatcher.Dispatcher, enable_caching=enable_caching):
        yield


def _compile_once(function: Any, signature: Any) -> Any:
    """If another process is compiling it, wait and load the result."""
    _compile_if_missing(function, signature, MAKING_SECONDS)
    return dispatcher.Dispatcher.compile(function, signature)


def compile_unless_taken(function: Any, signature: tuple[Any, ...]) -> None:
    """Processes that go down the same list of functions with this share the work."""
    if isinstance(getattr(function, "_cache", None), _ForgivingCache):
        _compile_if_missing(function, signature, patience=0)


def _compile_if_missing(function: Any, signature: Any, patience: float) -> None:
    is_cached = partial(function._cache.has, signature, function.targetctx.codegen())
    if signature in function.overloads or is_cached():
        return
    with sole_maker(f"numba-{function.__name__}", patience) as is_alone, without_collecting():
        if is_alone and not is_cached():
            dispatcher.Dispatcher.compile(function, signature)
