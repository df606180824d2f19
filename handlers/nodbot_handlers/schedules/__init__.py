"""Starts runs at set times."""

from nodbot.app import App
from nodbot_handlers.requests import Reply, Request


def command(app: App, request: Request, rest: list[str]) -> Reply:
    raise NotImplementedError
