"""The files of benchmarks that build on LIBERO: from their publishers as they are needed, or from a user's folder."""

import logging
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from quickroll.benchmarks.libero.publishers import PACKAGE, Publisher
from quickroll.interfaces.errors import QuickrollError, describe
from quickroll.interfaces.notices import count
from quickroll.process.files import cache_folder, cannot_write, kernel_lock


class PublishedFiles:
    """Laid out as a fork's `libero/libero` is. A user's own folder is only read."""

    def __init__(self, title: str, own: Path | None, tasks: Publisher, assets: Publisher) -> None:
        self._title, self._own, self._tasks, self._assets = title, own, tasks, assets
        if own and not own.is_dir():
            raise QuickrollError(f"--env.files={own} is not a folder. Give a clone of {title}, or drop the flag.")
        self.root = (own or cache_folder() / title.lower()).absolute()
        if (self.root / PACKAGE).is_dir():
            self.root /= PACKAGE

    def path(self, name: str) -> Path:
        self.fetch([name])
        return self.root / name

    def fetch(self, names: Iterable[str]) -> None:
        if not (missing := self._missing(dict.fromkeys(names))):
            return
        if self._own:
            raise QuickrollError(
                f"{self.root} lacks {_listed(missing)} of {self._title}. Copy it there from "
                f"{self._publisher(missing[0]).address}, or drop --env.files to have it downloaded."
            )
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(self.root, error.strerror) from None
        with kernel_lock(self.root / ".lock"):
            for publisher in (self._tasks, self._assets):
                if wanted := [name for name in self._missing(missing) if self._publisher(name) is publisher]:
                    self._download(publisher, wanted)

    def fetch_models(self, models: Iterable[tuple[str, Mapping[str, str]]]) -> None:
        """MuJoCo's XML files, and the files that they name. Beside each are its textures' other file names."""
        models = list(models)
        self.fetch(name for name, _ in models)
        self.fetch([file for name, swapped in models for file in self._named_in(name, swapped)])

    def _named_in(self, model: str, swapped: Mapping[str, str]) -> Iterator[str]:
        try:
            assets = ElementTree.parse(self.root / model).iterfind("asset/*[@file]")
        except ElementTree.ParseError as error:
            raise QuickrollError(f"Cannot read {self.root / model}: {error}. Get that file again.") from None
        for asset in assets:
            folder, file = posixpath.split(asset.attrib["file"])
            parts = posixpath.dirname(model), folder, swapped.get(asset.get("name", ""), file)
            if (name := posixpath.normpath(posixpath.join(*parts))).startswith("assets/"):
                yield name

    def _missing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not (self.root / name).is_file()]

    def _publisher(self, name: str) -> Publisher:
        return self._assets if name.startswith("assets/") else self._tasks

    def _download(self, publisher: Publisher, names: list[str]) -> None:
        logging.getLogger("quickroll").warning(f"Downloading {count(len(names), 'file')} of {self._title}.")
        try:
            publisher.download(names, self.root)
        except QuickrollError:
            raise
        except Exception as error:
            raise QuickrollError(
                f"Cannot download {_listed(self._missing(names) or names)} of {self._title} from {publisher.address} "
                f"({describe(error).splitlines()[0]}). Run the command again when online, or copy it to {self.root}, "
                "or pass --env.files=FOLDER with a clone that has it."
            ) from None


def _listed(names: list[str]) -> str:
    return names[0] + (f" (and {count(len(names) - 1, 'more file')})" if names[1:] else "")
