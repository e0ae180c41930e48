"""Tells the user why the score is low, within a run's first episodes."""

from collections import Counter
from collections.abc import Iterator

from quickroll.core.notices import Notice, warning
from quickroll.core.records import Outcome
from quickroll.run.plan import Plan

FIRST_FAILURES = 3
LEAST_SHARE = 1 / 4  # Of all episodes. A symptom that is rarer does not explain a low score.
LONG_STREAK = 20
NO_SUCCESS = (
    f"no success in {LONG_STREAK} episodes. If you expected some, watch a video and check the camera wiring "
    "(--rename_map), the image size, --policy.n_action_steps, --env.control_mode, and that the checkpoint was trained "
    "on these tasks."
)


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
