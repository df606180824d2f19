"""WeCom sends a file as a message of its own, so it waits here, in memory, for its command."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot_handlers.router import Upload

MINUTES = 5
ROOM = 200 * 2**20  # for everyone's together


class _File(NamedTuple):
    user: str
    name: str
    content: bytes
    until: float


class Held:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._files: list[_File] = []

    def add(self, user: str, upload: Upload) -> str:
        """Gives its name. It replaces the person's earlier file of that name."""
        new = _File(user, upload.name, b"".join(upload.fetch()), self._clock() + MINUTES * 60)
        with self._lock:
            others = [file for file in self._fresh() if file[:2] != new[:2]]
            if sum(len(file.content) for file in (*others, new)) > ROOM:
                raise Refused(t("wecom.no_room", minutes=MINUTES))
            self._files = [*others, new]
        return new.name

    def get(self, user: str) -> list[Upload]:
        with self._lock:
            self._files = self._fresh()
            return [in_memory(f.name, f.content) for f in self._files if f.user == user]

    def drop(self, user: str) -> None:
        with self._lock:
            self._files = [file for file in self._files if file.user != user]

    def _fresh(self) -> list[_File]:
        return [file for file in self._files if file.until > self._clock()]


def in_memory(name: str, content: bytes) -> Upload:
    return Upload(name, lambda: [content])
