"""A short trial of an environment with random actions, to see how it is to be read."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable
from typing import Any, Sequence, TypedDict

import numpy as np

from quickroll.benchmarks.gym.portable.environment import Limit
from quickroll.benchmarks.gym.portable.making import Recipe
from quickroll.benchmarks.gym.portable.player import Moment, Player, Reading, cut_off
from quickroll.benchmarks.gym.portable.shutter import has_an_engine
from quickroll.benchmarks.gym.portable.success import numbers_in
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.spaces import FRAMES, REUSE, Space, random_action
from quickroll.process import lifeline
from quickroll.process.portable.installs import homes_of, is_installed, versions_of

TRIAL_SECONDS = 2
USUAL_LIMIT, SECONDS_FOR_AN_END = 1000, 30  # A slow environment with no limit gets longer to end an episode.
EQUAL_LENGTHS = 20
ENGINES = (
    *("gymnasium", "gym", "mujoco", "mujoco_py", "pybullet", "sapien"),
    *("robosuite", "dm_control", "pygame", "pymunk", "Box2D"),
)


class Found(TypedDict):
    limit: Sequence[Any] | None  # Its steps, and where they come from.
    ends_itself: bool  # It ended an episode of the trial that was no success.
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


class _WatchedPlayer(Player):
    """Each reset and each step gets the whole of `--eval.timeout_s`."""

    def _begin(self, *given: Any, **named: Any) -> Any:
        lifeline.heartbeat()
        return super()._begin(*given, **named)

    def step(self, *given: Any, **named: Any) -> Moment:
        lifeline.heartbeat()
        return super().step(*given, **named)


class Trial:
    def __init__(self, recipe: Recipe, reading: Reading) -> None:
        self._recipe, self._reading, self._player = recipe, reading, _WatchedPlayer(recipe, reading)

    def run(self) -> Found:
        player = self._player
        seeding = player.seeding()
        shortcuts = [FRAMES, REUSE]  # No score comes of the trial.
        start = player.reset(0, 0, shortcuts, "drawn", False)
        environment, generator = player.environment, np.random.default_rng(0)
        reports: set[str] = set()
        keys: set[str] = set()
        ends: list[int] = []  # The lengths of the episodes that it ended without a success.
        reports_success, limit, episodes = False, player.limit, 0
        deadline = time.process_time() + TRIAL_SECONDS

        def act() -> Moment:
            return player.step(random_action(generator, start["low"], start["high"], start["space"]), "stale")

        while True:
            moment = act()
            reports.update(numbers_in(player.info))
            keys.update(player.flags(player.info))
            reports_success |= moment["success"] is not None
            if moment["done"] and not moment["success"]:
                ends.append(player.steps)
            has_told_all = limit and (not environment.unknown_class or (limit.is_checked and reports_success))
            may_end_soon = not limit and not ends and not episodes and player.steps < USUAL_LIMIT
            if has_told_all or time.process_time() > deadline + (SECONDS_FOR_AN_END if may_end_soon else 0):
                break
            if limit and player.steps >= limit.steps and not moment["done"]:
                self._look_past(limit, act, deadline)
                break
            if moment["done"]:
                if (limit or ends) and not self._may_cut_off(ends):
                    break
                episodes += 1
                player.reset(episodes, episodes, shortcuts, "drawn", False)

        source = " or ".join(f"info['{key}']" for key in sorted(keys)) or environment.conventions.success_source
        homes = self._homes(environment.conventions.parts())
        versions = versions_of([*homes, *(name for name in ENGINES if name in sys.modules)])
        return {
            "limit": player.limit,
            "ends_itself": bool(ends),
            "prompt": start["moment"]["prompt"],
            "space": start["space"],
            "success_source": (source or "--env.success_function") if reports_success else "",
            "success_at": environment.conventions.success_at,
            "reward_source": environment.reward_source,
            "reports": sorted(reports),
            "init_states": environment.conventions.init_states(),
            "seeding": seeding,
            "shortcuts": sorted(environment.shortcuts),
            "unknown_class": player.unknown_part(),
            "has_engine": has_an_engine(),
            "versions": versions,
            "is_installed": self._is_registered_by_a_package() and all(is_installed(home, versions) for home in homes),
        }

    def _look_past(self, limit: Limit, act: Callable[[], Moment], deadline: float) -> None:
        """An attribute is no limit if the environment's own count ends the episode later."""
        player, is_done = self._player, bool(self._reading.get("episode_length"))
        with contextlib.suppress(Exception):  # It need not bear these steps.
            while not is_done and player.steps <= 2 * limit.steps and time.process_time() < deadline:
                is_done = act()["done"]
        is_off_by_one = player.steps == limit.steps + 1 and not any(player.flags(player.info).values())
        if player.latest.truncated or (player.latest.terminated and is_off_by_one):
            raise QuickrollError(
                f"The environment ends an episode after {player.steps} steps, and not after the {limit.steps} of "
                f"{limit.source}. Give the limit that you mean, as in --env.episode_length={player.steps}."
            )

    def _may_cut_off(self, ends: list[int]) -> bool:
        """Whether all episodes so far had one length below --env.episode_length. Refuse once that is no chance."""
        asked, own = self._reading.get("episode_length") or 0, self._player.own_limit
        may = len(set(ends)) == 1 and ends[0] < asked and (not own or abs(own.steps - ends[0]) <= 1)
        if may and len(ends) == EQUAL_LENGTHS:
            raise cut_off(ends[0], asked)
        return may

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
