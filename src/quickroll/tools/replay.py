"""Making videos of stored episodes from their actions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from quickroll.benchmarks.registry import open_benchmark
from quickroll.engine.schedule import Schedule
from quickroll.engine.video_recorder import steps_a_frame
from quickroll.interfaces.errors import MAX_PARALLEL, VIDEO_FPS, VIDEO_SIZE, QuickrollError, require_range, unknown
from quickroll.interfaces.notices import Progress, warning
from quickroll.interfaces.records import SHORTCUTS, Job, Key, Needs, Outcome, Task
from quickroll.interfaces.simulation import Benchmark
from quickroll.policies.scripted import GivenSource, InWorkerPolicy
from quickroll.process.files import write_whole
from quickroll.reports.pages.report import write_report
from quickroll.results.store.folder import StoredRun, open_run
from quickroll.results.store.outputs import task_folder, video_path
from quickroll.results.summary import Summary
from quickroll.run.plan import RunSpec
from quickroll.run.resuming import code_flags
from quickroll.run.session import Session
from quickroll.settings.experiment import describe_differences
from quickroll.settings.flags import comma_list, flatten, section
from quickroll.settings.options import EvalSettings, require_video_shape
from quickroll.settings.secrets import revealed


@dataclass(frozen=True)
class Selection:
    task: str = ""
    index: str = ""
    failures: bool = False
    workers: int = 0
    env: dict[str, Any] = field(default_factory=dict)  # The flags with secrets, which a folder does not keep.
    trust_remote_code: bool = False
    video_size: int = VIDEO_SIZE
    video_fps: float = VIDEO_FPS

    def __post_init__(self) -> None:
        require_range("--workers", self.workers, 0, MAX_PARALLEL)
        require_video_shape("--", self.video_size, self.video_fps)


@dataclass
class Replays:
    videos: dict[Key, Path] = field(default_factory=dict)
    problems: dict[Key, str] = field(default_factory=dict)


class _FrameCount:
    def __init__(self, lengths: dict[Key, int], every: int, progress: Progress) -> None:
        self._lengths, self._every, self._progress = lengths, every, progress
        self._total = sum(self._frames(key, steps) for key, steps in lengths.items())
        self._drawn = 0
        self._by_episode: dict[Key, int] = {}

    def show(self, job: Job, steps: int) -> None:
        frames = self._frames(job.key, steps)
        self._drawn += frames - self._by_episode.get(job.key, 0)
        self._by_episode[job.key] = frames
        self._progress.frames(self._drawn, self._total)

    def _frames(self, key: Key, steps: int) -> int:
        return -(-steps // self._every) + (steps == self._lengths[key])


def replay(folder: Path, selection: Selection, progress: Progress) -> Replays:
    run = open_run(folder)
    replays = film(run, select(run, selection), selection, progress)
    if replays.videos:
        write_report(Summary(run))
    return replays


def stored_benchmark(
    run: StoredRun, env: dict[str, Any], trust_remote_code: bool, progress: Progress, how_to_trust: str
) -> Benchmark:
    """Open the run's benchmark, with `env` over its stored flags. A folder gives no consent to run code."""
    flags = {name: value for name, value in run.request.env_flags.items() if name != "trust_remote_code"}
    flags = section(revealed(flatten({"env": flags | env})), "env")
    if (named := code_flags(flatten({"env": flags}))) and not trust_remote_code:
        raise QuickrollError(
            f"The environment of the run in {run.folder} is code that --{named[0]} names. "
            f"If you trust it, {how_to_trust}."
        )
    benchmark = open_benchmark(flags, trust_remote_code)
    then = {name: version for name, version in run.experiment["simulator"].items() if name != "renderer"}
    if changes := describe_differences({"simulator": then}, {"simulator": benchmark.versions()}, ("then", "now")):
        progress.notice(
            warning(
                f"the simulator has changed since the run, so a replay may differ from its episode:\n{changes}",
                "repeatability",
            )
        )
    return benchmark


def film(run: StoredRun, wanted: dict[Task, list[int]], selection: Selection, progress: Progress) -> Replays:
    """Write the videos of these episodes into the run's folder."""
    replays = Replays()

    def keep(outcome: Outcome) -> None:
        job = outcome.job
        if problem := mismatch(run, outcome):
            replays.problems[job.key] = problem
        if outcome.video:
            # One that went otherwise stays out of the report, where it would pass for the episode.
            path = run.folder / video_path(job.task, job.index, "replays/diverged" if problem else "replays")
            write_whole(path, outcome.video)
            replays.videos[job.key] = path

    if any(wanted.values()):
        how_to_trust = "replay the run with --trust_remote_code"
        benchmark = stored_benchmark(run, selection.env, selection.trust_remote_code, progress, how_to_trust)
        play_for_videos(run, benchmark, wanted, selection, progress, keep)
    return replays


def play_for_videos(
    run: StoredRun,
    benchmark: Benchmark,
    wanted: dict[Task, list[int]],
    selection: Selection,
    progress: Progress,
    keep: Callable[[Outcome], None],
) -> None:
    def make_job(task: Task, index: int) -> Job:
        ((actions, _),) = run.arrays([(task.name, index)])
        return replace(
            stored_job(run, task, index),
            video="full",
            actions=actions,
            video_size=selection.video_size,
            video_fps=selection.video_fps,
        )

    def finish(outcome: Outcome) -> None:
        keep(outcome)
        frames.show(outcome.job, lengths[outcome.job.key])

    lengths = {(task.name, index): run.finished[task.name, index].steps for task in wanted for index in wanted[task]}
    schedule = Schedule(wanted, make_job, finish, lambda job, steps: frames.show(job, steps))
    with Session(progress) as session:
        source, options = (
            GivenSource(InWorkerPolicy(Needs(), "from stored actions")),
            EvalSettings(workers=selection.workers),
        )
        renderer, spares = session.local.renderer(benchmark), schedule.preview(3)[1:]
        work = RunSpec(benchmark, renderer, source, list(wanted), len(lengths), options, spares=spares)
        with session.local.loaded(work, schedule.preview) as (engine, replicas, _):
            frames = _FrameCount(lengths, steps_a_frame(engine.sample().fps, selection.video_fps), progress)
            engine.run(replicas, schedule)


def stored_job(run: StoredRun, task: Task, index: int) -> Job:
    """The job that plays a stored episode again."""
    score = run.finished[task.name, index]
    return Job(
        task, index, score.seed, success_at_end="success_at" in run.experiment, env_shortcuts=score.took(SHORTCUTS)
    )


def mismatch(run: StoredRun, outcome: Outcome) -> str | None:
    """How a second playing of a stored episode differs from the first."""
    if outcome.error:
        return outcome.error
    ((_, rewards),) = run.arrays([outcome.job.key])
    for step, (stored, again) in enumerate(zip(rewards, outcome.rewards, strict=False)):
        rounded_alike = np.float32(stored) == np.float32(again)  # One version of LeRobot rounds, and another not.
        if not rounded_alike and not np.isclose(stored, again, rtol=1e-9, atol=1e-12, equal_nan=True):
            return f"the reward at step {step} is {again:.6g}, and {stored:.6g} was stored"
    if (len(outcome.rewards), outcome.success) != (len(rewards), run.finished[outcome.job.key].success):
        return f"its length or success differs from the stored episode's, at step {len(outcome.rewards)}"
    checksum = run.finished[outcome.job.key].extra("state_checksum")  # An older folder has none.
    if checksum and outcome.state_checksum and not np.isclose(checksum, outcome.state_checksum, rtol=1e-6, atol=1e-6):
        return "its states differ from the stored episode's"
    return None


def select(run: StoredRun, selection: Selection) -> dict[Task, list[int]]:
    tasks = run.all_tasks()
    meanings: dict[str, set[str]] = {}
    for task in run.listed_tasks():
        for word in (task.name, task.name.removeprefix(f"{task.group}/"), task.group, task_folder(task)):
            meanings.setdefault(word.lower(), set()).add(task.name)
    names = set() if selection.task else set(tasks)
    for word in comma_list(selection.task.lower()):
        if word not in meanings:
            raise unknown("task", word, meanings, f"`quickroll status {run.folder}` shows this run's.")
        names |= meanings[word]
    spans = _index_spans(selection.index)
    keys = [key for key in sorted(run.finished) if key[0] in names and (not spans or any(key[1] in s for s in spans))]
    if not keys:
        raise QuickrollError(f"No stored episode matches. `quickroll status {run.folder}` shows what there is.")
    wanted: dict[Task, list[int]] = {}
    for name, index in keys:
        if not (selection.failures and run.finished[name, index].success):
            wanted.setdefault(tasks[name], []).append(index)
    return wanted


def _index_spans(text: str) -> list[range]:
    try:
        ends = [word.split("-", 1) for word in comma_list(text)]
        return [range(int(pair[0]), int(pair[-1]) + 1) for pair in ends]
    except ValueError:
        raise QuickrollError(f"--index must be numbers or spans, such as 3 or 0-4,7, not '{text}'.") from None
