"""Imports what `--policy.entry` or `--env.entry` names, as if its file had been started as a script."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
import uuid
from collections.abc import Iterator
from importlib.machinery import PathFinder
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from quickroll.core.errors import EntryImportError, QuickrollError
from quickroll.core.patching import patched
from quickroll.process.portable.blame import described
from quickroll.process.portable.randomness import Randomness


class Entry(NamedTuple):
    flag: str
    module: str  # As it was typed: a module's name, or a file's path.
    attribute: str
    file: str  # Absolute. The module's siblings are beside it.
    code: str | None  # The file's text, which goes along to other machines. None for an installed module.


class _Home:
    """A folder that entries are imported from. Two such folders may each have their own `model.py`."""

    current: _Home | None = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.modules: dict[str, ModuleType] = {}

    def enter(self) -> None:
        previous, _Home.current = _Home.current, self
        if previous is self:
            return
        if previous:
            for name in previous.modules:
                sys.modules.pop(name, None)
            with contextlib.suppress(ValueError):
                sys.path.remove(str(previous.folder))
        sys.path.insert(0, str(self.folder))
        sys.modules.update(self.modules)
        importlib.invalidate_caches()

    def claim(self, names: set[str]) -> None:
        """Of these newly imported modules, note those that were found in this folder."""
        for name in names:
            top = vars(sys.modules.get(name.partition(".")[0], sys))
            places = list(top.get("__path__") or [top.get("__file__") or ""])
            if any(Path(place).parent == self.folder for place in places):
                self.modules[name] = sys.modules[name]


_homes: dict[Path, _Home] = {}
_imported: dict[
    tuple[str, str, str | None], tuple[ModuleType, str | None]
] = {}  # With the folder that it changed into.


@contextlib.contextmanager
def keeping_the_folder() -> Iterator[None]:
    """The user's code may change the working folder, and quickroll's own paths may be relative."""
    folder = Path.cwd()
    try:
        yield
    finally:
        os.chdir(folder)


@contextlib.contextmanager
def imported(entry: Entry) -> Iterator[Any]:
    """Yield the object that the entry names. Inside the block its siblings can be imported and `sys.argv` is empty."""
    folder = Path(entry.file).parent
    home = _homes.setdefault(folder, _Home(folder))
    home.enter()
    if str(Path.cwd()) not in sys.path:  # A script deep in a repository imports packages from the repository's root.
        sys.path.append(str(Path.cwd()))
    known = set(sys.modules)
    try:
        with keeping_the_folder(), patched(sys, argv=[entry.file]):
            yield _attribute(entry, _module(entry))
    finally:
        home.claim(set(sys.modules) - known)


def _module(entry: Entry) -> ModuleType:
    key = entry.module, entry.file, entry.code
    if key not in _imported:
        before = Path.cwd()
        try:
            with Randomness(0).in_use():
                module = importlib.import_module(entry.module) if entry.code is None else _run(entry.file, entry.code)
        except (Exception, SystemExit) as error:
            raise EntryImportError(
                f"Cannot import the module {entry.module} of {entry.flag}: {described(error)}\n"
                "It must be in the working folder or installed, with all that it imports, on every machine."
            ) from error
        _imported[key] = module, None if Path.cwd() == before else str(Path.cwd())
    module, moved_to = _imported[key]
    os.chdir(moved_to or ".")
    return module


def _run(file: str, code: str) -> ModuleType:
    """Run the file as a module with a unique name, since a study may have two files of one name."""
    module = ModuleType(f"{Path(file).stem}_{uuid.uuid4().hex[:8]}")
    module.__file__ = file
    sys.modules[module.__name__] = module
    exec(compile(code, file, "exec", dont_inherit=True), vars(module))
    return module


def _attribute(entry: Entry, module: ModuleType) -> Any:
    try:
        return attrgetter(entry.attribute)(module)
    except AttributeError:
        raise QuickrollError(
            f"{entry.module} has no '{entry.attribute}'. Check the name after the colon in {entry.flag}."
        ) from None


def source_file(entry: list[Any]) -> str | None:
    """Find the file of an entry's module, in the working folder or installed, without importing anything."""
    named = Entry(*entry)
    top, *inner = named.module.split(".")
    with contextlib.suppress(ImportError, ValueError):
        spec = PathFinder.find_spec(top, [str(Path(named.file).parent)]) or importlib.util.find_spec(top)
        for name in inner:
            spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or []))
        return spec.origin if spec else None
    return None


def parameters(entry: list[Any]) -> dict[str, str]:
    """If the entry is a class, return the annotation of each argument as text. The key "**" stands for `**kwargs`."""
    with imported(Entry(*entry)) as thing:
        return parameters_of(thing)


def parameters_of(thing: Any) -> dict[str, str]:
    found = {}
    for name, parameter in inspect.signature(thing).parameters.items() if inspect.isclass(thing) else ():
        hint = parameter.annotation
        text = hint.__name__ if isinstance(hint, type) else str(hint)
        found["**" if parameter.kind is parameter.VAR_KEYWORD else name] = re.sub(r"\w+\.", "", text)
    return found
