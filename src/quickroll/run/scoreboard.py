"""A run's score while its episodes come in, and whether enough is known to stop."""

from collections.abc import Mapping
from typing import Any

from quickroll.core.records import Key, Task
from quickroll.core.wording import count
from quickroll.results.stats.sequential import FairSample
from quickroll.results.stats.stopping import precise_enough
from quickroll.results.summary import score_so_far
from quickroll.run.plan import Plan


class Scoreboard:
    def __init__(self, plan: Plan, dealt: Mapping[Task, range]) -> None:
        self._plan, self._metric = plan, plan.headline
        self._sample = FairSample(plan.order.block(task.name, index) for task in dealt for index in dealt[task])
        self._fresh_blocks = plan.order.fresh_blocks(plan.request.n_episodes)
        self._sum = 0.0
        self.total, self.finished, self.is_enough = self._sample.asked, 0, False
        cut = {"n_episodes": plan.request.n_episodes, "why": plan.sample_because}
        self.stop: dict[str, Any] | None = cut if plan.sample_because else None

    def add(self, key: Key, score: float | None) -> None:
        """`score` is None for an episode that ended in an error."""
        self.finished += score is not None
        self._sum += score or 0
        share = None if score is None else self._metric.share(score)
        for _ in self._sample.add(self._plan.order.block(*key), share):
            if self._plan.settings.eval.precision and not self.is_enough and self._sample.blocks <= self._fresh_blocks:
                self._stop_if_precise(self._plan.settings.eval.precision)

    def _stop_if_precise(self, precision: float) -> None:
        metric, sample = self._metric, self._sample
        if known := metric.from_shares(precise_enough(sample, precision / (metric.scale * metric.span))):
            why = (
                f"it stopped after {count(sample.n, 'episode')}, when the score was known to ±{precision:g}"
                f"{' points' if metric.in_percent else ''}: {metric.text(known.value)}, with a 95% interval of "
                f"{metric.range_text(known.low, known.high)} that allows for the stop"
            )
            self.stop, self.is_enough = {"size": sample.n, "why": why}, True

    def __str__(self) -> str:
        estimate = self._metric.from_shares(self._sample.final_score()) if self._metric.is_bounded else None
        return score_so_far(self._metric, estimate, self._sum / self.total if 0 < self.finished == self.total else None)
