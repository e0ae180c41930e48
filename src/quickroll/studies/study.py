"""A study: one evaluation for each combination of the varied flags and the seeds."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from quickroll.bridge import imports
from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, Progress, count
from quickroll.process.files import write_whole
from quickroll.reports.comparability import in_words, unchosen_differences
from quickroll.reports.labels import label_settings
from quickroll.reports.pages.study import STUDY_PAGE, study_page
from quickroll.reports.table.figures import PaperTable, paper_table
from quickroll.reports.table.finding import Entry
from quickroll.results.store.folder import StoredRun, runs_inside, store_paths
from quickroll.results.store.outputs import require_no_foreign_results
from quickroll.results.store.study_file import STUDY_FILE, Cell, StudyFile, read_study
from quickroll.results.summary import summarise
from quickroll.run.folders import folder_name, fresh_notices, own_folder
from quickroll.run.plan import Plan
from quickroll.run.resuming import former_flags, with_former_flags
from quickroll.run.session import Session
from quickroll.settings.experiment import SECRET_HASH, fingerprint
from quickroll.settings.options import SETTING_FLAG
from quickroll.settings.secrets import hidden, salt_in
from quickroll.studies.design import Design
from quickroll.studies.race import Candidates, Race, run_candidates
from quickroll.tools.evaluation import export


@dataclass(frozen=True)
class Study:
    folder: Path
    race: Race
    table: PaperTable


def study(design: Design, progress: Progress) -> Study | None:
    """Returns None if it was left to SLURM."""
    settings, combinations = design.settings, design.combinations()
    folder = settings.job.output_dir or _default_folder(design)
    if store_paths(folder):
        raise QuickrollError(f"{folder} holds a run, and a study needs a folder of its own. Change --output_dir.")
    require_no_foreign_results(folder)
    imports.several_families = any(flags.keys() & {"policy.path", "policy.type"} for _, flags in combinations)

    with Session(progress) as session, contextlib.ExitStack() as listing:
        cells, candidates = _candidates(session, design := _salted_for(design, folder), folder)
        doubt = next(filter(None, (plan.identity.unverified for plan in _plans(candidates))), "")
        if doubt and not settings.job.output_dir:
            folder = _default_folder(design, doubt)
            cells, candidates = _candidates(session, design := _salted_for(design, folder), folder)
        for notice in fresh_notices(settings.job, folder, doubt):
            progress.notice(notice)
        if design.rule.stop == "decided":
            _require_equal_conditions(cells, _plans(candidates))

        def begin() -> None:
            progress.notice(Notice(f"A study of {count(len(cells), 'cell')} in {folder}"))
            listing.enter_context(_listed(design, cells, folder))

        if (race := run_candidates(session, candidates, design.rule, begin)) is None:
            return None
        summaries = [summary for own in race.summaries.values() for summary in own]
        for plan, summary in zip(_plans(candidates), summaries, strict=True):
            export(session, plan, summary)
    table = paper_table([Entry(summary, cell, cell.row) for summary, cell in zip(summaries, cells, strict=True)])
    if others := {path.name for path in runs_inside(folder, depth=1)} - {cell.folder for cell in cells}:
        table.author_notes.append(
            f"The folder also holds {count(len(others), 'cell')} of earlier studies, which `quickroll table` shows too."
        )
    write_whole(folder / STUDY_PAGE, study_page(settings.job.job_name or folder.name, table, race.verdict))
    return Study(folder, race, table)


def _plans(candidates: Candidates) -> list[Plan]:
    return [plan for team in candidates.values() for plan in team]


def _salted_for(design: Design, folder: Path) -> Design:
    """Under the salt of the folder's study, a cell with a secret among its flags is found again."""
    earlier = read_study(folder)
    salt = salt_in([earlier.command, [cell.flags for cell in earlier.cells]]) if earlier else None
    return replace(design, settings=replace(design.settings, salt=salt)) if salt else design


def _candidates(session: Session, design: Design, folder: Path) -> tuple[list[Cell], Candidates]:
    settings, combinations = design.settings, design.combinations()
    public = [(row, hidden(flags, settings.salt)) for row, flags in combinations]
    labels = label_settings([_naming_flags(design, row, shown) for row, shown in public])
    earlier, former = read_study(folder), former_flags(settings, runs_inside(folder, depth=1))
    names = {(frozenset(cell.flags.items()), cell.seed): cell.folder for cell in earlier.cells} if earlier else {}
    cells: list[Cell] = []
    candidates: Candidates = {}
    for label, (row, flags), (_, shown) in zip(labels, combinations, public, strict=True):
        team = []
        for seed in design.seeds:
            name = names.get((frozenset(shown.items()), seed)) or _cell_name(row, shown, seed)
            job_name = label + (f", seed {seed}" if design.n_seeds > 1 else "")
            own = settings.changed(flags | {"seed": seed, "output_dir": folder / name, "job_name": job_name})
            cells.append(Cell(name, shown, seed, row, list(design.varied) if row else []))
            team.append(session.plan(with_former_flags(own, former)))
        candidates[label] = team
    return cells, candidates


def _require_equal_conditions(cells: list[Cell], plans: list[Plan]) -> None:
    """A policy's flags can imply the benchmark's, as a server's protocol does."""
    runs = (summarise(StoredRun(plan.folder), plan.request, plan.experiment) for plan in plans)
    for _, _, conditions in unchosen_differences(list(map(Entry, runs, cells)), ()):
        raise QuickrollError(
            f"--stop=decided ranks candidates under equal conditions, and these differ in {in_words(conditions)}. "
            "Give those flags one value for all, or drop --stop=decided."
        )


def _naming_flags(design: Design, row: str, flags: dict[str, str]) -> dict[str, str]:
    """A named row goes by its name, as in the table. Its own flags are needed only to tell its several runs apart."""
    if not row:
        return flags
    return {"method": row} | {name: flags[name] for name in flags if name in design.varied or len(design.rows[row]) > 1}


@contextlib.contextmanager
def _listed(design: Design, cells: list[Cell], folder: Path) -> Iterator[None]:
    """Add the cells to the folder's list. A study that is refused before it has run anything leaves it as it was."""
    earlier, own = read_study(folder), {cell.folder for cell in cells}
    kept = (
        [cell for cell in earlier.cells if cell.folder not in own and store_paths(folder / cell.folder)]
        if earlier
        else []
    )
    new = [cell for cell in cells if not store_paths(folder / cell.folder)]
    before = (folder / STUDY_FILE).read_bytes() if earlier else None
    salt = design.settings.salt
    varied = {name: [hidden({name: value}, salt)[name] for value in values] for name, values in design.varied.items()}
    rows = {name: hidden(runs, salt) for name, runs in design.rows.items()}
    StudyFile(cells + kept, varied, design.seeds, rows, design.command()).write(folder)
    try:
        yield
    except QuickrollError:
        if before and new and not any(store_paths(folder / cell.folder) for cell in new):
            write_whole(folder / STUDY_FILE, before)
        raise


def _cell_name(row: str, flags: dict[str, str], seed: int) -> str:
    """A cell's folder depends on its row and its own values alone, so that a study with more of them finds it again."""
    words = [f"{name.rpartition('.')[2]}-{_word(value)}" for name, value in sorted(flags.items())]
    name = "_".join([*words, f"seed-{seed}"])
    name = name if len(name.encode()) < 200 else f"{_mark(flags)}_seed-{seed}"
    return f"{folder_name(row)}_{name}" if row else name


def _word(value: str) -> str:
    tail = folder_name(value.removesuffix("/").removesuffix("/pretrained_model").rpartition("/")[2][-30:])
    return tail if tail == value else f"{tail}-{_mark({'value': value})[:6]}"


def _mark(flags: dict[str, str]) -> str:
    """A fingerprint that also tells secrets' hashes apart, since all cells of a study have one salt."""
    return fingerprint({name: SECRET_HASH.sub(lambda found: found[0].upper(), value) for name, value in flags.items()})


def _default_folder(design: Design, doubt: str = "") -> Path:
    settings, varied = design.settings, sorted(design.varied)
    fixed = {name: value for name, value in settings.public_flags.items() if SETTING_FLAG.fullmatch(name)}
    identity = {"fixed": {name: fixed[name] for name in fixed.keys() - {"policy.device"}}, "varied": varied}
    name = (
        settings.job.job_name
        or "_".join(name.rpartition(".")[2] for name in varied)
        or ("rows" if design.rows else "seeds")
    )
    return own_folder(f"study_{folder_name(name)}", identity | {"seed": settings.job.seed}, doubt, settings.job.resume)
