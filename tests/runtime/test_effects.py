"""An effect is never repeated silently; and what `retry` and `cancel` do around one."""

import threading
from contextlib import suppress

import pytest

from nodbot import (
    AskUser,
    Blocked,
    Call,
    Context,
    Effect,
    NotDone,
    Parallel,
    Say,
    Sleep,
    StepFailed,
    workflow,
)
from nodbot.runtime import survivors
from nodbot.store import Store
from nodbot.testing import Refused
from nodbot.tools.forges import Busy
from tests.support import eventually
from tests.world import do, do_then_fail, done, troubles, was_done


class Kill(BaseException):
    """Passes through the engine as a kill would, recording nothing."""


@workflow
def unchecked():
    return (yield from Effect(do_then_fail, "a").retry(5))


@pytest.mark.parametrize(
    ("answer", "status", "deeds"),
    [
        ("Run it again", "done", ["a", "a"]),
        ("It happened", "done", ["a"]),
        ("stop", "failed", ["a"]),
    ],
)
def test_after_an_error_a_person_decides_even_if_retries_are_allowed(bot, answer, status, deeds):
    troubles["a"] = [TimeoutError("read timed out")]
    run = bot.start(unchecked)
    bot.wait("30d")
    assert run.question.options == ["Run it again", "It happened", "Stop"]
    assert "read timed out" in run.question.details
    with pytest.raises(Refused, match="Choose one of"):
        run.answer("yes")
    run.answer(answer)
    assert (run.status, done) == (status, deeds)


def test_retry_after_stop_asks_again_and_does_not_repeat(bot):
    troubles["a"] = [TimeoutError()]
    run = bot.start(unchecked)
    first = run.question.id
    run.answer("stop")
    run.retry()
    assert (run.question.id != first, done) == (True, ["a"])


def test_not_done_fails_the_step_or_is_tried_again(bot):
    @workflow
    def flow(deed: str, attempts: int):
        return (yield from Effect(do, deed).retry(attempts))

    troubles.update(a=[NotDone("refused")], b=[NotDone("refused")])
    once, twice = bot.start(flow, "a", 1), bot.start(flow, "b", 2)
    bot.wait("1m")
    assert (once.error, twice.result) == ("do: refused", "b")
    once.retry()
    assert (once.result, done) == ("a", ["b", "a"])


@pytest.mark.parametrize("trouble", [ConnectionError(), Kill()])
@pytest.mark.parametrize(("effect", "begun"), [(do_then_fail, 1), (do, 2)])
def test_the_check_decides_whether_it_runs_again(bot, effect, begun, trouble):
    @workflow
    def flow():
        yield from AskUser("Go?")
        return (yield from Effect(effect, "a").check(was_done))

    troubles["a"] = [trouble]
    run = bot.start(flow)
    try:
        run.answer("yes")
    except Kill:
        bot.restart()
    bot.wait("1m")
    assert (run.result, done, len(run.effects)) == ("a", ["a"], begun)


@pytest.mark.parametrize(
    ("effect", "trouble", "asked"),
    [(do_then_fail, Kill(), False), (do, ConnectionError(), False), (do, Kill(), True)],
)
def test_an_attempt_on_another_machine_has_ended_only_if_it_said_so(
    bot, monkeypatch, effect, trouble, asked
):
    @workflow
    def flow():
        yield from AskUser("Go?")
        return (yield from Effect(effect, "a").check(was_done))

    monkeypatch.setattr(Store, "spans_machines", True)
    monkeypatch.setattr(survivors, "_machine", lambda: "east 1")
    monkeypatch.setattr(survivors, "_alive", lambda intent: False)
    troubles["a"] = [trouble]
    run = bot.start(flow)
    with suppress(Kill):
        run.answer("yes")
    monkeypatch.setattr(survivors, "_machine", lambda: "west 2")
    bot.restart()
    bot.wait("1m")
    if asked:
        assert ("may still be running on east." in run.question.details, done) == (True, [])
        run.answer("again")
    assert (run.result, done) == ("a", ["a"])


def test_an_effect_that_keeps_failing_is_not_run_for_ever(bot):
    @workflow
    def flow():
        yield from Effect(do, "a").check(lambda: was_done("a"))

    troubles["a"] = [ValueError("bug")] * 10
    run = bot.start(flow)
    bot.wait("1h")
    assert (run.error, len(run.effects)) == ("do: ValueError: bug", 2)


def test_a_check_that_fails_is_retried_and_then_a_person_is_asked(bot):
    @workflow
    def flow():
        return (yield from Effect(do_then_fail, "a").check(lambda: do("look")).retry(3))

    troubles.update(a=[OSError()], look=[OSError("down")] * 2)
    run = bot.start(flow)
    bot.wait("1h")
    assert "Its check failed too: down" in run.question.details
    run.answer("again")
    assert (run.result, run.effects) == ("look", ["do_then_fail"]), "the check knew by then"


def test_an_effect_that_returned_is_done_though_its_result_cannot_be_stored(bot):
    @workflow
    def flow():
        result = yield from Effect(lambda: do("a") and object())
        yield from Call(do, "b")
        return result

    troubles["b"] = [OSError()]
    run = bot.start(flow)
    run.retry()
    assert (run.result, done) == (None, ["a", "b"])
    assert "cannot be stored" in run.said[0]


gate = threading.Event()


def slow(deed):
    gate.wait(30)
    return do(deed)


def test_the_check_is_not_believed_while_the_timed_out_attempt_lives(bot, monkeypatch):
    @workflow
    def flow():
        return (yield from Effect(slow, "a").timeout("10ms").check(was_done).retry(3))

    monkeypatch.setattr(survivors, "GRACE", 0.1)
    gate.clear()
    run = bot.start(flow)
    bot.wait("1h")
    assert "may still be running" in run.question.details
    gate.set()
    eventually(lambda: done)
    run.answer("again")
    assert (run.result, done, run.effects) == ("a", ["a"], ["slow"])


def test_retry_goes_on_from_the_step_that_failed(bot):
    @workflow
    def flow():
        yield from Effect(do, "charge")
        try:
            yield from Call(do, "quote")
        except StepFailed:
            yield from Say("trouble")
            yield from AskUser("Seen?")
            raise
        yield from Effect(do, "ship")

    troubles["quote"] = [OSError(), OSError()]
    run = bot.start(flow)
    for _ in range(2):
        run.answer("yes")  # asked afresh for each failure
        run.retry()
    assert (run.status, done, run.said) == ("done", ["charge", "quote", "ship"], ["trouble"] * 2)


def lock_migrate_unlock():
    yield from Effect(do, "lock")
    try:
        yield from Effect(do, "work")
    finally:
        yield from Effect(do, "undo").named("unlock")


def charge_refund():
    yield from Effect(do, "lock")
    try:
        yield from Call(do, "work")
    except StepFailed as error:
        yield from Effect(do, "undo").named("unlock")
        raise Blocked("refunded") from error


@pytest.mark.parametrize("fn", [lock_migrate_unlock, charge_refund])
def test_retry_refuses_once_clean_up_has_changed_the_world(bot, fn):
    troubles["work"] = [NotDone()]
    run = bot.start(workflow(fn))
    with pytest.raises(Refused, match=r"unlock has run since. Start a new run"):
        run.retry()
    assert done == ["lock", "undo"]


def test_fixed_code_cannot_slip_a_step_in_before_clean_up_that_has_run(bot):
    def version(broken):
        @workflow
        def flow():
            yield from Effect(do, "lock")
            try:
                assert not broken
                yield from Effect(do, "migrate")
            finally:
                yield from Effect(do, "unlock")

        return flow

    run = bot.start(version(True))
    bot.load(version(False))
    with pytest.raises(Refused, match="has run since"):
        run.retry()
    assert (run.status, done) == ("failed", ["lock", "unlock"])


def test_only_failed_and_blocked_runs_can_be_retried(bot):
    @workflow
    def flow():
        if not (yield from AskUser("Go?")):
            raise Blocked("ask the DBA first")

    run = bot.start(flow)
    with pytest.raises(Refused, match="has not failed"):
        run.retry()
    run.answer("no")
    assert (run.status, run.error) == ("blocked", "ask the DBA first")
    run.cancel()
    with pytest.raises(Refused, match="nothing to retry"):
        run.retry()
    with pytest.raises(Refused, match="already cancelled"):
        run.cancel()


def test_cancel_withdraws_the_question_and_runs_clean_up(bot):
    @workflow
    def flow():
        try:
            yield from AskUser("Go?")
            yield from Effect(do, "deploy")
        except Exception:
            yield from Effect(do, "swallowed")
        finally:
            yield from Effect(do, "unlock")
            yield from Sleep("1m")
            yield from Say("clean")

    run = bot.start(flow)
    question = run.question.id
    run.cancel()
    bot.restart()
    bot.wait("1m")
    assert (run.status, done, run.said) == ("cancelled", ["unlock"], ["clean"])
    with pytest.raises(Refused, match="cancelled"):
        run.answer("yes", question=question)


def cancel_from_outside(ctx: Context, deed):
    """Twice, as a double click does, while this step holds the driver's lock."""
    for _ in range(2):
        ctx._session.engine.cancel(ctx.run.id, ctx.starter)
    return do(deed)


def test_cancel_lets_the_running_effect_finish_and_stops_the_next(bot):
    @workflow
    def flow(ctx: Context):
        try:
            yield from Effect(cancel_from_outside, ctx, "first")
            yield from Effect(do, "second")
        finally:
            yield from Effect(cancel_from_outside, ctx, "clean")
            yield from Effect(do, "up")

    run = bot.start(flow)
    assert (run.status, done) == ("cancelled", ["first", "clean", "up"])
    assert [step["status"] for step in run.steps] == ["done", "skipped", "done", "done"]


def test_cancel_starts_no_more_of_a_parallel(bot):
    @workflow
    def flow(ctx: Context):
        try:
            yield from Parallel([Call(cancel_from_outside, ctx, "a"), Call(do, "b"), Call(do, "c")])
        finally:
            yield from Sleep(1)
            yield from Call(do, "clean")

    run = bot.start(flow)
    bot.wait(1)
    assert (run.status, done) == ("cancelled", ["a", "clean"])


@pytest.mark.parametrize("cancel_during", ["work", "unlock"])
def test_a_cancel_that_arrives_as_the_work_ends_skips_no_clean_up(bot, cancel_during):
    def step(ctx, deed):
        return Effect(cancel_from_outside, ctx, deed) if deed == cancel_during else Effect(do, deed)

    def tidy(ctx):
        yield from step(ctx, "unlock")
        yield from Parallel([Call(do, "a"), Call(do, "b")])

    @workflow
    def flow(ctx: Context):
        try:
            yield from step(ctx, "work")
        finally:
            yield from tidy(ctx)
        yield from Effect(do, "more")

    run = bot.start(flow)
    assert (run.status, done) == ("cancelled", ["work", "unlock", "a", "b"])


def test_a_cancelled_run_says_which_effect_is_still_in_doubt(bot):
    troubles["a"] = [TimeoutError()]
    run = bot.start(unchecked)
    run.cancel()
    assert (run.status, run.error) == (
        "cancelled",
        "It is not known whether do_then_fail happened.",
    )


@pytest.mark.parametrize(
    ("step", "asked", "pause"), [(Effect, 20, 20), (Call, 20, 20), (Call, 99, 1)]
)
def test_a_rate_limit_is_waited_out_if_the_tries_would_last_that_long(bot, step, asked, pause):
    @workflow
    def flow():
        yield from step(do, "post").retry(6, on=Busy)

    troubles["post"].append(Busy("Slow down.", asked))
    run = bot.start(flow)
    bot.wait(pause - 0.5)
    assert done == []
    bot.wait(1)
    assert (run.status, done) == ("done", ["post"])
