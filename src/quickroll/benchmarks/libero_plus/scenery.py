"""Which files make a variant's room and its added objects.

The fork says so only in thousands of generated classes. Their text is read as a table here, and never run.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from quickroll.benchmarks.libero.definitions import Definition
from quickroll.benchmarks.libero.published import PublishedFiles
from quickroll.interfaces.errors import QuickrollError

PLAIN_PROBLEM = re.compile(r"libero_[a-z_]+?_manipulation")
CLASS = re.compile(r"^class (\w+)\(", re.MULTILINE)
PAIR = re.compile(r"""^[^#\n]*?["']([\w -]+)["']:\s*["']([^"'\n]+)["']""", re.MULTILINE)
TEXTURES = {"floor": "texplane", "wall": "tex-wall"}


class Room(NamedTuple):
    problem: str  # Plain LIBERO's.
    model: str | None  # None for the usual one.
    styles: dict[str, tuple[str, str]]  # For "floor" and "wall", the style and its texture's file name.


class Scenery:
    def __init__(self, published: PublishedFiles) -> None:
        self._published = published

    def room(self, definition: Definition) -> Room:
        name = definition.problem
        plain = match[0] if (match := PLAIN_PROBLEM.match(name)) else name
        if name == plain:
            return Room(plain, None, {})
        source = self._published.path(f"envs/problems/{plain}.py")
        try:
            settings = dict(PAIR.findall(_classes(source)[name]))
            files = _textures(self._published.path("envs/arenas/style.py"))
            styles = {part: (style := settings[f"{part}_style"], files[part][style]) for part in TEXTURES}
            model = settings.get("scene_xml") or dict(PAIR.findall(_classes(source)[plain]))["scene_xml"]
        except KeyError as error:
            raise QuickrollError(f"{source} does not describe the scene {name} ({error}). Get it again.") from None
        return Room(plain, f"assets/{model}", styles)

    def added_objects(self, definition: Definition) -> dict[str, str]:
        """The model of each type of object that plain LIBERO lacks."""
        if "_add_" not in definition.path.stem:
            return {}
        models = _object_models(self._published.path("envs/objects/custom_objects.py"))
        return {name: models[name] for name in definition.object_types if name in models}

    def models(self, definition: Definition) -> list[tuple[str, dict[str, str]]]:
        """As `PublishedFiles.fetch_models` takes them."""
        room = self.room(definition)
        textures = {TEXTURES[part]: file for part, (_, file) in room.styles.items()}
        rooms = [(room.model, textures)] if room.model else []
        return [*rooms, *((model, {}) for model in self.added_objects(definition).values())]


def _bodies(source: Path) -> list[tuple[str, str]]:
    _, *parts = CLASS.split(source.read_text(encoding="utf-8"))
    return list(zip(parts[::2], parts[1::2], strict=True))


@lru_cache(maxsize=8)
def _classes(source: Path) -> dict[str, str]:
    """As in LIBERO's registry, case does not count, and the last of a name wins."""
    return {name.lower(): body for name, body in _bodies(source)}


@lru_cache(maxsize=2)
def _textures(source: Path) -> dict[str, dict[str, str]]:
    floors, _, walls = source.read_text(encoding="utf-8").partition("WALL_STYLE")
    return {"floor": dict(PAIR.findall(floors)), "wall": dict(PAIR.findall(walls))}


@lru_cache(maxsize=2)
def _object_models(source: Path) -> dict[str, str]:
    """Under the names that LIBERO's registry makes of their classes'."""
    return {
        re.sub(r"(?<!^)(?=[A-Z\d])", "_", name).lower(): match[1]
        for name, body in _bodies(source)
        if (match := re.search(r'"(assets/[^"]+\.xml)"', body))
    }
