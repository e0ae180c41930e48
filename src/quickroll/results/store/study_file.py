"""`study.json`, which lists a study's cells and says how to run the study again."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.process.files import read_at_most, write_whole
from quickroll.results.store import migrations
from quickroll.settings import notation

STUDY_FILE = "study.json"
MAX_BYTES = 20_000_000


@dataclass(frozen=True)
class Cell:
    folder: str  # Its name, inside the study's folder.
    flags: dict[str, str]  # Its values of the varied flags, and the flags of its row.
    seed: int
    row: str = ""  # The name of its row, if the study names its rows.
    varied: list[str] = field(default_factory=list)  # In a named row, its values of the varied flags.


@dataclass(frozen=True)
class StudyFile:
    cells: list[Cell]  # The latest study's, and then those that earlier studies left in the folder.
    varied: dict[str, list[str]]
    seeds: list[int]
    rows: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    command: str = ""  # With the flags that all cells share.

    def write(self, folder: Path) -> None:
        write_whole(folder / STUDY_FILE, json.dumps(asdict(self), indent=2))


def read_study(folder: Path) -> StudyFile | None:
    if not (folder / STUDY_FILE).exists():
        return None
    try:
        content: dict[str, Any] = migrations.upgrade_study(
            dict(notation.read_json(read_at_most(folder / STUDY_FILE, MAX_BYTES)))
        )
        cells = [Cell(**cell | {"folder": Path(cell["folder"]).name}) for cell in content.pop("cells")]
        return StudyFile(cells, **content)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise QuickrollError(
            f"Cannot read {folder / STUDY_FILE} ({error}). Delete it, and run the study's command again."
        ) from None
