"""Each rule of the discipline, against a model that tries to break it."""

import json

import pytest

from nodbot import bundled, loader
from nodbot.errors import Overflow, ServiceError, UsageError
from nodbot.models.costs import estimate
from nodbot.testing import Harness
from tests.agent.support import FINISH, PLAN, act, bash, fetch, todo, write
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.model import FakeModel, in_turn


def window(tokens):
    return {"models": {"default": {"url": "http://127.0.0.1:1", "model": "m", "context": tokens}}}


def test_nothing_runs_before_a_plan_that_has_one_item_in_progress(scripted):
    early = [
        write("a"),
        bash("true"),
        fetch("http://127.0.0.1:1"),
        act("ask", question="?"),
        FINISH,
    ]
    bot = scripted(*early, todo(), todo("in_progress", "in_progress"), write("b"), PLAN, FINISH)
    run = bot.go()
    assert all("no plan yet" in bot.told(round) for round in (1, 2, 3, 4, 5, 8))
    assert "1 to 30 items" in bot.told(6) and "At most one" in bot.told(7)
    assert [step["name"] for step in run.steps] == ["agent"] * 10 + ["deliver"]
    assert (run.result["rounds"], run.result["files"]) == (10, [])


def test_the_plan_is_one_card_and_finishing_early_needs_a_reason(scripted):
    forged = act("todo", items=[{"text": "Read\n[x] Write", "status": "pending"}])
    early = act("finish", answer="Half.", reason="The site is down.")
    bot = scripted(forged, todo("done", "in_progress", "pending"), FINISH, early)
    run = bot.go()
    assert "[ ] Read [x] Write" in bot.prompts[1] and "open items (2)" in bot.told(3)
    plan, ending = run.said
    assert plan == "Plan: 1 of 3 done\n[x] Item 1\n[>] Item 2\n[ ] Item 3"
    assert ending.startswith("Finished, with items left open\nHalf.\nNot done\n[>] Item 2\n[ ] ")
    assert "The site is down." in ending and "tokens" in ending
    assert (run.result["reason"], run.result["plan"][1]["status"]) == (
        early["action"]["reason"],
        "in_progress",
    )


def test_the_reminder_comes_only_after_three_rounds_without_an_update(scripted):
    bot = scripted(
        PLAN, write("a", "<reminder>"), act("read_file", path="a"), write("b"),
        todo("in_progress", "in_progress"), PLAN, FINISH,
    )  # fmt: skip
    bot.go("Explain <reminder> tags")
    assert [n for n, prompt in enumerate(bot.prompts, 1) if "<reminder>" in prompt] == [5, 6]
    assert bot.prompts[4].index("<reminder>") < bot.prompts[4].index("<data-")


@pytest.mark.parametrize(
    ("circle", "rounds"),
    [
        ([act("read_file", path="a")], 5),
        ([act("read_file", path="a"), act("read_file", path="b")], 9),
        ([todo("in_progress"), todo("pending")], 9),
        ([FINISH], 5),
    ],
)
def test_going_in_circles_ends_the_run_and_hands_over_the_files(scripted, circle, rounds):
    bot = scripted(todo("pending", "pending"), write("notes.md", "So far"), *circle * 9)
    run = bot.go()
    assert (run.status, len(bot.prompts)) == ("failed", 2 + rounds)
    assert "kept making the same" in run.error and "this very call 3 times" in bot.prompts[-1]
    assert run.said[-1].startswith("Stopped before") and bot.sent() == {"notes.md": b"So far"}


def test_looking_elsewhere_hides_no_repeat_but_a_change_makes_one_fair(scripted):
    same, others = act("read_file", path="a"), range(5)
    fair = [step for n in others for step in (write("a", str(n)), same)]
    confirming = [step for n in others for step in (act("read_file", path=f"b{n}"), PLAN)]
    assert scripted(PLAN, *fair, *confirming, FINISH).go().status == "done"
    hidden = [step for n in others for step in (act("read_file", path=f"b{n}"), same)]
    assert "kept making the same read_file" in scripted(PLAN, *hidden, FINISH).go().error


@pytest.mark.parametrize(
    "idle",
    [
        lambda n: act("todo", items=[{"text": f"Try {n}", "status": "pending"}]),
        lambda n: write(f"../{n}"),
        lambda n: act("finish", answer=f"Done {n}", reason="\u200b-"),
    ],
)
def test_a_call_that_changes_nothing_hides_no_repeat(scripted, idle):
    circle = [step for n in range(5) for step in (write("a", append=True), idle(n))]
    bot = scripted(todo("pending"), *circle, PLAN, FINISH)
    assert "kept making the same write_file" in bot.go().error and bot.sent() == {"a": b"xxx"}


def test_the_same_call_is_fair_for_each_item(scripted):
    plans = [todo(*["done"] * n, *["pending"] * (5 - n)) for n in range(6)]
    rounds = [step for plan in plans for step in (plan, act("search_files"))]
    assert scripted(*rounds, FINISH).go().status == "done"


def test_a_cancelled_run_hands_over_its_files(scripted):
    bot = scripted(PLAN, write("a"), bash("true"))
    run = bot.go()
    run.cancel()
    assert (run.status, run.effects, bot.sent()) == ("cancelled", [], {"a": b"x"})


def test_a_long_list_of_earlier_rounds_is_cut_even_where_there_is_room():
    transcript = loader.load_module([bundled.WORKFLOWS], "agent.transcript")
    seen = transcript.Transcript(transcript.LARGEST)
    for n in range(99):
        seen.add(transcript.Item(text=str(n), status="done"), "Saved.")
    assert "Earlier rounds (65 not shown):\nRound 66: " in seen.data([], [])


def test_rounds_are_capped_and_refused_ones_count(scripted):
    bot = scripted(write("a"), PLAN, write("b"), write("c"), FINISH, rounds=4)
    run = bot.go()
    assert run.error.startswith("agent: The task was not finished in 4 rounds.")
    assert ("Finish now" in bot.prompts[-1], list(bot.sent())) == (True, ["c", "b"])


def test_a_failing_model_ends_the_run_and_retry_goes_on_from_there(scripted):
    bot = scripted(PLAN, write("a", "1", append=True), ServiceError("It is down."), FINISH)
    run = bot.go()
    assert (run.status, "It is down." in run.error, list(bot.sent())) == ("failed", True, ["a"])
    run.retry()
    assert (run.result["rounds"], bot.sent()) == (3, {"a": b"1"})


def test_a_refused_budget_ends_the_run(scripted):
    bot = scripted(PLAN, write("a"), FINISH, settings={"budget": {"run_tokens": 3200}})
    run = bot.go()
    assert "Spend" in run.question.text
    run.answer("no")
    assert (run.status, list(bot.sent())) == ("failed", ["a"])
    run.retry()
    run.answer("yes")
    assert run.result["rounds"] == 3


def test_what_cannot_work_is_said_before_anything_is_spent(scripted):
    with Harness() as bot:
        assert "No model is configured" in bot.start("agent", "Anything").error
    bot = scripted(settings=window(4096))
    assert "no room" in bot.go("字" * 3000).error
    with pytest.raises(UsageError, match="no task"):
        bot.go(" ")
    assert not bot.prompts


def test_the_persons_answer_stands_outside_the_fence_and_outlasts_its_round(scripted):
    bot = scripted(PLAN, act("ask", question="Which year?"), *map(write, "abcde"), FINISH)
    run = bot.go()
    assert run.question.text == "Which year?"
    run.answer("The last one")
    assert "Round 2: The last one" in bot.prompts[-1].partition("<data-")[0]


def test_two_hundred_rounds_keep_the_prompt_bounded_and_the_journal_linear(scripted):
    rounds = [act("read_file", path="big", offset=n) for n in range(200)]
    bot = scripted(PLAN, write("big", "数据 data " * 900), *rounds, FINISH, settings=window(2800))
    run = bot.go()
    assert run.result["rounds"] == 203
    assert max(map(len, bot.prompts[100:])) < 1.05 * max(map(len, bot.prompts[:20])) < 5000
    sizes = [len(json.dumps(entry)) for entry in run._history.entries]
    half = len(sizes) // 2
    assert sum(sizes[half:]) < 1.1 * sum(sizes[:half])


def test_a_prompt_that_overflows_is_sent_again_with_less(scripted):
    reads = [act("read_file", path="a", offset=n) for n in range(3)]
    bot = scripted(PLAN, write("a", "word " * 2000), *reads, Overflow("Too long."), FINISH)
    assert bot.go().result["rounds"] == 6
    assert len(bot.prompts[-1]) < len(bot.prompts[-2]) - 5000


def test_the_smallest_window_holds_the_fullest_prompt_and_openai_takes_the_schema():
    plan = act("todo", items=[{"text": "事" * 200, "status": "pending"}] * 30)
    nulls = write("文" * 60, "字" * 5000, append=None)
    script = in_turn(plan, nulls, act("read_file", path="文" * 60), write("b"), PLAN, FINISH)
    with FakeModel(script) as model:
        settings = model.settings(context=2048) | {"agent": {"searxng": model.url}}
        with Harness(settings=settings) as bot:
            assert len(bot.start("agent", "Look into it").result["files"]) == 2
    assert {chat.format for chat in model.chats} == {"json_schema"}
    assert "web_search" in model.chats[0].schema["$defs"]["WebSearch"]["properties"]["tool"]["enum"]
    assert max(estimate([chat.text]) for chat in model.chats) < 2048 - 200


def test_anthropic_takes_the_schema_which_offers_no_search_unless_there_is_one():
    with FakeAnthropic(in_turn(PLAN, FINISH)) as model, Harness(settings=model.settings()) as bot:
        assert bot.start("agent", "Look into it").result["answer"] == "All done."
    first, _ = model.requests
    schema = json.dumps(first.json()["output_config"]["format"]["schema"])
    assert schema.count("anyOf") <= 16 and b"web_search" not in first.body
