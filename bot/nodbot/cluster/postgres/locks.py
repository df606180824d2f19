"""Advisory locks, all on one session, which PostgreSQL ends when this process falls silent.

A process cannot know in time that this has happened. So taking a run's "drive" or "send" lock also
raises that job's epoch in the run's row, and appends are refused once the epoch has moved on. When
the session is lost, the next one takes back each lock that nobody else has taken meanwhile.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psycopg

from nodbot.cluster.postgres import database
from nodbot.cluster.postgres.database import Connection, Database, lock_number
from nodbot.errors import StoreError
from nodbot.store import Busy

FENCED = ("drive", "send")
LONGEST_PAUSE = 0.1


@dataclass(eq=False)
class Hold:
    run: str
    job: str
    shared: bool
    thread: int = field(default_factory=threading.get_ident)
    epoch: int | None = None  # of a fenced job on a run that exists
    session: Connection | None = None  # the one that has the lock
    unbroken: bool = True
    released: bool = False

    def call(self, function: str) -> str:
        return f"{function}{'_shared' * self.shared}({lock_number(f'{self.job} {self.run}')})"


class Locks:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._holds: list[Hold] = []
        self._changed = threading.Condition()  # guards the list, and never waits for the network
        self._turn = threading.RLock()  # guards the session
        self._session: Connection | None = None
        self._heard = 0.0  # when the last statement that the session answered was sent
        self._heart: threading.Thread | None = None

    @contextmanager
    def hold(self, run: str, job: str, wait: bool, shared: bool) -> Iterator[None]:
        hold, pause = Hold(run, job, shared), 0.002
        try:
            with self._changed:  # one session may take a lock twice, so threads take turns here
                while not shared and self.find(run, job):
                    if not wait:
                        raise Busy
                    self._changed.wait(1)
                self._holds.append(hold)
            # Waiting in the server would hold up the session, and every other lock with it.
            while not (self._db.patiently(lambda: self._take(hold)) and self._fence(hold)):
                if not wait:
                    raise Busy
                time.sleep(pause := min(pause * 2, LONGEST_PAUSE))
            yield
        finally:
            self._release(hold)

    def find(self, run: str, job: str) -> Hold | None:
        return next((h for h in self._holds.copy() if (h.run, h.job) == (run, job)), None)

    def fences(self, run: str) -> list[Hold]:
        """The fenced locks that this thread has on the run."""
        mine = (run, threading.get_ident())
        return [h for h in self._holds.copy() if (h.run, h.thread) == mine and h.epoch]

    def held(self, run: str, job: str) -> bool:
        return bool(
            self._db.query(
                "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1"
                " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                " AND (classid::bigint << 32 | objid::bigint) = ?",
                lock_number(f"{job} {run}"),
            )
        )

    def kept(self, hold: Hold) -> bool:
        """By the clock alone, since the session may hang. It errs towards no."""
        return hold.unbroken and time.monotonic() - self._heard < database.LEASE * 0.8

    def confirm(self, hold: Hold) -> bool:
        """Whether it has the lock now, with most of a lease to run, and nobody had it between."""
        unmoved, deadline = self._same_epoch(hold), time.monotonic() + 2 * database.LEASE
        while True:
            asked = time.monotonic()
            if self._db.patiently(lambda: self._has(hold, unmoved)):
                if time.monotonic() - asked < database.LEASE / 2:
                    return True
            elif asked > deadline or not self._db.patiently(lambda: self._ask(unmoved)):
                return False
            else:  # the server may not have ended our old session yet
                time.sleep(LONGEST_PAUSE)

    def close(self) -> None:
        if self._turn.acquire(timeout=1):
            self._drop()
            self._turn.release()

    def _take(self, hold: Hold) -> bool:
        with self._turn:
            if not (hold.session and self._has(hold)):
                taken = self._ask(hold.call("pg_try_advisory_lock"))
                hold.session = self._session if taken else None
            return hold.session is not None

    def _fence(self, hold: Hold) -> bool:
        def raise_epoch() -> int | None:
            sql = "UPDATE journals SET {0} = {0} + 1 WHERE id = ? RETURNING {0}"
            found = self._db.query(sql.format(hold.job), hold.run)
            if not self._has(hold):  # asked under the row's lock, so we depose no rightful holder
                raise Busy
            return found[0][0] if found else None

        try:
            hold.epoch = self._db.transact(raise_epoch) if hold.job in FENCED else None
        except Busy:
            return False
        return True

    def _same_epoch(self, hold: Hold) -> str:
        moved = f"SELECT FROM journals WHERE id = '{hold.run}' AND {hold.job} != {hold.epoch}"
        return f"NOT EXISTS ({moved})" if hold.epoch else "TRUE"

    def _has(self, hold: Hold, condition: str = "TRUE") -> bool:
        with self._turn:
            return self._ask(condition) and hold.session is self._session

    def _release(self, hold: Hold) -> None:
        hold.released = True
        try:
            with self._turn, suppress(psycopg.Error):
                if hold.session and hold.session is self._session:
                    self._ask(hold.call("pg_advisory_unlock"))
        finally:
            with self._changed:
                self._holds = [other for other in self._holds if other is not hold]
                self._changed.notify_all()

    def _ask(self, expression: str) -> bool:
        """Raises what the connection raises. The next call then begins a new session."""
        with self._turn:
            try:
                sent = time.monotonic()
                session = self._session or self._begin()
                [(answer,)] = session.execute(f"SELECT {expression}", prepare=False)
            except BaseException:  # even after Ctrl-C, we cannot know which locks it has
                self._drop()
                raise
            self._heard = sent
            return bool(answer)

    def _begin(self) -> Connection:
        if self._db.closed.is_set():
            raise psycopg.OperationalError("the connection is closed")
        session = self._session = self._db.connect(idle=database.LEASE)
        self._take_back()
        if self._heart is None:
            self._heart = threading.Thread(target=self._beat, name="locks", daemon=True)
            self._heart.start()
        return session

    def _take_back(self) -> None:
        for hold in self._holds.copy():
            if hold.session not in (None, self._session) and not hold.released:
                take = hold.call("pg_try_advisory_lock")
                if self._ask(f"CASE WHEN {self._same_epoch(hold)} THEN {take} END"):
                    hold.session = self._session

    def _drop(self) -> None:
        for hold in self._holds.copy():
            hold.unbroken &= hold.session is None
        if self._session:
            self._session.close()
        self._session = None

    def _beat(self) -> None:
        while not self._db.closed.wait(database.LEASE / 10):
            if self._holds:  # otherwise the session may as well end
                with self._turn, suppress(psycopg.Error, StoreError):
                    self._ask("TRUE")
                    self._take_back()  # our old session may have had them until now
