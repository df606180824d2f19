"""All that is outside the bot: the fakes, git, a book of effects, and settings that name them."""

import json
import re
import shutil
from collections import Counter, namedtuple
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.commit_support import add_remote, hook
from tests.fakes import forge, slack, wecom_robot
from tests.fakes.github import FakeGitHub
from tests.fakes.gitlab import FakeGitLab
from tests.fakes.http import Response, Server
from tests.fakes.model import Completion, FakeModel, error
from tests.soak import chats, contracts, planted, replies
from tests.soak.journals import Journals
from tests.soak.process import AHEAD, Process
from tests.soak.weather import LOST, Weather
from tests.support import Checkout, Site

CLOSED = ("agent", "approve-mr", "commit", "digit-sum", "merge", "watch", *contracts.WORKFLOWS)
# With `post` not set, a review asks before it posts.
Repo = namedtuple("Repo", "fake post", defaults=[None])
REPOS = {"shop": Repo(FakeGitLab), "api": Repo(FakeGitHub), "quiet": Repo(FakeGitLab, "never")}
REPOS |= {"auto": Repo(FakeGitLab, "auto"), "bots": Repo(FakeGitHub, "auto")}


class Book(Server):
    """Where a user's effects go. It takes the same entry any number of times."""

    def __init__(self):
        super().__init__()
        self.entries = Counter()

    def respond(self, request):
        assert request.query["key"] == planted.DEPLOY
        self.entries[request.query["entry"]] += request.method == "POST"
        return Response(200, self.entries[request.query["entry"]])


class World(ExitStack):
    repos, target = REPOS, "soak"
    slow = 1  # how many times longer a life must be, for as much to happen in it

    def __init__(self, folder, seed):
        super().__init__()
        self.folder, self.site = folder, Site(folder / "site")
        self.bot, self.journals = self._host()
        self.weather = Weather(seed, self.bot.end)
        self.slack = chats.Slack(self.weather, http=seed % 4 == 0)
        self.robot = chats.Robot(self.weather)
        self.app, self.book = chats.App(self.weather), Book()
        self.chats = [self.slack, self.robot, self.app]
        self.model = FakeModel(lambda chat: replies.reply(self, chat), key=planted.MODEL_KEY)
        self.forges = {name: self._forge(repo.fake()) for name, repo in REPOS.items()}
        self.checkouts = {name: self._checkout(name) for name in ("east", "west")}
        self.targets = contracts.Targets(folder, self.weather)
        self.fakes = [*self.chats, self.book, self.model, *self.forges.values()]
        self.fakes += self.targets.services.values()
        self.shell_log, self.leak = folder / "commands.txt", folder / "leak.txt"
        self.shell_log.touch()
        self.shared = folder / "shared"
        self.shared.mkdir()
        self.leak.write_text(planted.TEXT + "padding\n" * 1000 + planted.TEXT)
        self.uploads, self.leaks, self.scanned = set(), [], {}
        self._cover()
        shutil.copy(Path(__file__).with_name("flows.py"), self.site.flows)
        self.site.settings(self._settings())

    def __enter__(self):
        for fake in self.fakes:
            self.enter_context(fake)
        self.callback(self._leave)
        return self

    def _host(self):
        return Process(self.site), Journals(self.site.state)

    def is_upload(self, data):
        return data in self.uploads

    def write_down(self):
        """After a failure: what will not be there to look at."""

    def disturb(self):
        """Faults of the store itself, of which a disk has none."""

    def _leave(self):
        if self.bot.lives:
            self.bot.end()
        for fake in self.fakes:  # the checks have reported these, with the seed
            fake.crashes.clear()
        self.app.mistakes.clear()
        self.app.dropped.clear()

    def skip(self, seconds):
        """Time passes, for everyone."""
        self.robot.ahead += seconds
        self.app.later += seconds
        self.bot.skip(seconds)

    def _forge(self, made):
        made.now = lambda: datetime.now(UTC) + timedelta(seconds=self.bot.dials[AHEAD])
        return made

    def _checkout(self, name):
        """Its hooks take a moment, so that kills fall into them, and note each time they ran."""
        checkout = Checkout(self.folder / name / "work")
        checkout.commit("base", {"README": "A shop\n"})
        checkout.remote = add_remote(checkout)
        checkout.git("push", "-qu", "origin", "main")
        checkout.hooked = checkout.path.with_name("post-commit.txt")
        checkout.hooked.touch()
        hook(checkout, "pre-commit", "sleep 0.02")
        hook(checkout, "post-commit", f"git rev-parse HEAD >> {checkout.hooked}; sleep 0.05")
        hook(checkout, "post-receive", "sleep 0.05", "../origin.git/hooks")
        return checkout

    def _cover(self):
        """Each service quotes the bot's credentials in an error, as some real ones do."""
        for made in self.forges.values():
            self.weather.cover("forge", made, lambda r, made=made: _forge_faults(made), _changes)
        refused = Response(409, f"{planted.DEPLOY} is busy".encode())
        self.weather.cover("book", self.book, lambda _: [LOST, LOST, Response(500, b""), refused])
        faults = [
            LOST,
            error(500, f"The key {planted.MODEL_KEY} broke something", type="server_error"),
            error(429, "Slow down", headers={"Retry-After": 1}),
            error(400, f"Not with {planted.MODEL_KEY}"),
            self.model._completed(Completion('{"findings": [{"pa'), 10),
        ]
        self.weather.cover("model", self.model, lambda _: faults)

    def _settings(self):
        tables = {"web": {"port": 0}, "vars": {"book": self.book.url}}
        tables |= {"secrets": {"deploy": planted.DEPLOY}, "folders": {"shared": str(self.shared)}}
        tables |= {"access": {name: list(chats.STAFF) for name in CLOSED}}
        for name in chats.STAFF:
            ids = {"slack": self.slack.ids[name], "wecom": [self.robot.ids[name], name]}
            tables[f"people.{name}"] = ids | {"groups": ["leads"] * (name != "mei")}
        for name, made in self.forges.items():
            tables[f"forges.{name}"] = {"kind": made.kind, "url": made.url, "token": made.token}
            tables[f"forges.{name}"] |= {"webhook_secret": forge.SECRET + name}
            tables[f"repos.{name}"] = {"forge": name, "project": made.project}
            tables[f"repos.{name}"] |= {"post": post} if (post := REPOS[name].post) else {}
        for name, checkout in self.checkouts.items():
            tables[f"repos.{name}"] = {"path": str(checkout.path)}
        tables["channels.ops"] = {"kind": "slack", "id": slack.OPS_CHANNEL}
        tables["channels.group"] = {"kind": "wecom", "id": wecom_robot.OPS}
        tables |= self.targets.settings
        tables["watch"] = {"labels": ["watch"]}
        tables["schedules.reviews"] = {"run": "watch", "every": "3m", "to": ["ops", "group"]}
        own = "".join(
            f"[{table}]\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in keys.items())
            for table, keys in tables.items()
        )
        return own + self.model.toml() + "".join(chat.settings for chat in self.chats)

    def commands_run(self):
        """The tags of the agent's commands, once for each time that one ran."""
        return Counter(self.shell_log.read_text().split())

    def merge_request(self, run):
        """The one that this run is about."""
        target = run.start["args"]["target"]
        return self.forges[target["forge"]].mrs[target["number"]]


def _forge_faults(made):
    quoting = Response(500, {"message": f"Something broke for {made.token}"})
    return [LOST, LOST, quoting, Response(502, b"<html>Bad gateway</html>"), made.limited(1)]


def _changes(request):
    return request.method != "GET" and not re.match(rb'\{"query":\s*"\s*query', request.body)
