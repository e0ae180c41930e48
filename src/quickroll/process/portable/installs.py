"""The versions of installed packages, and which packages their versions do not pin."""

from __future__ import annotations

import json
import platform
import sys
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any, Sequence


def _distributions(names: Sequence[str]) -> dict[str, metadata.Distribution]:
    return {name: one for name in names for one in islice(metadata.distributions(name=name), 1)}


def versions(packages: list[str]) -> dict[str, str]:
    found = {name: one.version for name, one in _distributions(packages).items()}
    return {"python": platform.python_version(), **found}


def editable(packages: list[str]) -> list[str]:
    """Return those of `packages` whose code lies in a folder where it can be edited without a new version."""
    return [name for name, package in _distributions(packages).items() if _is_editable(package)]


def _is_editable(package: metadata.Distribution) -> bool:
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    is_developed = package.read_text("SOURCES.txt") is not None and package.read_text("installed-files.txt") is None
    return bool(origin.get("dir_info", {}).get("editable")) or is_developed


def homes_of(parts: Sequence[Any], *modules: str) -> list[str]:
    names = (*modules, *(kind.__module__ for part in parts for kind in type(part).__mro__))
    return sorted({name.partition(".")[0] for name in names} - {"", "builtins", "abc", "typing"})


def versions_of(modules: Sequence[str]) -> dict[str, str]:
    """The version of the distribution that provides each of these top modules, which may have another name."""
    found = {name: one.version for name, one in _distributions(modules).items()}
    sought = {name for name in modules if name not in found and _is_in_site_packages(name)}
    for one in metadata.distributions() if sought else ():
        tops = {line.partition(",")[0].partition("/")[0] for line in (one.read_text("RECORD") or "").splitlines()}
        tops.update((one.read_text("top_level.txt") or "").split())
        for name in sought.intersection(top.partition(".")[0] for top in tops if not top.endswith("-info")):
            found.setdefault(name, one.version)
    return dict(sorted(found.items()))


def is_installed(module: str, versions: dict[str, str]) -> bool:
    """An editable package has a version too, but its files lie elsewhere."""
    return module in versions and _is_in_site_packages(module)


def _is_in_site_packages(module: str) -> bool:
    return "-packages" in (getattr(sys.modules.get(module), "__file__", None) or "")


def recorded_hashes(package: metadata.Distribution, module: str, file: str) -> dict[str, str] | None:
    """The installer's hashes of the files of a module's top package, if it installed the module's `file`.

    An editable install leaves its code out of that record.
    """
    files, top = package.files or [], module.partition(".")[0]
    if package.read_text("RECORD") and any(Path(one.locate()).resolve() == Path(file).resolve() for one in files):
        return {str(one): one.hash.value for one in files if one.hash and one.parts[0] in (top, f"{top}.py")}
    return None
