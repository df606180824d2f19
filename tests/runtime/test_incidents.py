"""Ways in which ordinary code, edits and interruptions could break a promise."""

import os
import signal
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from pydantic import BaseModel

from nodbot import (
    AskUser,
    Blocked,
    Call,
    Cancelled,
    Card,
    Context,
    Effect,
    File,
    Say,
    Sleep,
    Start,
    workflow,
)
from nodbot.errors import ServiceError, UsageError
from nodbot.runtime import survivors
from nodbot.runtime.posts import post_for
from nodbot.testing import Harness, Refused
from tests.replay.test_code_changes import ask, call, effect, version
from tests.support import eventually
from tests.world import TEAM, do, done, troubles, was_done

SECRET = {"secrets": {"db": "hunter2-hunter2"}}


def test_an_edit_does_not_bring_a_cancelled_run_back_to_life(bot):
    def flow_with(pause):
        @workflow
        def flow():
            try:
                yield from Sleep(pause)
                yield from Effect(do, "deploy")
            finally:
                yield from AskUser("Tidy up?")

        return flow

    run = bot.start(flow_with("1h"))
    run.cancel()
    bot.load(flow_with("30m"))
    run.answer("yes")
    bot.wait("2h")
    assert (run.status, done) == ("cancelled", [])


gate = threading.Event()


def held(deed, interrupt=False):
    if interrupt:
        os.kill(os.getpid(), signal.SIGINT)
    gate.wait(30)
    return do(deed)


@pytest.fixture
def closed_gate(monkeypatch):
    monkeypatch.setattr(survivors, "GRACE", 0)
    gate.clear()
    yield
    gate.set()


def test_an_effect_that_ctrl_c_left_running_is_not_run_beside_itself(bot, closed_gate):
    @workflow
    def flow():
        yield from AskUser("Go?")
        yield from Effect(held, "a", True).timeout("1m").check(lambda: was_done("a"))

    run = bot.start(flow)
    with pytest.raises(KeyboardInterrupt):
        run.answer("yes")
    run.resume()
    assert ("may still be running" in run.question.details, run.effects) == (True, ["held"])
    gate.set()
    eventually(lambda: done)


def test_clean_up_waits_for_an_effect_that_has_overrun(bot, closed_gate):
    @workflow
    def flow():
        try:
            yield from Effect(held, "migrate").timeout("10ms")
        finally:
            yield from Effect(do, "unlock")

    run = bot.start(flow)
    run.cancel()
    assert (run.status, done) == ("waiting", [])
    gate.set()
    eventually(lambda: bot.wait(5) or run.status == "cancelled")
    assert done == ["migrate", "unlock"]


def test_a_relative_path_means_the_folder_where_it_was_typed(bot, tmp_path, monkeypatch):
    @workflow
    def flow(first: Path, *more: Path):
        yield from AskUser("Delete?")
        return [first, *more]

    monkeypatch.chdir(tmp_path)
    run = bot.start(flow, "a.db", "b.db")
    monkeypatch.chdir("/")
    run.answer("yes")
    assert run.result == [str(tmp_path / "a.db"), str(tmp_path / "b.db")]


CONFIRM = AskUser("Deploy?")


def test_a_question_built_at_import_is_under_the_settings_policy_too(bot):
    bot.configure(TEAM | {"approvals": {"flow": {"approvers": "leads"}}})
    with pytest.raises(Refused, match="is for leads"):
        bot.start(version(lambda: CONFIRM)).answer("yes")


def test_text_that_lost_a_secret_to_masking_is_never_written_back(bot, tmp_path):
    file = tmp_path / "app.env"
    file.write_text(original := "VERSION=1\nDB_PASS=hunter2-hunter2\n")

    @workflow
    def flow():
        text = yield from Call(file.read_text)
        yield from Effect(do, "unrelated")
        yield from Effect(file.write_text, text.replace("=1", "=2"))

    bot.configure(SECRET)
    assert "a configured secret was masked" in bot.start(flow).error
    assert (file.read_text(), done) == (original, ["unrelated"])


def test_a_secret_is_refused_where_masking_would_change_what_was_meant(bot):
    def raw() -> bytes:
        return b"\xff hunter2-hunter2"

    @workflow
    def flow(ctx: Context, text: str = ""):
        yield from AskUser("Name?", str)
        return ctx.vars["dsn"]

    bot.configure(SECRET | {"vars": {"dsn": "pg://app:hunter2-hunter2@db"}})
    with pytest.raises(UsageError, match="holds the secret db"):
        bot.start(flow, "is hunter2-hunter2")
    run = bot.start(flow)
    with pytest.raises(Refused, match="holds the secret db"):
        run.answer("hunter2-hunter2")
    with pytest.raises(Refused, match="looks like a token"):
        run.answer("use ghp_" + "a1B2" * 9)
    run.answer("fine")
    assert "vars.dsn holds the secret db" in run.error
    assert "holds the secret db" in bot.start(version(lambda: Call(raw))).error


def test_a_yes_for_one_gate_does_not_pass_another_that_looks_the_same(bot):
    run = bot.start(version(ask("Continue?"), ask("Continue?"), effect("deploy")))
    run.answer("yes")
    bot.load(version(ask("Build it?"), ask("Continue?"), effect("deploy")))
    run.resume()
    run.answer("yes")
    assert (run.question.text, done) == ("Continue?", [])


def test_a_pause_between_tries_does_not_cost_a_question_its_answers(bot):
    vote = ask("Go?", approvers="leads", quorum=2)
    run = bot.start(version(call("a"), vote))
    run.answer("yes", by="ann")
    troubles["b"] = [OSError()]
    bot.load(version(lambda: Call(do, "b").retry(), vote))
    run.resume()
    bot.wait("1m")
    run.answer("yes", by="bo")
    assert run.result == ["b", True]


@pytest.mark.parametrize(
    "make",
    [
        lambda: Call(do, object()),
        lambda: "no step",
        lambda: Say(Card(files=[Path("report.pdf")])),
        lambda: AskUser("?", details=Card(sections=["a"])),
        lambda: Effect(do),
        lambda: Effect(do, {"a": 1}.keys()),
        lambda: Call(do, "cancel").retry(1, on=[OSError]),
    ],
    ids=range(7),
)
def test_a_misused_step_fails_the_run_through_its_clean_up(bot, make):
    @workflow
    def flow():
        try:
            yield make()
        finally:
            yield from Effect(do, "unlock")

    troubles["cancel"] = [Cancelled()]
    run = bot.start(flow)
    assert (run.status, done) == ("failed", ["unlock"])
    with pytest.raises(Refused, match="do has run since"):
        run.retry()


def test_except_exception_cannot_hide_a_question_that_was_never_asked(bot):
    @workflow
    def flow():
        try:
            AskUser("Deploy?")
            yield from Call(do, "plan")
        except Exception:
            pass
        yield from Effect(do, "deploy")

    assert ("never yielded" in bot.start(flow).error, done) == (True, [])


def test_an_outage_while_a_group_is_looked_up_only_delays_a_message(bot):
    def members(group):
        do("look up")
        return set()

    bot._setup.access._directory = members
    troubles["look up"] = [ServiceError("Slack is down")]
    run = bot.start(version(lambda: Say("hi", to="@oncall")))
    assert run.status == "waiting"
    bot.wait("1m")
    assert (run.status, run.said[-1]) == ("done", "hi")


class Reading(BaseModel):
    value: float


def test_a_workflows_result_is_json_or_its_run_fails(bot):
    def giving(value):
        @workflow
        def flow():
            yield from Say("hi")
            return value

        return flow

    assert bot.start(giving(Reading(value=float("nan")))).result == {"value": None}
    assert "not data" in bot.start(giving({frozenset("a"): 1})).error


def test_a_step_is_replaced_by_its_function_even_if_it_has_a_name():
    with Harness(replace={was_done: lambda deed: "stand-in"}) as bot:
        assert bot.start(version(lambda: Effect(was_done, "x").named("push"))).result == [
            "stand-in"
        ]


def test_retry_of_a_run_that_blocked_itself_looks_again_and_says_what_is_new(bot):
    @workflow
    def flow():
        yield from Call(do, "build")
        yield from Say("Looking.")
        if not (yield from Call(lambda: "green" in done)):
            yield from Say("CI is red.")
            raise Blocked("wait for CI")
        yield from Say("Deploying.")

    run = bot.start(flow)
    done.append("green")
    run.retry()
    assert (run.said, done) == (["Looking.", "CI is red.", "Deploying."], ["build", "green"])


def test_a_message_is_not_taken_for_another_that_stood_there_before_a_retry(bot):
    @workflow
    def flow(ctx: Context):
        yield from Effect(do, "build")
        if ctx.vars["frozen"]:
            yield from Say("Frozen.")
            raise Blocked("wait for the thaw")
        yield from Say("Deploying.")

    bot.configure({"vars": {"frozen": True}})
    run = bot.start(flow)
    bot.configure({"vars": {"frozen": False}})
    run.retry()
    assert (run.said, done) == (["Frozen.", "Deploying."], ["build"])


def test_a_blocked_run_keeps_its_lane_until_a_person_deals_with_it(bot):
    @workflow(exclusive="env")
    def flow(deed: str, env: str = "prod"):
        yield from Effect(do, deed)
        raise Blocked("half-way")

    first, second = bot.start(flow, "a"), bot.start(flow, "b")
    bot.wait("1h")
    assert (second.status, done) == ("waiting", ["a"])
    first.cancel()
    assert done == ["a", "b"]


def test_a_stranger_does_not_learn_an_answer_from_its_id(bot):
    run = bot.start(version(lambda: AskUser("Salary?", str)))
    id = run.question.id
    run.answer("90k")
    with pytest.raises(Refused, match=r"^This question is closed\.$"):
        run.answer("1", by="ed", question=id)


@workflow
def reader(file: File):
    yield from Sleep("100d")
    return (yield from Call(file.read_text))


def test_a_file_that_is_handed_to_another_run_outlives_its_own(bot):
    @workflow
    def flow(ctx: Context):
        return (yield from Start(reader, (yield from Call(ctx.save, "a.txt", "kept"))))

    child = bot.run(bot.start(flow).result)
    bot.wait("91d")
    bot._engine.store.prune(90 * 86400)
    bot.wait("9d")
    assert child.result == "kept"


def test_sleeping_until_a_time_that_has_passed_goes_straight_on(bot):
    assert bot.start(version(lambda: Sleep(timedelta(hours=-1)))).status == "done"


def test_a_local_servers_stand_in_for_a_key_is_not_masked(bot):
    bot.configure({"models": {"a": {"url": "http://127.0.0.1", "model": "m", "key": "ollama"}}})
    assert bot.start(version(call("ollama.py"))).result == ["ollama.py"]


@pytest.mark.parametrize("order", ["retry", "cancel"])
def test_only_a_runs_present_ending_offers_a_retry(bot, order):
    @workflow
    def flow():
        yield from Call(do, "look")
        raise Blocked("Not yet")

    run = bot.start(flow)
    [before] = [m for m in run._history.messages.values() if m.entry["type"] == "end"]
    version = before.version
    getattr(run, order)()
    history = run._history
    first, last = (m for m in history.messages.values() if m.entry["type"] == "end")
    buttons = [len(post_for(history, m, bot._setup).card.buttons) for m in (first, last)]
    assert (first.version > version, buttons) == (True, [0, order == "retry"])
