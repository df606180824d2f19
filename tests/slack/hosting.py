"""A bot on the fake Slack, inside the test's own process, and small workflows for it."""

import textwrap

from nodbot_handlers import slack
from tests.fakes.slack import KAI, LEAD, MEI, OPS_CHANNEL
from tests.hosting import Host, people

PEOPLE = people("slack", MEI, LEAD, KAI, OPS_CHANNEL)
SHIP = """
@workflow(open=True)
def ship(what: str = "it"):
    yes = yield from AskUser(f"Ship {what}?")
    return f"Shipped {what}" if yes else "Kept"
"""
ECHO = """
@workflow(open=True)
def echo(text: str):
    yield from Say(f"Echo: {text}")
"""


def flow(*body):
    """The source of an open workflow named `go`, from its lines."""
    head = "from typing import Literal\n@workflow(open=True)\ndef go(ctx: Context):\n"
    return head + textwrap.indent("\n".join(body), "    ") + "\n"


class Bot(Host):
    platform, people = slack, PEOPLE
