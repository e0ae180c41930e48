"""`--policy.path=model.pth`: a robomimic checkpoint, in this Python or in its own."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError
from quickroll.policies.python.entry import EntrySource
from quickroll.policies.python.portable.robomimic import RobomimicPolicy
from quickroll.process.guest import ask_once, guest_versions
from quickroll.process.portable import installs
from quickroll.settings.decoding import as_path, decode

PACKAGES = ["robomimic", "torch"]


@dataclass(frozen=True)
class Flags:
    python: str | None = None
    device: str = ""


def robomimic_checkpoint(path: str) -> Path | None:
    """The file, if `path` has the name of one that PyTorch has saved."""
    file = as_path(path, "--policy.path")
    return file.absolute() if file.suffix.lower() in (".pth", ".pt", ".ckpt") and not file.is_dir() else None


class RobomimicSource(EntrySource):
    name = "robomimic"

    def __init__(self, file: Path, flags: Mapping[str, Any], rename_map: dict[str, str]) -> None:
        own, self._file = decode(Flags, flags, "policy."), file
        entry = f"{RobomimicPolicy.__module__}:{RobomimicPolicy.__name__}"
        super().__init__({"entry": entry, "checkpoint": str(file), **vars(own)}, rename_map)
        command = self._command or [sys.executable]
        self._versions = guest_versions(command, PACKAGES)
        if "robomimic" not in self._versions:
            raise QuickrollError(
                f"{file.name} needs robomimic, which {command[0]} lacks. Name the Python in which it was trained, as "
                "in --policy.python=PATH/TO/bin/python."
            )
        is_editable = ask_once(command, installs.editable, ["robomimic"])
        self.unverifiable = "robomimic is an editable install, so it may have changed unseen" if is_editable else ""

    def experiment(self) -> dict[str, Any]:
        weights = super().experiment()["named_files"]["checkpoint"]
        return {
            "type": self.name,
            "weights": weights,
            "packages": {name: self._versions.get(name) for name in PACKAGES},
        }

    def source_hash(self) -> None:
        return None

    def locating_flags(self) -> dict[str, str]:
        return {"path": str(self._file)}
