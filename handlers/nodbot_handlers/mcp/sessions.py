"""The SDK's HTTP transport, inside our own server."""

import asyncio

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from nodbot.app import App
from nodbot.people import Person
from nodbot_handlers.mcp import protocol
from nodbot_handlers.mcp.desk import Caller, Desk
from nodbot_handlers.mcp.stdio import LARGEST

_CALLER = "nodbot.caller"


class Sessions:
    """They last until the server is `stopping`."""

    def __init__(self, app: App, stopping: asyncio.Event) -> None:
        self._manager = StreamableHTTPSessionManager(
            protocol.server(Desk(app), _caller), max_request_body_size=LARGEST
        )
        self._ready = asyncio.Event()
        self._task = asyncio.create_task(self._keep(stopping))

    async def _keep(self, stopping: asyncio.Event) -> None:
        async with self._manager.run():
            self._ready.set()
            await stopping.wait()

    async def response(self, person: Person) -> Response:
        await self._ready.wait()
        return _Passed(self._manager, person)


def _caller(ctx: protocol.Context) -> Caller:
    assert ctx.request is not None
    caller: Caller = ctx.request.scope[_CALLER]
    return caller


class _Passed(Response):
    def __init__(self, manager: StreamableHTTPSessionManager, person: Person) -> None:
        super().__init__()
        self._manager, self._person = manager, person

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # With a user, the SDK keeps a session, and so its dialogues, to whoever opened it.
        user = AuthenticatedUser(AccessToken(token="", client_id=self._person.id, scopes=[]))
        # Commands are spelt for chat: `nodbot` on the host's machine would not reach this bot.
        known = {"user": user, _CALLER: Caller(self._person, prefix="")}

        async def closing(message: Message) -> None:
            if message.get("status") == 413:  # or the rest of the body is read, and may never end
                message["headers"] = [*message["headers"], (b"connection", b"close")]
            await send(message)

        await self._manager.handle_request({**scope, **known}, receive, closing)
