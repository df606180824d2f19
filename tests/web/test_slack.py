"""Slack's HTTP mode."""

import json
import time

import pytest

from nodbot_handlers import slack as platform
from nodbot_handlers.slack import listening
from nodbot_handlers.web.hooks import LARGEST
from tests.fakes.http import call
from tests.fakes.slack import BOT_TOKEN, MEI, SIGNING_SECRET, FakeSlack
from tests.slack.hosting import ECHO, PEOPLE, SHIP, flow
from tests.support import eventually
from tests.web.hosting import ANY_PORT, Served, address

CHALLENGE = json.dumps({"type": "url_verification", "challenge": "3eZ"}).encode()


@pytest.fixture
def slack():
    with FakeSlack(http=True) as fake:
        yield fake


@pytest.fixture
def bot(site, slack, monkeypatch):
    monkeypatch.setattr(listening, "PATIENCE", 60)  # so that a busy machine changes no response
    made = Served(site, slack, monkeypatch)
    yield made
    made.stop()


def test_slack_can_check_the_address_and_the_certificate(bot, slack):
    bot()
    for _ in range(2):
        assert json.loads(slack.post(*slack.signed(CHALLENGE)).body) == {"challenge": "3eZ"}
    assert slack.post(b"ssl_check=1&token=old", {}).status == 200


def test_commands_mentions_and_clicks_work_with_no_socket(bot, slack):
    bot(SHIP + ECHO, PEOPLE)
    assert slack.command("/ship 发布+1").ack == {}
    assert "Recorded" in slack.click("Yes").reply
    slack.wait_for("Shipped 发布+1")
    slack.mention("echo hi")
    slack.wait_for("Echo: hi")
    assert not slack.called("apps.connections.open")


def test_a_modals_errors_come_back_in_the_response(bot, slack):
    bot(flow('return (yield from AskUser("How many?", int)) * 2'))
    slack.command("/go")
    slack.click(slack.wait_for("How many?").buttons[0])
    [label] = slack.modal()
    assert list(slack.errors(slack.submit({label: "many"}))) == [label]
    assert slack.submit({label: "2100"}).ack == {}
    slack.wait_for("4200")


def test_forged_stale_oversized_and_malformed_requests_do_nothing(bot, slack, caplog):
    bot(ECHO)
    body = b"command=/echo&text=x&trigger_id=1&channel_id=C1&user_id=" + MEI.encode()
    refused = [
        (body, {}),
        slack.signed(body, secret="other"),
        (body + b"0", slack.signed(body)[1]),
        slack.signed(CHALLENGE, secret="other"),
        slack.signed(body, at=int(time.time()) - 400),
        (b"", {"Content-Length": LARGEST + 1}),
        *map(slack.signed, [b"{", b"\xff", b"payload=1"]),
    ]
    assert [slack.post(*r).status for r in refused] == [401] * 5 + [413] + [400] * 3
    assert slack.post(body + b"&ssl_check=1", {}).body == b""
    assert (bot.runs, slack.messages) == ([], [])
    assert "[slack] signing_secret" in caplog.text


def test_a_replay_or_a_retry_does_nothing_even_after_a_restart(bot, slack):
    bot(ECHO + flow('yield from AskUser("Name?", str)'))
    slack.command("/go")
    sent = [slack.click(slack.wait_for("Name?").buttons[0]), slack.mention("echo once")]
    assert [s.ack for s in sent] == [{}, {}]
    slack.wait_for("Echo: once")
    bot.restart()
    assert [slack.post(*s.request).status for s in sent] == [200, 200]
    assert slack.post(*slack.signed(sent[1].request[0], at=int(time.time()) + 60)).status == 200
    assert (len(bot.runs), len(slack.called("views.open"))) == (2, 1)


def test_it_listens_while_slack_is_down_and_carries_out_the_retry(site, slack):
    site.settings(slack.settings + ANY_PORT)
    site.workflow(ECHO)
    slack.down = True
    process = site.spawn("serve")
    slack.bot_url = address(process, "listening")
    assert call("GET", f"{slack.bot_url}/healthz").status == 200
    sent = slack.mention("echo later")
    assert eventually(lambda: sent.status) == 503
    slack.down = False
    assert slack.post(*sent.request).status == 200
    slack.wait_for("Echo: later")
    assert address(process) == slack.bot_url
    process.terminate()
    assert process.wait() == 0
    for secret in (BOT_TOKEN, SIGNING_SECRET, "Traceback"):
        assert secret.encode() not in site.stored() + process.log.read_bytes()


def test_the_manifest_and_the_check_know_the_mode(bot, slack):
    app = bot.prepare()
    found, url = json.loads(platform.manifest(app)), "https://YOUR-PUBLIC-ADDRESS/slack/events"
    settings = found["settings"]
    assert settings["socket_mode_enabled"] is False
    assert settings["interactivity"]["request_url"] == url
    assert settings["event_subscriptions"]["request_url"] == url
    assert {command["url"] for command in found["features"]["slash_commands"]} == {url}
    assert "replace YOUR-PUBLIC-ADDRESS" in bot.reports[-1]
    assert "/slack/events" in platform.check(app)
    assert not slack.called("apps.connections.open")
