"""Keeps every run moving, for as long as a server lives.

It sleeps until the next timer. Other processes wake it with news through the store.
The index says what there is to do: news only names the runs that they have moved.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from nodbot import log
from nodbot.errors import NodbotError
from nodbot.people import SCHEDULE, TERMINAL
from nodbot.replay.history import History
from nodbot.runtime.engine import Engine
from nodbot.runtime.outbox import Later, Outbox
from nodbot.runtime.pool import Pool
from nodbot.runtime.setup import Listener
from nodbot.runtime.streaks import recurring
from nodbot.store import Journal
from nodbot.store.disk import Busy
from nodbot.store.journal import Missing, Unreadable

RUNNERS, SENDERS = 32, 4
LONGEST_SLEEP = 30.0  # covers a clock that jumps, and a command that was killed before it woke us
LONGEST_PAUSE = 60.0
HOUSEKEEPING = 3600.0


def log_rest(history: History, began: float) -> None:
    """Say where an advance has left the run, if it has moved since `began`."""
    if next(e["at"] for e in reversed(history.entries) if e["type"] != "sent") < began:
        return
    about, end = {"run": history.id, "workflow": history.workflow}, history.end
    if end.get("failing"):
        log.get().warning("failing", **about, starter=history.starter.id, error=end["error"])
    elif end.get("recovered"):
        log.get().info("recovered", **about, starter=history.starter.id)
    elif history.offer and not end:
        return  # a host may take a thousand steps
    elif not recurring(history) or history.question or (end and not end.get("quiet")):
        log.get().info(history.status, **about)


class Scheduler(Listener):
    def __init__(
        self, engine: Engine, outbox: Outbox, only: Callable[[str], bool] | None = None
    ) -> None:
        """With `only`, it is no server: it looks after those runs, and others cannot wake it."""
        self._engine, self._outbox, self._only = engine, outbox, only
        self._runners, self._senders = Pool(RUNNERS, self._advance), Pool(SENDERS, self._deliver)
        self._news = Pool(1, self._take_news)
        self._resend: dict[str, float] = {}  # run: when to try again
        self._failures: dict[str, int] = {}
        self._troubles: dict[tuple[str, str], set[str]] = {}
        self._undelivered: dict[str, str] = {}
        self._job: Callable[[], float] | None = None
        self._alarm, self._swept = 0.0, -LONGEST_SLEEP
        self._woken = threading.Event()
        self._stop_listening: Callable[[], None] = lambda: None
        self._thread = threading.Thread(target=self._loop, name="scheduler", daemon=True)

    def start(self) -> None:
        """Resume what was interrupted, and from now on drive whatever becomes ready."""
        if not self._only:
            self._stop_listening = self._engine.store.listen(self._heard)
        self._engine.listener = self
        self._thread.start()

    def stop(self, patience: float = 25) -> bool:
        """Let running effects finish. Any other step is safe to repeat at the next start."""
        clean = self._engine.stop(patience)
        self._wake()
        self._thread.join(2)
        self._runners.join(1)
        self._senders.join(2)
        self._stop_listening()
        self._news.join(1)
        return clean

    def ready(self, run: str) -> None:
        self._runners.submit(run)

    def recorded(self, journal: Journal) -> None:
        if any(to.kind != TERMINAL for _, to in journal.history.undelivered()):
            self._senders.submit(journal.history.id)

    def keep_time(self, job: Callable[[], float] | None) -> None:
        self._job = job
        self._wake()

    def undelivered(self) -> dict[str, str]:
        mask = self._engine.setup().masker.text
        return {run: mask(why) for run, why in self._undelivered.copy().items()}

    def _wake(self, by: float | None = 0) -> None:
        if by is not None and by < self._alarm:
            self._woken.set()

    def _heard(self, runs: Sequence[str]) -> None:
        with suppress(RuntimeError):  # no thread is to be had, and the listener must live on
            for run in runs:
                self._news.submit(run)
        self._woken.set()

    def _loop(self) -> None:
        tidied = -HOUSEKEEPING
        while not self._engine.stopping.is_set():
            self._alarm = float("inf")  # whatever is set while we look wakes us again
            alarm = self._engine.clock() + LONGEST_SLEEP
            try:
                alarm = min(alarm, self._look())
                if job := self._job:
                    alarm = min(alarm, job())
                if time.monotonic() - tidied > HOUSEKEEPING:
                    tidied = time.monotonic()
                    threading.Thread(target=self._tidy, daemon=True).start()
            except NodbotError as error:
                self._report("look", "", error)
            except Exception:  # nothing may end this thread while the server looks alive
                log.get().exception("unexpected error")
            self._alarm = alarm
            if not self._engine.stopping.is_set():
                self._woken.wait(max(0, alarm - self._engine.clock()))
            self._woken.clear()

    def _take_news(self, run: str) -> None:
        with suppress(NodbotError):
            journal = self._engine.store.open(run)
            if run not in self._resend:
                self.recorded(journal)
            self._engine.rested(journal.history)

    def _look(self) -> float:
        """Hand out what is due, and give the time when more will be."""
        index, now = self._engine.store.index, self._engine.clock()
        for run in filter(self._only, index.due(now)) if self._only else self._engine.overdue(now):
            self._runners.submit(run)  # again if it is ours: it may have been read before the news
        for run, when in list(self._resend.items()):
            if when <= now:
                self._resend.pop(run, None)
                self._senders.submit(run)
        owing = index.unsent()
        if time.monotonic() - self._swept >= LONGEST_SLEEP:
            self._swept = time.monotonic()
            owing += index.due(0)  # the index may not know what a running run owes
        for run in filter(self._only, owing):
            if run not in self._resend:
                self._senders.submit(run, again=False)
        return min([index.next_timer(now) or float("inf"), *list(self._resend.values())])

    def _advance(self, run: str) -> None:
        engine, began = self._engine, self._engine.clock()
        try:  # with `only`, it hears no news, so it must see each run rest
            history = (
                engine.advance(run, wait=False).history if self._only else engine.set_going(run)
            )
        except Busy:
            return None  # a command is driving it, and wakes us when it is done
        except Missing:
            return None  # it was idle, and has been deleted since it was queued
        except NodbotError as error:
            return self._report("advance", run, error)
        except Exception:
            log.get().exception("unexpected error", run=run)
            return None
        self._troubles.pop(("advance", run), None)
        if history is None:
            return None
        log_rest(history, began)
        if history.conversation.kind == SCHEDULE and recurring(history):
            self._wake()  # it may have held up a tick
        if (
            history.due is not None
            and history.due <= self._engine.clock()
            and not self._engine.stopping.is_set()
        ):
            return self.ready(run)  # its timer passed while it was ours, so nobody else saw it
        return self._wake(history.due)

    def _deliver(self, run: str) -> None:
        pauses, reasons = [], []
        try:
            journal = self._engine.store.open(run)
            for error in self._outbox.flush(journal, lambda kind: kind != TERMINAL):
                self._report("deliver", run, error)
                pauses.append(error.wait)
                reasons.append(str(error))
            if not pauses and journal.history.status != "running":
                journal.reindex()
        except (Missing, Unreadable) as error:
            self._report("deliver", run, error)  # trying again cannot help
        except NodbotError as error:
            self._report("deliver", run, error)
            pauses.append(LONGEST_PAUSE)
            reasons.append(str(error))
        except Exception as error:
            log.get().exception("unexpected error", run=run)
            pauses.append(LONGEST_PAUSE)
            reasons.append(type(error).__name__)
        if not pauses:
            self._failures.pop(run, None)
            self._troubles.pop(("deliver", run), None)
            self._undelivered.pop(run, None)
            return
        self._undelivered[run] = "\n".join(dict.fromkeys(filter(None, reasons)))
        failures = self._failures[run] = self._failures.get(run, 0) + 1
        backoff = min(0.5 * 2 ** min(failures - 1, 10), LONGEST_PAUSE)
        self._resend[run] = when = self._engine.clock() + min(pause or backoff for pause in pauses)
        self._wake(when)
        if failures == 1:
            self._engine.store.tell()  # another server may have the connection that it needs

    def _tidy(self) -> None:
        try:
            self._engine.store.prune(self._engine.setup().settings.retention)
            self._engine.store.memory.prune()
        except NodbotError as error:
            self._report("tidy", "", error)

    def _report(self, job: str, run: str, error: Exception) -> None:
        """Say each trouble once, however often it is met. One with no text is not worth saying."""
        if str(error) not in (said := self._troubles.setdefault((job, run), {""})):
            said.add(str(error))
            (log.get().info if isinstance(error, Later) else log.get().warning)(str(error), run=run)
