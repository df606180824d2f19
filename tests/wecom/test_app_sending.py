"""The self-built app's token, its messages and its check."""

import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from nodbot.errors import ServiceError
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers.wecom import app as mode
from tests.fakes.proxy import FakeProxy
from tests.fakes.wecom_app import AGENT, CORP, HOUR, LEAD, MEI, SECRET, FakeWeComApp
from tests.slack.hosting import flow
from tests.web.hosting import Served
from tests.wecom.app_hosting import PEOPLE, fake_app, served_app  # noqa: F401


def say(transport, text, user=MEI):
    transport.push(user, {"msgtype": "markdown", "markdown": {"content": text}})


def check(app):
    [(_, found)] = mode.checks(app)
    return found()


@pytest.fixture
def transport(bot):
    return mode.transport(bot.prepare())


def test_one_token_is_shared_until_it_is_revoked_or_runs_out(transport, wecom, monkeypatch):
    def burst():
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(lambda _: transport.api.get("agent/get", agentid=AGENT), range(6)))
        return len(wecom.called("gettoken"))

    assert [burst(), burst()] == [1, 1]
    wecom.tokens.clear()
    assert burst() == 2
    wecom.later = 2 * HOUR
    assert burst() == 3
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 2 * HOUR - 60)
    assert burst() == 4


def test_a_wrong_secret_is_not_tried_for_every_message(bot, wecom):
    wecom.settings = wecom.settings.replace(SECRET, "wrong-secret")
    transport = mode.transport(bot.prepare())
    for _ in range(3):
        with pytest.raises(Undelivered, match=r"\[wecom.app\] secret"):
            say(transport, "hi")
    assert len(wecom.called("gettoken")) == 1


@pytest.mark.parametrize("fault", ["lost", -1, 45009, 42001, 48002])
def test_no_error_or_log_line_quotes_a_token(transport, wecom, caplog, fault):
    caplog.set_level("DEBUG")
    wecom.faults["message/send"] = [fault] * 2
    with pytest.raises(Undelivered) as caught:
        say(transport, "hi")
    said = caplog.text + str(caught.value)
    assert SECRET not in said and "accesstoken" not in said
    assert caught.value.wait == (60 if fault == 45009 else None)


def test_a_retry_arrives_once_and_a_message_meant_twice_arrives_twice(bot, transport, wecom):
    wecom.faults["message/send"] = ["lost"]
    with pytest.raises(Undelivered):
        say(transport, "same")
    say(transport, "same")
    assert len(wecom.messages) == 1
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda text: say(mode.transport(bot.app), text), ["same", "new", "new"]))
    assert sorted(m.text for m in wecom.messages) == ["new", "new", "same", "same"]


def test_processes_share_one_rate_limit_for_each_member(bot, transport, wecom):
    other = mode.transport(bot.app)
    for number in range(15):
        say(transport, f"a{number}", "lead")
        say(other, f"b{number}", "LEAD")
    with pytest.raises(Undelivered, match="30 messages a minute") as caught:
        say(other, "over", LEAD)
    say(other, "someone else")
    wecom.later = caught.value.wait
    bot.app.engine.clock = lambda: wecom.now
    say(other, "over", LEAD)
    assert (len(wecom.messages), wecom.dropped) == (32, [])


def test_attempts_during_an_outage_do_not_count_against_the_rate(transport, wecom):
    wecom.down = True
    for _ in range(31):
        with pytest.raises(Undelivered, match="HTTP 502"):
            say(transport, "hi")
    wecom.down = False
    say(transport, "hi")
    assert len(wecom.messages) == 1


@pytest.mark.parametrize("user", ["stranger", "Lead", "@all", "mei|kai"])
def test_a_member_who_cannot_be_reached_is_a_failure(transport, wecom, user):
    wecom.unlicensed.add(LEAD)
    with pytest.raises(Undelivered, match="Allowed users") as caught:
        say(transport, "hi", user)
    assert user in str(caught.value) and not wecom.messages


def test_invaliduser_is_a_failure_though_wecom_says_ok(transport, wecom):
    wecom._message_send = lambda request: {"invaliduser": MEI}
    with pytest.raises(Undelivered, match="cannot reach mei"):
        say(transport, "hi")


def test_long_text_is_split_whole_and_a_long_diff_is_a_file(bot, wecom):
    bot(flow('yield from Say(Card(text="汉字。" * 900, diff="+line\\n" * 99))', 'return "End"'))
    wecom.type("go")
    wecom.wait_for("End")
    assert wecom.transcript.count("汉字。") == 900
    assert [m.file for m in wecom.messages if m.file] == [("changes.diff", b"+line\n" * 99)]


def test_a_terminal_command_sends_with_no_server(site, wecom):
    site.settings(wecom.settings + PEOPLE)
    site.workflow(flow('yield from Say("Hello", to="lead")'))
    assert site("run", "go").code == 0
    assert [(m.user, m.text) for m in wecom.messages] == [(LEAD, "Hello")]


def test_the_proxy_and_a_private_authority_apply(site, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with FakeWeComApp(tls) as wecom, FakeProxy() as proxy:
        bot = Served(site, wecom, monkeypatch)
        network = f"[network]\nproxy = '{proxy.url}'\nca_file = '{tmp_path / 'ca.pem'}'"
        assert check(bot.prepare(settings=network)).startswith("The app Ops.")
        bot.stop()
    assert proxy.seen


@pytest.mark.parametrize(
    ("old", "named"),
    [(SECRET, "secret"), (CORP, "corp_id"), (str(AGENT), "agent_id")],
    ids=["40001", "40013", "40056"],
)
def test_the_check_names_the_wrong_setting(bot, wecom, old, named):
    wecom.settings = wecom.settings.replace(old, "123456789")
    with pytest.raises(ServiceError, match=rf"\[wecom.app\] {named}"):
        check(bot.prepare())


def test_the_check_names_the_console_page_and_sends_nothing(bot, wecom):
    app = bot.prepare(settings=PEOPLE)
    assert "/hooks/wecom" in check(app)
    wecom.enabled, wecom.members = False, {MEI, LEAD}
    with pytest.raises(ServiceError, match=r"turned off.*\n\[people.kai\] .*Allowed users"):
        check(app)
    wecom.trusted = False
    with pytest.raises(ServiceError, match=r"203\.0\.113\.7 .*Trusted IP"):
        check(app)
    assert wecom.messages == []
