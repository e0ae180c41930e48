"""How many pairs `--stop=decided` takes, by seeded simulation: python -m bench.stopping."""

from collections.abc import Sequence

import numpy as np

from quickroll.results.stats.outcomes import Outcomes, TaskScores, start_ids
from quickroll.results.stats.stopping import Decision, decide

INDICES, TASKS, TRIALS = 50, 40, 200


def outcomes_of(scores: np.ndarray, groups: Sequence[str] = ()) -> Outcomes:
    """From an array of (indices, tasks)."""
    named = zip(scores.T, groups or [""] * scores.shape[1], strict=True)
    return Outcomes.of(TaskScores(str(task), range(len(own)), own, group) for task, (own, group) in enumerate(named))


def race(
    candidates: Sequence[np.ndarray], margin: float = 0, groups: Sequence[str] = (), ended: Sequence[int] = ()
) -> Decision:
    """Each index is one block."""
    indices, tasks = candidates[0].shape
    blocks = np.array([start_ids(str(task), range(indices)) for task in range(tasks)]).T
    return decide(
        [outcomes_of(one, groups) for one in candidates], blocks, ended or [indices] * len(candidates), margin
    )


def pairs_needed(differing: float, gap: float, chance: np.random.Generator) -> tuple[float, float]:
    """On average, counting all of an undecided list; and the share of lists that are decided."""
    needed, decided = [], []
    for _ in range(TRIALS):
        kind = chance.random((INDICES, TASKS))
        lost, both = kind < (differing - gap) / 2, kind > (1 + differing) / 2
        decision = race([lost | both, (~lost & (kind < differing)) | both], margin=0)
        needed.append(decision.blocks * TASKS)
        decided.append(decision.reached)
    return float(np.mean(needed)), float(np.mean(decided))


if __name__ == "__main__":
    for differing, gap in ((0.14, 0.1), (0.2, 0.1), (0.4, 0.1), (0.14, 0.05), (0.14, 0)):
        needed, decided = pairs_needed(differing, gap, np.random.default_rng(0))
        print(f"| {differing:.0%} | {100 * gap:.0f} points | {needed:,.0f}; {decided:.0%} of lists are decided |")
