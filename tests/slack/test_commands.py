"""Slash commands, mentions and direct messages."""

import threading

import pytest

from nodbot_handlers.slack import api, incoming, listening
from tests.fakes.http import Response, Server
from tests.fakes.slack import (
    BOT,
    CLOSED_CHANNEL,
    KAI,
    LEAD,
    MEI,
    OPS_CHANNEL,
    OUTSIDER,
    TEAM_CHANNEL,
    direct,
)
from tests.slack.hosting import ECHO, SHIP, flow
from tests.support import eventually

COUNT = """
@workflow(open=True)
def count(file: File):
    text = yield from Call(file.read_text)
    return f"{file.name} says {text}"
"""
QUITS = """
import sys
from typing import Annotated
from pydantic import AfterValidator

@workflow(open=True)
def quits(code: Annotated[int, AfterValidator(lambda code: sys.exit(code))]):
    yield from Say("Never")
"""


def test_a_command_that_exits_holds_up_no_other(bot, slack):
    bot(ECHO + QUITS)
    slack.dm("quits 1")
    slack.dm("echo next")
    slack.wait_for("Echo: next", direct(MEI))
    assert "went wrong in the bot" in slack.messages[0].text


def test_each_run_has_a_thread_under_its_header(bot, slack):
    bot(SHIP)
    slack.command("/ship v2")
    card = slack.wait_for("Ship v2?")
    header = slack.messages[0]
    assert (header.thread, header.mentions, card.thread) == ("", [MEI], header.ts)
    assert header.text.startswith("ship v2\nRun ")
    slack.click("Yes")
    assert slack.wait_for("Shipped v2").thread == header.ts
    eventually(lambda: header.text.endswith("done"))


def test_mention_or_direct_message_is_answered_in_its_thread(bot, slack):
    bot(ECHO)
    mention, dm = slack.mention("echo one"), slack.dm("echo two")
    slack.mention("echo three", thread_ts=mention.ts)
    assert slack.wait_for("Echo: one", TEAM_CHANNEL).thread == mention.ts
    assert slack.wait_for("Echo: two", direct(MEI)).thread == dm.ts
    assert slack.wait_for("Echo: three", TEAM_CHANNEL).thread == mention.ts


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("/nodbot", "x"),
        ("/review", "/review x"),
        ("/nodbot-review", "/review x"),
        ("/Nodbot_Digit_Sum", "/digit-sum x"),
        ("/nodbot-dev", "x"),
        ("/nodbot-dev-review", "/review x"),
        ("/nodbot-own", "/nodbot-own x"),
        ("/undo-review", "/undo-review x"),
        ("/nodbotany", "/nodbotany x"),
    ],
)
def test_slash_command_may_be_renamed(command, line):
    assert incoming.command_line(command, "x", "nodbot-dev", ["review", "nodbot-own"]) == line


@pytest.mark.parametrize(
    ("sent", "typed"),
    [
        (f"<@{BOT}>: review <https://git.test/a?b=1&amp;c=2>", "review https://git.test/a?b=1&c=2"),
        (f"runs <@{BOT}|nodbot>", "runs"),
        ("a &lt;b&gt; &amp;lt; &amp;amp; &quot;", "a <b> &lt; &amp; &quot;"),
        ("&lt;@U0MEI&gt; <@U0MEI|mei>", "<@U0MEI> slack:U0MEI"),
        ("<http://setup.py|setup.py> <tel:5550100|555-0100>", "setup.py 555-0100"),
        (
            "<#C1|ops> <#C2|> <!here> <!subteam^S1|@oncall> <!subteam^S2>",
            "#ops #C2 @here @oncall S2",
        ),
    ],
)
def test_slacks_markup_is_undone(sent, typed):
    assert incoming.typed(sent, BOT) == typed


def test_text_reaches_the_workflow_as_it_was_typed(bot, slack):
    bot(ECHO)
    slack.command("/nodbot-echo a&amp;b &lt;c&gt; <https://x.test/?a=1&amp;b=2>")
    assert slack.wait_for("Echo:").text == "Echo: a&b <c> https://x.test/?a=1&b=2"
    assert "Did you mean" in slack.command("/nodbot ehco").reply
    assert "echo TEXT" in slack.command("/nodbot").reply


def test_what_is_delivered_twice_counts_once(bot, slack):
    bot(ECHO)
    dm = slack.dm(f"<@{BOT}> echo c")
    twin = slack.mention("echo c", channel=direct(MEI), ts=dm.ts)
    for sent in (slack.mention("echo a"), slack.command("/echo b"), dm, twin):
        assert sent.ack == sent.again().ack == {}
    bot.finish()
    assert sorted(run.start["command"] for run in bot.runs) == ["echo a", "echo b", "echo c"]


def test_bots_edits_and_unknown_payloads_are_acknowledged_and_ignored(bot, slack):
    bot(ECHO)
    ignored = [
        slack.dm("echo a", bot_id="B0OTHER"),
        slack.dm("echo a", subtype="message_changed"),
        slack.mention("echo a", edited={"user": MEI}),
        slack.event("message", text="echo a", channel_type="channel"),
        slack.event("message", BOT, direct(MEI), text="echo a", channel_type="im"),
        slack.event("reaction_added"),
        slack.deliver("interactive", {"type": "shortcut", "callback_id": "x"}),
        slack.deliver("interactive", {"type": "view_closed", "view": {"team_id": "T0HOME"}}),
        slack.deliver("slash_commands", {"command": "/echo"}),
    ]
    assert all(sent.ack == {} for sent in ignored)
    bot.finish()
    assert (bot.runs, slack.messages) == ([], [])


def test_replies_are_for_the_asker_alone(bot, slack):
    bot(SHIP)
    assert "You are mei" in slack.command("/nodbot whoami", channel=CLOSED_CHANNEL).reply
    assert "no runs" in slack.mention("runs", thread_ts="1.5").reply
    assert "You are lead" in slack.dm("whoami", LEAD).reply
    assert [(m.channel, m.thread, m.only_for) for m in slack.messages] == [
        (CLOSED_CHANNEL, "", MEI),
        (TEAM_CHANNEL, "1.5", MEI),
        (direct(LEAD), "", ""),
    ]


def test_long_reply_goes_on_when_its_address_is_used_up(bot, slack):
    bot(flow("yield from Sleep(0)", 'return "\\n".join(f"line {n}." for n in range(5000))'))
    slack.command("/go")
    slack.wait_for("line 4999.")
    sent = slack.command(f"/nodbot show {bot.runs[0].id}")
    eventually(lambda: any("line 4999." in m.text for m in sent.replies))
    assert len(sent.replies) > 5
    assert sum(m.text.count("line ") for m in sent.replies) == 5000


def test_someone_not_in_the_settings_is_known_by_their_slack_name(bot, slack):
    bot(settings="")
    assert f'[people.kai]\nslack = "{KAI}"' in slack.dm("whoami", KAI).reply
    slack.scopes.remove("users:read")
    assert f"You are {LEAD}" in slack.dm("whoami", LEAD).reply


def test_typed_yes_answers_the_question_of_its_thread(bot, slack):
    bot(SHIP)
    slack.command("/ship a")
    slack.command("/ship b")
    other = slack.wait_for("Ship a?")
    card = slack.wait_for("Ship b?")
    bot.delivered()
    assert "a?" in slack.mention("yes").reply
    assert "Recorded" in slack.mention("yes", thread_ts=card.thread).reply
    slack.wait_for("Shipped b")
    assert other.buttons


def test_hint_on_the_card_works_when_typed(bot, slack):
    bot(SHIP)
    slack.command("/ship")
    hint = slack.wait_for("Ship it?").text.partition("To answer: @nodbot ")[2]
    assert "Recorded: No" in slack.mention(hint.replace("yes|", "")).reply


def test_resume_brings_the_question_back(bot, slack):
    bot(flow('yield from AskUser("Go?", approvers="leads")'))
    slack.command("/go")
    first = slack.wait_for("Go?")
    run = bot.runs[0].id
    slack.command(f"/nodbot resume {run}", LEAD, OPS_CHANNEL)
    slack.command(f"/nodbot resume {run}", KAI, CLOSED_CHANNEL)
    again, moved = slack.wait_for("Go?", OPS_CHANNEL), slack.wait_for("Go?", direct(KAI))
    assert again.thread == ""
    slack.click("No", KAI, on=moved)
    eventually(lambda: all("Declined by" in card.text for card in (first, again, moved)))


def test_people_from_another_organisation_are_refused_everywhere(bot, slack):
    bot(COUNT + flow('yield from AskUser("Why?", str, approvers="everyone")', 'return "Went"'))
    slack.command("/go")
    slack.click("Answer…")
    slack.modal()
    for act in (
        lambda: slack.command("/go", OUTSIDER),
        lambda: slack.mention("go", OUTSIDER),
        lambda: slack.mention("count", OUTSIDER, files=[slack.file("a", b"a")]),
        lambda: slack.click("Answer…", OUTSIDER),
    ):
        assert "only for people in the organisation" in act().reply
    slack.modals[OUTSIDER] = slack.modals[MEI]
    assert "organisation" in slack.submit({"Your answer": "x"}, OUTSIDER).reply
    assert [run.status for run in bot.runs] == ["waiting"]


def test_colleague_in_another_workspace_of_the_enterprise_is_let_in(bot, slack):
    slack.enterprise, slack.enterprise_users = "E0HOME", {KAI}
    slack.teams[KAI] = "T0SIBLING"
    bot()
    assert "You are kai" in slack.mention("whoami", KAI).reply
    assert "organisation" in slack.mention("whoami", OUTSIDER).reply


def test_acknowledgement_waits_for_the_disk_but_never_for_slow_work(bot, slack, monkeypatch):
    monkeypatch.setattr(listening, "PATIENCE", 60)
    bot(ECHO)
    assert slack.command("/echo first").ack == {}
    assert len(bot.runs) == 1
    monkeypatch.setattr(listening, "PATIENCE", 0.05)
    release, setup = threading.Event(), bot.app.setup
    monkeypatch.setattr(bot.app, "setup", lambda: release.wait() and setup())
    held = [slack.command(f"/echo {number}").ack for number in range(listening.WORKERS)]
    monkeypatch.setattr(listening, "PATIENCE", 60)  # behind a backlog there is no wait at all
    held += [slack.command(f"/echo more {number}").ack for number in range(10)]
    assert len(bot.runs) == 1
    release.set()
    bot.finish()
    assert len(bot.runs) == 1 + len(held)


def test_bug_in_the_bot_still_gets_a_reply(bot, slack, monkeypatch):
    bot()
    monkeypatch.setattr(bot.app.store.memory, "get", None)
    assert "Its log has the details" in slack.command("/nodbot runs").reply


def test_attached_file_is_the_workflows_argument(bot, slack):
    bot(COUNT)
    slack.dm("count", files=[slack.file("说明.txt", "你好".encode("gbk"))])
    slack.wait_for("说明.txt says 你好")
    page = slack.file("a.html", b"<p>", mimetype="text/html")
    slack.mention("count", files=[{"id": page["id"], "file_access": "check_file_info"}])
    assert slack.wait_for("a.html says").text.endswith("<p>")


def test_a_file_with_no_command_is_taken_only_if_it_is_sent_to_the_bot(bot, slack):
    bot(COUNT)
    log = slack.file("app.log", b"2026-03-05 10:00:00 ERROR <!channel> no disk\n")
    slack.event("message", text="", subtype="file_share", channel_type="channel", files=[log])
    slack.mention("", files=[log])
    assert "app.log: 1 error" in slack.wait_for("no disk").text
    slack.dm("", files=[slack.file("a b", b"hello")])
    slack.click("count")
    slack.wait_for("a b says hello")
    assert sorted(run.workflow for run in bot.runs) == ["count", "logs"]


def test_large_file_is_refused_before_it_is_downloaded(bot, slack, monkeypatch):
    bot(COUNT)
    sent = slack.dm("count", files=[slack.file("big", b"x", size=api.LARGEST + 1)])
    assert "larger than 50 MB" in sent.reply
    assert not any("download" in request.path for request in slack.requests)
    monkeypatch.setattr(api, "LARGEST", 10)
    assert "larger than" in slack.dm("count", files=[slack.file("lie", b"x" * 11, size=1)]).reply


def test_sign_in_page_is_not_taken_for_the_file(bot, slack):
    slack.scopes.remove("files:read")
    bot(COUNT)
    assert "files:read" in slack.dm("count", files=[slack.file("a", b"text")]).reply
    assert (bot.runs, list(bot.site.state.glob("files/*/*"))) == ([], [])


def test_token_goes_to_no_other_host(bot, slack):
    bot(COUNT)
    with Server() as other:
        file = slack.file("a", b"text", url_private_download=f"{other.url}/a")
        assert "not stored in Slack" in slack.dm("count", files=[file]).reply
        slack.failures["download"].append(Response(302, b"", {"Location": f"{other.url}/a"}))
        assert "did not hand over" in slack.dm("count", files=[slack.file("a", b"text")]).reply
    assert other.requests == []


def test_only_slacks_own_addresses_are_trusted(bot):
    owns = bot.prepare().channel("slack").api.owns  # it only reads the address
    assert owns("https://files.slack.com/a")
    assert not owns("http://files.slack.com/a")
    assert not owns("https://files.slack.com.example.test/a")
    assert not owns("https://files.slack.com@example.test/a")
    assert not owns("https://example.test/.slack.com")
