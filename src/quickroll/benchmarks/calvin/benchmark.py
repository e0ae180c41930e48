"""CALVIN's flags, tasks and score."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from quickroll.benchmarks.calvin import installed
from quickroll.benchmarks.calvin.chains import SENTENCES, chains
from quickroll.benchmarks.calvin.portable.player import FPS, LENGTH, SUBTASK_STEPS, solved
from quickroll.benchmarks.calvin.simulator import CalvinSimulator
from quickroll.benchmarks.proxy import GuestBenchmark
from quickroll.interfaces.errors import MAX_STEPS, QuickrollError, require_range
from quickroll.interfaces.records import Renderer, Staged, Task
from quickroll.interfaces.scoring import Scoring
from quickroll.interfaces.simulation import Simulator
from quickroll.settings.flags import comma_list

GROUP = "calvin_D"
SUBTASKS = 5
CHAIN_NUMBERS = re.compile(r"(?:chain[ _-]?)?(\d{1,9})(?: ?- ?(\d{1,9}))?")
HOW_TO_INSTALL = (
    "It has no package. Clone https://github.com/mees/calvin_env, and run `pip install -e .` in the clone. Nothing "
    "else of CALVIN is needed. If it is in another environment, pass --env.python=PATH/TO/bin/python."
)
LIT_CHAINS = "185 of the 1,000 chains start with the LED lit and ask to turn it off"
ON_THE_FIXED_VERSION = (
    f"CALVIN's simulator is calvin_env {installed.FIXED}, in which one press turns off an LED that starts lit. In "
    f"{installed.PINNED}, which mees/calvin pins, it takes two, so scores from that version can be lower: {LIT_CHAINS}."
)
ON_THE_PINNED_VERSION = (
    f"In calvin_env {installed.PINNED}, which mees/calvin pins, the first press does not turn off an LED that starts "
    f"lit. {LIT_CHAINS}, so the score can be lower than on {installed.FIXED}, the main branch of mees/calvin_env, "
    "which fixes that. Compare only with scores from the same version."
)
ON_ANOTHER_VERSION = (
    f"This copy of calvin_env is neither {installed.PINNED}, which mees/calvin pins, nor {installed.FIXED}, the main "
    "branch of mees/calvin_env: its code, configuration or meshes differ from both. Its scores may not compare with "
    f"published ones. Check whether it has the later one's fix of the button: {LIT_CHAINS}."
)
WITH_TINY_RENDERER = (
    "CALVIN's data set was drawn with EGL, and TinyRenderer's frames differ from those in 97% of their pixels. Users "
    "report much lower scores with it. Drop --env.renderer=tiny for a score that compares with published ones."
)


@dataclass(frozen=True)
class Calvin(GuestBenchmark):
    """CALVIN's 1,000 chains of five subtasks in scene D. Each chain is a task with one episode.

    Attributes:
        task: The chains to run, as numbers and spans such as 4,13,30-39. The default is all of them. For a fair
            sample of the 1,000, use --eval.sample=N instead.
        python: The Python that has calvin_env, as a path or a command such as 'conda run -n calvin_venv python'. The
            default is quickroll's own.
        control_mode: Whether an action is a change of the hand's target (relative) or the target itself (absolute).
        renderer: egl draws frames as in CALVIN's data set. tiny is pybullet's TinyRenderer, which needs no OpenGL, but
            draws other pixels, on which trained policies are reported to score much lower.
        subtask_steps: The step limit of each subtask. Lower it for a smoke test, whose score compares with no other.
    """

    task: str = GROUP
    control_mode: Literal["relative", "absolute"] = "relative"
    renderer: Literal["egl", "tiny"] = "egl"
    subtask_steps: int = SUBTASK_STEPS

    known_as = "calvin"
    packages = ("calvin_env", "pybullet")
    not_in_experiment = ("task", "python")
    uses_opengl = True
    has_expert = True
    worker_gigabytes = 0.7
    usual_episodes = 1
    authors_method = "step"
    how_to_install = HOW_TO_INSTALL

    def __post_init__(self) -> None:
        require_range("--env.subtask_steps", self.subtask_steps, 1, MAX_STEPS // SUBTASKS)

    def experiment(self) -> dict[str, Any]:
        """The usual limit is left out, as in folders from before that flag."""
        return {
            name: value
            for name, value in super().experiment().items()
            if (name, value) != ("subtask_steps", SUBTASK_STEPS)
        }

    def tasks(self) -> list[Task]:
        every = self.catalog()
        return [every[number] for number in sorted({*self._numbers(len(every))})]

    def catalog(self) -> list[Task]:
        texts = (", then ".join(SENTENCES[name] for name in chain.subtasks) for chain in chains())
        return [
            Staged(f"chain_{number}", GROUP, number, text, SUBTASKS * self.subtask_steps, GROUP, init_states=1)
            for number, text in enumerate(texts)
        ]

    def simulator(self, task: Task) -> Simulator:
        return CalvinSimulator(
            task, self.python, self.renderer == "egl", self.control_mode == "absolute", self.subtask_steps
        )

    def scoring(self) -> Scoring:
        in_a_row = {solved(number): str(number) for number in range(1, SUBTASKS + 1)}
        return Scoring(LENGTH, {LENGTH: (0, SUBTASKS)}, list(in_a_row), headings=in_a_row | {LENGTH: "Avg. len."})

    def versions(self) -> dict[str, str]:
        return dict(installed.versions(self.python))

    def known_fps(self) -> float:
        return FPS

    def how_it_runs(self) -> str:
        return ON_THE_FIXED_VERSION if self.versions().get("calvin_env") == installed.FIXED else ""

    def conditions(self) -> list[str]:
        on_versions = {installed.FIXED: [], installed.PINNED: [ON_THE_PINNED_VERSION]}
        on_version = on_versions.get(self.versions()["calvin_env"], [ON_ANOTHER_VERSION])
        conditions = [*on_version, WITH_TINY_RENDERER] if self.renderer == "tiny" else on_version
        if self.subtask_steps != SUBTASK_STEPS:
            conditions.append(f"A subtask has {self.subtask_steps} steps, where CALVIN's protocol has {SUBTASK_STEPS}.")
        return conditions

    def choose_renderer(self, device: str, stored: str | None, card: int) -> Renderer:
        if self.renderer == "egl":
            return installed.egl_renderer(self.python, device, stored, card)
        if device == "gpu":
            raise QuickrollError("--env.renderer=tiny draws on the CPU. Drop it, or drop --eval.render_device=gpu.")
        return installed.TINY_RENDERER

    def _numbers(self, total: int) -> list[int]:
        numbers: list[int] = []
        for word in comma_list(self.task.lower()) or [GROUP.lower()]:
            match = CHAIN_NUMBERS.fullmatch(f"0-{total - 1}" if word == GROUP.lower() else word)
            if not match or not int(match[1]) <= int(match[2] or match[1]) < total:
                raise QuickrollError(
                    f"CALVIN has no chain '{word[:80]}'. --env.task takes numbers from 0 to {total - 1} and spans of "
                    f"them, as in 4,13,30-39. Leave it out to run all, and add --eval.sample=100 for a fair sample."
                )
            numbers += range(int(match[1]), int(match[2] or match[1]) + 1)
        return numbers
