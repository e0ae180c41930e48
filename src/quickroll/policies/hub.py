"""Finding a checkpoint's folder, here or on the Hugging Face Hub."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.settings.decoding import as_path

INSIDE_A_TRAINING_RUN = ("", "pretrained_model", "last/pretrained_model", "checkpoints/last/pretrained_model")
NOT_NEEDED = ["*.mp4", "*.gif", "*.png", "*.jpg", "*.md", "checkpoints/*", "training_state/*"]
NAMES_A_PART = re.compile(r"tokenizer|processor|vlm|model|encoder|pretrained|checkpoint")
READS_NO_WEIGHTS = re.compile(r"(?<!action_)tokenizer|processor")
SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken", "*.py"]


def is_repository(path: str) -> bool:
    """Whether it can only mean the Hub: it looks like OWNER/NAME, and there is no such folder here."""
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path)) and not os.path.exists(path)  # noqa: PTH110


def local_folder(path: str) -> Path:
    root = as_path(path, "--policy.path")
    if root.is_file():
        root = root.parent
    if not root.is_dir():
        raise QuickrollError(f"There is no checkpoint at '{path}'. Give a folder, or a Hub repository as OWNER/NAME.")
    for inner in INSIDE_A_TRAINING_RUN:
        if (root / inner / "config.json").is_file():
            return (root / inner).resolve()  # `last` may move on while we run.
    raise QuickrollError(f"{root} has no config.json. Give a LeRobot checkpoint's folder, such as …/pretrained_model.")


def download(repository: str, revision: str) -> Path:
    """The snapshot's folder, which is named after its commit. A cached one serves when offline."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import IncompleteSnapshotError

    snapshot = partial(snapshot_download, repository, revision=revision, ignore_patterns=NOT_NEEDED)
    try:
        folder = Path(snapshot())
    except Exception as error:
        reason = describe(error).splitlines()[0][:160]
        try:  # For a commit it asks the Hub for the list of files, even when it has them all.
            folder = Path(snapshot(local_files_only=True))
        except IncompleteSnapshotError:
            raise QuickrollError(
                f"Only part of {repository} is downloaded ({reason}). Run the same command again when online."
            ) from None
        except Exception:
            raise QuickrollError(
                f"There is no checkpoint at '{repository}': it is not a folder here, and the Hub does not give it "
                f"({reason}). Check the name, your connection and `hf auth login`."
            ) from None
    if not (folder / "config.json").is_file():
        raise QuickrollError(f"The Hub repository {repository} has no config.json, so it is not a LeRobot checkpoint.")
    return folder


def named_parts(settings: Mapping[str, Any], reads_weights: bool) -> dict[str, bool]:
    """The tokenizers and backbones on the Hub that these settings name, each with whether its weights may be read."""
    parts: dict[str, bool] = {}
    for name, value in settings.items():
        if NAMES_A_PART.search(name) and isinstance(value, str) and is_repository(value.partition("@")[0]):
            parts[value] = parts.get(value) or (reads_weights and not READS_NO_WEIGHTS.search(name))
    return parts


def download_part(reference: str, with_weights: bool) -> None:
    """Put a tokenizer or a backbone into the Hub's cache. `reference` is REPOSITORY or REPOSITORY@REVISION."""
    from huggingface_hub import snapshot_download

    repository, _, revision = reference.partition("@")
    snapshot = partial(snapshot_download, repository, revision=revision or None)
    folder = Path(snapshot(allow_patterns=[*SMALL_FILES, "*.safetensors"] if with_weights else SMALL_FILES))
    if with_weights and not any(folder.rglob("*.safetensors")):
        snapshot(allow_patterns=["*.bin", "*.pt", "*.pth"])
