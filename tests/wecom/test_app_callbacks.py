"""What the self-built app takes at /hooks/wecom, and what it refuses."""

import threading
import time

from nodbot_handlers.router import Router
from nodbot_handlers.web.hooks import LARGEST
from nodbot_handlers.wecom.app import callbacks
from tests.fakes.wecom_app import AES_KEY, KAI, LEAD, SECRET, TOKEN
from tests.slack.hosting import ECHO, SHIP, flow
from tests.support import eventually
from tests.web.hosting import ANY_PORT, address
from tests.wecom.app_hosting import PEOPLE, fake_app, served_app  # noqa: F401

SIZE = """
@workflow(open=True)
def size(file: File):
    return f"{file.name[-4:]} has {(yield from Call(lambda: file.path.stat().st_size))} bytes"
"""


def test_the_address_check_gets_the_bare_text_with_no_call_to_wecom(bot, wecom):
    bot()
    assert [wecom.verify(f"16161{n}").body for n in range(9)] == [b"16161%d" % n for n in range(9)]
    assert [wecom.verify("1", **w).status for w in ({"token": "x"}, {"corp": "x"})] == [401, 403]
    assert wecom.requests == []


def test_a_command_is_on_disk_before_wecom_is_answered_even_while_its_api_is_down(bot, wecom):
    bot(ECHO)
    wecom.down = True
    assert (wecom.type("/echo 你好&]]>").status, len(bot.runs)) == (200, 1)
    wecom.down = False
    wecom.wait_for("Echo: 你好&]]>")
    assert (bot.runs[0].conversation.id, bot.runs[0].conversation.thread) == ("mei", "app")


def test_slow_work_is_never_called_done_and_the_retry_waits_for_it(bot, wecom, monkeypatch):
    release, handle = threading.Event(), Router.handle
    monkeypatch.setattr(Router, "handle", lambda *given: release.wait(30) and handle(*given))
    bot(ECHO)
    with monkeypatch.context() as patch:
        patch.setattr(callbacks, "PATIENCE", 0.01)
        sent = wecom.type("echo slow")
        assert (sent.status, sent.again().status) == (503, 503)
    release.set()
    assert (sent.again().status, len(bot.runs)) == (200, 1)


def test_each_kind_of_bad_callback_is_refused_and_names_its_setting(bot, wecom, caplog):
    bot(ECHO)
    xml = wecom.xml(MsgType="text", Content="echo x")
    query, body = wecom.sealed(xml)
    refused = {
        "unsigned": (({}, body), 401),
        "wrong token": (wecom.sealed(xml, token="other"), 401),
        "other body": ((query, wecom.sealed(xml)[1]), 401),
        "stale": (wecom.sealed(xml, at=int(time.time()) - 400), 401),
        "oversized": ((query, b"", {"Content-Length": LARGEST + 1}), 413),
        "wrong key": (wecom.sealed(xml, key="A" * 43), 400),
        "other company": (wecom.sealed(xml, corp="ww0"), 403),
        "other app": (wecom.sealed(wecom.xml(MsgType="text", Content="echo x", AgentID=7)), 403),
        "from nobody": (wecom.sealed(wecom.xml("", MsgType="text", Content="echo x")), 400),
    }
    found = {name: wecom.post(*request).status for name, (request, _) in refused.items()}
    assert found == {name: status for name, (_, status) in refused.items()}
    assert (bot.runs, wecom.requests) == ([], [])
    for setting in ("token", "aes_key", "corp_id", "agent_id"):
        assert f"[wecom.app] {setting}" in caplog.text


def test_dtds_entities_and_broken_xml_are_refused_outside_and_inside(bot, wecom, tmp_path):
    bot(ECHO)
    xml = wecom.xml(MsgType="text", Content="echo x")
    query, body = wecom.sealed(xml)
    for head in (
        "<!DOCTYPE xml>",
        '<!DOCTYPE xml [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>',
        f'<!DOCTYPE xml [<!ENTITY a SYSTEM "{(tmp_path / "none").as_uri()}">]>',
        '<?xml version="1.0" encoding="nonsense"?>',
        "<",
    ):
        assert wecom.post(query, head.encode() + body).status == 400
        assert wecom.post(*wecom.sealed(head + xml)).status == 400
    assert bot.runs == []


def test_a_replay_or_a_retry_does_nothing_even_after_a_restart(bot, wecom):
    bot(SHIP)
    sent = [wecom.type("ship"), wecom.click("Yes"), wecom.send("voice")]
    wecom.wait_for("Shipped")
    wecom.wait_for("only text and images")
    bot.delivered()
    before = len(wecom.requests)
    for _ in range(2):
        assert {(wecom.post(*s.request).status, s.again().status) for s in sent} == {(200, 200)}
        bot.restart()
    assert (len(bot.runs), len(wecom.requests)) == (1, before)


def test_two_clicks_in_one_second_are_two_events(bot, wecom):
    bot(SHIP)
    for name in ("a", "b"):
        wecom.type(f"ship {name}")
    bot.delivered()
    for card in wecom.find("[Yes]"):
        wecom.click("Yes", on=card, CreateTime=1700000000)
    assert wecom.wait_for("Shipped a") and wecom.wait_for("Shipped b")


def test_an_id_in_another_case_is_the_same_person_and_chat(bot, wecom):
    source = flow('return (yield from AskUser("Go?", approvers="lead", to="lead")) and "Went"')
    bot(source + ECHO, PEOPLE.replace('"kai"', '"x"') + '[access]\necho = ["wecom:KAI"]')
    assert "You are lead" in wecom.type("whoami", "LEAD").reply
    wecom.type("go")
    wecom.wait_for("[Yes]", LEAD)
    bot.delivered()
    wecom.type("yes", LEAD)
    wecom.wait_for("Went")
    wecom.type("echo allowed", KAI)
    wecom.wait_for("Echo: allowed")


def test_an_image_waits_for_its_command_and_other_events_pass(bot, wecom):
    bot(SIZE)
    assert wecom.send("event", Event="enter_agent").status == 200
    assert "I have image-" in wecom.image(b"\x89PNG" + bytes(96)).reply
    wecom.type("size")
    wecom.wait_for(".png has 100 bytes")


def test_a_card_sent_before_a_kill_is_answered_after_it_and_no_secret_is_kept(site, wecom):
    site.settings(wecom.settings + ANY_PORT)
    site.workflow("import logging\nlogging.getLogger().setLevel('INFO')\n" + SHIP)
    first = site.spawn("serve")
    wecom.bot_url = address(first)
    wecom.type("ship")
    wecom.wait_for("[Yes]")
    first.kill()
    first.wait()
    half_written = site.state / "memory" / "00" / ".0.tmp"  # as the kill itself sometimes leaves
    half_written.parent.mkdir(parents=True, exist_ok=True)
    half_written.write_text("responsecode")
    second = site.spawn("serve")
    wecom.bot_url = address(second)
    wecom.click("Yes")
    wecom.wait_for("Shipped it")
    eventually(lambda: wecom.find("[✓ Yes]"))
    eventually(lambda: not list(site.state.glob("memory/*/.*.tmp")))
    second.terminate()
    assert second.wait() == 0
    kept = site.stored() + first.log.read_bytes() + second.log.read_bytes()
    for secret in (SECRET, TOKEN, AES_KEY, "accesstoken", "responsecode", "signature", "Traceback"):
        assert secret.encode() not in kept
