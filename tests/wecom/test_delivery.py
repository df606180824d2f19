import logging
import os
import re
import threading
import time
from types import SimpleNamespace

import pytest

from nodbot.people import Conversation, Person
from nodbot_handlers.wecom import pace, sending
from nodbot_handlers.wecom.robot import connection
from tests.fakes.http import Response
from tests.fakes.wecom_robot import LEAD, MEI, OPS, SECRET, TEAM
from tests.slack.hosting import ECHO, SHIP, flow
from tests.support import eventually
from tests.wecom.hosting import PEOPLE


def attach(path):
    return flow(f'yield from Say(Card("Report", files=[File({path.name!r}, {str(path)!r})]))')


def test_a_long_diff_goes_out_as_a_file_and_a_short_one_does_not(robot, wecom):
    robot(flow('yield from Say(Card(diff="+a\\n"))', 'yield from Say(Card(diff="+b\\n" * 99))'))
    wecom.dm("go")
    robot.delivered()
    _, short, file, note = wecom.messages
    assert (short.text, file.content, note.text) == (
        "+a",
        b"+b\n" * 99,
        "Attached above: changes.diff",
    )


@pytest.mark.parametrize("diff", ["+ping <@all>\n", "+```sh\n", "+safe\r-gone\n"])
def test_a_short_diff_that_markdown_would_alter_says_so_and_is_attached(robot, wecom, diff):
    robot(flow(f"yield from Say(Card(diff={diff!r}))"))
    wecom.dm("go")
    assert wecom.wait_for("cannot show this diff exactly").text.startswith("+")
    assert [m.content for m in wecom.messages if m.name] == [diff.encode()]


def test_a_bare_yes_does_not_count_before_the_question_has_arrived_whole(robot, wecom, monkeypatch):
    monkeypatch.setattr(pace, "WINDOWS", ((600, 2, 0),))  # room for the header and the file
    robot(flow('yield from AskUser("Go?", details=Card(diff="+b\\n" * 99))'))
    wecom.dm("go")
    eventually(lambda: any(e.get("whole") is False for run in robot.runs for e in run.entries))
    sent = wecom.dm("yes")
    seen = robot.app.channel("wecom").inbox._seen
    assert eventually(lambda: seen.get(("robot", sent.body["msgid"]))).wait(30)
    assert robot.runs[0].question.answers == []


def test_a_terminal_command_complains_only_if_no_server_will_send(site, wecom):
    site.settings(wecom.settings + PEOPLE)
    site.workflow(flow('yield from Say("Hello", to="ops")'))
    assert "nodbot serve" in site("run", "go").err
    site.spawn("serve")
    wecom.wait_for("Hello")
    done = site("run", "go")
    assert (done.code, done.err) == (0, "")
    eventually(lambda: len(wecom.find("Hello", OPS)) == 2)


def test_a_large_file_goes_in_chunks(robot, wecom, tmp_path):
    (path := tmp_path / "图.bin").write_bytes(os.urandom(1_200_000))
    robot(attach(path))
    wecom.dm("go")
    wecom.wait_for("Attached above")
    assert [m.content for m in wecom.messages if m.name == "图.bin"] == [path.read_bytes()]


def test_secrets_are_masked_in_a_file(robot, wecom, tmp_path):
    (path := tmp_path / "a.log").write_text(f"logged {SECRET} here")
    robot(attach(path))
    wecom.dm("go")
    wecom.wait_for("Attached above")
    [content] = [m.content for m in wecom.messages if m.name]
    assert content.startswith(b"logged") and SECRET.encode() not in content


def test_a_file_that_wecom_would_refuse_is_named(robot, wecom, tmp_path):
    (path := tmp_path / "a.txt").write_text("ok")
    robot(attach(path))
    wecom.dm("go")
    assert "6 bytes to 20 MB" in wecom.wait_for("a.txt could not be attached").text


def test_a_diff_that_cannot_be_attached_is_shown_whole(robot, wecom):
    wecom.errors["aibot_upload_media_init"] = 48002
    robot(flow('yield from AskUser("Go?", details=Card(diff="+b\\n" * 99))'))
    wecom.dm("go")
    wecom.wait_for("[Yes]")
    assert wecom.wait_for("could not be attached").text.count("+b") == 99


def test_a_card_that_is_refused_leaves_the_typed_answer(robot, wecom, monkeypatch):
    monkeypatch.setattr(sending.cards, "new_task_id", lambda: "not allowed")
    robot(SHIP)
    wecom.dm("ship")
    robot.delivered()
    wecom.dm("yes")
    wecom.wait_for("Shipped")
    assert "without its card" in robot.reports[0]


def test_a_message_that_keeps_changing_is_sent_sparingly_and_its_last_version_arrives(
    robot, wecom, caplog
):
    loop = [
        "for n in range(8):",
        '    yield from Say(f"At {n}", key="k")',
        "    yield from Sleep(0.03)",
    ]
    robot(flow(*loop, 'return "Finished"'))
    wecom.dm("go")
    wecom.wait_for("Finished")
    shown = [m.text for m in wecom.messages[1:-1]]
    assert len(shown) <= 2 and shown[-1] == "At 7"
    assert not [r for r in caplog.records if r.levelno >= logging.WARNING]


def test_a_flood_stops_under_the_limit_and_replies_still_get_through(robot, wecom, caplog):
    caplog.set_level(logging.INFO, "nodbot")
    robot(ECHO + flow("for n in range(40):", '    yield from Say(f"Line {n}")'))
    wecom.mention("go")
    eventually(lambda: "30 messages a minute" in caplog.text)
    assert "You are" in wecom.mention("whoami").reply
    wecom.dm("echo elsewhere")
    wecom.wait_for("Echo: elsewhere")
    assert (len(wecom.find("", TEAM)), wecom.refusals) == (25, [])
    assert {record.levelname for record in caplog.records} == {"INFO"}


@pytest.fixture
def skip(monkeypatch):
    """Puts the bot's clocks forward."""
    skips = []
    clock = SimpleNamespace(time=lambda: time.time() + sum(skips))
    monkeypatch.setattr("nodbot.app.time", clock)
    monkeypatch.setattr(pace.Pace.__init__, "__defaults__", (clock.time,))
    return skips.append


def test_quick_commands_are_answered_in_order_up_to_wecoms_own_limit(robot, wecom):
    robot(ECHO)
    for number in range(10):
        wecom.dm(f"nope{number}")
        wecom.dm(f"echo {number}")
    robot.delivered()
    said = re.findall(r"nope\d|echo \d", wecom.transcript)
    assert said == [f"{word}{n}" for n in range(10) for word in ("nope", "echo ")]
    assert (len(wecom.messages), wecom.refusals) == (30, [])


def test_what_is_awaited_keeps_its_order_at_the_limit_and_goes_before_chatter(robot, wecom, skip):
    robot(SHIP + flow("for n in range(30):", '    yield from Say(f"Line {n}")'))
    wecom.dm("go")
    wecom.wait_for("Line 22")
    wecom.dm("ship a")
    wecom.wait_for("[Yes]")
    for line in ("nope1", "nope2", "nope3", "nope4", "ship b", "nope5"):
        wecom.dm(line)
    wecom.wait_for("nope3")
    eventually(lambda: len([run for run in robot.runs if run.question]) == 2)
    assert robot.app.channel("wecom").inbox._workers.join(30) and len(wecom.messages) == 30
    wecom.ahead += 63
    skip(63)
    wecom.wait_for("Line 29")
    said = [re.search(r"nope\d|[sS]hip \w|Line \d+", m.text)[0] for m in wecom.messages[30:36]]
    assert said == ["nope4", "ship b", "Ship b", "Ship b", "nope5", "Line 23"]


def test_a_download_holds_up_nobody_else_in_the_group(robot, wecom, monkeypatch):
    robot(ECHO)
    release = threading.Event()
    monkeypatch.setattr(wecom, "respond", lambda request: release.wait(60) and Response(404, b""))
    wecom.mention("logs", quote={"msgtype": "file", "file": wecom.file("a.log", b"ERROR a\n")})
    wecom.mention("echo hi", LEAD)
    wecom.wait_for("Echo: hi")
    release.set()
    wecom.wait_for("did not hand over")


def test_wecoms_own_rate_limit_keeps_the_message(robot, wecom, caplog, skip):
    caplog.set_level(logging.INFO, "nodbot")
    wecom.errors["aibot_send_msg"] = 846607
    robot(ECHO)
    wecom.dm("echo hi")
    eventually(lambda: "30 messages a minute" in caplog.text)
    wecom.errors.clear()
    skip(61)
    assert wecom.wait_for("Echo: hi").pushed


def test_a_refused_push_becomes_a_reply(robot, wecom):
    wecom.errors["aibot_send_msg"] = 600039
    robot(SHIP)
    wecom.mention("ship")
    wecom.click("Yes")
    assert not wecom.wait_for("Shipped").pushed


def test_a_refused_reply_becomes_a_push(robot, wecom):
    wecom.errors["aibot_respond_msg"] = 846605
    robot()
    wecom.dm("whoami")
    assert wecom.wait_for("You are").pushed


def test_what_cannot_be_pushed_is_kept_until_the_person_writes(robot, wecom, caplog, monkeypatch):
    wecom.known.remove(LEAD)
    robot(flow('yield from Say("For lead", to=["lead"])', 'yield from Say("For ops", to=["ops"])'))
    monkeypatch.setattr(robot.app.engine.listener, "_look", lambda: float("inf"))  # no retries
    wecom.dm("go")
    assert wecom.wait_for("For ops").chat == OPS
    eventually(lambda: f"can write to {LEAD} only after" in caplog.text)
    wecom.dm("whoami", LEAD)
    assert wecom.wait_for("For lead").chat == LEAD


def test_a_missing_acknowledgement_does_not_post_twice(robot, wecom, monkeypatch):
    robot(ECHO)
    monkeypatch.setattr(connection, "ACK_WITHIN", 0.1)
    wecom.unacknowledged.add("aibot_send_msg")
    wecom.dm("echo hi")
    robot.delivered()
    assert (len(wecom.messages), wecom.subscriptions) == (2, 1)


def test_a_message_sent_into_a_dead_socket_is_sent_again(robot, wecom, monkeypatch):
    robot(ECHO)
    monkeypatch.setattr(connection, "ACK_WITHIN", 0.3)
    monkeypatch.setattr(connection, "PONG_WITHIN", 0.3)
    wecom.go_silent()
    start(robot.app)
    assert wecom.wait_for("Echo: hi").chat == MEI


def test_only_serve_connects_and_it_sends_what_others_left(robot, wecom):
    app = robot.prepare(ECHO)
    journal = app.engine.advance(start(app).history.id)
    [error] = app.outbox.flush(journal, lambda kind: True)
    assert "nodbot serve" in str(error) and wecom.frames == []
    robot(ECHO)
    wecom.wait_for("Echo: hi")


def test_the_first_line_is_the_same_if_the_run_has_ended_before_it_is_sent(robot, wecom):
    app = robot.prepare(ECHO)
    run = app.engine.advance(start(app).history.id).history
    robot(ECHO)
    assert wecom.wait_for("▶").text == f"▶ echo hi · Run {run.id}, started by mei"


def start(app):
    echo, mei = app.setup().workflows.get("echo"), Person(f"wecom:{MEI}", "mei")
    return app.engine.start(
        echo, {"text": "hi"}, mei, Conversation("wecom", MEI), command="echo hi"
    )


def test_a_picture_is_shown_in_the_chat(robot, wecom, tmp_path):
    (path := tmp_path / "chart.png").write_bytes(b"\x89PNG\r\n\x1a\n\0")
    robot(attach(path))
    wecom.dm("go")
    robot.delivered()
    _, image, text = wecom.messages
    assert (image.kind, image.content, text.text) == ("image", path.read_bytes(), "Report")
