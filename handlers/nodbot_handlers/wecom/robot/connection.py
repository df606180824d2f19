"""Keeps the robot subscribed, and matches each acknowledgement to its request.

One thread connects, reads and reconnects, and never waits for anything else. It gives up for good
only when the secret is refused or another process has taken the robot.
"""

import contextvars
import json
import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

import httpx
from websockets.exceptions import ConnectionClosed, InvalidProxy, ProxyError, WebSocketException
from websockets.sync.client import ClientConnection, connect

from nodbot import log
from nodbot.errors import NodbotError, SettingsError
from nodbot.i18n import t
from nodbot.nesting import from_json
from nodbot.network import Network, shown
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Later, Undelivered
from nodbot.settings.platforms import RobotSettings

PING, UNANSWERED = 30.0, 2
ACK_WITHIN, PONG_WITHIN, FIRST_LOOK = 10.0, 10.0, 2.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
BAD_SECRET, NOT_SUBSCRIBED = 853000, 846609
_QUIET = logging.Logger("wecom", logging.CRITICAL)  # the library's own would quote whole frames


class _Evicted(NodbotError):
    pass


class Connection:
    def __init__(
        self,
        settings: RobotSettings,
        network: Network,
        heard: Callable[[Json], None],
        changed: Callable[[str], None],
    ) -> None:
        """`heard` gets each pushed frame, and `changed` each trouble, or "". Neither may wait."""
        self._settings, self._network = settings, network
        self._heard, self._changed = heard, changed
        self.trouble = t("wecom.connecting")
        self._socket: ClientConnection | None = None  # only while subscribed
        self._acks: dict[str, Future[Json]] = {}
        self._free = threading.Condition()
        self._stop, self._tried = threading.Event(), threading.Event()
        self._fatal: NodbotError | None = None

    def open(self) -> None:
        """Waits a moment for the first attempt, so that wrong settings stop `serve` at once."""
        _beside(self._keep)
        self._tried.wait(FIRST_LOOK)
        if isinstance(self._fatal, SettingsError):
            raise self._fatal

    def close(self) -> None:
        self._stop.set()
        if current := self._socket:
            _beside(current.close).join(1)
            _cut(current)

    def request(self, command: str, body: Json, id: str = "") -> Json:
        """Gives the acknowledgement, or {} if the frame arrived and none came."""
        id, ack = id or _new_id(command), Future[Json]()
        with self._free:  # an acknowledgement names only the req_id, so they take turns
            self._free.wait_for(lambda: id not in self._acks)
            if (current := self._socket) is None:
                raise Later(self.trouble)
            self._acks[id] = ack
        try:
            _send(current, command, id, body)
            with suppress(TimeoutError):
                return self._acknowledged(ack, PONG_WITHIN if command == "ping" else ACK_WITHIN)
            if command == "ping":
                _cut(current)
                raise Undelivered(t("wecom.no_ack"))
            # Frames arrive in order. If a later one is answered, sending again would post twice.
            self.request("ping", None)
            return self._acknowledged(ack, 0) if ack.done() else {}
        finally:
            with self._free:
                del self._acks[id]
                self._free.notify_all()

    def _acknowledged(self, ack: Future[Json], seconds: float) -> Json:
        if (frame := ack.result(seconds)) is None:
            raise Later(self.trouble)
        return frame

    def _keep(self) -> None:
        pause = FIRST_PAUSE
        while not self._stop.is_set():
            began = time.monotonic()
            try:
                self._attend()
            except (SettingsError, _Evicted) as error:
                self._fatal = error
                self._down(str(error))
                return
            except Exception as error:  # whatever it is, giving up would leave the bot deaf
                if self._socket and time.monotonic() - began > LONGEST_PAUSE:
                    pause = FIRST_PAUSE
                self._down(t("wecom.will_retry", error=self._explain(error)))
            self._stop.wait(pause)
            pause = min(pause * 2, LONGEST_PAUSE)
        self._down(t("wecom.needs_serve"))

    def _attend(self) -> None:
        url, tls = self._settings.url, self._network.tls
        proxy = self._network.proxy_for(url)
        if proxy and not proxy.startswith(("http://", "https://")):
            raise SettingsError(
                t("network.bad_proxy", proxy=shown(proxy), host=httpx.URL(url).host)
            )
        with connect(
            url,
            ssl=tls if url.startswith("wss:") else None,
            proxy=proxy,
            proxy_ssl=tls if proxy and proxy.startswith("https:") else None,
            ping_interval=None,  # the gateway answers WebSocket's own pings with a malformed frame
            close_timeout=1,
            logger=_QUIET,
        ) as current:
            try:
                self._subscribe(current)
                self._read(current)
            finally:
                _cut(current)  # or closing would wait for a send that is stuck

    def _subscribe(self, current: ClientConnection) -> None:
        if self._stop.is_set():
            raise ConnectionAbortedError
        id, secret = _new_id("aibot_subscribe"), self._settings.secret.get_secret_value()
        _send(current, "aibot_subscribe", id, {"bot_id": self._settings.bot_id, "secret": secret})
        while "errcode" not in (ack := self._dispatch(current.recv(ACK_WITHIN))):
            pass
        if (code := ack["errcode"]) == BAD_SECRET:
            raise SettingsError(t("wecom.bad_secret", code=code))
        if code:
            raise Undelivered(t("wecom.rejected", command="aibot_subscribe", code=code))
        self._socket, self.trouble = current, ""
        log.get().info(t("wecom.connected"))
        self._changed("")
        self._tried.set()

    def _read(self, current: ClientConnection) -> None:
        due, unanswered = time.monotonic() + PING, 0
        while not self._stop.is_set():
            with suppress(TimeoutError):
                frame = self._dispatch(current.recv(max(0, due - time.monotonic())))
                unanswered = 0 if frame.get("errcode") == 0 else unanswered
            if time.monotonic() >= due:
                if unanswered == UNANSWERED:
                    raise Undelivered(t("wecom.no_ack"))
                due, unanswered = time.monotonic() + PING, unanswered + 1
                _beside(lambda: _send(current, "ping", _new_id("ping"), None))

    def _dispatch(self, text: str | bytes) -> Json:
        try:
            frame = from_json(text)
            if frame.get("errcode") == NOT_SUBSCRIBED:
                raise Undelivered(t("wecom.unsubscribed"))
            if "cmd" not in frame:
                if (ack := self._acks.get(frame["headers"]["req_id"])) and not ack.done():
                    ack.set_result(frame)
            elif (frame["body"].get("event") or {}).get("eventtype") == "disconnected_event":
                raise _Evicted(t("wecom.evicted"))
            else:
                self._heard(frame)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            # Neither the frame nor the error's text: they may hold a file's address and key.
            log.get().warning(t("wecom.odd_frame", kind=type(error).__name__))
            return {}
        return frame

    def _down(self, trouble: str) -> None:
        with self._free:
            self._socket, before, self.trouble = None, self.trouble, trouble
            for ack in self._acks.values():
                if not ack.done():
                    ack.set_result(None)
        if trouble != before and not self._stop.is_set():
            (log.get().error if self._fatal else log.get().warning)(trouble)
            self._changed(trouble)
        self._tried.set()

    def _explain(self, error: Exception) -> str:
        if isinstance(error, Undelivered):
            return str(error)
        if isinstance(error, ConnectionClosed):
            return t("wecom.lost")
        if isinstance(error, ProxyError | InvalidProxy):
            status = getattr(getattr(error, "response", None), "status_code", type(error).__name__)
            error = httpx.ProxyError(str(status))  # its own text may hold the proxy's login
        return self._network.explain(error, self._settings.url, "[wecom.robot] url")


def _new_id(command: str) -> str:
    return f"{command}_{secrets.token_hex(8)}"


def _send(current: ClientConnection, command: str, id: str, body: Json) -> None:
    """A send that fails ends the connection, and the reader tells whoever is waiting."""
    frame = {"cmd": command, "headers": {"req_id": id}} | ({"body": body} if body else {})
    try:
        current.send(json.dumps(frame, ensure_ascii=False))
    except (WebSocketException, OSError):
        _cut(current)


def _cut(current: ClientConnection) -> None:
    with suppress(OSError):
        socket.socket.shutdown(current.socket, socket.SHUT_RDWR)


def _beside(work: Callable[[], None]) -> threading.Thread:
    """In the caller's language."""
    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    thread.start()
    return thread
