"""The robot's fake, checked against Tencent's own Node SDK. Run it with `make test-wecom-sdk`."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.fakes.wecom_robot import BOT_ID, MEI, SECRET, TEAM, FakeRobot
from tests.support import eventually


@pytest.fixture
def wecom():
    with FakeRobot() as fake:
        yield fake


@pytest.fixture
def sdk(wecom):
    """Starts a client, and gives the function that reads what it saw next."""
    with ExitStack() as stack:

        def start(secret=SECRET):
            script = Path(__file__).with_name("client.cjs")
            command = ["node", script, wecom.socket_url, BOT_ID, secret]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            return lambda: json.loads(process.stdout.readline())

        yield start


def test_it_subscribes_replies_pushes_and_updates_a_card(wecom, sdk):
    saw = sdk()
    assert saw() == {"subscribed": True}
    assert wecom.mention("你好").reply == f"{MEI} said @Ops Bot 你好"
    assert saw() == {"refused": 40008}
    assert [(m.chat, m.pushed) for m in wecom.messages] == [(TEAM, False), *[(TEAM, True)] * 2]
    assert list(wecom.click("Yes").card.buttons) == ["Done"]
    assert saw() == {"clicked": "yes"}


@pytest.mark.parametrize("size", [32, 1_200_001])
def test_it_downloads_a_file_and_uploads_it_again(wecom, sdk, size):
    sdk()
    wecom.send_file("错误 1.log", content := os.urandom(size))
    assert wecom.wait_for("错误 1.log", MEI).content == content


def test_its_heartbeats_are_answered_until_a_second_client_evicts_it(wecom, sdk):
    saw = sdk()
    eventually(lambda: sum(frame["cmd"] == "ping" for frame in wecom.frames) > 4)
    assert (saw(), wecom.subscriptions) == ({"subscribed": True}, 1)
    sdk()
    assert saw() == {"evicted": True}


def test_it_understands_that_its_secret_is_wrong(sdk):
    assert "853000" in sdk("wrong")()["error"]
