"""`--to` on the bot's own machine, with no `[server]`."""

import pytest

from tests.fakes.slack import KAI, LEAD, MEI, OPS_CHANNEL, TEAM_CHANNEL, direct
from tests.laptop.conftest import Laptop
from tests.slack.hosting import SHIP


@pytest.fixture
def terminal(server, capsys):
    server.site.workflow(SHIP)
    return Laptop(server.site, capsys)


def test_in_the_terminal_the_card_also_goes_to_chat(terminal, server, slack):
    lost = terminal("run", "ship", "--to", "me")
    assert (lost.code, "set [server]" in lost.text) == (2, True)
    server.site.config.write_text(
        server.site.config.read_text().replace("[people.mei]", '[people.mei]\nlogin = "tester"')
    )
    asked = terminal("run", "--to", "me", "ship", "v2", "--to=Ops,ops")
    assert (asked.code, "To answer" in asked.text) == (3, True)
    assert sorted(card.channel for card in slack.find("Ship v2?")) == [OPS_CHANNEL, direct(MEI)]
    assert terminal("approve", asked.run["question"]["id"]).run["result"] == "Shipped v2"
    server.at_rest()
    assert len(slack.find("Shipped v2")) == 2


def test_in_chat_names_are_read_as_people_type_them(terminal, server, slack):
    for number, (names, channels) in enumerate([
        ("me", {direct(MEI)}),
        ("leads", {direct(LEAD), direct(KAI)}),
        ("#ops, @lead", {OPS_CHANNEL, direct(LEAD)}),
        (f"<#{OPS_CHANNEL}|>，<@{KAI}>", {OPS_CHANNEL, direct(KAI)}),
    ]):  # fmt: skip
        slack.command(f"/nodbot ship --to {names} v{number}")
        slack.wait_for(f"Ship v{number}?")
        server.at_rest()
        assert {card.channel for card in slack.find(f"Ship v{number}?")} == channels | {
            TEAM_CHANNEL
        }


def test_a_name_that_is_unknown_or_missing_starts_nothing(terminal, server, slack):
    for words, reason in [
        ("--to opz", "Did you mean ops?"),
        ("--to me,nobody", "called nobody"),
        ("--to slack:U0OUT", "There is no channel"),
        ("--to <@U0OUT>", "There is no channel"),
        ("--to", "--to needs"),
        ("--to ,", "--to needs"),
        ("--to --what v2", "--to needs"),
    ]:
        assert reason in slack.command(f"/nodbot ship {words}").reply, words
    assert server.runs == []


def test_someone_who_answered_on_the_web_can_be_named_as_an_approver(server):
    assert server.app.setup().access.members("web:kai") == {"kai"}
