"""An agent's start is no person's click, and what it reads is no review of the team's."""

from contextlib import contextmanager

import pytest

from tests.review_support import *  # noqa: F403
from tests.review_support import WATCH, states


@contextmanager
def as_agent(bot):
    bot._notes = {"hosted": True}
    yield
    bot._notes = None


@pytest.mark.parametrize("name", ["post", "auto", "approve-mr", "merge"])
def test_nothing_is_written_to_the_forge_until_a_person_says_so(bot, forge, mr, name):
    shown = bot.review(WATCH).id if name == "post" else None
    bot.set(post="auto")
    with as_agent(bot):
        run = (
            bot.review(post=shown) if name in ("post", "auto") else bot.start(name, "123", mr.head)
        )
    assert (run.status, forge.count("WRITE")) == ("waiting", 0)
    run.answer("yes")
    assert (run.status, forge.count("WRITE") > 0) == ("done", True)


def test_a_mark_is_the_person_s_choice(bot):
    review = bot.review(WATCH)
    with as_agent(bot):
        run = bot.start("mark", review.id, "wrong", by="mei")
    assert "record_marks" not in [step["name"] for step in run.steps]
    run.answer(run.question.options[0])
    assert len(run.result["findings"]) == 1


@pytest.mark.parametrize(("blind", "answer"), [(True, None), (False, None), (False, "no")])
def test_an_agent_s_review_neither_spares_nor_joins_the_team_s(bot, mr, model, blind, answer):
    bot.set(post="auto")
    model.blind = blind
    with as_agent(bot):
        run = bot.review()
    if answer:
        run.answer(answer)
    model.blind = not blind
    assert states(bot.review(WATCH)) == ({"Divides by zero": "posted"} if blind else {})
