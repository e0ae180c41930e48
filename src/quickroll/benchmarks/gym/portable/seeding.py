"""Giving each episode its own start, on an environment that takes some of its randomness from elsewhere than the seed.

Its author's loop resets one environment again and again, so a generator that was seeded in the constructor, or a
counter, gives each episode another start. A new environment for each episode would play the first one every time.
"""

from __future__ import annotations

import contextlib
import itertools
import random
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, Dict, NamedTuple

import numpy as np

DEPTH, BREADTH = 3, 200  # Of the search for generators among an environment's attributes.
FEW_RESETS, MANY_RESETS, LONGEST_CYCLE = 2, 50, 500
FAR = 1e-3
NOT_FIXED = (
    "this benchmark's seed does not fix its episodes. "
    "The score is a fair sample, but another run, a resume or a replay gets other episodes."
)
START_ALIKE = "episodes with different seeds start alike here, so the score says little of other starts."

Start = Dict[str, Any]  # The arrays of an episode's first moments.


class Seeding(NamedTuple):
    reseeds: bool = False  # Its start draws from generators that its reset does not seed.
    counts_resets: bool = False  # Episode i is reached by i + 1 resets.
    caveat: str = ""
    has_idle_generators: bool = False  # Its reset does not touch them, but a later step may.


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def global_states() -> tuple[Any, bytes]:
    return random.getstate(), _state(np.random)


def reseed(layers: Sequence[Any], seed: int, only_if_in: Collection[bytes] | None = None) -> None:
    """Give each generator that the environment holds, or each that is in one of these states, a stream of its own."""
    for number, generator in enumerate(_generators(layers)):
        if only_if_in is not None and _state(generator) not in only_if_in:
            continue
        own = int(np.random.SeedSequence([seed, number, 1]).generate_state(1)[0])
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(own).state
        else:
            getattr(generator, "manual_seed", generator.seed)(own)


def states(layers: Sequence[Any]) -> list[bytes]:
    return [_state(generator) for generator in _generators(layers)]


def _state(generator: Any) -> bytes:
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state).encode()
    state = generator.getstate() if isinstance(generator, random.Random) else generator.get_state()
    return b"".join(np.asarray(part).tobytes() for part in state if part is not None)


def _generators(layers: Sequence[Any]) -> Iterator[Any]:
    """Those of its objects, and of the classes and files that are the user's own."""
    kinds: tuple[type, ...] = (np.random.Generator, np.random.RandomState, random.Random)
    if "torch" in sys.modules:
        kinds += (sys.modules["torch"].Generator,)
    classes = [kind for layer in layers for kind in type(layer).__mro__]
    homes = [*classes, *(sys.modules[kind.__module__] for kind in classes if kind.__module__ in sys.modules)]
    level = [*layers, *(value for home in homes for value in vars(home).values() if isinstance(value, kinds))]
    seen: set[int] = set()
    for _ in range(DEPTH + 1):
        level = list({id(value): value for value in level if id(value) not in seen}.values())
        seen.update(map(id, level))
        yield from (value for value in level if isinstance(value, kinds) and type(value) is not random.SystemRandom)
        level = [part for value in level for part in itertools.islice(_parts(value), BREADTH)]


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)):
        yield from value.values() if isinstance(value, dict) else value
    elif isinstance(value, FunctionType):  # A wrapper's function may hold one, or read one of its file.
        yield from (cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell))
        yield from value.__defaults__ or ()
        yield from (value.__globals__.get(name) for name in value.__code__.co_names)
    elif isinstance(value, (MethodType, BuiltinMethodType)):
        yield value.__self__
    elif not isinstance(value, (type, ModuleType)):
        yield from _own(value)


def _own(value: Any) -> list[Any]:
    """Its attributes' values, without calling a `__getattr__` that may answer to any name."""
    slots = [one for kind in type(value).__mro__ if "__slots__" in vars(kind) for one in vars(kind).values()]
    found = []
    with contextlib.suppress(AttributeError):
        found += object.__getattribute__(value, "__dict__").values()
    for slot in slots:
        with contextlib.suppress(AttributeError):
            found += [slot.__get__(value)] if isinstance(slot, MemberDescriptorType) else []
    return found


def examine(start: Callable[..., Start], layers: Callable[[], Sequence[Any]], is_one_env: bool) -> Seeding:
    """Find out what fixes an environment's start.

    `start` takes an episode's number, a `Seeding`, whether to build anew, and how often to reset if more than once.
    With `is_one_env`, a count of resets is followed even where the seed varies the start too.
    """
    seeding = Seeding()
    first = start(0, seeding, True)
    before = states(layers())
    reseed(layers(), 1)
    disturbed = states(layers())
    again = start(0, seeding, False)
    unseeded = set(states(layers())).difference(before)
    if unseeded:
        is_drawn_from = not unseeded.issubset(disturbed)
        seeding = Seeding(reseeds=is_drawn_from, has_idle_generators=not is_drawn_from)
        first, again = start(0, seeding, True), start(0, seeding, False)
    counters = _integers(layers())
    later = [again, *(start(0, seeding, False) for _ in range(FEW_RESETS))]
    if all(_same(first, one) for one in later):
        is_counting = is_one_env and counters != _integers(layers())
        is_alike = _same(first, start(1, seeding, False))
        if not is_counting and not is_alike:
            return seeding
        if all(_same(first, start(0, seeding, False)) for _ in range(MANY_RESETS)):
            is_alike = is_alike and _same(first, start(1, seeding, True))  # Its constructor may draw the start.
            return seeding._replace(caveat=START_ALIKE if is_alike else "")
        return seeding._replace(counts_resets=True)
    other = start(1, seeding, True)
    is_fixed = _same(first, start(0, seeding, True))
    counts_resets = any(_follows_resets(first, other, one) for one in later)
    if is_one_env and is_fixed and not counts_resets:  # Two counts, since one may be a cycle's length.
        moves = any(_is_far(first, start(0, seeding, True, resets)) for resets in (3, 4))
        counts_resets = moves and _comes_back(first, lambda: start(0, seeding, False))
    return seeding._replace(counts_resets=counts_resets, caveat="" if is_fixed else NOT_FIXED)


def _comes_back(first: Start, following: Callable[[], Start]) -> bool:
    """A list of starts comes round or runs out. A start that only drifts is a trace of earlier episodes."""
    try:
        return any(not _is_far(first, following()) for _ in range(LONGEST_CYCLE))
    except (IndexError, StopIteration, RuntimeError):  # Inside a generator, StopIteration becomes the last.
        return True


def _same(first: Start, second: Start) -> bool:
    return first.keys() == second.keys() and all(first[key].tobytes() == second[key].tobytes() for key in first)


def _integers(layers: Sequence[Any]) -> list[int]:
    return [value for layer in layers for value in _own(layer) if type(value) is int]


def _is_far(first: Start, second: Start) -> bool:
    """By more than what a physics engine's solver carries over."""
    pairs = [(first[key], second[key]) for key in first.keys() & second.keys() if first[key].size]
    return any(one.shape != other.shape or _distance(one, other) > FAR for one, other in pairs)


def _distance(one: Any, other: Any) -> float:
    """In a picture, a few pixels may differ by much."""
    gaps = np.abs(one - other.astype(float))
    return float(gaps.mean() / 255 if one.ndim > 2 else gaps.max())


def _follows_resets(first: Start, other_seed: Start, later_reset: Start) -> bool:
    """Whether some value is the same on a new environment under any seed, and changes from one reset to the next."""
    for key in first.keys() & other_seed.keys() & later_reset.keys():
        value, other, later = first[key], other_seed[key], later_reset[key]
        if np.array_equal(other, value) and not np.array_equal(later, value):
            return True
        is_comparable = value.ndim < 3 and other.shape == value.shape == later.shape  # A picture counts whole.
        if is_comparable and value.dtype != np.uint8 and ((other == value) & (later != value)).any():
            return True
    return False
