"""`nodbot serve` inside the test's own process, with its HTTP server on a free port."""

import re
import textwrap
from contextlib import ExitStack
from types import SimpleNamespace

import httpx

from nodbot_handlers import serve, signing_in
from tests.hosting import Host
from tests.support import eventually

ANY_PORT = "[web]\nport = 0\n"
OPERATOR, MEI, LEAD = (f"{name}-0123456789abcdef" for name in ("operator", "mei", "lead"))
PEOPLE = f"""
[people.mei]
token = "{MEI}"
[people.lead]
token = "{LEAD}"
groups = ["leads"]
"""


def address(process, event="ready"):
    """Where a `serve` in another process listens, once it has logged that."""

    def found():
        ended, log = process.poll() is not None, process.log.read_text()
        match = re.search(rf"event={event} .*address=(\S+)", log)
        assert match or not ended, log
        return match

    return eventually(found)[1]


class Served(Host):
    """`fake` is a platform that calls the bot: it has `settings`, and is given `bot_url`."""

    def __init__(self, site, fake, monkeypatch):
        super().__init__(site, fake)
        monkeypatch.setenv("NODBOT_STATE", str(site.state))
        monkeypatch.setattr(serve, "_serve_http", self._telling(serve._serve_http))

    def _telling(self, start):
        def told(*arguments):
            self.url = start(*arguments)
            if getattr(self.fake, "http", True):  # Slack by socket calls nobody
                self.fake.bot_url = self.url
            return self.url

        return told

    def _settings(self):
        return self.fake.settings + ANY_PORT

    def _start(self):
        serve._start(self.app, self._running)


class Web(Served):
    """A served bot with no platform. `extra(app, router)` gives more routes to mount.

    with Web(site, monkeypatch) as web:
        web(source, settings)
        web.client(token).get("/api/runs")
    """

    def __init__(self, site, monkeypatch, extra=None):
        super().__init__(site, SimpleNamespace(settings=""), monkeypatch)
        self._clients = ExitStack()
        if extra:
            mounted = serve._routes
            monkeypatch.setattr(serve, "_routes", lambda a, r, f: extra(a, r) + mounted(a, r, f))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._clients.close()
        self.stop()

    def __call__(self, source="", settings=PEOPLE):
        """`settings` follow `[web]`, so they may begin with more of its keys."""
        super().__call__(source, f'token = "{OPERATOR}"\n' + textwrap.dedent(settings))
        return self

    def edit(self, settings, token=OPERATOR):
        self.site.settings(f'{ANY_PORT}token = "{token}"\n' + textwrap.dedent(settings))

    def client(self, token=OPERATOR):
        """With `None`, a stranger's. It keeps cookies, and follows no redirect."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Its usual TLS context costs more to make than a whole test.
        made = httpx.Client(base_url=self.url, headers=headers, verify=False, timeout=30)
        return self._clients.enter_context(made)

    def browser(self, token=OPERATOR):
        """A client with a session. Its `csrf` is what its forms must send."""
        client = self.client(None)
        assert client.post("/login", data={"token": token}).status_code == 303
        [session] = client.cookies.values()
        client.csrf = signing_in.csrf(session)
        return client

    def link(self, id="login:tester"):
        """A one-time sign-in link for this person."""
        return signing_in.link(self.app, self.app.setup().access.person(id), self.url)
