"""What a server knows of its connections, and how its log names runs."""

import logging
from contextlib import ExitStack

import pytest

from nodbot import log
from nodbot.errors import ServiceError
from nodbot_handlers import health
from nodbot_handlers.slack import connection as slack_connection
from nodbot_handlers.wecom.robot import connection as robot_connection
from tests.fakes.gitlab import FakeGitLab
from tests.fakes.slack import FakeSlack
from tests.fakes.wecom_app import FakeWeComApp
from tests.fakes.wecom_robot import FakeRobot
from tests.support import eventually
from tests.web.hosting import Served, Web

CHATTY = """
import logging

def work(number):
    logging.getLogger(__name__).info("part %s", number)

@workflow(open=True)
def chatty():
    yield from Call(work, 1)
    yield from Call(work, 2).timeout(60)
    yield from Parallel([Call(work, 3), Call(work, 4)])
"""


@pytest.fixture
def serving(site, monkeypatch):
    def start(fake):
        bot = Served(site, stack.enter_context(fake), monkeypatch)
        stack.callback(bot.stop)
        bot()
        return bot

    with ExitStack() as stack:
        yield start


def becomes(bot, state):
    return eventually(lambda: [c for c in health.connections(bot.app) if c.state == state])[0]


@pytest.mark.parametrize(("kind", "name"), [(FakeSlack, "slack"), (FakeRobot, "wecom.robot")])
def test_a_socket_is_down_from_when_it_drops_until_it_is_back(kind, name, serving, monkeypatch):
    for module in (slack_connection, robot_connection):
        monkeypatch.setattr(module, "FIRST_PAUSE", 0.02)
    bot = serving(chat := kind())
    up = becomes(bot, "up")
    assert chat.dm("whoami").reply
    chat.down = True
    chat.drop()
    down = becomes(bot, "down")
    chat.down = False
    assert (up.name, down.name, bool(down.detail)) == (name, name, True)
    assert up.since < down.since < becomes(bot, "up").since


def test_the_wecom_app_is_down_for_its_own_troubles_and_not_for_one_messages(serving):
    def state_after(user):
        with pytest.raises(ServiceError):
            api.get("user/get", userid=user)
        return health.connections(bot.app)[0]

    bot = serving(wecom := FakeWeComApp())
    api = bot.app.channel("wecom").transports["app"].api
    assert becomes(bot, "idle").since is None
    assert state_after("nobody").state == "up"
    wecom.trusted = False
    assert "IP" in state_after("mei").detail


def test_a_forge_is_known_by_its_last_answer(site, monkeypatch):
    with FakeGitLab() as gitlab, Web(site, monkeypatch) as web:
        settings = f'[forges.work]\nkind = "gitlab"\nurl = "{gitlab.url}"\ntoken = "wrong"'
        with web(settings=settings).app.setup().tools.forge("work") as forge:
            assert becomes(web, "idle").name == "forges.work"
            with pytest.raises(ServiceError):
                forge.check()
        assert "HTTP 401" in becomes(web, "down").detail


def test_what_a_step_logs_names_its_run(site, monkeypatch, capsys, caplog):
    monkeypatch.setattr(logging.root, "handlers", [])
    caplog.set_level("WARNING")  # so that the level is put back
    log.configure(str)
    logging.captureWarnings(False)
    with Web(site, monkeypatch) as web:
        run = web(CHATTY).client().post("/api/runs", json={"workflow": "chatty"}).json()["id"]
        web.delivered()
    logging.getLogger("library").info("noise")
    lines = capsys.readouterr().err.splitlines()
    assert [f"run={run}" in line for line in lines if "part " in line] == [True] * 4
    assert not [line for line in lines if "noise" in line or ("ready" in line and "run=" in line)]
