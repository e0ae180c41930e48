"""One writer's SQLite file. docs/run-folder.md describes the format."""

import contextlib
import itertools
import json
import math
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from quickroll.interfaces.errors import QuickrollError
from quickroll.interfaces.notices import Notice, encodable
from quickroll.interfaces.records import Array, Key, Outcome, Shortcuts
from quickroll.interfaces.scoring import Scoring
from quickroll.process.files import cannot_write
from quickroll.results.identity import Launch
from quickroll.results.request import Request, pack_tasks, unpack_tasks
from quickroll.results.store import migrations

FORMAT_VERSION = 4
APPLICATION_ID = 0x51524F4C  # "QROL"
BUSY_SECONDS = 120
RETRY_SECONDS = 0.05
# The arrays come last and have a checksum of their own, so that reading the scores does not read them.
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    extras TEXT, checksum INTEGER NOT NULL,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL, array_checksum INTEGER NOT NULL,
    PRIMARY KEY (task, episode)
);
COMMIT;
"""
SCORE_COLUMNS = "task, episode, seed, error, success, steps, sum_reward, max_reward, video, extras"
ARRAY_COLUMNS = "action_type, actions, rewards"
ACTION_TYPES = ("float16", "float32", "float64")
DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
SYSTEM_FAULTS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")


def checksum(*values: Any) -> int:
    """Of values as SQLite gives them back, with any blobs last."""
    if not isinstance(values[-1], bytes):
        return zlib.crc32(ascii(values).encode())
    return zlib.crc32(values[-1], checksum(*values[:-1]))


class Score(NamedTuple):
    """An episode without its arrays."""

    seed: int
    error: str | None
    success: bool
    steps: int
    sum_reward: float
    max_reward: float
    video: str | None
    store: Path
    extras: str | None = None  # JSON.

    def extra(self, name: str) -> Any:
        return json.loads(self.extras).get(name) if self.extras else None

    @property
    def measures(self) -> dict[str, float]:
        return self.extra("measures") or {}

    @property
    def tries(self) -> int:
        return 1 + int(self.extra("retries") or 0)

    def took(self, shortcuts: Shortcuts) -> bool:
        return bool(shortcuts) and not shortcuts.isdisjoint(self.extra("shortcuts") or ())


def score_of(outcome: Outcome, store: Path) -> Score:
    """As it will read back, but for its video."""
    rewards, extras = outcome.rewards, json.dumps({"measures": outcome.measures})
    totals = float(rewards.sum()), float(rewards.max(initial=-math.inf))
    return Score(outcome.job.seed, outcome.error, outcome.success, len(rewards), *totals, None, store, extras)


class Command(NamedTuple):
    started: float
    request: Request
    usage: dict[str, Any]

    @property
    def notices(self) -> list[Notice]:
        return [Notice(**one) for one in self.usage.get("notices", [])]

    @property
    def launch(self) -> Launch:
        return Launch.read(self.usage["launch"])

    @property
    def last_active(self) -> float:
        return float(self.started - self.usage.get("startup", 0) + self.usage.get("wall", 0))


def read_store[T](path: Path, read: Callable[["Store"], T]) -> T:
    """Read a store as it was at one moment, and change nothing.

    A journal beside it is a killed writer's, or a live one's whose lock does not reach this node. Only a writer can
    tell which, so a reader rolls back a private copy. It also turns to a copy if the store changes under it.
    """
    deadline, journal = time.monotonic() + BUSY_SECONDS, _journal(path)
    for attempt in itertools.count():
        before = _moment(path), _moment(journal)
        try:
            with contextlib.ExitStack() as opened:
                copy = _copy(path, Path(opened.enter_context(tempfile.TemporaryDirectory()))) if attempt else None
                store = opened.enter_context(Store(path, copy))
                with store.at_one_moment():
                    return read(store)
        except QuickrollError:
            is_still = (_moment(path), _moment(journal)) == before
            if (is_still and (attempt or not journal.exists())) or time.monotonic() > deadline:
                raise
        if attempt:
            time.sleep(RETRY_SECONDS)
    raise AssertionError


def _journal(path: Path) -> Path:
    return Path(f"{path}-journal")


def _moment(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        return (status := path.stat()).st_size, status.st_mtime_ns
    return None


def _copy(path: Path, folder: Path) -> Path:
    """The journal is copied last, so that it undoes whatever had been written while the store was being copied."""
    try:
        copy = shutil.copyfile(path, folder / path.name)
        with contextlib.suppress(FileNotFoundError):
            shutil.copyfile(_journal(path), _journal(copy))
    except OSError as error:
        raise QuickrollError(f"Cannot read {path} through a copy in {folder.parent}: {error.strerror}.") from None
    return copy


class Store:
    def __init__(self, path: Path, own_file: Path | None = None) -> None:
        """It is read-only, unless `own_file` is given: a copy of it, or the store itself for the one who may write."""
        self.path, self._file = path, own_file or path
        self._writing = False
        with self._errors_explained():
            address = f"{self._file.resolve().as_uri()}?mode={'rw' if own_file else 'ro'}"
            self._database = sqlite3.connect(address, uri=True, timeout=BUSY_SECONDS, check_same_thread=False)
        try:
            self._check_format()
        except QuickrollError:
            self._database.close()
            raise

    def _check_format(self) -> None:
        with self._errors_explained():
            application, version = (self._one(f"PRAGMA {name}") for name in ("application_id", "user_version"))
            if application != APPLICATION_ID:
                raise self._damaged("it is not a quickroll store")
            self._is_older = version in migrations.OLDER_FORMATS
            if self._is_older:
                self._database.create_function("checksum", -1, checksum, deterministic=True)
                migrations.add_views(self._database)
            elif version != FORMAT_VERSION:
                raise QuickrollError(
                    f"{self.path} has format {version}, so a newer quickroll wrote it or it is damaged. "
                    "Upgrade to open it."
                )

    @classmethod
    def for_writing(cls, path: Path) -> Self:
        """The caller has claimed the store. Opening it rolls back what a killed writer had begun."""
        if not path.exists():  # Made aside, so that a file under this name is always a whole store.
            partial = path.with_name(f".{path.name}.partial")
            try:
                for leftover in (partial, _journal(partial), _journal(path)):
                    leftover.unlink(missing_ok=True)
                with contextlib.closing(sqlite3.connect(partial)) as database:
                    database.executescript(SCHEMA)
                partial.rename(path)
            except (OSError, sqlite3.Error) as error:
                raise cannot_write(path, error) from None
        store = cls(path, path)
        with store.at_one_moment(), store._errors_explained():
            if (verdict := store._one("PRAGMA integrity_check(1)")) != "ok":
                raise store._damaged(" ".join(verdict.split()))
        store._writing = True
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    @contextlib.contextmanager
    def at_one_moment(self) -> Iterator[None]:
        """No writer commits between the reads inside."""
        with self._errors_explained():
            self._database.execute("BEGIN")
            expected = self._one("PRAGMA page_count") * self._one("PRAGMA page_size")
        try:
            if (short := expected - self._file.stat().st_size) > 0:  # SQLite reads the rest of a last page as zeros.
                raise self._damaged(f"its last {short:,} bytes are missing")
            yield
        finally:
            self._database.rollback()

    def contents(self) -> tuple[dict[str, Any], list[Command]]:
        """Its facts, and its commands with the oldest first."""
        with self._errors_explained():
            facts = {name: json.loads(text) for name, text in self._rows("facts", "name, json")}
            usages = dict(self._rows("usage", "started, json"))
            rows = [
                (float(started), json.loads(request), json.loads(usages.get(started, "{}")))
                for started, request in sorted(self._rows("commands", "started, request"))
            ]
            if self._is_older:
                facts, rows = migrations.upgrade(self.path, facts, rows)
            return facts, [Command(started, _unpacked(request), usage) for started, request, usage in rows]

    def scores(self) -> Iterator[tuple[Key, Score]]:
        names: dict[str, str] = {}  # One string for all of a task's episodes.
        with self._errors_explained():
            for task, index, seed, error, success, steps, *rewards, video, extras in self._rows(
                "episodes", SCORE_COLUMNS
            ):
                total, best = (math.nan if reward is None else float(reward) for reward in rewards)
                score = Score(seed, error, bool(success), int(steps), total, best, video, self.path, extras)
                yield (names.setdefault(task, task), int(index)), score

    def arrays(self, key: Key) -> tuple[Array, Array]:
        """A finished episode's actions and rewards."""
        with self._errors_explained():
            _, (action_type, actions, rewards) = self.episode(key)
            dtype = np.dtype(ACTION_TYPES[ACTION_TYPES.index(action_type)]).newbyteorder("<")
            rewards = np.frombuffer(rewards, "<f8").copy()
            return np.frombuffer(actions, dtype).reshape(len(rewards), -1).copy(), rewards

    def episode(self, key: Key) -> tuple[Sequence[Any], Sequence[Any]]:
        """The values of its score's columns, and those of its arrays'."""
        columns = f"{SCORE_COLUMNS}, checksum, {ARRAY_COLUMNS}, array_checksum"
        with self._errors_explained():
            (row,) = self._all(f"SELECT {columns} FROM episodes WHERE task = ? AND episode = ?", *key)
            return self._checked(row[:-4]), self._checked(row[-4:])

    def _rows(self, table: str, columns: str) -> Iterator[Any]:
        """SQLite counts the entries of the table's index, so the count shows a row that damage has hidden."""
        unread = self._one(f"SELECT count(*) FROM {table}")
        for row in self._database.execute(f"SELECT {columns}, checksum FROM {table}"):
            unread -= 1
            yield self._checked(row)
        if unread:
            raise self._damaged(f"its table of {table} does not match its index")

    def _checked(self, row: Sequence[Any]) -> Sequence[Any]:
        if checksum(*row[:-1]) != row[-1]:
            raise self._damaged("a row does not match its checksum")
        return row[:-1]

    def begin_command(self, facts: Mapping[str, Any], request: Request, usage: Mapping[str, Any]) -> None:
        self._started = time.time()
        self.record(facts, [Command(self._started, request, dict(usage))])

    def record(self, facts: Mapping[str, Any], commands: Iterable[Command]) -> None:
        with self._errors_explained(), self._database as database:
            database.execute("DELETE FROM facts")
            for name, value in facts.items():
                self._put("facts", name, json.dumps(value))
            for started, request, usage in commands:
                self._put("commands", started, _packed(request))
                self._put("usage", started, json.dumps(usage))

    def forget_attempts(self) -> None:
        """For a folder in which no episode ever finished, and which another experiment now takes over."""
        with self._errors_explained(), self._database as database:
            for table in ("facts", "commands", "usage", "episodes WHERE error IS NOT NULL"):
                database.execute(f"DELETE FROM {table}")

    def commit(self, usage: Mapping[str, Any], episodes: Sequence[tuple[Outcome, str | None]] = ()) -> None:
        """Each outcome with the path of its video. They are on disk when this returns."""
        with self._errors_explained(), self._database:
            self._put("usage", self._started, json.dumps(usage))
            for outcome, video in episodes:
                self._put_episode(*_columns(outcome, video))

    def absorb(self, episodes: Iterable[tuple[Sequence[Any], Sequence[Any]]]) -> None:
        """Copy in what `episode` gave for another store of the same experiment."""
        with self._errors_explained(), self._database:
            for score, arrays in episodes:
                self._put_episode(score, arrays)

    def _put(self, table: str, key: str | float, text: str) -> None:
        self._database.execute(f"REPLACE INTO {table} VALUES (?, ?, ?)", (key, text, checksum(key, text)))

    def _put_episode(self, score: Sequence[Any], arrays: Sequence[Any]) -> None:
        """An error gives way to whatever comes later, and a finished episode to nothing."""
        row = (*score, checksum(*score), *arrays, checksum(*arrays))
        finished = "SELECT 1 FROM episodes WHERE task = ? AND episode = ? AND error IS NULL"
        query = f"REPLACE INTO episodes SELECT {', '.join('?' * len(row))} WHERE NOT EXISTS ({finished})"
        self._database.execute(query, (*row, *score[:2]))

    def command(self, commands: Sequence[Command]) -> Command:
        """The one that this writer began."""
        return next(command for command in commands if command.started == self._started)

    def _all(self, query: str, *parameters: object) -> list[Any]:
        return self._database.execute(query, parameters).fetchall()

    def _one(self, query: str) -> Any:
        return self._all(query)[0][0]

    @contextlib.contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError, LookupError, AttributeError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(DAMAGE) or not (self._writing or name.startswith(SYSTEM_FAULTS)):
                raise self._damaged(error) from None
            if self._writing:  # It was checked when it was opened.
                raise cannot_write(self.path, error) from None
            raise QuickrollError(f"Cannot read {self.path}: {error}. Check its permissions and its disk.") from None

    def _damaged(self, reason: object) -> QuickrollError:
        return QuickrollError(
            f"The store {self.path} is damaged ({reason}). It has been left as it is. Restore it from a copy, "
            "or move it out of the folder to run its episodes again."
        )


def _packed(request: Request) -> str:
    return json.dumps(vars(request) | {"tasks": pack_tasks(request.tasks), "scoring": vars(request.scoring)})


def _unpacked(fields: dict[str, Any]) -> Request:
    fields |= {"tasks": unpack_tasks(fields["tasks"]), "scoring": Scoring(**fields["scoring"])}
    return Request(**fields)


def _columns(outcome: Outcome, video: str | None) -> tuple[Sequence[Any], Sequence[Any]]:
    """Each value is as SQLite gives it back, so that its checksum holds."""
    job, actions, rewards = outcome.job, outcome.actions, outcome.rewards
    extras: dict[str, Any] = {
        "measures": outcome.measures,
        "progress": outcome.progress,
        "retries": outcome.retries,
        "shortcuts": sorted(outcome.shortcuts),
        "state_checksum": outcome.state_checksum,
        "video_bytes": len(outcome.video) if video and outcome.video else 0,
    }
    extras = {name: value for name, value in extras.items() if value}
    totals = rewards.sum(), rewards.max() if len(rewards) else math.nan
    score = (
        *(str(job.task.name), int(job.index), int(job.seed), outcome.error and encodable(outcome.error)),
        *(int(outcome.success), len(rewards), *(None if math.isnan(one) else float(one) + 0.0 for one in totals)),
        *(video, json.dumps(extras) if extras else None),
    )
    action_type = actions.dtype.name if actions.dtype.name in ACTION_TYPES else "float64"
    little_endian = np.dtype(action_type).newbyteorder("<")
    return score, (action_type, actions.astype(little_endian).tobytes(), rewards.astype("<f8").tobytes())
