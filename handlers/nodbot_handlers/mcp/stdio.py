"""`nodbot mcp`: one host on standard input and output, whose person is the operator."""

import asyncio
import io
import os
import sys
from concurrent.futures import wait
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from nodbot.app import App
from nodbot.errors import StoreError, UsageError
from nodbot.i18n import t
from nodbot.people import MCP, unrestricted
from nodbot.runtime.execution import in_thread
from nodbot.runtime.scheduler import Scheduler
from nodbot_handlers import serve
from nodbot_handlers.cli.output import Options
from nodbot_handlers.mcp.desk import Caller, Desk

LARGEST = 4 * 2**20  # of one message, over HTTP too


class _Lines(io.TextIOWrapper):
    """They end at one that is too long: which request it was cannot be known without reading it."""

    overrun = False

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(LARGEST + 1)
        self.overrun = len(line) > LARGEST and not line.endswith("\n")
        return "" if self.overrun else line


def run(options: Options) -> int:
    """Call it from the main thread, and end the process when it returns."""
    if os.isatty(0):
        options.complain(t("mcp.for_hosts"))
    wire = _take_wire(options)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        app = serve.begin(options.config, stack)
        desk, cwd = Desk(app), Path.cwd()
        stack.callback(serve.finish, app, drive(app))
        if app.settings.server:
            from nodbot_handlers import laptop

            stack.callback(laptop.start(app))
        caller = Caller(app.setup().access.operator(), cwd, options.prefix)
        serving = in_thread(lambda: asyncio.run(_serve(desk, caller, *wire)))
        while not wait([serving], 1).done:  # a signal does not end a longer wait on every system
            pass
        serving.result()
    serve.exit_soon()
    return 0


def drive(app: App) -> Scheduler:
    """Keep the operator's MCP runs moving, those of earlier processes too, and no others."""

    @cache
    def began_here(run: str) -> bool:
        history = app.store.open(run).history
        starter = history.starter  # the reviews that `watch` starts are nobody's
        return history.conversation.kind == MCP and unrestricted(starter)

    def ours(run: str) -> bool:
        with suppress(StoreError):
            return began_here(run)
        return False

    scheduler = Scheduler(app.engine, app.outbox, only=ours)
    app.engine.watchers.append(lambda history: app.store.tell([history.id]))
    scheduler.start()
    return scheduler


def _take_wire(options: Options) -> tuple[int, int]:
    """For good, and before any workflow is loaded: no program that one starts can reach it."""
    wire = os.dup(0), options.stdout if options.json else os.dup(1)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    return wire


async def _serve(desk: Desk, caller: Caller, source: int, sink: int) -> None:
    import anyio
    from mcp.server.stdio import stdio_server

    from nodbot_handlers.mcp import protocol

    server = protocol.server(desk, lambda ctx: caller)
    reader = _Lines(os.fdopen(source, "rb"), encoding="utf-8", errors="replace")
    writer = os.fdopen(sink, "w", encoding="utf-8", errors="replace", newline="\n")
    try:
        async with stdio_server(anyio.wrap_file(reader), anyio.wrap_file(writer)) as (read, write):
            await server.run(read, write, server.create_initialization_options())
    except* BrokenPipeError:
        pass  # the host has gone
    if reader.overrun:
        raise UsageError(t("limits.large_message", limit=LARGEST >> 20))
