"""The AI robot, over a WebSocket that the bot opens, so it needs no public address.

WeCom gives each robot one connection, and a new one evicts the old. So only one `serve` connects,
and it notes in the store how that is going, for `doctor`.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from nodbot.app import App
from nodbot.errors import ServiceError, StoreError
from nodbot.i18n import t
from nodbot.network import Network
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Later, Undelivered
from nodbot.runtime.posts import clock_time
from nodbot_handlers.wecom.robot import frames
from nodbot_handlers.wecom.robot.calls import Robot

if TYPE_CHECKING:
    from nodbot_handlers.wecom.inbox import Inbox

_NOTE = "nodbot:wecom:connection"


def transport(app: App) -> Robot:
    def unconnected(command: str, body: Json, id: str) -> Json:
        try:
            _check(app)
        except ServiceError as error:  # the running server cannot send it either
            raise Undelivered(str(error)) from None
        held = app.store.held("bot", "wecom")
        raise Later(t("cluster.robot_elsewhere") if held else t("wecom.needs_serve"))

    return Robot(unconnected)


def checks(app: App) -> list[tuple[str, Callable[[], str]]]:
    return [("wecom.robot", partial(_check, app))]


def connect(app: App, inbox: Inbox) -> Callable[[], None]:
    from nodbot_handlers.wecom.robot.connection import Connection

    robot, network = inbox.channel.transports["robot"], Network(app.settings.network)
    assert isinstance(robot, Robot) and app.settings.wecom and app.settings.wecom.robot
    settings = app.settings.wecom.robot

    def heard(frame: Json) -> None:
        if event := frames.event(frame, robot, network):
            inbox.take(event)

    def note(trouble: str) -> None:
        app.note("wecom.robot", trouble)
        with suppress(StoreError):
            app.store.memory.set(_NOTE, {"trouble": trouble, "at": app.engine.clock()})

    def changed(trouble: str) -> None:
        note(trouble)
        if not trouble:
            inbox.channel.turns.try_again()

    def begin() -> Callable[[], None]:
        connection = Connection(settings, network, heard, changed)
        robot.request = connection.request
        with ExitStack() as stack:
            note(connection.trouble)
            stack.callback(connection.close)
            connection.open()
            return stack.pop_all().close

    stack = ExitStack()
    stack.callback(app.store.lead("wecom", begin))
    stack.callback(inbox.finish)  # while replies can still go out
    return stack.close


def _check(app: App) -> str:
    if not app.store.held("bot", "wecom"):
        return t("wecom.unchecked")
    note = app.store.memory.get(_NOTE) or {"trouble": t("wecom.connecting"), "at": 0}
    if note["trouble"]:
        raise ServiceError(note["trouble"])
    return t("wecom.connected_since", time=clock_time(note["at"], app.settings.timezone))
