"""SimplerEnv's flags, tasks and score."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, Literal

from quickroll.benchmarks.gym.reading import other_success
from quickroll.benchmarks.proxy import GuestBenchmark, python_command, versions_in
from quickroll.benchmarks.simpler.grids import AGGREGATION, BRIDGE, MATCHING, RAY_TRACED, Cell, cells
from quickroll.benchmarks.simpler.portable.progress import GRASPED
from quickroll.benchmarks.simpler.portable.stages import ready
from quickroll.benchmarks.simpler.simulator import SimplerSimulator
from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.records import Renderer, Staged, Task
from quickroll.interfaces.scoring import Scoring
from quickroll.interfaces.simulation import Simulator
from quickroll.process.guest import ask_once
from quickroll.process.vulkan import choose_vulkan
from quickroll.settings.flags import comma_list

HOW_TO_INSTALL = (
    "It has no package, and needs Python 3.10 or 3.11 with NumPy 1. Install it in an environment of its own by its "
    "authors' instructions (https://github.com/simpler-env/SimplerEnv#installation), and pass "
    "--env.python=PATH/TO/bin/python."
)
# They move the physics, the controllers or the pasted photo.
LIBRARIES = ("ruckig", "scipy", "opencv-python")
MEANS = {
    "Bridge": ["spoon", "carrot", "stack", "eggplant"],
    "VM, 3 tasks": ["vm_coke_can", "vm_move_near", "vm_drawer"],
    "VM, 4 tasks": ["vm_coke_can", "vm_move_near", "vm_drawer", "vm_apple"],
    "VA, 3 tasks": ["va_coke_can", "va_move_near", "va_drawer"],
    "VA, 4 tasks": ["va_coke_can", "va_move_near", "va_drawer", "va_apple"],
}
WITHOUT_RAY_TRACING = (
    "The paper draws the drawer tasks with ray tracing, and its authors say that policies rely on those shadows to "
    "judge depth. With --env.ray_tracing=false the score does not compare with published ones."
)
AT_ANY_STEP = (
    "SimplerEnv's own evaluator counts success at the last step. Counting it at any step gives a score that is at "
    "least as high, so compare it only with papers that do the same."
)

DEPARTURES = {
    "starvla": "starVLA's protocol gives every Bridge task 120 steps, where SimplerEnv's gives three of them 60.",
    "groot": "GR00T's protocol gives every task 300 steps, where SimplerEnv's gives 60 to 200, and ends an episode at "
    "its first success. The starts are those of SimplerEnv's paper, and every one counts. GR00T's loop draws them at "
    "random and counts the first episodes to end, which favours successes.",
}


@dataclass(frozen=True)
class Simpler(GuestBenchmark):
    """SimplerEnv on its paper's grids. Each start is a task, with one episode unless you ask for repeats.

    Attributes:
        task: `bridge`, `visual_matching` or `variant_aggregation`; columns such as `carrot` or `vm_drawer_open`; or
            starts by the beginning of their names or by a pattern, such as `va/coke_can/*/darker`. Separate several
            by commas.
        python: The Python in which SimplerEnv is installed, as a path or a command.
        success_at: Whether success counts at the `last step`, as in the paper, or at `any step`. The other figure is
            printed beside the score.
        terminate_episode: Take an eighth value in each action. If it is above 0, the episode ends after that action,
            as RT-1's do, or the apple task goes on to its second prompt.
        ray_tracing: Draw the drawer and apple tasks with ray tracing, as the paper does.
        protocol: Whose step limits to use. `starvla` has 120 steps on every Bridge task. `groot` has 300 on every task,
            and ends an episode at its first success.
    """

    task: str = BRIDGE
    success_at: Literal["last step", "any step"] = "last step"
    terminate_episode: bool = False
    ray_tracing: bool = True
    protocol: Literal["simpler", "starvla", "groot"] = "simpler"

    known_as = "simpler"
    packages = ("mani_skill2_real2sim", "sapien")
    not_in_experiment = ("task", "python", "success_at")  # The run itself records `success_at`.
    uses_opengl = True
    has_expert = True
    worker_gigabytes = 1.2
    usual_episodes = 1
    how_to_install = HOW_TO_INSTALL

    def tasks(self) -> list[Task]:
        chosen = _chosen(self.task)
        if len({cell.suite == BRIDGE for cell in chosen.values()}) > 1:
            raise QuickrollError(
                "The Bridge tasks and the Google robot's have different frames and opposite gripper signs, so one run "
                "cannot hold both. Run them apart."
            )
        return [task for task in self.catalog() if task.name in chosen]

    def catalog(self) -> list[Task]:
        return [replace(task, max_steps=self._step_limit(task)) for task in _catalog()]

    def _step_limit(self, task: Task) -> int:
        if self.protocol == "starvla" and cells()[task.name].suite == BRIDGE:
            return 120
        return 300 if self.protocol == "groot" else task.max_steps

    def experiment(self) -> dict[str, Any]:
        """The default protocol is left out, as in folders from before that flag."""
        return {name: value for name, value in super().experiment().items() if (name, value) != ("protocol", "simpler")}

    def simulator(self, task: Task) -> Simulator:
        return SimplerSimulator(task, self.python, self.terminate_episode, self.ray_tracing, self.protocol == "groot")

    def scoring(self) -> Scoring:
        """A start may be in two columns, so a run's mean is over whole tasks, and leaves out the camera variants."""
        whole = list(dict.fromkeys(cell.groups[-1] for cell in _chosen(self.task).values()))
        counted = [group for group in whole if "camera" not in group] or whole
        means = {name: groups for name, groups in MEANS.items() if set(groups) <= set(counted)}
        if counted not in means.values() and len({task.group for task in self.tasks()}) > 1:
            means[f"Mean of {len(counted)} tasks" if len(counted) > 1 else f"All of {counted[0]}"] = counted
        columns = [other_success(self.success_at)]
        if self._is_bridge():
            columns.append(GRASPED)
        return Scoring(bounds=dict.fromkeys(columns, (0, 1)), columns=columns, success_at=self.success_at, means=means)

    def versions(self) -> dict[str, str]:
        return versions_in(self.python, (*self.packages, *LIBRARIES))

    def conditions(self) -> list[str]:
        conditions = []
        if self.protocol == "groot" or (self.protocol == "starvla" and self._is_bridge()):
            conditions.append(DEPARTURES[self.protocol])
        if self._has_ray_traced_tasks() and not self.ray_tracing:
            conditions.append(WITHOUT_RAY_TRACING)
        if self.success_at == "any step":
            conditions.append(AT_ANY_STEP)
        return conditions

    def known_fps(self) -> float:
        return 5 if self._is_bridge() else 3

    def _is_bridge(self) -> bool:
        return next(iter(_chosen(self.task).values())).suite == BRIDGE

    def _has_ray_traced_tasks(self) -> bool:
        return any(RAY_TRACED.keys() <= cell.start.arguments.keys() for cell in _chosen(self.task).values())

    def choose_renderer(self, device: str, stored: str | None, card: int) -> Renderer:
        return choose_vulkan(device, stored, card, self.ray_tracing and self._has_ray_traced_tasks())

    def prepare_tasks(self, tasks: Sequence[Task]) -> None:
        starts = [cells()[task.name].start for task in tasks]
        solid = sorted({start.stage for start in starts if "Drawer" not in start.env})
        stages = sorted({start.stage for start in starts})
        ask_once(python_command(self.python), ready, stages, solid)


@cache
def _catalog() -> tuple[Task, ...]:
    """In the order of the paper's columns, in which a task's parts come before the whole."""
    by_whole: dict[str, dict[str, list[Cell]]] = {}
    for cell in cells().values():
        for group in cell.groups:
            by_whole.setdefault(cell.groups[-1], {}).setdefault(group, []).append(cell)
    return tuple(
        Staged(cell.name, group, number, cell.start.text, cell.start.max_steps, cell.start.robot, init_states=1)
        for whole, groups in by_whole.items()
        for group in sorted(groups, key=whole.__eq__)
        for number, cell in enumerate(groups[group])
    )


@cache
def _chosen(flag: str) -> dict[str, Cell]:
    names: set[str] = set()
    for typed in comma_list(flag) or [BRIDGE]:
        word = re.sub(r"(?<=[a-z])[\s-]+", "_", typed.lower()).strip("/")
        found = {
            name
            for name, cell in cells().items()
            if word in (cell.suite, *cell.groups) or fnmatchcase(name, word) or fnmatchcase(name, f"{word}/*")
        }
        if not found:
            known = {BRIDGE, MATCHING, AGGREGATION, *(group for cell in cells().values() for group in cell.groups)}
            raise unknown("SimplerEnv task", typed, known)
        names |= found
    return {name: cell for name, cell in cells().items() if name in names}
