"""A journal in a file of its own."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nodbot.errors import StoreError
from nodbot.i18n import t
from nodbot.replay.history import FORMAT, Entry, History
from nodbot.store import disk
from nodbot.store.journal import MALFORMED, Conflict, Journal, Missing, Unreadable, too_new
from nodbot.store.local.index import LocalIndex
from nodbot.store.tiny import AppendStorage, Damaged, Database


def read(path: Path) -> History:
    """Changes nothing. Raises `Damaged`, or `Unreadable` for a newer format."""
    file, history = AppendStorage(path, "journal"), History()
    _read(file, history, file.catch_up)
    return history


def _read(file: AppendStorage, history: History, catch_up: Callable[[], None]) -> None:
    try:
        catch_up()
    finally:
        if file.documents and not history.entries:
            version = file.documents[0].get("format")
            if not isinstance(version, int):
                raise Damaged(2)
            if version > FORMAT:
                raise too_new(file.path, version)
    if not file.documents:
        raise Damaged(1)
    for entry in file.documents[len(history.entries) :]:
        try:
            history.apply(entry)
        except MALFORMED:
            raise Damaged(len(history.entries) + 1) from None


class LocalJournal(Journal):
    def __init__(self, root: Path, run: str, index: LocalIndex | None) -> None:
        self.history = History()
        self._root, self._run, self._index = root, run, index
        self._active = root / "runs" / f"{run}.json"
        self._archived = root / "archive" / run[0] / f"{run}.json"
        self._lock_path = root / "locks" / f"append-{zlib.crc32(run.encode()) % 64}"
        self._db = Database(self._active, "journal")
        self._threads = threading.RLock()

    def create(self, entry: Entry) -> None:
        with disk.reporting(self._active):
            self._db.rows.insert(entry)
        self.history.apply(entry)

    def abandon(self) -> None:
        """After `create` has failed, which it may do with the file in place."""
        self._active.unlink(missing_ok=True)

    def refresh(self) -> None:
        with self._locked():
            pass

    def confirm(self) -> None:
        """Only a process's death frees its locks."""

    def _append(self, entry: Entry, expected_length: int | None) -> None:
        history, index = self.history, self._index
        assert index is not None
        with self._locked():
            if expected_length not in (None, len(history.entries)):
                raise Conflict
            resting = history.status != "running"
            if (
                resting and entry["type"] != "sent"
            ):  # a lost "sent" only makes the outbox look again
                index.mark_running(self._run)
            self._db.rows.insert(entry)
            history.apply(entry)
            if resting or history.status != "running":
                # The entry is on disk. If this fails, the run stays listed as running for now.
                with suppress(OSError, StoreError):
                    self._file()

    def reindex(self) -> None:
        with self._locked():
            self._file()

    def delete(self, delete_files: Callable[[str], None]) -> None:
        with self._locked():
            if self.history.ended and self._index is not None:
                delete_files(self.history.start["files"])
                self._db.file.path.unlink()
                self._index.forget(self._run)

    def _file(self) -> None:
        assert self._index is not None
        place = self._archived if self.history.ended else self._active
        if self._db.file.path != place:
            disk.make_folder(place.parent)
            self._db.file.path = self._db.file.path.replace(place)
        self._index.put(self.history)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads, disk.Lock(self._lock_path):
            try:
                self.read()
                yield
            except OSError as error:
                raise disk.failure(self._db.file.path, error) from error

    def read(self) -> None:
        """Catch up with the file. Without the lock, only while nothing else can write."""
        try:
            _read(self._db.file, self.history, self._catch_up)
        except Damaged as damage:
            raise self._set_aside(damage.args[0]) from None

    def _catch_up(self) -> None:
        file = self._db.file
        for path in (file.path, self._active, self._archived):
            file.path = path
            try:
                return file.catch_up()
            except FileNotFoundError:
                continue
        aside = self._root / "damaged" / self._active.name
        if aside.exists():
            raise Unreadable(t("store.set_aside", run=self._run, path=aside))
        raise Missing(t("store.no_run", run=self._run))

    def _set_aside(self, line: int) -> Unreadable:
        aside = self._root / "damaged" / self._active.name
        disk.make_folder(aside.parent)
        self._db.file.path.replace(aside)
        if self._index is not None:
            self._index.forget(self._run)
        return Unreadable(t("store.damaged", run=self._run, line=line, path=aside))
