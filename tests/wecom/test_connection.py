import ssl
from types import SimpleNamespace

import pytest
import trustme

from nodbot.errors import ServiceError, SettingsError
from nodbot_handlers import platforms
from nodbot_handlers import wecom as platform
from nodbot_handlers.wecom.robot import connection
from tests.fakes.proxy import FakeProxy
from tests.fakes.wecom_robot import SECRET, FakeRobot
from tests.slack.hosting import ECHO
from tests.support import eventually
from tests.wecom.hosting import Bot


def works(wecom):
    return "You are" in wecom.dm("whoami").reply


def doctor(site):
    app = platforms.make_app(site.config, print)
    try:
        [(_, check)] = platform.checks(app)
        return check()
    finally:
        app.store.close()


@pytest.fixture
def private(robot, site, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(site.root / "ca.pem")
    with FakeRobot(tls) as wecom:
        yield (made := Bot(site, wecom))
        made.stop()


@pytest.mark.parametrize("trouble", ["drop", "hang_up"])
def test_a_socket_that_ends_is_replaced(robot, wecom, trouble):
    robot()
    assert works(wecom)
    getattr(wecom, trouble)()
    assert works(wecom) and wecom.subscriptions == 2


@pytest.mark.parametrize("trouble", ["go_silent", "forget"])
def test_heartbeats_find_a_socket_that_is_open_and_useless(robot, wecom, trouble, monkeypatch):
    monkeypatch.setattr(connection, "PING", 0.1)
    robot()
    subscribe = wecom._subscribe

    def calmly(*given):  # or a busy machine could cost the new socket its life too
        connection.PING = 30
        subscribe(*given)

    eventually(lambda: wecom.socket)
    wecom._subscribe = calmly
    getattr(wecom, trouble)()
    eventually(lambda: wecom.subscriptions > 1)
    assert works(wecom)


def test_answered_heartbeats_keep_the_socket(robot, wecom, monkeypatch):
    """Time moves only when a frame has been read, so no answer can be late."""
    read, dispatch = [], connection.Connection._dispatch

    def counted(self, text):
        read.append(text)
        return dispatch(self, text)

    clock = SimpleNamespace(monotonic=lambda: min(len(read), 6) * connection.PING)
    monkeypatch.setattr(connection.Connection, "_dispatch", counted)
    monkeypatch.setattr(connection, "time", clock)
    robot()
    wecom.event({"eventtype": "enter_chat"})
    eventually(lambda: sum(frame["cmd"] == "ping" for frame in wecom.frames) > 4)
    assert wecom.subscriptions == 1 and wecom.socket


def test_a_reply_survives_a_lost_subscription(robot, wecom):
    wecom.errors["aibot_respond_msg"] = 846609
    robot()
    sent = wecom.dm("whoami")
    eventually(lambda: wecom.refusals)
    wecom.errors.clear()
    assert "You are" in sent.reply and wecom.subscriptions > 1


def test_wecom_being_down_at_the_start_is_said_once_and_holds_up_nothing(
    robot, wecom, site, caplog
):
    wecom.down = True
    robot()
    with pytest.raises(ServiceError, match="keeps trying"):
        doctor(site)
    wecom.down = False
    assert works(wecom) and caplog.text.count("keeps trying") == 1


def test_an_evicted_bot_says_why_and_never_fights(robot, wecom, site, caplog):
    robot(ECHO)
    wecom.evict()
    eventually(lambda: "Stop the other program" in caplog.text)
    eventually(lambda: not wecom._sockets)
    with pytest.raises(ServiceError, match="Another program"):
        eventually(lambda: not doctor(site))
    with pytest.raises(ServiceError, match="Another program"):
        robot.app.channel("wecom").transports["robot"].push("chat", {})
    assert wecom.subscriptions == 1


def test_a_bad_secret_is_named_and_tried_once(robot, wecom, caplog):
    wecom.secret = "another"
    with pytest.raises(SettingsError, match=r"secret under \[wecom.robot\]") as error:
        robot()
    assert len(wecom.frames) == 1 and SECRET not in str(error.value) + caplog.text


def test_doctor_never_subscribes(robot, wecom, site):
    robot.prepare()
    assert "Not checked" in doctor(site) and wecom.frames == []
    robot()
    assert works(wecom) and "connected since" in doctor(site)
    robot.stop()
    assert "Not checked" in doctor(site) and wecom.subscriptions == 1
    eventually(lambda: not wecom._sockets)


def test_proxy_and_private_authority_apply_to_the_socket_and_to_files(private):
    with FakeProxy("me:pw") as proxy:
        address = proxy.url.replace("//", "//me:pw@")
        private(settings=f'[network]\nproxy = "{address}"\nca_file = "ca.pem"')
        assert "I have a.log" in private.fake.send_file("a.log", b"hello").reply
        assert len(set(proxy.seen)) == 2


def test_the_certificate_is_verified(private, caplog):
    private()
    eventually(lambda: "ca_file" in caplog.text)
    assert private.fake.frames == []


def test_a_proxy_that_refuses_is_named_without_its_login(robot, caplog):
    with FakeProxy("me:pw") as proxy:
        robot(settings=f'[network]\nproxy = "{proxy.url.replace("//", "//me:wr0ng@")}"')
        eventually(lambda: "would not connect" in caplog.text)
        robot.stop()
    assert "407" in caplog.text and "wr0ng" not in caplog.text
