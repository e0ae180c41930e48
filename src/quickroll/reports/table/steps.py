"""Reading from a checkpoint's path how far its training had got."""

import re
from decimal import Decimal
from typing import NamedTuple

# As in 100k, 1.5M, 1e5, 100_000 and 100000.
NUMBER = r"(?:\d+(?:\.\d+)?(?:[kKmM]|e\+?\d\d?)(?![a-zA-Z\d])|\d{1,3}(?:_\d{3})+(?!\d)|\d+)"
# A number that is called a step, in one of a path's last two names. A bare one may be a seed.
STEP = re.compile(
    rf"(?:(?<=/checkpoints/)(\d{{6,}})(?=/|$)|(?<![a-z])(?:checkpoint-|(?:step|iter|iteration)[-_=]?)({NUMBER})"
    rf"|(?<![a-z\d])({NUMBER})_steps|(?<![a-z])epoch[-_=]?(?P<epoch>\d+))(?=[^/]*(?:/[^/]*)?$)",
    re.IGNORECASE,
)
SCORE_AFTER_THE_STEP = re.compile(r"\*[^/*]*\d\.\d+")  # As in epoch=3-val_loss=0.12.ckpt.


class NamedStep(NamedTuple):
    step: int
    span: tuple[int, int]  # Of its number in the path.
    is_epoch: bool
    training: str  # The path without what changes from one checkpoint to the next.


def step_number(text: str) -> int:
    return round(Decimal(text.lower().replace("k", "e3").replace("m", "e6")))


def named_step(path: str) -> NamedStep | None:
    """The last name that has a step counts, and in that name a step goes before an epoch."""

    def depth(found: re.Match[str]) -> int:
        return path.count("/", 0, found.start())

    def number(found: re.Match[str]) -> int:
        return step_number(found[found.lastindex or 0])

    if not (called := list(STEP.finditer(path))):
        return None
    own = max(reversed(called), key=lambda found: (depth(found), not found["epoch"]))

    def masked(found: re.Match[str]) -> str:
        """Another step in a folder's name is a setting, as in n_step_3."""
        return "*" if depth(found) == depth(own) or found["epoch"] or number(found) == number(own) else found[0]

    training = SCORE_AFTER_THE_STEP.sub("*", STEP.sub(masked, path))
    return NamedStep(number(own), own.span(own.lastindex or 0), bool(own["epoch"]), training)
