"""Useful and Wrong on a question's card, open and settled, in each chat and on the web."""

import pytest

from nodbot.tools import tallies
from tests.fakes import slack, wecom_app, wecom_robot
from tests.support import eventually
from tests.web.hosting import LEAD, MEI, PEOPLE, Served, Web
from tests.web.reading import Tab

FLOWS = """
from nodbot.tools import marks
from nodbot.tools.findings import Finding

FOUND = [
    Finding("a", 1, "high", "rule", "Key", rule="<b>secret", id="aaaa000000"),
    Finding("a", 2, "low", "model", "Zero", id="bbbb000000", models=("qwen",), template="v1"),
]

@workflow(open=True)
def look(ctx: Context, count: int):
    yield from Call(marks.remember, ctx, FOUND[:count])
    yield from AskUser("Post?", details=Card("Found", buttons=marks.buttons(ctx, FOUND[:count])))
"""
KEY = "aaaa Key (a:1)"


def rule_has(bot, useful, wrong):
    wanted = [tallies.Tally("<b>secret", useful, wrong)]
    eventually(lambda: tallies.read(bot.app.store)["rule"] == wanted)
    bot.delivered()


@pytest.fixture
def served(request, site, monkeypatch):
    with request.param() as fake:
        bot = Served(site, fake, monkeypatch)
        bot(FLOWS)
        yield bot
        bot.stop()


@pytest.mark.parametrize("served", [slack.FakeSlack], indirect=True)
def test_in_slack_a_mark_is_one_message_in_the_cards_thread(served):
    fake = served.fake
    fake.command("/nodbot look 2")
    card = fake.wait_for("Post?")
    served.delivered()
    before = len(fake.messages)
    fake.click("Wrong", slack.LEAD)
    fake.click("Choose…", slack.LEAD)
    fake.submit({label: [KEY] for label in fake.modal(slack.LEAD)}, slack.LEAD)
    rule_has(served, 0, 1)
    [told] = [m for m in fake.messages[before:] if not m.only_for]
    assert (told.thread, KEY in told.text) == (card.thread, True)

    fake.click("Yes")
    eventually(lambda: card.buttons == ["Useful", "Wrong"])
    card.thread = ""  # as a schedule's card, which stands in the channel itself
    fake.click("Useful")
    assert fake.wait_for("Which findings were useful?").thread == card.ts


@pytest.mark.parametrize("served", [wecom_robot.FakeRobot, wecom_app.FakeWeComApp], indirect=True)
def test_in_wecom_a_mark_is_one_message_and_several_are_a_vote(served):
    fake = served.fake
    types = getattr(fake, "mention", None) or fake.type
    types("look 1")
    eventually(lambda: any("Yes" in m.buttons for m in fake.messages))
    served.delivered()  # the app sends the marks' buttons on a card of their own
    before = len(fake.messages)
    fake.click("Wrong")
    rule_has(served, 0, 1)
    assert ["marked as wrong" in m.text for m in fake.messages[before:]] == [True]

    fake.click("Yes")
    eventually(lambda: all(run.ended for run in served.runs))
    fake.click("Useful")
    rule_has(served, 1, 0)

    types("look 2")
    eventually(lambda: sum("Wrong" in m.buttons for m in fake.messages) == 2)
    fake.click("Wrong")
    fake.click("Submit", tick=[KEY])
    rule_has(served, 0, 1)


def test_on_the_web_the_marks_reach_the_quality_page(site, monkeypatch):
    with Web(site, monkeypatch) as web:
        web(FLOWS)
        mei, lead = Tab(web.client(MEI)), Tab(web.client(LEAD))
        assert "No finding has been marked yet" in mei.open("/quality").text
        mei.types("look 1")
        web.delivered()
        [run] = web.runs
        mei.click("/inbox", "Wrong")
        rule_has(web, 0, 1)
        assert f"mei marked as wrong: {KEY}" in mei.open("/chat").text

        mei.click("/inbox", "Yes")
        lead.click(f"/runs/{run.id}", "Useful")
        rule_has(web, 1, 1)
        page = lead.open("/quality").text
        assert "Rule Useful Wrong Useful rate <b>secret 1 1 50%" in page
        assert "No finding of a model has been marked yet." in page

        web.edit(PEOPLE + '[access]\nreview = ["mei"]')
        eventually(lambda: lead.open("/quality").status == 403)
