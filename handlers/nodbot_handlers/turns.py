"""Keeps what a server says in one place in order: its replies, and what runs send there.

Each place has a line. A command takes its turn before it is carried out, so nothing that it sets
going can overtake its reply. A run's message that someone awaits joins the line if there is one.
Any other message goes out only while there is none.

Nobody waits for a turn on a thread of their own: the line's thread delivers for them. The line is
not stored. Replies are lost with it, and the scheduler still sees to all that runs owe.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from nodbot import log
from nodbot.app import App
from nodbot.errors import NodbotError
from nodbot.i18n import speaking, t
from nodbot.runtime.outbox import Later, Undelivered
from nodbot.runtime.pool import Pool

PLACES = 64  # served at once. Most would be waiting for the platform
LONGEST_WAIT, FIRST_PAUSE, LONGEST_PAUSE = 180.0, 0.25, 4.0
Step = Callable[[], object]


class Queues:
    """The jobs of one key are done one after another, and those of different keys side by side."""

    def __init__(self, size: int, emptied: Callable[[Hashable], None] = lambda key: None) -> None:
        self._pool, self._emptied = Pool(size, self._work), emptied
        self._jobs: dict[Hashable, deque[Step]] = {}
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._jobs

    def submit(self, key: Hashable, job: Step) -> bool:
        """Whether it begins at once."""
        with self._lock:
            self._jobs.setdefault(key, deque()).append(job)
            return len(self._jobs[key]) == 1 and self._pool.submit(key)

    def join(self, patience: float) -> bool:
        return self._pool.join(patience)

    def _work(self, key: Hashable) -> None:
        try:
            self._jobs[key][0]()
        finally:
            with self._lock:
                self._jobs[key].popleft()
                if more := bool(self._jobs[key]):
                    self._pool.submit(key)
                else:
                    del self._jobs[key]
            if not more:
                self._emptied(key)


@dataclass(frozen=True)
class Answer:
    """The steps that send a reply, and the run whose messages come next."""

    steps: Sequence[Step] = ()
    run: str | None = None


class _NotYet(Later):
    """It has no text, since there is nothing to tell the operator."""


class _Turn(threading.local):
    place: Hashable = None  # whose line this thread is serving
    limit: Undelivered | None = None  # the rate limit that a run has met there


class Turns:
    def __init__(self, app: App, kind: str, hopeless: type[Undelivered]) -> None:
        """`kind` is that of the platform's conversations. A `hopeless` reply is not tried again."""
        self._app, self._kind, self._hopeless = app, kind, hopeless
        self._lines, self._turn = Queues(PLACES, self.try_again), _Turn()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._joined: set[tuple[Hashable, str]] = set()
        self._kept: dict[Hashable, set[str]] = {}  # the runs that could not deliver there
        self._closed.set()

    def open(self) -> None:
        """Only a server has lines."""
        self._closed.clear()

    def close(self) -> None:
        """Each reply gets one more try."""
        self._closed.set()
        self._lines.join(3)

    def answer(self, place: Hashable, user: str, answer: Callable[[], Answer]) -> None:
        """Take the next turn for a reply. `answer` may wait until it is known."""
        self._lines.submit(place, partial(self._answer, place, user, answer, self._deadline()))

    @contextmanager
    def take(self, place: Hashable, run: str, *, awaited: bool) -> Iterator[None]:
        """Around the sending of a run's message. Raises `Later` unless it is its turn."""
        with self._lock:
            self._kept.setdefault(place, set()).add(run)
        if self._turn.place is not None:
            if self._turn.place != place or not awaited:
                raise _NotYet
        elif place in self._lines:
            if awaited:
                self._join(place, run)
            raise _NotYet
        try:
            yield
        except Undelivered as error:
            # It is first for the room that a rate limit will soon make.
            if awaited and error.wait and error.wait < LONGEST_WAIT / 2:
                self._turn.limit = error
                self._join(place, run)
            raise
        with self._lock:
            if kept := self._kept.pop(place, set()) - {run}:
                self._kept[place] = kept

    def try_again(self, place: Hashable = None) -> None:
        """Have the scheduler deliver now what was kept for this place, or for any."""
        with self._lock:
            places = list(self._kept) if place is None else [place]
            runs = {run for one in places for run in self._kept.pop(one, ())}
        for run in runs:
            with suppress(NodbotError):
                self._app.engine.listener.recorded(self._app.store.open(run))

    def _join(self, place: Hashable, run: str) -> None:
        with self._lock:
            if (place, run) in self._joined or self._closed.is_set():
                return
            self._joined.add((place, run))
        self._lines.submit(place, partial(self._deliver, place, run, self._deadline()))

    def _answer(self, place: Hashable, user: str, known: Callable[[], Answer], end: float) -> None:
        with speaking(self._app.settings.language):
            answer = known()
            try:
                for step in answer.steps:
                    self._insist(step, end)
            except Undelivered as error:
                log.get().warning(t("platform.no_reply", user=user, error=error))
        if answer.run:
            self._deliver(place, answer.run, end)

    def _deliver(self, place: Hashable, run: str, end: float) -> None:
        def flush() -> None:
            journal, self._turn.limit = self._app.store.open(run), None
            errors = self._app.outbox.flush(journal, self._kind.__eq__)
            if self._turn.limit:
                raise self._turn.limit
            if all(isinstance(error, _NotYet) for error in errors):
                self._app.engine.listener.recorded(journal)

        self._turn.place = place
        try:
            with suppress(NodbotError):  # the scheduler meets it too, and reports it
                if not self._closed.is_set():
                    self._insist(flush, end)
        finally:
            self._turn.place = None
            self._joined.discard((place, run))

    def _insist(self, step: Step, end: float) -> None:
        clock, pause = self._app.engine.clock, FIRST_PAUSE
        while True:
            try:
                step()
                return
            except Undelivered as error:
                due = clock() + (error.wait or pause)
                if isinstance(error, self._hopeless) or due > end or self._closed.is_set():
                    raise
                if error.wait and pause == FIRST_PAUSE:
                    log.get().info(str(error))
            while (left := due - clock()) > 0 and not self._closed.wait(min(left, 1)):
                pass  # a second at a time, since the clock may jump
            pause = min(2 * pause, LONGEST_PAUSE)

    def _deadline(self) -> float:
        return self._app.engine.clock() + LONGEST_WAIT
