"""The files of benchmarks that build on LIBERO: from their publishers as they are needed, or from a user's folder."""

import logging
import posixpath
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol
from urllib.parse import quote
from urllib.request import urlopen
from xml.etree import ElementTree

from quickroll.core.errors import QuickrollError, describe
from quickroll.core.files import cache_folder, cannot_write, kernel_lock, write_whole
from quickroll.core.wording import count

GITHUB = "https://github.com"
PACKAGE = "libero/libero"  # Where a fork of LIBERO keeps its files.
AT_ONCE = 8
TIMEOUT_SECONDS = 60


class Publisher(Protocol):
    @property
    def address(self) -> str: ...

    def read(self, names: Sequence[str]) -> Iterator[bytes]: ...


def _side_by_side(read: Callable[[str], bytes], names: Sequence[str]) -> Iterator[bytes]:
    with ThreadPoolExecutor(AT_ONCE) as threads:
        yield from threads.map(read, names)


@dataclass
class Repository:
    name: str
    commit: str
    most_singly: float = float("inf")  # GitHub limits the number of requests, so more files come in one archive.

    @property
    def address(self) -> str:
        return f"{PACKAGE} of {GITHUB}/{self.name} at commit {self.commit}"

    def read(self, names: Sequence[str]) -> Iterator[bytes]:
        if len(names) <= self.most_singly:
            yield from _side_by_side(self._one, names)
            return
        top = f"{self.name.partition('/')[2]}-{self.commit}"
        with tempfile.TemporaryFile() as file:
            with urlopen(f"{GITHUB}/{self.name}/archive/{self.commit}.zip", timeout=TIMEOUT_SECONDS) as response:
                shutil.copyfileobj(response, file)
            yield from map(zipfile.ZipFile(file).read, (f"{top}/{PACKAGE}/{name}" for name in names))

    def _one(self, name: str) -> bytes:
        address = f"{GITHUB}/{self.name}/raw/{self.commit}/{PACKAGE}/{quote(name)}"
        with urlopen(address, timeout=TIMEOUT_SECONDS) as response:
            return bytes(response.read())


@dataclass
class DataSet:
    name: str
    revision: str

    @property
    def address(self) -> str:
        return f"the Hub data set {self.name} at revision {self.revision}"

    def read(self, names: Sequence[str]) -> Iterator[bytes]:
        from huggingface_hub import hf_hub_download

        def one(name: str) -> bytes:
            return Path(hf_hub_download(self.name, name, repo_type="dataset", revision=self.revision)).read_bytes()

        return _side_by_side(one, names)


@dataclass
class ZippedAssets(DataSet):
    """An archive in a data set, of which only the index and the wanted files are downloaded."""

    file: str

    @property
    def address(self) -> str:
        return f"the folder 'assets' deep inside {self.file} of {super().address}"

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        from huggingface_hub import HfFileSystem

        path = f"datasets/{self.name}@{self.revision}/{self.file}"
        return zipfile.ZipFile(HfFileSystem().open(path, "rb", block_size=2**20))

    def read(self, names: Sequence[str]) -> Iterator[bytes]:
        top = next(name for name in self._archive.namelist() if "assets/scenes/" in name).partition("assets/scenes/")[0]
        return (self._archive.read(top + name) for name in names)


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
            for name, content in zip(names, publisher.read(names), strict=True):
                write_whole(self.root / name, content)
        except QuickrollError:
            raise
        except Exception as error:
            raise QuickrollError(
                f"Cannot download {_listed(self._missing(names))} of {self._title} from {publisher.address} "
                f"({describe(error).splitlines()[0]}). Run the command again when online, which goes on from here; "
                f"or copy it to {self.root}; or pass --env.files=FOLDER with a clone that has it."
            ) from None


def _listed(names: list[str]) -> str:
    return names[0] + (f" (and {count(len(names) - 1, 'more file')})" if names[1:] else "")
