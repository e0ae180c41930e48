"""The one rule for a policy that does not fit its benchmark: refuse it, unless the user overrides that."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import condition
from quickroll.interfaces.runner import LoadContext
from quickroll.interfaces.simulation import Benchmark

OVERRIDE = "--eval.allow_mismatch=true"


class Mismatch(NamedTuple):
    fault: str  # A full sentence, which stays true of a run that goes ahead.
    remedy: str


def require_fit(mismatches: Sequence[Mismatch]) -> None:
    if mismatches:
        lines = [f"{fault} {remedy}".strip() for fault, remedy in mismatches]
        raise QuickrollError("\n".join([*lines, f"To score it as it is, pass {OVERRIDE}."]))


def refuse_or_record(mismatches: Sequence[Mismatch], context: LoadContext) -> None:
    if not context.allow_mismatch:
        require_fit(mismatches)
    for mismatch in mismatches:
        context.notify(condition(f"{mismatch.fault} It was scored so under {OVERRIDE}.", "override"))


def unused_renames(renamed: Iterable[str], given: Collection[str], benchmark: Benchmark) -> list[Mismatch]:
    """`given` is the sampled task's inputs. Only LeRobot's environments are sure to give each task the same cameras."""
    unused = [name for name in renamed if name not in given]
    if unused and not benchmark.lerobot_flags() and len(benchmark.tasks()) > 1:
        unused = [name for name in unused if not name.startswith("observation.images.")]
    if not unused:
        return []
    fault = f"--rename_map has no effect on {', '.join(unused)}, which the benchmark does not give."
    return [Mismatch(fault, f"Drop that entry, or name one of {', '.join(given)}.")]
