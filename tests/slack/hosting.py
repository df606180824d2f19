"""What `nodbot serve` wires together, inside the test's own process."""

import textwrap
from contextlib import ExitStack
from functools import cache

from nodbot.runtime.scheduler import Scheduler
from nodbot_handlers import platforms
from nodbot_handlers import slack as platform
from nodbot_handlers.router import Router
from tests.fakes.slack import KAI, LEAD, MEI, OPS_CHANNEL
from tests.support import eventually

PEOPLE = f"""
[people.mei]
slack = "{MEI}"
[people.lead]
slack = "{LEAD}"
groups = ["leads"]
[people.kai]
slack = "{KAI}"
groups = ["leads"]
[channels.ops]
kind = "slack"
id = "{OPS_CHANNEL}"
"""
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


class Bot:
    def __init__(self, site, slack):
        self.site, self.slack, self.reports = site, slack, []
        self._running = ExitStack()

    def prepare(self, source="", settings=PEOPLE):
        self.site.settings(self.slack.settings + textwrap.dedent(settings))
        self.site.workflow(source)
        self.app = platforms.make_app(self.site.config, self.reports.append)
        self._running.callback(self.app.store.close)
        return self.app

    def __call__(self, source="", settings=PEOPLE):
        app = self.prepare(source, settings)
        app.setup()
        scheduler = Scheduler(app.engine, app.outbox)
        scheduler.start()
        self._running.callback(scheduler.stop)
        self.finish = cache(platform.connect(app, Router(app)))  # waits for all that was taken
        self._running.callback(self.finish)

    def delivered(self):
        """Wait until no run has anything left to do or to send, and its receipts are on disk."""
        eventually(
            lambda: not any(r.status == "running" or any(r.undelivered()) for r in self.runs)
        )

    def stop(self):
        self._running.close()

    @property
    def runs(self):
        return list(self.app.store.histories())
