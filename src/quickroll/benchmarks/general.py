"""Any other LeRobot environment type, and any that a `lerobot-env-server` serves, through LeRobot's own classes."""

import contextlib
import io
import re
import sys
from dataclasses import dataclass, field
from functools import cached_property
from importlib import util
from typing import Any, NamedTuple

from quickroll.benchmarks.gym.benchmark import NAMES_A_FILE, UNVERIFIABLE
from quickroll.benchmarks.gym.lerobot_env import LeRobotEnvironment, LeRobotSimulator
from quickroll.benchmarks.gym.portable.environment import layers_of
from quickroll.benchmarks.gym.portable.known import known_shortcuts
from quickroll.benchmarks.gym.portable.player import Player
from quickroll.benchmarks.gym.portable.seeding import Seeding
from quickroll.benchmarks.gym.portable.success import NO_KEY
from quickroll.benchmarks.gym.reading import ReadingFlags, other_success, success_rule
from quickroll.benchmarks.gym.simulator import Rules
from quickroll.bridge.configs import HUB_TYPES, encode, env_config, is_served
from quickroll.bridge.imports import limit_imports
from quickroll.bridge.results import LIBERO_INIT_STATES
from quickroll.bridge.versions import lerobot
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.records import Task
from quickroll.interfaces.scoring import RETURN, Scoring
from quickroll.interfaces.simulation import Benchmark, Simulator, installed_versions
from quickroll.process.files import path_hashes
from quickroll.process.portable.installs import homes_of, is_installed, versions_of
from quickroll.process.portable.patching import patched
from quickroll.settings.flags import comma_list

NOT_MUJOCO = ("robotwin", "robomme", "robolab", "isaaclab_arena")
BUILT_ONCE = ("isaaclab_arena",)  # It starts a whole application, which cannot be done twice in a process.
SIMULATOR_PACKAGES = ("mujoco", "robosuite", "sapien", "isaaclab")
NAMES = ("type", "task", "discover_packages_path")  # A folder that has one of these names is a coincidence.
NOT_IN_EXPERIMENT = {
    *("type", "task_ids", "max_parallel_tasks", "disable_env_checker", "features", "features_map"),
    *("trust_remote_code", "use_native_batch", "server"),
}
DEPARTURES = {  # Of LeRobot's integrations from their papers' protocols.
    "robomme": "LeRobot drops RoboMME's demonstration video, stops at 300 steps where the paper allows 1,300, and "
    "repeats one layout.",
    "robocasa": "LeRobot runs RoboCasa365, where most papers use RoboCasa v0.2, and its actions have the base first, "
    "where RoboCasa's have the arm first. For v0.2, pass --env.type=robocasa_v02.",
    "robotwin": "RoboTwin 2.0 keeps only the seeds that its planner solves, and LeRobot runs every seed.",
    "vlabench": "LeRobot builds a VLABench scene before it applies the seed, so its episodes do not repeat.",
}


INSTALLED_COLORS = (
    "LeRobot's own LIBERO is drawn by whichever MuJoCo runs it. From 3.3.3 on, that is darker than the demonstrations."
)


class Listing(NamedTuple):
    tasks: list[Task]
    unknown_class: str  # The first of its environments' classes that quickroll does not know.
    versions: dict[str, str]  # Of the packages that provide them.
    is_installed: bool


@dataclass(frozen=True)
class GeneralBenchmark(Benchmark):
    flags: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False
    reading: ReadingFlags = field(default_factory=ReadingFlags)

    worker_gigabytes = 2.5
    is_lerobots_own = True

    def __post_init__(self) -> None:
        hub_path = getattr(self._config(), "hub_path", None)
        if self.is_served:
            return
        if self.flags["type"] in HUB_TYPES and not hub_path:
            raise QuickrollError("Name the Hub environment, as in --env.hub_path=USER/REPOSITORY@COMMIT.")
        if hub_path and not self.trust_remote_code:
            raise QuickrollError(
                f"This environment runs code from the Hub repository {hub_path}. "
                "If you trust it, pass --env.trust_remote_code=true."
            )

    def _config(self, **changes: Any) -> Any:
        return env_config(self.flags | {"trust_remote_code": self.trust_remote_code} | changes)

    @property
    def is_served(self) -> bool:  # type: ignore[override]
        return is_served(self.flags)

    @property
    def uses_opengl(self) -> bool:  # type: ignore[override]
        return not self.is_served and self.flags["type"] not in NOT_MUJOCO and util.find_spec("mujoco") is not None

    def tasks(self) -> list[Task]:
        return self._listing.tasks

    @cached_property
    def _listing(self) -> Listing:
        tasks, unknown_class, homes = [], "", set(homes_of([self._config()]))
        starts = LIBERO_INIT_STATES if lerobot().counts_resets(self._config()) else None
        try:
            # LIBERO asks a question on a terminal, and LeRobot prints a line for each task.
            with patched(sys, stdin=None), contextlib.redirect_stdout(io.StringIO()):
                for group, members in lerobot().all_envs(self._config(), self.trust_remote_code).items():
                    for task_id, env in members.items():
                        with contextlib.closing(env):
                            text, steps = lerobot().describe_task(env)
                            tasks.append(Task(f"{group}/{task_id}", group, task_id, text, steps, init_states=starts))
                            layers = [layer for one in lerobot().inner_envs(env) for layer in layers_of(one)] or [env]
                            unknown_class = unknown_class or known_shortcuts(layers)[1]
                            homes.update(homes_of(layers))
        except Exception as error:
            advice = "its simulator is installed, as LeRobot's page on that benchmark describes"
            raise QuickrollError(
                f"LeRobot cannot build --env.type={self.flags['type']}: {describe(error)}\n"
                f"Check that {'its lerobot-env-server runs, and has no other client' if self.is_served else advice}."
            ) from None
        versions = versions_of(sorted(homes))
        is_pinned = re.search(r"@[0-9a-f]{40}(:|$)", getattr(self._config(), "hub_path", None) or "")
        has_own_code = not all(is_installed(home, versions) for home in homes)
        is_verified = bool(is_pinned) if getattr(self._config(), "hub_path", None) else not has_own_code
        return Listing(tasks, unknown_class, versions, is_verified)

    @property
    def _task_flag_lists_groups(self) -> bool:
        return {task.group for task in self.tasks()} <= set(comma_list(self._config().task or ""))

    def experiment(self) -> dict[str, Any]:
        settings = encode(self._config())
        left_out = NOT_IN_EXPERIMENT | ({"task"} if self._task_flag_lists_groups else set())
        kept = {name: value for name, value in settings.items() if name not in left_out and value != {}}
        if server := settings.get("server"):
            kept["server"] = {"jpeg_quality": server["jpeg_quality"] if server["encoding"] == "jpeg" else None}
        return kept | ({"files": self._files} if self._files else {}) | dict(self.reading.changes())

    @cached_property
    def _files(self) -> dict[str, str]:
        values = [value for name, value in self.flags.items() if name not in NAMES and not self.is_served]
        return path_hashes(values)

    @property
    def _reports_success(self) -> bool:
        return self.reading.success_key.strip().lower() != NO_KEY

    def scoring(self) -> Scoring:
        at = self.reading.success_at or "any step"
        return Scoring(columns=[other_success(at)], success_at=at) if self._reports_success else Scoring(RETURN)

    def versions(self) -> dict[str, str]:
        if self.is_served:
            return {}
        kind = self.flags["type"]
        return self._listing.versions | installed_versions([kind, f"gym_{kind}", *SIMULATOR_PACKAGES])

    def conditions(self) -> list[str]:
        if "libero" in self.flags["type"]:
            return [INSTALLED_COLORS]
        departure = DEPARTURES.get(self.flags["type"])
        return [f"This score cannot be compared with the benchmark's paper. {departure}"] if departure else []

    def lerobot_flags(self) -> dict[str, Any] | None:
        return None if self.flags["type"] in HUB_TYPES else self.flags

    def unverified_reason(self) -> str:
        if self.is_served:
            return "its environment's server may have changed"
        if not self._listing.is_installed or self.reading.success_function:
            return UNVERIFIABLE
        return NAMES_A_FILE if self._files else ""

    def how_it_runs(self) -> str:
        how = "and only the frames that are read are drawn"
        if self.is_served:
            how = "on its server, which renders every step"
        elif unknown := self._listing.unknown_class or (self.reading.success_function and "--env.success_function"):
            how = f"and plainly, since quickroll does not know the class {unknown}"
        return f"{self.flags['type']} runs through the general adapter, {how}. Its step limits are LeRobot's."

    def how_success_is_read(self) -> str:
        key = self.reading.success_key.strip()
        source = f"info['{key}']" if key else "info['is_success'] or info['success']"
        source = "--env.success_function" if self.reading.success_function else source
        return success_rule(source, self.scoring().success_at) if self._reports_success else ""

    def simulator(self, task: Task) -> Simulator:
        limit_imports(is_known=not self._listing.unknown_class and not self.reading.success_function)
        config = self._config()
        only_this_task: dict[str, Any] = {"task": task.group} if self._task_flag_lists_groups else {}
        if hasattr(config, "task_ids") and not self.is_served:
            only_this_task["task_ids"] = [task.id]

        counts_resets = self.is_served and lerobot().counts_resets(config)
        is_built_once = self.flags["type"] in BUILT_ONCE and not self.is_served

        def build() -> LeRobotEnvironment:
            vector = lerobot().one_env(self._config(**only_this_task), task.group, task.id, self.trust_remote_code)
            return LeRobotEnvironment(vector, config.fps, counts_resets, is_built_once)

        reading = self.reading.reading()
        if counts_resets or is_built_once or not self._listing.unknown_class:
            reading["seeding"] = Seeding(counts_resets=counts_resets)
        reports = self._reports_success
        rules = Rules(reports_success=reports, must_report=reports, hold_action=self.reading.hold_action)
        return LeRobotSimulator(Player(build, reading), task, rules)
