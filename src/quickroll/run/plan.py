"""A command, checked and resolved, before anything heavy has been loaded."""

from dataclasses import dataclass, replace
from pathlib import Path

from quickroll.core.experiment import Experiment
from quickroll.core.notices import Notice, warning
from quickroll.core.policy import ModelOptions, PolicySource
from quickroll.core.records import Job, Task, VideoMode
from quickroll.core.renderer import Renderer
from quickroll.core.request import Request
from quickroll.core.simulation import Benchmark
from quickroll.core.traits import traits_of
from quickroll.core.wording import count
from quickroll.settings.latency import Latency
from quickroll.settings.options import Settings


@dataclass(frozen=True)
class Plan:
    settings: Settings
    benchmark: Benchmark
    source: PolicySource
    renderer: Renderer
    experiment: Experiment
    request: Request
    folder: Path
    threads: int
    latency: int = 0  # Steps.
    fresh_because: str = ""  # Why its folder is a new one, which the same command will not find again.
    sample_because: str = ""  # Why it asks for fewer episodes than its user did.

    def cut_to(self, n_episodes: int, because: str) -> "Plan":
        settings = self.settings.changed({"eval.n_episodes": n_episodes})
        request = replace(self.request, n_episodes=n_episodes, command=settings.command())
        return replace(self, settings=settings, request=request, sample_because=because)

    @property
    def model_options(self) -> ModelOptions:
        return ModelOptions(self.settings.eval.batch_size, self.threads, self.settings.job.tf32, self.latency)

    def notices(self) -> list[Notice]:
        request, traits = self.request, traits_of(self.benchmark)
        notices = [Notice(traits.path)] * bool(traits.path) + list(map(warning, self.benchmark.notices()))
        usual = traits.usual_episodes
        if usual and request.n_episodes > usual and not request.sample and not self.settings.eval.precision:
            notices.append(
                warning(
                    f"this benchmark's authors run {count(usual, 'episode')} a task. {request.n_episodes} a task "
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
        return Job(task, index, self.settings.job.seed + index, video, None, *filming, self.latency, only_failure)
