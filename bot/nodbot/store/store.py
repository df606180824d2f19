"""The state folder as a whole."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from nodbot.errors import StoreError
from nodbot.i18n import t
from nodbot.replay.history import FORMAT, Entry, History
from nodbot.store import disk
from nodbot.store.files import Files
from nodbot.store.index import Index, Row
from nodbot.store.journal import Journal, Missing, Unreadable
from nodbot.store.memory import Memory

_ID = re.compile(r"[a-z0-9]{1,32}")


def _check(run: str) -> None:
    if not _ID.fullmatch(run):
        raise Missing(t("store.no_run", run=run[:40]))


class Store:
    def __init__(
        self, root: Path, clock: Callable[[], float], report: Callable[[str], None]
    ) -> None:
        """`report` is told of each journal that is passed over because it cannot be read."""
        self.root, self._clock, self._report = root, clock, report
        with disk.reporting(root):
            if not (root / "locks").is_dir():
                disk.make_folder(root / "runs")
                disk.make_folder(root / "locks")
                root.chmod(0o700)
            with disk.Lock(root / "locks" / "create"):
                self.index = Index(root / "index.sqlite", self._every_history)
        self.memory = Memory(root, clock)
        self.files = Files(root)

    def close(self) -> None:
        self.index.close()

    def create(self, entry: Entry) -> tuple[Journal, bool]:
        """Begin a journal. If a run has this `key` already, give that one, and False."""
        with disk.Lock(self.root / "locks" / "create"):
            if entry["key"] and (earlier := self.index.keyed(entry["key"])):
                try:
                    return self._open(earlier), False
                except Missing:  # killed before its journal was written
                    self.index.forget(earlier)
            id = self.index.new_run(entry)
            journal = Journal(self.root, id, self.index)
            try:
                journal.create({"type": "start", "format": FORMAT, "id": id, **entry})
            except StoreError:
                with suppress(StoreError):
                    self.index.forget(id)
                raise
            return journal, True

    def open(self, run: str) -> Journal:
        """Raises `Missing` or `Unreadable`."""
        _check(run)
        try:
            return self._open(run)
        except Missing:
            with disk.Lock(self.root / "locks" / "create"):  # it may be being created just now
                try:
                    return self._open(run)
                except Missing:
                    self.index.forget(run)
                    raise

    def _open(self, run: str) -> Journal:
        journal = Journal(self.root, run, self.index)
        journal.refresh()
        return journal

    def lock(self, run: str, job: str, *, wait: bool = True) -> disk.Lock:
        """The long lock for one job on one run: driving it, or delivering its messages."""
        _check(run)
        return disk.Lock(self.root / "locks" / f"{job}-{run}", wait=wait, tidy=True)

    def histories(
        self, *, workflow: str | None = None, status: str | None = None
    ) -> Iterator[History]:
        """Newest first."""
        return self.opened(self.rows(workflow=workflow, status=status), status)

    def rows(self, *, status: str | None = None, **filters: Any) -> Iterator[Row]:
        """As `Index.rows`, once those that a kill left have been put right."""
        if status not in (None, "running"):
            for _ in self.histories(status="running"):
                pass
        return self.index.rows(status=status, **filters)

    def catch_up(self) -> None:
        """Call it before reading the index's figures: a run adds its own only when it rests."""
        for row in self.index.rows(status="running"):
            with suppress(StoreError):
                self.open(row.id).reindex()

    def opened(self, rows: Iterable[Row], status: str | None = None) -> Iterator[History]:
        """Their histories, but for those that cannot be read or no longer have this status."""
        for row in rows:
            try:
                journal = self.open(row.id)
            except Missing:
                continue
            except Unreadable as error:
                self._report(str(error))
                continue
            if journal.history.status != row.status:
                with suppress(StoreError):  # a full disk must not hide the list
                    journal.reindex()
            if status in (None, journal.history.status):
                yield journal.history

    def prune(self, retention: float) -> None:
        """Delete runs that ended longer ago than `retention`. Blocked ones wait for a person."""
        for run in self.index.ended_before(self._clock() - retention, 1000):
            with suppress(Missing, Unreadable, disk.Busy), self.lock(run, "drive", wait=False):
                self.open(run).delete(self.files.delete)

    def erase(self, run: str, wanted: Callable[[History], bool], heir: str | None = None) -> bool:
        """Delete an ended run that is not `wanted`, and free its id. False if it is too soon.

        Its figures pass to the run `heir`.
        """
        try:
            with self.lock(run, "drive", wait=False):
                journal = self.open(run)
                if wanted(journal.history):
                    return True
                if heir:
                    self.index.bequeath(run, heir)
                journal.delete(self.files.delete)
                if not journal.history.ended:
                    return False
        except disk.Busy:
            return False
        except Unreadable:
            return True
        except Missing:  # a kill cut this short
            pass
        self.index.release(run)
        return True

    def damaged(self) -> list[Path]:
        return sorted(self.root.glob("damaged/*"))

    def _every_history(self) -> Iterator[History]:
        paths = itertools.chain(self.root.glob("runs/*.json"), self.root.glob("archive/*/*.json"))
        for path in paths:
            journal = Journal(self.root, path.stem, None)
            try:
                journal.read()
            except Missing:
                continue
            except Unreadable as error:
                self._report(str(error))
            else:
                yield journal.history
