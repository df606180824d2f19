import logging
import tomllib

from nodbot_handlers.wecom.robot import frames
from tests.fakes.wecom_robot import LEAD, MEI, TEAM
from tests.slack.hosting import ECHO, flow
from tests.slack.test_commands import QUITS
from tests.support import eventually

READ = """
@workflow(open=True)
def read(file: File):
    text = yield from Call(File.read_text, file)
    return f"{file.name} says {text}"
"""


def test_a_command_comes_by_direct_message_or_mention(robot, wecom):
    robot(ECHO)
    wecom.dm("/echo one")
    wecom.mention("echo two")
    wecom.group("运行 echo three @Ops Bot")
    wecom.message(MEI, MEI, "voice", {"content": "echo four"})
    items = [{"msgtype": "text", "text": {"content": "@Ops Bot echo five"}}]
    items.append({"msgtype": "image", "image": wecom.file("shot.png", b"png")})
    wecom.message(MEI, TEAM, "mixed", {"msg_item": items})
    wecom.mention("echo six", quote={"msgtype": "text", "text": {"content": "help"}})
    chats = [
        wecom.wait_for(f"Echo: {n}").chat for n in ("one", "two", "three", "four", "five", "six")
    ]
    assert chats == [MEI, TEAM, TEAM, MEI, TEAM, TEAM]


def test_a_run_costs_one_short_line_and_a_second_delivery_nothing(robot, wecom):
    robot(ECHO)
    sent = wecom.dm("echo hi")
    sent.again()
    robot.delivered()
    [run] = robot.runs
    assert [m.text for m in wecom.messages] == [
        f"▶ echo hi · Run {run.id}, started by mei",
        "Echo: hi",
    ]
    robot.stop()
    robot(ECHO)
    sent.again()
    assert "You are mei" in wecom.dm("whoami").reply
    assert (len(robot.runs), len(wecom.messages)) == (1, 3)


def test_runs_and_show_in_a_group_are_answered_directly_or_not_at_all(robot, wecom):
    robot(ECHO)
    wecom.dm("echo salaries")
    robot.delivered()
    for command, shown in (("runs", "Recent"), (f"show {robot.runs[0].id}", "Status")):
        assert "replied in a direct message" in wecom.mention(command).reply
        assert "salaries" in wecom.wait_for(shown, MEI).text
    wecom.known.remove(LEAD)
    assert "Send me that command" in wecom.mention("runs", LEAD).reply
    assert not wecom.find("salaries", TEAM)


def test_whoami_gives_blocks_that_can_be_pasted(robot, wecom):
    robot(settings="")
    wecom.mention("我是谁")
    pasted = tomllib.loads(wecom.wait_for("You are").markdown.split("```")[1])
    assert [person["wecom"] for person in pasted["people"].values()] == [MEI]
    assert [(c["kind"], c["id"]) for c in pasted["channels"].values()] == [("wecom", TEAM)]


def test_the_robots_name_is_remembered_across_a_restart(robot, wecom):
    robot()
    assert "no command after my name" in wecom.mention("good morning").reply
    assert "Workflows" in wecom.mention("help").reply
    robot.stop()
    robot()
    assert "review" in wecom.mention("revew").reply


def test_odd_frames_are_survived_and_not_quoted(robot, wecom, caplog):
    robot()
    for text in ("private{", "[]", "null", '{"cmd": "x", "body": {"url": "private"}}', "{}"):
        eventually(lambda: wecom.socket).send(text)
    wecom.event({"eventtype": "enter_chat"})
    wecom.message(LEAD, LEAD, "text", {"content": None})
    wecom.message(LEAD, LEAD, "location", {"x": 1})
    wecom.dm("whoami")
    assert wecom.wait_for("You are").chat == MEI
    assert wecom.subscriptions == 1 and "private" not in caplog.text


def test_a_button_runs_its_command_as_whoever_clicks(robot, wecom):
    robot(ECHO + flow('yield from Say(Card("Menu", buttons=[Button("Greet", "echo a:b")]))'))
    wecom.mention("go")
    wecom.click("Greet", LEAD)
    assert wecom.wait_for("Echo: a:b").chat == TEAM
    assert wecom.find("started by lead")


def test_a_file_waits_for_its_command_even_after_its_address_has_expired(
    robot, wecom, caplog, site
):
    caplog.set_level(logging.DEBUG, "nodbot")
    robot(READ + ECHO)
    file = wecom.file("错误 1.log", "磁盘已满".encode("gbk") * 9)
    assert "I have 错误 1.log" in wecom.message(MEI, MEI, "file", file).reply
    wecom.ahead = 400
    assert "says" not in wecom.dm("read", LEAD).reply
    wecom.dm("echo first")
    wecom.mention("read")
    assert "1.log says 磁盘已满" in wecom.wait_for("says", TEAM).text
    robot.delivered()
    assert "started" not in wecom.dm("read").reply
    for secret in (file["aeskey"], "private-", "s1gned"):
        assert secret not in caplog.text + wecom.transcript and secret.encode() not in site.stored()


def test_a_quoted_file_is_the_commands_file(robot, wecom):
    robot(READ)
    wecom.mention("read", quote={"msgtype": "file", "file": wecom.file("a.txt", b"hello")})
    assert wecom.wait_for("a.txt says hello").chat == TEAM


def test_a_file_that_cannot_be_had_says_why(robot, wecom, monkeypatch):
    monkeypatch.setattr(frames, "LARGEST_MB", 1)
    robot()
    assert "larger than 1 MB" in wecom.send_file("big", b"x" * (2**20 + 64)).reply
    broken = wecom.file("a.log", b"hello") | {"aeskey": "short"}
    assert "a.log could not be decrypted" in wecom.message(MEI, MEI, "file", broken).reply
    old = wecom.file("a.log", b"hello")
    wecom.ahead = 400
    assert "HTTP 403" in wecom.message(MEI, MEI, "file", old).reply


def test_a_log_sent_alone_is_read_and_any_other_file_gets_buttons(robot, wecom):
    robot(READ + ECHO)
    wecom.send_file("app.txt", "2026-03-05 10:00:00 ERROR 磁盘已满\n".encode("gbk"))
    assert "磁盘已满" in wecom.wait_for("app.txt: 1 error").text
    wecom.send_file("my notes", b"hello")
    wecom.click("read")
    wecom.wait_for("my notes says hello")
    wecom.mention("echo quoting", quote={"msgtype": "file", "file": wecom.file("a", b"hello")})
    wecom.wait_for("Echo: quoting")


def test_a_command_that_exits_gets_a_reply(robot, wecom):
    robot(QUITS)
    wecom.dm("quits 1")
    wecom.wait_for("went wrong in the bot")
