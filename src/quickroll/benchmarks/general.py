"""Any other LeRobot environment type, and any that a `lerobot-env-server` serves, through LeRobot's own classes."""

import contextlib
import io
import sys
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata, util
from typing import Any

from quickroll.benchmarks.general_simulator import GeneralSimulator
from quickroll.bridge.configs import HUB_TYPES, encode, env_config, is_served
from quickroll.bridge.results import LIBERO_INIT_STATES
from quickroll.bridge.versions import lerobot
from quickroll.core.errors import QuickrollError, describe
from quickroll.core.experiment import installed_versions
from quickroll.core.patching import patched
from quickroll.core.records import FRAMES, SHORTCUTS, Task
from quickroll.core.simulation import Benchmark, Simulator
from quickroll.core.traits import Traits, WithTraits
from quickroll.settings.flags import comma_list

NOT_MUJOCO = ("robotwin", "robomme", "robolab", "isaaclab_arena")
SIMULATOR_PACKAGES = ("mujoco", "robosuite", "sapien", "isaaclab")
NOT_IN_EXPERIMENT = {
    *("type", "task_ids", "max_parallel_tasks", "disable_env_checker", "features", "features_map"),
    *("trust_remote_code", "use_native_batch", "server"),
}
DEPARTURES = {  # Of LeRobot's integrations from their papers' protocols.
    "robomme": "LeRobot drops RoboMME's demonstration video, stops at 300 steps where the paper allows 1,300, and "
    "repeats one layout.",
    "robocasa": "LeRobot runs RoboCasa365, where most papers use RoboCasa v0.2, and its actions have the base first, "
    "where RoboCasa's have the arm first.",
    "robotwin": "RoboTwin 2.0 keeps only the seeds that its planner solves, and LeRobot runs every seed.",
    "vlabench": "LeRobot builds a VLABench scene before it applies the seed, so its episodes do not repeat.",
}


@dataclass(frozen=True)
class GeneralBenchmark(Benchmark, WithTraits):
    flags: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False

    worker_gigabytes = 2.5

    def __post_init__(self) -> None:
        hub_path = getattr(self._config(), "hub_path", None)
        if self._served:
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
    def _served(self) -> bool:
        return is_served(self.flags)

    @property
    def uses_opengl(self) -> bool:  # type: ignore[override]
        return not self._served and self.flags["type"] not in NOT_MUJOCO and util.find_spec("mujoco") is not None

    def tasks(self) -> list[Task]:
        return self._tasks

    @cached_property
    def _tasks(self) -> list[Task]:
        tasks = []
        starts = LIBERO_INIT_STATES if lerobot().counts_resets(self._config()) else None
        try:
            # LIBERO asks a question on a terminal, and LeRobot prints a line for each task.
            with patched(sys, stdin=None), contextlib.redirect_stdout(io.StringIO()):
                for group, members in lerobot().all_envs(self._config(), self.trust_remote_code).items():
                    for task_id, env in members.items():
                        with contextlib.closing(env):
                            text, steps = lerobot().describe_task(env)
                            tasks.append(Task(f"{group}/{task_id}", group, task_id, text, steps, init_states=starts))
        except Exception as error:
            advice = "its simulator is installed, as LeRobot's page on that benchmark describes"
            raise QuickrollError(
                f"LeRobot cannot build --env.type={self.flags['type']}: {describe(error)}\n"
                f"Check that {'its lerobot-env-server runs, and has no other client' if self._served else advice}."
            ) from None
        return tasks

    @property
    def _task_flag_lists_groups(self) -> bool:
        return {task.group for task in self._tasks} <= set(comma_list(self._config().task or ""))

    def experiment(self) -> dict[str, Any]:
        settings = encode(self._config())
        left_out = NOT_IN_EXPERIMENT | ({"task"} if self._task_flag_lists_groups else set())
        kept = {name: value for name, value in settings.items() if name not in left_out and value != {}}
        if server := settings.get("server"):
            kept["server"] = {"jpeg_quality": server["jpeg_quality"] if server["encoding"] == "jpeg" else None}
        return kept

    def versions(self) -> dict[str, str]:
        if self._served:
            return {}
        kind = self.flags["type"]
        home = type(self._config()).__module__.partition(".")[0]
        providers = metadata.packages_distributions().get(home, [])
        return installed_versions([*providers, kind, f"gym_{kind}", *SIMULATOR_PACKAGES])

    def notices(self) -> list[str]:
        departure = DEPARTURES.get(self.flags["type"])
        return [f"this score cannot be compared with the benchmark's paper. {departure}"] if departure else []

    def lerobot_flags(self) -> dict[str, Any] | None:
        return None if self.flags["type"] in HUB_TYPES else self.flags

    def traits(self) -> Traits:
        where = "on its server, which renders every step" if self._served else "with frames on demand"
        path = f"{self.flags['type']} runs through the general adapter, {where}."
        return Traits(
            path=path,
            is_lerobots_own=True,
            served=self._served,
            unverifiable="its environment's server may have changed" * self._served,
        )

    def simulator(self, task: Task) -> Simulator:
        config = self._config()
        only_this_task: dict[str, Any] = {"task": task.group} if self._task_flag_lists_groups else {}
        if hasattr(config, "task_ids") and not self._served:
            only_this_task["task_ids"] = [task.id]

        def build() -> Any:
            return lerobot().one_env(self._config(**only_this_task), task.group, task.id, self.trust_remote_code)

        # A Hub environment may start a whole application, which cannot be done twice in a process.
        rebuild = self._served or not getattr(config, "hub_path", None)
        offered = frozenset() if self._served else SHORTCUTS if rebuild else frozenset({FRAMES})
        counts_resets = self._served and lerobot().counts_resets(config)
        return GeneralSimulator(build, task, config.fps, offered, rebuild, counts_resets)
