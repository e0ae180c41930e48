"""Which of pygame and pygame-ce draws. Both install as the folder `pygame`, and their frames differ."""

import base64
import hashlib
from importlib import machinery, metadata, util
from pathlib import Path

LABELS = {"pygame": "{}", "pygame-ce": "{} (pygame-ce)"}
DRAWING_MODULES = ("base", "surface", "draw", "transform")
MIXED = "a mix of pygame and pygame-ce"


def pygame_version() -> str | None:
    """Return "2.6.1", "2.5.9 (pygame-ce)" or `MIXED`, or None if neither can be imported.

    With both installed, the one that was written last draws, and an installer that writes both at once can leave
    some files of each. So the files themselves are compared with the hashes that each package recorded.
    """
    installed = [(label, found) for name, label in LABELS.items() for found in metadata.distributions(name=name)]
    hashes = _drawing_hashes()
    if not (installed and hashes):
        return None
    for label, found in installed:
        if len(installed) == 1 or all(digest in (found.read_text("RECORD") or "") for digest in hashes):
            return label.format(found.version)
    return MIXED


def _drawing_hashes() -> list[str]:
    """As a wheel's RECORD spells them. The list is empty if a module is missing."""
    package = util.find_spec("pygame")
    folders = list((package and package.submodule_search_locations) or [])
    hashes = []
    for name in DRAWING_MODULES:
        module = machinery.PathFinder.find_spec(name, folders)
        if not (module and module.origin):
            return []
        digest = hashlib.sha256(Path(module.origin).read_bytes()).digest()
        hashes.append(base64.urlsafe_b64encode(digest).decode().rstrip("="))
    return hashes
