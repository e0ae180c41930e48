"""A short trial of an environment with random actions, to see how it is to be read."""

from __future__ import annotations

import sys
import time
from importlib import metadata
from typing import Any, Sequence, TypedDict

import numpy as np

from quickroll.benchmarks.gym.portable.making import Recipe
from quickroll.benchmarks.gym.portable.player import Player, Reading
from quickroll.benchmarks.gym.portable.shutter import has_an_engine
from quickroll.benchmarks.gym.portable.success import numbers_in
from quickroll.core.spaces import Space, random_action

TRIAL_SECONDS = 2
ENGINES = (
    *("gymnasium", "gym", "mujoco", "mujoco_py", "pybullet", "sapien"),
    *("robosuite", "dm_control", "pygame", "pymunk", "Box2D"),
)


class Found(TypedDict):
    limit: Sequence[Any] | None  # Its steps, and where they come from.
    truncates: bool  # It cut an episode of the trial off by itself.
    prompt: str | None
    space: Space
    success_source: str  # Empty if it reported none.
    success_at: str
    reward_source: str
    reports: list[str]  # The numbers in its info.
    init_states: int | None
    seeding: Sequence[Any]
    shortcuts: list[str]
    unknown_class: str
    has_engine: bool
    versions: dict[str, str]  # By module, for the modules that an installed package provides.
    is_installed: bool


class Trial:
    def __init__(self, recipe: Recipe, reading: Reading) -> None:
        self._recipe, self._reading, self._player = recipe, reading, Player(recipe, reading)

    def run(self) -> Found:
        player = self._player
        seeding = player.seeding()
        shortcuts = ["frames", "reuse"]  # No score comes of the trial.
        start = player.reset(0, 0, shortcuts, "drawn", False)
        environment, generator = player.environment, np.random.default_rng(0)
        reports: set[str] = set()
        keys: set[str] = set()
        reports_success = truncates = False
        deadline, episodes = time.process_time() + TRIAL_SECONDS, 0
        while True:
            moment = player.step(random_action(generator, start["low"], start["high"], start["space"]), "stale")
            reports.update(numbers_in(player.info))
            keys.update(player.flags(player.info))
            reports_success |= moment["success"] is not None
            truncates |= player.latest.truncated and not player.latest.terminated
            is_over = moment["done"] or bool(player.limit and player.steps >= player.limit.steps)
            has_told_all = reports_success or is_over or not environment.unknown_class
            if (has_told_all and (player.limit or truncates)) or time.process_time() > deadline:
                break
            if is_over:
                episodes += 1
                player.reset(0, episodes, shortcuts, "drawn", False)

        source = " or ".join(f"info['{key}']" for key in sorted(keys)) or environment.conventions.success_source
        homes = self._homes(environment.conventions.parts())
        versions = versions_of([*homes, *(name for name in ENGINES if name in sys.modules)])
        return {
            "limit": player.limit,
            "truncates": truncates,
            "prompt": start["moment"]["prompt"],
            "space": start["space"],
            "success_source": (source or "--env.success_function") if reports_success else "",
            "success_at": environment.conventions.success_at,
            "reward_source": environment.reward_source,
            "reports": sorted(reports),
            "init_states": environment.conventions.init_states(),
            "seeding": seeding,
            "shortcuts": sorted(environment.shortcuts),
            "unknown_class": environment.unknown_class,
            "has_engine": has_an_engine(),
            "versions": versions,
            "is_installed": self._is_registered_by_a_package() and all(is_installed(home, versions) for home in homes),
        }

    def _homes(self, parts: Sequence[Any]) -> list[str]:
        """The top modules of the package that registers it, and of its classes and their bases."""
        named = self._recipe["name"].rpartition(":")[0].strip() if self._recipe["maker"] is None else ""
        return homes_of(parts, named)

    def _is_registered_by_a_package(self) -> bool:
        specs, library = self._recipe["specs"], sys.modules.get("gymnasium")
        name = self._recipe["name"].rpartition(":")[2].strip()
        is_the_scripts = library and name in specs and library.registry[name] is specs[name]
        return self._recipe["maker"] is None and not is_the_scripts

    def close(self) -> None:
        self._player.close()


def homes_of(parts: Sequence[Any], *modules: str) -> list[str]:
    names = (*modules, *(kind.__module__ for part in parts for kind in type(part).__mro__))
    return sorted({name.partition(".")[0] for name in names} - {"", "builtins", "abc", "typing"})


def versions_of(modules: Sequence[str]) -> dict[str, str]:
    """The version of the distribution that provides each of these top modules, which may have another name."""
    found = {name: one.version for name in modules for one in list(metadata.distributions(name=name))[:1]}
    sought = {name for name in modules if name not in found and _is_in_site_packages(name)}
    for one in metadata.distributions() if sought else ():
        tops = {line.partition(",")[0].partition("/")[0] for line in (one.read_text("RECORD") or "").splitlines()}
        tops.update((one.read_text("top_level.txt") or "").split())
        for name in sought.intersection(top.partition(".")[0] for top in tops if not top.endswith("-info")):
            found.setdefault(name, one.version)
    return dict(sorted(found.items()))


def is_installed(module: str, versions: dict[str, str]) -> bool:
    """An editable package has a version too, but its files lie elsewhere."""
    return module in versions and _is_in_site_packages(module)


def _is_in_site_packages(module: str) -> bool:
    return "-packages" in (getattr(sys.modules.get(module), "__file__", None) or "")
