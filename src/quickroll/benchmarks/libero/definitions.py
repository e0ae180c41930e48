"""Reading a task's definition, a BDDL file, without LIBERO's parser and all that it imports."""

import re
from pathlib import Path

from quickroll.interfaces.errors import QuickrollError
from quickroll.process.files import read_at_most

MAX_BYTES = 1_000_000
ANGLES = re.compile(r":yaw_rotation\s*\(\s*\(([-+.\de\s]*)\)\s*\)")


class Definition:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.text = re.sub(r";.*", "", read_at_most(path, MAX_BYTES).decode("utf-8-sig")).lower()
        except ValueError as error:
            raise self._damaged(error) from None
        if len(ANGLES.findall(self.text)) != self.text.count(":yaw_rotation"):  # LIBERO runs them as Python.
            raise self._damaged("an angle is not a number")

    @property
    def problem(self) -> str:
        return self._section("problem")

    @property
    def prompt(self) -> str:
        """As LIBERO's parser gives it."""
        return self._section(":language")

    @property
    def object_types(self) -> list[str]:
        return re.findall(r" - (\S+)", f"{self._section(':fixtures')} {self._section(':objects')}")

    def _section(self, name: str) -> str:
        if not (match := re.search(rf"\({name}\s([^()]*)\)", self.text)):
            raise self._damaged(f"it has no {name}")
        return " ".join(match[1].split())

    def _damaged(self, reason: object) -> QuickrollError:
        return QuickrollError(f"Cannot read the task in {self.path}: {reason}. Get that file again.")
