"""Measures named `PREFIX/NAME`, such as `subtask/open_drawer`, which only some episodes have."""

import math
import statistics
from typing import NamedTuple

from quickroll.results.metrics import Metric, is_a_part
from quickroll.results.stats.intervals import UNBOUNDED
from quickroll.results.summary import Summary


class Part(NamedTuple):
    name: str
    mean: float
    n: int  # The episodes that have this measure.


class Breakdown(NamedTuple):
    metric: Metric  # It is named after the prefix, and is in percent if every value is 0 or 1.
    parts: list[Part]  # The lowest mean comes first.


def measure_breakdowns(summary: Summary) -> list[Breakdown]:
    """Return one breakdown for each prefix."""
    found: dict[str, dict[str, list[float]]] = {}
    for score in summary.overall.scores:
        for measure, value in score.measures.items():
            if is_a_part(measure) and math.isfinite(value):
                prefix, _, name = measure.partition("/")
                found.setdefault(prefix, {}).setdefault(name, []).append(value)
    return [
        Breakdown(
            Metric(prefix) if set().union(*values.values()) <= {0, 1} else Metric(prefix, UNBOUNDED, in_percent=False),
            sorted(
                (Part(name, statistics.fmean(own), len(own)) for name, own in values.items()),
                key=lambda part: (part.mean, part.name),
            ),
        )
        for prefix, values in found.items()
    ]
