"""The one way in which quickroll changes another library's objects, always for a limited time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

_ABSENT = object()


@contextlib.contextmanager
def patched(owner: Any, /, **values: Any) -> Iterator[None]:
    """Set attributes of `owner`, or its items if it is a dictionary, and put the old ones back afterwards."""
    is_dict = isinstance(owner, dict)
    put, remove = (dict.__setitem__, dict.__delitem__) if is_dict else (setattr, delattr)
    held = owner if is_dict else vars(owner)
    with contextlib.ExitStack() as undo:
        for name, value in values.items():
            own = held.get(name, _ABSENT)
            before = getattr(owner, name, None) if own is _ABSENT else own
            put(owner, name, value)
            if own is _ABSENT and name in held:  # What the owner inherits comes back when ours is removed.
                undo.callback(remove, owner, name)
            else:
                undo.callback(put, owner, name, before)
        yield
