"""/mcp on the web server. It takes a token and no cookie, so no page can call it for a person."""

import importlib
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nodbot.app import App
from nodbot.i18n import t
from nodbot_handlers.router import Router
from nodbot_handlers.web import strangers
from nodbot_handlers.web.guard import Door, Rejection, bearer

if TYPE_CHECKING:
    from nodbot_handlers.mcp.sessions import Sessions


def routes(app: App, router: Router) -> list[Route]:
    return [_Door(app, "/mcp", ("GET", "POST", "DELETE"))]


class _Door(Door):
    _sessions: "Sessions | None" = None

    async def respond(self, request: Request) -> Response:
        token = bearer(request)
        await self.screen(request, by_token=bool(token))
        strangers.check_origin(self.bot.settings.web, request.headers)  # of a GET too
        if not token:
            raise Rejection(401, t("web.needs_token"))
        if not (person := await self.holder(request, token)):
            raise Rejection(401, t("web.wrong_token"))
        if self._sessions is None:
            sdk = await self.off_loop(lambda: importlib.import_module(f"{__package__}.sessions"))
            self._sessions = self._sessions or sdk.Sessions(self.bot, request.app.state.stopping)
        return await self._sessions.response(person)
