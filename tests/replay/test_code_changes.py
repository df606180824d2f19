"""Code and settings may change while runs wait."""

import itertools
from datetime import timedelta
from typing import Literal

import pytest
from pydantic import BaseModel, create_model

from nodbot import (
    AskUser,
    Call,
    Card,
    Context,
    Effect,
    Prompt,
    Say,
    Sleep,
    workflow,
)
from nodbot.testing import Harness, Refused, rehearse
from tests.world import TEAM, do, done


def version(*makers):
    """A workflow that takes these steps in order, and returns their results."""

    @workflow
    def flow():
        results = []
        for make in makers:
            results.append((yield from make()))
        return results

    return flow


def ask(text, **options):
    return lambda: AskUser(text, **options)


def call(deed):
    return lambda: Call(do, deed)


def effect(deed):
    return lambda: Effect(do, deed)


def test_an_old_yes_does_not_deploy_to_production(bot):
    run = bot.start(version(ask("Deploy to staging?"), effect("staging")))
    old = run.question.id
    bot.load(version(ask("Deploy to production?"), effect("production")))
    with pytest.raises(Refused, match="withdrawn, because the workflow has changed"):
        run.answer("yes")
    assert (run.question.text, done) == ("Deploy to production?", [])
    assert run.question.id != old
    bot.load(version(ask("Deploy to staging?"), effect("staging")))
    run.resume()
    with pytest.raises(Refused, match="withdrawn"):
        run.answer("yes", question=old)


@pytest.mark.parametrize(
    "changed",
    [
        {"details": "other"},
        {"details": Card(diff="+x")},
        {"labels": {True: "Wipe"}},
        {"approvers": ["everyone"]},
        {"schema": Literal["yes", "no"]},
    ],
    ids=str,
)
def test_a_change_to_anything_that_was_shown_asks_again(bot, changed):
    run = bot.start(version(ask("Go?")))
    bot.load(version(ask("Go?", **changed)))
    with pytest.raises(Refused, match="withdrawn"):
        run.answer("yes")
    assert run.status == "waiting"


def test_an_answer_given_before_changed_steps_rerun_counts_only_for_the_same_question(bot):
    def flow_with(deed, shown):
        @workflow
        def flow():
            plan = yield from Call(do, deed)
            return (yield from AskUser(f"Apply {plan if shown else 'it'}?"))

        return flow

    same = bot.start(flow_with("a", False))
    bot.load(flow_with("b", False))
    same.answer("yes")
    assert same.result is True

    other = bot.start(flow_with("a", True))
    old = other.question.id
    bot.load(flow_with("b", True))
    other.answer("yes")
    assert other.question.text == "Apply b?"
    with pytest.raises(Refused, match="withdrawn"):
        other.answer("yes", question=old)


def test_an_identical_question_keeps_its_id_and_its_half_met_quorum(bot):
    vote = ask("Go?", approvers="leads", quorum=2)
    run = bot.start(version(call("a"), vote))
    run.answer("yes", by="ann")
    id = run.question.id
    bot.load(version(call("new"), call("a"), vote))
    run.resume()
    assert run.question.id == id
    run.answer("yes", by="bo")
    assert (run.result, done) == (["new", "a", True], ["a", "new", "a"])


@pytest.mark.parametrize("inserted", [call("new"), ask("New?")], ids=["call", "question"])
def test_a_rewind_does_not_erase_a_veto(bot, inserted):
    vote = ask("Go?", approvers="leads", quorum=2)
    run = bot.start(version(vote))
    run.answer("yes", by="ann")
    verdict = bot._engine.answer(run.question.id, "no", bot._person("bo"), "test")
    assert verdict.counted
    bot.load(version(inserted, vote))
    run.resume()
    if run.status == "waiting":
        run.answer("yes")
    assert run.result[1] is False


def test_earlier_answers_are_kept_in_order_when_a_step_before_them_changes(bot):
    rest = [lambda: AskUser("Name?", str)] * 3
    run = bot.start(version(call("a"), *rest))
    run.answer("one")
    run.answer("two")
    bot.load(version(call("b"), *rest))
    run.answer("three")
    assert run.result == ["b", "one", "two", "three"]


def test_shortened_code_leaves_no_question_open(bot):
    run = bot.start(version(call("a"), ask("Go?")))
    id = run.question.id
    bot.load(version(call("a")))
    run.resume()
    assert run.result == ["a"]
    with pytest.raises(Refused, match="withdrawn"):
        run.answer("yes", question=id)


def test_a_question_replaced_by_a_sleep_is_withdrawn(bot):
    run = bot.start(version(ask("Go?")))
    id = run.question.id
    bot.load(version(lambda: Sleep("1h")))
    run.resume()
    with pytest.raises(Refused, match="withdrawn"):
        run.answer("yes", question=id)


def test_says_are_no_change(bot):
    run = bot.start(version(lambda: Say("one"), effect("a"), lambda: Say("two"), ask("Go?")))
    bot.load(
        version(effect("a"), lambda: Say("2"), lambda: Say("new"), ask("Go?"), lambda: Say("end"))
    )
    run.answer("yes")
    assert (run.said, done) == (["one", "two", "end"], ["a"])


@pytest.mark.parametrize(("name", "prompts"), [("notes", 1), (None, 2)])
def test_rewording_a_prompt_is_a_change_unless_it_is_named(name, prompts):
    with Harness(replies=["x", "x"]) as bot:
        run = bot.start(version(lambda: Prompt("Write.", name=name), ask("Go?")))
        bot.load(version(lambda: Prompt("Write well.", name=name), ask("Go?")))
        run.answer("yes")
        assert (run.status, len(bot.prompts)) == ("done", prompts)


@pytest.mark.parametrize(("added", "prompts"), [((str, "default"), 1), ((str, ...), 2)])
def test_a_schema_that_gained_a_field_is_read_if_it_can_be_and_asked_again_if_not(added, prompts):
    class Notes(BaseModel):
        text: str

    with Harness(replies=[{"text": "a"}, {"text": "a", "tone": "default"}]) as bot:
        run = bot.start(version(lambda: Prompt("Write.", Notes), ask("Go?")))
        longer = create_model("Notes", __base__=Notes, tone=added)
        bot.load(version(lambda: Prompt("Write.", longer), ask("Go?")))
        run.answer("yes")
        assert (run.result[0], len(bot.prompts)) == ({"text": "a", "tone": "default"}, prompts)


@pytest.mark.parametrize(
    "edited", [[call("b"), effect("x")], [call("a"), effect("y")], [call("a")]]
)
def test_a_change_at_or_before_an_effect_blocks_until_the_code_is_restored(bot, edited):
    original = version(call("a"), effect("x"), ask("Go?"))
    run = bot.start(original)
    bot.load(version(*edited, ask("Go?")))
    with pytest.raises(Refused):
        run.answer("yes")
    assert run.status == "blocked"
    assert "because do has run since" in run.error
    bot.load(original)
    run.retry()
    run.answer("yes")
    assert (run.status, done) == ("done", ["a", "x"])


def test_an_edit_that_raises_leaves_the_question_open(bot):
    original = version(call("a"), ask("Go?"))
    run = bot.start(original)
    bot.load(version(lambda: 1 / 0))
    with pytest.raises(Refused, match=r"ZeroDivisionError.*\nThe question stays open"):
        run.answer("yes")
    bot.load(original)
    run.answer("yes")
    assert run.result == ["a", True]


def test_a_step_that_differs_three_times_running_blocks_and_says_why(bot):
    ticks = itertools.count()
    run = bot.start(version(lambda: AskUser(f"Opened {next(ticks)} minutes ago. Go?")))
    for _ in range(3):
        with pytest.raises(Refused):
            run.answer("yes")
    assert run.status == "blocked"
    assert "ctx.now" in run.error


def test_three_edits_with_a_matching_replay_between_do_not_block(bot):
    run = bot.start(version(ask("0?")))
    for number in range(1, 6):
        bot.load(version(ask(f"{number}?")))
        run.resume()
        run.resume()
    assert run.question.text == "5?"


def test_an_age_worked_out_from_the_workflows_time_is_steady(bot):
    @workflow
    def flow(ctx: Context):
        yield from Sleep("5m")
        age = (ctx.now - ctx.run.started) // timedelta(minutes=1)
        return (yield from AskUser(f"Opened {age} minutes ago. Go?"))

    run = bot.start(flow)
    bot.wait("3d")
    assert run.question.text == "Opened 5 minutes ago. Go?"
    run.answer("yes")
    assert run.result is True


def test_rehearse_catches_a_workflow_that_is_not_steady():
    ticks = itertools.count()
    with pytest.raises(AssertionError, match="differed"):
        rehearse(version(lambda: Call(str, next(ticks)), call("b")))


@pytest.mark.parametrize("before", [{"env": "staging"}, {}])
def test_a_run_keeps_the_settings_that_it_has_read_even_their_absence(bot, before):
    @workflow
    def flow(ctx: Context):
        env = ctx.vars.get("env", "staging")
        if (yield from AskUser("Deploy?")):
            yield from Effect(do, env)

    bot.configure({"vars": before})
    run = bot.start(flow)
    bot.configure({"vars": {"env": "production"}})
    run.answer("yes")
    assert done == ["staging"]


def test_retry_sees_a_setting_that_was_fixed(bot):
    @workflow
    def flow(ctx: Context):
        kept = ctx.vars["kept"]
        yield from Call(do, "a")
        return [kept, ctx.vars["region"]]

    bot.configure({"vars": {"kept": 1}})
    run = bot.start(flow)
    assert "Add it under [vars]" in run.error
    bot.configure(TEAM | {"vars": {"kept": 2, "region": "east"}})
    run.retry()
    assert run.result == [1, "east"]


@pytest.mark.parametrize("before", [{}, {"old": "old-s3cret"}])
def test_making_a_secret_of_a_value_that_its_steps_hold_changes_nothing(bot, before):
    def steps(text):
        return version(effect("old-s3cret at db-password"), ask(text), effect("after"))

    bot.configure({"secrets": before})
    run, changed = bot.start(steps("Use db-password?")), bot.start(steps("Use db-password?"))
    bot.configure({"secrets": {**before, "db": "db-password", "other": "unrelated"}})
    if before:  # with a secret of before in the same step, one can be added at a time
        bot.configure({"secrets": {**before, "db": "db-password"}})
    run.answer("yes")
    assert (run.status, len(run._history.questions), done[2:]) == ("done", 1, ["after"])
    bot.load(steps("Drop db-password?"))
    changed.resume()
    assert changed.question.text == "Drop [secret db]?"
