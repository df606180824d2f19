"""The memory of a real `serve`, after each built-in workflow has run once from a fake Slack."""

from contextlib import closing

import psutil

from tests.bench import large_log
from tests.dumps.inputs import minidump
from tests.fakes.gitlab import FakeGitLab
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.soak import replies
from tests.support import Checkout, Site, eventually
from tests.web.hosting import ANY_PORT, address

COMMANDS = (
    "logs app/app.log", "dump app/app.dmp", "review shop!123", "digest 7d", "commit conf",
    "change-setting conf/app.yaml seats 7",
)  # fmt: skip


def measure(folder):
    """The name of each workflow in turn, and the megabytes after it."""
    with (
        FakeSlack() as slack,
        FakeGitLab() as forge,
        FakeModel(lambda chat: replies.reply(None, chat)) as model,
        closing(Site(folder / "working")) as site,
    ):
        site.cold = True
        large_log.write(site.root / "app.log", size=20_000_000)
        (site.root / "app.dmp").write_bytes(minidump())
        forge.open_mr()
        checkout = Checkout(site.root / "conf")
        checkout.commit("base", {"app.yaml": "seats: 5\n"})
        checkout.write("app.yaml", "seats: 6\n")
        own = '[folders]\napp = "."\n[repos.conf]\npath = "conf"\n'
        own += '[access]\ncommit = ["everyone"]\nchange-setting = ["everyone"]\n'
        site.settings(ANY_PORT + slack.settings + forge.toml + model.toml() + own)
        address(server := site.spawn("serve"))
        for command in COMMANDS:
            slack.command(f"/nodbot {command}")
            _finish(site, slack, name := command.split()[0])
            yield name, psutil.Process(server.pid).memory_info().rss / 1e6


def _finish(site, slack, name):
    def stopped():
        runs = site("runs", "--json").json
        return [run for run in runs if run["workflow"] == name and run["status"] != "running"]

    while (run := eventually(stopped, 120)[0])["status"] == "waiting":
        slack.dm(f"approve {run['question']['id']}")
    assert run["status"] == "done", run
