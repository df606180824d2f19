"""`nodbot serve` as a real process."""

import copy
import signal

import pytest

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
