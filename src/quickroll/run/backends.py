"""Where a session's episodes run: here, on Ray or on SLURM."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache

from quickroll.core.errors import QuickrollError
from quickroll.core.notices import Notice
from quickroll.core.policy import PolicySource
from quickroll.core.progress import Progress
from quickroll.core.records import Sample
from quickroll.core.renderer import NO_RENDERER, Renderer
from quickroll.engine.schedule import ATTEMPTS, Schedule
from quickroll.machine.gpus import gpu_at, visible_gpus
from quickroll.machine.hardware import usable_cores
from quickroll.machine.rendering import choose_renderer
from quickroll.run.batch_advice import BatchAdviser
from quickroll.run.capacity import renderers_that_fit
from quickroll.run.host import Host, Work
from quickroll.run.ledger import Ledger, open_ledger
from quickroll.run.meter import LocalMeter
from quickroll.run.plan import Plan
from quickroll.run.ray.cluster import Cluster
from quickroll.run.slurm.backend import run_on_slurm
from quickroll.settings.options import EvalSettings
from quickroll.views.summary import Summary


class Backend(ABC):
    @abstractmethod
    def renderer(self, options: EvalSettings, source: PolicySource, stored: str | None) -> Renderer: ...

    def cores_for_a_model(self) -> int:
        return usable_cores()

    def sample(self, plan: Plan) -> Sample | None:
        """If one can be had without running anything elsewhere."""
        return None

    @abstractmethod
    def run(self, plans: Sequence[Plan], progress: Progress, began: float) -> list[Summary] | None:
        """None if they were left to run on their own."""

    def close(self) -> None:  # noqa: B027
        """Let go of the workers."""


class Driven(Backend):
    """One whose schedule and ledger are in this process."""

    def run(self, plans: Sequence[Plan], progress: Progress, began: float) -> list[Summary]:
        summaries = []
        for plan in plans:
            with open_ledger(plan, progress, began) as ledger:
                if ledger.to_run:
                    self._run(plan, ledger, progress)
                else:
                    ledger.begin(None)
                summaries.append(ledger.conclude())
            began = time.time()
        return summaries

    @abstractmethod
    def _run(self, plan: Plan, ledger: Ledger, progress: Progress) -> None: ...


def _work(plan: Plan, episodes: int) -> Work:
    options = plan.settings.eval
    tasks = list(plan.request.distinct(options.shard))
    return Work(plan.benchmark, plan.renderer, options, plan.source, plan.model_options, episodes, tasks)


class Local(Driven):
    def __init__(self, shards: int = 1) -> None:
        """`shards` is how many share this machine."""
        self._shards = shards
        self._host = Host()
        self._choose_renderer = cache(choose_renderer)

    def renderer(self, options: EvalSettings, source: PolicySource, stored: str | None) -> Renderer:
        card = source.card if self._shards == 1 and gpu_at(source.card) else 0
        renderer = self._choose_renderer(options.render_device, stored, card)
        if renderer.on_gpu and options.render_device == "auto" and not stored and (gpu := gpu_at(card)):
            sharing = -(-self._shards // len(visible_gpus()))
            if not renderers_that_fit(gpu.gigabytes / sharing, source.gigabytes):
                with contextlib.suppress(QuickrollError):  # The sizes are guesses, so the GPU is worth a try.
                    return self._choose_renderer("cpu")
        return renderer

    def cores_for_a_model(self) -> int:
        return max(1, usable_cores() // self._shards)

    def sample(self, plan: Plan) -> Sample:
        dealt = plan.request.distinct()
        jobs = [plan.job(next(iter(dealt)), index) for index in range(ATTEMPTS)]
        return self._host.sample(_work(plan, sum(map(len, dealt.values()))), jobs)

    def _run(self, plan: Plan, ledger: Ledger, progress: Progress) -> None:
        work = _work(plan, ledger.total - ledger.finished)
        schedule = Schedule(ledger.to_run, ledger.videos.job, ledger, scenes=self._host.scenes)
        ledger.on_enough = schedule.withdraw
        with self._host.loaded(work, schedule.preview, ledger.notify) as (engine, policy):
            model = f"; model on {policy.device}, threads: {plan.threads}" if plan.source.gigabytes else ""
            progress.notice(Notice(f"Workers: {engine.size}; renderer: {plan.renderer.name}{model}"))
            if policy.device == "cpu" and not plan.settings.eval.batch_size:
                engine.after_call = BatchAdviser(
                    policy, engine.sample(), work.episodes, usable_cores(), progress.notice
                )
            ledger.begin(LocalMeter(engine, policy))
            engine.run(policy, schedule)

    def close(self) -> None:
        self._host.close()


class OnRay(Driven):
    def __init__(self, address: str | None) -> None:
        self._cluster = Cluster(address)

    def renderer(self, options: EvalSettings, source: PolicySource, stored: str | None) -> Renderer:
        return self._cluster.renderer(options.render_device, stored)

    def cores_for_a_model(self) -> int:
        return max(1, min(node.cores for node in self._cluster.nodes))

    def _run(self, plan: Plan, ledger: Ledger, progress: Progress) -> None:
        from quickroll.run.ray.driver import Driver

        schedule = Schedule(ledger.to_run, ledger.videos.job, ledger, scenes=self._cluster.scenes)
        ledger.on_enough = schedule.withdraw
        driver = Driver(self._cluster, _work(plan, ledger.total - ledger.finished), schedule, ledger.notify)
        ledger.begin(driver)
        driver.run()

    def close(self) -> None:
        self._cluster.close()


class OnSlurm(Backend):
    def renderer(self, options: EvalSettings, source: PolicySource, stored: str | None) -> Renderer:
        return NO_RENDERER  # A login node is not where it renders.

    def run(self, plans: Sequence[Plan], progress: Progress, began: float) -> list[Summary] | None:
        return run_on_slurm(plans, progress)
