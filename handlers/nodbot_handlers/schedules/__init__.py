"""Starts runs at set times."""

from nodbot_handlers.schedules.looking import Listed, listing
from nodbot_handlers.schedules.orders import command
from nodbot_handlers.schedules.ticker import Ticker

__all__ = ["Listed", "Ticker", "command", "listing"]
