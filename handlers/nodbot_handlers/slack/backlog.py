"""Requests that Slack was told of before they were carried out. They outlive a kill.

They are all one value in the store's memory. Those that arrive during a write share the next one,
so a burst costs a few dozen. One that has been carried out may stay listed for a while, and be
taken up again after a kill: the router knows it by its key. Among several servers, each holds a
lock under the name that it lists its requests by, so the others can tell when it has died.
"""

import html
import os
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

from nodbot.app import App
from nodbot.errors import NodbotError
from nodbot.masking import map_texts
from nodbot.replay.history import Json
from nodbot.runtime.pool import Pool
from nodbot_handlers.slack.incoming import Origin

KEY = "nodbot:slack:backlog"
GIVE_WAY = 3.0


@dataclass(frozen=True, eq=False)
class Job:
    """`given` is what its kind needs of the payload. `at` is set on one from before a restart."""

    kind: str
    origin: Origin
    given: Json
    at: float | None = None

    @property
    def typed(self) -> bool:
        return self.kind in ("command", "message")


class Backlog:
    def __init__(self, app: App) -> None:
        self._app, self._lock = app, threading.Lock()
        self._ids: dict[Job, str] = {}  # those that are listed, and not yet carried out
        self._new: dict[str, Json] = {}
        self._done: set[str] = set()
        self._written: Future[bool] = Future()
        self._writer: Pool[str] = Pool(1, self._write)
        self._name, self._alive = os.urandom(6).hex(), ExitStack()
        if app.store.spans_machines:
            self._alive.enter_context(app.store.lock(self._name, "slack", shared=True))

    def left(self) -> list[Job]:
        """Take over what a process that is gone had not finished, oldest first."""
        store, taken = self._app.store, dict[str, Json]()

        def is_gone(name: str) -> bool:
            return name != self._name and not (store.spans_machines and store.held(name, "slack"))

        def take(listed: Json) -> Json:
            taken.clear()
            taken.update({id: one for id, one in (listed or {}).items() if one["by"] in gone})
            return (listed or {}) | {id: one | {"by": self._name} for id, one in taken.items()}

        if gone := set(filter(is_gone, {one["by"] for one in store.memory.get(KEY, {}).values()})):
            store.memory.update(KEY, take)
        found = {
            Job(one["kind"], Origin(**one["origin"]), one["given"], one["at"]): id
            for id, one in taken.items()
        }
        with self._lock:
            self._ids |= found
        return sorted(found, key=lambda job: job.at or 0)

    def keep(self, job: Job) -> bool:
        """Whether it is now on disk. One that holds a secret never is, nor one past the room."""
        # The address for replies is a secret, and a file's may hold one. Both can be done without.
        files = [{"id": file["id"], "file_access": "check_file_info"} for file in job.origin.files]
        origin = asdict(replace(job.origin, files=(), response_url="")) | {"files": files}
        typed = map_texts(job.given, html.unescape)
        if self._app.masker.shown(typed) != typed:
            return False
        stored = {"kind": job.kind, "origin": origin, "given": job.given, "by": self._name}
        with self._lock:
            id = self._ids[job] = os.urandom(6).hex()
            self._new[id], written = stored | {"at": self._app.engine.clock()}, self._written
        self._writer.submit(KEY)
        return written.result()

    def drop(self, job: Job) -> None:
        with self._lock:
            if (id := self._ids.pop(job, None)) is None:
                return
            self._done.add(id)
            if self._ids:  # the last one writes for them all
                return
        self._writer.submit(KEY)

    def give_way(self) -> None:
        """Wait out a burst: work that began now would slow the writes that Slack is waiting for."""
        self._writer.join(GIVE_WAY)

    def finish(self) -> None:
        if self._done:
            self._writer.submit(KEY)
        self._writer.join(10)
        self._alive.close()

    def _write(self, key: str) -> None:
        with self._lock:
            new, done, written = self._new, set(self._done), self._written
            self._new, self._written = {}, Future()

        def changed(listed: Json) -> Json:
            return {id: one for id, one in ((listed or {}) | new).items() if id not in done}

        try:
            self._app.store.memory.update(key, changed)
            with self._lock:
                self._done -= done
            written.set_result(True)
        except NodbotError:  # a full disk, or too many; whoever waits is told
            pass
        finally:
            if not written.done():
                written.set_result(False)
