"""Statements and transactions that an outage only delays.

A transaction whose commit is cut off may or may not have happened. So each begins by writing a
number of its own in `writers`, and the next try looks there: nothing is done twice, or lost.
"""

import hashlib
import queue
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from nodbot.errors import SettingsError, StoreError
from nodbot.i18n import t

T = TypeVar("T")
Connection = psycopg.Connection[Any]

LEASE = 10.0  # how long PostgreSQL lets a silent process keep its locks
PATIENCE = 60.0  # with an outage
CONNECTIONS = 4  # and one more for locks, and one for news
OLDEST = 14  # the first with `idle_session_timeout`
_DEFAULTS: dict[str, Any] = {
    "application_name": "nodbot",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# A deadlock, a shutdown, or a server that has become a standby.
_PASSING = ("40", "57P", "25006")
_UNFIT = re.compile("[\0\ud800-\udfff]")
_BEGIN = """INSERT INTO writers VALUES (%s, %s, %s, now()) ON CONFLICT (id) DO UPDATE
    SET serial = excluded.serial, changes = writers.changes + excluded.changes, seen = now()
    WHERE writers.serial < excluded.serial"""


def lock_number(name: str) -> int:
    digest = hashlib.sha256(f"nodbot {name}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:8]) >> 1


def _fit(value: object) -> object:
    """Text that PostgreSQL cannot hold is escaped. What must come back exactly is kept as JSON."""
    return _UNFIT.sub(lambda m: ascii(m[0])[1:-1], value) if isinstance(value, str) else value


def _parse(address: str) -> dict[str, Any]:
    """An odd sign in a password moves parts of it to other fields, so no error quotes them."""
    try:
        found: dict[str, Any] = conninfo_to_dict(address.strip())
    except (psycopg.Error, ValueError):
        raise SettingsError(t("postgres.unparsed")) from None
    strayed = "@" in found.get("host", "")[1:] + found.get("dbname", "")
    if strayed or not found or not re.fullmatch(r"[\d,]*", found.get("port", "")):
        raise SettingsError(t("postgres.unparsed"))
    return found


@dataclass
class _Slot:
    connection: Connection | None = None
    id: int = field(default_factory=lambda: secrets.randbits(63))
    serial: int = 0


class Database:
    def __init__(self, address: str) -> None:
        """Fails at once if it cannot connect. Later outages are waited out."""
        self._given = given = _parse(address)
        port = f":{given['port']}" if given.get("port") else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self.closed = threading.Event()
        self._here = threading.local()  # `.connection`, while this thread is in a transaction
        self._free: queue.LifoQueue[_Slot] = queue.LifoQueue()
        try:
            first = _Slot(self.connect())
        except psycopg.Error as error:
            raise self._failure(error) from None
        for slot in [*(_Slot() for _ in range(CONNECTIONS - 1)), first]:
            self._free.put(slot)

    def connect(self, idle: float = 0) -> Connection:
        """With `idle`, the server ends the session after that many seconds of silence."""
        connection = psycopg.connect(**_DEFAULTS | self._given, autocommit=True)
        try:
            if (version := connection.info.server_version // 10_000) < OLDEST:
                raise StoreError(t("postgres.old", name=self.name, version=version, oldest=OLDEST))
            connection.execute(
                "SET search_path = nodbot; SET plan_cache_mode = force_custom_plan; SET jit = off;"
                "SET default_transaction_isolation = 'read committed'; SET client_encoding = UTF8;"
                f"SET idle_session_timeout = {idle * 1000:.0f};"
                f"SET idle_in_transaction_session_timeout = {LEASE * 1000:.0f};"
                f"SET tcp_user_timeout = {LEASE * 1000:.0f};"
                "SELECT set_config('synchronous_commit', 'on', FALSE)"
                " WHERE current_setting('synchronous_commit') = 'off'"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def close(self) -> None:
        self.closed.set()
        for slot in list(self._free.queue):
            if slot.connection:
                slot.connection.close()

    def query(self, sql: str, *values: object) -> list[Any]:
        """Outside a transaction, only for what is safe to repeat. A `?` stands for a value."""

        def ask(connection: Connection) -> list[Any]:
            cursor = connection.execute(sql.replace("?", "%s"), [*map(_fit, values)], binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

        if inside := getattr(self._here, "connection", None):
            return ask(inside)
        with self._slot() as slot:
            return self.patiently(lambda: self._on(slot, ask))

    def transact(self, work: Callable[[], T], lock: str = "", *, listed: bool = False) -> T:
        """`work` may be called again, and commits once. Within another transaction, it joins that.

        Those with the same `lock` take turns. One that changes what lists show is `listed`.
        """

        def locked() -> T:
            if lock:
                self.query("SELECT 1 FROM pg_advisory_xact_lock(?)", lock_number(f"brief {lock}"))
            return work()

        if getattr(self._here, "connection", None):
            return locked()
        results: list[T] = []

        def attempt(connection: Connection) -> T:
            connection.execute("BEGIN")
            # This waits for an earlier try that is still committing, and then changes no row.
            if connection.execute(_BEGIN, [slot.id, slot.serial, int(listed)]).rowcount:
                self._here.connection = connection
                try:
                    results.append(locked())
                finally:
                    self._here.connection = None
            connection.execute("COMMIT")
            return results[-1]

        with self._slot() as slot:
            slot.serial += 1
            return self.patiently(lambda: self._on(slot, attempt))

    def once(self, sql: str, *values: object) -> None:
        """For what is not worth waiting for: an outage makes it do nothing."""
        for _ in range(2):  # the first may only find that the connection has been lost
            try:
                with self._slot(1) as slot:
                    self._on(slot, lambda c: c.execute(sql.replace("?", "%s"), values))
            except (psycopg.Error, StoreError):
                continue
            return

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Try until the server is back. An error that the server itself gave is final."""
        deadline, pause = None, 0.0
        while True:
            try:
                return attempt()
            except psycopg.Error as error:
                deadline = deadline or time.monotonic() + PATIENCE
                if not _passing(error) or time.monotonic() > deadline or self.closed.wait(pause):
                    raise self._failure(error) from None
                pause = min(pause * 2 + 0.02, 0.5)

    def _on(self, slot: _Slot, use: Callable[[Connection], T]) -> T:
        connection = slot.connection = slot.connection or self.connect()
        try:
            return use(connection)
        except BaseException as error:
            slot.connection = None
            if isinstance(error, Exception) and not isinstance(error, psycopg.Error):
                with suppress(psycopg.Error):
                    connection.rollback()
                    slot.connection = connection
            if slot.connection is None:
                connection.close()
            raise

    @contextmanager
    def _slot(self, patience: float | None = None) -> Iterator[_Slot]:
        try:
            slot = self._free.get(timeout=patience or PATIENCE)
        except queue.Empty:
            raise StoreError(t("postgres.slow", name=self.name)) from None
        try:
            yield slot
        finally:
            if self.closed.is_set() and slot.connection:
                slot.connection.close()
            self._free.put(slot)

    def _failure(self, error: psycopg.Error) -> StoreError:
        text = str(error).strip().partition("\n")[0].rpartition("failed: ")[2].rstrip(".")
        text = " ".join(text.removeprefix("FATAL:").split())
        if _passing(error):
            return StoreError(t("postgres.unreachable", name=self.name, error=text))
        return StoreError(t("postgres.refused", name=self.name, error=text))


def _passing(error: psycopg.Error) -> bool:
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_PASSING) or error.diag.severity_nonlocalized != "ERROR"
