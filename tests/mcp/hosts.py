"""The official Python client, driven from plain tests. It is imported only when one is opened."""

import re
import sys
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial

from nodbot_handlers import platforms
from nodbot_handlers.mcp import stdio
from nodbot_handlers.mcp.desk import Caller, Desk

REVISIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}
SUM_TO_87 = 3025  # without 5, 14, 19, 23, 28, 32, 37, 41, 46, 50, 55, 64, 69, 73, 78, 82 and 87


class Said(dict):
    """A reply's fields, with its `text` and `is_error`."""

    __getattr__ = dict.get


class Host:
    """`dialogues` are the forms that its person was shown."""

    def __init__(self, portal, client, dialogues):
        self._portal, self.client, self.dialogues = portal, client, dialogues

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self.client.list_tools).tools}

    def __call__(self, name, /, **arguments):
        return said(self._portal.call(self.client.call_tool, name, arguments))

    def once(self, name, arguments, **more):
        """One round of the 2026 revision."""
        call = partial(self.client.session.call_tool, allow_input_required=True, **more)
        return self._portal.call(call, name, arguments)

    def go(self, reply, value):
        return self("continue_run", run_id=reply.run_id, step=reply.step, input=value)

    def fail(self, reply, error):
        return self("continue_run", run_id=reply.run_id, step=reply.step, error=error)

    def status(self, reply):
        return self("run_status", run_id=reply.run_id)


def said(result):
    [block] = result.content
    return Said(result.structured_content, text=block.text, is_error=result.is_error)


@contextmanager
def connected(target, mode="auto", person=None):
    """`person` gets each form, and gives its content, "decline" or "cancel". It may block."""
    import anyio
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, types

    dialogues = []

    async def ask(context, form):
        dialogues.append(form)
        answer = await anyio.to_thread.run_sync(person, form, abandon_on_cancel=True)
        if isinstance(answer, str):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content=answer)

    client = Client(target, mode=mode, elicitation_callback=person and ask)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        assert client.protocol_version == REVISIONS[mode]
        yield Host(portal, client, dialogues)


@asynccontextmanager
async def over_http(url, token):
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(headers=headers, verify=False, timeout=60) as http,
        streamable_http_client(f"{url}/mcp", http_client=http) as streams,
    ):
        yield streams


def process(site, cwd=None):
    """`nodbot mcp` as a host starts it. Its id is left in the file `pid`."""
    from mcp import StdioServerParameters

    note = f"open({str(site.root / 'pid')!r}, 'w').write(str(__import__('os').getpid()))"
    main = f"{note}; from nodbot_handlers.cli import main; main()"
    return StdioServerParameters(
        command=sys.executable, args=["-c", main, "mcp"], env=site.env, cwd=cwd or site.root
    )


class InMemory:
    """What `nodbot mcp` does, without its process."""

    def __init__(self, site, monkeypatch):
        monkeypatch.setenv("NODBOT_STATE", str(site.state))
        self.site, self._running = site, ExitStack()

    def __call__(self, source=None, mode="auto", person=None, cwd=None):
        from nodbot_handlers.mcp import protocol

        if source:
            self.site.workflow(source)
        self.app = app = platforms.make_app(self.site.config, print)
        self._running.callback(app.store.close)
        self._running.callback(stdio.drive(app).stop)
        caller = Caller(app.setup().access.operator(), cwd or self.site.root)
        server = protocol.server(Desk(app), lambda ctx: caller)
        return self._running.enter_context(connected(server, mode, person))

    def history(self, reply):
        return self.app.store.open(reply.run_id).history

    def stop(self):
        self._running.close()


def judged(task):
    """What a model should say to a task of `digit-sum`."""
    return sum(map(int, re.search(r"\d+", task)[0])) % 5 == 0
