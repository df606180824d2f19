"""What a store offers, and all of it that does not depend on where things are kept."""

import contextvars
import itertools
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any

from nodbot.errors import StoreError, WorkflowError
from nodbot.i18n import t
from nodbot.replay.history import Entry, History
from nodbot.store.disk import Busy
from nodbot.store.files import Files
from nodbot.store.index import Index, Row
from nodbot.store.journal import Journal, Missing, Unreadable
from nodbot.store.memory import Memory

Stop = Callable[[], None]
STANDING_BY, AFTER_FAILURE = 0.5, 30.0
EXPECTED_WITHIN, _EXPECTED = 3600.0, "nodbot:expected"
_ID = re.compile(r"[a-z0-9]{1,32}")


def check_id(run: str) -> None:
    if not _ID.fullmatch(run):
        raise Missing(t("store.no_run", run=run[:40]))


class Store(ABC):
    index: Index
    memory: Memory
    files: Files
    spans_machines = False

    def __init__(
        self, root: Path, clock: Callable[[], float], report: Callable[[str], None]
    ) -> None:
        """`root` is this machine's own folder. `report` is told of troubles that stop nothing."""
        self.root, self._clock, self._report = root, clock, report

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def describe(self) -> str:
        """Where runs are kept, for people. It holds no password."""

    @abstractmethod
    def create(self, entry: Entry) -> tuple[Journal, bool]:
        """Begin a journal. If a run has this `key` already, give that one, and False."""

    @abstractmethod
    def open(self, run: str) -> Journal:
        """Raises `Missing` or `Unreadable`."""

    @abstractmethod
    def damaged(self) -> Sequence[Path | str]:
        """What has been set aside."""

    # Between processes

    @abstractmethod
    def lock(
        self, run: str, job: str, *, wait: bool = True, shared: bool = False
    ) -> AbstractContextManager[None]:
        """The long lock for one job on one run, such as driving it; "bot" stands for no run.

        Raises `Busy` rather than `wait`. Any number may hold one that is `shared`, which only
        tells `held` that somebody is there. A job's lock is shared always or never.
        """

    @abstractmethod
    def held(self, run: str, job: str) -> bool:
        """Whether anyone has that lock. Asking never turns away someone who is taking it."""

    @abstractmethod
    def serving(self) -> AbstractContextManager[None]:
        """Holds the job "serve". Raises `Refused` if there is no room for another server."""

    @abstractmethod
    def tell(self, runs: Iterable[str] = ()) -> None:
        """Say that there may be work, and which runs have moved. News may be lost: it is a hint."""

    @abstractmethod
    def listen(self, heard: Callable[[Sequence[str]], None]) -> Stop:
        """`heard` gets what is told from now on, by this process too. It must not wait."""

    def lead(self, job: str, begin: Callable[[], Stop]) -> Stop:
        """Call `begin` whenever this process gets the job, and what that gave when it loses it.

        If the job is free it begins in this thread, so that the caller sees it fail.
        """
        term, stopped = ExitStack(), threading.Event()

        def take() -> bool:
            with ExitStack() as stack:
                try:
                    stack.enter_context(self.lock("bot", job, wait=False))
                except Busy:
                    return False
                stack.callback(begin())
                term.enter_context(stack.pop_all())
            return True

        def keep(leading: bool) -> None:
            said = ""
            with term:
                while not stopped.wait(STANDING_BY):
                    try:
                        if leading and not self._kept("bot", job):
                            leading = False
                            term.close()
                            self._report(t("store.stood_down", job=job))
                        leading = leading or take()
                    except Exception as error:  # nothing may end this thread
                        if said != (said := str(error)):
                            self._report(said)
                        stopped.wait(0 if isinstance(error, StoreError) else AFTER_FAILURE)

        def stop() -> None:
            stopped.set()
            thread.join(5)

        inside = contextvars.copy_context().run
        thread = threading.Thread(target=inside, args=(keep, take()), name=job, daemon=True)
        thread.start()
        return stop

    def _kept(self, run: str, job: str) -> bool:
        """Whether a lock that this process took has surely been its own ever since."""
        return True

    # Lists

    def histories(
        self, *, workflow: str | None = None, status: str | None = None
    ) -> Iterator[History]:
        """Newest first."""
        return self.opened(self.rows(workflow=workflow, status=status), status)

    def rows(self, *, status: str | None = None, **filters: Any) -> Iterator[Row]:
        """As `Index.rows`, and up to date."""
        return self.index.rows(status=status, **filters)

    @abstractmethod
    def catch_up(self) -> None:
        """Call it before reading the index's figures."""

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
            with suppress(Missing, Unreadable, Busy), self.lock(run, "drive", wait=False):
                self.open(run).delete(self.files.delete)
        self._prune_strays()

    def expect_run(self, owner: str) -> None:
        """Call it before saving files for a run that is not yet recorded: a kill may come between.

        If no run has begun with them in an hour, they are deleted.
        """
        with suppress(WorkflowError):  # too many are listed, since no server prunes here
            self.memory.update(_EXPECTED, lambda known: (known or {}) | {owner: self._clock()})

    def _prune_strays(self) -> None:
        expected = self.memory.get(_EXPECTED, {})
        due = {owner: at for owner, at in expected.items() if at < self._clock() - EXPECTED_WITHIN}
        if not due:
            return
        since = min(due.values()) - EXPECTED_WITHIN  # another machine's clock may be behind
        rows = list(itertools.takewhile(lambda row: row.started > since, self.rows()))
        owned = set()
        try:
            for row in rows:
                with suppress(Missing):  # an idle tick may be erased at any moment
                    owned.add(self.open(row.id).history.start["files"])
        except Unreadable:
            return  # it may own some
        for owner in () if self.damaged() else due.keys() - owned:
            self.files.delete(owner)
        self.memory.update(_EXPECTED, lambda known: {o: known[o] for o in known.keys() - due})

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
        except Busy:
            return False
        except Unreadable:
            return True
        except Missing:  # a kill cut this short
            pass
        self.index.release(run)
        return True
