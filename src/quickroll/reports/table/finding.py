"""From the paths that a user gives to the runs in them. Whatever is not a run gets a note."""

import glob
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from quickroll.core.errors import QuickrollError, unknown
from quickroll.core.wording import count
from quickroll.results.store.folder import read_folders, runs_inside
from quickroll.results.store.ownership import SIGNATURES, ends_with
from quickroll.results.store.study_file import STUDY_FILE, Cell, read_study
from quickroll.results.summary import Summary
from quickroll.settings.decoding import as_path
from quickroll.settings.flags import split_values

BESIDE_THE_RUNS = (STUDY_FILE, "study.html", "sweep.json", "sweep.png")  # A shell's `out/*` brings these along.


@dataclass(frozen=True)
class Entry:
    run: Summary
    cell: Cell | None = None  # What the study in its parent folder says of it.
    row: str = ""  # The name of the row that it was put in.

    @property
    def study(self) -> Path | None:
        return self.run.run.folder.resolve().parent if self.cell else None


@dataclass
class Found:
    entries: list[Entry] = field(default_factory=list)
    unstarted: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        notes = [f"Left out: {path}, which holds no run." for path in self.others]
        if self.unstarted:
            names = ", ".join(path.name for path in self.unstarted[:5]) + ", …" * (len(self.unstarted) > 5)
            notes.append(f"Left out: {count(len(self.unstarted), 'cell')} that did not begin ({names}).")
        return notes


def expand(text: str) -> list[Path]:
    """Return the paths in `a,b`, `runs/seed_*` or `STUDY/ROW`, unless there is a path of that very name."""
    if (whole := as_path(text, f"'{text[:40]}'")).exists():
        return [whole]
    if cells := _rows_beside(whole).get(str(whole).casefold()):
        return cells
    return [one for word in split_values(text) for one in _matching(as_path(word, f"'{word[:40]}'"))]


def _matching(path: Path) -> list[Path]:
    if matches := [Path(one) for one in sorted(glob.glob(str(path)))]:  # noqa: PTH207
        return matches
    rows = _rows_beside(path)
    if rows and str(path).casefold() not in rows:
        raise unknown("run or row", str(path), rows)
    return rows.get(str(path).casefold(), [path])


def _rows_beside(path: Path) -> dict[str, list[Path]]:
    """Return the cells of each named row of the study that `path` lies in. A name may hold a slash, as "w/o" does."""
    rows: dict[str, list[Path]] = {}
    for folder in path.parents:
        study = read_study(folder) if ends_with(folder / STUDY_FILE, SIGNATURES[STUDY_FILE]) else None
        for cell in (cell for cell in study.cells if cell.row) if study else ():
            rows.setdefault(str(folder / cell.row).casefold(), []).append(folder / cell.folder)
    return rows


def find_runs(paths: Iterable[tuple[Path, str]]) -> Found:
    """Each path comes with the name of its row, or none. A run that is given twice keeps its first place."""
    found = Found()
    seen: dict[Path, str] = {}

    @cache
    def cells_of(folder: Path) -> dict[str, Cell]:
        study = read_study(folder)
        return {cell.folder: cell for cell in study.cells} if study else {}

    for given, row in paths:
        if not given.exists():
            raise QuickrollError(f"There is no {given}. Give the folder that was a run's --output_dir.")
        inside = [*(given / name for name in cells_of(given)), *runs_inside(given)] if given.is_dir() else []
        if not inside and given.name not in BESIDE_THE_RUNS:
            found.others.append(given)
        for path in inside:
            if (real := path.resolve()) in seen:
                if row and seen[real] not in ("", row):
                    raise QuickrollError(f"{path} is in both '{seen[real]}' and '{row}'. Give each run to one --row.")
                continue
            seen[real] = row
            cell = cells_of(real.parent).get(real.name)
            if (run := read_folders([path])).commands:
                found.entries.append(Entry(Summary(run), cell, row or (cell.row if cell else "")))
            else:
                found.unstarted.append(path)
    if not found.entries and found.unstarted:
        raise QuickrollError(f"No cell of the study in {found.unstarted[0].parent} has begun. Run its command again.")
    if not found.entries:
        raise QuickrollError(f"{given} holds no quickroll run. Give the folder that was the run's --output_dir.")
    return found
