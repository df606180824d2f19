"""`nodbot serve` inside the test's own process, with its HTTP server on a free port."""

import re
import textwrap
from contextlib import ExitStack

from nodbot_handlers import platforms, serve
from tests.support import eventually

ANY_PORT = "[web]\nport = 0\n"


def address(process, event="ready"):
    """Where a `serve` in another process listens, once it has logged that."""

    def found():
        ended, log = process.poll() is not None, process.log.read_text()
        match = re.search(rf"event={event} .*address=(\S+)", log)
        assert match or not ended, log
        return match

    return eventually(found)[1]


class Served:
    """`fake` is a platform that calls the bot: it has `settings`, and is given `bot_url`."""

    def __init__(self, site, fake, monkeypatch):
        self.site, self.fake, self.reports = site, fake, []
        self._running = ExitStack()
        monkeypatch.setenv("NODBOT_STATE", str(site.state))
        monkeypatch.setattr(serve, "_serve_http", self._telling(serve._serve_http))

    def _telling(self, start):
        def told(*arguments):
            self.fake.bot_url = start(*arguments)
            return self.fake.bot_url

        return told

    def prepare(self, source="", settings=""):
        self.site.settings(self.fake.settings + ANY_PORT + textwrap.dedent(settings))
        self.site.workflow(source)
        return self._open()

    def _open(self):
        self.app = platforms.make_app(self.site.config, self.reports.append)
        self._running.callback(self.app.store.close)
        return self.app

    def __call__(self, source="", settings=""):
        serve._start(self.prepare(source, settings), self._running)

    def restart(self):
        self.stop()
        serve._start(self._open(), self._running)

    def stop(self):
        self._running.close()

    @property
    def runs(self):
        return list(self.app.store.histories())

    def delivered(self):
        eventually(
            lambda: not any(r.status == "running" or any(r.undelivered()) for r in self.runs)
        )
