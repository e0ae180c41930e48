"""Running several candidates: all to their end, or in rounds until it is decided which is best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Filtered, Notice, Progress, count
from quickroll.interfaces.records import start_of
from quickroll.reports.columns import ranked_outcomes
from quickroll.results.stats.outcomes import Outcomes, start_ids
from quickroll.results.stats.ranking import rank
from quickroll.results.stats.stopping import Decision, decide
from quickroll.results.store.admission import discard
from quickroll.results.store.folder import read_folders
from quickroll.results.summary import Summary, summarise
from quickroll.run.plan import Plan
from quickroll.run.planning import share_of_range
from quickroll.run.session import Session
from quickroll.tools.evaluation import write_views

FIRST_EPISODES = 8  # Of a candidate. Fewer decide nothing.
GROWTH = 1.3

type Team = Sequence[Plan]  # A candidate's plan for each seed.
type Candidates = dict[str, Team]


@dataclass(frozen=True)
class StopRule:
    stop: Literal["never", "decided"] = "never"
    margin: float = 0

    def __post_init__(self) -> None:
        if self.margin and self.stop != "decided":
            raise QuickrollError("--margin needs --stop=decided.")


@dataclass(frozen=True)
class Race:
    summaries: dict[str, list[Summary]]
    dropped: list[str] = field(default_factory=list)
    verdict: str = ""


def run_candidates(
    session: Session, candidates: Candidates, rule: StopRule, begin: Callable[[], None] = lambda: None
) -> Race | None:
    """Returns None if they were left to SLURM. `begin` is called once all have been checked."""
    plans = [plan for team in candidates.values() for plan in team]
    margin = _fair_margin(list(candidates.values()), rule.margin) if rule.stop == "decided" else None
    discarded = [plan for plan in plans if session.check(plan).discards]
    begin()
    for plan in discarded:  # All at once, so that a study that is stopped is never part old and part new.
        discard(plan.folder)
    progress = Filtered(session.progress)
    if margin is not None:
        return _race(session, candidates, margin, progress)
    summaries = session.run(plans, progress, publish=write_views)
    return Race(_regrouped(candidates, summaries)) if summaries else None


def _regrouped(candidates: Candidates, summaries: list[Summary]) -> dict[str, list[Summary]]:
    rest = iter(summaries)
    return {name: [next(rest) for _ in team] for name, team in candidates.items()}


def _fair_margin(teams: list[Team], margin: float) -> float:
    """Refuse a race that cannot be run, and return its margin as a share of the score's range."""
    first = teams[0][0]

    def terms(plan: Plan) -> object:
        return plan.request.scoring, {(task.group, task.name, task.init_states) for task in plan.request.tasks}

    if len(teams) < 2 or any(terms(team[0]) != terms(first) for team in teams):
        raise QuickrollError("--stop=decided needs two or more candidates, on the same tasks.")
    if first.settings.eval.precision or first.settings.eval.sample or not first.settings.slurm.wait:
        raise QuickrollError(
            "--stop=decided waits for the episodes and chooses how many run. "
            "Drop --eval.precision, --eval.sample and --slurm.wait=false."
        )
    return share_of_range(margin, first.headline, "--margin" if margin else "--stop=decided", 0, 0.99)


class _Course:
    """The episodes that every candidate runs, in blocks, as far as they bring new starts."""

    def __init__(self, team: Team) -> None:
        first = team[0]
        self.length = first.order.fresh_blocks(first.request.n_episodes)
        self._n_episodes = self.length // first.order.blocks_an_index
        ready: dict[int, int] = {}  # The block after which every seed has run a start.
        for plan in team:
            for task in plan.order.tasks:
                own = start_ids(task.name, [start_of(task, i, plan.settings.job.seed) for i in range(self._n_episodes)])
                for index in range(self._n_episodes):
                    block = plan.order.block(task.name, index)
                    ready[int(own[index])] = max(block, ready.get(int(own[index]), 0))
        self.blocks: list[list[int]] = [[] for _ in range(self.length)]
        for start, block in ready.items():
            self.blocks[block].append(start)

    def cut(self, plan: Plan, blocks: int, because: str) -> Plan:
        return plan.cut_to(plan.order.size(blocks), because)

    def standing(self, team: Team) -> tuple[Outcomes, int]:
        """A candidate's outcomes, and how many blocks it has run. Episodes that this command gave up on have ended."""
        requests = (replace(plan.request, n_episodes=self._n_episodes) for plan in team)
        runs = [
            summarise(read_folders([plan.folder]), own, plan.experiment)
            for plan, own in zip(team, requests, strict=True)
        ]
        waiting = (
            plan.order.block(task.name, index)
            for plan, run in zip(team, runs, strict=True)
            for task, indices in run.lacking.items()
            for index in indices
            if (task.name, index) not in plan.given_up
        )
        return ranked_outcomes(runs), min(waiting, default=self.length)


def _race(session: Session, candidates: Candidates, margin: float, progress: Progress) -> Race:
    names, teams = list(candidates), list(candidates.values())
    course, order = _Course(teams[0]), teams[0][0].order
    standings, goal = list(map(course.standing, teams)), 0
    while True:
        outcomes, ended = zip(*standings, strict=True)
        decision = decide(outcomes, course.blocks, ended, margin)
        for loser, (winner, blocks) in decision.dropped.items():
            after = count(order.size(blocks) * len(teams[0]), "episode")
            progress.notice(Notice(f"{names[loser]} is dropped: {after} show it to be worse than {names[winner]}."))
        if decision.reached or decision.blocks == course.length or decision.blocks < goal:  # The last, for a lost job.
            break
        least = math.ceil(FIRST_EPISODES / (order.size(1) * len(teams[0])))
        goal = min(course.length, max(least, math.ceil(GROWTH * decision.blocks)))
        going = "its study had not yet decided whether it needs more episodes"
        plans = [course.cut(plan, goal, going) for one in decision.left for plan in teams[one]]
        session.run(plans, progress, later=plans, publish=write_views)
        standings = [
            course.standing(team) if one in decision.left else standings[one] for one, team in enumerate(teams)
        ]

    final = [_final(course, plan, place, decision, names) for place, team in enumerate(teams) for plan in team]
    summaries = session.run(final, Filtered(progress, lambda notice: notice.severity != "info"), publish=write_views)
    assert summaries
    race = Race(_regrouped(candidates, summaries), [names[one] for one in decision.dropped])
    # A round runs to its end, so more have run than the decision read.
    whole = [plan for team in teams for plan in team]
    ran = sum(
        summarise(one.run, plan.request, plan.experiment).overall.n for one, plan in zip(summaries, whole, strict=True)
    )
    asked = sum(plan.request.population for plan in whole)
    conclusion = _conclusion(
        race, decision, teams[0][0], margin, order.size(course.length) < whole[0].request.population
    )
    return replace(race, verdict=f"{conclusion} That took {ran:,} of {count(asked, 'episode')}.")


def _final(course: _Course, plan: Plan, place: int, decision: Decision, names: list[str]) -> Plan:
    """What the decision read of it, whatever else has been run."""
    if place in decision.dropped:
        winner, blocks = decision.dropped[place]
        return course.cut(plan, blocks, f"it was stopped once it was shown to be worse than {names[winner]}")
    return course.cut(plan, decision.blocks, "it was stopped once its study was decided") if decision.reached else plan


def _conclusion(race: Race, decision: Decision, plan: Plan, margin: float, repeats_starts: bool) -> str:
    """The rule says when to stop. Which candidate is the best is for `rank` to say, as everywhere else."""
    names, metric = list(race.summaries), plan.headline
    left = [names[one] for one in decision.left]
    if len(left) == 1 and rank(list(map(ranked_outcomes, race.summaries.values()))).best == decision.left:
        return f"Decided: {left[0]} is the best, with 95% confidence over all candidates."
    if len(left) <= 1:
        return "Not decided, since early and late episodes favour different candidates. Run it without --stop=decided."
    if decision.reached:
        within = f"{metric.scale * metric.span * margin:g}{' points' if metric.in_percent else ''}"
        return f"Decided: {', '.join(left)} are within {within} of each other, with 95% confidence."
    if repeats_starts or any(task.init_states == plan.request.n_episodes for task in plan.request.tasks):
        return f"Not decided between {', '.join(left)}. More episodes would only repeat the init states."
    return f"Not decided between {', '.join(left)}. Raise --eval.n_episodes to go on."
