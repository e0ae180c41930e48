"""How a benchmark's episodes add up to the figures of its paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from quickroll.interfaces.errors import QuickrollError

SUCCESS, RETURN, MAX_REWARD = "success", "return", "max reward"
SUCCESS_ONCE = "succeeded at any step"  # A measure that is kept when success counts at the last step.
SUCCESS_AT_END = "succeeded at the last step"  # A measure of 0 or 1, since a truth value would mean "ever".


@dataclass(frozen=True)
class Scoring:
    """What a benchmark's score is. `Benchmark.scoring` returns one.

    ```python
    def scoring(self):
        return quickroll.Scoring(headline="cubes stacked", bounds={"cubes stacked": (0, 4)}, columns=["success"])
    ```

    A metric is `"success"`, `"return"` (the sum of an episode's rewards), `"max reward"`, or the name of one of
    `Simulator.measures`. A higher value is taken to be better.

    Attributes:
        headline: The metric that intervals, comparisons, tables, sweeps and stop rules work on.
        bounds: The lowest and highest value that an episode can have, for each metric that has such limits.
            The stop rules and the estimate of an unfinished run need them for the headline.
        columns: Other metrics to print beside the headline, as the benchmark's paper does.
        success_at: Whether an episode succeeds if any step reports success, or only if its last step does.
        means: The paper's averages, each with the task groups that count in it. The last one is the run's overall
            score. By default a table has one mean, over all groups.
        headings: The paper's heading of the headline and of each of `columns`, in the order of its table. By default
            they go by their names, with the headline first.
    """

    headline: str = SUCCESS
    bounds: Mapping[str, Sequence[float]] = field(default_factory=dict)
    columns: Sequence[str] = ()
    success_at: Literal["any step", "last step"] = "any step"
    means: Mapping[str, Sequence[str]] = field(default_factory=dict)
    headings: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.success_at not in ("any step", "last step"):
            raise QuickrollError(f"Scoring.success_at must be 'any step' or 'last step', not {self.success_at!r}.")
        for name, ends in self.bounds.items():
            if len(ends) != 2 or not ends[0] < ends[1]:
                raise QuickrollError(f"The bounds of '{name}' must be its lowest and highest value, not {ends}.")
        if self.headings and self.headings.keys() != {self.headline, *self.columns}:
            raise QuickrollError("Scoring.headings must name the headline and each of the columns, and nothing else.")
        # As they read back from a store, so that a stored scoring equals the one that was saved.
        vars(self).update(
            bounds={name: list(map(float, ends)) for name, ends in self.bounds.items()},
            columns=list(self.columns),
            headings=dict(self.headings),
            means={name: list(groups) for name, groups in self.means.items()},
        )
