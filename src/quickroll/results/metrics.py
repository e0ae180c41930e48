"""A number that each episode has, and how it is printed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from quickroll.interfaces.records import PROGRESS
from quickroll.interfaces.scoring import MAX_REWARD, RETURN, SUCCESS, SUCCESS_AT_END, SUCCESS_ONCE, Scoring
from quickroll.results.stats.intervals import UNBOUNDED, Interval, Uncertainty
from quickroll.results.stats.sequential import Estimate
from quickroll.results.store.database import Score

STORED_AS = {SUCCESS: "success", RETURN: "sum_reward", MAX_REWARD: "max_reward"}


type Better = Literal["higher", "lower"]


def sign_of(name: str, scoring: Scoring, better: Better | None) -> int | None:
    """Return 1 if a higher value is better, -1 if a lower one is, and None if nobody has said. It may be a cost."""
    if better:
        return 1 if better == "higher" else -1
    scores = (*STORED_AS, PROGRESS, SUCCESS_ONCE, SUCCESS_AT_END, scoring.headline, *scoring.columns)
    return 1 if name in scores else None


def is_a_part(measure: str) -> bool:
    """Whether the measure is named `PREFIX/NAME`. Such measures get a breakdown of their own, and no column."""
    return all(measure.partition("/"))


@dataclass(frozen=True)
class Metric:
    name: str = SUCCESS
    bounds: Interval = (0, 1)
    in_percent: bool = True
    decimals: int | None = field(default=None, compare=False)  # By default they follow from its range.

    @classmethod
    def named(cls, name: str, scoring: Scoring, measures: Mapping[str, float]) -> "Metric":
        """`measures` are those of any one episode. A metric that is a truth value there is printed in percent."""
        if name in (SUCCESS, PROGRESS, SUCCESS_ONCE, SUCCESS_AT_END) or (
            isinstance(measures.get(name), bool) and name != scoring.headline
        ):
            return cls(name)
        low, high = scoring.bounds.get(name, UNBOUNDED)
        return cls(name, (low, high), in_percent=False)

    def of(self, score: Score | None) -> float:
        """Return the episode's value, or NaN if the episode is missing or has no finite value."""
        if score is None:
            return math.nan
        value = getattr(score, STORED_AS[self.name]) if self.name in STORED_AS else score.measures.get(self.name)
        return float(value) if value is not None and math.isfinite(value) else math.nan

    @property
    def is_success(self) -> bool:
        return self.name == SUCCESS

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.span)

    @property
    def span(self) -> float:
        return self.bounds[1] - self.bounds[0]

    @property
    def title(self) -> str:
        return self.name[:1].upper() + self.name[1:]

    @property
    def scale(self) -> int:
        """What a value is multiplied by for printing."""
        return 100 if self.in_percent else 1

    def share(self, value: float) -> float | None:
        """Map a value to between 0 and 1, as the sequential statistics need. Returns None if there are no bounds."""
        return min(1, max(0, (value - self.bounds[0]) / self.span)) if self.is_bounded and value == value else None

    def from_shares(self, estimate: Estimate | None) -> Estimate | None:
        return estimate and Estimate(*(self.bounds[0] + share * self.span for share in estimate))

    def number(self, value: float | None, sign: str = "") -> str:
        if value is None or not math.isfinite(value):
            return "–"
        usual = 1 if self.in_percent else 3 if self.span <= 1 else 2
        return f"{self.scale * value:{sign}z.{usual if self.decimals is None else self.decimals}f}"

    def text(self, value: float | None) -> str:
        number = self.number(value)
        return f"{number}%" if self.in_percent and number != "–" else number

    def gap(self, difference: float, sign: str = "") -> str:
        return self.number(difference, sign) + (" points" if self.in_percent else f" in {self.name}")

    def scaled(self, value: float | None) -> float | None:
        """As it is printed, for JSON and CSV."""
        return None if value is None or not math.isfinite(value) else self.scale * value

    def range_text(self, low: float, high: float) -> str:
        return f"{self.number(low)}{' to ' if low < 0 else '–'}{self.text(high)}"

    def estimate_range(self, estimate: Estimate) -> str:
        if not self.in_percent:
            return self.range_text(estimate.low, estimate.high)
        return f"{math.floor(round(100 * estimate.low, 6))}–{math.ceil(round(100 * estimate.high, 6))}%"

    @property
    def uncertainty_headings(self) -> list[str]:
        return ["95% interval"] if self.is_bounded else ["SD", "SE"]

    def uncertainty_cells(self, uncertainty: Uncertainty) -> list[str]:
        if self.is_bounded:
            return [self.range_text(*uncertainty.interval) if uncertainty.interval else "–"]
        return [self.number(uncertainty.sd), self.number(uncertainty.se)]

    def uncertainty_text(self, uncertainty: Uncertainty) -> str:
        """As in "95% interval 40.1–59.9%" or "SD 3.20, SE 0.45". It is empty if nothing is known."""
        both = zip(self.uncertainty_headings, self.uncertainty_cells(uncertainty), strict=True)
        return ", ".join(f"{heading} {cell}" for heading, cell in both if cell != "–")

    def uncertainty_data(self, uncertainty: Uncertainty, prefix: str = "") -> dict[str, Any]:
        """For JSON."""
        ends = list(map(self.scaled, uncertainty.interval or (None, None)))
        return {f"{prefix}ci95": ends, f"{prefix}sd": uncertainty.sd, f"{prefix}se": uncertainty.se}
