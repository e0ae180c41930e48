"""What a benchmark can say of itself, beyond its tasks and its simulator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from quickroll.core.records import Task
from quickroll.core.renderer import Renderer


@dataclass(frozen=True, kw_only=True)
class Traits:
    """Optional facts about a benchmark. `Benchmark.traits` returns them, and each default is the safe choice.

    ```python
    def traits(self):
        return quickroll.Traits(fps=20, usual_episodes=25, gripper=6)
    ```

    Attributes:
        fps: The steps in a simulated second, if that is known without building a simulator.
        usual_episodes: The episodes for each task, if its authors prescribe another number than LeRobot's 50.
        shares_a_process: Its simulators keep nothing global, so their steps can interleave in one process.
        is_lerobots_own: Its observations have been through LeRobot's environment already.
        served: Another process simulates it, and takes one client.
        unverifiable: Why it could change without its experiment changing, if it could.
        gripper: The index of the action's gripper value, which is -1 to open and +1 to close.
        gripper_holds_at_zero: Only a negative value opens the gripper.
        overshoot: Sound policies' actions stay within this many times the bounds, at most steps.
        path: A sentence on how it is simulated, which the run prints.
        success_rule: A sentence on how success is read, which is shown beside the score.
        authors_method: The method that its authors' loop calls on a model, with the raw observation and the goal.
        perturbations: The kinds of its variants, in the order of its paper's columns.
        fetched_tasks: A description of its tasks, if listing them needs a download.
        fetch: Downloads what only the given tasks need.
        details: Returns the parts of the experiment that older run folders lack.
        how_to_install: Sentences on installing a simulator that often lives in another Python.
        choose_renderer: Chooses the renderer, if it does not draw through MuJoCo. It takes `--eval.render_device`, a
            resumed run's renderer, and the number of the card.
    """

    fps: float | None = None
    usual_episodes: int | None = None
    shares_a_process: bool = False
    is_lerobots_own: bool = False
    served: bool = False
    unverifiable: str = ""
    gripper: int | None = None
    gripper_holds_at_zero: bool = False
    overshoot: float = 10
    path: str = ""
    success_rule: str = ""
    authors_method: str = ""
    perturbations: tuple[str, ...] = ()
    fetched_tasks: str = ""
    fetch: Callable[[Sequence[Task]], None] = lambda tasks: None
    details: Callable[[], dict[str, Any]] = field(default=dict)
    how_to_install: str = ""
    choose_renderer: Callable[[str, str | None, int], Renderer] | None = None
