"""Signing in and out. Fetching a link changes nothing, since chat apps fetch links to preview."""

import re
from functools import partial

from starlette.requests import Request, cookie_parser
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from nodbot import log
from nodbot.app import App
from nodbot.i18n import t
from nodbot.people import Person
from nodbot_handlers import signing_in
from nodbot_handlers.router import Router
from nodbot_handlers.web import hooks
from nodbot_handlers.web.guard import Door, Guarded, Visit, cookie_name
from nodbot_handlers.web.pages.rendering import render
from nodbot_handlers.web.visits import form_of

# Browsers read "//" and "/\" as the start of another site, and drop tabs and line ends first.
_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f]{0,2000}")


def routes(app: App, router: Router) -> list[Route]:
    return [
        _Login(app, "/login", ("GET", "POST")),
        Guarded(app, "/logout", partial(_sign_out, app), ("POST",)),
    ]


class _Login(Door):
    async def respond(self, request: Request) -> Response:
        await self.screen(request)
        posted = request.method == "POST"
        given = form_of(await hooks.read(request)) if posted else request.query_params
        code, back = given.get("code", ""), given.get("next", "")
        back = back if _OWN_PATH.fullmatch(back) else "/"
        if not posted:
            return await self.off_loop(partial(self._page, back, code))
        if code:
            person = await self.off_loop(partial(signing_in.redeem, self.bot, code))
        else:
            person = await self.holder(request, given.get("token", "").strip())
        if person:
            return await self.off_loop(partial(self._sign_in, request, person, back))
        problem = t("web.dead_link") if code else t("web.wrong_token")
        response = await self.off_loop(partial(self._page, back, problem=problem))
        response.status_code = 401
        return response

    def _page(self, back: str, code: str = "", problem: str = "") -> Response:
        if not (person := signing_in.invited(self.bot, code)) and code:
            problem = t("web.dead_link")
        return render(
            self.bot, None, "login.html", invited=person, code=code, next=back, problem=problem
        )

    def _sign_in(self, request: Request, person: Person, back: str) -> Response:
        app, name = self.bot, cookie_name(self.bot)
        signing_in.end(app, request.cookies.get(name, ""))
        seen_as = request.headers.get("origin") or app.settings.web.url or ""
        response = RedirectResponse(back, 303)
        response.set_cookie(
            name,
            signing_in.begin(app, person),
            max_age=signing_in.SESSION_LASTS,
            secure=seen_as.lower().startswith("https:"),
            httponly=True,
            samesite="lax",
        )
        log.get().info("signed in", person=person.id)
        return response


def _sign_out(app: App, visit: Visit) -> Response:
    name = cookie_name(app)
    signing_in.end(app, cookie_parser(visit.headers.get("cookie", "")).get(name, ""))
    response = RedirectResponse("/login", 303)
    response.delete_cookie(name)
    return response
