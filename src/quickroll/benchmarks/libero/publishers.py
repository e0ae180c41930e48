"""Downloading LIBERO's files and its forks'. A file is written only once it has matched its publisher's checksum."""

import glob
import shutil
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

from quickroll.process.files import PARTIAL, write_whole

GITHUB = "https://github.com"
PACKAGE = "libero/libero"  # Where a fork of LIBERO keeps its files.
TIMEOUT_SECONDS = 60
GAP_BYTES = 2**18  # Reading through this much of an archive is quicker than another request.
REQUEST_BYTES = 2**24


class Publisher(Protocol):
    @property
    def address(self) -> str: ...

    def download(self, names: Sequence[str], folder: Path) -> None: ...


@dataclass(frozen=True)
class Repository:
    """A git repository, of which only one commit's list of files and the wanted files are downloaded.

    Git names each object by the hash of its content, so the commit's id is the checksum of every file.
    """

    name: str
    commit: str

    @property
    def address(self) -> str:
        return f"{PACKAGE} of {GITHUB}/{self.name} at commit {self.commit}"

    def download(self, names: Sequence[str], folder: Path) -> None:
        url = f"{GITHUB}/{self.name}.git"
        listed = _blob_ids(url, self.commit)
        ids = {name: listed[f"{PACKAGE}/{name}"] for name in names}
        blobs = _git_objects(url, ids.values())
        for name in names:
            write_whole(folder / name, blobs[ids[name]].data)


@cache
def _blob_ids(url: str, commit: str) -> dict[str, bytes]:
    from dulwich.object_store import iter_tree_contents

    trees = _git_objects(url, [commit.encode()], depth=1, filter_spec=b"blob:none")
    return {entry.path.decode(): entry.sha for entry in iter_tree_contents(trees, trees[commit.encode()].tree)}


def _git_objects(url: str, ids: Iterable[bytes], **options: Any) -> Any:
    from dulwich.client import HttpGitClient
    from dulwich.repo import MemoryRepo

    client, repository, wanted = HttpGitClient(url, timeout=TIMEOUT_SECONDS), MemoryRepo(), sorted(set(ids))
    pack, unpack, _ = repository.object_store.add_pack()
    with pack, _progress_bar() as bar:

        def receive(data: bytes) -> None:
            bar.update(pack.write(data))

        client.fetch_pack(url, lambda *_, **__: wanted, repository.get_graph_walker(), receive, **options)
        unpack()
    return repository.object_store


@dataclass
class DataSet:
    """A data set on the Hub, which lists the checksum of each of its files."""

    name: str
    revision: str

    @property
    def address(self) -> str:
        return f"the Hub data set {self.name} at revision {self.revision}"

    def names(self) -> list[str]:
        from huggingface_hub import HfApi

        return HfApi().list_repo_files(self.name, repo_type="dataset", revision=self.revision)

    def download(self, names: Sequence[str], folder: Path) -> None:
        from huggingface_hub import HfApi, snapshot_download

        unchecked = folder.with_suffix(PARTIAL)  # An interrupted download goes on from what is here.
        where: dict[str, Any] = {"repo_type": "dataset", "revision": self.revision, "local_dir": unchecked}
        # A damaged file in the Hub's usual cache would be copied from there at every attempt.
        snapshot_download(self.name, allow_patterns=list(map(glob.escape, names)), cache_dir=unchecked, **where)
        damaged = [file["path"] for file in HfApi().verify_repo_checksums(self.name, **where).mismatches]
        for name in damaged:
            (unchecked / name).unlink()
        if damaged:
            raise ValueError(f"{damaged[0]} does not match its checksum")
        for name in names:
            write_whole(folder / name, (unchecked / name).read_bytes())
        shutil.rmtree(unchecked)


@dataclass
class ZippedAssets:
    """An archive in a data set, of which only the index and the wanted files are downloaded. Each has a CRC."""

    data_set: DataSet
    file: str

    @property
    def address(self) -> str:
        return f"the folder 'assets' deep inside {self.file} of {self.data_set.address}"

    def download(self, names: Sequence[str], folder: Path) -> None:
        archive = self._archive
        top = next(name for name in archive.namelist() if "assets/scenes/" in name).partition("assets/scenes/")[0]
        stretches = _stretches(archive, [top + name for name in names])
        with _progress_bar(sum(stretch.end - stretch.start for stretch in stretches)) as bar:
            for stretch in stretches:
                archive.fp = self._open(stretch.end - stretch.start)  # Its first read then brings the whole stretch.
                for name in stretch.names:
                    write_whole(folder / name.removeprefix(top), archive.read(name))
                bar.update(stretch.end - stretch.start)

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self._open(read_ahead=1))

    def _open(self, read_ahead: int) -> Any:
        from huggingface_hub import HfFileSystem

        path = f"datasets/{self.data_set.name}@{self.data_set.revision}/{self.file}"
        return HfFileSystem().open(path, "rb", block_size=read_ahead, cache_type="readahead")


@dataclass
class _Stretch:
    start: int
    end: int
    names: list[str]


def _stretches(archive: zipfile.ZipFile, names: Iterable[str]) -> list[_Stretch]:
    """The ranges of bytes that hold these files, in the archive's order. Files that lie close together share one."""
    ends = dict(pairwise([*sorted(member.header_offset for member in archive.infolist()), archive.start_dir]))
    found: list[_Stretch] = []
    for start, name in sorted((archive.getinfo(name).header_offset, name) for name in names):
        if not found or start - found[-1].end > GAP_BYTES or ends[start] - found[-1].start > REQUEST_BYTES:
            found.append(_Stretch(start, start, []))
        found[-1].end = ends[start]
        found[-1].names.append(name)
    return found


def _progress_bar(total_bytes: int | None = None) -> Any:
    """Like the Hub's own bars, it is shown only on a terminal, and HF_HUB_DISABLE_PROGRESS_BARS hides it."""
    from huggingface_hub.utils.tqdm import tqdm

    return tqdm(total=total_bytes, unit="B", unit_scale=True, leave=False, disable=None)  # type: ignore[no-untyped-call]
