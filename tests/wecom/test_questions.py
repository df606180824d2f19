import copy

import pytest

from nodbot.people import Person
from tests.fakes.wecom_robot import KAI, LEAD, MEI, OPS, TEAM
from tests.slack.hosting import SHIP, flow
from tests.support import eventually

FORM = """
from typing import Literal
from pydantic import BaseModel

class Plan(BaseModel):
    region: Literal["east", "west"]
    minutes: int
"""


def ask(arguments):
    return flow(f"value = yield from AskUser({arguments})", 'return f"Got {value!r}"')


def test_a_click_closes_its_card_and_nothing_says_it_twice(robot, wecom):
    robot(SHIP)
    wecom.mention("ship")
    card = wecom.click("Yes").card
    assert "Approved by mei" in card.text and list(card.buttons) == ["✓ Yes"]
    robot.delivered()
    _, question, _, end = wecom.messages
    assert "answer" in question.text and "@mention me" in question.text
    assert ("Shipped it" in end.text, wecom.refusals) == (True, [])


def test_the_card_is_updated_while_the_next_step_still_runs(robot, wecom, tmp_path):
    robot(
        "import os, time\n"
        f"def slow():\n    while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.02)\n"
        + flow('yield from AskUser("Go?")', "yield from Call(slow)", 'return "Finished"')
    )
    wecom.dm("go")
    assert "Approved" in wecom.click("Yes").card.text and not wecom.find("Finished")
    (tmp_path / "go").touch()
    wecom.wait_for("Finished")


def test_a_refused_click_and_half_a_quorum_leave_the_buttons(robot, wecom):
    robot(ask('"Go?", approvers=["leads"], quorum=2'))
    wecom.mention("go")
    assert "@mei: This question is for leads" in wecom.click("Yes").reply
    card = wecom.click("Yes", LEAD).card
    assert "1 of 2" in card.text and list(card.buttons) == ["Yes", "No"]
    assert "already counted" in wecom.click("Yes", LEAD).reply
    assert "Approved by kai" in wecom.click("Yes", KAI).card.text
    wecom.wait_for("Got True")


def test_a_second_click_changes_nothing_and_is_told_so(robot, wecom):
    robot(SHIP)
    wecom.dm("ship")
    stale = copy.copy(wecom.wait_for("[Yes]"))
    wecom.click("Yes")
    wecom.wait_for("Shipped")
    for late in (lambda: wecom.click("No", on=stale), lambda: wecom.click("✓ Yes")):
        assert "Already answered by mei: Yes" in late().reply
    assert not wecom.find("Kept")


def test_an_update_that_comes_too_late_becomes_one_message(robot, wecom):
    robot(SHIP)
    wecom.errors["aibot_respond_update_msg"] = 846604
    wecom.dm("ship")
    click = wecom.click("Yes")
    wecom.wait_for("Shipped")
    robot.delivered()
    assert [m.text for m in click.replies] == ["Recorded: Yes", "✅ Shipped it"]


def test_each_other_chat_is_told_once_and_its_card_closes_when_clicked(robot, wecom):
    robot(ask('"Go?", approvers=["leads"], to=["leads"]'))
    wecom.mention("go")
    robot.delivered()
    wecom.click("Yes", LEAD, wecom.wait_for("[Yes]", LEAD))
    wecom.wait_for("Got True")
    robot.delivered()
    told = [m.chat for m in wecom.find("Approved by lead") if m.kind == "markdown"]
    assert sorted(told) == sorted({m.chat for m in wecom.find("[Yes]")}) and KAI in told
    late = wecom.click("No", KAI, wecom.wait_for("[Yes]", KAI))
    assert "Already answered by lead" in late.reply and list(late.card.buttons) == ["✓ Yes"]


def test_a_chat_that_is_also_named_gets_one_copy(robot, wecom):
    robot(ask('"Go?", to=["ops"]'))
    wecom.mention("go", chat=OPS)
    robot.delivered()
    assert len(wecom.find("[Yes]")) == 1
    wecom.mention("yes", chat=OPS)
    wecom.wait_for("Got True")


def test_a_question_settled_at_the_terminal_is_followed_by_one_message(robot, wecom):
    robot(ask('"Go?", approvers=["login:op"]'))
    wecom.dm("go")
    robot.delivered()
    id, seen = robot.question, len(wecom.messages)
    robot.app.engine.answer(id, "no", Person("login:op", "op"), "terminal", "")
    wecom.wait_for("Got False")
    assert [m.text for m in wecom.messages[seen:-1]] == [f"Go? ({id})\nDeclined by op: No"]


def test_a_question_that_expires_or_is_withdrawn_says_so(robot, wecom):
    robot(SHIP + ask('"Go?", expires=0.3'))
    wecom.dm("go")
    wecom.wait_for("Expired: nobody")
    wecom.mention("ship")
    robot.delivered()
    wecom.dm(f"cancel {next(run.id for run in robot.runs if run.question)}")
    assert "Ship it?" in wecom.wait_for("withdrawn", TEAM).text
    assert list(wecom.click("Yes", on=wecom.wait_for("[Yes]", TEAM)).card.buttons) == ["Closed"]


def test_a_cancel_in_the_same_chat_needs_no_word_about_the_question(robot, wecom):
    robot(SHIP)
    wecom.dm("ship")
    robot.delivered()
    sent = wecom.dm(f"cancel {robot.question}")
    wecom.wait_for("ship was cancelled")
    assert [m.text.split()[0] for m in sent.replies] == ["Cancelling", "ship"]


def test_cards_follow_their_words_and_name_the_question_once(robot, wecom):
    details = 'Card("Plan", buttons=[Button("More", "help")])'
    robot(ask(f'"Go?", details={details}, approvers="leads", quorum=2'))
    wecom.mention("go")
    robot.delivered()
    id = robot.question
    assert [m.text for m in wecom.messages[2:]] == [
        f"Go?\nQuestion {id}\n[Yes] [No]",
        "You can also\nPlan\n[More]",
    ]
    assert wecom.click("Yes", LEAD).card.text.count(id) == 1


@pytest.mark.parametrize(("typed", "result"), [("同意", "Shipped"), ("拒绝{id}", "Kept")])
def test_a_typed_answer_is_confirmed_once_and_before_what_follows(robot, wecom, typed, result):
    robot(SHIP)
    wecom.mention("ship")
    robot.delivered()
    sent = wecom.mention(typed.format(id=robot.question))
    wecom.wait_for(result)
    robot.delivered()
    assert [m.text.strip("✅ ").split()[0] for m in sent.replies] == ["Recorded:", result]


def test_a_list_answers_only_once_something_is_ticked(robot, wecom):
    robot(ask('"Which?", Literal[tuple("abcdefgh")], yes="a"'))
    wecom.dm("go")
    assert "Choose an option first" in wecom.click("Submit").reply
    assert wecom.choose("c").card.card["checkbox"]["disable"]
    wecom.wait_for("Got 'c'")


def test_several_options_can_be_ticked(robot, wecom):
    robot(ask('"Which?", list[Literal["a", "b", "c"]]'))
    wecom.dm("go")
    assert "a, c" in wecom.choose("a", "c").card.text
    wecom.wait_for("Got ['a', 'c']")


def test_more_options_than_a_card_holds_are_listed_and_typed(robot, wecom):
    robot(ask('"Which?", Literal[tuple(f"host{n}" for n in range(30))]'))
    wecom.dm("go")
    robot.delivered()
    assert "host29" in wecom.messages[-1].markdown
    wecom.dm("host29")
    wecom.wait_for("Got 'host29'")


def test_a_form_is_asked_a_field_at_a_time_in_a_group(robot, wecom):
    robot(FORM + ask('"Plan?", Plan'))
    wecom.mention("go")
    prompt = wecom.click("Fill in").reply
    assert "Region" in prompt and "@mention me" in prompt
    wecom.mention("west")
    wecom.mention("２０")
    wecom.wait_for("Got Plan(region='west', minutes=20)")


def test_the_answer_button_picks_one_of_several_questions(robot, wecom):
    robot(ask('"Name?", str'))
    wecom.dm("go")
    first = wecom.wait_for("[Answer]")
    wecom.dm("go")
    eventually(lambda: len(wecom.find("[Answer]")) == 2)
    assert "next message" in wecom.click("Answer", on=first).reply
    wecom.dm("@mei knows")
    wecom.wait_for("Got '@mei knows'")
    assert robot.question not in first.text


def test_nothing_of_a_long_question_is_cut_off_silently(robot, wecom):
    robot(ask('"要部署吗" * 40 + "END", details="".join(f"第{n}行的说明\\n" for n in range(3000))'))
    wecom.dm("go")
    card = wecom.wait_for("[Yes]")
    before = "\n".join(m.text for m in wecom.messages[:-1])
    assert (
        all(f"第{n}行的说明" in before for n in range(3000)) and "要部署吗" * 40 + "END" in before
    )
    assert "in full above" in card.text and "@mention" not in before


def test_a_card_that_is_repeated_has_a_new_task_id_and_both_answer(robot, wecom):
    robot(SHIP)
    wecom.dm("ship")
    first = wecom.wait_for("[Yes]")
    robot.delivered()
    wecom.dm(f"resume {robot.runs[0].id}")
    [_, second] = eventually(lambda: len(found := wecom.find("[Yes]")) == 2 and found)
    assert first.card["task_id"] != second.card["task_id"]
    wecom.click("Yes", on=first)
    assert wecom.wait_for("Shipped").chat == MEI


def test_a_card_outlives_a_kill(site, wecom):
    site.settings('language = "zh"\n' + wecom.settings)
    site.workflow(SHIP)
    process = site.spawn("serve")
    wecom.mention("ship")
    card = eventually(lambda: [m for m in wecom.messages if m.card])[0]
    process.kill()
    process.wait()
    wecom.drop()
    process = site.spawn("serve")
    assert "问题" in wecom.click(next(iter(card.buttons)), on=card).card.text
    wecom.wait_for("Shipped it")
    process.terminate()
    assert process.wait() == 0 and "Traceback" not in process.log.read_text("utf-8")
