"""One writer's SQLite file. docs/run-folder.md describes the format."""

import contextlib
import json
import math
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from quickroll.core.errors import QuickrollError
from quickroll.core.files import cannot_write
from quickroll.core.notices import Notice
from quickroll.core.records import Array, Key, Outcome, Shortcuts
from quickroll.core.request import Request
from quickroll.core.scoring import Scoring
from quickroll.core.wording import encodable
from quickroll.results.store import released, task_lists

FORMAT_VERSION = 3
APPLICATION_ID = 0x51524F4C  # "QROL"
BUSY_SECONDS = 120
SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
COMMIT;
"""
# A store may lack this table. Whoever writes to one adds it.
EXTRAS = """
CREATE TABLE IF NOT EXISTS extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
)"""
# An error gives way to whatever comes later, and a finished episode to nothing.
KEEP_FINISHED = "NOT EXISTS (SELECT 1 FROM main.episodes WHERE task = {} AND episode = {} AND error IS NULL)"
ACTION_TYPES = ("float16", "float32", "float64")
DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
SYSTEM_FAULTS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")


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
        stored = self.usage.get("notices", [])
        return [released.notice(one) if isinstance(one, str) else Notice(**one) for one in stored]

    @property
    def last_active(self) -> float:
        return float(self.started - self.usage.get("startup", 0) + self.usage.get("wall", 0))


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writing = False
        with self._errors_explained():
            # Not read-only even to read, since the first to open it after a kill must roll the journal back.
            address = f"{path.resolve().as_uri()}?mode=rw"
            self._database = sqlite3.connect(address, uri=True, timeout=BUSY_SECONDS, check_same_thread=False)
            application, version = (self._one(f"PRAGMA {name}") for name in ("application_id", "user_version"))
        if application != APPLICATION_ID:
            raise self._damaged("it is not a quickroll store")
        if version not in range(1, FORMAT_VERSION + 1):
            raise QuickrollError(f"{path} has format {version}, which a newer quickroll wrote. Upgrade to open it.")

    @classmethod
    def for_writing(cls, path: Path) -> Self:
        """The caller holds the store's lock."""
        if not path.exists():  # Made aside, so that a file under this name is always a whole store.
            partial = path.with_name(f".{path.name}.partial")
            try:
                for leftover in (partial, Path(f"{partial}-journal"), Path(f"{path}-journal")):
                    leftover.unlink(missing_ok=True)
                with contextlib.closing(sqlite3.connect(partial)) as database:
                    database.executescript(SCHEMA)
                partial.rename(path)
            except (OSError, sqlite3.Error) as error:
                raise cannot_write(path, error) from None
        store = cls(path)
        store.check()
        store._writing = True
        with store._errors_explained():
            store._database.execute(EXTRAS)
            if store._one("PRAGMA user_version") < FORMAT_VERSION:  # Its older rows are read as they always were.
                store._database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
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
            if (short := expected - self.path.stat().st_size) > 0:  # SQLite reads the rest of a last page as zeros.
                raise self._damaged(f"its last {short:,} bytes are missing")
            yield
        finally:
            self._database.rollback()

    def check(self) -> None:
        with self.at_one_moment(), self._errors_explained():
            verdict = self._one("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise self._damaged(" ".join(verdict.split()))

    def facts(self) -> dict[str, Any]:
        with self._errors_explained():
            return released.facts({name: json.loads(text) for name, text in self._all("SELECT name, json FROM facts")})

    def commands(self) -> list[Command]:
        commands = []
        with self._errors_explained():
            for started, text, usage in self._all("SELECT * FROM commands NATURAL LEFT JOIN usage"):
                fields = json.loads(text)
                if "scoring" in fields:
                    fields |= {"tasks": task_lists.unpack(fields["tasks"]), "scoring": Scoring(**fields["scoring"])}
                else:
                    fields = released.request(fields, self.facts()["experiment"]["env"])
                commands.append(Command(started, Request(**fields), json.loads(usage or "{}")))
        return commands

    def scores(self) -> Iterator[tuple[Key, Score]]:
        names: dict[str, str] = {}  # One string for all of a task's episodes.
        columns = "task, episode, seed, error, success, steps, sum_reward, max_reward, video"
        with self._errors_explained():
            rest = "json FROM episodes NATURAL LEFT JOIN extras" if self._has_extras("main") else "NULL FROM episodes"
            rows = self._database.execute(f"SELECT {columns}, {rest}")
            for task, index, seed, error, success, steps, total, best, video, extras in rows:
                total, best = (math.nan if reward is None else reward for reward in (total, best))
                score = Score(seed, error, bool(success), steps, total, best, video, self.path, extras)
                yield (names.setdefault(task, task), index), score

    def arrays(self, key: Key) -> tuple[Array, Array]:
        """A finished episode's actions and rewards."""
        query = "SELECT steps, action_type, actions, rewards FROM episodes WHERE task = ? AND episode = ?"
        with self._errors_explained():
            ((steps, action_type, actions, rewards),) = self._all(query, *key)
            dtype = np.dtype(ACTION_TYPES[ACTION_TYPES.index(action_type)]).newbyteorder("<")
            return np.frombuffer(actions, dtype).reshape(steps, -1).copy(), np.frombuffer(rewards, "<f8").copy()

    def begin_command(self, facts: Mapping[str, Any], request: Request) -> None:
        self._started = time.time()
        packed = json.dumps(vars(request) | {"tasks": task_lists.pack(request.tasks), "scoring": vars(request.scoring)})
        with self._errors_explained(), self._database as database:
            database.execute("DELETE FROM facts")
            database.executemany("INSERT INTO facts VALUES (?, ?)", [(name, json.dumps(facts[name])) for name in facts])
            database.execute("INSERT INTO commands VALUES (?, ?)", (self._started, packed))

    def forget_attempts(self) -> None:
        """For a folder in which no episode ever finished, and which another experiment now takes over."""
        with self._errors_explained(), self._database as database:
            for table in ("facts", "commands", "usage", "episodes WHERE error IS NOT NULL"):
                database.execute(f"DELETE FROM {table}")

    def withdraw(self, refuted: Shortcuts) -> None:
        """Make room for the episodes that replace those which took a shortcut that has been found to change them."""
        keys = [key for key, score in self.scores() if score.took(refuted)] if refuted else []
        with self._errors_explained(), self._database as database:
            for table in ("episodes", "extras"):
                database.executemany(f"DELETE FROM {table} WHERE task = ? AND episode = ?", keys)

    def commit(self, usage: Mapping[str, Any], episodes: Sequence[tuple[Outcome, str | None]] = ()) -> None:
        """Each outcome with the path of its video. They are on disk when this returns."""
        with self._errors_explained(), self._database as database:
            database.execute("REPLACE INTO usage VALUES (?, ?)", (self._started, json.dumps(usage)))
            for outcome, video in episodes:
                self._insert(outcome, video)

    def _insert(self, outcome: Outcome, video: str | None) -> None:
        key, actions, rewards = outcome.job.key, outcome.actions, outcome.rewards
        action_type = actions.dtype.name if actions.dtype.name in ACTION_TYPES else "float64"
        row = (
            *(*key, outcome.job.seed, outcome.error and encodable(outcome.error), outcome.success, len(rewards)),
            *(float(rewards.sum()), float(rewards.max()) if len(rewards) else None, video, action_type),
            *(actions.astype(np.dtype(action_type).newbyteorder("<")).tobytes(), rewards.astype("<f8").tobytes()),
        )
        values, unfinished = ", ".join("?" * len(row)), KEEP_FINISHED.format("?", "?")
        self._database.execute(f"REPLACE INTO episodes SELECT {values} WHERE {unfinished}", (*row, *key))
        extras: dict[str, Any] = {"measures": outcome.measures, "progress": outcome.progress}
        extras |= {
            "retries": outcome.retries,
            "shortcuts": sorted(outcome.shortcuts),
            "video_bytes": len(outcome.video) if video and outcome.video else 0,
        }
        if extras := {name: value for name, value in extras.items() if value}:
            self._database.execute("INSERT OR IGNORE INTO extras VALUES (?, ?, ?)", (*key, json.dumps(extras)))

    def command(self, commands: Sequence[Command]) -> Command:
        """The one that this writer began."""
        return next(command for command in commands if command.started == self._started)

    def absorb(self, other: Path) -> None:
        """Copy in another store of the same experiment."""
        with self._errors_explained():
            self._database.execute("ATTACH ? AS other", (str(other),))
            with self._database as database:
                for table in ("facts", "commands"):
                    database.execute(f"INSERT OR IGNORE INTO main.{table} SELECT * FROM other.{table}")
                database.execute("REPLACE INTO main.usage SELECT * FROM other.usage")
                unfinished = KEEP_FINISHED.format("theirs.task", "theirs.episode")
                if self._has_extras("other"):
                    database.execute(f"REPLACE INTO main.extras SELECT * FROM other.extras theirs WHERE {unfinished}")
                database.execute(f"REPLACE INTO main.episodes SELECT * FROM other.episodes theirs WHERE {unfinished}")
            self._database.execute("DETACH other")

    def _has_extras(self, database: str) -> bool:
        return bool(self._all(f"SELECT 1 FROM {database}.sqlite_master WHERE name = 'extras'"))

    def _all(self, query: str, *parameters: object) -> list[Any]:
        return self._database.execute(query, parameters).fetchall()

    def _one(self, query: str) -> Any:
        return self._all(query)[0][0]

    @contextlib.contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, ValueError, TypeError, KeyError) as error:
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
