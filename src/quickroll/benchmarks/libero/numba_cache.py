"""numba's cache on disk, made to cost a compilation and not the run when it is damaged or cannot be written."""

import contextlib
from collections.abc import Iterator
from typing import Any

from numba.core import caching, dispatcher

from quickroll.process.portable.patching import patched


class _ForgivingCache(caching.FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any, inputs: tuple[str, ...]) -> None:
        super().__init__(function)
        self._inputs = inputs

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), *self._inputs)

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

    def open_cache(function: Any) -> Any:
        try:
            return _ForgivingCache(function, inputs)
        except RuntimeError:  # Neither the install nor the user's cache folder can be written.
            return caching.NullCache()

    with patched(dispatcher, FunctionCache=open_cache):
        yield
