"""A session: the workers and the loaded weights that outlive a run. `eval` is a session with one plan."""

import time
from collections.abc import Sequence
from typing import Self

from quickroll.core.errors import QuickrollError
from quickroll.core.policy import PolicySource
from quickroll.core.progress import Progress
from quickroll.run.backends import Backend, Local, OnRay, OnSlurm
from quickroll.run.folders import require_room_for
from quickroll.run.plan import Plan
from quickroll.run.planning import make_plan
from quickroll.settings.options import Settings
from quickroll.views.summary import Summary


class Session:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._place: tuple[str, str | None] | None = None
        self._backend: Backend = Local()
        self._began = time.time()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._backend.close()
        self._backend, self._place = Local(), None

    def plan(self, settings: Settings, source: PolicySource | None = None) -> Plan:
        name = settings.job.backend
        if source and name != "local":
            raise QuickrollError(
                f"A policy in memory cannot go to backend '{name}'. Save it, and pass its folder; "
                "or name it, as in {'entry': 'module:name'}."
            )
        if self._place != (name, settings.ray.address):
            self.close()
            self._backend = OnRay(settings.ray.address) if name == "ray" else OnSlurm() if name == "slurm" else Local()
            self._place = name, settings.ray.address
        return make_plan(settings, self._backend, source)

    def check(self, plan: Plan) -> None:
        """Refuse now what would stop the run later, as far as that shows without loading weights."""
        if require_room_for(plan).lacks(plan.request):
            plan.source.check(plan.benchmark, lambda: self._backend.sample(plan))

    def run(self, plans: Sequence[Plan], progress: Progress | None = None) -> list[Summary] | None:
        try:
            return self._backend.run(plans, progress or self.progress, self._began)
        finally:
            self._began = time.time()
