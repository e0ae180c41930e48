"""Any other LeRobot environment type, through its own `create_envs`."""

import contextlib
import io
import sys
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata, util
from typing import Any
from unittest.mock import patch

from quickroll.benchmarks.general_simulator import GeneralSimulator
from quickroll.bridge.configs import encode, env_config
from quickroll.core.errors import QuickrollError, describe
from quickroll.core.experiment import installed_versions
from quickroll.core.flags import comma_list
from quickroll.core.records import Task
from quickroll.core.simulation import Benchmark, Simulator

NOT_MUJOCO = ("robotwin", "robomme", "isaaclab_arena")
SIMULATOR_PACKAGES = ("mujoco", "robosuite", "sapien", "isaaclab")


@dataclass(frozen=True)
class GeneralBenchmark(Benchmark):
    flags: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False

    worker_gigabytes = 2.5

    def __post_init__(self) -> None:
        hub_path = getattr(env_config(self.flags), "hub_path", None)
        if self.flags["type"] == "hub" and not hub_path:
            raise QuickrollError("Name the Hub environment, as in --env.hub_path=USER/REPOSITORY@COMMIT.")
        if hub_path and not self.trust_remote_code:
            raise QuickrollError(
                f"This environment runs code from the Hub repository {hub_path}. "
                "If you trust it, pass --trust_remote_code=true."
            )

    @property
    def uses_opengl(self) -> bool:  # type: ignore[override]
        return self.flags["type"] not in NOT_MUJOCO and util.find_spec("mujoco") is not None

    def tasks(self) -> list[Task]:
        return self._tasks

    @cached_property
    def _tasks(self) -> list[Task]:
        from lerobot.envs import close_envs

        try:
            # LIBERO asks a question on a terminal, and LeRobot prints a line for each task.
            with patch.object(sys, "stdin", None), contextlib.redirect_stdout(io.StringIO()):
                envs = self._make_envs(self.flags)
                tasks = [
                    Task(f"{group}/{task_id}", group, task_id, _text(env), int(env.call("_max_episode_steps")[0]))
                    for group, members in envs.items()
                    for task_id, env in members.items()
                ]
                close_envs(envs)
        except Exception as error:
            raise QuickrollError(
                f"LeRobot cannot build --env.type={self.flags['type']}: {describe(error)}\n"
                "Check that its simulator is installed, as LeRobot's page on that benchmark describes."
            ) from None
        return tasks

    @property
    def _task_flag_lists_groups(self) -> bool:
        return {task.group for task in self._tasks} <= set(comma_list(env_config(self.flags).task or ""))

    def experiment(self) -> dict[str, Any]:
        left_out = {"task_ids", "max_parallel_tasks", "disable_env_checker", "features", "features_map", "type"}
        if self._task_flag_lists_groups:
            left_out.add("task")
        return {name: value for name, value in encode(env_config(self.flags)).items() if name not in left_out}

    def versions(self) -> dict[str, str]:
        kind = self.flags["type"]
        home = type(env_config(self.flags)).__module__.partition(".")[0]
        providers = metadata.packages_distributions().get(home, [])
        return installed_versions([*providers, kind, f"gym_{kind}", *SIMULATOR_PACKAGES])

    def notices(self) -> list[str]:
        return [f"{self.flags['type']} runs through the general adapter, which renders every step."]

    def lerobot_flags(self) -> dict[str, Any] | None:
        return None if self.flags["type"] == "hub" else self.flags

    def simulator(self, task: Task) -> Simulator:
        config = env_config(self.flags)
        only_this_task = dict(self.flags)
        if self._task_flag_lists_groups:
            only_this_task["task"] = task.group
        if hasattr(config, "task_ids"):
            only_this_task["task_ids"] = [task.id]

        def build() -> Any:
            from lerobot.envs import close_envs

            envs = self._make_envs(only_this_task)
            wanted = envs[task.group].pop(task.id)
            close_envs(envs)
            return wanted

        # A Hub environment may start a whole application, which cannot be done twice in a process.
        return GeneralSimulator(build, config.fps, task.max_steps, rebuild=not getattr(config, "hub_path", None))

    def _make_envs(self, flags: dict[str, Any]) -> Any:
        from lerobot.envs import make_env

        config = env_config(flags)
        source = config.hub_path if flags["type"] == "hub" else config
        return make_env(source, n_envs=1, use_async_envs=False, trust_remote_code=self.trust_remote_code)


def _text(env: Any) -> str:
    for attribute in ("task_description", "task"):
        with contextlib.suppress(AttributeError, NotImplementedError):
            return str(env.call(attribute)[0])
    return ""
