"""Messages arrive whatever Slack does, and are changed in place."""

import re
import threading

import pytest

from nodbot_handlers.slack import listening, sending
from tests.fakes.http import Response
from tests.fakes.slack import (
    BOT_TOKEN,
    CLOSED_CHANNEL,
    LEAD,
    MEI,
    OPS_CHANNEL,
    TEAM_CHANNEL,
    direct,
)
from tests.slack.hosting import ECHO, PEOPLE, SHIP, flow
from tests.slack.test_backlog import COUNT
from tests.support import eventually

DIFF = "".join(f"+line {n}\n" for n in range(1500))
WITH_DIFF = flow(f'yield from AskUser("Commit?", details=Card("Change", diff={DIFF!r}))')


def test_closing_a_long_card_touches_only_its_last_page(bot, slack):
    bot(flow('yield from AskUser("Go?", details="a line of text\\n" * 2000)'))
    slack.command("/go")
    last = slack.wait_for("Go?")
    pages = slack.find("a line of text")
    assert len(pages) > 2
    assert sum(page.text.count("a line of text") for page in pages) == 2000
    slack.click("Yes")
    assert slack.wait_for("Approved") is last
    bot.delivered()
    assert [m for m in slack.messages if m.updates and m.thread] == [last]


def test_keyed_message_grows_and_shrinks_in_place(bot, slack):
    steps = []
    for text in ('"short"', '"long text\\n" * 2000', '"over"'):
        steps += [
            f'yield from Say({text}, key="k", to="ops")',
            f'yield from AskUser(({text})[:4] + "?")',
        ]
    bot(flow(*steps))
    slack.command("/go")
    first = slack.wait_for("short", OPS_CHANNEL)
    slack.click("Yes", on=slack.wait_for("shor?"))
    asked = slack.wait_for("long?")
    assert len(slack.find("long text")) > 1
    slack.click("Yes", on=asked)
    slack.wait_for("over?")
    assert (slack.find("", OPS_CHANNEL), first.text) == ([first], "over")


def test_long_diff_is_uploaded_once_before_the_buttons(bot, slack):
    bot(WITH_DIFF)
    slack.command("/go", channel=CLOSED_CHANNEL)
    slack.wait_for("Commit?")
    header, card, file, question = slack.messages
    assert "Attached: changes.diff" in card.text
    assert (file.file, file.channel) == (("changes.diff", DIFF.encode()), direct(MEI))
    assert card.thread == file.thread == question.thread == header.ts
    slack.click("Yes")
    slack.wait_for("Approved")
    bot.delivered()
    assert (len(slack.find("(file")), card.updates) == (1, 0)


def test_card_is_one_message_and_its_file_follows(bot, slack):
    card = f'Card("Change", diff={DIFF!r}, footer="Cheap", buttons=[Button("More", "help")])'
    bot(flow(f"yield from Say({card})"))
    slack.command("/go")
    slack.wait_for("(file")
    bot.delivered()
    assert [m.text for m in slack.messages[1:]] == [
        "Change\nAttached: changes.diff\nCheap\n[More]",
        "(file changes.diff)",
    ]


def test_quick_commands_are_answered_in_order_through_a_rate_limit(bot, slack):
    bot(ECHO)
    slack.limit("chat.postMessage", 1)
    lines = [f"{word}{number}" for number in range(3) for word in ("echo ", "nope")]
    for line in lines:
        assert slack.command(f"/nodbot {line}").ack == {}
    slack.wait_for(lines[-1])
    assert (re.findall(r"echo \d|nope\d", slack.transcript), slack.too_soon) == (lines, [])


def test_command_does_not_overtake_the_file_that_was_sent_before_it(bot, slack, monkeypatch):
    monkeypatch.setattr(listening, "PATIENCE", 0)
    bot(COUNT)
    release, download = threading.Event(), slack._download
    monkeypatch.setattr(slack, "_download", lambda *given: release.wait(60) and download(*given))
    assert slack.dm("", files=[slack.file("a.txt", b"the text")]).ack == {}
    assert slack.dm("count").ack == {}
    release.set()
    slack.wait_for("the text")


def test_short_diff_is_shown_on_the_card(bot, slack):
    bot(flow('yield from Say(Card(diff="-old\\n+new\\n"))'))
    slack.command("/go")
    assert slack.wait_for("-old").text == "-old\n+new"


@pytest.mark.parametrize("why", ["files:write", "HTTP 403"])
def test_diff_that_cannot_be_uploaded_is_shown_in_pages(bot, slack, why, monkeypatch):
    monkeypatch.setattr(sending, "UPLOAD_TRIES", 2)
    slack.scopes.discard(why)
    slack.failures["upload"] += [Response(403, b"blocked")] * 2
    bot(WITH_DIFF)
    slack.command("/go")
    assert slack.wait_for("Commit?").buttons
    assert why in slack.wait_for("changes.diff could not be attached").text
    assert slack.transcript.count("+line ") == 1500
    assert "Attached:" not in slack.transcript


def test_files_are_attached_masked_and_those_that_cannot_be_are_named(bot, slack):
    (bot.site.root / "log").write_bytes(b"\xff token " + BOT_TOKEN.encode())
    (bot.site.root / "empty").touch()
    files = [f"File({name!r}, {str(bot.site.root / name)!r})" for name in ("log", "empty", "gone")]
    bot(
        'def chart(ctx: Context) -> File:\n    return ctx.save("a.png", b"\\0PNG")\n'
        + flow(
            "saved = yield from Call(chart, ctx)",
            f'yield from AskUser("Go?", details=Card(files=[saved, {", ".join(files)}]))',
        )
    )
    slack.command("/go")
    slack.wait_for("Go?")
    assert [m.file for m in slack.messages if m.file] == [
        ("a.png", b"\0PNG"),
        ("log", b"\xff token [secret slack.bot_token]"),
    ]
    assert "empty could not be attached. It is empty" in slack.transcript
    assert "gone could not be attached. No such file" in slack.transcript


def test_run_in_a_channel_without_the_bot_goes_to_the_starter(bot, slack):
    bot(SHIP)
    slack.command("/ship", channel=CLOSED_CHANNEL)
    card = slack.wait_for("Ship it?", direct(MEI))
    [header] = slack.find("/invite @nodbot")
    assert card.thread == header.ts
    bot.delivered()
    slack.dm("yes", thread_ts=header.ts)
    slack.wait_for("Shipped it", direct(MEI))


def test_run_follows_the_starter_when_the_bot_is_removed(bot, slack):
    bot(SHIP)
    slack.command("/ship")
    slack.wait_for("Ship it?")
    slack.channels[TEAM_CHANNEL] = False
    slack.click("Yes")
    slack.wait_for("Shipped it", direct(MEI))
    slack.wait_for("/invite", direct(MEI))


def test_named_channel_is_tried_until_the_bot_is_invited(bot, slack, caplog):
    slack.channels[OPS_CHANNEL] = False
    bot(flow('yield from AskUser("Go?", to=["ops", "lead"])'))
    slack.command("/go")
    slack.wait_for("Go?", TEAM_CHANNEL)
    slack.wait_for("Go?", direct(LEAD))
    eventually(lambda: "/invite @nodbot" in caplog.text)
    slack.channels[OPS_CHANNEL] = True
    assert slack.wait_for("Go?", OPS_CHANNEL).buttons
    assert not slack.find("", direct(MEI))


def test_retry_after_holds_back_every_run(bot, slack):
    bot(ECHO)
    slack.limit("chat.postMessage", 1)
    slack.command("/echo 0")
    eventually(lambda: bot.app.channel("slack").api._paused)
    for number in range(1, 6):
        slack.command(f"/echo {number}")
    eventually(lambda: len(slack.find("Echo:")) == 6)
    assert slack.too_soon == []


@pytest.mark.parametrize("failure", [Response(0), Response(502, b"<html>"), "internal_error"])
def test_outage_delays_messages_and_keeps_their_order(bot, slack, failure):
    bot(flow('yield from Say("one")', 'yield from Say("two")', 'yield from AskUser("three")'))
    slack.failures["chat.postMessage"] += [failure] * 2
    slack.command("/go")
    slack.wait_for("three")
    assert [m.text.split()[0] for m in slack.messages] == ["go", "one", "two", "three"]


def test_deleted_card_is_posted_anew(bot, slack):
    bot(flow('yield from AskUser("Go?", approvers="leads", quorum=2)'))
    slack.command("/go")
    slack.messages.remove(card := slack.wait_for("Go?"))
    slack.click("Yes", LEAD, on=card)
    new = slack.wait_for("1 of 2")
    assert (new.thread, new.buttons) == (card.thread, card.buttons)


def test_locked_thread_does_not_lose_the_message(bot, slack):
    bot(ECHO)
    slack.failures["chat.postMessage"].append("restricted_action_thread_locked")
    slack.mention("echo hi")
    assert slack.wait_for("Echo: hi").thread == slack.messages[0].ts


def test_refused_layout_goes_out_as_words_that_can_be_answered(bot, slack):
    bot(flow('yield from AskUser("First?")', 'yield from AskUser("Second?")'), PEOPLE)
    slack.command("/go")
    slack.wait_for("First?")
    slack.failures["chat.postMessage"].append("invalid_blocks")
    slack.click("Yes")
    card = slack.wait_for("Second?")
    assert (card.buttons, "@nodbot answer" in card.text) == ([], True)
    assert "invalid_blocks" in bot.reports[0]
