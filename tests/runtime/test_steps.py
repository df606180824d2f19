import asyncio
import sys
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Literal

import pytest
from pydantic import BaseModel, SecretStr

from nodbot import (
    AskUser,
    Call,
    Card,
    Context,
    Effect,
    File,
    Parallel,
    Prompt,
    Say,
    Sleep,
    Start,
    StepFailed,
    workflow,
)
from nodbot.testing import Harness, Refused, rehearse
from tests.world import TEAM, do, done, troubles


def test_no_recorded_step_runs_again(bot):
    @workflow
    def flow():
        first = yield from Call(do, "a")
        yield from AskUser("Go on?")
        second = yield Call(do, "b")
        yield from AskUser("And on?")
        return first + second

    run = bot.start(flow)
    run.answer("yes")
    bot.restart()
    run.answer("yes")
    assert (run.result, done) == ("ab", ["a", "b"])


class Colour(Enum):
    RED = "red"


class Order(BaseModel):
    when: datetime
    colour: Colour


@dataclass
class Point:
    x: int


def typed() -> tuple[Order, Point, dict[int, bytes], set[str]]:
    order = Order(when=datetime(2026, 1, 2, tzinfo=UTC), colour=Colour.RED)
    return order, Point(1), {7: b"\xff\0"}, {"a"}


def test_a_result_is_rebuilt_from_the_return_annotation_live_and_on_replay():
    @workflow
    def flow():
        value = yield from Call(typed)
        yield from AskUser(f"Equal: {value == typed()}")
        return value == typed()

    run = rehearse(flow, answers=["yes"])
    assert (run.result, run.steps[1]["name"]) == (True, "Equal: True")


class Login(BaseModel):
    password: SecretStr


def nan() -> float:
    return float("nan")


def login() -> Login:
    return Login(password=SecretStr("hunter2-hunter2"))


def lies() -> int:
    return "seven"


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (nan, "float"),
        (lambda: [float("nan")], "NaN"),
        (lambda: {"a": b"x"}, "type bytes"),
        (lambda: {1: "a"}, "key of type int"),
        (lambda: Point(1), "type Point"),
        (lambda: object(), "not data"),
        (login, "SecretStr"),
        (lies, "not the int that was declared"),
        (lambda: "x" * 2**25, r"ctx\.save"),
    ],
)
def test_a_result_that_would_change_on_replay_fails_its_step_naming_the_cause(bot, fn, cause):
    @workflow
    def flow():
        yield from Call(fn).retry()

    run = bot.start(flow)
    assert run.status == "failed"
    with pytest.raises(AssertionError, match=f"cannot be stored.*{cause}"):
        run.result  # noqa: B018


@pytest.mark.parametrize(
    "error",
    [
        KeyError("k"),
        UnicodeDecodeError("utf-8", b"x", 0, 1, "bad"),
        SystemExit(3),
        OSError(2, "gone"),
    ],
)
def test_a_failure_is_the_same_live_and_on_replay(bot, error):
    @workflow
    def flow():
        try:
            yield from Call(do, "a")
        except StepFailed as failed:
            yield from AskUser(str(failed))
            return [failed.type, failed.message, failed.step]

    troubles["a"] = [error]
    run = bot.start(flow)
    run.answer("yes")
    assert run.result == [type(error).__name__, str(error), "do"]


def test_an_error_in_the_workflow_names_its_line(bot):
    @workflow
    def flow():
        yield from Say("hi")
        return {}["missing"]

    line = flow.fn.__code__.co_firstlineno + 3
    assert bot.start(flow).error == f"test_steps.py:{line}: KeyError: 'missing'"


def test_a_step_that_changes_its_arguments_in_place_changes_nothing_for_the_workflow():
    def sort(items):
        items.sort()

    @workflow
    def flow():
        items = [3, 1, 2]
        yield from Call(sort, items)
        yield from Call(items.sort)
        yield from Call(lambda: items.sort())
        fetched = yield from Call(sorted, items)
        fetched.append(4)
        yield from Effect(len, items + fetched)
        yield from AskUser(f"{items}")
        return items + fetched

    assert rehearse(flow, answers=["yes"]).result == [3, 1, 2, 1, 2, 3, 4]


def test_async_functions_are_awaited_and_can_time_out(bot):
    async def double(n: int, pause: float) -> int:
        await asyncio.sleep(pause)
        return n * 2

    @workflow
    def flow():
        quick = yield from Call(double, 2, 0)
        try:
            yield from Call(double, 3, 60).timeout("20ms")
        except StepFailed as failed:
            return [quick, str(failed)]

    assert bot.start(flow).result == [4, "TimeoutError: it did not finish within 20ms"]


def test_retries_are_timers_that_double_and_survive_restarts(bot):
    @workflow
    def flow():
        return (yield from Call(do, "a").retry(3, delay="1m"))

    troubles["a"] = [OSError(), OSError()]
    run = bot.start(flow)
    bot.restart()
    bot.wait("179s")
    assert (run.status, troubles["a"]) == ("waiting", [])
    bot.wait("1s")
    assert run.result == "a"


def test_retries_are_bounded_and_only_for_the_named_errors(bot):
    @workflow
    def flow(deed):
        yield from Call(do, deed).retry(2, on=OSError)

    troubles.update(a=[OSError("1"), OSError("2"), OSError("3")], b=[ValueError("no")])
    bounded, other = bot.start(flow, "a"), bot.start(flow, "b")
    assert other.error == "do: ValueError: no"
    bot.wait("1h")
    assert bounded.error == "do: OSError: 2"


def test_sleep_waits_across_restarts_and_moves_the_workflows_time(bot):
    @workflow
    def flow(ctx: Context):
        yield from Sleep(timedelta(hours=2))
        return round((ctx.now - ctx.run.started).total_seconds())

    run = bot.start(flow)
    bot.wait("1h")
    bot.restart()
    run.resume()
    assert run.status == "waiting"
    bot.wait("5h")
    assert run.result == 7200


def test_parallel_finishes_all_then_raises_the_first_failure_in_list_order(bot):
    @workflow
    def flow():
        return (yield from Parallel(Call(do, deed) for deed in "abcd"))

    troubles.update(b=[ValueError("b")], c=[ValueError("c")])
    run = bot.start(flow)
    assert (run.error, done) == ("do: ValueError: b", ["a", "d"])
    run.retry()
    assert (run.result, done) == (list("abcd"), list("adbc"))


def test_parallel_can_give_failures_in_place_of_results(bot):
    @workflow
    def flow():
        none = yield from Parallel([])
        found = yield from Parallel([Call(do, "a"), Call(do, "b").retry(2)]).outcomes()
        return [*none, *map(str, found)]

    troubles.update(a=[ValueError("no")], b=[OSError()])
    run = bot.start(flow)
    bot.wait("1s")
    assert run.result == ["ValueError: no", "b"]


crowd = {"barrier": None, "now": 0, "most": 0, "lock": threading.Lock()}


def meet(n):
    with crowd["lock"]:
        crowd["now"] += 1
        crowd["most"] = max(crowd["most"], crowd["now"])
    crowd["barrier"].wait(20)
    with crowd["lock"]:
        crowd["now"] -= 1
    return n


def test_parallel_runs_a_bounded_number_side_by_side(bot):
    @workflow
    def flow():
        return (yield from Parallel(Call(meet, n) for n in range(12)))

    crowd["barrier"] = threading.Barrier(4)
    bot._engine.side_by_side = 4
    assert bot.start(flow).result == list(range(12))
    assert crowd["most"] == 4


@workflow
def child(deed: str):
    return (yield from Call(do, deed))


def test_one_workflow_calls_another_and_starts_at_most_one_run_for_a_key(bot):
    @workflow
    def flow():
        inline = yield from child("inline")
        first = yield from Start(child, "keyed", key="k")
        second = yield from Start("child", deed="other", key="k")
        third = yield from Start(child, "unkeyed")
        return [inline, first, second, third]

    _, first, second, third = bot.start(flow).result
    assert first == second == bot.start(flow).result[1] != third
    assert bot.run(first).result == "keyed"
    assert sorted(done) == ["inline", "inline", "keyed", "unkeyed", "unkeyed"]


def test_start_with_wrong_arguments_fails_its_step(bot):
    @workflow
    def flow():
        yield from Start(child, colour="red")

    assert "child takes these arguments, and no others: deed" in bot.start(flow).error


def test_exclusive_queues_runs_that_share_the_value_in_order(bot):
    @workflow(exclusive="env")
    def flow(deed: str, env: str = "prod"):
        yield from Effect(do, deed)
        yield from AskUser("Finished?")

    a, b, c = bot.start(flow, "a"), bot.start(flow, "b", "prod"), bot.start(flow, "c")
    d = bot.start(flow, "d")
    bot.start(flow, "elsewhere", "staging")
    assert done == ["a", "elsewhere"]
    assert b.said == [f"Queued behind run {a.id}, which has env=prod."]
    bot.restart()
    c.cancel()
    a.answer("yes")
    assert done == ["a", "elsewhere", "b"]
    b.cancel()
    assert (done[3:], c.status, d.question.text) == (["d"], "cancelled", "Finished?")


def test_a_retried_run_queues_behind_the_one_that_took_its_lane(bot):
    @workflow(exclusive="env")
    def flow(deed: str, env: str = "prod"):
        yield from Call(do, deed)
        yield from AskUser("Finished?")

    troubles["a"] = [OSError()]
    a, b = bot.start(flow, "a"), bot.start(flow, "b")
    a.retry()
    assert (a.status, done) == ("waiting", ["b"])
    b.answer("yes")
    assert done == ["b", "a"]


def test_a_keyed_say_is_updated_and_nothing_is_said_twice():
    @workflow
    def flow():
        yield from Say("0%", key="bar")
        yield from Say("same")
        yield from Say("same")
        yield from Sleep(1)
        yield from Say(Card("100%", fields={"n": 1}), key="bar")

    assert rehearse(flow).said == ["100%\nn: 1", "same", "same"]


def test_saying_to_an_unknown_place_names_the_line_and_the_fix(bot):
    @workflow
    def flow():
        yield from Say("hi", to="lead")

    notice, message = bot.start(flow).said
    assert notice.startswith("test_steps.py:")
    assert ("Did you mean leads?" in notice, message) == (True, "hi")


def forgotten():
    AskUser("Deploy?")
    yield from Effect(do, "deployed")


def in_an_if():
    if AskUser("Deploy?"):
        yield from Effect(do, "deployed")


def compared():
    if AskUser("Where?", Literal["a", "b"]) == "a":
        yield from Effect(do, "deployed")


def passed_on():
    value = Call(do, "a")
    yield from Effect(do, value)


def used_as_its_result():
    value = Call(do, "a")
    yield from Effect(do, value.upper())


def in_a_text():
    value = Call(do, "a")
    yield from Effect(do, f"{value}")


def kept_to_the_end():
    kept = [Effect(do, "never")]
    yield from Say(str(len(kept)))


def workflow_not_entered():
    child("a")
    yield from Effect(do, "deployed")


@pytest.mark.parametrize(
    "fn",
    [
        forgotten,
        in_an_if,
        compared,
        passed_on,
        used_as_its_result,
        in_a_text,
        kept_to_the_end,
        workflow_not_entered,
    ],
)
def test_a_step_that_is_never_yielded_is_an_error_that_names_the_line(bot, fn):
    run = bot.start(workflow(fn))
    assert run.error.startswith(f"test_steps.py:{fn.__code__.co_firstlineno + 1}: ")
    assert "never yielded" in run.error
    assert done == []


def test_steps_may_be_built_ahead_and_skipped_by_an_exception(bot):
    @workflow
    def flow():
        try:
            for step in [Call(do, "a"), Call(do, "b"), Call(do, "c")]:
                yield from step
        except StepFailed:
            yield from Say("gave up")

    troubles["b"] = [ValueError()]
    assert (bot.start(flow).status, done) == ("done", ["a"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "text", "yielded a str, which is not a step"),
        (lambda: Call(do, threading.Lock()), "given a lock, which is not data"),
        (lambda: Call("result"), r"not Call(fn(x))"),
        (lambda: Sleep("soon"), "not a length of time"),
        (lambda: Sleep(-1), "not a length of time"),
        *((lambda d=odd: Sleep(d), "not a length of time") for odd in (None, True, float("nan"))),
        *((lambda d=long: Sleep(d), "at most 100 years") for long in ("36501d", 10**400, 1e999)),
        *(
            (lambda n=n: Call(do, "a").retry(n), "from 1 to 1,000")
            for n in (0, 1001, 2.5, "3", True, float("nan"))
        ),
        (lambda: Call(do, "a").retry(on="OSError"), "an exception class"),
        (lambda: AskUser("?", expires=0), "expires=None"),
        (lambda: AskUser("?", remind="0s"), "remind=None"),
        (lambda: Call(do, "a").timeout(0), "timeout of 0"),
        (lambda: Parallel([Effect(do, "a")]), "only Call and Prompt"),
        (lambda: Effect(do, "a").check(lambda x, y: 1), "takes the effect's arguments, or none"),
        (lambda: AskUser("?", Literal["a"], yes="b"), "'b' is not one of this question's options"),
        (lambda: AskUser("?", threading.Thread), "Thread cannot be stored"),
        (lambda: AskUser("?", list[File]), "cannot ask for a File"),
        (lambda: AskUser("?", ["a", "b"]), "Literal[tuple(options)]"),
        (lambda: Start(do), "marked with @workflow"),
    ],
)
def test_a_misused_step_is_explained_with_its_line(bot, make, message):
    @workflow
    def flow():
        yield make()

    error = bot.start(flow).error
    assert message in error
    assert error.startswith("test_steps.py:")


def test_dropping_a_waiting_run_runs_none_of_its_clean_up_steps(bot, monkeypatch):
    ignored = []
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)

    def inner():
        try:
            yield from AskUser("Go?")
        finally:
            yield from Effect(do, "inner")

    @workflow
    def flow():
        try:
            yield from inner()
        finally:
            yield from Effect(do, "outer")
            yield from Say("bye")

    run = bot.start(flow)
    assert (done, run.said, ignored) == ([], [], [])
    run.answer("no")
    assert done == ["inner", "outer"]


def test_memory_is_shared_by_runs_and_only_one_gets_a_claim(bot):
    @workflow
    def flow(ctx: Context):
        mine = yield from Call(ctx.memory.claim, "mr-1", expires="1h")
        again = yield from Call(lambda: ctx.memory.claim("mr-1", expires="1h"))
        count = yield from Call(ctx.memory.get, "count", 0)
        yield from Call(ctx.memory.set, "count", count + 1)
        return [mine, again, count]

    assert [bot.start(flow).result for _ in range(2)] == [[True, True, 0], [False, False, 1]]
    bot.wait("1h")
    assert bot.start(flow).result == [True, True, 2]


def test_what_changes_over_time_cannot_be_read_outside_a_step(bot):
    @workflow
    def flow(ctx: Context):
        yield from Say(str(ctx.memory.get("k")))

    assert "only inside a step" in bot.start(flow).error


def test_a_step_sees_only_the_runs_that_its_starter_may(bot):
    @workflow
    def flow(ctx: Context):
        found = yield from Call(ctx.runs.list, workflow="flow")
        return sorted(run["starter"] for run in found)

    bot.start(flow)
    assert bot.start(flow, by="ann").result == ["ann"]
    assert bot.start(flow).result == ["ann", "tester", "tester"]


def test_a_large_result_is_a_file_that_later_steps_read():
    def make(ctx: Context) -> File:
        return ctx.save("big.txt", "行\n" * 100_000)

    @workflow
    def flow(ctx: Context):
        file = yield from Call(make, ctx)
        yield from AskUser("Read it?", details=Card(files=[file]))
        return (yield from Call(lambda: len(file.read_text())))

    assert rehearse(flow, answers=["yes"]).result == 200_000


def test_a_secret_reaches_no_journal_card_or_model_and_counts_by_its_name():
    def leak(header):
        raise ValueError(f"refused {header}")

    @workflow
    def flow(ctx: Context):
        token = ctx.secret("api")
        yield from Effect(len, token)
        echoed = yield from Call(lambda: {f"key {token}": token})
        yield from Say(f"token {token} and glpat-" + "a1" * 10)
        yield from Prompt(f"Use {token}", data={"t": token})
        yield from AskUser(f"Use {token}?", details=Card(fields={token: token}))
        try:
            yield from Call(leak, f"Bearer {token}")
        finally:
            yield from Call(ctx.memory.set, "k", token)
            yield from Call(ctx.save, "f", token)
            yield from Say(repr(echoed))

    with Harness(replies=["ok"], settings={"secrets": {"api": "first-s3cret"}}) as bot:
        run = bot.start(flow)
        bot.configure({"secrets": {"api": "second-s3cret"}})
        run.answer("yes", comment="second-s3cret")
        stored = b"".join(p.read_bytes() for p in bot._engine.store.root.rglob("*") if p.is_file())
        assert run.error == "leak: ValueError: refused Bearer [secret api]"
        assert run.effects == ["len"]
        assert b"s3cret" not in stored + bot.prompts[0].encode()
        assert b"glpat-a1" not in stored


def test_a_closed_workflow_shows_the_line_to_add(bot):
    with pytest.raises(Refused, match=r'\[access\]\nchild = \["ann"\]'):
        bot.start(child, "a", by="ann")
    bot.configure(TEAM | {"access": {"child": ["leads"]}})
    assert bot.start(child, "a", by="ann").result == "a"
    with pytest.raises(Refused, match=r'child = \["leads", "slack:U9"\]'):
        bot.start(child, "a", by="U9")


def test_json_cannot_stand_for_a_file_that_its_sender_may_not_name(bot):
    @workflow
    def flow(file: File):
        return (yield from Call(file.read_text))

    with pytest.raises(Refused, match="only the operator"):
        bot.start(flow, {"name": "x", "location": __file__}, by="ann")
