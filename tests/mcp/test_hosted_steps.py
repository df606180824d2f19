"""The engine's side: steps that wait for a host."""

from typing import Literal

import pytest
from pydantic import BaseModel

from nodbot import AskUser, Call, Delegate, Effect, Parallel, Prompt, StepFailed, workflow
from nodbot.models import hosted
from nodbot.runtime import hosting
from nodbot.testing import Harness, Refused, rehearse
from tests.world import do, done


class Report(BaseModel):
    passed: bool


@workflow
def fix():
    plan, four = yield from Parallel([Prompt("Plan it."), Call(abs, -4)])
    report = yield from Delegate(f"Do this: {plan}", Report)
    return [report.passed, four]


@workflow
def locked():
    yield Effect(do, "lock")
    try:
        try:
            yield Delegate("Migrate.")
        except StepFailed:
            yield Effect(do, "went on")
    finally:
        try:
            yield Delegate("Tidy up.")
        finally:
            yield Effect(do, "unlock")


@pytest.fixture
def away(bot):
    """A bot whose host replies only when the test does."""
    with Harness(hosted=True) as harness:
        yield harness


def give(bot, run, value, number=None):
    journal = bot._engine.store.open(run.id)
    taken = hosting.give(bot._engine, journal, number or journal.history.offer.number, value)
    bot._settle()
    return taken


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        (int, "3", 3),
        (int, {"value": 3}, 3),
        (int, '{"value": 3}', 3),
        (bool, "false", False),
        (str, "null", "null"),
        (str, 3, "3"),
        (str, {"value": "a"}, "a"),
        (str, "  a\n\n\nb\n", "  a\n\n\nb\n"),
        (str | None, "null", None),
        (str | None, "3", "3"),
        (str | None, 'set {"a": 1}', 'set {"a": 1}'),
        (Literal["a", "b"], "b", "b"),
        (Report, '```json\n{"passed": true}\n```', Report(passed=True)),
        (list[int], "[1, 2]", [1, 2]),
    ],
)
def test_a_value_is_read_as_it_was_meant(kind, given, value):
    assert hosted.read(given, kind) == value


@pytest.mark.parametrize(
    ("kind", "given", "problem"),
    [
        (int, "three", "integer"),
        (str, None, "not text"),
        (str, " ", "empty"),
        (float, float("nan"), "not"),
        (Literal["a", "b"], "c", "'a' or 'b'"),
        (Report, '{"passed": tr', "not valid JSON"),
        (Report, {}, "passed"),
    ],
)
def test_a_wrong_value_is_explained(kind, given, problem):
    with pytest.raises(ValueError, match=problem):
        hosted.read(given, kind)


def test_a_host_does_prompts_and_delegates_once_across_restarts_and_at_no_cost():
    budget = {"budget": {"run_tokens": 1}}
    run = rehearse(fix, hosted=True, replies=["edit", {}, {"passed": True}], settings=budget)
    assert (run.result, run.effects) == ([True, 4], ["Do this: edit"])
    assert [(s["kind"], s.get("model"), s.get("usage")) for s in run.steps] == [
        ("prompt", "MCP host", None),
        ("call", None, None),
        ("delegate", None, None),
    ]


def test_outside_mcp_a_delegate_fails_and_says_what_it_needs():
    run = rehearse(fix, replies=["edit"])
    assert (run.status, run.effects) == ("failed", [])
    assert "Start the workflow as a tool of an MCP host" in run.error


def test_an_abandoned_run_expires_through_its_clean_up_and_waits_for_the_host_no_more(away):
    run = away.start(locked)
    away.wait("23h")
    assert run.status == "waiting"
    away.wait("61m")
    assert done == ["lock", "unlock"]
    assert "It expired: its MCP host did not go on" in run.error
    assert run.status == "cancelled"
    assert "not known whether Migrate. happened" in run.error


def test_after_a_cancel_the_host_is_given_the_clean_up(away):
    run = away.start(locked)
    run.cancel()
    assert not give(away, run, "migrated", number=1)
    assert give(away, run, "tidy")
    assert (run.status, done) == ("cancelled", ["lock", "unlock"])
    assert run.error == "It is not known whether Migrate. happened."


def test_a_value_that_came_before_a_cancel_is_kept(away):
    run = away.start(locked)
    hosting.give(away._engine, away._engine.store.open(run.id), 1, "migrated")
    run.cancel()
    assert run.steps[1]["status"] == "done"


@pytest.mark.parametrize(("answer", "tasks"), [("again", 2), ("happened", 1), ("stop", 1)])
def test_a_failed_delegate_is_handed_out_again_only_if_a_person_says_so(answer, tasks):
    @workflow
    def flow():
        return (yield from Delegate("Deploy."))

    with Harness(hosted=True, replies=[OSError("no network"), "deployed"]) as bot:
        run = bot.start(flow)
        assert "could not do it: no network" in run.error
        run.retry()
        assert run.question.text.startswith("Did Deploy. happen?")
        run.answer(answer)
        assert len(bot.prompts) == len(run.effects) == tasks
        assert run.status == ("failed" if answer == "stop" else "done")


def test_changed_code_gets_a_new_number_for_a_prompt_and_is_blocked_by_a_delegate(away):
    def version(first, second):
        @workflow
        def flow():
            yield Prompt(first)
            yield Delegate(second)

        return flow

    run = away.start(version("One.", "Two."))
    away.load(version("Uno.", "Two."))
    give(away, run, "for the old words")
    assert (run._history.offer.number, run._history.offer.entry["text"]) == (2, "Uno.")
    assert not give(away, run, "late", number=1)
    give(away, run, "fine")
    away.load(version("Uno.", "Dos."))
    run.resume()
    assert (run.status, run._history.offer) == ("blocked", None)


def test_a_prompt_keeps_its_retries_and_its_time_limit(away):
    @workflow
    def flow():
        yield Prompt("Quick.").retry(2, delay="1m").timeout("10m")

    run = away.start(flow)
    away.wait("12m")
    assert run._history.offer.number == 2
    away.wait("10m")
    assert "did not finish within 10" in run.error


def test_only_a_question_that_allows_it_is_relayed_and_allowing_it_asks_again(bot):
    def version(**more):
        @workflow
        def flow():
            yield AskUser("Go?", **more)

        return flow

    run = bot.start(version())
    first = run.question.id
    verdict = bot._engine.answer(first, True, bot._person(None), "mcp", how="relayed")
    assert (verdict.counted, "A person must" in verdict.text) == (False, True)
    bot.load(version(relay=False))
    run.resume()
    assert run.question.id == first
    bot.load(version(relay=True))
    with pytest.raises(Refused, match="has changed"):
        run.answer("yes")
    assert run.question.id != first
