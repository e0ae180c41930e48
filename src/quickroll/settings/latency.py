"""`--eval.latency`: how long after its observation an action takes effect."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from quickroll.core.errors import QuickrollError

MAX_LATENCY = 1000  # Steps.
SECONDS = {"ms": Fraction(1, 1000), "s": Fraction(1)}


class Latency(NamedTuple):
    amount: Fraction
    unit: str  # One of `SECONDS`, or nothing for steps.

    @classmethod
    def read(cls, text: str) -> "Latency":
        match = re.fullmatch(r"(\d{1,9}(?:\.\d{0,9})?|\.\d{1,9})\s*(?:(ms|s)|steps?)?", text.strip().lower())
        if not match or not (match[2] or Fraction(match[1]).denominator == 1):
            raise QuickrollError(
                f"--eval.latency must be a whole number of steps, or a time such as 80ms, not '{text[:80]}'."
            )
        return cls(Fraction(match[1]), match[2] or "")

    def steps(self, rate: Callable[[], float]) -> int:
        """An action that is ready in the middle of a step waits for the next."""
        per_unit = SECONDS[self.unit] * Fraction(rate()).limit_denominator(1000) if self.unit and self.amount else 1
        if (steps := math.ceil(self.amount * per_unit)) > MAX_LATENCY:
            raise QuickrollError(f"--eval.latency is {steps:,} steps, over the limit of {MAX_LATENCY:,}.")
        return steps
