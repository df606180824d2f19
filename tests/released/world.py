"""A bot and all around it, the same on every machine and every day.

Fingerprints hold paths and addresses, and questions expire. So the files are always in one folder,
which a lock guards; the services have made-up names, which a proxy on loopback answers for; and the
bot's clock is set.
"""

import hashlib
import json
import re
import shutil
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import nodbot.app
import nodbot.stores
from nodbot.people import SERVER, Conversation
from nodbot.runtime.outbox import Progress
from nodbot.runtime.scheduler import Scheduler
from nodbot.runtime.setup import Listener
from nodbot.store import disk
from nodbot_handlers import platforms
from nodbot_handlers.requests import Request
from nodbot_handlers.router import Router
from tests.agent.support import act, bash, todo
from tests.fakes import admin, webhook
from tests.fakes.github import FakeGitHub
from tests.fakes.gitlab import FakeGitLab
from tests.fakes.http import Response, Server
from tests.fakes.model import FakeModel
from tests.fakes.slack import APP_TOKEN, BOT_TOKEN, TEAM_CHANNEL, FakeSlack
from tests.review_support import Model
from tests.support import eventually

FOLDER = Path("/tmp/nodbot-released")
MADE = datetime(2026, 1, 5, 9, tzinfo=UTC)
LATER = 600  # past the timer and a reminder, and short of any question's end
BUGS = ["a = 1 / 0  # BUG Divides by zero\n", "b = price * 19  # BUG Rate is not a fraction\n"]


@contextmanager
def folder():
    """Empty, and ours until the block ends."""
    with disk.Lock(FOLDER.with_suffix(".lock"), tidy=True):
        shutil.rmtree(FOLDER, ignore_errors=True)  # a killed test's
        FOLDER.mkdir(mode=0o700)
        try:
            yield
        finally:
            shutil.rmtree(FOLDER, ignore_errors=True)


class Proxy(Server):
    """It passes nothing on: each name is a fake in this process."""

    def __init__(self, **fakes):
        super().__init__()
        self.fakes, self.down = {f"{name}.test": fake for name, fake in fakes.items()}, set()
        for host, fake in self.fakes.items():
            fake.url = f"http://{host}"
            fake._server.server_close()

    def respond(self, request):
        host = request.headers["Host"]
        return Response(503) if host in self.down else self.fakes[host].respond(request)


class _Lasting:
    """A commit's id depends on its content alone, whatever else the forge holds."""

    def commit(self, parent, files):
        id = hashlib.sha1(json.dumps([parent, files]).encode()).hexdigest()
        self.trees[id] = self.trees.pop(super().commit(parent, files))
        return id


class _GitLab(_Lasting, FakeGitLab): ...


class _GitHub(_Lasting, FakeGitHub): ...


class World(ExitStack):
    """It is `later` seconds since the state was made. By then the model has other words."""

    def __init__(self, monkeypatch, later=0):
        super().__init__()
        self.slack, self.hook, self.reports = FakeSlack(), webhook.FakeReceiver(), []
        self.gitlab, self.github = _GitLab(), _GitHub()
        self.admin = admin.Admin({"menus/main": {"seats": 1}, "users/mei": {"permissions": []}})
        self._reviewer, self._words = Model(), "Later: " if later else ""
        self._reviewer.words = self._words
        services = {name: getattr(self, name) for name in ("gitlab", "github", "admin", "hook")}
        self.proxy = Proxy(model=FakeModel(self._reply), **services)
        for forge in (self.gitlab, self.github):
            forge.now = MADE
        for number in range(1, 8):
            self.gitlab.open_mr(files={f"pay{number}.py": "".join(BUGS)}, iid=number)
        self.github.open_mr(files={"pay.py": BUGS[0]}, iid=1)

        behind = time.time() - MADE.timestamp() - later
        for module in (nodbot.app, nodbot.stores):
            monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: time.time() - behind))
        for name, value in {
            "LOGNAME": "operator",
            "PROXY_URL": self.proxy.url,
            "SLACK_URL": self.slack.url,
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "GITLAB_TOKEN": self.gitlab.token,
            "GITHUB_TOKEN": self.github.token,
            "ADMIN_TOKEN": admin.TOKEN,
            "HOOK_KEY": webhook.KEY,
            "HOOK_SECRET": webhook.SECRET,
            "DEPLOY_KEY": "deploy-key-for-tests",
        }.items():
            monkeypatch.setenv(name, value)

    def __enter__(self):
        self.enter_context(self.slack)
        self.enter_context(self.proxy)
        return self

    def open(self):
        self.app = platforms.make_app(FOLDER / "nodbot.toml", self.reports.append)
        self.callback(self.app.store.close)
        # A laptop's server that takes any question. A story records its verdict.
        self.app._channels[SERVER] = SimpleNamespace(send=lambda *post: Progress({}, True))
        return self.app

    @contextmanager
    def serving(self):
        scheduler, self.router = Scheduler(self.app.engine, self.app.outbox), Router(self.app)
        scheduler.start()
        try:
            yield
        finally:
            scheduler.stop()
            self.app.engine.listener = Listener()  # or its threads would take up the next order

    def request(self, name, **more):
        """From Slack, unless the `name` is a whole id."""
        id = name if ":" in name else f"slack:U0{name.upper()}"
        return Request(
            self.app.setup().access.person(id), Conversation("slack", TEAM_CHANNEL), **more
        )

    def type(self, line, name="mei", **more):
        reply = self.router.handle(self.request(name, **more), line)
        assert reply.outcome == "ok", f"{line}: {reply.card.text}"
        return reply.run

    def rested(self, run):
        """Its history, once it has nothing left to do, or to say in Slack."""
        journal = self.app.store.open(run)

        def rests():
            journal.refresh()
            owed = any(to.kind == "slack" for _, to in journal.history.undelivered())
            return journal.history.status != "running" and not owed

        eventually(rests, 60)
        return journal.history

    def _reply(self, chat):
        prompt = chat.prompt
        if round := re.search(r"This is round (\d+)", prompt):
            asks = act("ask", question=f"{self._words}Which region?")
            middle = asks if "Ask me" in prompt else bash(f"cat notes.txt >> {FOLDER}/deeds.txt")
            middle = act("do", deed="used a tool") if "Use your tool" in prompt else middle
            finish = act("finish", answer="All done.")
            return [todo("in_progress"), middle, todo("done"), finish][int(round[1]) - 1]
        if number := re.search(r"digits of (\d+)", prompt):
            return {"value": sum(map(int, number[1])) % 5 == 0}
        if '"next_steps"' in (asked := json.dumps(chat.body.get("response_format")) + chat.text):
            return {"cause": f"{self._words}A null pointer.", "next_steps": []}
        if '"subject"' in asked:
            return {"type": "feat", "subject": f"{self._words}add refunds", "body": "They are new."}
        return self._reviewer(prompt)
