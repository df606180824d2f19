"""Marking findings, and the count that is kept of it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from nodbot import Call, Context, workflow
from nodbot.errors import UsageError
from nodbot.store import LocalStore
from nodbot.testing import Harness, Refused
from nodbot.tools import marks, tallies
from nodbot.tools.findings import Finding
from tests.review_support import TAX, bot, forge, model, mr, no_pauses  # noqa: F401

BOTH, ONE = {"models": ("x", "y"), "template": "v1"}, {"models": ("x",), "template": "v2"}
FINDINGS = {
    "rule": Finding("a.py", 1, "high", "rule", "A key", rule="secret", id="aaaa000000"),
    "both": Finding("a.py", 2, "low", "model", "Zero", id="1e10000000", **BOTH),
    "twin": Finding("a.py", 3, "low", "model", "None", id="1e10ffffff", **ONE),
}
PEOPLE = {"mei": {"slack": "U1", "wecom": "mei"}, "ann": {"slack": "U2"}}


@workflow(open=True)
def shows(ctx: Context, *rounds: str, subject: str = "shop"):
    for names in rounds:
        yield from Call(marks.remember, ctx, [FINDINGS[name] for name in names.split()], subject)


@pytest.fixture
def team():
    with Harness(settings={"people": PEOPLE}) as made:
        yield made


def counts(store):
    store = store._engine.store if isinstance(store, Harness) else store
    found = tallies.read(store)
    return {one.name: (one.useful, one.wrong) for kind in found for one in found[kind]}


def test_a_reviews_card_marks_its_findings_while_it_waits_and_after_a_push(bot, mr):  # noqa: F811
    review = bot.review()
    asked = review.question
    useful, wrong = (button.command.split() for button in asked.card.buttons)
    assert wrong[:3] == ["mark", review.id, "wrong"]
    assert wrong[3] in asked.details
    assert bot.start(*wrong, by="ann").said == [
        f"ann marked as wrong: {wrong[3]} Divides by zero (pay.py:2)"
    ]
    assert review.question.id == asked.id
    review.answer("Post")
    assert [finding["state"] for finding in review.result["findings"]] == ["posted"]
    assert list(counts(bot).values()) == [(0, 1), (0, 1)]  # the model, and the template

    mr.push({"tax.py": TAX})
    again = bot.review()
    choice = bot.start(*again.question.card.buttons[0].command.split(), by="ann")
    assert len(choice.question.options) == 2
    choice.answer([useful[3]])
    assert list(counts(bot).values()) == [(1, 0), (1, 0)]


def test_a_person_has_one_mark_for_each_finding_whatever_their_id_and_the_run(team):
    first, second = (team.start(shows, "both", by="mei").id for _ in range(2))
    team.start("mark", first, "useful", by="slack:U1")
    team.start("mark", first, "有用", by="ann")
    team.start("mark", first.upper(), "Useful", by="ann")
    assert counts(team) == {"x": (2, 0), "y": (2, 0), "v1": (2, 0)}
    assert team.start("mark", second, "误报", "［１E10］，", by="wecom:mei").result == {
        "useful": False,
        "findings": ["1e10000000"],
    }
    assert counts(team) == {"x": (1, 1), "y": (1, 1), "v1": (1, 1)}

    team.start("mark", first, "wrong", by="slack:U3")
    team.configure({"people": PEOPLE | {"bo": {"slack": "U3"}}})  # they get a name
    team.start("mark", first, "useful", by="bo")
    assert counts(team)["x"] == (2, 1)

    team.start("mark", team.start(shows, "both", subject="blog", by="mei").id, "wrong", by="mei")
    assert counts(team)["x"] == (2, 2)


def test_a_model_counts_under_its_own_name_and_once(team):
    same = {"url": "http://127.0.0.1:9/v1", "model": "qwen"}
    team.configure({"models": {"default": same, "x": same, "y": same}})
    team.start("mark", team.start(shows, "both").id, "useful")
    assert counts(team) == {"qwen": (1, 0), "v1": (1, 0)}


def test_with_several_it_asks_which_and_says_nothing_more(team):
    shown = team.start(shows, "twin", "rule both", by="mei").id
    run = team.start("mark", shown, "wrong", by="ann")
    assert run.question.options == ["aaaa A key (a.py:1)", "1e10 Zero (a.py:2)"]
    team.restart()
    run.answer("aaaa, 1e10")
    assert (run.said, run.result["findings"]) == ([""], ["aaaa000000", "1e10000000"])

    run = team.start("mark", shown, "useful", "1e10", by="ann")  # an earlier card's has it too
    run.answer(["1e10ffffff"])
    assert counts(team) == {"secret": (0, 1), "x": (1, 1), "y": (0, 1), "v1": (0, 1), "v2": (1, 0)}

    left = team.start("mark", shown, "useful", by="ann")
    team.wait("2h")
    assert (left.result, left.said) == (None, [])


def test_a_mistake_marks_nothing_and_says_what_to_type(team):
    shown, clean = team.start(shows, "rule both").id, team.start(shows).id
    with pytest.raises(Refused, match="It has aaaa, 1e10"):
        team.start("mark", shown, "wrong", "aaaa", "a")
    with pytest.raises(Refused, match="has no findings to mark"):
        team.start("mark", clean, "wrong")
    with pytest.raises(UsageError, match="useful, wrong"):
        team.start("mark", shown, "good")
    with pytest.raises(UsageError, match="no run nothing"):
        team.start("mark", "nothing", "wrong")
    with pytest.raises(UsageError, match="RUN is missing"):
        team.start("mark")
    assert counts(team) == {}


def test_only_those_who_may_see_the_review_and_start_one_may_mark(team):
    own, shared = team.start(shows, "rule").id, team.start(shows, "rule both", by="mei").id
    with pytest.raises(UsageError, match=f"no run {own}"):
        team.start("mark", own, "wrong", by="ann")
    waiting = team.start("mark", shared, "wrong", by="ann")
    with pytest.raises(Refused):  # its question has the findings' titles
        team._engine.open(waiting.id, team._person("mei"))

    team.configure({"people": PEOPLE, "access": {"review": ["mei"]}})
    waiting.answer(["aaaa"])
    assert 'review = ["mei", "ann"]' in waiting.error
    with pytest.raises(Refused, match="may not start review"):
        team.start("mark", shared, "wrong", by="ann")
    assert counts(team) == {}


def test_a_step_that_a_kill_repeats_neither_counts_twice_nor_undoes_a_later_mark(team):
    shown = team.start(shows, "rule", by="mei").id
    first = team.start("mark", shown, "useful", by="mei")
    team.wait(1)
    team.start("mark", shown, "wrong", by="mei")
    team.wait(1)
    journal = team._engine.store.open(first.id)
    # As after a kill between the write and its record: the step has no outcome.
    journal.append({"type": "retry", "at": team._now, "position": 0, "keep": []})
    first.resume()
    assert (first.status, len(first.steps)) == ("done", 2)
    assert counts(team) == {"secret": (0, 1)}


def test_marks_from_many_threads_all_count_and_old_ones_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(tallies, "ROOM", 1000)
    monkeypatch.setattr(tallies, "MOST_OLDER", 10)
    with closing(LocalStore(tmp_path, lambda: 0, print)) as store:

        def mark(n):
            tallies.record(store, [f"p{n}"], {"f": [f"rule r{n}", "model m"]}, n % 3 > 0, n)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(mark, range(60)))
        assert counts(store)["m"] == (40, 20)
        assert len(counts(store)) < 35
        assert len(json.dumps(store.memory.get("nodbot:marks"))) < 1300
