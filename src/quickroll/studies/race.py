"""Running several candidates: all to their end, or in rounds until it is decided which is best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from quickroll.core.errors import QuickrollError
from quickroll.core.limits import require_range
from quickroll.core.notices import Notice
from quickroll.core.progress import Filtered, Progress
from quickroll.core.records import Array
from quickroll.core.wording import count
from quickroll.run.plan import Plan
from quickroll.run.session import Session
from quickroll.stats.stopping import Decision, decide, whole_indices
from quickroll.store.folder import read_folders
from quickroll.views.summary import Summary

FIRST_EPISODES = 8  # Of a candidate. Fewer decide nothing.
GROWTH = 1.3

type Candidates = dict[str, Sequence[Plan]]  # By name, each with a plan for each seed.


@dataclass(frozen=True)
class StopRule:
    stop: Literal["never", "decided"] = "never"
    margin: float = 0

    def __post_init__(self) -> None:
        require_range("--margin", self.margin, 0, 99)
        if self.margin and self.stop != "decided":
            raise QuickrollError("--margin needs --stop=decided.")


@dataclass(frozen=True)
class Race:
    summaries: dict[str, list[Summary]]
    left: list[str]  # Those that were not dropped.
    verdict: str = ""


def run_candidates(
    session: Session, candidates: Candidates, rule: StopRule, begin: Callable[[], None] = lambda: None
) -> Race | None:
    """None if they were left to SLURM. `begin` is called once all have been checked."""
    plans = [plan for own in candidates.values() for plan in own]
    if rule.stop == "decided":
        _require_a_fair_race(list(candidates.values()))
    for plan in plans:
        session.check(plan)
    begin()
    progress = Filtered(session.progress)
    if rule.stop == "decided":
        return _race(session, candidates, rule.margin, progress)
    summaries = session.run(plans, progress)
    return Race(_regrouped(candidates, summaries), list(candidates)) if summaries else None


def _regrouped(candidates: Candidates, summaries: list[Summary]) -> dict[str, list[Summary]]:
    rest = iter(summaries)
    return {name: [next(rest) for _ in own] for name, own in candidates.items()}


def _require_a_fair_race(teams: list[Sequence[Plan]]) -> None:
    first = teams[0][0]
    if len(teams) < 2 or any(_task_names(team[0]) != _task_names(first) for team in teams):
        raise QuickrollError("--stop=decided needs two or more candidates, on the same tasks.")
    if first.settings.eval.precision or first.settings.eval.sample or not first.settings.slurm.wait:
        raise QuickrollError(
            "--stop=decided follows the episodes itself. Drop --eval.precision, --eval.sample and --slurm.wait."
        )


def _race(session: Session, candidates: Candidates, margin: float, progress: Progress) -> Race:
    names, teams = list(candidates), list(candidates.values())
    first = teams[0][0]
    most, width = first.request.n_episodes, len(_task_names(first)) * len(teams[0])
    goal = 0
    while True:
        decision = decide([_outcomes(team, most) for team in teams], margin)
        for loser, (winner, indices) in decision.dropped.items():
            after = count(indices * width, "episode")
            progress.notice(Notice(f"{names[loser]} is dropped: {after} show it to be worse than {names[winner]}."))
        if decision.reached or decision.indices == most or decision.indices < goal:  # The last, for an error.
            break
        goal = min(most, max(math.ceil(FIRST_EPISODES / width), math.ceil(GROWTH * decision.indices)))
        going = "its study had not yet decided whether it needs more episodes" if goal < most else ""
        session.run([plan.cut_to(goal, going) for one in decision.left for plan in teams[one]], progress)

    final = [_final(plan, place, decision, names, goal) for place, team in enumerate(teams) for plan in team]
    summaries = session.run(final, Filtered(progress, lambda notice: notice.severity == "warning"))
    assert summaries
    # A round runs to its end, so more have run than the decision read.
    ran, asked = width * sum(len(_outcomes(team, most)) for team in teams), len(names) * width * most
    left = [names[one] for one in decision.left]
    verdict = f"{_conclusion(decision, left, most, margin)} That took {ran:,} of {count(asked, 'episode')}."
    return Race(_regrouped(candidates, summaries), left, verdict)


def _task_names(plan: Plan) -> list[str]:
    return sorted({task.name for task in plan.request.tasks})


def _outcomes(team: Sequence[Plan], most: int) -> Array:
    columns: list[dict[int, bool]] = []
    for plan in team:
        by_task: dict[str, dict[int, bool]] = {name: {} for name in _task_names(plan)}
        for (name, index), score in read_folders([plan.folder]).finished.items():
            by_task.get(name, {})[index] = score.success
        columns += by_task.values()
    return whole_indices(columns, most)


def _final(plan: Plan, place: int, decision: Decision, names: list[str], goal: int) -> Plan:
    """What the decision read of it, whatever else has been run."""
    if place in decision.dropped:
        winner, indices = decision.dropped[place]
        cut = plan.cut_to(indices, f"it was stopped once it was shown to be worse than {names[winner]}")
    elif decision.reached:
        cut = plan.cut_to(decision.indices, "it was stopped once its study was decided")
    else:
        cut = plan.cut_to(max(goal, decision.indices), "its study met an error")
    return replace(cut, sample_because="") if cut.request.n_episodes == plan.request.n_episodes else cut


def _conclusion(decision: Decision, left: list[str], most: int, margin: float) -> str:
    if len(left) == 1:
        return f"Decided: {left[0]} is the best, with 95% confidence over all candidates."
    if decision.reached:
        return f"Decided: {', '.join(left)} are within {margin:g} points of each other, with 95% confidence."
    why = "A larger --eval.n_episodes goes on" if decision.indices == most else "An episode's error stopped it"
    return f"Not decided between {', '.join(left)}. {why}."
