"""A journal as rows. The run's row in `journals` is locked for each change."""

import json
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from nodbot.cluster.postgres.locks import FENCED, Hold
from nodbot.i18n import t
from nodbot.replay.history import FORMAT, Entry, History
from nodbot.store import Conflict, Deposed, Journal, Missing, Unreadable
from nodbot.store.journal import MALFORMED, too_new

if TYPE_CHECKING:
    from nodbot.cluster.postgres.store import PostgresStore

dump = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class _Damaged(Exception):
    pass


class PostgresJournal(Journal):
    def __init__(self, store: "PostgresStore", run: str) -> None:
        self.history = History()
        self._store, self._db, self._run = store, store.db, run
        self._opened_under = store.locks.fences(run)  # steps record from other threads too
        self._threads = threading.RLock()
        # The index needs the state after an entry, which `history` gets only after the commit.
        self._ahead = History()

    def refresh(self) -> None:
        self._guarded(self._catch_up)

    def confirm(self) -> None:
        holds = [hold for hold in self._fences() if hold.job == "drive"]
        if not holds or not self._store.locks.confirm(holds[0]):
            raise Deposed(t("postgres.deposed", run=self._run))

    def reindex(self) -> None:
        self.refresh()

    def delete(self, delete_files: Callable[[str], None]) -> None:
        def work() -> None:
            self._lock_row()
            if self.history.ended:
                delete_files(self.history.start["files"])
                self._db.query("DELETE FROM entries WHERE run = ?", self._run)
                self._db.query("DELETE FROM journals WHERE id = ?", self._run)
                self._store.index.forget(self._run)

        self._guarded(lambda: self._db.transact(work, listed=True))

    def _append(self, entry: Entry, expected_length: int | None) -> None:
        files, owner, text = self._store.files, self.history.start["files"], dump(entry)

        def work(folder: tuple[str, str] | None) -> None:
            self._lock_row()
            known = self.history.entries
            if expected_length not in (None, len(known)):
                raise Conflict
            ahead, self._ahead = self._ahead, History()  # it is of no use if this try fails
            for each in [*known[len(ahead.entries) :], entry]:
                ahead.apply(each)
            self._store.write(ahead, [text])
            if folder:
                files.choose(owner, folder[0])
            tried[:] = [ahead]

        def append() -> None:
            driving = any(hold.job == "drive" for hold in self._fences())
            folder = files.changed(owner) if driving else None
            self._db.transact(lambda: work(folder), listed=True)
            self._ahead = tried[0]
            self.history.apply(entry)
            if folder:
                files.chosen(owner, folder)

        tried: list[History] = []
        self._guarded(append)

    def _fences(self) -> Sequence[Hold]:
        holds = {*self._opened_under, *self._store.locks.fences(self._run)}
        return [hold for hold in holds if not hold.released]

    def _lock_row(self) -> None:
        sql = f"SELECT {', '.join(FENCED)} FROM journals WHERE id = ? FOR UPDATE"
        for epochs in self._db.query(sql, self._run):
            if any(hold.epoch != epochs[FENCED.index(hold.job)] for hold in self._fences()):
                raise Deposed(t("postgres.deposed", run=self._run))
        self._catch_up()

    def _catch_up(self) -> None:
        """The last known entry is asked for too, without its text, to see that it is there."""
        history, known = self.history, len(self.history.entries)
        rows = self._db.query(
            "SELECT number, CASE WHEN number > ? THEN entry END FROM entries"
            " WHERE run = ? AND number >= ? ORDER BY number", known, self._run, known,
        )  # fmt: skip
        if not rows:
            raise Missing(t("store.no_run", run=self._run))
        for expected, (number, text) in list(enumerate(rows, known or 1))[bool(known) :]:
            try:
                entry = json.loads(text)
                if number == 1 and entry["format"] > FORMAT:
                    raise too_new(f"{self._db.name} ({self._run})", entry["format"])
                if number != expected:
                    raise _Damaged(expected)
                history.apply(entry)
            except MALFORMED:
                raise _Damaged(expected) from None

    def _guarded(self, work: Callable[[], None]) -> None:
        """A damaged journal stays where it is, but leaves the lists, and so holds up no lane."""

        def set_aside() -> None:
            self._db.query("UPDATE journals SET damaged = TRUE WHERE id = ?", self._run)
            self._store.index.forget(self._run)

        with self._threads:
            try:
                work()
            except _Damaged as damage:
                self._db.transact(set_aside, listed=True)
                text = t("postgres.damaged", run=self._run, number=damage.args[0])
                raise Unreadable(text) from None
