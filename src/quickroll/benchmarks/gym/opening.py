"""From the flags of `--env.type=gym` to its benchmark."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from quickroll.benchmarks.gym.benchmark import Gym
from quickroll.benchmarks.gym.given import Given, is_benchmark, loaded
from quickroll.benchmarks.gym.objects import IN_MEMORY, InMemory
from quickroll.core.errors import QuickrollError
from quickroll.core.simulation import Benchmark
from quickroll.process.entry import read_entry
from quickroll.settings.decoding import NULLS, decode, decode_value, with_overrides


def open_gym(flags: Mapping[str, Any]) -> Benchmark:
    flags = dict(flags)
    entry = flags.pop("entry", None) or ""
    entry = entry if isinstance(entry, InMemory) else decode_value(str, entry, "--env.entry")
    if entry.startswith(IN_MEMORY) and not isinstance(entry, InMemory):
        raise QuickrollError(
            "This run's environment is an object in memory, which no other command can reach. Pass it to "
            "quickroll.evaluate again, or put it in a file and pass env={'entry': 'FILE.py:NAME'}."
        )
    if entry and flags.get("python") in (None, *NULLS):
        origin = entry if isinstance(entry, InMemory) else read_entry(entry, "--env.entry")
        if is_benchmark(loaded(origin)):
            return Given(entry=entry, origin=origin, flags=flags)
    own = {field.name for field in fields(Gym)} - {"kwargs"}
    arguments = decode_value(dict[str, Any], flags.pop("kwargs", None) or {}, "--env.kwargs")
    others = {name.removeprefix("kwargs."): value for name, value in flags.items() if name not in own}
    benchmark = decode(Gym, {name: value for name, value in flags.items() if name in own}, "env.")
    return replace(benchmark, entry=entry, kwargs=with_overrides(arguments, others, "env."))
