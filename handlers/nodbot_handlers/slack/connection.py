"""Keeps one Socket Mode connection open, for Bolt's websocket-client adapter.

The SDK's client still queues, dispatches and acknowledges. How it connects is replaced, because it
cannot be given a certificate authority, never notices a socket that has gone silent, retries
without a pause, and closes the old socket before the new one is open.
"""

import logging
import queue
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import slack_bolt
import websocket
from slack_bolt.adapter.socket_mode.websocket_client import SocketModeHandler
from slack_sdk.socket_mode.websocket_client import SocketModeClient

from nodbot import log
from nodbot.errors import SettingsError
from nodbot.i18n import t
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers.slack.api import OPEN_SOCKET, Api, Rejected

T = TypeVar("T")
PING, PONG_WITHIN = 10.0, 8.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
SOCKET = "slack socket"  # `health` shows it with the API, as one connection
ACKERS = 128  # in a burst, this many share one write of the backlog


def patiently(
    attempt: Callable[[], T], stop: threading.Event, fatal: tuple[type[Exception], ...] = ()
) -> T | None:
    """Try until it works, or give None once `stop` is set. Each trouble is logged once."""
    pause, said = FIRST_PAUSE, ""
    while not stop.is_set():
        try:
            return attempt()
        except fatal:
            raise
        except Exception as error:  # whatever it is, giving up would leave the bot deaf
            if said != (said := str(error)):
                log.get().warning(t("slack.will_retry", error=error))
            stop.wait((isinstance(error, Undelivered) and error.wait) or pause)
            pause = min(pause * 2, LONGEST_PAUSE)
    return None


class Client(SocketModeClient):
    def __init__(self, api: Api, bolt: slack_bolt.App, several: bool) -> None:
        assert api.settings.app_token is not None
        token = api.settings.app_token.get_secret_value()
        super().__init__(token, bolt.logger, bolt.client, False, concurrency=ACKERS)
        self.current_session_runner.shutdown()  # type: ignore[no-untyped-call]
        self._api, self._stop, self._renew = api, threading.Event(), threading.Event()
        self._should_be_alone = not several
        self.message_listeners.append(self._greeted)
        websocket.setdefaulttimeout(20)  # it takes no time limit for one connection
        logging.getLogger("websocket").setLevel(logging.CRITICAL)  # it repeats what we report

    def connect(self) -> None:
        """Wait for the first socket, and from then on replace each one that ends."""
        patiently(self._open, self._stop, (Rejected, SettingsError))
        threading.Thread(target=self._keep, name="slack", daemon=True).start()

    def connect_to_new_endpoint(self, force: bool = False) -> None:
        """The SDK calls this when Slack says that it is about to close the socket."""
        self._renew.set()

    def send_message(self, message: str) -> None:
        """An acknowledgement whose socket has gone is nothing to log a traceback for."""
        with suppress(OSError, websocket.WebSocketException):
            super().send_message(message)

    def close(self) -> None:
        """What has been dispatched is acknowledged before the socket closes."""
        self._stop.set()
        self._renew.set()
        self.closed = True
        self.message_queue.put(None)
        self.message_processor.shutdown()  # type: ignore[no-untyped-call]
        self.message_workers.shutdown()
        if self.current_session:
            self.current_session.close(timeout=0.1)

    def _greeted(self, _: object, message: dict[str, Any], raw: str | None) -> None:
        # Later on, the count includes our own last socket.
        if message.get("type") == "hello" and self._should_be_alone:
            self._should_be_alone = False
            if message.get("num_connections", 1) > 1:
                log.get().warning(t("slack.shared_app"))

    def _keep(self) -> None:
        pause = 0.0
        while not self._stop.is_set():
            opened = time.monotonic()
            self._renew.wait()
            if time.monotonic() - opened > LONGEST_PAUSE:
                pause = 0
            self._stop.wait(pause)  # grows only while each socket ends as soon as it is open
            pause = min(pause * 2 or FIRST_PAUSE, LONGEST_PAUSE)
            if patiently(self._open, self._stop):
                log.get().info(t("slack.reconnected"))

    def _open(self) -> bool:
        url = self._api.call(OPEN_SOCKET)["url"]
        outcome: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()
        old, leftovers = self.current_session, ExitStack()

        def opened(session: Any) -> None:
            leftovers.callback(session.sock.shutdown)  # the library forgets to, after a close frame
            self._renew.clear()
            self.current_session = session
            self._api.note(SOCKET, "")
            outcome.put(None)

        def run(options: dict[str, Any]) -> None:
            try:
                session.run_forever(ping_interval=PING, ping_timeout=PONG_WITHIN, **options)
            finally:
                outcome.put(ConnectionAbortedError())
                if session is self.current_session:
                    self._api.note(SOCKET, t("web.socket_closed"))
                    self._renew.set()
                leftovers.close()

        session = websocket.WebSocketApp(
            url,
            on_open=opened,
            on_message=lambda _, message: self.enqueue_message(message),
            on_error=lambda _, error: outcome.put(error),
        )
        threading.Thread(target=run, args=(self._route(url),), daemon=True).start()
        if error := outcome.get():
            trouble = self._api.unreachable(url, error)
            self._api.note(SOCKET, str(trouble))
            raise trouble
        if leaving := old and old.sock:
            with suppress(OSError, websocket.WebSocketException):
                leaving.send_close()  # unlike `close`, it still reads what is on its way
        if self._stop.is_set():
            session.close(timeout=0.1)
        return True

    def _route(self, url: str) -> dict[str, Any]:
        """Unless it is given both a proxy and exceptions, the library asks the environment."""
        address = self._api.network.proxy_for(url)
        proxy = urlsplit(address or "http://unused.invalid")
        if proxy.scheme != "http":
            raise SettingsError(t("slack.bad_proxy"))
        login = proxy.username and (unquote(proxy.username), unquote(proxy.password or ""))
        return {
            "sslopt": {"context": self._api.network.tls},
            "proxy_type": "http",
            "http_proxy_host": proxy.hostname,
            "http_proxy_port": proxy.port or 80,
            "http_proxy_auth": login,
            "http_no_proxy": ["unused.invalid" if address else "*"],
        }


class Connection(SocketModeHandler):
    def __init__(self, api: Api, bolt: slack_bolt.App, several: bool = False) -> None:
        """With `several` servers, it is usual for the app to have other connections."""
        self.app, self.client = bolt, Client(api, bolt, several)
        self.client.socket_mode_request_listeners.append(self.handle)  # type: ignore[arg-type]
