"""Finding out, for little, whether a run on a CPU would be much faster in batches."""

import contextlib
import time

import psutil

from quickroll.core.notices import Notice, Notify
from quickroll.core.policy import Policy
from quickroll.core.records import Sample
from quickroll.policies.made_up import MadeUpEpisode, first_turns

CALLS_WATCHED = 6
TRIAL_ROWS = 4
LEAST_CALLS_LEFT = 10 * TRIAL_ROWS  # The trial may cost as much as a call for each row.
SUGGESTED_ROWS = 10
WORTH_TELLING = 2


class BatchAdviser:
    """Called after each call of a policy that runs one row at a time."""

    def __init__(self, policy: Policy, sample: Sample, episodes: int, cores: int, notify: Notify) -> None:
        self._policy, self._sample, self._cores, self._notify = policy, sample, cores, notify
        self._rows = min(episodes, SUGGESTED_ROWS)
        calls = episodes * sample.task.max_steps / (policy.actions_per_call or 1)
        self._worth_a_look = self._rows >= TRIAL_ROWS and calls >= CALLS_WATCHED + LEAST_CALLS_LEFT
        self._calls: list[float] = []

    def __call__(self, seconds: float) -> None:
        if not self._worth_a_look:
            return
        self._calls.append(seconds)
        if len(self._calls) == 2:  # By now the simulators have started.
            self._since = time.perf_counter(), _workers_cpu()
        if len(self._calls) < CALLS_WATCHED:
            return
        self._worth_a_look, calls = False, len(self._calls) - 2
        pace = (time.perf_counter() - self._since[0]) / calls
        simulating = (_workers_cpu() - self._since[1]) / calls / self._cores
        if simulating * WORTH_TELLING < pace and (trial := self._trial(TRIAL_ROWS)):
            # One row is timed again beside the trial, or a spell of other work on the machine would pass for a gain.
            alone = min(*self._calls, self._trial(1) or trial)
            gain = min(pace, simulating + alone) / (simulating + seconds_a_row(alone, trial, self._rows))
            if gain >= WORTH_TELLING:
                self._notify(
                    Notice(
                        f"--eval.batch_size={self._rows} would run about {gain:.0f} times as fast here. "
                        "It changes the actions' rounding, as lerobot-eval's batches do.",
                        "speed",
                    )
                )

    def _trial(self, rows: int) -> float | None:
        return self._policy.time_a_batch(first_turns(self._policy, [MadeUpEpisode(self._sample, seed=0)] * rows))


def seconds_a_row(alone: float, trial: float, rows: int) -> float:
    """In a batch of `rows`, if each costs what the trial's further rows did."""
    return (alone + (rows - 1) * max(0, trial - alone) / (TRIAL_ROWS - 1)) / rows


def _workers_cpu() -> float:
    seconds = 0.0
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:2])
    return seconds
