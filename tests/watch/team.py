"""A forge, a model and a server without threads, all on one clock."""

import re
import textwrap
from contextlib import ExitStack
from datetime import UTC, datetime

import stamina

from nodbot_handlers.web import forges
from nodbot_handlers.web.hooks import Delivery
from tests.fakes.model import FakeModel, error

WATCH = '[schedules.mrs]\nrun = "watch"\nevery = "5m"\nto = "team"\n'


class Team(ExitStack):
    """The model finds fault with each added line that divides by zero."""

    def __init__(self, host, kind):
        super().__init__()
        self.host, self.model_down = host, False
        self.forge = self.enter_context(kind())
        self.model = self.enter_context(FakeModel(self._review))
        self.forge.now = lambda: datetime.fromtimestamp(host.now, UTC)
        self.enter_context(stamina.set_testing(True, attempts=1))

    def configure(self, toml=WATCH, repo=""):
        self.host.configure(self.model.toml() + self.forge.toml + repo + textwrap.dedent(toml))

    def _review(self, chat):
        if self.model_down or "unreadable" in chat.prompt:
            return error(402, "Insufficient balance")
        if "findings" not in str(chat.schema):
            return error(402, "Only reviews are paid for")
        findings, path = [], ""
        for line in chat.prompt.splitlines():
            if found := re.match(r"=== (\S+)", line):
                path = found[1]
            elif found := re.match(r"(\d*):?\+(.*/ 0)$", line):
                fault = {"title": "Division by zero", "severity": "high"}
                findings.append({"path": path, "line": found[1] or None, "quote": found[2]} | fault)
        return {"findings": findings}

    def poll(self, minutes=5):
        self.host.wake(self.host.now + minutes * 60)

    def hook(self, mr, action, **options):
        headers, body = mr.delivery(action, **options)
        return self.deliver(headers, body)

    def deliver(self, headers, body):
        delivery = Delivery("POST", {}, headers, body)
        return forges._take(self.host.app, self.forge.kind, delivery).body.decode()

    @property
    def reviews(self):
        return list(self.host.app.store.histories(workflow="review"))[::-1]

    @property
    def reviewed(self):
        """The numbers of the merge requests, once for each run."""
        return sorted(run.start["args"]["target"]["number"] for run in self.reviews)
