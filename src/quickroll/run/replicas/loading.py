"""Loading a policy as one or more replicas."""

import contextlib
import math
import sys
import time
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.interfaces.errors import ProcessLostError
from quickroll.interfaces.notices import Notice, count
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource, reloaded
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.process.gpus import visible_gpus
from quickroll.process.hardware import free_gigabytes
from quickroll.run.replicas.allotment import QUICKEST_WORTH_FORKING, Allotment, can_fork, cpu_replicas
from quickroll.run.replicas.replica import Loaded, Relay, Replica, ReplicaProcess

SURELY_SLOW_GIGABYTES = 1.5  # Such a model needs no trial, which would take seconds.
IDLE_WORKERS = (
    "Only one worker is busy. If the policy remembers nothing between calls, --policy.stateless=true lets it serve all "
    "of them."
)
COPY_IT = " --eval.replicas=N loads N copies of it, which play side by side."


class Place(NamedTuple):
    """A replica's process is kept for a later run that has the same place."""

    number: int
    card: int | None
    folder: Path


class Replicas:
    """Keeps loaded weights from one run to the next: in this process, or in each replica's own."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._memo: dict[Hashable, Any] = {}
        self._processes: dict[Place, ReplicaProcess] = {}

    @contextlib.contextmanager
    def loaded(
        self, source: PolicySource, context: LoadContext, allotment: Allotment, asked: int
    ) -> Iterator[tuple[list[PolicyRunner], PolicyRunner | None]]:
        """Yield the replicas, and the policy itself if it is loaded in this process."""
        with contextlib.ExitStack() as opened:
            own, replicas = None, list[PolicyRunner]()
            if allotment == Allotment():
                self.close_processes()
                relay = Relay(context.notify)
                own = source.load(replace(context, notify=relay, memo=self._memo))
                opened.callback(own.close)
                forks, choice = self._count_forks(own, source, context, asked)
                for _ in range(forks):
                    replicas.append(opened.enter_context(contextlib.closing(_forked(own, relay))))
                replicas = replicas or [own]
            else:
                self._memo.clear()
                replicas, choice = self._fresh(source, context, allotment), [_on_cards(allotment, asked)]
                for replica in replicas:
                    opened.callback(replica.close)
            for path in dict.fromkeys(replica.path for replica in replicas):  # Cards may differ in their batch size.
                context.notify(Notice(f"{source.name} runs {path}."))
            for notice in choice:
                context.notify(notice)
            if asked > len(replicas):
                context.notify(_fewer_than_asked(source, context, asked, len(replicas)))
            yield replicas, own

    def _count_forks(
        self, own: PolicyRunner, source: PolicySource, context: LoadContext, asked: int
    ) -> tuple[int, list[Notice]]:
        """Decide how many copies of a loaded policy to fork, and say why. With none, it runs in this process."""
        if own.one_at_a_time and not asked and (copies := min(self._cores, context.workers)) > 1:
            if not (own.is_self_contained and sys.platform == "linux"):
                advice = IDLE_WORKERS if source.replicas == "never" else IDLE_WORKERS + COPY_IT
                return 0, [Notice(advice, "speed")]
            own.path = "one episode at a time on each replica"
            return copies, [Notice(f"It runs as {copies} replicas, {_how(asked)}.")]
        if not can_fork(source, own):
            return 0, []
        fed = context.workers if asked else context.workers // own.batch_size  # Each must be able to fill its batch.
        replicas = cpu_replicas(asked, self._cores, context.threads, fed, source, free_gigabytes())
        leaves_cores_idle = 2 * replicas * context.threads <= self._cores
        needs_trial = (leaves_cores_idle or (replicas > 1 and not asked)) and source.gigabytes <= SURELY_SLOW_GIGABYTES
        is_quick = needs_trial and _time_a_call(own, context) < QUICKEST_WORTH_FORKING
        if is_quick and not asked:
            return 0, [Notice("It runs in this process, since a trial call was too quick to gain from replicas.")]
        notices = []
        if replicas > 1:
            threads = count(context.threads, "thread")
            notices.append(Notice(f"It runs as {replicas} replicas with {threads} each, {_how(asked)}."))
        if leaves_cores_idle and not is_quick:
            notices.append(self._idle_cores(replicas, fed, context, asked))
        return replicas if replicas > 1 else 0, notices

    def _idle_cores(self, replicas: int, fed: int, context: LoadContext, asked: int) -> Notice:
        if replicas >= fed:
            reason = f"the run has {count(context.workers, 'worker')}, and each replica needs its own"
        elif asked:
            reason = f"the flags allow {count(replicas, 'replica')}"
        else:
            reason = "the free memory holds no more replicas"
        return Notice(
            f"The model uses only {replicas * context.threads} of the {self._cores} cores, because {reason}. "
            f"--eval.threads={self._cores // replicas} lets it use the rest, and changes the actions' rounding.",
            "speed",
        )

    def _fresh(self, source: PolicySource, context: LoadContext, allotment: Allotment) -> list[PolicyRunner]:
        """Start a new interpreter for each replica, since CUDA does not survive a fork."""
        places = [Place(number, allotment.card_of(number), Path.cwd()) for number in range(allotment.replicas)]
        for place in self._processes.keys() - set(places):
            self._processes.pop(place).close()
        context = replace(context, workers=math.ceil(context.workers / len(places)))
        source = source.on_its_own_card() if allotment.cards else source

        def start(place: Place) -> ReplicaProcess:
            if place in self._processes and not self._processes[place].is_alive:
                self._processes.pop(place).close()
            if place not in self._processes:
                card = {} if place.card is None else {"CUDA_VISIBLE_DEVICES": visible_gpus()[place.card].uuid}
                self._processes[place] = ReplicaProcess.fresh(card, place.folder)
            self._processes[place].begin_loading(source, context)
            return self._processes[place]

        def restart(place: Place, files: dict[str, str]) -> ReplicaProcess:
            process = start(place)
            process.child.send(context.sample())
            reloaded(files, process.receive(lambda notice: None).files, context.resume, context.notify)
            return process

        kept = set(self._processes)
        processes = list(map(start, places))  # They all load at once.
        for process in processes:
            process.child.send(context.sample())
        replicas: list[PolicyRunner] = []
        for place, process in zip(places, processes, strict=True):
            try:
                loaded = process.receive(context.notify)
            except ProcessLostError:
                if place not in kept:
                    raise
                process = start(place)  # It was already dying when this run began.
                process.child.send(context.sample())
                loaded = process.receive(context.notify)
            replicas.append(Replica(process, loaded, partial(restart, place, loaded.files), context.notify))
            replicas[-1].card = place.card or 0
        return replicas

    def close_processes(self) -> None:
        while self._processes:
            self._processes.popitem()[1].close()

    def close(self) -> None:
        self.close_processes()
        self._memo.clear()


def _forked(own: PolicyRunner, relay: Relay) -> Replica:
    fork = partial(ReplicaProcess.forked, own, relay)
    replica = Replica(fork(), Loaded.of(own), fork, relay)
    replica.borrowed.callback(lambda: replica.process.close())
    return replica


def _time_a_call(policy: PolicyRunner, context: LoadContext) -> float:
    """Return the CPU seconds of one call. Wall time would count the wait for workers that are building scenes."""
    turns, start = first_turns(policy, [SyntheticEpisode(context.sample(), seed=0)]), time.thread_time()
    policy.answers(turns)
    policy.seconds.clear()
    return time.thread_time() - start


def _how(asked: int) -> str:
    return "as --eval.replicas asks" if asked else "chosen for this machine (--eval.replicas=N overrides that)"


def _on_cards(allotment: Allotment, asked: int) -> Notice:
    cards = list(dict.fromkeys(map(str, allotment.cards)))
    noun = "GPUs" if len(cards) > 1 else "GPU"
    where = f" on {noun} {', '.join(cards)}" if cards else ""
    return Notice(f"It runs as {count(allotment.replicas, 'replica')}{where}, {_how(asked)}.")


def _fewer_than_asked(source: PolicySource, context: LoadContext, asked: int, replicas: int) -> Notice:
    if source.replicas == "never":
        reason = "only a checkpoint or a --policy.entry can be copied into other processes"
    elif replicas == context.workers:
        reason = f"each needs a worker, and the run has {count(replicas, 'worker')}"
    else:
        reason = "replicas need Linux, and a CPU or NVIDIA GPUs"
    return Notice(f"--eval.replicas={asked} gives {count(replicas, 'replica')} here, because {reason}.", "speed")
