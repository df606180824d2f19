"""The self-built app's cards, from asking to closing."""

import copy

import pytest

from tests.fakes.wecom_app import HOUR, KAI, LEAD, MEI
from tests.slack.hosting import SHIP, flow
from tests.support import eventually
from tests.wecom.app_hosting import PEOPLE, fake_app, served_app  # noqa: F401

UPDATE = "message/update_template_card"


def asking(options):
    return flow(f'yield from AskUser("Go?", {options})', 'return "Went"')


def test_a_click_closes_its_card_and_a_late_one_is_told_so(bot, wecom):
    bot(SHIP, PEOPLE)
    wecom.type("ship")
    card = wecom.wait_for("[Yes]")
    old = copy.copy(card)
    bot.delivered()
    assert "responsecode" not in str(bot.runs[0].entries)
    wecom.click("Yes")
    wecom.wait_for("Shipped it")
    bot.delivered()
    assert (card.buttons, wecom.find("Approved by mei")) == (["✓ Yes"], [card])
    assert (len(wecom.called(UPDATE)), card.card["replace_text"]) == (1, "✓ Yes")
    assert "Already answered" in wecom.click("No", on=old).reply


def test_a_refused_click_and_a_yes_below_the_quorum_leave_the_buttons(bot, wecom):
    bot(asking('approvers="leads", quorum=2, to="leads"'), PEOPLE)
    wecom.type("go")
    cards = [wecom.wait_for("[Yes]", user) for user in (MEI, LEAD, KAI)]
    assert "leads" in wecom.click("Yes", MEI).reply
    wecom.click("Yes", LEAD)
    bot.delivered()
    assert "Approved by lead" in cards[1].text
    assert [card.buttons for card in cards] == [["Yes", "No"]] * 3
    wecom.click("Yes", KAI)
    eventually(lambda: [card.buttons for card in cards] == [["✓ Yes"]] * 3)
    bot.delivered()
    assert set(wecom.find("Approved by kai")) == set(cards)


def test_a_typed_answer_after_a_restart_closes_every_copy_in_the_chat(bot, wecom):
    bot(SHIP, PEOPLE)
    wecom.type("ship")
    wecom.type(f"resume {eventually(lambda: wecom.find('[Yes]')) and bot.runs[0].id}")
    eventually(lambda: len(wecom.find("[Yes]")) == 2)
    bot.delivered()
    bot.restart()
    wecom.type("拒绝")
    wecom.wait_for("Kept")
    bot.delivered()
    assert [m.buttons for m in wecom.messages if m.card] == [["✓ No"]] * 2
    assert b"responsecode" not in bot.site.stored()


@pytest.mark.parametrize("how", ["expired", "withdrawn"])
def test_a_card_closes_when_its_question_ends_unanswered(bot, wecom, how):
    bot(asking("expires=3600"), PEOPLE)
    wecom.type("go")
    card = wecom.wait_for("[Yes]")
    bot.delivered()
    if how == "expired":
        clock = bot.app.engine.clock
        bot.app.engine.clock = lambda: clock() + 3601
        bot.app.engine.listener.ready(bot.runs[0].id)
    else:
        wecom.type(f"cancel {bot.runs[0].id}")
    eventually(lambda: card.buttons == ["Closed"])
    assert how in card.text.lower()


@pytest.mark.parametrize("code", ["too old", "spent with no answer"])
def test_without_a_good_code_a_short_message_closes_the_question(bot, wecom, code):
    bot(asking('approvers="lead", to="lead"'), PEOPLE)
    wecom.type("go")
    wecom.wait_for("[Yes]", LEAD)
    bot.delivered()
    if code == "too old":
        wecom.later = 73 * HOUR
    else:
        wecom.faults[UPDATE] = ["lost", "lost"]  # the click and the other chat, in either order
    wecom.click("Yes", LEAD)
    wecom.wait_for("Went")
    assert len([m for m in wecom.find("Approved by lead", MEI) if not m.card]) == 1
    assert wecom.wait_for("Approved by lead", LEAD).buttons == ["✓ Yes"]


def test_if_a_clicks_update_fails_the_cards_own_code_closes_it(bot, wecom):
    bot(SHIP)
    wecom.type("ship")
    wecom.wait_for("[Yes]")
    bot.delivered()
    wecom.faults[UPDATE] = [-1]
    assert "Recorded" in wecom.click("Yes").reply
    wecom.wait_for("[✓ Yes]")


def test_ticked_options_reach_the_workflow(bot, wecom):
    bot(flow('return "+".join((yield from AskUser("Where?", list[Literal["eu", "us", "cn"]])))'))
    wecom.type("go")
    wecom.click("Submit", tick=["eu", "cn"])
    wecom.wait_for("eu+cn")


def test_with_no_callback_address_the_words_still_arrive(bot, wecom):
    bot(SHIP)
    wecom.faults["message/send"] = [None, None, 43012]
    wecom.type("ship")
    bot.delivered()
    assert wecom.find("Ship it?") and "Receive Messages" in bot.reports[0]
