"""Imports what `--policy.entry` or `--env.entry` names, as if its file had been started as a script."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
import uuid
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import decode_source
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

from quickroll.interfaces.errors import EntryImportError, QuickrollError, describe
from quickroll.process.portable.file_reads import LIBRARIES, noting_reads
from quickroll.process.portable.patching import patched
from quickroll.process.portable.randomness import Randomness

_reading = ""
whole_tracebacks = False  # Set in a guest, where no debugger can be attached.
_QUICKROLL = ("<quickroll", "<frozen", str(Path(globals().get("__file__", "<quickroll/a/b/c")).parents[2]) + os.sep)


def described(error: BaseException) -> str:
    text = f"it called sys.exit({error.code!r})" if isinstance(error, SystemExit) else describe(error)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_QUICKROLL) and "importlib" not in frame.filename
    ]
    if whole_tracebacks and frames:
        return f"{text}\n{''.join(traceback.format_list(frames[-12:])).rstrip()}"
    return text + (f" ({frames[0].filename}, line {frames[0].lineno})" if frames else "")


class Entry(NamedTuple):
    flag: str
    module: str  # As it was typed: a module's name, or a file's path.
    attribute: str
    file: str  # Absolute. The module's siblings are beside it.
    code: str | None  # The file's text, which goes along to other machines. None for an installed module.
    reading: str = ""  # What was imported under another value is out of date.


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
        self.modules.update({name: sys.modules[name] for name in names if _lies_in(name, self.folder)})


class _Imports:
    """What this process has imported for the entries of one reading."""

    reading = ""
    homes: ClassVar[dict[Path, _Home]] = {}
    entries: ClassVar[dict[Entry, tuple[ModuleType, str | None]]] = {}  # With the folder that each changed into.
    brought_in: ClassVar[set[str]] = set()  # The names of the modules that importing them loaded.
    files: ClassVar[dict[str, str]] = {}  # The stamps of those that were read as they loaded.
    has_forgotten = False

    @classmethod
    def renew(cls, reading: str) -> None:
        """Forget the user's own modules, which may have loaded weights. Installed libraries stay."""
        if reading == cls.reading:
            return
        cls.brought_in.update(_Home.current.modules if _Home.current else ())
        for name in [name for name in cls.brought_in if _is_the_users(name)]:
            parent, _, last = name.rpartition(".")
            module = sys.modules.pop(name)
            if getattr(sys.modules.get(parent), "__dict__", {}).get(last) is module:
                delattr(sys.modules[parent], last)  # `from parent import last` would find it there.
        for home in cls.homes.values():
            home.modules.clear()
        cls.reading, cls.has_forgotten = reading, cls.has_forgotten or bool(cls.entries)
        cls.entries.clear()
        cls.brought_in.clear()
        cls.files.clear()
        importlib.invalidate_caches()


def _is_the_users(name: str) -> bool:
    """A compiled module cannot be loaded twice, and LeRobot and its plugins register their classes only once."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
    return file.endswith(".py") and not file.startswith(LIBRARIES) and not name.startswith(("quickroll.", "lerobot"))


def _lies_in(name: str, *folders: Path) -> bool:
    top = getattr(sys.modules.get(name.partition(".")[0]), "__dict__", {})
    return any(Path(place).parent in folders for place in list(top.get("__path__") or [top.get("__file__") or ""]))


@contextlib.contextmanager
def _apart_from_the_script(folder: Path) -> Iterator[None]:
    """Modules that the script imported may hold old weights, so the entry gets copies of those in its folder."""
    fresh = {*_Imports.brought_in, *_Imports.homes[folder].modules}
    own = [name for name in sys.modules.keys() - fresh if _is_the_users(name) and name[:2] != "__"]
    tops = {name.partition(".")[0] for name in own if _lies_in(name, folder, Path.cwd())} - {"quickroll"}
    inside = [name for name in list(sys.modules) if name.partition(".")[0] in tops]
    scripts = {name: sys.modules.pop(name) for name in inside if _is_the_users(name) or _is_a_namespace(name)}
    try:
        yield
    finally:
        sys.modules.update(scripts)
        for name in sys.modules.keys() - scripts.keys():
            parent, _, last = name.rpartition(".")
            if parent in scripts:  # Only the entry has imported it, and the script may yet do so.
                vars(scripts[parent]).setdefault(last, sys.modules[name])


def _is_a_namespace(name: str) -> bool:
    return not getattr(sys.modules[name], "__dict__", {}).get("__file__", True)


@contextlib.contextmanager
def loading() -> Iterator[dict[str, str]]:
    """Yield the stamps of the files that the entries have read as they loaded, which the block adds to."""
    with noting_reads(_Imports.files):
        yield _Imports.files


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
    _Imports.renew(entry.reading)
    home = _Imports.homes.setdefault(folder, _Home(folder))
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
    key = entry._replace(flag="", attribute="")
    if key not in _Imports.entries:
        before, known = Path.cwd(), set(sys.modules)
        try:
            with Randomness(0).in_use(), _apart_from_the_script(Path(entry.file).parent), loading():
                module = _installed(entry.module) if entry.code is None else _run(entry.file, entry.code)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            message = (
                f"Cannot import the module {entry.module} of {entry.flag}: {described(error)}\n"
                "It must be in the working folder or installed, with all that it imports, on every machine."
            )
            if _Imports.has_forgotten or entry.module in known:
                message += (
                    " Each evaluation imports it anew. If it can be imported only once, pass the object itself, or "
                    f"give it a process of its own with {entry.flag.replace('entry', 'python')}."
                )
            raise EntryImportError(message) from error
        finally:
            _Imports.brought_in.update(set(sys.modules) - known)
        _Imports.entries[key] = module, None if Path.cwd() == before else str(Path.cwd())
    module, moved_to = _Imports.entries[key]
    os.chdir(moved_to or ".")
    return module


def _installed(name: str) -> ModuleType:
    """A module that this process has imported already is run again as a copy, which leaves the first one alone."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if not (spec and spec.submodule_search_locations is None and str(spec.origin).endswith(".py")):
        return importlib.import_module(name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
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


def parameters(entry: list[Any]) -> dict[str, list[str]]:
    with imported(Entry(*entry)) as thing:
        return parameters_of(thing)


def parameters_of(thing: Any) -> dict[str, list[str]]:
    """For a class, name the types that each argument may have. The key "**" stands for `**kwargs`.

    An annotation is parsed and not evaluated, since it may be written for a newer Python or for a type checker.
    """
    found: dict[str, list[str]] = {}
    for name, parameter in inspect.signature(thing).parameters.items() if inspect.isclass(thing) else ():
        hint = parameter.annotation
        text = hint if isinstance(hint, str) else inspect.formatannotation(hint)
        try:
            types = _type_names(ast.parse(text, mode="eval"))
        except SyntaxError:
            types = []
        found["**" if parameter.kind is parameter.VAR_KEYWORD else name] = types
    return found


def _type_names(node: ast.AST) -> list[str]:
    """The members of a union, without their modules: `Optional[typing.List[int]]` gives "List[int]" and "None"."""
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute):
        return [node.attr]
    if isinstance(node, ast.Constant):
        return [str(node.value)]
    if not isinstance(node, ast.Subscript):
        return [name for child in ast.iter_child_nodes(node) for name in _type_names(child)]
    outer, inner = _type_names(node.value)[0], _type_names(node.slice)
    wrappers = {"Union": inner, "Optional": [*inner, "None"], "Annotated": inner[:1]}
    return wrappers.get(outer, [f"{outer}[{', '.join(inner)}]"])


def forget_imports() -> None:
    """Have each entry that is read from now on imported anew, in any process, since importing may load weights."""
    global _reading
    _reading = uuid.uuid4().hex


def read_entry(text: str, flag: str) -> Entry:
    place, _, attribute = (part.strip() for part in text.rpartition(":"))
    if not place or not attribute:
        raise QuickrollError(f"Write {flag}=MODULE:NAME or FILE.py:NAME, not '{text[:80]}'.")
    is_file = place.endswith(".py")
    file = (Path(place).expanduser() if is_file else Path(f"{place}.py")).absolute()
    if is_file and not file.is_file():
        raise QuickrollError(f"{flag} names {file}, which does not exist.")
    try:
        code = decode_source(file.read_bytes()) if file.is_file() else None
    except (SyntaxError, UnicodeError) as error:
        raise QuickrollError(f"Cannot read {file} as Python source: {error}. Save it as UTF-8.") from None
    return Entry(flag, place, attribute, str(file), code, _reading)
