"""Hashes the files that a Python policy's flags name, so that a run never mixes two versions of its weights."""

import hashlib
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from quickroll.interfaces.errors import QuickrollError
from quickroll.process.files import file_hash
from quickroll.process.portable.file_reads import stamp

# A named folder may be a whole data set, so only these files directly inside it count. The last is Orbax's.
IN_A_CHECKPOINT = (
    *("*.safetensors", "*.pt", "*.pth", "*.ckpt", "*.bin", "*.npz", "*.msgpack", "*.onnx", "*.h5", "*.pkl"),
    *("config.json", "config.yaml", "*stats.json", "*statistics.json", "_CHECKPOINT_METADATA"),
)


class NamedFile(NamedTuple):
    value: Any  # Of the flag: a path, or a list or mapping of them.
    digest: str


def named_files(arguments: Mapping[str, Any]) -> dict[str, NamedFile]:
    return {name: NamedFile(value, digest) for name, value in arguments.items() if (digest := _digest(value))}


def require_unchanged(planned: Mapping[str, NamedFile]) -> None:
    """Training may have saved over a file since the run was planned."""
    for name, file in planned.items():
        if _digest(file.value) not in (file.digest, None):
            raise QuickrollError(
                f"The file that --policy.{name} names was overwritten after this command had started, so its episodes "
                "would be stored as those of the old one. Run the command again, on a copy if training goes on."
            )


@cache
def digest_when_read(path: str, stamp_then: str) -> str:
    """A file that has been replaced since goes by its stamp. Of one that only a guest can see, nothing is known."""
    return "" if not (now := stamp(path)) else (_digest(path) or "") if now == stamp_then else stamp_then


def _digest(value: Any) -> str | None:
    files = [file for file in _files(value) if os.path.isfile(file) and os.access(file, os.R_OK)]  # noqa: PTH113
    return hashlib.sha256(b"".join(map(file_hash, files))).hexdigest()[:16] if files else None


def _files(value: Any) -> list[Path]:
    """The methods of `Path` raise for a text that cannot be a path, and those of `os.path` do not."""
    if isinstance(value, list | tuple | dict):
        return [file for part in (value.values() if isinstance(value, dict) else value) for file in _files(part)]
    if not isinstance(value, str | Path) or not str(value).strip("."):
        return []
    path = Path(os.path.expanduser(value))  # noqa: PTH111
    if os.path.isdir(path):  # noqa: PTH112
        return sorted({file for pattern in IN_A_CHECKPOINT for file in path.glob(pattern)})
    return [path]
