"""A run's score while its episodes come in: whether enough is known to stop, and why it may be low."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from quickroll.interfaces.notices import Notice, count, warning
from quickroll.interfaces.records import Key, Outcome, Task
from quickroll.results.stats.sequential import FairSample
from quickroll.results.stats.stopping import precise_enough
from quickroll.results.summary import score_so_far
from quickroll.run.plan import Plan

FIRST_FAILURES = 3
LEAST_SHARE = 1 / 4  # Of all episodes. A symptom that is rarer does not explain a low score.
LONG_STREAK = 20
NO_SUCCESS = (
    f"no success in {LONG_STREAK} episodes. If you expected some, watch a video and check the camera wiring "
    "(--rename_map), the image size, --policy.n_action_steps, --env.control_mode, and that the checkpoint was trained "
    "on these tasks."
)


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


class Symptoms:
    """Warns of a symptom that most failures show. Successes do not rule one out, since many tasks need no gripper."""

    def __init__(self, plan: Plan) -> None:
        self._is_silent = plan.source.name in ("random", "expert")
        self._awaits_a_success = plan.headline.is_success
        self._total = plan.request.population
        self._finished = self._watched = self._failures = 0  # The last two count only this command's episodes.
        self._seen: Counter[str] = Counter()

    def note_stored(self, success: bool) -> None:
        self._awaits_a_success &= not success
        self._finished += 1

    def note(self, outcome: Outcome) -> Iterator[Notice]:
        if self._is_silent:
            return
        self.note_stored(outcome.success)
        self._watched += 1
        self._failures += not outcome.success
        self._seen.update(outcome.symptoms)
        if self._failures >= min(FIRST_FAILURES, self._total):  # The run shows each notice only once.
            enough = max(self._failures / 2, LEAST_SHARE * self._watched)
            yield from (warning(text, "advice") for text, times in self._seen.items() if times > enough)
        if self._awaits_a_success and self._finished == LONG_STREAK < self._total:
            yield warning(NO_SUCCESS, "advice")
