"""`nodbot serve`: keeps runs moving, and listens to chat and the web, until it is told to stop."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from nodbot import log
from nodbot.app import App
from nodbot.errors import StoreError
from nodbot.i18n import speaking, t
from nodbot.masking import mask_shapes
from nodbot.runtime.execution import in_thread
from nodbot.runtime.scheduler import Scheduler
from nodbot_handlers import holding, platforms, schedules, signing_in
from nodbot_handlers.router import Router

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

ECHO = 1.0  # make and some supervisors pass on a signal that has reached us already


def serve(config: Path | None) -> int:
    """Call it from the main thread, and end the process when it returns."""
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        app = begin(config, stack)
        stack.enter_context(speaking(app.settings.language))
        _start(app, stack)
        while True:
            time.sleep(1)  # a signal does not end a longer sleep on every system
    exit_soon()
    return 0


def begin(config: Path | None, stack: ExitStack) -> App:
    """For a process that stays: it has a log, and a signal raises `KeyboardInterrupt`."""
    _share_one_heap()
    _stop_on_signals(stack)
    log.configure(mask_shapes)
    app = platforms.make_app(config, lambda text: log.get().warning(text))
    log.configure(lambda text: app.masker.text(text))
    return app


def _share_one_heap() -> None:
    """glibc gives each thread a heap, and what one run has freed there is of no use to the next."""
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError, OSError):  # musl, or a static build
            import ctypes

            ctypes.CDLL(None).mallopt(-8, 1)  # M_ARENA_MAX


def exit_soon() -> None:
    """Python would wait for a pool of threads that a slow Call has made for itself."""
    last_resort = threading.Timer(2, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


def _start(app: App, stack: ExitStack) -> None:
    """The stack stops it all in reverse: first no more requests, then no more steps."""
    stack.enter_context(app.store.serving())
    with suppress(StoreError):  # on a full disk, the rest may still be of use
        signing_in.make_token(app)
    for warning in signing_in.warnings(app):
        log.get().warning(warning)
    workflows = ", ".join(workflow.name for workflow in app.setup().workflows.commands())
    scheduler, router = Scheduler(app.engine, app.outbox), Router(app)
    scheduler.start()
    stack.callback(finish, app, scheduler)
    ticker = schedules.Ticker(app)
    scheduler.keep_time(lambda: min(holding.sweep(app), ticker.tick()))
    stack.callback(scheduler.keep_time, None)
    if app.settings.server:
        from nodbot_handlers import laptop

        stack.callback(laptop.start(app))
    found = platforms.configured(app)
    connections = stack.enter_context(ExitStack())
    address = _serve_http(app, router, found.values(), stack)
    _welcome(app, app.settings.web.url or address)
    _connect(app, router, found.values(), connections)
    if not found:
        log.get().info(t("serve.no_platform", path=app.config))
    about = {"platforms": ", ".join(found), "address": address, "workflows": workflows}
    log.get().info("ready", **about, state=app.store.describe())


def _serve_http(app: App, router: Router, found: Iterable[ModuleType], stack: ExitStack) -> str:
    from nodbot_handlers.web import guard
    from nodbot_handlers.web.server import Server

    settings = app.settings.web
    server = Server(
        settings, _routes(app, router, found), guard.unrouted(app), called=_is_called(app)
    )
    stack.callback(server.stop)
    if settings.port not in (0, server.port):
        log.get().warning(t("web.other_port", usual=settings.port, port=server.port))
    with suppress(StoreError):
        signing_in.listening(app, server.address)
    # `ready` waits for every platform.
    log.get().info("listening", address=server.address, host=settings.host)
    return server.address


def _is_called(app: App) -> bool:
    """Whether a platform or a forge has been given this server's address."""
    slack, wecom, forges = app.settings.slack, app.settings.wecom, app.settings.forges.values()
    return bool(
        (slack and not slack.app_token)
        or (wecom and wecom.app)
        or any(forge.webhook_secret for forge in forges)
    )


def _routes(app: App, router: Router, found: Iterable[ModuleType]) -> "list[BaseRoute]":
    from nodbot_handlers.mcp import route as mcp
    from nodbot_handlers.web import api, forges, login, metrics, relay
    from nodbot_handlers.web.pages import site

    parts = [*found, login, api, mcp, metrics, relay, forges, site]
    return [route for p in parts if hasattr(p, "routes") for route in p.routes(app, router)]


def _welcome(app: App, address: str) -> None:
    """Anything but a terminal may be a log, which must not have a sign-in link."""
    text = t("serve.open", address=address)
    with suppress(StoreError):
        if sys.stdout.isatty():
            link = signing_in.link(app, app.setup().access.operator(), address)
            text = t("serve.open_link", link=link, minutes=signing_in.LINK_LASTS // 60)
    print(text, flush=True)


def _connect(app: App, router: Router, found: Iterable[ModuleType], stack: ExitStack) -> None:
    """Side by side, so that those that are up serve while we wait for one that is down."""
    waiting = {in_thread(partial(p.connect, app, router)) for p in found if hasattr(p, "connect")}
    for attempt in waiting:
        stack.callback(attempt.add_done_callback, _disconnect)
    while waiting:
        done, waiting = wait(waiting, 1, FIRST_EXCEPTION)
        for attempt in done:
            attempt.result()


def _disconnect(attempt: Future[Callable[[], None]]) -> None:
    if attempt.exception() is None:
        attempt.result()()


def let_effects_finish(app: App) -> None:
    if not app.engine.stop(ECHO):
        log.get().info(t("serve.finishing"))
        while not app.engine.stop(1):
            pass


def finish(app: App, scheduler: Scheduler) -> None:
    let_effects_finish(app)
    scheduler.stop()
    log.get().info("stopped")


def _stop_on_signals(stack: ExitStack) -> None:
    first: float | None = None

    def stop(*_: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            raise KeyboardInterrupt
        if time.monotonic() - first >= ECHO:
            os._exit(1)  # as safe as a kill: the next start finds out what became of the effect

    # On Windows, a service manager can send only Ctrl-C or Ctrl-Break.
    for number in (signal.SIGINT, getattr(signal, "SIGBREAK", signal.SIGTERM)):
        stack.callback(signal.signal, number, signal.signal(number, stop))
