"""A command, checked and resolved, before anything heavy has been loaded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from quickroll.bridge.versions import installed_version, version_warning
from quickroll.interfaces.notices import Notice, condition, count, warning
from quickroll.interfaces.records import Job, Key, Renderer, Task, VideoMode
from quickroll.interfaces.runner import ModelOptions, PolicySource
from quickroll.interfaces.simulation import Benchmark
from quickroll.process.rendering import why_not_on_the_gpu
from quickroll.results.identity import LAUNCH_VARIABLE, Identity, Launch
from quickroll.results.metrics import Metric
from quickroll.results.request import Order, Request
from quickroll.results.store.study_file import STUDY_FILE
from quickroll.settings.experiment import Experiment
from quickroll.settings.options import EvalSettings, Latency, Settings


class RunSpec(NamedTuple):
    """What a machine needs to know to run episodes."""

    benchmark: Benchmark
    renderer: Renderer
    source: PolicySource
    tasks: Sequence[Task]
    episodes: int
    options: EvalSettings = EvalSettings()
    model: ModelOptions = ModelOptions()
    spares: Sequence[Job] = ()  # Episodes to try if the first cannot be set up.


@dataclass(frozen=True)
class Plan:
    settings: Settings
    benchmark: Benchmark
    source: PolicySource
    renderer: Renderer
    identity: Identity
    launch: Launch
    request: Request
    folder: Path
    threads: int
    latency: int = 0  # Steps.
    rows: int = 0  # The size of a checkpoint's batches, if it runs in batches.
    sample_because: str = ""  # Why it asks for fewer episodes than its user did.
    given_up: set[Key] = field(default_factory=set)  # This command has tried them, in this plan or a cut of it.

    @property
    def experiment(self) -> Experiment:
        return self.identity.experiment

    @cached_property
    def order(self) -> Order:
        return Order(self.request.tasks, self.settings.job.seed)

    @property
    def headline(self) -> Metric:
        return Metric.named(self.request.scoring.headline, self.request.scoring, {})

    def child_environment(self) -> dict[str, str]:
        """What a shard needs besides the public flags."""
        return self.settings.secrets | {LAUNCH_VARIABLE: self.launch.id}

    def cut_to(self, size: int, because: str) -> "Plan":
        """The plan for only the first `size` episodes of its order."""
        if size >= self.request.population:
            return self
        request = self.request.first(size, self.order)
        settings = self.settings.changed(
            {"eval.n_episodes": request.n_episodes} | ({"eval.sample": size} if request.sample else {})
        )
        return replace(
            self, settings=settings, request=replace(request, command=settings.command()), sample_because=because
        )

    def work(self, episodes: int = 0, to_come: Iterable["Plan"] = ()) -> RunSpec:
        options, dealt = self.settings.eval, self.request.distinct(self.settings.eval.shard)
        weights = frozenset(str(plan.experiment["policy"].get("weights")) for plan in to_come)
        in_a_study = (self.folder.parent / STUDY_FILE).exists()  # Its cells share their processes, and so their logs.
        logs = (self.folder.parent if in_a_study else self.folder).absolute() / "logs"
        model = ModelOptions(
            batch_size=options.batch_size,
            threads=self.threads,
            tf32=self.settings.job.tf32,
            latency=self.latency,
            wanted_later=weights,
            logs=logs,
            timeout=options.timeout_s,
            allow_mismatch=options.allow_mismatch,
            resume=self.settings.job.resume,
            rows=self.rows,
        )
        tasks = self.request.tasks
        spares = [self.job(tasks[-1], 1), self.job(tasks[0], 2)]
        episodes = episodes or sum(map(len, dealt.values()))
        return RunSpec(self.benchmark, self.renderer, self.source, list(dealt), episodes, options, model, spares)

    def notices(self) -> list[Notice]:
        request = self.request
        notices = [Notice(how)] if (how := self.benchmark.how_it_runs()) else []
        notices += map(warning, self.benchmark.notices())
        is_chosen_here = self.settings.job.backend == "local" and self.settings.eval.render_device == "auto"
        if is_chosen_here and (reason := why_not_on_the_gpu(self.renderer)):
            notices.append(warning(f"the simulators draw on the CPU, which is far slower. {reason}", "speed"))
        notices += [condition(text, "protocol") for text in self.benchmark.conditions()]
        cap = self.settings.eval.max_episode_steps
        if cap and any(task.max_steps > cap for task in self.benchmark.tasks()):
            notices.append(condition(f"--eval.max_episode_steps={cap} cuts the episodes short.", "protocol"))
        if rule := self.benchmark.how_success_is_read():
            notices.append(condition(rule, "success"))
        if untested := version_warning(installed_version()):
            notices.append(condition(untested, "score"))
        if self.launch.is_a_lone_shard and (doubt := self.identity.unverified):
            notices.append(condition(f"The shards were started by separate commands, and {doubt}.", "reuse"))
        usual = self.benchmark.usual_episodes
        if usual and request.n_episodes > usual and not request.sample and not self.settings.eval.precision:
            notices.append(
                Notice(
                    f"This benchmark's authors run {count(usual, 'episode')} a task. {request.n_episodes} a task "
                    f"are {request.population:,} in all, and take {request.n_episodes / usual:g} times as long. "
                    f"Pass --eval.n_episodes={usual} for their score, or --eval.sample=500 for an estimate of it.",
                    "speed",
                )
            )
        if self.latency and Latency.read(self.settings.eval.latency).unit:
            notices.append(Notice(f"A latency of {self.settings.eval.latency} is {count(self.latency, 'step')} here."))
        return notices

    def job(self, task: Task, index: int) -> Job:
        options = self.settings.eval
        video: VideoMode = "none" if not options.n_videos else "seen" if options.video == "failures" else options.video
        only_failure = options.video == "failures" or index >= options.n_videos
        filming = options.video_size, options.video_fps
        at_end = self.request.scoring.success_at == "last step"
        seed = self.settings.job.seed + index
        job = Job(task, index, seed, video, None, *filming, self.latency, only_failure, at_end, options.env_shortcuts)
        return replace(job, headline=self.request.scoring.headline)
