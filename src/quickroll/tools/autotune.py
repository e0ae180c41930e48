"""Autotune times a few set-ups on short episodes of the real workload, and keeps each change that pays."""

import time
from dataclasses import dataclass, replace

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice
from quickroll.interfaces.records import Job
from quickroll.process.gpus import visible_gpus
from quickroll.run.capacity import Share, count_simulators
from quickroll.run.plan import Plan
from quickroll.run.replicas.allotment import runs_on_cpu
from quickroll.run.session import Session
from quickroll.settings.flags import to_arguments

WORTH_A_FLAG = 1.1  # A smaller gain may be noise, and a batch changes the actions' rounding.
TRIAL_BATCH = 4
TRIAL_CALLS, FEWEST_STEPS = 4, 20  # Of an episode.
TRIAL_SECONDS = 2


@dataclass(frozen=True)
class Timing:
    flags: dict[str, int]  # Those that it adds to the user's.
    workers: int
    replicas: int
    batch_size: int
    steps_a_second: float


def tune(session: Session, plan: Plan) -> tuple[list[Timing], Timing]:
    """Return every timing, with that of the user's own flags first, and the one to use."""
    # Read before anything is loaded, as a run reads it.
    twice_the_cores = Share.whole(range(len(visible_gpus())) or [0], 2 * session.local.cores)
    best = _time(session, plan, {})
    timings = [best]
    for change in _changes(plan, best, twice_the_cores):
        if change.keys() & plan.settings.flags.keys():  # What the user has set stays.
            continue
        flags = best.flags | change
        try:
            timings.append(_time(session, session.plan(plan.settings.changed(dict(flags)), plan.source), flags))
        except QuickrollError as error:
            added = " ".join(to_arguments(dict(flags)))
            session.progress.notice(Notice(f"The set-up with {added} is left out. {error}"))
            continue
        if timings[-1].steps_a_second >= WORTH_A_FLAG * best.steps_a_second:
            best = timings[-1]
    return timings, best


def _changes(plan: Plan, usual: Timing, twice_the_cores: Share) -> list[dict[str, int]]:
    """A batch on a CPU, more copies of the model, and two workers for each core, as far as each could help."""
    options, source, episodes = plan.settings.eval, plan.source, plan.work().episodes
    changes = []
    if source.replicas == "automatic" and runs_on_cpu(source, visible_gpus()):  # It has a replica a core already.
        if episodes >= TRIAL_BATCH:
            changes.append({"eval.batch_size": TRIAL_BATCH})
    elif source.replicas != "never" and options.use_async_envs and usual.workers > usual.replicas:
        changes.append({"eval.replicas": max(2 * usual.replicas, len(visible_gpus()))})
    workers = count_simulators(twice_the_cores, plan.benchmark, plan.renderer, options, source, usual.replicas)
    if min(workers, episodes) > usual.workers:
        changes.append({"eval.workers": min(workers, episodes)})
    return changes


def _time(session: Session, plan: Plan, flags: dict[str, int]) -> Timing:
    """Each worker plays the start of the first task's episodes, again and again. Start-up is not timed."""
    work, task = plan.work(), plan.request.tasks[0]
    work = work._replace(model=replace(work.model, logs=None))

    def jobs(count: int, steps: int) -> list[Job]:
        short = replace(task, max_steps=min(steps, task.max_steps))
        return [replace(plan.job(short, index), video="none") for index in range(count)]

    with session.local.loaded(work, lambda workers: jobs(workers, 1)) as running:
        workers, policy = running.engine.size, running.replicas[0]
        running.play(jobs(workers, 1))  # It sets the renderers up.
        episodes = min(work.episodes, 2 * (workers + policy.batch_size * len(running.replicas)))
        timed = jobs(max(workers, episodes), max(FEWEST_STEPS, TRIAL_CALLS * policy.actions_per_call))
        steps, start = 0, time.perf_counter()
        while (seconds := time.perf_counter() - start) < TRIAL_SECONDS:
            steps += sum(len(outcome.actions) for outcome in running.play(timed))
        return Timing(flags, workers, len(running.replicas), policy.batch_size, steps / seconds)
