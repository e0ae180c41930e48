"""A session holds the workers and the loaded weights that outlive a run. Every command gets its engine from one."""

import time
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Progress
from quickroll.interfaces.runner import PolicySource, reloaded
from quickroll.interfaces.simulation import Benchmark
from quickroll.process.timing import take_start_up_phases
from quickroll.results.store.admission import Admission
from quickroll.results.summary import Summary
from quickroll.run.folders import check_resumable
from quickroll.run.local import LocalBackend
from quickroll.run.meter import Meter
from quickroll.run.plan import Plan
from quickroll.run.planning import make_plan
from quickroll.run.ray.driver import RayBackend
from quickroll.run.run_writer import Publish, open_run_writer
from quickroll.run.slurm.backend import run_on_slurm
from quickroll.settings.experiment import DETAILS, fingerprint
from quickroll.settings.options import Settings


class Session:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._cluster: RayBackend | None = None
        self._latest: tuple[Benchmark, str] | None = None
        self._began: float | None = None  # When the work on the next run did.
        self._files: dict[str, str] = {}  # What the policies of one `run`, such as a study's cells, have loaded.

    @cached_property
    def local(self) -> LocalBackend:
        return LocalBackend()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.local.close()
        self._leave_ray()

    def plan(self, settings: Settings, source: PolicySource | None = None) -> Plan:
        if source and settings.job.backend != "local":
            raise QuickrollError(
                f"A policy in memory cannot go to backend '{settings.job.backend}'. Save it, and pass its folder; "
                "or name it, as in {'entry': 'module:name'}."
            )
        if self._began is None:
            take_start_up_phases()  # Those of earlier work are not this run's.
        self._began = self._began or time.time()
        backend = None if settings.job.backend == "slurm" else self._backend(settings)
        return make_plan(settings, backend, source, self.progress.notice)

    def check(self, plan: Plan) -> Admission:
        """Refuse now what would stop the run later, as far as that shows without loading weights.

        Returns what the plan would go on from.
        """
        if (admission := check_resumable(plan)).run.lacks(plan.request):
            must_fit = plan.settings.job.backend == "local" and not plan.settings.eval.allow_mismatch
            first = plan.job(next(iter(plan.request.distinct())), 0)
            plan.source.check(
                plan.benchmark,
                lambda: self.local.sample(plan.work(), first, self.progress.notice) if must_fit else None,
            )
        return admission

    def run(
        self,
        plans: Sequence[Plan],
        progress: Progress | None = None,
        later: Collection[Plan] = (),
        publish: Publish = lambda summary: summary,
    ) -> list[Summary] | None:
        """Returns None if they were left to SLURM. The weights of `later` plans stay loaded, memory permitting."""
        progress, self._files = progress or self.progress, {}
        try:
            if plans and plans[0].settings.job.backend == "slurm":
                return run_on_slurm(plans, progress, publish)
            return [self._run(plan, progress, [*plans[place:], *later], publish) for place, plan in enumerate(plans)]
        finally:
            self._began = None

    def _run(self, plan: Plan, progress: Progress, to_come: Sequence[Plan], publish: Publish) -> Summary:
        began, self._began = self._began or time.time(), None
        with open_run_writer(plan, progress, began, publish) as run_writer:

            def begin(meter: Meter) -> None:
                reloaded(self._files, meter.files, plan.launch.resume, run_writer.notify)
                self._files |= meter.files
                run_writer.begin(meter)

            if run_writer.to_run:
                self._drop_outdated_simulators(plan)
                backend = self._backend(plan.settings)
                work = plan.work(run_writer.total - run_writer.finished, to_come)
                backend.run(work, run_writer.schedule(backend.scenes), run_writer.notify, begin)
            elif summary := run_writer.unchanged():
                return summary
            else:
                run_writer.begin(None)
            return run_writer.conclude()

    def _drop_outdated_simulators(self, plan: Plan) -> None:
        """Workers keep their simulators while the flags are equal, but a file that those name may have changed."""
        latest, self._latest = (
            self._latest,
            (plan.benchmark, fingerprint([plan.experiment["env"], plan.experiment[DETAILS].get("env_files")])),
        )
        if latest and latest[0] == plan.benchmark and latest[1] != self._latest[1]:
            self.close()

    def _backend(self, settings: Settings) -> LocalBackend | RayBackend:
        if settings.job.backend != "ray" or (self._cluster and self._cluster.address != settings.ray.address):
            self._leave_ray()
        if settings.job.backend != "ray":
            return self.local
        self.local.close()
        self._cluster = self._cluster or RayBackend(settings.ray.address)
        return self._cluster

    def _leave_ray(self) -> None:
        cluster, self._cluster = self._cluster, None
        if cluster:
            cluster.close()
