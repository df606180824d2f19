import ssl
import textwrap
import time
from types import SimpleNamespace

import pytest
import trustme

from nodbot.errors import NodbotError
from nodbot.people import TERMINAL, Conversation
from nodbot_handlers import notify, platforms
from nodbot_handlers.router import Request, Router
from tests.fakes.webhook import FakeReceiver

PEOPLE = """
[people.mei]
wecom = "MeiLi"
groups = ["leads"]
[people.kai]
slack = "U0KAI"
groups = ["leads"]
"""


class Bot:
    """Runs a workflow as the operator, and delivers only to the notification channels."""

    def __init__(self, site):
        self.site, self.reports, self.skipped, self.app = site, [], 0, None

    def configure(self, settings):
        self.site.settings(settings + PEOPLE)
        if self.app is None:
            self.restart()
        self.app.setup()

    def restart(self):
        if self.app:
            self.app.store.close()
        self.app = platforms.make_app(self.site.config, self.reports.append)
        self.app.engine.clock = lambda: time.time() + self.skipped

    def run(self, *body):
        """Start a workflow with these lines. Like `type`, it gives the troubles in delivering."""
        head = "from typing import Literal\n@workflow\ndef go(ctx: Context):\n"
        self.site.workflow(head + textwrap.indent("\n".join(body), "    ") + "\n")
        return self.type("go")

    def say(self, message):
        return self.run(f"yield from Say({message}, to='team')")

    def type(self, line, id="login:tester"):
        request = Request(self.app.setup().access.person(id), Conversation(TERMINAL))
        reply = Router(self.app).handle(request, line)
        assert reply.outcome == "ok", reply
        self.id = reply.run
        return self.later(0)

    def later(self, seconds):
        self.skipped += seconds
        journal = self.app.engine.advance(self.id)
        self.history = journal.history
        assert self.history.status != "failed", self.history.end
        return self.app.outbox.flush(journal, lambda kind: platforms.KINDS.get(kind) == "notify")

    @property
    def question(self):
        return list(self.history.questions)[-1]

    def file(self, name, content):
        """The source of a `File` with this content."""
        path = self.site.root / f"file-{len(list(self.site.root.iterdir()))}"
        path.write_bytes(content)
        return f"File({name!r}, {str(path)!r})"

    def check(self):
        [(name, check)] = notify.checks(self.app)
        try:
            return f"{name} is fine: {check()}"
        except NodbotError as error:
            return f"{name} has a problem: {error}"


@pytest.fixture
def bot(site, monkeypatch, stranger):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    # Loading the world's authorities is slow, and none of them signs for a fake.
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: None)
    monkeypatch.setattr("certifi.where", lambda: stranger)
    made = Bot(site)
    yield made
    if made.app:
        made.app.store.close()


@pytest.fixture(scope="session")
def stranger():
    with trustme.CA().cert_pem.tempfile() as path:
        yield path


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    ca, path = trustme.CA(), tmp_path_factory.mktemp("ca") / "ca.pem"
    ca.cert_pem.write_to_path(path)

    def context(name="127.0.0.1"):
        made = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        ca.issue_cert(name).configure_cert(made)
        return made

    return SimpleNamespace(context=context, trust=f"[network]\nca_file = '{path}'\n")


@pytest.fixture
def receiver(bot):
    with FakeReceiver() as fake:
        bot.configure(fake.settings)
        yield fake


@pytest.fixture
def png():
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))
