"""Filling in the pages' templates."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, Self

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from quickroll.interfaces.notices import count
from quickroll.process.timing import format_duration
from quickroll.reports.pages.sharing import Masks, for_others, free_texts
from quickroll.results.metrics import Metric
from quickroll.results.stats.intervals import Uncertainty
from quickroll.results.summary import Summary


@lru_cache(maxsize=4)
def _environment(for_sharing: bool, masks: Masks) -> Environment:
    def public(value: Any) -> Any:
        return for_others(value, masks) if for_sharing else value

    def breakable(name: str) -> Markup:
        """Let a long name wrap between its words."""
        return Markup("<wbr>").join(re.split(r"(?<=[_/])", public(name)))

    environment = Environment(
        loader=PackageLoader("quickroll.reports.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=public,
    )
    environment.filters |= {"duration": format_duration, "counted": count, "breakable": breakable, "public": public}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def render(template: str, for_sharing: bool, shared_runs: Iterable[Summary] = (), **values: Any) -> str:
    masks = free_texts(shared_runs) if for_sharing else ()
    return _environment(for_sharing, masks).get_template(template).render(values)


class Scale(NamedTuple):
    """The values at the two ends of a bar."""

    low: float
    high: float

    @classmethod
    def of(cls, metric: Metric, values: Iterable[float]) -> Self:
        """Span the metric's bounds, or the `values` if it has none."""
        if metric.is_bounded:
            return cls(*metric.bounds)
        finite = list(filter(math.isfinite, values)) or [0]
        return cls(min(finite), max(finite))

    def place(self, value: float) -> float:
        """Return the value's distance from the low end, in percent."""
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(100 * min(1, max(0, share)), 1)

    def bar(self, value: float | None, uncertainty: Uncertainty | None = None) -> list[float]:
        """Return the place of the value, followed by those of its error bar's ends if it has one."""
        if value is None:
            return []
        ends = uncertainty and uncertainty.error_bar(value)
        return [self.place(one) for one in (value, *(ends or ()))]
