"""The state folder as a whole."""

import itertools
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from nodbot.errors import Refused, StoreError
from nodbot.i18n import t
from nodbot.replay.history import FORMAT, Entry, History
from nodbot.store import disk
from nodbot.store.files import Files
from nodbot.store.index import Row
from nodbot.store.journal import Journal, Missing, Unreadable
from nodbot.store.local.index import LocalIndex
from nodbot.store.local.journal import LocalJournal
from nodbot.store.local.memory import LocalMemory
from nodbot.store.store import Stop, Store, check_id

DATAGRAM = 1024


def journal_files(root: Path) -> Iterator[Path]:
    return itertools.chain(root.glob("runs/*.json"), root.glob("archive/*/*.json"))


class LocalStore(Store):
    index: LocalIndex

    def __init__(
        self, root: Path, clock: Callable[[], float], report: Callable[[str], None]
    ) -> None:
        super().__init__(root, clock, report)
        with disk.reporting(root):
            if not (root / "locks").is_dir():
                disk.make_folder(root / "runs")
                disk.make_folder(root / "locks")
                root.chmod(0o700)
            with disk.Lock(root / "locks" / "create"):
                self.index = LocalIndex(root / "index.sqlite", self._every_history)
        self.memory = LocalMemory(root, clock)
        self.files = Files(root)

    def close(self) -> None:
        self.index.close()

    def describe(self) -> str:
        return str(self.root)

    def create(self, entry: Entry) -> tuple[Journal, bool]:
        with disk.Lock(self.root / "locks" / "create"):
            if entry["key"] and (earlier := self.index.keyed(entry["key"])):
                try:
                    return self._open(earlier), False
                except Missing:  # killed before its journal was written
                    self.index.forget(earlier)
            id = self.index.new_run(entry)
            journal = LocalJournal(self.root, id, self.index)
            try:
                journal.create({"type": "start", "format": FORMAT, "id": id, **entry})
            except StoreError:
                with suppress(StoreError, OSError):  # a journal that stays must stay listed
                    journal.abandon()
                    self.index.forget(id)
                raise
            return journal, True

    def open(self, run: str) -> Journal:
        check_id(run)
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
        journal = LocalJournal(self.root, run, self.index)
        journal.refresh()
        return journal

    def lock(
        self, run: str, job: str, *, wait: bool = True, shared: bool = False
    ) -> AbstractContextManager[None]:
        check_id(run)
        if shared:  # Windows has no shared lock, so each holder has a file of its own
            folder = self.root / "locks" / f"{job}-{run}.shared"
            with disk.reporting(folder):
                folder.mkdir(mode=0o700, exist_ok=True)
            return disk.Lock(folder / os.urandom(6).hex(), tidy=True)
        path = self.root / "locks" / f"{job}-{run}"
        unended = self.root / "runs" / f"{run}.json" if job == "drive" else None
        return disk.Lock(path, wait=wait, tidy=True, gate=self._gate, kept_with=unended)

    def held(self, run: str, job: str) -> bool:
        check_id(run)
        path = self.root / "locks" / f"{job}-{run}"
        with self._gate():
            try:
                for each in (path, *path.with_name(f"{path.name}.shared").glob("*")):
                    with disk.Lock(each, wait=False, tidy=True):
                        pass
            except disk.Busy:
                return True
        return False

    def _gate(self) -> disk.Lock:
        return disk.Lock(self.root / "locks" / "gate")

    @contextmanager
    def serving(self) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(self.lock("bot", "serve", wait=False))
            except disk.Busy:
                raise Refused(t("serve.running", path=self.root)) from None
            yield

    def tell(self, runs: Iterable[str] = ()) -> None:
        with (
            suppress(OSError, ValueError, OverflowError),
            socket.socket(type=socket.SOCK_DGRAM) as sender,
        ):
            address = ("127.0.0.1", int((self.root / "wake").read_text()))
            sender.sendto(" ".join(runs).encode()[:DATAGRAM] or b" ", address)

    def listen(self, heard: Callable[[Sequence[str]], None]) -> Stop:
        """One machine has one server, so only the last to listen hears."""
        ear, stopped = socket.socket(type=socket.SOCK_DGRAM), threading.Event()
        ear.bind(("127.0.0.1", 0))
        address = ear.getsockname()
        with suppress(OSError):  # news is only a hint, so a full disk need not stop the server
            (self.root / "wake").write_text(str(address[1]))

        def hear() -> None:
            with ear:
                while not stopped.is_set():
                    with suppress(OSError):
                        news = ear.recv(DATAGRAM).decode(errors="replace").split()
                        if not stopped.is_set():
                            heard(news)

        def stop() -> None:
            stopped.set()
            with suppress(OSError):
                ear.sendto(b" ", address)
            with suppress(OSError):
                (self.root / "wake").unlink()
            thread.join(2)

        thread = threading.Thread(target=hear, name="news", daemon=True)
        thread.start()
        return stop

    def rows(self, *, status: str | None = None, **filters: Any) -> Iterator[Row]:
        """Those that a kill left are put right first."""
        if status not in (None, "running"):
            for _ in self.histories(status="running"):
                pass
        return self.index.rows(status=status, **filters)

    def catch_up(self) -> None:
        """A run adds its figures only when it rests."""
        for row in self.index.rows(status="running"):
            with suppress(StoreError):
                self.open(row.id).reindex()

    def damaged(self) -> list[Path]:
        return sorted(self.root.glob("damaged/*"))

    def _every_history(self) -> Iterator[History]:
        for path in journal_files(self.root):
            journal = LocalJournal(self.root, path.stem, None)
            try:
                journal.read()
            except Missing:
                continue
            except Unreadable as error:
                self._report(str(error))
            else:
                yield journal.history
