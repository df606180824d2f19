"""What prompts cost, the limits on that, the cache, fallbacks and a team's own templates."""

import json
import signal
import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from nodbot import Blocked, Context, Parallel, Prompt, StepFailed, workflow
from nodbot.errors import SettingsError
from nodbot.prompts import built_in
from nodbot.replay.report import money
from nodbot.testing import Harness, Refused
from nodbot.tools import spent
from tests.fakes.model import Completion, FakeModel, error
from tests.support import eventually
from tests.world import TEAM

PRICE = {"input": 1000, "output": 2000}  # so 900 in and 100 out cost 1.10


def costing(text="ok"):
    return Completion(text, usage={"prompt_tokens": 900, "completion_tokens": 100})


@workflow
def flow(count: int = 1, topic: str = "a", together: bool = False):
    prompts = (Prompt(f"Say {topic} {number}.", data="x" * 2800) for number in range(count))
    if together:
        return len((yield from Parallel(prompts)))
    for prompt in prompts:
        yield from prompt
    return count


@pytest.fixture
def model():
    with FakeModel(lambda chat: costing()) as server:
        yield server


@pytest.fixture
def configure(bot, model):
    def configure(budget=None, settings=None, **more):
        bot.configure(TEAM | model.settings(**more) | {"budget": budget or {}} | (settings or {}))

    configure()
    return configure


def history(run):
    return run._history


def test_at_the_limit_the_run_asks_and_a_yes_allows_as_much_again(bot, model, configure):
    configure({"run_tokens": 3000})
    run = bot.start(flow, 8)
    assert (len(model.requests), run.question.text) == (
        3,
        "Spend up to 3,000 tokens more on this run?",
    )
    assert "This run has spent 3,000 tokens" in run.question.details
    bot.restart()
    run.answer("yes")
    assert (len(model.requests), run.status) == (6, "waiting")
    run.answer("yes")
    assert (len(model.requests), run.result) == (8, 8)


def test_prompts_side_by_side_stop_at_the_same_limit_and_ask_once(bot, model, configure):
    configure({"run_tokens": 5000})
    bot._engine.side_by_side = 4
    run = bot.start(flow, 40, together=True)
    assert (len(model.requests), len(history(run).questions)) == (5, 1)
    run.answer("yes")  # the amount on the card covers those that wait
    assert (len(model.requests), run.result) == (40, 40)


def test_a_no_holds_even_if_there_is_room_by_then(bot, model, configure):
    configure({"run_tokens": 1500})
    run = bot.start(flow, 2)
    configure({"run_tokens": 9000})
    run.answer("no")
    assert (run.status, len(model.requests)) == ("failed", 1)
    run.retry()
    assert run.result == 2


def test_after_a_no_prompts_fail_without_asking_again_until_a_retry(bot, model, configure):
    @workflow
    def careful():
        answers = []
        for number in range(4):
            try:
                answers.append((yield from Prompt(f"{number}?", data="x" * 2800)))
            except StepFailed as failure:
                answers.append(failure.type)
        return answers

    configure({"run_tokens": 1500})
    run = bot.start(careful)
    run.answer("no")
    assert (run.result, len(history(run).questions)) == (["ok", *["OverBudget"] * 3], 1)
    plain = bot.start(flow, 2)
    plain.answer("no")
    assert (plain.status, "raise it under [budget]" in plain.error) == ("failed", True)
    plain.retry()
    plain.answer("yes")
    assert (plain.result, len(model.requests)) == (2, 3)


def test_money_is_counted_where_a_price_is_set(bot, model, configure):
    configure({"run_cost": 2.5, "currency": "¥"}, price=PRICE)
    run = bot.start(flow, 3)
    assert run.question.text == "Spend up to ¥2.50 more on this run?"
    assert history(run).cost == pytest.approx(2.2)
    with pytest.raises(SettingsError, match="no model has a price"):
        configure({"day_cost": 5})


def test_the_day_is_shared_by_runs_and_begins_again_at_local_midnight(bot, model, configure):
    zone = "Asia/Shanghai"
    bot._now = datetime(2026, 3, 2, 22, tzinfo=ZoneInfo(zone)).timestamp()
    configure(settings={"timezone": zone})
    bot.start(flow, 1, "before the limit was set")
    configure({"day_tokens": 3000}, {"timezone": zone})
    assert bot.start(flow, 2).status == "done"
    bot.restart()
    late = bot.start(flow, 2, "b")
    assert "All runs have spent 3,000 tokens today" in late.question.details
    bot.wait("119m")
    assert (late.status, len(model.requests)) == ("waiting", 3)
    bot.wait("2m")
    assert (late.result, len(model.requests)) == (2, 5)
    [question] = history(late).questions.values()
    assert (question.state, "room again" in question.why) == ("withdrawn", True)


def test_only_the_budgets_approvers_allow_more_and_only_for_that_run(bot, model, configure):
    configure({"day_tokens": 1000, "approvers": "leads"})
    first, second = bot.start(flow, 2, by="ed"), bot.start(flow, 1, "b", by="ed")
    with pytest.raises(Refused, match="leads"):
        first.answer("yes")
    first.answer("yes", by="ann")
    assert (first.status, second.status, len(model.requests)) == ("done", "waiting", 2)
    second.cancel()
    assert (second.status, len(model.requests)) == ("cancelled", 2)


def test_a_changed_prompt_withdraws_the_question_about_the_old_one(bot, model, configure):
    configure({"run_tokens": 100})
    run = bot.start(flow)
    old = run.question.id

    @workflow
    def edited(count: int = 1, topic: str = "a", together: bool = False):
        return (yield from Prompt("Short."))

    edited.name = "flow"
    bot.load(edited)
    bot._engine.advance(run.id)
    assert (run.result, history(run).questions[old].state) == ("ok", "withdrawn")


def test_a_server_that_counts_no_tokens_is_held_to_an_estimate(bot, configure):
    with FakeModel(lambda chat: Completion("ok", usage={})) as silent:
        bot.configure(silent.settings() | {"budget": {"run_tokens": 2000}})
        assert (bot.start(flow, 5).status, len(silent.requests)) == ("waiting", 2)


def test_a_request_cut_short_by_a_kill_still_counts_for_the_day(site):
    arrived, release = threading.Event(), threading.Event()

    def slow(chat):
        arrived.set()
        release.wait(60)
        return costing()

    with FakeModel(slow) as server:
        site.settings(server.toml() + "[budget]\nday_tokens = 2000\n")
        site.workflow("@workflow\ndef ask():\n    return (yield from Prompt('Hello?'))")
        process = site.spawn("run", "ask")
        eventually(arrived.is_set)
        process.send_signal(signal.SIGKILL)
        process.wait()
        release.set()
        done = site("run", "ask", "--json")
    assert (done.code, len(server.requests)) == (3, 1)
    assert done.json["question"]["text"].startswith("Spend up to")


def test_a_yes_covers_a_prompt_that_was_stopped_before_its_correction(bot):
    @workflow
    def number():
        return (yield from Prompt("A number?", int, data="x" * 2800))

    with FakeModel(lambda chat: costing("7" if len(chat.messages) > 2 else "seven")) as server:
        bot.configure(server.settings() | {"budget": {"run_tokens": 1000}})
        run = bot.start(number)
        run.answer("yes")
        assert (run.status, run.result) == ("done", 7)


@pytest.mark.parametrize("limits", [(0.05, 60), (60, 0.05)], ids=["step", "model"])
def test_a_request_that_is_not_waited_for_counts_and_is_not_followed_by_more(bot, limits):
    release = threading.Event()

    @workflow
    def number():
        yield from Prompt("A number?", int, data="x" * 2800).timeout(limits[0])

    def spent():  # on a loaded machine, the step's limit may pass before anything is sent
        threads = set(threading.enumerate())
        release.clear()
        run = bot.start(number)
        release.set()
        for thread in set(threading.enumerate()) - threads:
            if "(run)" in thread.name:
                thread.join(60)
        assert run.status == "failed"
        return history(run).usage["input"] > 800

    with FakeModel(lambda chat: release.wait(60) and "seven") as server:
        bot.configure(server.settings(timeout=limits[1]))
        assert eventually(spent)
        assert all(len(chat.messages) == 2 for chat in server.chats)


# The cache


def test_an_identical_prompt_is_answered_from_the_cache_and_costs_nothing(bot, model, configure):
    configure({"day_tokens": 2000}, price=PRICE)
    first, again = bot.start(flow, 2), bot.start(flow, 2)
    assert (again.status, len(model.requests)) == ("done", 2)
    assert (history(first).cost, history(again).cost) == (pytest.approx(2.2), 0)
    configure()
    bot.wait("8d")
    bot.start(flow, 1)
    assert len(model.requests) == 3


@pytest.mark.parametrize("change", [{"model": "other"}, {"extra": {"seed": 1}}, {"cache": False}])
def test_other_settings_are_another_prompt(bot, model, configure, change):
    bot.start(flow)
    configure(**change)
    bot.start(flow)
    assert len(model.requests) == 2


def test_a_fresh_try_a_repeat_in_one_run_and_a_retry_all_reach_the_model(bot, configure):
    @workflow
    def twice(fresh: bool = False):
        return [(yield from Prompt("Pick.", fresh=fresh)), (yield from Prompt("Pick."))]

    @workflow
    def picky():
        if (answer := (yield from Prompt("Pick well."))) == "reply 4":
            raise Blocked("Not that one.")
        return answer

    with FakeModel(lambda chat: f"reply {len(server.requests)}") as server:
        bot.configure(server.settings())
        assert bot.start(twice).result == bot.start(twice).result == ["reply 1", "reply 2"]
        assert bot.start(twice, True).result == bot.start(twice).result == ["reply 3", "reply 2"]
        run = bot.start(picky)
        run.retry()
        assert run.result == "reply 5"


def test_no_step_is_given_the_answer_of_another_in_its_run(bot):
    @workflow
    def opinions():
        answers = []
        for way in ({}, {"name": "second"}, {"model": "default"}, {"model": "twin"}):
            answers.append((yield from Prompt("Pick.", **way)))
        return answers

    with FakeModel(lambda chat: str(len(server.requests))) as server:
        table = server.settings()["models"]["default"]
        bot.configure({"models": {"default": table, "twin": table}})
        assert bot.start(opinions).result == bot.start(opinions).result == ["1", "2", "3", "4"]


def test_the_cache_keeps_no_wrong_answer_and_stays_small(bot, monkeypatch):
    @workflow
    def number():
        return (yield from Prompt("A number?", int))

    monkeypatch.setattr("nodbot.models.cache.SHELVES", 2)
    with FakeModel(lambda chat: "words") as server:
        bot.configure(server.settings())
        assert [bot.start(number).status for _ in "12"] == ["failed", "failed"]
        assert len(server.requests) == 6
        bot.start(flow, 30)
    kept = [json.loads(p.read_text()) for p in bot._folder.glob("memory/*/*.json")]
    assert [len(shelf["memory"]["1"]["value"]) for shelf in kept] == [8, 8]


# Which model


def test_a_workflow_has_its_own_model_also_inside_another(bot, model):
    @workflow
    def inner(ctx: Context):
        yield from Prompt("Inner.")
        return ctx.model.name

    @workflow
    def outer(ctx: Context):
        yield from Prompt("Outer.")
        return [ctx.model.name, (yield from inner(ctx)), spent(ctx)]

    one = model.settings()["models"]["default"]
    with FakeModel(lambda chat: costing()) as other:
        other.name = "big"
        big = other.settings(workflows="Inner", price=PRICE)["models"]["default"]
        bot.configure({"models": {"default": one, "big": big}})
        result = bot.start(outer).result
    assert result == ["test-model", "big", "test-model, big · 2,000 tokens · $1.10"]
    assert (len(model.requests), len(other.requests)) == (1, 1)
    with pytest.raises(SettingsError, match="under both"):
        bot.configure({"models": {"default": big, "big": big}})


def test_a_fallback_answers_when_the_model_cannot_and_a_circle_ends(bot, model):
    with FakeModel(lambda chat: error(402, "Insufficient balance")) as broke:
        broke.name = "down"
        down = broke.settings(fallback="spare", model="down")["models"]["default"]
        spare = model.settings()["models"]["default"]
        bot.configure({"models": {"default": down, "spare": spare}})
        [step] = history(bot.start(flow)).steps()
        assert (step.value, step.tab["model"]) == ("ok", "test-model")
        assert "no credit" in step.tab["failed"][0]
        bot.configure({"models": {"default": down, "spare": down | {"fallback": "default"}}})
        assert "Its fallback failed too" in bot.start(flow).error
        assert len(broke.requests) == 3


def test_a_prompt_that_is_too_long_fails_in_a_way_that_a_workflow_can_tell(bot):
    @workflow
    def long():
        try:
            yield from Prompt("Read.")
        except StepFailed as failure:
            return failure.type, "context" in str(failure)

    with FakeModel(lambda chat: error(400, "maximum context length is 8192")) as server:
        bot.configure(server.settings())
        assert bot.start(long).result == ["Overflow", True]


@pytest.mark.parametrize(
    ("amount", "currency", "shown"),
    [
        (1234.5, "$", "$1,234.50"),
        (0.05, "$", "$0.05"),
        (0.00123, "¥", "¥0.0012"),
        (2, "EUR", "2.00 EUR"),
    ],
)
def test_money_shows_small_amounts(amount, currency, shown):
    assert money(amount, currency) == shown


# Templates


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_a_teams_template_is_used_and_its_version_is_recorded(tmp_path, encoding):
    with Harness(replies=lambda prompt: False, settings={"prompts": tmp_path}) as bot:
        [plain] = history(bot.start("digit-sum", 1)).steps()
        (tmp_path / "digit-sum.md").write_bytes("各位数字之和：{{ number }}\r\n".encode(encoding))
        [own] = history(bot.start("digit-sum", 1)).steps()
    assert bot.prompts[1] == "各位数字之和：1"
    assert plain.tab["templates"]["digit-sum"] == built_in("digit-sum").version
    assert own.tab["templates"]["digit-sum"] != built_in("digit-sum").version
    assert own.fingerprint == plain.fingerprint


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("one\n{% if %}", "digit-sum.md:2"),
        ("{{ numbr }}", "numbr"),
        ("{{ number.__class__.__mro__ }}", "unsafe"),
        ("{% include 'other.md' %}", "cannot be used"),
        pytest.param("x" * 300_000, "larger than", id="large"),
    ],
)
def test_a_broken_template_fails_its_step_and_says_how_to_mend_it(tmp_path, source, problem):
    (tmp_path / "digit-sum.md").write_text(source)
    with Harness(replies=[False], settings={"prompts": tmp_path}) as bot:
        run = bot.start("digit-sum", 1)
        assert (problem in run.error, "built-in prompt" in run.error) == (True, True)
        (tmp_path / "digit-sum.md").unlink()
        run.retry()
        assert run.result == 1


def test_looking_whether_there_is_room_again_writes_nothing(bot, configure, monkeypatch):
    configure({"day_tokens": 1000})
    run = bot.start(flow, 2)
    monkeypatch.setattr(bot._engine.store.memory, "update", None)
    run.resume()
    assert "All runs have spent 1,000 tokens today" in run.question.details
