"""From the paths that a user gives to the runs in them. Whatever is not a run gets a note."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.notices import count
from quickroll.results.store.folder import read_folders, runs_inside
from quickroll.results.store.study_file import STUDY_FILE, Cell, StudyFile, read_study
from quickroll.results.summary import Summary
from quickroll.settings.decoding import as_path
from quickroll.settings.flags import split_values

# A number that says how far training had got, near the end of a path. A bare one may be a seed.
STEP = re.compile(
    r"(?:(?<=/checkpoints/)(\d{6,})(?=/|$)|(?<![a-z])(?:checkpoint-|(?:step|epoch|iter|iteration)[-_=]?)(\d+)"
    r"|(?<![a-z\d])(\d+)_steps)(?=[^/]*(?:/[^/]*)?$)"
)
BESIDE_THE_RUNS = (STUDY_FILE, "study.html", "sweep.json", "sweep.png")  # A shell's `out/*` brings these along.


@dataclass(frozen=True)
class Entry:
    run: Summary
    cell: Cell | None = None  # What the study in its parent folder says of it.
    row: str = ""  # The name of the row that it was put in.
    is_left_over: bool = False  # Its cell has a seed that only an earlier study in that folder had.

    @property
    def study(self) -> Path | None:
        return self.run.run.folder.resolve().parent if self.cell else None

    @cached_property
    def checkpoint(self) -> tuple[str, int, str] | None:
        """The training run, the step and which weights, if the run is on a curve or their path names the step."""
        run, flags = self.run.run, self.run.flags()
        folder = run.folder.resolve()
        named = (flags.get(f"policy.{name}") for name in ("path", *run.experiment["policy"].get("named_files", ())))
        paths = [os.path.normpath(str(one)) for one in (*run.facts.get("policy_flags", {}).values(), *named) if one]
        is_on_a_curve = folder.name.isdecimal() and (folder.parent / "sweep.json").exists()
        for path, is_lerobots, weights in (path.partition("/pretrained_model") for path in paths):
            if (is_lerobots or not is_on_a_curve) and (steps := STEP.findall(path)):
                return STEP.sub("*", path), int("".join(steps[-1])), weights
        return (str(folder.parent), int(folder.name), "") if is_on_a_curve else None

    @cached_property
    def is_outdated(self) -> bool:
        """Whether its curve has been started again since it was scored."""
        folder = self.run.run.folder.resolve()
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            return int(folder.name) in json.loads((folder.parent / "sweep.json").read_bytes())["outdated"]
        return False


@dataclass
class Found:
    entries: list[Entry] = field(default_factory=list)
    unstarted: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        notes = [f"Left out: {path}, which holds no run." for path in self.others]
        if self.unstarted:
            names = ", ".join(path.name for path in self.unstarted[:5]) + (", …" if self.unstarted[5:] else "")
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
        try:
            study = read_study(folder)
        except QuickrollError:  # A folder further up may have a study.json of another program's.
            continue
        for cell in (cell for cell in study.cells if cell.row) if study else ():
            rows.setdefault(str(folder / cell.row).casefold(), []).append(folder / cell.folder)
    return rows


def entry_of(run: Summary, row: str = "", studies: Callable[[Path], StudyFile | None] = read_study) -> Entry:
    """With what the study in its parent folder says of it, if there is one."""
    folder = run.run.folder.resolve()
    study = studies(folder.parent)
    if study and (cell := next((cell for cell in study.cells if cell.folder == folder.name), None)):
        return Entry(run, cell, row or cell.row, cell.seed not in study.seeds)
    return Entry(run, None, row)


def find_runs(paths: Iterable[tuple[Path, str]], everything: bool = False) -> Found:
    """Each path comes with the name of its row, or none. A run that is given twice keeps its first place."""
    found = Found()
    seen: dict[Path, str] = {}

    studies = cache(read_study)

    for given, row in paths:
        if not given.exists():
            raise QuickrollError(f"There is no {given}. Give the folder that was a run's --output_dir.")
        cells = study.cells if given.is_dir() and (study := studies(given)) else []
        inside = [*(given / cell.folder for cell in cells), *runs_inside(given)] if given.is_dir() else []
        if not inside and given.name not in BESIDE_THE_RUNS:
            found.others.append(given)
        for path in inside:
            if (real := path.resolve()) in seen:
                if row and seen[real] not in ("", row):
                    raise QuickrollError(f"{path} is in both '{seen[real]}' and '{row}'. Give each run to one --row.")
                continue
            seen[real] = row
            if (run := read_folders([path])).commands:
                found.entries.append(entry_of(Summary(run, everything=everything), row, studies))
            else:
                found.unstarted.append(path)
    if not found.entries and found.unstarted and not studies(found.unstarted[0].parent):
        raise QuickrollError(f"The run in {found.unstarted[0]} has not begun. Wait for it, or run its command again.")
    if not found.entries and found.unstarted:
        raise QuickrollError(f"No cell of the study in {found.unstarted[0].parent} has begun. Run its command again.")
    if not found.entries:
        raise QuickrollError(f"{given} holds no quickroll run. Give the folder that was the run's --output_dir.")
    return found
