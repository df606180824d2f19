"""Tells open pages that something has changed. They then fetch themselves again.

It looks at the store, not at this process, so it also sees what a command or another server did.
"""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import lru_cache
from weakref import WeakKeyDictionary

from starlette.responses import Response, StreamingResponse

from nodbot.app import App
from nodbot.errors import NodbotError
from nodbot.people import Person
from nodbot.replay.history import Json
from nodbot_handlers.web.pages.transcript import Transcript, conversation
from nodbot_handlers.web.visits import Visit

LOOK_EVERY, READ_EVERY, HEARTBEAT = 0.3, 5.0, 15.0
_PROCESS = secrets.token_hex(4)  # an index counts its versions anew in each
_LOOKED: WeakKeyDictionary[App, tuple[float, str]] = WeakKeyDictionary()


def pulse(app: App, person: Person) -> Json:
    """The versions of the `runs` and of their `chat`, and the number in their `inbox`."""
    runs = _runs(app)
    return {
        "runs": runs,
        "chat": Transcript(app, conversation(app, person)).read()["version"],
        "inbox": _count(app, person, runs, time.monotonic() // 60),
    }


def _runs(app: App) -> str:
    return f"{_PROCESS}.{id(app.setup())}.{app.store.index.version()}"


async def _runs_lately(app: App) -> str:
    """One look serves every stream."""
    when, version = _LOOKED.get(app, (0.0, ""))
    if (now := time.monotonic()) - when > LOOK_EVERY / 2:
        _LOOKED[app] = now, version
        version = await asyncio.to_thread(_runs, app)
        _LOOKED[app] = now, version
    return version


@lru_cache(256)
def _count(app: App, person: Person, version: str, minute: float) -> int:
    """The minute is for a Slack group, whose members change without our knowing."""
    return sum(number for _, number, mine in app.engine.audiences(person) if mine)


def stream(app: App, visit: Visit) -> Response:
    async def events() -> AsyncIterator[str]:
        last: Json = None
        seen, when, read = ("", 0), 0.0, 0.0
        while True:
            with suppress(NodbotError):  # a store in trouble is for the pages to report
                now, signs = last, (await _runs_lately(app), Transcript.changes)
                # Another process may write to a chat and leave no such sign.
                if signs != seen or time.monotonic() - read > READ_EVERY:
                    now = await asyncio.to_thread(pulse, app, visit.person)
                    seen, read = signs, time.monotonic()
                if now != last or time.monotonic() - when > HEARTBEAT:
                    last, when = now, time.monotonic()
                    yield f"retry: 1000\ndata: {json.dumps(now)}\n\n"
            await asyncio.sleep(LOOK_EVERY)

    return StreamingResponse(events(), media_type="text/event-stream")
