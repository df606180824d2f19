"""Keeps under WeCom's rate limits, over which the app's messages are dropped without a word."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nodbot.i18n import t
from nodbot.runtime.outbox import Later, Undelivered

# Seconds, with some to spare for WeCom's own clock; how many fit; how many chatter must leave.
WINDOWS = ((62.0, 30, 6), (3610.0, 1000, 100))


class Pace:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._sent: dict[str, deque[float]] = {}

    def require_spare_room(self, chat: str) -> None:
        with self._lock:
            require_room(chat, self._sent.get(chat, ()), self._clock(), spare=True)

    @contextmanager
    def turn(self, chat: str) -> Iterator[None]:
        """Count one message, unless sending it fails. Raises `Later` if there is no room."""
        with self._lock:
            now, sent = self._clock(), self._sent.setdefault(chat, deque(maxlen=WINDOWS[-1][1]))
            require_room(chat, sent, now)
            sent.append(now)
        try:
            yield
        except Undelivered:
            with self._lock:
                if now in sent:
                    sent.remove(now)
            raise


def require_room(chat: str, sent: Sequence[float], now: float, *, spare: bool = False) -> None:
    rooms = [(seconds, most - kept * spare) for seconds, most, kept in WINDOWS]
    waits = [seconds - max(0, now - sent[-room]) for seconds, room in rooms if len(sent) >= room]
    if (wait := max(waits, default=0)) > 0:
        raise Later(t("wecom.too_fast", chat=chat), wait)
