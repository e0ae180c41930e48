"""A study: one evaluation for each combination of the varied flags and the seeds."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from quickroll.bridge import imports
from quickroll.core.errors import QuickrollError
from quickroll.core.experiment import fingerprint
from quickroll.core.files import write_whole
from quickroll.core.notices import Notice
from quickroll.core.progress import Progress
from quickroll.core.wording import count
from quickroll.reports.labels import label_settings
from quickroll.reports.pages.study import STUDY_PAGE, study_page
from quickroll.reports.table.figures import PaperTable, paper_table
from quickroll.reports.table.finding import Entry
from quickroll.results.store.folder import runs_inside, store_paths
from quickroll.results.store.ownership import require_no_foreign_results
from quickroll.results.store.study_file import STUDY_FILE, Cell, StudyFile, read_study
from quickroll.run.folders import folder_name, fresh_notice, own_folder
from quickroll.run.plan import Plan
from quickroll.run.session import Session
from quickroll.settings.options import SETTING_FLAG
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
        candidates = _candidates(session, design, folder)
        if not settings.job.output_dir and (doubt := next(filter(None, (one.doubt for one in _plans(candidates))), "")):
            candidates = _candidates(session, design, folder := _default_folder(design, doubt))
            progress.notice(fresh_notice(folder, doubt))
        cells = [
            Cell(plan.folder.name, flags, plan.settings.job.seed, row, list(design.varied) if row else [])
            for (row, flags), team in zip(combinations, candidates.values(), strict=True)
            for plan in team
        ]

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


def _candidates(session: Session, design: Design, folder: Path) -> Candidates:
    combinations = design.combinations()
    labels = label_settings([_naming_flags(design, row, flags) for row, flags in combinations])
    return {
        label: [
            session.plan(design.settings.changed(flags | _own_flags(folder, flags, label, seed, design.n_seeds)))
            for seed in design.seeds
        ]
        for label, (_, flags) in zip(labels, combinations, strict=True)
    }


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
    StudyFile(cells + kept, design.varied, design.seeds, design.rows, design.command()).write(folder)
    try:
        yield
    except QuickrollError:
        if before and new and not any(store_paths(folder / cell.folder) for cell in new):
            write_whole(folder / STUDY_FILE, before)
        raise


def _own_flags(folder: Path, flags: dict[str, str], label: str, seed: int, seeds: int) -> dict[str, object]:
    """A cell's folder depends on its own values alone, so that a study with more of them finds it again."""
    words = [f"{name.rpartition('.')[2]}-{_word(value)}" for name, value in sorted(flags.items())]
    name = "_".join([*words, f"seed-{seed}"])
    name = name if len(name.encode()) < 200 else f"{fingerprint(flags)}_seed-{seed}"
    return {"seed": seed, "output_dir": folder / name, "job_name": label + (f", seed {seed}" if seeds > 1 else "")}


def _word(value: str) -> str:
    tail = folder_name(value.removesuffix("/").removesuffix("/pretrained_model").rpartition("/")[2][-30:])
    return tail if tail == value else f"{tail}-{fingerprint({'value': value})[:6]}"


def _default_folder(design: Design, doubt: str = "") -> Path:
    settings, varied = design.settings, sorted(design.varied)
    fixed = {name: value for name, value in settings.public_flags.items() if SETTING_FLAG.fullmatch(name)}
    identity = {"fixed": {name: fixed[name] for name in fixed.keys() - {"policy.device"}}, "varied": varied}
    name = (
        settings.job.job_name
        or "_".join(name.rpartition(".")[2] for name in varied)
        or ("rows" if design.rows else "seeds")
    )
    return own_folder(f"study_{folder_name(name)}", identity | {"seed": settings.job.seed}, doubt)
