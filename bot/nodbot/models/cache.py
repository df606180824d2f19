"""Replies to prompts that were asked before. With a fixed number of places, it stays small."""

import hashlib
import json
from contextlib import suppress
from typing import TYPE_CHECKING

from nodbot.errors import StoreError

if TYPE_CHECKING:
    from collections.abc import Callable

    from nodbot.store.memory import Memory

SHELVES, EACH, LARGEST = 256, 8, 2**15
LIFETIME = 7 * 86400


class Cache:
    """`sample` tells apart a run's steps that send the same request. If `fresh`, it only stores."""

    def __init__(
        self, memory: "Memory", clock: "Callable[[], float]", sample: object, *, fresh: bool
    ) -> None:
        self._memory, self._clock, self._sample, self._fresh = memory, clock, sample, fresh

    def get(self, request: object) -> str | None:
        shelf, key = self._place(request)
        with suppress(StoreError):
            for known, until, text in [] if self._fresh else self._memory.get(shelf, []):
                if known == key and until > self._clock():
                    return str(text)
        return None

    def put(self, request: object, text: str) -> None:
        shelf, key = self._place(request)
        new = [[key, self._clock() + LIFETIME, text]] if len(json.dumps(text)) <= LARGEST else []
        with suppress(StoreError):  # the answer has been paid for, and must not be lost to this
            self._memory.update(
                shelf, lambda old: [*new, *(r for r in old or () if r[0] != key)][:EACH], LIFETIME
            )

    def _place(self, request: object) -> tuple[str, str]:
        key = hashlib.sha256(json.dumps([self._sample, request], default=str).encode()).hexdigest()
        return f"nodbot:replies:{int(key, 16) % SHELVES}", key
