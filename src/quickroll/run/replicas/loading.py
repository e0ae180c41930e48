"""Loading a policy as one or more replicas."""

import contextlib
import itertools
import math
import sys
import time
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.interfaces.errors import ProcessLostError, QuickrollError
from quickroll.interfaces.notices import Notice, Notify, count
from quickroll.interfaces.runner import LoadContext, PolicyRunner, PolicySource, reloaded
from quickroll.policies.synthetic import SyntheticEpisode, first_turns
from quickroll.process.gpus import free_card_gigabytes, visible_gpus
from quickroll.process.hardware import free_gigabytes
from quickroll.run.replicas.allotment import QUICKEST_WORTH_FORKING, Allotment, can_fork, cpu_replicas, loading_at_once
from quickroll.run.replicas.replica import CardReplica, Loaded, Relay, Replica, ReplicaProcess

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
        self._own_cards: set[int] = set()  # Those that this process has loaded a policy on.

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
                if own.device == "cuda":
                    self._own_cards.add(own.card)
                forks, choice = self._count_forks(own, source, context, asked)
                for _ in range(forks):
                    replicas.append(opened.enter_context(contextlib.closing(_forked(own, relay))))
                replicas = replicas or [own]
            else:
                self._memo.clear()
                fresh = self._fresh(source, context, allotment)
                replicas, choice = list(fresh), [_on_cards(fresh, allotment, asked)]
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

    def _fresh(self, source: PolicySource, context: LoadContext, allotment: Allotment) -> Sequence[Replica]:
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
            self._processes[place].child.limit_waits(None)
            self._processes[place].begin_loading(source, context)
            return self._processes[place]

        def finish(place: Place, notify: Notify) -> Loaded:
            loaded: Loaded = self._processes[place].receive(notify)
            # A card that has fallen off its bus makes a call wait for ever.
            self._processes[place].child.limit_waits(patience)
            return loaded

        def restart(place: Place, files: dict[str, str]) -> ReplicaProcess:
            process = start(place)
            process.child.send(context.sample())
            process.child.limit_waits(patience and patience + seconds_to_load)
            reloaded(files, finish(place, lambda notice: None).files, context.resume, context.notify)
            return process

        def first_load(place: Place) -> Loaded | QuickrollError:
            try:
                return finish(place, context.notify)
            except QuickrollError as error:
                if not (isinstance(error, ProcessLostError) and place in kept):
                    return error
            kept.remove(place)  # It was already dying when this run began.
            start(place).child.send(context.sample())
            return first_load(place)

        kept, began, patience = set(self._processes), time.monotonic(), context.timeout if allotment.cards else None
        found: list[Loaded | QuickrollError] = []
        for wave in itertools.batched(places, loading_at_once(source, free_gigabytes())):
            for process in list(map(start, wave)):
                process.child.send(context.sample())
            found += map(first_load, wave)
        seconds_to_load = time.monotonic() - began
        working = [one for one in found if isinstance(one, Loaded)]
        errors = {number: one for number, one in enumerate(found) if isinstance(one, QuickrollError)}
        if errors and not (working and allotment.cards):
            raise next(iter(errors.values()))

        def replica[Kind: Replica](kind: type[Kind], place: Place) -> Kind:
            loaded = one if isinstance(one := found[place.number], Loaded) else working[0]
            made = kind(self._processes[place], loaded, partial(restart, place, loaded.files), context.notify)
            made.card = place.card or 0
            return made

        if not allotment.cards:
            return [replica(Replica, place) for place in places]
        peers = [replica(CardReplica, place) for place in places]
        for number, peer in enumerate(peers):
            peer.peers = peers
            if number in errors:
                peer.retire(f"It does not start: {errors[number]}")
        return peers

    def room_on_cards(self) -> list[float]:
        """The gigabytes of each card that are free. A card that holds this session's own weights counts as empty."""
        held = {place.card for place, process in self._processes.items() if process.is_alive} | self._own_cards
        return [
            gpu.gigabytes if card in held else free_card_gigabytes(card) or 0 for card, gpu in enumerate(visible_gpus())
        ]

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


def _on_cards(replicas: Sequence[Replica], allotment: Allotment, asked: int) -> Notice:
    working = [replica for replica in replicas if not replica.is_retired]
    cards = list(dict.fromkeys(str(replica.card) for replica in working if not replica.lacks_its_card))
    noun = "GPUs" if len(cards) > 1 else "GPU"
    where = f" on {noun} {', '.join(cards)}" if cards else " on the CPU"
    return Notice(f"It runs as {count(len(working), 'replica')}{where if allotment.cards else ''}, {_how(asked)}.")


def _fewer_than_asked(source: PolicySource, context: LoadContext, asked: int, replicas: int) -> Notice:
    if source.replicas == "never":
        reason = "only a checkpoint or a --policy.entry can be copied into other processes"
    elif replicas == context.workers:
        reason = f"each needs a worker, and the run has {count(replicas, 'worker')}"
    else:
        reason = "replicas need Linux, and a CPU or NVIDIA GPUs"
    return Notice(f"--eval.replicas={asked} gives {count(replicas, 'replica')} here, because {reason}.", "speed")
