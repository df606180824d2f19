"""The database as a whole."""

import textwrap
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import psycopg

from nodbot.cluster.postgres import tables
from nodbot.cluster.postgres.database import Connection, Database
from nodbot.cluster.postgres.files import PostgresFiles
from nodbot.cluster.postgres.journal import PostgresJournal, dump
from nodbot.cluster.postgres.locks import Locks
from nodbot.errors import StoreError
from nodbot.replay.history import FORMAT, Entry, History
from nodbot.store import Journal, Store
from nodbot.store.store import Stop, check_id

PAYLOAD = 7000  # PostgreSQL takes 8,000 bytes
LOOK_UP = 0.25  # how often a listener sees whether it should stop


class PostgresStore(Store):
    files: PostgresFiles
    memory: tables.PostgresMemory
    spans_machines = True

    def __init__(
        self, address: str, root: Path, clock: Callable[[], float], report: Callable[[str], None]
    ) -> None:
        """`root` is made only when something is cached in it."""
        super().__init__(root, clock, report)
        self.db = Database(address)
        try:
            tables.prepare(self.db)
        except BaseException:
            self.db.close()
            raise
        self.locks = Locks(self.db)
        self.index = tables.PostgresIndex(self.db)
        self.memory = tables.PostgresMemory(self.db, clock)
        self.files = PostgresFiles(self.db, root)

    def close(self) -> None:
        self.db.close()
        self.locks.close()

    def describe(self) -> str:
        return self.db.name

    def create(self, entry: Entry) -> tuple[Journal, bool]:
        def work() -> tuple[str, bool]:
            if entry["key"] and (earlier := self.index.keyed(entry["key"])):
                return earlier, False
            history, id = History(), self.index.new_run(entry)
            history.apply({"type": "start", "format": FORMAT, "id": id, **entry})
            self.write(history, [dump(history.start)])
            return id, True

        run, created = self.db.transact(work, entry["key"] and f"key {entry['key']}", listed=True)
        return self.open(run), created

    def write(self, history: History, texts: Sequence[str]) -> None:
        """Store the last entries of a history, within a transaction that has locked its row."""
        before = len(history.entries) - len(texts)
        if not before:
            sql = "INSERT INTO journals (id, owner) VALUES (?, ?)"
            self.db.query(sql, history.id, history.start["files"])
        for number, text in enumerate(texts, before + 1):
            self.db.query("INSERT INTO entries VALUES (?, ?, ?)", history.id, number, text)
        self.index.put(history)

    def open(self, run: str) -> Journal:
        check_id(run)
        journal = PostgresJournal(self, run)
        journal.refresh()
        return journal

    def damaged(self) -> list[str]:
        found = self.db.query("SELECT id FROM journals WHERE damaged ORDER BY id")
        return [f"nodbot.entries ({run})" for (run,) in found]

    def catch_up(self) -> None:
        """The index is never behind."""

    def prune(self, retention: float) -> None:
        super().prune(retention)
        self.db.query("DELETE FROM writers WHERE seen < now() - interval '7 days'")

    def lock(
        self, run: str, job: str, *, wait: bool = True, shared: bool = False
    ) -> AbstractContextManager[None]:
        check_id(run)
        return self.locks.hold(run, job, wait, shared)

    def held(self, run: str, job: str) -> bool:
        check_id(run)
        return self.locks.held(run, job)

    def _kept(self, run: str, job: str) -> bool:
        hold = self.locks.find(run, job)
        return hold is not None and self.locks.kept(hold)

    def serving(self) -> AbstractContextManager[None]:
        return self.lock("bot", "serve", shared=True)

    def tell(self, runs: Iterable[str] = ()) -> None:
        for news in textwrap.wrap(" ".join(runs), PAYLOAD) or [""]:
            self.db.once("SELECT pg_notify('nodbot', ?)", news)

    def listen(self, heard: Callable[[Sequence[str]], None]) -> Stop:
        stopped = threading.Event()

        def connect() -> Connection:
            connection = self.db.connect()
            connection.execute("LISTEN nodbot")
            return connection

        def hear(connection: Connection | None) -> None:
            while not (stopped.is_set() or self.db.closed.is_set()):
                try:
                    if connection is None:
                        connection = connect()
                        heard(())  # of whatever was told meanwhile
                    for news in connection.notifies(timeout=LOOK_UP):
                        if not stopped.is_set():
                            heard(news.payload.split())
                except (psycopg.Error, StoreError):
                    if connection:
                        connection.close()
                    connection = None
                    stopped.wait(LOOK_UP)
            if connection:
                connection.close()

        first = self.db.patiently(connect)
        threading.Thread(target=hear, args=(first,), name="news", daemon=True).start()
        return stopped.set
