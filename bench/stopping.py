"""How many pairs `--stop=decided` takes, by seeded simulation: python -m bench.stopping."""

import numpy as np

from quickroll.stats.stopping import decide

INDICES, TASKS, TRIALS = 50, 40, 200


def pairs_needed(differing: float, gap: float, chance: np.random.Generator) -> tuple[float, float]:
    """On average, counting all of an undecided list; and the share of lists that are decided."""
    needed, decided = [], []
    for _ in range(TRIALS):
        kind = chance.random((INDICES, TASKS))
        lost, both = kind < (differing - gap) / 2, kind > (1 + differing) / 2
        decision = decide([lost | both, (~lost & (kind < differing)) | both], margin=0)
        needed.append(decision.indices * TASKS)
        decided.append(decision.reached)
    return float(np.mean(needed)), float(np.mean(decided))


if __name__ == "__main__":
    for differing, gap in ((0.14, 0.1), (0.2, 0.1), (0.4, 0.1), (0.14, 0.05), (0.14, 0)):
        needed, decided = pairs_needed(differing, gap, np.random.default_rng(0))
        print(f"| {differing:.0%} | {100 * gap:.0f} points | {needed:,.0f}; {decided:.0%} of lists are decided |")
