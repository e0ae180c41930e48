"""What an episode keeps of the measures that its simulator reports at every step."""

from collections.abc import Mapping

import numpy as np

from quickroll.interfaces.records import PROGRESS

NOTABLE_RISE = 0.05  # So that an episode's record of its progress stays short.


class Measures:
    def __init__(self) -> None:
        self.kept: dict[str, float] = {}
        self.rises: list[tuple[int, float]] = []

    def note(self, step: int, reported: Mapping[str, float]) -> None:
        for name, value in reported.items():
            if name == PROGRESS:
                self._note_progress(step, float(value))
            elif isinstance(value, bool | np.bool_):
                self.kept[name] = bool(value or self.kept.get(name))
            else:
                self.kept[name] = float(value)

    def _note_progress(self, step: int, now: float) -> None:
        best = self.kept[PROGRESS] = max(self.kept.get(PROGRESS, 0.0), now)
        noted = self.rises[-1][1] if self.rises else 0
        if noted < 1 and best >= min(1, noted + NOTABLE_RISE):
            self.rises.append((step, round(best, 3)))
