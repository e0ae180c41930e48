"""A function or a `Benchmark` that `evaluate` is given as an object, on its way to the workers."""

import pickle
from collections.abc import Mapping
from typing import Any, Self

from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.settings.decoding import decode_value

IN_MEMORY = "<in memory>"


class InMemory(str):
    """It passes among the flags as its name, which is all that a run folder keeps of it."""

    pickled: bytes

    @classmethod
    def of(cls, thing: Any) -> Self:
        if hasattr(thing, "step") and not isinstance(thing, type):
            raise QuickrollError(
                "Each worker needs an environment of its own. Pass a function that makes one, "
                "as in env=lambda: gymnasium.make('Pendulum-v1')."
            )
        named = getattr(thing, "func", thing)  # A partial's.
        text = cls(f"{IN_MEMORY}:{getattr(named, '__qualname__', type(named).__qualname__)}")
        text.pickled = sendable(thing)
        return text

    def __eq__(self, other: object) -> bool:
        """A session keeps its simulators for an equal benchmark, and two functions may have one name."""
        return str(self) == str(other) and getattr(other, "pickled", self.pickled) == self.pickled

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def load(self) -> Any:
        return pickle.loads(self.pickled)


def with_objects_packed(env: Mapping[str, Any]) -> dict[str, Any]:
    """Return these `--env.*` flags with an `InMemory` in place of each function or `Benchmark`."""
    objects = (name for name in ("entry", "success_function") if not isinstance(env.get(name) or "", str))
    return {**env, **{name: InMemory.of(env[name]) for name in objects}}


def in_memory_or_text(value: Any, flag: str) -> str:
    """Decode a flag that names code. A run folder keeps only the name of an object."""
    if isinstance(value, InMemory):
        return value
    text: str = decode_value(str, value or "", flag)
    if text.startswith(IN_MEMORY):
        raise QuickrollError(
            f"This run's {flag} is an object in memory, which no other command can reach. Pass it to "
            "quickroll.evaluate again, or put it in a file and name it as 'FILE.py:NAME'."
        )
    return text


def sendable(thing: Any) -> bytes:
    """With the code of whatever a script or a notebook defined."""
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(thing))
    except Exception as error:
        raise QuickrollError(
            f"The environment cannot be sent to the workers: {describe(error)}. Let it create what it needs when it is "
            "called, or put it in a file and pass env={'entry': 'FILE.py:NAME'}."
        ) from None
