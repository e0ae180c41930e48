"""Finding out, for little, whether a run on a CPU would be much faster in batches."""

import time

from quickroll.engine.base import Engine
from quickroll.interfaces.notices import Notice, Notify
from quickroll.interfaces.runner import PolicyRunner
from quickroll.policies.synthetic import SyntheticEpisode, first_turns

CALLS_WATCHED = 6
TRIAL_ROWS = 4
LEAST_CALLS_LEFT = 10 * TRIAL_ROWS  # The trial may cost as much as a call for each row.
SUGGESTED_ROWS = 10
WORTH_TELLING = 2


class BatchAdviser:
    """Called after each call of the first replica of a policy that runs one row at a time."""

    def __init__(
        self, policy: PolicyRunner, engine: Engine, replicas: int, episodes: int, cores: int, notify: Notify
    ) -> None:
        sample = engine.sample()
        self._policy, self._sample, self._cores, self._notify = policy, sample, cores, notify
        self._engine, self._replicas = engine, replicas
        self._rows = min(episodes, SUGGESTED_ROWS)
        calls = episodes * sample.task.max_steps / (policy.actions_per_call or 1)
        self._worth_a_look = self._rows >= TRIAL_ROWS and calls >= CALLS_WATCHED + LEAST_CALLS_LEFT
        self._calls: list[float] = []

    def __call__(self, seconds: float) -> None:
        if not self._worth_a_look:
            return
        self._calls.append(seconds)
        if len(self._calls) == 2:  # By now the simulators have started.
            self._since = time.perf_counter(), self._engine.simulators_cpu()
        if len(self._calls) < CALLS_WATCHED:
            return
        self._worth_a_look, calls = False, len(self._calls) - 2
        calls *= self._replicas
        pace = (time.perf_counter() - self._since[0]) / calls
        simulating = (self._engine.simulators_cpu() - self._since[1]) / calls / self._cores
        if simulating * WORTH_TELLING < pace and (trial := self._trial(TRIAL_ROWS)):
            # One row is timed again beside the trial, or a spell of other work on the machine would pass for a gain.
            alone = min(*self._calls, self._trial(1) or trial)
            batched = seconds_a_row(alone, trial, self._rows)
            gain = min(pace, simulating + alone / self._replicas) / (simulating + batched / self._replicas)
            if gain >= WORTH_TELLING:
                self._notify(
                    Notice(
                        f"--eval.batch_size={self._rows} would run about {gain:.0f} times as fast here. "
                        "It changes the actions' rounding, as lerobot-eval's batches do.",
                        "speed",
                    )
                )

    def _trial(self, rows: int) -> float | None:
        return self._policy.time_a_batch(first_turns(self._policy, [SyntheticEpisode(self._sample, seed=0)] * rows))


def seconds_a_row(alone: float, trial: float, rows: int) -> float:
    """In a batch of `rows`, if each costs what the trial's further rows did."""
    return (alone + (rows - 1) * max(0, trial - alone) / (TRIAL_ROWS - 1)) / rows
