"""The socket, tokens, and `[network]`."""

import ssl

import pytest
import trustme

from nodbot.errors import ServiceError, SettingsError
from nodbot_handlers import slack as platform
from nodbot_handlers.router import Router
from nodbot_handlers.slack import connection
from tests.fakes.proxy import FakeProxy
from tests.fakes.slack import APP_TOKEN, BOT_TOKEN, FakeSlack
from tests.slack.hosting import Bot
from tests.support import eventually

COPY = """
@workflow(open=True)
def again(file: File):
    yield from Say(Card(files=[file]))
"""


def works(slack):
    return "You are" in slack.command("/nodbot whoami").reply


@pytest.fixture
def private(site, tmp_path, monkeypatch):
    """A bot whose Slack has a certificate from a private authority, and that authority's file."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    with FakeSlack(tls) as slack:
        bot = Bot(site, slack)
        yield bot, f"[network]\nca_file = '{tmp_path / 'ca.pem'}'\n"
        bot.stop()


def test_dropped_socket_is_replaced_even_through_an_outage(bot, slack, caplog):
    bot()
    assert works(slack)
    slack.down = True
    slack.drop()
    eventually(lambda: "Trying again" in caplog.text)
    slack.down = False
    assert works(slack)


def test_old_socket_is_kept_until_the_new_one_is_open(bot, slack):
    bot()
    [old] = eventually(lambda: slack.sockets)
    slack.limit("apps.connections.open", 0.5)
    slack.disconnect()
    assert works(slack)
    eventually(lambda: len(slack.sockets) == 1 and old not in slack.sockets)
    assert works(slack)
    assert (slack.connections, slack.too_soon) == (2, [])


def test_second_bot_on_one_app_is_warned(bot, slack, caplog):
    bot()
    assert works(slack)
    assert caplog.text == ""
    stop = platform.connect(bot.app, Router(bot.app))
    eventually(lambda: "an app of its own" in caplog.text)
    stop()


def test_socket_that_has_gone_silent_is_replaced(bot, slack, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(connection, "PING", 0.2)
        patch.setattr(connection, "PONG_WITHIN", 0.1)
        bot()
    eventually(lambda: slack.sockets)[0].protocol.send_frame = lambda frame: None
    assert eventually(lambda: slack.connections == 2)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (BOT_TOKEN, "wrong", "bot_token"),
        (BOT_TOKEN, APP_TOKEN, "bot_token"),
        (APP_TOKEN, BOT_TOKEN, "app_token"),
    ],
    ids=["wrong", "app as bot", "bot as app"],
)
def test_bad_token_is_named(bot, slack, old, new, named):
    slack.settings = slack.settings.replace(old, new)
    with pytest.raises(ServiceError, match=f"Slack refused {named}"):
        bot()


def test_variables_that_slacks_libraries_read_change_nothing(bot, slack, monkeypatch, caplog):
    with FakeProxy() as proxy:
        for name in ("SLACK_CLIENT_ID", "SLACK_CLIENT_SECRET", "SLACK_BOT_TOKEN"):
            monkeypatch.setenv(name, "other")
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        bot()
        assert works(slack)
    assert (proxy.seen, caplog.text) == ([], "")


def test_proxy_and_private_authority_apply_to_everything(private, monkeypatch):
    bot, network = private
    slack = bot.fake
    monkeypatch.setenv("no_proxy", "*")  # the settings win
    with FakeProxy(login="me:p@ss") as proxy:
        bot(COPY, network + f'proxy = "{proxy.url.replace("//", "//me:p%40ss@")}"')
        assert works(slack)
        slack.dm("again", files=[slack.file("a.txt", b"text")])
        assert slack.wait_for("(file").file == ("a.txt", b"text")
        bot.stop()
    assert set(proxy.seen) == {
        ("CONNECT", f"127.0.0.1:{p}") for p in (slack.port, slack.socket_port)
    }
    assert {r.path.split("/")[1] for r in slack.requests} == {"api", "hook", "download", "upload"}


def test_certificate_is_verified_for_the_api(private):
    bot, _ = private
    with pytest.raises(ServiceError, match="ca_file"):
        platform.check(bot.prepare())


def test_certificate_is_verified_for_the_socket(bot, slack, private, caplog, monkeypatch):
    untrusted = private[0].fake
    addresses = [slack._apps_connections_open(), untrusted._apps_connections_open()]
    monkeypatch.setattr(slack, "_apps_connections_open", addresses.pop)
    bot()
    assert "ca_file" in caplog.text
    assert "ticket" not in caplog.text
    assert untrusted.connections == 0


def test_proxy_that_the_socket_cannot_use_is_refused(bot, slack):
    network = (
        f'[network]\nproxy = "https://127.0.0.1:{slack.port}"\nno_proxy = "127.0.0.1:{slack.port}"'
    )
    with pytest.raises(SettingsError, match="begins with http://"):
        bot(settings=network)
