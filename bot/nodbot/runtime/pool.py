"""Threads that exist only while there is work, and never keep the process from ending."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from nodbot import log

T = TypeVar("T", bound=Hashable)


class Pool(Generic[T]):
    """Does one job for each item, in order, and never twice at once for the same item."""

    def __init__(self, size: int, job: Callable[[T], None]) -> None:
        self._size, self._job = size, job
        self._changed = threading.Condition()
        self._queue: deque[T] = deque()
        self._again: dict[T, bool] = {}  # queued or running: whether to do it once more
        self._threads = 0

    def submit(self, item: T, *, again: bool = True) -> bool:
        """Whether it begins at once. With `again`, a job that has begun is done once more."""
        with self._changed:
            if item in self._again:
                self._again[item] |= again
                return False
            if self._threads < self._size:  # first, since the system may refuse a thread
                threading.Thread(target=self._work, daemon=True).start()
                self._threads += 1
            self._again[item] = False
            self._queue.append(item)
            return len(self._again) <= self._size

    def join(self, patience: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._threads, patience)

    def _work(self) -> None:
        while (item := self._next()) is not None:
            try:
                self._job(item)
            except BaseException:
                log.get().exception("unexpected error", item=item)
            with self._changed:
                if self._again[item]:
                    self._queue.append(item)
                else:
                    del self._again[item]

    def _next(self) -> T | None:
        with self._changed:
            if self._queue:
                self._again[self._queue[0]] = False
                return self._queue.popleft()
            self._threads -= 1
            self._changed.notify_all()
            return None
