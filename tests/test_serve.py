"""`nodbot serve` as a real process."""

import copy
import ctypes
import json
import re
import signal
import sys
from unittest.mock import Mock

import pytest

from nodbot_handlers import serve
from tests.fakes.http import call
from tests.fakes.slack import (
    APP_TOKEN,
    BOT_TOKEN,
    KAI,
    LEAD,
    MEI,
    OPS_CHANNEL,
    TEAM_CHANNEL,
    FakeSlack,
    direct,
)
from tests.slack.hosting import ECHO, PEOPLE, SHIP, flow
from tests.support import eventually
from tests.web.hosting import address

TALLY = """
from pathlib import Path

def tally():
    with Path("tally").open("a") as file:
        file.write("x")
"""
HOLD = """
import time

def hold():
    Path("begun").touch()
    while not Path("release").exists():
        time.sleep(0.02)
    tally()
"""


IDLE = """
import asyncio

async def dawdle():
    Path("idling").touch()
    await asyncio.to_thread(time.sleep, 600)

@workflow(open=True)
def idle():
    yield from Call(dawdle)
"""


@pytest.fixture
def slack(site):
    with FakeSlack() as fake:
        site.settings(fake.settings + PEOPLE)
        yield fake
        site.close()


def logged(process, text):
    def found():
        ended, log = process.poll() is not None, process.log.read_text()
        assert text in log or not ended, log
        return text in log

    return eventually(found)


def started(site):
    process = site.spawn("serve")
    logged(process, "event=ready")
    return process


def kill(process, slack):
    process.kill()
    process.wait()
    slack.drop()


def test_card_sent_before_a_kill_is_answered_once_after_it(site, slack):
    site.workflow(
        TALLY
        + flow('if (yield from AskUser("Go?")):', "    yield from Effect(tally)", 'return "Went"')
    )
    first = started(site)
    slack.command("/go")
    card = copy.copy(slack.wait_for("Go?"))
    kill(first, slack)
    second = started(site)
    assert "Recorded: Yes" in slack.click("Yes", on=card).reply
    assert "Already answered by mei" in slack.click("Yes", on=card).reply
    slack.wait_for("Went")
    assert slack.wait_for(f"Approved by @{MEI}").buttons == []
    assert (site.root / "tally").read_text() == "x"
    second.terminate()
    assert second.wait() == 0
    kept = site.stored() + first.log.read_bytes() + second.log.read_bytes()
    for secret in (BOT_TOKEN, APP_TOKEN, "secret-hook", "ticket=", "Traceback"):
        assert secret.encode() not in kept


FORKING = """
import os

def crunch():
    if not Path("begun").exists() and not os.fork():  # as a pool of `multiprocessing` does
        hold()
        os._exit(0)
    while not Path("again").exists():
        time.sleep(0.02)
"""


def test_a_child_that_a_step_forked_keeps_neither_the_locks_nor_the_port(site, slack):
    site.settings(f"{slack.settings}{PEOPLE}[web]\nport = 0\n")
    site.workflow(TALLY + HOLD + FORKING + flow("yield from Call(crunch)", 'return "Went"'))
    first = started(site)
    try:
        slack.command("/go")
        eventually((site.root / "begun").exists)
        port = address(first).rpartition(":")[2]
        kill(first, slack)
        site.settings(f"{slack.settings}{PEOPLE}[web]\nport = {port}\n")
        (site.root / "again").touch()
        started(site)
        slack.wait_for("Went")
    finally:
        (site.root / "release").touch()


def test_question_asked_during_an_outage_and_a_kill_arrives_after_both(site, slack):
    site.workflow(SHIP)
    first = started(site)
    slack.down = True
    slack.command("/ship")
    logged(first, "not working just now")
    kill(first, slack)
    second = site.spawn("serve")
    logged(second, "Trying again")
    assert "event=ready" not in second.log.read_text()
    slack.down = False
    slack.click("Yes")
    slack.wait_for("Shipped it")
    assert len(slack.find("Ship it?")) == 1


def test_sigterm_lets_an_effect_finish_and_does_not_wait_for_a_call(site, slack):
    site.workflow(TALLY + HOLD + flow("yield from Effect(hold)", 'return "Went"') + IDLE)
    process = started(site)
    slack.command("/idle")
    slack.command("/go")
    eventually((site.root / "idling").exists)
    eventually((site.root / "begun").exists)
    process.terminate()
    logged(process, "Waiting for a running effect")
    (site.root / "release").touch()
    assert process.wait() == 0
    started(site)
    slack.wait_for("Went")
    assert (site.root / "tally").read_text() == "x"


def test_second_signal_does_not_wait_for_the_effect(site, slack):
    site.workflow(TALLY + HOLD + flow("yield from Effect(hold)"))
    process = started(site)
    slack.command("/go")
    eventually((site.root / "begun").exists)
    process.send_signal(signal.SIGINT)
    logged(process, "Waiting for a running effect")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 1


def test_ctrl_c_stops_it_while_slack_is_down(site, slack):
    slack.down = True
    process = site.spawn("serve")
    logged(process, "Trying again")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert "Traceback" not in process.log.read_text()


def test_wrong_token_is_named_with_its_fix(site, slack):
    site.settings(slack.settings.replace(APP_TOKEN, APP_TOKEN + "0"))
    done = site("serve")
    assert done.code == 1
    assert "Slack refused app_token" in done.text
    assert "App-Level Tokens" in done.text


def test_without_a_platform_it_keeps_timers_alone_in_its_folder(site):
    site.workflow(TALLY + flow('yield from AskUser("Go?", expires=1)'))
    process = started(site)
    logged(process, "No chat platform is set up")
    second = site("serve")
    assert second.code == 1
    assert "Another `nodbot serve` is using" in second.text
    for longer in (4, 16, 64):  # on a slow machine, the time is up before the command has left
        if (run := site("run", "go", "--json")).code == 3:
            break
        site.workflow(TALLY + flow(f'yield from AskUser("Go?", expires={longer})'))
    assert run.code == 3
    failed = re.compile(f"event=failed .*{run.json['id']}")
    eventually(lambda: failed.search(process.log.read_text()))
    token = (site.state / "web-token").read_text().strip()
    link = site("login", env={"COLUMNS": "40"}).out.split()[-1]
    assert (
        link.startswith(f"{address(process)}/login?code=") and b"tester" in call("GET", link).body
    )
    runs = call("GET", f"{address(process)}/api/runs", b"", {"Authorization": f"Bearer {token}"})
    assert json.loads(runs.body)[0]["status"] == "failed"
    assert token not in process.log.read_text() and "code=" not in process.log.read_text()


def test_changed_workflows_people_and_access_apply_without_a_restart(site, slack):
    process = started(site)
    assert "ship" in slack.command("/ship").reply
    site.workflow(SHIP.replace("(open=True)", ""))
    assert 'ship = ["mei"]' in slack.command("/ship").reply
    site.settings(slack.settings + PEOPLE + '[access]\nship = ["mei"]\n')
    slack.command("/ship")
    old = copy.copy(slack.wait_for("Ship it?"))
    site.workflow(SHIP.replace("Ship {what}", "Ship {what} to production"))
    assert "workflow has changed" in slack.click("Yes", on=old).reply
    slack.wait_for("Ship it to production?")
    assert "withdrawn" in slack.wait_for("Ship it?").text
    site.settings("[slack")
    assert "You are mei" in slack.command("/nodbot whoami").reply
    logged(process, "nodbot.toml")


def test_reminders_and_escalation_outlast_a_restart(site, slack):
    ask = 'AskUser("Go?", approvers="lead", remind=1.5, escalate=(1.6, "kai"))'
    site.workflow(flow(f"yield from {ask}", 'return "Went"'))
    first = started(site)
    slack.command("/go")
    card = slack.wait_for("Go?")
    kill(first, slack)
    started(site)
    reminder = slack.wait_for("Still waiting for")
    assert (reminder.thread, LEAD in reminder.mentions) == (card.thread, True)
    escalated = slack.wait_for("Go?", direct(KAI))
    assert "Recorded" in slack.click("Yes", KAI, on=escalated).reply
    slack.wait_for("Went")
    slack.wait_for(f"Approved by @{KAI}", TEAM_CHANNEL)


def test_terminal_and_slack_make_up_one_quorum_and_every_copy_closes(site, slack):
    site.settings(slack.settings + PEOPLE + '[people.op]\nlogin = "tester"\ngroups = ["leads"]\n')
    ask = 'AskUser("Go?", approvers="leads", quorum=2, to="ops")'
    site.workflow(flow(f"yield from {ask}", 'yield from AskUser("More?")', 'return "Went"'))
    started(site)
    slack.command("/go")
    copies = [slack.wait_for("Go?", channel) for channel in (TEAM_CHANNEL, OPS_CHANNEL)]
    assert "one more" in slack.click("Yes", LEAD, on=copies[1]).reply
    [run] = site("runs", "--json").json
    assert site("answer", run["question"]["id"], "yes", "--json").code == 3
    eventually(lambda: not any(card.buttons for card in copies))
    for card in copies:
        assert f"Approved by @{LEAD}: Yes\nApproved by op: Yes" in card.text
    slack.wait_for("More?")
    slack.click("Yes")
    slack.wait_for("Went")


def test_terminal_posts_to_slack_with_no_server_and_no_socket(site, slack):
    site.workflow(flow('yield from Say("Hello", to="ops")'))
    assert site("run", "go").code == 0
    assert [(m.channel, m.text) for m in slack.messages] == [(OPS_CHANNEL, "Hello")]
    assert not slack.called("apps.connections.open")


def test_burst_of_500_commands_is_acknowledged_and_survives_sigterm(site, slack):
    site.workflow(ECHO)
    process = started(site)
    burst = [slack.command(f"/echo {number}") for number in range(500)]
    assert all(sent.ack == {} for sent in burst)
    process.terminate()
    assert process.wait() == 0
    assert len(site("runs", "--json").json) == 500


@pytest.mark.parametrize("library", [object, Mock(side_effect=OSError("no dynamic loading"))])
def test_it_starts_where_the_c_library_has_no_mallopt(monkeypatch, library):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(ctypes, "CDLL", load := Mock(side_effect=lambda name: library()))
    serve._share_one_heap()
    load.assert_called_once_with(None)
