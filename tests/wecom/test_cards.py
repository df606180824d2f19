import pytest

from nodbot.cards import Button, Card
from nodbot.errors import Refused
from nodbot.i18n import speaking
from nodbot.runtime.outbox import Undelivered
from nodbot.runtime.posts import Asked
from nodbot_handlers.wecom import cards
from nodbot_handlers.wecom.pace import Pace
from tests.fakes.wecom_cards import buttons, check_card, options, selection


def control(kind, count, label="选项"):
    values = [{"value": n, "label": f"{label}{n}"} for n in range(count)]
    return {"kind": kind, "options": values, "yes": 0} if count else {"kind": kind}


@pytest.mark.parametrize("language", ["en", "zh"])
def test_every_card_fits_both_modes_open_and_closed(language):
    kinds = [("choice", 2), ("choice", 6), ("choice", 19), ("many", 20), ("text", 0), ("form", 0)]
    for kind, count in kinds:
        asked = Asked("k7m2xa", "很长的问题\n" * 99, control(kind, count, "很长" * 20), True)
        value = [1] if kind == "many" else 1
        with speaking(language):
            made = [
                cards.for_question(asked, cards.new_task_id(), "状态" * 200),
                cards.closed(asked, "t", "状态" * 200, [value]),
                cards.closed(asked, "t", "expired"),
            ]
        for card in made:
            check_card(card, "robot")
            check_card(card, "app")


def test_submitting_a_list_as_it_came_answers_nothing():
    asked = Asked("q", "Which?", control("choice", 7), True)
    card = cards.for_question(asked, "t")
    [key] = buttons(card).values()
    with pytest.raises(Refused, match="Choose an option first"):
        cards.chosen(asked.control, key, selection(card)["q"])
    assert cards.chosen(asked.control, key, selection(card, [options(card)[1]])["q"]) == 0


@pytest.mark.parametrize("key", ["answer:q:2", "answer:q:-1", "answer:q:", "answer:q:x"])
def test_a_key_for_no_option_is_refused(key):
    with pytest.raises(Refused):
        cards.chosen(control("choice", 2), key, [])


def test_labels_that_are_cut_are_numbered_and_given_in_full():
    asked = Asked("q", "Where?", control("choice", 2, "deploy to production-east-"), True)
    assert [label[:3] for label in buttons(cards.for_question(asked, "t"))] == ["1. ", "2. "]
    assert cards.options_in_full(asked.control)[1] == "2. deploy to production-east-1"


def test_options_that_no_card_holds_are_listed_with_what_to_type():
    assert cards.options_in_full(control("many", 25, "Finding "))[24] == "• 24: Finding 24"
    assert cards.options_in_full(control("many", 25, ""))[24] == "• 24"


def test_buttons_take_as_many_cards_as_they_need_and_no_command_is_cut():
    long = Button("Long", "echo " + "x" * 1100)
    made, lines = cards.for_buttons(Card(buttons=[*[Button("Go", "help")] * 7, long]))
    for card in made:
        check_card(card | {"task_id": "t"}, "robot")
    assert ([len(card["button_list"]) for card in made], lines) == (
        [6, 1],
        [f"Long: {long.command}"],
    )


def test_the_pace_leaves_room_for_replies_each_minute_and_each_hour():
    now = 0
    pace = Pace(lambda: now)

    def fill(chat="a", reply=False):
        count = 0
        try:
            while True:
                if not reply:
                    pace.require_spare_room(chat)
                with pace.turn(chat):
                    count += 1
        except Undelivered as error:
            return count, error.wait

    assert (fill(), fill(reply=True), fill("b")) == ((24, 62), (6, 62), (24, 62))
    total = 30
    for now in range(62, 3600, 62):  # noqa: B007
        total += fill()[0]
    assert (total, fill(reply=True)[0]) == (900, 30)
