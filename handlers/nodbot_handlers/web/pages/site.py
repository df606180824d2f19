"""Which address shows which page."""

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from nodbot.app import App
from nodbot.bundled import DATA
from nodbot_handlers.router import Router


def routes(app: App, router: Router) -> list[BaseRoute]:
    return [Mount("/static", StaticFiles(directory=DATA / "web" / "static"))]
