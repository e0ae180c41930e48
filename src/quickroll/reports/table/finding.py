"""From the paths that a user gives to the runs in them. Whatever is not a run gets a note."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from quickroll.interfaces.errors import QuickrollError, unknown
from quickroll.interfaces.notices import count
from quickroll.process.files import read_at_most, write_whole
from quickroll.reports.imported import EVAL_INFO, ImportedRun, import_run
from quickroll.reports.table.steps import named_step
from quickroll.results.store.folder import read_folders, store_paths
from quickroll.results.store.study_file import MAX_BYTES, STUDY_FILE, Cell, StudyFile, read_study
from quickroll.results.summary import Summary
from quickroll.settings import notation
from quickroll.settings.decoding import as_path
from quickroll.settings.flags import as_typed, split_values
from quickroll.settings.options import SETTING_FLAG

TRAINING_FILE = "training_run.json"
# A shell's `out/*` brings these along.
BESIDE_THE_RUNS = (STUDY_FILE, TRAINING_FILE, "study.html", "sweep.json", "sweep.png")
ONLY_IF_NEEDED = (
    "policy.device",
    "env.checkpoint",
    "env.task",
    "env.task_ids",
    "env.max_parallel_tasks",
    "policy.trust_remote_code",
)


class Checkpoint(NamedTuple):
    training: str  # What all checkpoints of its training run have in common: a folder, or a path without the step.
    step: int
    weights: str = ""  # Which of the step's several, such as the EMA copy.


@dataclass(frozen=True)
class Training:
    """What a sweep was told of one training run. It is kept in the folder of that run's curve."""

    method: str
    seed: str  # Empty unless the user's pattern has {seed}.
    steps: list[str]  # The folders of its checkpoints' runs.

    def write(self, folder: Path) -> None:
        write_whole(folder / TRAINING_FILE, json.dumps(asdict(self), indent=2))


def read_training(folder: Path) -> Training | None:
    if not (file := folder / TRAINING_FILE).exists():
        return None
    try:
        saved = notation.read_json(read_at_most(file, MAX_BYTES))
        return Training(str(saved["method"]), str(saved["seed"]), [Path(step).name for step in saved["steps"]])
    except (ValueError, KeyError, TypeError) as error:
        raise QuickrollError(f"Cannot read {file} ({error}). Delete it, and run the sweep's command again.") from None


@dataclass(frozen=True)
class Entry:
    run: Summary
    cell: Cell | None = None  # What the study in its parent folder says of it.
    row: str = ""  # The name of the row that it was put in.
    is_left_over: bool = False  # Its cell has a seed that only an earlier study in that folder had.
    training: Training | None = None  # What the sweep in its parent folder says of it.
    chosen: str = ""  # The value of --step by which it stands for its training run.

    @property
    def is_imported(self) -> bool:
        return isinstance(self.run, ImportedRun)

    @cached_property
    def settings(self) -> dict[str, str]:
        """The flags of its command that can change a score, without those that name its checkpoint."""
        if self.checkpoint and self.checkpoint.training == str(self.run.run.folder.resolve().parent):
            return {}  # A curve's folder holds one setting.
        flags = {name: as_typed(value) for name, value in self.run.flags().items() if SETTING_FLAG.fullmatch(name)}
        named = ("path", *self.run.run.experiment["policy"].get("named_files", ())) if self.checkpoint else ()
        left_out = (*ONLY_IF_NEEDED, *(f"policy.{name}" for name in named))
        varied = self.cell.flags.keys() & ONLY_IF_NEEDED if self.cell else ()
        return {name: value for name, value in flags.items() if name not in left_out or name in varied}

    @property
    def study(self) -> Path | None:
        return self.run.run.folder.resolve().parent if self.cell else None

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        """The training run, the step and which weights, if the run is on a curve or their path names the step."""
        folder = self.run.run.folder.resolve()
        is_on_a_curve = folder.name.isdecimal() and (folder.parent / "sweep.json").exists()
        if self.training and folder.name.isdecimal():
            return Checkpoint(str(folder.parent), int(folder.name))
        for path, is_lerobots, weights in (path.partition("/pretrained_model") for path in self._paths):
            if (is_lerobots or not is_on_a_curve) and (named := named_step(path)):
                return Checkpoint(named.training, named.step, weights)
        return Checkpoint(str(folder.parent), int(folder.name)) if is_on_a_curve else None

    @property
    def counts_epochs(self) -> bool:
        """Whether its checkpoint's name calls the step an epoch."""
        named = filter(None, map(named_step, self._paths))
        return any(one.is_epoch and self.checkpoint and one.step == self.checkpoint.step for one in named)

    @property
    def _paths(self) -> list[str]:
        run, flags = self.run.run, self.run.flags()
        named = (flags.get(f"policy.{name}") for name in ("path", *run.experiment["policy"].get("named_files", ())))
        return [os.path.normpath(str(one)) for one in (*run.facts.get("policy_flags", {}).values(), *named) if one]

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
            names = ", ".join(_short(path) for path in self.unstarted[:5]) + (", …" if self.unstarted[5:] else "")
            notes.append(f"Left out: {count(len(self.unstarted), 'cell')} that did not begin ({names}).")
        return notes


def _short(path: Path) -> str:
    return f"{path.parent.name}/{path.name}" if path.name.isdecimal() else path.name


def expand(text: str) -> list[Path]:
    """Return the paths in `a,b`, `runs/seed_*` or `STUDY/ROW`, unless there is a path of that very name."""
    if (whole := as_path(text, f"'{text[:40]}'")).exists():
        return [whole]
    if cells := _rows_beside(whole).get(str(whole).casefold()):
        return cells
    return [one for word in split_values(text) for one in paths_for(as_path(word, f"'{word[:40]}'"))]


def matching_paths(pattern: str) -> list[Path]:
    """Return the matches with step_9 before step_10, and without a link such as `last` to another of them."""

    def naturally(path: str) -> list[str]:
        return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]

    found = glob.glob(os.path.expanduser(pattern), recursive=True)  # noqa: PTH111, PTH207
    paths = [Path(one) for one in sorted(found, key=naturally)]
    most_links_first = sorted(paths, key=lambda path: sum(one.is_symlink() for one in (path, *path.parents)))[::-1]
    direct = set({path.resolve(): path for path in most_links_first}.values())
    return [path for path in paths if path in direct]


def paths_for(path: Path) -> list[Path]:
    """Return the path itself, what its wildcards match, or the runs of the row that it names."""
    if path.exists():
        return [path]
    if matches := matching_paths(str(path)):
        return matches
    rows = _rows_beside(path)
    if rows and str(path).casefold() not in rows:
        raise unknown("run or row", str(path), rows)
    return rows.get(str(path).casefold(), [path])


def _rows_beside(path: Path) -> dict[str, list[Path]]:
    """Return the runs of each named row of the study or sweep that `path` lies in. A name may hold a slash."""
    rows: dict[str, list[Path]] = {}
    for folder in path.parents:
        try:
            study = read_study(folder)
        except QuickrollError:  # A folder further up may have a study.json of another program's.
            continue
        for cell in (cell for cell in study.cells if cell.row) if study else ():
            rows.setdefault(str(folder / cell.row).casefold(), []).append(folder / cell.folder)
        for file in sorted(folder.glob(f"*/{TRAINING_FILE}")) if folder in path.parents[:2] else ():
            if training := read_training(file.parent):
                rows.setdefault(str(folder / training.method).casefold(), []).append(file.parent)
    return rows


def entry_of(run: Summary, row: str = "", studies: Callable[[Path], StudyFile | None] = read_study) -> Entry:
    """With what the study or the sweep in its parent folder says of it, if there is one."""
    folder = run.run.folder.resolve()
    study = studies(folder.parent)
    if study and (cell := next((cell for cell in study.cells if cell.folder == folder.name), None)):
        return Entry(run, cell, row or cell.row, cell.seed not in study.seeds)
    training = read_training(folder.parent)
    return Entry(run, None, row or (training.method if training else ""), training=training)


def _inside(path: Path, depth: int = 4) -> list[Path]:
    """Return the runs at or below `path`: quickroll's folders, those that are planned, and others' result files."""
    if not path.is_dir():
        if path.name == EVAL_INFO and store_paths(path.parent):
            return [path.parent]
        return [path] if path.suffix.lower() == ".json" and path.name not in BESIDE_THE_RUNS else []
    if store_paths(path):
        return [path]
    if (path / EVAL_INFO).is_file():
        return [path / EVAL_INFO]
    planned = training.steps if (training := read_training(path)) else []
    inner = sorted(one for one in path.glob("*/") if not one.name.startswith(".")) if depth else []
    return [*(path / step for step in planned), *(run for one in inner for run in _inside(one, depth - 1))]


def given_runs(folders: Iterable[Path], rows: Sequence[str], everything: bool = False) -> Found:
    """From a command's folders, which may have wildcards, and its `--row` flags."""
    paths = [one for text in rows for one in _named_row(text)]
    paths += [(path, "") for folder in folders for path in paths_for(folder)]
    return find_runs(paths, everything)


def row_cuts(text: str) -> list[tuple[str, str]]:
    """Return each way of reading `NAME=PATHS`, since the name may hold an equals sign, as in "k=10"."""
    cuts = [(text[: sign.start()].strip(), text[sign.end() :].strip()) for sign in re.finditer("=", text)]
    if not (cuts := [cut for cut in cuts if all(cut)]):
        raise QuickrollError(f"--row takes a name and its runs, as in --row 'Ours=runs/a,runs/b', not '{text[:80]}'.")
    return cuts


def _named_row(text: str) -> list[tuple[Path, str]]:
    rows = [[(path, name) for path in expand(folders)] for name, folders in row_cuts(text)]
    return next((row for row in rows if row and row[0][0].exists()), rows[-1])


def find_runs(paths: Iterable[tuple[Path, str]], everything: bool = False) -> Found:
    """Each path comes with the name of its row, or none. A run that is given twice keeps its first place."""
    found = Found()
    seen: dict[Path, str] = {}
    files: list[tuple[int, Path, str]] = []
    studies = cache(read_study)

    for given, row in paths:
        if not given.exists():
            raise QuickrollError(f"There is no {given}. Give the folder that was a run's --output_dir.")
        cells = study.cells if given.is_dir() and (study := studies(given)) else []
        inside = [*(given / cell.folder for cell in cells), *_inside(given)]
        if not inside and given.name not in BESIDE_THE_RUNS:
            found.others.append(given)
        for path in inside:
            if (real := path.resolve()) in seen:
                if row and seen[real] not in ("", row):
                    raise QuickrollError(f"{path} is in both '{seen[real]}' and '{row}'. Give each run to one --row.")
                continue
            seen[real] = row
            if path.is_file():
                files.append((len(found.entries) + len(files), path, row))
            elif (run := read_folders([path])).commands:
                found.entries.append(entry_of(Summary(run, everything=everything), row, studies))
            else:
                found.unstarted.append(path)
    stored = [entry.run for entry in found.entries]
    for place, path, row in files:  # Last, since they take the names of their tasks from the others.
        try:
            found.entries.insert(place, Entry(import_run(path, stored), None, row))
        except QuickrollError:
            if path.name == EVAL_INFO or not stored:
                raise
            found.others.append(path)  # Any JSON file that a wildcard brought along.
    if not found.entries and found.unstarted and not studies(found.unstarted[0].parent):
        raise QuickrollError(f"The run in {found.unstarted[0]} has not begun. Wait for it, or run its command again.")
    if not found.entries and found.unstarted:
        raise QuickrollError(f"No cell of the study in {found.unstarted[0].parent} has begun. Run its command again.")
    if not found.entries and not found.others:
        raise QuickrollError("A folder is missing. Give the --output_dir of a run, a study or a sweep.")
    if not found.entries:
        raise QuickrollError(
            f"{found.others[0]} holds no quickroll run or eval_info.json. Give the run's --output_dir."
        )
    return found
