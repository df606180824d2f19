"""What the database holds, and the two small parts of the store that are little more than that."""

import json
from collections.abc import Callable
from typing import Any

from nodbot.cluster.postgres.database import Database, T, lock_number
from nodbot.store import Index, Memory
from nodbot.store.index import INDEXES, TABLES
from nodbot.store.journal import too_new
from nodbot.store.memory import Record

VERSION = 1
_TABLES = (
    *TABLES,
    # `drive` and `send` count how often those locks were taken. `folder` names a row of `chunks`.
    """journals (id TEXT PRIMARY KEY, owner TEXT, drive BIGINT DEFAULT 0, send BIGINT DEFAULT 0,
        folder TEXT, damaged BOOLEAN DEFAULT FALSE)""",
    # JSON is kept as text, since `jsonb` refuses NUL and lone surrogates, and reorders keys.
    "entries (run TEXT, number INT, entry TEXT, PRIMARY KEY (run, number))",
    "memory (name TEXT PRIMARY KEY, record TEXT, expires FLOAT)",
    """chunks (owner TEXT, name TEXT, number INT, last BOOLEAN, data BYTEA,
        PRIMARY KEY (owner, name, number))""",
    "writers (id BIGINT PRIMARY KEY, serial BIGINT, changes BIGINT, seen TIMESTAMPTZ)",
    "migrated (kind TEXT, name TEXT, digest TEXT, PRIMARY KEY (kind, name))",
    "format (version INT)",
)
_INDEXES = (
    *(columns.replace("approvers", "md5(approvers)") for columns in INDEXES),
    "journals (owner)",
    "journals (id) WHERE damaged",
    "memory (expires) WHERE expires IS NOT NULL",
)
_MADE = "SELECT 1 FROM pg_tables WHERE schemaname = 'nodbot' AND tablename = 'format'"


def prepare(db: Database) -> None:
    """Make the tables, unless they are there. Any number of processes may do this at once."""
    if not db.query(_MADE):
        db.patiently(lambda: _make(db))
    [(version,)] = db.query("SELECT version FROM nodbot.format")
    if version > VERSION:
        raise too_new(db.name, version, VERSION)


def _make(db: Database) -> None:
    with db.connect() as connection, connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [lock_number("tables")])
        if connection.execute(_MADE).fetchall():
            return
        # `IF NOT EXISTS` would need the right to make it, even where it has been made for us.
        if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'nodbot'").rowcount:
            connection.execute("CREATE SCHEMA nodbot")
        statements = [
            *("CREATE TABLE nodbot." + t.replace("TEXT", 'TEXT COLLATE "C"') for t in _TABLES),
            "ALTER TABLE nodbot.runs ADD rowid BIGSERIAL UNIQUE",  # SQLite has one built in
            *(f"CREATE INDEX ON nodbot.{columns}" for columns in _INDEXES),
            f"INSERT INTO nodbot.format VALUES ({VERSION})",
        ]
        connection.execute(";".join(statements))


class PostgresIndex(Index):
    """It changes in the same transaction as the journal, so it is always right."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def _query(self, sql: str, *values: object) -> list[Any]:
        if sql.startswith("SELECT"):
            return self._db.query(sql, *values)
        return self._atomically(lambda: self._db.query(sql, *values))

    def _atomically(self, work: Callable[[], T], lock: str = "") -> T:
        return self._db.transact(work, lock, listed=True)

    def _sortable(self, column: str, sql: str) -> str:
        return f"md5({sql})" if column == "approvers" else sql  # an index's row has 2.7 KB

    def version(self) -> str:
        return str(self._query("SELECT sum(changes) FROM writers")[0][0])


class PostgresMemory(Memory):
    def __init__(self, db: Database, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._db = db

    def prune(self) -> None:
        self._db.query("DELETE FROM memory WHERE expires <= ?", self._clock())

    def take(self, name: str) -> Record | None:
        """Within a transaction: lock it, and give what is there, even if it has expired."""
        return self._alone(name, lambda: self._read(name))

    def replace(self, name: str, record: Record | None) -> None:
        return self._put(name, record) if record else self._remove(name)

    def _peek(self, name: str) -> Record | None:
        return self._live(name)

    def _alone(self, name: str, work: Callable[[], T]) -> T:
        return self._db.transact(work, f"memory {name}")

    def _read(self, name: str) -> Record | None:
        found = self._db.query("SELECT record FROM memory WHERE name = ?", name)
        return json.loads(found[0][0]) if found else None

    def _put(self, name: str, record: Record) -> None:
        self._db.query(
            "INSERT INTO memory VALUES (?, ?, ?) ON CONFLICT (name)"
            " DO UPDATE SET record = excluded.record, expires = excluded.expires",
            name, json.dumps(record), record["expires"],
        )  # fmt: skip

    def _remove(self, name: str) -> None:
        self._db.query("DELETE FROM memory WHERE name = ?", name)
