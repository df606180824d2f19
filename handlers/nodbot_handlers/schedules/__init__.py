"""Starts runs at set times."""

from collections.abc import Callable

from nodbot.app import App
from nodbot_handlers.schedules.looking import Listed, listing
from nodbot_handlers.schedules.orders import command
from nodbot_handlers.schedules.ticker import Ticker

__all__ = ["Listed", "Ticker", "command", "listing", "start"]


def start(app: App) -> Callable[[], None]:
    """Have the server's scheduler, which must be running, keep the ticks. Gives what stops that."""
    host = app.engine.listener
    host.keep_time(Ticker(app).tick)
    return lambda: host.keep_time(None)
