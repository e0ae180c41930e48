"""Tells the user why the score is low, within a run's first episodes."""

from collections import Counter
from collections.abc import Iterator

from quickroll.core.notices import Notice, warning
from quickroll.core.records import Outcome
from quickroll.run.plan import Plan

FIRST_EPISODES = 3
LONG_STREAK = 20
NO_SUCCESS = (
    f"no success in {LONG_STREAK} episodes. If you expected some, watch a video and check the camera wiring "
    "(--rename_map), the image size, --policy.n_action_steps, --env.control_mode, and that the checkpoint was trained "
    "on these tasks."
)


class Symptoms:
    """Warns of a symptom that most episodes show. One success silences it, since that shows the actions to be valid."""

    def __init__(self, plan: Plan) -> None:
        self._is_silent = plan.source.name in ("random", "expert")
        self._expects_successes = plan.headline.is_success
        self._total = plan.request.population
        self._failures = self._watched = 0
        self._seen: Counter[str] = Counter()

    def note_stored(self, success: bool) -> None:
        self._is_silent |= success
        self._failures += 1

    def note(self, outcome: Outcome) -> Iterator[Notice]:
        self.note_stored(outcome.success)
        if self._is_silent:
            return
        self._watched += 1
        self._seen.update(outcome.symptoms)
        if self._watched >= min(FIRST_EPISODES, self._total):  # The run shows each notice only once.
            yield from (warning(text) for text, times in self._seen.items() if 2 * times > self._watched)
        if self._expects_successes and self._failures == LONG_STREAK < self._total:
            yield warning(NO_SUCCESS)
