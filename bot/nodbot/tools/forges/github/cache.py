"""Replies kept by their ETag. GitHub is asked each time, but "not modified" spends no quota."""

import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping

from nodbot.nesting import from_json
from nodbot.tools.forges.api import Query, Reply

_OVERHEAD = 2000  # about what an entry's key and headers take


class Cache:
    """It holds `room` bytes, and forgets first what was used longest ago."""

    def __init__(self, room: int) -> None:
        self._room, self._lock = room, threading.Lock()
        self._replies: OrderedDict[Hashable, Reply] = OrderedDict()

    def ask(
        self, place: Hashable, query: Query, send: Callable[[Mapping[str, str]], Reply]
    ) -> Reply:
        key = place, tuple(query.items())
        with self._lock:
            kept = self._replies.get(key)
        reply = send({"If-None-Match": kept.headers["etag"]} if kept else {})
        if kept and reply.status == 304:
            self._keep(key, kept)
            return kept._replace(body=zlib.decompress(kept.body))
        if reply.status == 200 and "etag" in reply.headers and not _may_grow_unseen(reply, query):
            self._keep(key, reply._replace(body=zlib.compress(reply.body, 1)))
        return reply

    def _keep(self, key: Hashable, reply: Reply) -> None:
        with self._lock:
            if old := self._replies.pop(key, None):
                self._room += len(old.body) + _OVERHEAD
            self._replies[key] = reply
            self._room -= len(reply.body) + _OVERHEAD
            while self._room < 0:
                self._room += len(self._replies.popitem(last=False)[1].body) + _OVERHEAD


def _may_grow_unseen(reply: Reply, query: Query) -> bool:
    """A full last page keeps its ETag when another page comes to follow it."""
    if "per_page" not in query or 'rel="next"' in reply.headers.get("link", ""):
        return False
    found = from_json(reply.body)
    return isinstance(found, list) and len(found) >= int(query["per_page"])
