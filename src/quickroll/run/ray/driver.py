"""The driver of a run on Ray: it alone knows the schedule and writes results."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from quickroll.engine.schedule import ATTEMPTS, Schedule
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Notify
from quickroll.interfaces.records import Job
from quickroll.policies.checkpoint import Checkpoint
from quickroll.run.meter import Meter
from quickroll.run.plan import RunSpec
from quickroll.run.ray.cluster import Cluster, Node, nodes, reason_for
from quickroll.run.ray.node import NodeUpdate, software
from quickroll.run.replicas.allotment import runs_on_cpu
from quickroll.settings.experiment import describe_differences, fingerprint

PIECE_BYTES = 2**25


class RayBackend(Cluster):
    def run(self, work: RunSpec, schedule: Schedule, notify: Notify, begin: Callable[[Meter], None]) -> None:
        begin(driver := Driver(self, work, schedule, notify))
        driver.run()


class Driver:
    """Also the run's `Meter`. One thread talks to each engine."""

    path = device = ""

    def __init__(self, cluster: Cluster, work: RunSpec, schedule: Schedule, notify: Notify) -> None:
        self._cluster, self._work, self._schedule, self._notify = cluster, work, schedule, notify
        self._nodes = cluster.nodes = nodes()
        self._first_jobs = schedule.preview(1)
        self.cores = sum(node.cores for node in self._nodes)
        with_gpus = [node for node in self._nodes if node.gpus]
        is_unbatched = runs_on_cpu(work.source, with_gpus) and not work.model.batch_size
        self.batch_size = 1 if is_unbatched else work.model.rows  # As the nodes will choose, once they have loaded.
        self.files: dict[str, str] = {}  # Each node loads the policy later, for itself.
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._totals: dict[Node, Counter[str]] = {}
        self._paces: dict[Node, dict[str, Any]] = {}
        self._problems: list[str] = []
        self._fatal: BaseException | None = None

    def totals(self) -> Counter[str]:
        return sum(self._totals.values(), Counter())

    def pace(self) -> dict[str, Any]:
        paces = [pace for pace in self._paces.copy().values() if pace]
        held_by = next((pace["held_by"] for pace in paces if pace["held_by"]), "")
        return {"held_by": held_by} | {name: sum(pace[name] for pace in paces) for name in ("episodes", "callers")}

    def run(self) -> None:
        threads = [threading.Thread(target=self._staff, args=(node,), daemon=True) for node in self._nodes]
        for thread in threads:
            thread.start()
        try:
            while any(thread.is_alive() for thread in threads) and not self._over.wait(0.2):
                pass
        finally:
            with self._lock:
                self._over.set()
            for thread in threads:
                thread.join(5)
            for node in [] if self._schedule.done else self._nodes:  # Their workers are in the middle of episodes.
                self._cluster.drop(node)
        if self._fatal:
            raise self._fatal
        if not self._schedule.done:
            raise QuickrollError(
                "No Ray node is left to run on. The same command resumes.\n" + "\n".join(self._problems)
            )

    def _staff(self, node: Node) -> None:
        import ray

        for _ in range(ATTEMPTS):
            workers: set[Hashable] = set()
            try:
                actor = self._cluster.actor(node)
                problem = self._set_up(actor) or self._feed(actor, node, workers)
                again = False
            except ray.exceptions.RayError as error:
                problem = f"was lost ({reason_for(error)})"
                again = any(entry["Alive"] and entry["NodeID"] == node.node_id for entry in ray.nodes())
            except BaseException as error:
                if not self._over.is_set():
                    self._fatal = error
                    self._over.set()
                return
            with self._lock:
                if self._over.is_set():
                    return
                for worker in workers:
                    self._schedule.abandon((node, worker))
                self._problems.append(f"The engine on {node.name} {problem}")
                self._notify(Notice(f"The engine on {node.name} {problem}\nIts episodes run elsewhere.", "fault"))
            self._cluster.drop(node)
            if not again:
                return

    def _get(self, reference: Any) -> Any:
        """Gives up when the run is over, since a node may never have room for its engine."""
        import ray

        while not ray.wait([reference], timeout=0.5)[0]:
            if self._over.is_set():
                raise InterruptedError
        return ray.get(reference)

    def _set_up(self, actor: Any) -> str | None:
        work, source = self._work, self._work.source
        wanted = software(work.benchmark) | {"renderer": work.renderer.name}
        found = self._get(actor.describe.remote(work.benchmark, work.options.render_device, work.renderer.name))
        if found != wanted:
            return "is refused, since its versions differ:\n" + describe_differences(
                found, wanted, ("there", "in this run")
            )
        files = source.files() if isinstance(source, Checkpoint) else []
        mark = fingerprint({str(path): (path.stat().st_size, path.stat().st_mtime_ns) for path in files})
        if isinstance(source, Checkpoint) and self._get(actor.needs_files.remote(mark)):
            for path in files:
                own = path.is_relative_to(source.folder)
                home, root = ("checkpoint", source.folder) if own else ("base", source.base or path)
                with path.open("rb") as file:
                    while piece := file.read(PIECE_BYTES):
                        self._get(actor.receive.remote(f"{home}/{path.relative_to(root)}", piece))
        self._get(actor.start.remote(work, self._first_jobs, mark))
        return None

    def _feed(self, actor: Any, node: Node, workers: set[Hashable]) -> str | None:
        assignments: dict[Hashable, Job] = {}
        while True:
            update: NodeUpdate = self._get(actor.exchange.remote(assignments))
            with self._lock:
                if self._over.is_set():
                    return None
                if update.meter:
                    self.path, self.device, self._totals[node], self._paces[node] = update.meter
                for notice in update.notices:
                    self._notify(notice)
                for worker, outcome in update.outcomes:
                    self._schedule.finish((node, worker), outcome)
                if self._schedule.done:
                    self._over.set()
                    return None
                if update.failure:
                    return f"stopped: {update.failure}"
                workers |= update.idle
                assignments = {worker: job for worker in update.idle if (job := self._schedule.take((node, worker)))}
