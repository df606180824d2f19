"""A server without threads: the real app and ticker, on a clock that the test moves."""

import textwrap
from datetime import datetime

from nodbot.app import App
from nodbot.cards import card_text
from nodbot.people import Conversation
from nodbot.runtime.outbox import Progress
from nodbot.runtime.setup import Listener
from nodbot_handlers import schedules
from nodbot_handlers.router import Request, Router

FLOWS = """
from tests import world

@workflow
def greet(name: str = "all", times: int = 1, *, loud: bool = False):
    yield from Say(f"Hello {name}" * times + "!" * loud)

def look(ctx):
    ctx.save("page", "x" * 1000)
    if world.troubles["poll"]:
        raise world.troubles["poll"].pop(0)

@workflow
def poll(ctx: Context):
    yield from Call(look, ctx)

@workflow
def nap(length: str):
    yield from Say("Napping")
    yield from Sleep(length)

@workflow
def ask():
    return f"Told {(yield from AskUser('Go on?'))}"
"""
TEAM = """
timezone = "UTC"
[channels.team]
kind = "wecom-webhook"
url = "http://127.0.0.1/cgi-bin/webhook/send?key=never-called-team"
[channels.ops]
kind = "wecom-webhook"
url = "http://127.0.0.1/cgi-bin/webhook/send?key=never-called-ops"
[people.ann]
slack = "U1"
[people.bo]
slack = "U2"
[access]
greet = ["ann"]
"""


def at(text):
    """Monday 1 March 2027 in UTC, for a time alone."""
    return datetime.fromisoformat(f"{'' if '-' in text else '2027-03-01 '}{text}Z").timestamp()


class Killed(BaseException):
    pass


class Host(Listener):
    def __init__(self, site):
        self.site, self.now, self.posts, self.app = site, at("08:00"), [], None
        site.workflow(FLOWS)

    def configure(self, toml):
        self.site.settings('state = "state"\n' + TEAM + textwrap.dedent(toml))
        if self.app is None:
            self.restart()

    def schedule(self, run, rule, more=""):
        self.configure(f'[schedules.job]\nrun = "{run}"\n{rule}\nto = "team"\n{more}')

    def restart(self):
        self.close()
        self.app = App(self.site.config, {"wecom-webhook": lambda app: self}, print)
        self.app.engine.clock, self.app.engine.listener = lambda: self.now, self
        self.app.store._clock = self.app.engine.clock  # for pruning
        self.ticker = schedules.Ticker(self.app)

    def close(self):
        if self.app:
            self.app.store.close()

    def wake(self, time=None):
        """Do all that is due at this time, and give the time of the next tick."""
        self.now = at(time) if isinstance(time, str) else time or self.now
        index = self.app.store.index
        while True:
            following = self.ticker.tick()
            if not (due := index.due(self.now) + index.unsent()):
                return following
            for run in due:
                self.app.outbox.flush(
                    self.app.engine.advance(run), lambda kind: kind == "wecom-webhook"
                )

    def live_until(self, time):
        while (following := self.wake()) <= at(time):
            self.now = following
        self.wake(time)

    def type(self, text, by="U1", key=None):
        person = self.app.setup().access.person(f"slack:{by}")
        return Router(self.app).handle(Request(person, Conversation("slack", "C1"), key), text)

    def send(self, post, to, receipt, anchor):
        if receipt is None:
            self.posts.append(
                (to.id, post.question.text if post.question else card_text(post.card))
            )
        return Progress({"id": to.id}, True)

    @property
    def titles(self):
        return [text.partition("\n")[0] for _, text in self.posts]

    @property
    def runs(self):
        return list(self.app.store.histories())[::-1]

    @property
    def ticks(self):
        return [run.start["schedule"]["tick"] for run in self.runs if not run.start["parent"]]

    @property
    def listed(self):
        return schedules.listing(self.app, self.app.setup().access.operator())
