"""What `nodbot serve` wires together, inside the test's own process."""

import textwrap
from contextlib import ExitStack
from functools import cache

from nodbot.i18n import speaking
from nodbot.runtime.scheduler import Scheduler
from nodbot_handlers import platforms
from nodbot_handlers.router import Router
from tests.support import eventually


def people(platform, mei, lead, kai, ops):
    """Settings for the people and the channel of a platform's fake."""
    return f"""
[people.mei]
{platform} = "{mei}"
[people.lead]
{platform} = "{lead}"
groups = ["leads"]
[people.kai]
{platform} = "{kai}"
groups = ["leads"]
[channels.ops]
kind = "{platform}"
id = "{ops}"
"""


class Host:
    """Call it with a workflow's source and any settings, which follow those of the `fake`."""

    people = ""

    def __init__(self, site, fake):
        self.site, self.fake, self.reports = site, fake, []
        self._running = ExitStack()

    def prepare(self, source="", settings=None, language=None):
        """The app alone, with nothing running."""
        head = f'language = "{language}"\n' if language else ""
        own = textwrap.dedent(self.people if settings is None else settings)
        self.site.settings(head + self._settings() + own)
        self.site.workflow(source)
        return self._open()

    def __call__(self, *args, **kwargs):
        self.prepare(*args, **kwargs)
        self._start()

    def restart(self):
        self.stop()
        self._open()
        self._start()

    def stop(self):
        self._running.close()

    def delivered(self):
        """Wait until no run has anything left to do or to send, and its receipts are on disk."""
        eventually(
            lambda: not any(r.status == "running" or any(r.undelivered()) for r in self.runs)
        )

    @property
    def runs(self):
        return list(self.app.store.histories())

    @property
    def question(self):
        return eventually(lambda: [run.question.id for run in self.runs if run.question])[0]

    def _settings(self):
        return self.fake.settings

    def _open(self):
        self.app = platforms.make_app(self.site.config, self.reports.append)
        self._running.callback(self.app.store.close)
        return self.app

    def _start(self):
        """Only the scheduler and the `platform`. `finish` waits for all that it has taken."""
        self.app.setup()
        scheduler = Scheduler(self.app.engine, self.app.outbox)
        scheduler.start()
        self._running.callback(scheduler.stop)
        with speaking(self.app.settings.language):
            self.finish = cache(self.platform.connect(self.app, Router(self.app)))
        self._running.callback(self.finish)
