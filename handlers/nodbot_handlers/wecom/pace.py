"""Keeps under WeCom's rate limits, over which the app's messages are dropped without a word."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nodbot.i18n import t
from nodbot.runtime.outbox import Later, Undelivered

# Seconds, with some to spare for WeCom's own clock; how many fit; how many are kept for replies.
WINDOWS = ((62.0, 30, 6), (3610.0, 1000, 100))


class Pace:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._sent: dict[str, deque[float]] = {}

    @contextmanager
    def turn(self, chat: str, *, reply: bool = False) -> Iterator[None]:
        """Count one message, unless sending it fails. Raises `Later` if there is no room."""
        with self._lock:
            now, sent = self._clock(), self._sent.setdefault(chat, deque(maxlen=WINDOWS[-1][1]))
            require_room(chat, sent, now, reply=reply)
            sent.append(now)
        try:
            yield
        except Undelivered:
            with self._lock:
                if now in sent:
                    sent.remove(now)
            raise


def require_room(chat: str, sent: Sequence[float], now: float, *, reply: bool) -> None:
    rooms = [(seconds, most - (0 if reply else kept)) for seconds, most, kept in WINDOWS]
    waits = [seconds - max(0, now - sent[-room]) for seconds, room in rooms if len(sent) >= room]
    if (wait := max(waits, default=0)) > 0:
        raise Later(t("wecom.too_fast", chat=chat), wait)
