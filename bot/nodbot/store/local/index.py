"""The index in SQLite.

It is never trusted for a run that it lists as running. A run is marked so, durably, before its
journal can move on, and is given its new state afterwards. So a kill between the two leaves a row
that sends the reader to the journal.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nodbot.errors import StoreError
from nodbot.i18n import t
from nodbot.replay.history import History
from nodbot.store.index import INDEXES, TABLES, Index, T

_VERSION = 6


class LocalIndex(Index):
    def __init__(self, path: Path, histories: Callable[[], Iterable[History]]) -> None:
        self._path = path
        self._lock = threading.RLock()
        try:
            self._connect(histories)
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):
                raise self._failure(error) from error
            self._db.close()
            for suffix in ("", "-wal", "-shm"):
                path.with_name(path.name + suffix).unlink(missing_ok=True)
            self._connect(histories)

    def _connect(self, histories: Callable[[], Iterable[History]]) -> None:
        if not self._path.exists():
            self._path.touch(mode=0o600)
        self._db = sqlite3.connect(
            self._path, timeout=60, isolation_level=None, check_same_thread=False
        )
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = NORMAL")
        if self._db.execute("PRAGMA user_version").fetchone()[0] != _VERSION:
            self._rebuild(histories())

    def _rebuild(self, histories: Iterable[History]) -> None:
        with self._writing():
            for table in TABLES:
                name = table.split()[0]
                self._db.execute(f"DROP TABLE IF EXISTS {name}")
                shape = "" if name == "runs" else "WITHOUT ROWID"
                self._db.execute(f"CREATE TABLE {table} {shape}")
            for number, columns in enumerate(INDEXES):
                self._db.execute(f"CREATE INDEX by_{number} ON {columns}")
            for history in histories:
                self.put(history)
                self.put_ids([(id, history.id) for id in (history.id, *history.questions)])
            self._db.execute(f"PRAGMA user_version = {_VERSION}")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                return self._db.execute(sql, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._failure(error) from error

    def _failure(self, error: sqlite3.DatabaseError) -> StoreError:
        if isinstance(error, sqlite3.OperationalError):
            return StoreError(t("store.index_unwritable", path=self._path, error=error))
        return StoreError(t("store.index_damaged", path=self._path, error=error))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One transaction, on disk when it ends."""
        with self._lock:
            self._query("PRAGMA synchronous = FULL")
            try:
                self._query("BEGIN IMMEDIATE")
                yield
                self._query("COMMIT")
            finally:
                self._db.rollback()
                self._query("PRAGMA synchronous = NORMAL")

    def _atomically(self, work: Callable[[], T], lock: str = "") -> T:
        with self._writing():
            return work()

    def mark_running(self, run: str) -> None:
        with self._writing():
            self._query(
                "UPDATE runs SET status = 'running', due = 0, ended = NULL WHERE id = ?", run
            )

    def version(self) -> str:
        with self._lock:
            return f"{self._query('PRAGMA data_version')[0][0]}.{self._db.total_changes}"
