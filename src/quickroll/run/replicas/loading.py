"""Loading a policy as one or more replicas."""

import contextlib
import sys
import time
from collections.abc import Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from quickroll.core.notices import Notice
from quickroll.core.policy import LoadContext, Policy, PolicySource
from quickroll.core.wording import count
from quickroll.machine.gpus import visible_gpus
from quickroll.machine.hardware import free_gigabytes
from quickroll.policies.made_up import MadeUpEpisode, first_turns
from quickroll.run.replicas.allotment import QUICKEST_WORTH_FORKING, Allotment, cpu_replicas
from quickroll.run.replicas.handle import Relay, Replica, ReplicaProcess
from quickroll.run.replicas.program import Loaded

SURELY_SLOW_GIGABYTES = 1.5  # Such a model needs no trial, which would take seconds.


class Replicas:
    """Keeps loaded weights from one run to the next: in this process, or in each replica's own."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._memo: dict[Hashable, Any] = {}
        self._processes: dict[tuple[int, int | None], ReplicaProcess] = {}  # By place and card.

    @contextlib.contextmanager
    def loaded(
        self, source: PolicySource, context: LoadContext, allotment: Allotment, asked: int
    ) -> Iterator[tuple[list[Policy], Policy | None]]:
        """Gives the replicas, and the policy itself if it is loaded in this process."""
        with contextlib.ExitStack() as opened:
            if allotment == Allotment():
                self.close_processes()
                relay = Relay(context.notify)
                own = source.load(replace(context, notify=relay, memo=self._memo))
                opened.callback(own.close)
                replicas = self._forks(own, relay, source, context, asked) or [own]
            else:
                self._memo.clear()
                own, replicas = None, self._fresh(source, context, allotment)
            for replica in (replica for replica in replicas if replica is not own):
                opened.callback(replica.close)
            context.notify(Notice(f"{source.name} runs {replicas[0].path}."))
            if len(replicas) > 1:
                cards = f", on cards {', '.join(map(str, dict.fromkeys(allotment.cards)))}" if allotment.cards else ""
                how = "as asked" if asked else "chosen for this machine; --eval.replicas overrides that"
                context.notify(Notice(f"It runs as {count(len(replicas), 'replica')}{cards} ({how})."))
            elif asked > 1 and source.replicas == "never":
                context.notify(Notice("--eval.replicas has no effect on this kind of policy.", "speed"))
            yield replicas, own

    def _forks(self, own: Policy, relay: Relay, source: PolicySource, context: LoadContext, asked: int) -> list[Policy]:
        if source.replicas != "automatic" or own.device != "cpu" or sys.platform != "linux":
            return []
        fed = context.workers if asked else context.workers // own.batch_size  # Each must be able to fill its batch.
        wanted = cpu_replicas(asked, self._cores, context.threads, fed, source, free_gigabytes())
        if wanted == 1 or not (asked or source.gigabytes > SURELY_SLOW_GIGABYTES or _is_slow(own, context)):
            return []

        def fork() -> ReplicaProcess:
            return ReplicaProcess.forked(own, relay)

        replicas = [Replica(fork(), Loaded.of(own), fork, context.notify) for _ in range(wanted)]
        for replica in replicas:
            replica.borrowed.callback(lambda replica=replica: replica.process.close())  # type: ignore[misc]
        return list(replicas)

    def _fresh(self, source: PolicySource, context: LoadContext, allotment: Allotment) -> list[Policy]:
        places = [(place, allotment.card_of(place)) for place in range(allotment.replicas)]
        for place in self._processes.keys() - set(places):
            self._processes.pop(place).close()
        context = replace(context, workers=-(-context.workers // len(places)))
        folder, source = Path.cwd(), source.on_its_own_card() if allotment.cards else source

        def start(place: tuple[int, int | None]) -> ReplicaProcess:
            if place not in self._processes or self._processes[place].is_closed:
                card = {} if place[1] is None else {"CUDA_VISIBLE_DEVICES": visible_gpus()[place[1]].uuid}
                self._processes[place] = ReplicaProcess.fresh(card, folder)
            self._processes[place].begin_loading(source, context)
            return self._processes[place]

        def replica(place: tuple[int, int | None], process: ReplicaProcess) -> Policy:
            def revive() -> ReplicaProcess:
                (again := start(place)).send(context.sample())
                again.receive(lambda notice: None)
                return again

            made = Replica(process, process.receive(context.notify), revive, context.notify)
            made.card = place[1] or 0
            return made

        processes = list(map(start, places))  # They all load at once.
        for process in processes:
            process.send(context.sample())
        return list(map(replica, places, processes))

    def close_processes(self) -> None:
        while self._processes:
            self._processes.popitem()[1].close()

    def close(self) -> None:
        self.close_processes()
        self._memo.clear()


def _is_slow(policy: Policy, context: LoadContext) -> bool:
    """The trial: whether a call takes long enough for replicas to be faster."""
    turns, start = first_turns(policy, [MadeUpEpisode(context.sample(), seed=0)]), time.perf_counter()
    policy.answers(turns)
    policy.seconds.clear()
    return time.perf_counter() - start > QUICKEST_WORTH_FORKING
