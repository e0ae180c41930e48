"""LIBERO's tasks, and the conditions under which they are scored."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from packaging.version import Version

from quickroll.benchmarks.lerobot_fields import NO_EFFECT, match_name
from quickroll.benchmarks.libero import files
from quickroll.benchmarks.libero.flags import CONTROL_RATE, FIRST_TO_READ_SRGB, LiberoFlags
from quickroll.benchmarks.libero.protocols import PROTOCOLS, SUITE_STEPS
from quickroll.interfaces.errors import QuickrollError, require_range
from quickroll.interfaces.records import Task, Variant
from quickroll.interfaces.simulation import Simulator
from quickroll.settings.flags import comma_list

PAPER_NAMES = {"libero_long": "libero_10"}
# LeRobot lacks these flags. At their defaults they are left out of the experiment, as in folders from before them.
PROTOCOL_FLAGS = ("protocol", "num_steps_wait", "fixture_seed")
NOT_IN_LEROBOT = (*PROTOCOL_FLAGS, "texture_colors")
FIRST_TO_BREAK_A_TASK = Version("3.4")
BROKEN_BY_MUJOCO_3_4 = "libero_spatial/pick_up_the_black_bowl_on_the_ramekin_and_place_it_on_the_plate"


@dataclass(frozen=True)
class Libero(LiberoFlags):
    """LIBERO: a Panda arm follows language instructions in 130 tasks of five suites."""

    lerobot_type = "libero"
    shares_a_process = True
    packages = ("hf-libero", "robosuite", "mujoco")
    not_in_experiment: ClassVar[tuple[str, ...]] = (
        *NO_EFFECT,
        "task_ids",
        "is_libero_plus",
        "camera_name",
        "camera_name_mapping",
        *NOT_IN_LEROBOT,
    )
    uses_opengl = True
    worker_gigabytes = 1.3
    gripper_index = 6
    gripper_holds_at_zero = True
    _suites: ClassVar[tuple[str, ...]] = tuple(SUITE_STEPS)

    def experiment(self) -> dict[str, Any]:
        changed = {name: value for name in PROTOCOL_FLAGS if (value := getattr(self, name)) != getattr(Libero, name)}
        if self.restores_colors:  # Otherwise the flag changes no frame.
            changed["texture_colors"] = self.texture_colors
        return super().experiment() | {"cameras": self.camera_names()} | changed

    def implied_flags(self) -> Mapping[str, Any]:
        return PROTOCOLS[self.protocol].flags

    def lerobot_flags(self) -> dict[str, Any]:
        return {name: value for name, value in super().lerobot_flags().items() if name not in NOT_IN_LEROBOT}

    def experiment_details(self) -> dict[str, Any]:
        return {"camera_order": list(self.camera_names())}

    def known_fps(self) -> float:
        return self.fps

    @property
    def action_overshoot(self) -> float:  # type: ignore[override]
        """The demonstrations never leave the bounds. Absolute poses are in metres and radians, and ignore them."""
        return 1.2 if self.control_mode == "relative" else math.inf

    def how_it_runs(self) -> str:
        if self.protocol == Libero.protocol:
            return ""
        protocol = PROTOCOLS[self.protocol]
        kept = [
            f"--env.{name}={json.dumps(value)}"
            for name, value in protocol.flags.items()
            if getattr(self, name) == value
        ]
        text = f"--env.protocol={self.protocol} follows {protocol.origin}'s evaluation loop."
        if kept:
            text += f" It sets {' '.join(kept)}."
        if self.episode_length is None:
            limits = ", ".join(f"{steps} on {suite}" for suite, steps in protocol.step_limits.items())
            text += f" Its step limits are {limits}."
        return text

    def _departures(self) -> list[str]:
        """The user's flags that override the protocol."""
        names = ("episode_length", "init_states", "num_steps_wait", "fixture_seed")
        usual = {name: getattr(Libero, name) for name in names} | dict(self.implied_flags())
        given = {name: getattr(self, name) for name, value in usual.items() if getattr(self, name) != value}
        return [f"--env.{name}={json.dumps(value)}" for name, value in given.items()]

    def tasks(self) -> list[Task]:
        tasks = self._chosen()
        if self._mujoco() >= FIRST_TO_BREAK_A_TASK and (broken := list(filter(_is_broken_by_mujoco_3_4, tasks))):
            raise QuickrollError(
                f"MuJoCo {self._mujoco()} breaks task {broken[0].id} of {broken[0].group}, since 3.4 changed how boxes "
                "collide. Run `pip install 'mujoco<3.4'`, or choose other tasks with --env.task_ids."
            )
        return tasks

    def _chosen(self) -> list[Task]:
        suites = [suite for word in comma_list(self.task) for suite in self._groups_named(word)]
        if not suites or self.task_ids == []:
            raise QuickrollError(
                "No task is selected. Give a suite, as in --env.task=libero_10 --env.task_ids='[0,1]'."
            )
        tasks = []
        for suite in dict.fromkeys(suites):
            members = self._suite(suite)
            for task_id in range(len(members)) if self.task_ids is None else sorted(set(self.task_ids)):
                require_range(f"--env.task_ids of {suite}", task_id, 0, len(members) - 1)
                tasks.append(members[task_id])
        return tasks

    def catalog(self) -> list[Task]:
        return [task for suite in self._suites for task in self._suite(suite)]

    def _groups_named(self, word: str) -> list[str]:
        name = match_name(word, [*self._suites, *PAPER_NAMES], "LIBERO suite")
        return [PAPER_NAMES.get(name, name)]

    def conditions(self) -> list[str]:
        departure = PROTOCOLS[self.protocol].departure
        conditions = [departure] if departure else []
        if self.texture_colors == "installed" and self._mujoco() >= FIRST_TO_READ_SRGB:
            conditions.append(
                f"With --env.texture_colors=installed, MuJoCo {self._mujoco()} draws some textures darker than in "
                "LIBERO's demonstrations, above all libero_object's floor."
            )
        if departures := self._departures():
            conditions.append(
                f"This run departs from --env.protocol={self.protocol} by {' '.join(departures)}, "
                f"so its scores may not compare with {PROTOCOLS[self.protocol].origin}'s."
            )
        if self.fps != CONTROL_RATE:
            conditions.append(
                f"--env.fps={self.fps} changes the control rate. "
                f"LIBERO's is {CONTROL_RATE}, and scores at another do not compare with published ones."
            )
        if not self.hard_reset:
            conditions.append(
                "With --env.hard_reset=false an episode may depend on the ones before it on its worker, "
                "and scores do not compare with those of hard resets."
            )
        return conditions

    def idle_flags(self) -> dict[str, str]:
        return {}  # Its `fps` is the control rate.

    def is_prepared(self) -> bool:
        return files.has_assets()

    def prepare(self) -> None:
        files.fetch_assets()

    def simulator(self, task: Task) -> Simulator:
        from quickroll.benchmarks.libero.simulator import LiberoSimulator

        return LiberoSimulator(self, files.problem_file(task.name), files.start_states_file(task.name))

    def _count(self, init_states: int) -> int | None:
        """Without init states, the seed places the objects."""
        return init_states if self.init_states else None

    def _step_limit(self, suite: str) -> int:
        return self.episode_length or PROTOCOLS[self.protocol].step_limits[suite]

    def _suite(self, suite: str) -> list[Task]:
        steps = self._step_limit(suite)
        names = files.task_names()[suite]
        return [
            Task(f"{suite}/{name}", suite, i, files.task_text(name), steps, init_states=self._count(files.INIT_STATES))
            for i, name in enumerate(names)
        ]


def _is_broken_by_mujoco_3_4(task: Task) -> bool:
    return (task.base if isinstance(task, Variant) else task.name) == BROKEN_BY_MUJOCO_3_4
