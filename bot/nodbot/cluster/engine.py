"""The engine in a cluster. It records as any other does, and leaves the steps to workers.

The journal is written first and Temporal is told after. Whatever falls between the two (a kill, an
outage, the loss of Temporal's data, a migration) is still due in the index, where `mend` finds it.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from nodbot import log
from nodbot.cards import card_to_json
from nodbot.cluster import copies
from nodbot.definition import AnyWorkflow
from nodbot.errors import NodbotError, ServiceError, UsageError, WorkflowError
from nodbot.i18n import sentences, speaking, suggestion, t
from nodbot.inputs import File
from nodbot.network import Network, Note
from nodbot.replay.history import Entry, History, Json
from nodbot.runtime.engine import Engine
from nodbot.runtime.pool import Pool
from nodbot.runtime.setup import Setup
from nodbot.settings.cluster import DEFAULT_QUEUE, ClusterSettings, queue_key
from nodbot.store import Busy, Conflict, Journal, Missing, RunFiles, Store, Unreadable

if TYPE_CHECKING:
    from nodbot.cluster.temporal import Temporal

MEND_EVERY = 10.0
ABSENCE = 2.5  # a queue's workers may be away for this long, as when PostgreSQL restarts
OUTAGE = 30.0  # how long a command follows a run that Temporal cannot be asked about
_NOTICE, _DELAY, _SCHEDULE = "nodbot:no-worker", "nodbot:no-temporal", "schedule:"


def trouble_key(run: str) -> str:
    """In memory: why the last worker could not advance it."""
    return f"nodbot:trouble:{run}"


class ClusterEngine(Engine):
    def __init__(
        self,
        store: Store,
        setup: Callable[[], Setup],
        clock: Callable[[], float],
        settings: ClusterSettings,
        note: Note,
    ) -> None:
        """Of `settings`, only the queues are read again."""
        super().__init__(store, setup, clock)
        self._settings, self._note, self._connecting = settings, note, threading.Lock()
        self._temporal: Temporal | None = None
        self._mending = Pool[bool](1, self._mend)
        self._mend_at, self._said = 0.0, ""
        self._children: set[str] = set()  # of followed runs, until they are followed in turn

    @property
    def temporal(self) -> "Temporal":
        """Commands that only read never import its SDK."""
        from nodbot.cluster.temporal import Temporal

        with self._connecting:
            if self._temporal is None:
                name = self.store.memory.update(
                    "nodbot:cluster", lambda n: n or os.urandom(4).hex()
                )
                network = Network(self.setup().settings.network)
                self._temporal = Temporal(self._settings, network, name)
            return self._temporal

    @property
    def queues(self) -> dict[str, str]:
        return (self.setup().settings.cluster or self._settings).queues

    def queue_of(self, history: History) -> str:
        """A schedule may have a queue of its own. The runs that its runs start do not share it."""
        queues, schedule = self.queues, history.start.get("schedule")
        own = schedule and queues.get(queue_key(f"{_SCHEDULE}{schedule['name']}"))
        return own or queues.get(history.workflow, DEFAULT_QUEUE)

    # Files

    def files_of(self, history: History) -> RunFiles:
        settings = self.setup().settings
        checkouts = (repo.path for repo in settings.repos.values() if repo.path)
        return copies.Copies(self.store.files, history, [*settings.folders.values(), *checkouts])

    def _take_along(
        self,
        workflow: AnyWorkflow,
        args: Json,
        named: Sequence[File],
        owner: str,
        parent: History | None,
    ) -> dict[str, Json]:
        files, given = self.store.files, dict(copies.paths_in(args))
        folders = [folder.resolve() for folder in self.setup().settings.folders.values()]
        earlier = parent.start.get("copies", {}) if parent else {}
        # The workers of one queue have the same folders.
        stays = parent and self.queue_of(parent) == self.queues.get(workflow.name, DEFAULT_QUEUE)
        made = {}
        for path in dict.fromkeys([*(file.location for file in named), *(given.keys() & earlier)]):
            configured = any(map(Path(path).is_relative_to, folders))
            if parent and path in earlier and not copies.sees(path, earlier[path]):
                self.store.expect_run(owner)
                made[path] = files.hand_over(earlier[path], parent.start["files"], owner)
            elif copies.can_copy(Path(path)) and (path in earlier or not (configured and stays)):
                self.store.expect_run(owner)
                made[path] = copies.make_copy(files, owner, Path(path), configured)
        return {"copies": made} if made else {}

    def _is_demo_here(self, history: History) -> bool:
        """Its scratch repository is in this machine's own folder, where no worker may reach."""
        paths = (Path(path) for path, _ in copies.paths_in(history.start["args"]))
        return any(p.is_relative_to(self.store.root / "demo") and p.exists() for p in paths)

    # In place of driving

    def advance(self, run: str, *, wait: bool = True) -> Journal:
        """Hand the run to a worker, and follow its journal until it rests."""
        journal = self.store.open(run)
        history, length = journal.history, len(journal.history.entries)
        if self._is_demo_here(history):
            return super().advance(run, wait=wait)
        busy = not wait and run not in self._children and self.store.held(run, "drive")
        self._children.discard(run)
        if not history.ended:
            self.store.memory.delete(trouble_key(run))
            try:
                self.temporal.wake(run, self.queue_of(history))
                if busy:
                    raise Busy
                self._follow(journal)
            except ServiceError as error:
                raise ServiceError(sentences([str(error), t("cluster.kept", run=run)])) from None
        for entry in history.entries[length:]:
            if entry["type"] == "outcome" and entry["kind"] == "start" and entry.get("value"):
                self._children.add(entry["value"])
                self.listener.ready(entry["value"])
        return self._came_to_rest(journal)

    def set_going(self, run: str) -> None:
        journal = self.store.open(run)
        if self._is_demo_here(journal.history):
            super().advance(run, wait=False)
            self.store.tell([run])
        elif not journal.history.ended:
            queue = self.queue_of(journal.history)
            try:
                self.temporal.wake(run, queue)
            except ServiceError:
                self._apologise(run)
                raise
            if not self._staffed(queue):
                self._strand(run, queue)

    def overdue(self, now: float) -> list[str]:
        """None: timers are Temporal's, and what it has not heard of is mended on another thread."""
        if time.monotonic() >= self._mend_at:
            self._mending.submit(not self._mend_at, again=False)
            self._mend_at = time.monotonic() + MEND_EVERY
        return []

    def working(self, queues: Sequence[str]) -> AbstractContextManager[Callable[[], None]]:
        from nodbot.cluster.worker import working

        return working(self, queues)

    def checks(self) -> Iterator[tuple[str, Callable[[], str]]]:
        yield "cluster.temporal", self._check_temporal
        for queue in dict.fromkeys([DEFAULT_QUEUE, *self.queues.values()]):
            yield f"cluster.queues.{queue}", partial(self._check_queue, queue)

    # Following

    def _follow(self, journal: Journal) -> None:
        history, queue = journal.history, self.queue_of(journal.history)
        run, began, told = history.id, len(history.entries), 0
        pause, answered = 0.02, time.monotonic()
        while not self.stopping.is_set():
            if told != (told := len(history.entries)):
                self.listener.recorded(journal)
                self.listener.progress(t("cluster.following", queue=queue), 0, 1)
                pause = 0.02
            self.stopping.wait(pause := min(pause * 1.5, 0.5))
            driven = self.store.held(run, "drive")
            journal.refresh()
            if driven:
                answered = time.monotonic()
            elif history.status != "running" and _rests_after(history, began):
                return None
            elif not self._staffed(queue, 0 if history.needs_worker else ABSENCE):
                self._strand(run, queue)
                return journal.refresh()
            else:
                try:
                    if not self.temporal.has_in_hand(run, queue):
                        self._conclude(journal)
                        if history.status != "running":
                            return None
                        self.temporal.wake(run, queue)  # a workflow that starts afresh pauses first
                    answered = time.monotonic()
                except ServiceError:
                    if time.monotonic() - answered > OUTAGE:
                        raise
        return None

    def _conclude(self, journal: Journal) -> None:
        """A worker has looked, and may have found nothing to record."""
        journal.refresh()
        if trouble := self.store.memory.get(trouble_key(journal.history.id)):
            raise WorkflowError(trouble)

    # Queues

    def _staffed(self, queue: str, patience: float = ABSENCE) -> bool:
        deadline = time.monotonic() + patience
        while not self.store.held("bot", f"queue-{queue}"):
            if time.monotonic() > deadline:
                return False
            self.stopping.wait(0.2)
        return True

    def _strand(self, run: str, queue: str) -> None:
        """Have a run with work to do wait for a worker. It says so the first time."""
        with suppress(Busy, Conflict), self.store.lock(run, "drive", wait=False):
            journal, now = self.store.open(run), self.clock()
            history = journal.history
            if history.status != "running" and run not in self.store.index.due(now):
                return
            length, entries = len(history.entries), list[Entry]()
            if history.cancel and not history.slots:  # it has nothing to clean up
                entries.append({"type": "end", "status": "cancelled", "error": None})
            else:
                if f"key:{_NOTICE}" not in history.messages:
                    with speaking(history.language):
                        card = card_to_json(t("cluster.no_worker", run=run, queue=queue))
                    entries.append({"type": "say", "card": card, "key": _NOTICE})
                entries.append({"type": "wait", "due": None, "queue": queue})
            for expected, entry in enumerate(entries, length):
                journal.append({**entry, "at": now}, expected)
            self.store.tell([run])  # a server hears its own news too

    def _apologise(self, run: str) -> None:
        """Tell whoever waits for the run, once, why nothing happens."""
        with suppress(Busy, Conflict), self.store.lock(run, "drive", wait=False):
            history = (journal := self.store.open(run)).history
            if history.ended or history.starter.unattended or f"key:{_DELAY}" in history.messages:
                return
            with speaking(history.language):
                text = sentences([t("cluster.no_temporal"), t("cluster.kept", run=run)])
            say = {"type": "say", "at": self.clock(), "card": card_to_json(text), "key": _DELAY}
            journal.append(say, len(history.entries))
            self.store.tell([run])

    # Mending

    def _mend(self, first: bool) -> None:
        """Each process looks when it starts. After that, one look serves them all."""
        try:
            self.temporal.check()
            if first or self.store.memory.claim("nodbot:mend", os.urandom(4).hex(), MEND_EVERY - 1):
                staffed = cache(self._staffed)
                for run in self.store.index.due(self.clock()):
                    with suppress(Missing, Unreadable):
                        self._mend_one(run, staffed)
            self._said = ""
        except NodbotError as error:
            if self._said != str(error):
                self._said = str(error)
                log.get().warning(self._said)
        self._note("cluster", self._said)

    def _mend_one(self, run: str, staffed: Callable[[str], bool]) -> None:
        if self.stopping.is_set() or self.store.held(run, "drive"):
            return
        history = self.store.open(run).history
        if not staffed(queue := self.queue_of(history)):
            if not history.needs_worker:
                self._strand(run, queue)
        elif not self.temporal.has_in_hand(run, queue):
            self.temporal.wake(run, queue)

    # For `doctor`

    def _check_temporal(self) -> str:
        client = self.temporal.check()
        return t("cluster.temporal", address=self._settings.temporal, name=client.namespace)

    def _check_queue(self, queue: str) -> str:
        setup = self.setup()
        schedules = (queue_key(f"{_SCHEDULE}{name}") for name in setup.settings.schedules)
        known = [*setup.workflows.workflows, *schedules]
        for name in (name for name, to in self.queues.items() if to == queue and name not in known):
            raise UsageError(t("doctor.no_such_workflow", name=name, hint=suggestion(name, known)))
        if not self.store.held("bot", f"queue-{queue}"):
            raise ServiceError(t("cluster.unstaffed", queue=queue))
        return t("cluster.staffed")


def _rests_after(history: History, length: int) -> bool:
    return any(entry["type"] in ("wait", "end") for entry in history.entries[length:])
