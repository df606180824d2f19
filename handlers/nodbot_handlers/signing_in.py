"""Sign-in links and sessions for the web pages."""

from nodbot.app import App
from nodbot_handlers.requests import Reply, Request


def command(app: App, request: Request, rest: list[str]) -> Reply:
    raise NotImplementedError
