"""The team's server with a fake Slack, and a laptop, each with its own settings and state."""

import json
import os
import ssl
import textwrap
from contextlib import ExitStack, closing, contextmanager

import pytest

from nodbot.network import Network
from nodbot_handlers import platforms, serve
from nodbot_handlers.cli.output import Options
from nodbot_handlers.cli.terminal import Terminal
from tests.fakes.slack import KAI, LEAD, MEI, OPS_CHANNEL, FakeSlack
from tests.support import Done, Site, eventually

MEI_TOKEN, KAI_TOKEN, OPERATOR_TOKEN = (f"{who}-0123456789abcdef" for who in ("mei", "kai", "op"))
TEAM = f"""
[people.mei]
slack = "{MEI}"
token = "{MEI_TOKEN}"
[people.lead]
slack = "{LEAD}"
groups = ["leads"]
[people.kai]
slack = "{KAI}"
token = "{KAI_TOKEN}"
groups = ["leads"]
[channels.ops]
kind = "slack"
id = "{OPS_CHANNEL}"
"""


class Server:
    """`nodbot serve` in this process. It keeps its port when it starts again."""

    def __init__(self, site, slack):
        self.site, self.slack, self.port, self._running = site, slack, 0, ExitStack()
        self.settings()

    def settings(self, more=""):
        web = f'[web]\nport = {self.port}\ntoken = "{OPERATOR_TOKEN}"\n'
        self.site.settings(f'state = "state"\n{self.slack.settings}{web}{TEAM}{more}')

    def start(self):
        self.app = platforms.make_app(self.site.config, print)
        self._running.callback(self.app.store.close)
        serve._start(self.app, self._running)
        self.port = int(self.url.rpartition(":")[2])
        self.site.config.write_text(
            self.site.config.read_text().replace("port = 0", f"port = {self.port}")
        )

    def stop(self):
        self._running.close()

    @property
    def runs(self):
        return list(self.app.store.histories())

    def at_rest(self):
        eventually(
            lambda: not any(r.status == "running" or any(r.undelivered()) for r in self.runs)
        )
        return self.runs


class Laptop:
    """Calling it carries out a command as `nodbot` does, with no terminal."""

    def __init__(self, site, capsys):
        self.site, self._capsys = site, capsys

    def settings(self, url, token=MEI_TOKEN, more=""):
        self.site.settings(f'state = "state"\n[server]\nurl = "{url}"\ntoken = "{token}"\n{more}')

    def flow(self, *body, head=""):
        lines = textwrap.indent("\n".join(body), "    ")
        self.site.workflow(
            f"from typing import *\n{textwrap.dedent(head)}\n"
            f"@workflow\ndef go(ctx: Context):\n{lines}\n"
        )

    def __call__(self, name, *rest):
        """The result has the `run` as --json prints it, where there is one."""
        self._capsys.readouterr()
        path = self.site.root / "stdout"
        with path.open("w") as stdout:
            terminal = Terminal(Options(True, self.site.config, stdout.fileno()), [])
            with closing(terminal.app.store):
                if name in ("answer", "approve"):
                    code = terminal.answer(rest[0], rest[1] if rest[1:] else True, "")
                elif name == "cancel":
                    code = terminal.cancel(*rest)
                else:
                    code = terminal.command(name, [os.fspath(word) for word in rest])
        done = Done(code, "", self._capsys.readouterr().err)
        done.run = json.loads(path.read_text() or "null")
        return done

    def ask(self, *body, head="", to="me"):
        """Start `go`, which must come to wait, and give the run's id."""
        self.flow(*body, head=head)
        done = self("run", "go", "--to", to)
        assert done.code == 3, done.text
        return done.run["id"]

    @contextmanager
    def serving(self):
        app = platforms.make_app(self.site.config, print)
        with closing(app.store), ExitStack() as running:
            serve._start(app, running)
            yield app

    def journal(self, run):
        [path] = self.site.state.rglob(f"{run}.json")
        return path.read_text()


@pytest.fixture
def slack():
    with FakeSlack(http=True) as fake:
        yield fake


@pytest.fixture
def server(tmp_path, slack, monkeypatch):
    # Loading the system's authorities costs more than a whole test.
    monkeypatch.setattr(Network, "tls", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    made, listen = Server(Site(tmp_path / "server"), slack), serve._serve_http

    def telling(app, *arguments):
        app.address = listen(app, *arguments)
        made.url = slack.bot_url = made.app.address
        return app.address

    monkeypatch.setattr(serve, "_serve_http", telling)
    made.start()
    yield made
    made.stop()


@pytest.fixture
def laptop(site, server, capsys):
    made = Laptop(site, capsys)
    made.settings(server.url)
    return made
