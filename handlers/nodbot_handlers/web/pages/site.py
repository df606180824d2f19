"""Which address shows which page. A form posts to the page that it is on, and gets that back."""

from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from nodbot.app import App
from nodbot_handlers.router import Router
from nodbot_handlers.web.guard import Guarded, Visit
from nodbot_handlers.web.pages import (
    acting,
    cards,
    chat,
    downloads,
    inbox,
    live,
    overview,
    quality,
    rendering,
    runs,
    timeline,
)
from nodbot_handlers.web.pages.looking import Look, Page

_PAGES = {
    "/chat": chat.show,
    "/inbox": inbox.show,
    "/runs": runs.show,
    "/runs/{run}": timeline.show,
    "/runs/{run}/message": downloads.message,
    "/overview": overview.show,
    "/quality": quality.show,
}
_DOWNLOADS = {
    "/runs/{run}/message/{part:int}": downloads.attachment,
    "/runs/{run}/values/{entry:int}": downloads.value,
}


def routes(app: App, router: Router) -> list[BaseRoute]:
    return [
        Guarded(app, "/", partial(_home, app)),
        Guarded(app, "/events", partial(live.stream, app)),
        *(
            Guarded(app, path, partial(_page, app, router, show), ("GET", "POST"))
            for path, show in _PAGES.items()
        ),
        *(Guarded(app, path, partial(_download, app, give)) for path, give in _DOWNLOADS.items()),
        *(Route(f"/static/{name}", _static) for name in rendering.STATIC),
    ]


def _home(app: App, visit: Visit) -> Response:
    return RedirectResponse(
        "/inbox" if live.pulse(app, visit.person)["inbox"] else "/chat#end", 303
    )


def _page(app: App, router: Router, show: Callable[[Look], Page], visit: Visit) -> Response:
    look = Look(app, visit)
    if visit.method == "POST" and (show is not chat.show or "question" in visit.form):
        look.reply = acting.act(look, router)
    elif visit.method == "POST":
        if not (reply := acting.chat(look, router)):
            return RedirectResponse(look.address(text="") + "#end", 303)
        look.reply = reply
    pulse = live.pulse(app, visit.person)  # first, so that no change falls between the two
    template, values = show(look)
    notice = look.reply.card and cards.fitted(look.reply.card, look.masker, cards.SMALL).card
    shared = {"pulse": pulse, "notice": notice, "reply": look.reply, "refresh": look.address()}
    return rendering.render(app, visit, template, **shared | values)


def _download(app: App, give: Callable[[Look], Response], visit: Visit) -> Response:
    return give(Look(app, visit))


async def _static(request: Request) -> Response:
    """A page names each with a digest of its content."""
    name = request.scope["path"].rpartition("/")[2]
    headers = {
        "Cache-Control": "max-age=31536000, immutable" if request.query_params else "no-cache"
    }
    return Response(rendering.static(name), headers=headers, media_type=rendering.STATIC[name])
