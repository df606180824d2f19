"""What `nodbot serve` wires together for the robot, inside the test's own process."""

import textwrap
from contextlib import ExitStack
from functools import partial

from nodbot.i18n import speaking
from nodbot.runtime.scheduler import Scheduler
from nodbot_handlers import platforms
from nodbot_handlers import wecom as platform
from nodbot_handlers.router import Router
from tests.fakes.wecom_robot import KAI, LEAD, MEI, OPS
from tests.support import eventually

PEOPLE = f"""
[people.mei]
wecom = "{MEI}"
[people.lead]
wecom = "{LEAD}"
groups = ["leads"]
[people.kai]
wecom = "{KAI}"
groups = ["leads"]
[channels.ops]
kind = "wecom"
id = "{OPS}"
"""


class Bot:
    def __init__(self, site, wecom):
        self.site, self.wecom, self.reports = site, wecom, []
        self._running = ExitStack()

    def prepare(self, source="", settings=PEOPLE, language="en"):
        head = f'language = "{language}"\n{self.wecom.settings}'
        self.site.settings(head + textwrap.dedent(settings))
        self.site.workflow(source)
        self.app = platforms.make_app(self.site.config, self.reports.append)
        self._running.callback(self.app.store.close)
        return self.app

    def __call__(self, source="", settings=PEOPLE, language="en"):
        app = self.prepare(source, settings, language)
        app.setup()
        self._earlier = len(self.wecom.sent)
        scheduler = Scheduler(app.engine, app.outbox)
        scheduler.start()
        self._running.callback(scheduler.stop)
        with speaking(language):
            self._running.callback(platform.connect(app, Router(app)))

    def delivered(self):
        """Wait until all that people did has been answered, and no run has more to do or send."""
        channel = self.app.channel("wecom")
        for sent in self.wecom.sent[self._earlier :]:
            key = ("robot", sent.body["msgid"])
            assert eventually(partial(channel.inbox._seen.get, key)).wait(30)
        eventually(lambda: not channel._in_hand)
        eventually(
            lambda: not any(r.status == "running" or any(r.undelivered()) for r in self.runs)
        )

    def stop(self):
        self._running.close()

    @property
    def runs(self):
        return list(self.app.store.histories())

    @property
    def question(self):
        return eventually(lambda: [run.question.id for run in self.runs if run.question])[0]
