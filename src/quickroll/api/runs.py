"""A run as Python sees it."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from quickroll.api.notebook import in_words, video_html
from quickroll.benchmarks.gym.objects import with_objects_packed
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Progress, count
from quickroll.interfaces.records import Array, Outcome, Task, Variant
from quickroll.interfaces.simulation import Benchmark
from quickroll.reports.comparability import read_varied
from quickroll.reports.compare import comparison
from quickroll.reports.compare.sides import Side, one_row, read_side, side_from
from quickroll.reports.compare.verdicts import as_data, comparison_table
from quickroll.reports.eval_info import eval_info
from quickroll.reports.layout import as_html
from quickroll.reports.pages.videos import best_video
from quickroll.reports.scores import score_table
from quickroll.reports.table.finding import entry_of
from quickroll.results.store.folder import StoredRun, open_run
from quickroll.results.summary import BREAKDOWNS, Summary
from quickroll.settings.decoding import as_path
from quickroll.settings.experiment import DETAILS
from quickroll.settings.flags import flatten
from quickroll.tools.published_gap import published_side, reproduction


@dataclass
class _Origin:
    """What a run's episodes are played again from. The simulators are imported only then."""

    run: StoredRun
    opened: Benchmark | None = None
    env: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False

    def benchmark(self) -> Benchmark:
        from quickroll.tools.replay import stored_benchmark

        if self.opened is None:
            how_to_trust = "open the run with quickroll.load(folder, trust_remote_code=True)"
            self.opened = stored_benchmark(self.run, self.env, self.trust_remote_code, Progress(), how_to_trust)
        return self.opened

    def video(self, name: str, index: int) -> bytes:
        """Return the folder's video of an episode, or else film one without storing it."""
        run, task = self.run, self.run.all_tasks()[name]
        if path := best_video(task, index, run.finished[name, index], run.folder):
            return (run.folder / path).read_bytes()
        from quickroll.tools.replay import Selection, mismatch, play_for_videos

        played: list[Outcome] = []
        play_for_videos(run, self.benchmark(), {task: [index]}, Selection(), Progress(), played.append)
        if problem := mismatch(run, played[0]):
            raise QuickrollError(f"It goes otherwise when it is played again: {problem}.")
        if not played[0].video:
            raise QuickrollError("Its simulator draws no picture.")
        return played[0].video


@dataclass(frozen=True, eq=False)
class Episode:
    """One finished episode of a `Run`. In a notebook, it is shown as its video.

    Attributes:
        task_group: The suite or group that its task is reported under.
        task_id: The number of its task in that group.
        task_name: The name of its task.
        index: Its number among the episodes of its task, from 0.
        seed: The seed that it was reset with, which is the run's seed plus `index`.
        success: Whether it succeeded.
        sum_reward: The sum of its rewards.
        max_reward: Its highest reward.
        actions: The actions that were sent to the simulator, with shape (steps, action size).
        rewards: The reward of each step, with shape (steps,).
        measures: What it stored of `Simulator.measures`, such as its `"progress"`.
    """

    task_group: str
    task_id: int
    task_name: str
    index: int
    seed: int
    success: bool
    sum_reward: float
    max_reward: float
    actions: Array = field(repr=False)
    rewards: Array = field(repr=False)
    measures: dict[str, float] = field(default_factory=dict)

    def observations(self, cameras: str | Sequence[str] | None = None, *, raw: bool = False) -> list[Any]:
        """Play the stored actions again, and return the observation before each of them.

        Each is a dictionary as a Python policy gets it, such as `{"observation.state": array, "task": text}`.

        Args:
            cameras: The cameras and sensors to render, by those names. The default is every camera, and `[]` is none.
            raw: Return a Gymnasium environment's own observations instead.

        Raises:
            QuickrollError: If the replay differs from the episode in a reward, its length, its success or its states.
        """
        from quickroll.tools.observations import observations_of, raw_observations_of

        origin, key = self._origin, (self.task_name, self.index)
        if not raw:
            cameras = [cameras] if isinstance(cameras, str) else cameras
            return observations_of(origin.run, origin.benchmark(), key, cameras, Progress())
        if cameras is not None:
            raise QuickrollError("The environment's own observation is given as it is. Drop cameras or raw=True.")
        return raw_observations_of(origin.run, origin.benchmark(), key, Progress())

    def frames(self) -> Array:
        """Play the stored actions again, and return an upright picture before each of them.

        The shape is (steps, height, width, 3). They are the first camera's, or without one the environment's
        `render()`. Unlike a video's, they are neither shrunk nor compressed.

        Raises:
            QuickrollError: If the replay differs, as for `observations`, or the simulator draws no picture.
        """
        from quickroll.tools.observations import frames_of

        return frames_of(self._origin.run, self._origin.benchmark(), (self.task_name, self.index), Progress())

    @property
    def _origin(self) -> _Origin:
        """It is no field, so that `dataclasses.asdict` and pandas see only the episode's data."""
        if "origin" not in vars(self):
            raise QuickrollError("Only an episode of a Run can be played again. Take it from run.episodes.")
        origin: _Origin = vars(self)["origin"]
        return origin

    def _repr_html_(self) -> str:
        outcome = "a success with " if self.success else ""
        caption = (
            f"{self.task_name}, episode {self.index}, seed {self.seed}: {outcome}a return of {self.sum_reward:.4g} "
            f"in {count(len(self.actions), 'step')}."
        )
        try:
            return video_html(self._origin.video(self.task_name, self.index), caption)
        except QuickrollError as error:
            return in_words(f"{caption} There is no video of it. {error}")


class Run:
    """The results in a run folder, as `evaluate` and `load` return them.

    ```python
    run = quickroll.load("outputs/demo")
    print(run.info["overall"]["pc_success"])
    failures = [episode for episode in run.episodes if not episode.success]
    ```

    The scores are those that the folder held when it was opened. Call `load` again to follow a run that is under way.
    In a notebook, a run is shown as its table of scores.
    """

    def __init__(self, summary: Summary, benchmark: Benchmark | None = None) -> None:
        self._summary, self._origin = summary, _Origin(summary.run, benchmark)

    @property
    def output_dir(self) -> Path:
        """The run's folder. Actions and rewards are read from it when `episodes` is first used."""
        return self._summary.run.folder

    @property
    def complete(self) -> bool:
        """Whether every episode that the latest command asked for has finished."""
        return self._summary.complete

    @property
    def errors(self) -> dict[tuple[str, int], str]:
        """The message of each episode that ended in an error, by task name and index."""
        return dict(self._summary.errors)

    @property
    def conditions(self) -> list[str]:
        """Whatever qualifies the score, in sentences: the rule for success, overrides, retries, missing episodes."""
        return [notice.text for notice in self._summary.conditions]

    @cached_property
    def info(self) -> dict[str, Any]:
        """The content of `eval_info.json`."""
        return eval_info(self._summary)

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting that can change the score, under dotted names such as `"policy.n_action_steps"`."""
        experiment = {name: value for name, value in self._summary.run.experiment.items() if name != DETAILS}
        simulator = {f"simulator.{name}": value for name, value in experiment.pop("simulator").items()}
        return copy.deepcopy(flatten(experiment)) | simulator

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A dictionary for each of `episodes`, without its arrays. `pandas.DataFrame(run.rows)` makes a table."""
        return [
            {"task_group": result.task.group, "task_id": result.task.id, "task_name": result.task.name, "index": index}
            | {name: getattr(score, name) for name in ("seed", "success", "steps", "sum_reward", "max_reward")}
            | {name: getattr(result.task, name) for name in BREAKDOWNS if isinstance(result.task, Variant)}
            | {f"measures.{name}": value for name, value in score.measures.items()}
            for result in self._summary.distinct
            for index, score in result.scores.items()
        ]

    @cached_property
    def episodes(self) -> list[Episode]:
        """The finished episodes that the latest command asked for, by task and then by index."""
        return self._read([(result.task, index) for result in self._summary.distinct for index in result.scores])

    @cached_property
    def stored_episodes(self) -> list[Episode]:
        """Every finished episode in the folder, whichever command asked for it."""
        tasks = self._summary.run.all_tasks()
        return self._read([(tasks[name], index) for name, index in sorted(self._summary.run.finished)])

    def _read(self, wanted: list[tuple[Task, int]]) -> list[Episode]:
        run = self._summary.run
        episodes = []
        for (task, index), arrays in zip(wanted, run.arrays((task.name, i) for task, i in wanted), strict=True):
            score = run.finished[task.name, index]
            outcome = score.seed, score.success, score.sum_reward, score.max_reward
            episodes.append(Episode(task.group, task.id, task.name, index, *outcome, *arrays, score.measures))
            vars(episodes[-1])["origin"] = self._origin
        return episodes

    def __repr__(self) -> str:
        overall = self._summary.overall
        missing = f", {overall.missing} missing" if overall.missing else ""
        metric = self._summary.headline
        score = f"{overall.successes} of {overall.n} succeeded"
        score = score if metric.is_success else f"{metric.name} {metric.text(overall.value(metric))}"
        return f"<Run {str(self.output_dir)!r}: {score}{missing}>"

    def _repr_html_(self) -> str:
        return as_html(score_table(self._summary), str(self.output_dir))


def load(
    output_dir: str | os.PathLike[str], *, trust_remote_code: bool = False, env: Mapping[str, Any] | None = None
) -> Run:
    """Open the run in a folder, whether it has finished or not. This does not import PyTorch.

    Args:
        output_dir: The run's folder.
        trust_remote_code: Let its episodes be played again although its environment is code that the folder names.
        env: The `--env.*` flags that playing them again needs and a folder cannot keep: a secret, or as "entry" an
            environment that was in memory.

    Raises:
        QuickrollError: If the folder holds no run, or a damaged one.
    """
    run = Run(Summary(open_run(as_path(os.fspath(output_dir), "output_dir"))))
    run._origin.env, run._origin.trust_remote_code = with_objects_packed(env or {}), trust_remote_code
    return run


class _ComparisonData(dict[str, Any]):
    """A comparison's plain data, which a notebook shows as a table."""

    html = ""

    def _repr_html_(self) -> str:
        return self.html


type Comparable = Run | str | os.PathLike[str]


def compare(
    first: Comparable | Sequence[Comparable], second: Comparable | Sequence[Comparable], vary: str | Sequence[str] = ()
) -> dict[str, Any]:
    """Compare two runs on the episodes that they share, and return what `quickroll compare --json` prints.

    ```python
    result = quickroll.compare("outputs/baseline", "outputs/ours")
    print(result["better"], result["overall"]["difference"], result["verdict"])
    ```

    Each side is a `Run`, a run's folder or an `eval_info.json`. It may also be a list of runs or folders, which are
    the repeats of one method. If the sides differ in a condition, such as the step limit, there is a verdict only if
    their study varied it, if they are known to be one policy, or if `vary` names it, as in `vary=["max_steps"]`.
    One side may be a published figure, such as `"published.yaml/OpenVLA"` or `"76.5%/500"`. The result then has
    `within_sampling_error`, `departures` and `tasks` in place of `better` and `per_task`.

    Returns:
        A dictionary in which `first` is "A" and `second` is "B". `better` is one of the two, or None if the episodes
            cannot tell them apart or there is no verdict.
            `verdict` says so in a sentence, and `overall` and `per_task` hold the figures.
            A notebook shows it as a table.

    Raises:
        QuickrollError: If a side cannot be read, or the two cannot be compared.
    """

    varied = read_varied([vary] if isinstance(vary, str) else vary)

    def read(side: Comparable | Sequence[Comparable]) -> Side:
        if isinstance(side, str | os.PathLike):
            return read_side(os.fspath(side), varied)
        runs = [one if isinstance(one, Run) else load(one) for one in ([side] if isinstance(side, Run) else side)]
        if not runs:
            raise QuickrollError("compare() got an empty list. Give at least one run for each side.")
        return side_from(
            ",".join(str(run.output_dir) for run in runs), [entry_of(run._summary) for run in runs], varied
        )

    for cited, own in ((first, second), (second, first)):
        if isinstance(cited, str | os.PathLike) and (paper := published_side(os.fspath(cited))):
            side = read(own)
            against = reproduction(paper, side.label, one_row(side.label, side.entries, varied))
            data = _ComparisonData(against.as_data())
            data.html = as_html(against.table())
            return data
    result = comparison.compare(read(first), [read(second)], varied)[0]
    data, table = _ComparisonData(as_data(result)), comparison_table(result)
    table.notes += [f"A is {result.first.label}, and B is {result.second.label}.", *data["conditions"], *data["notes"]]
    data.html = as_html(table, data["verdict"])
    return data
