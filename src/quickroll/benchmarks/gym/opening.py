"""From the flags of `--env.type=gym` to its benchmark."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from quickroll.benchmarks.gym.benchmark import Gym
from quickroll.benchmarks.gym.given import UserBenchmark, is_benchmark, loaded
from quickroll.benchmarks.gym.objects import InMemory, in_memory_or_text
from quickroll.benchmarks.gym.reading import ReadingFlags
from quickroll.interfaces.simulation import Benchmark
from quickroll.process.portable.entries import read_entry
from quickroll.settings.decoding import NULLS, decode, decode_value, with_overrides


def open_gym(flags: Mapping[str, Any]) -> Benchmark:
    flags = dict(flags)
    entry = in_memory_or_text(flags.pop("entry", None), "--env.entry")
    if entry and flags.get("python") in (None, *NULLS):
        origin = entry if isinstance(entry, InMemory) else read_entry(entry, "--env.entry")
        if is_benchmark(loaded(origin)):
            return UserBenchmark(entry=entry, origin=origin, flags=flags)
    reading = ReadingFlags.taken_from(flags)
    options = _mapping("reset_options", flags)
    own = {field.name: flags.pop(field.name) for field in fields(Gym) if field.name in flags.keys() - {"kwargs"}}
    arguments = with_overrides(_mapping("kwargs", flags), flags, "env.")
    return replace(decode(Gym, own, "env."), entry=entry, kwargs=arguments, reset_options=options, **vars(reading))


def _mapping(name: str, flags: dict[str, Any]) -> dict[str, Any]:
    """Take a mapping out of the flags, whether it was given whole or key by key."""
    whole = decode_value(dict[str, Any], flags.pop(name, None) or {}, f"--env.{name}")
    parts = {key.removeprefix(f"{name}."): flags.pop(key) for key in list(flags) if key.startswith(f"{name}.")}
    return with_overrides(whole, parts, f"env.{name}.")
