"""Who may answer, and what settles a question."""

from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from nodbot import (
    AskUser,
    Context,
    Effect,
    Expired,
    Person,
    Sleep,
    workflow,
)
from nodbot.replay.report import report
from nodbot.testing import By, Refused, rehearse
from tests.world import TEAM, do, done


def asking(*args, **options):
    @workflow
    def flow():
        return (yield from AskUser("Go?", *args, **options))

    return flow


def refusal(run, value, **options):
    with pytest.raises(Refused) as refused:
        run.answer(value, **options)
    return str(refused.value)


def nudges(run):
    return [entry["why"] for entry in run._history.entries if entry["type"] == "nudge"]


def test_by_default_a_question_is_for_the_starter_alone(bot):
    run = bot.start(asking(), by="ed")
    assert "This question is for ed" in refusal(run, "yes", by="ann")
    operator = bot._engine.answer(run.question.id, "yes", bot._person(None), "terminal")
    assert not operator.counted
    run.answer("yes", by="ed")
    assert run.result is True


def test_the_first_answer_wins_and_a_late_one_is_told_whose_it_was(bot):
    run = bot.start(asking(approvers=["leads"]))
    id = run.question.id
    assert "This question is for leads" in refusal(run, "yes")
    run.answer("no", by="bo")
    assert "Already answered by bo: No" in refusal(run, "yes", by="ann", question=id)
    assert run.result is False


def test_a_quorum_counts_people_not_answers_or_ids(bot):
    run = bot.start(asking(approvers="leads", quorum=2))
    run.answer("yes", by="ann")
    assert "already counted" in refusal(run, "yes", by="ann")
    at_terminal = bot._engine.answer(run.question.id, "yes", Person("login:ann", "ann"), "terminal")
    assert "already counted" in at_terminal.text
    run.answer("yes", by="bo")
    assert run.result is True


@pytest.mark.parametrize("objector", ["bo", "ann"])
def test_one_no_ends_a_quorum_also_from_someone_who_said_yes(bot, objector):
    run = bot.start(asking(approvers="leads", quorum=3))
    run.answer("yes", by="ann")
    run.answer("no", by=objector)
    assert run.result is False


def test_a_nickname_never_stands_for_a_configured_person(bot):
    run = bot.start(asking(approvers="ann"))
    assert not bot._engine.answer(
        run.question.id, "yes", Person("slack:U666", "ann"), "slack"
    ).counted


def test_group_members_are_read_afresh(bot):
    run = bot.start(asking(approvers="leads", quorum=2))
    run.answer("yes", by="ann")
    bot.configure(
        {
            "people": TEAM["people"]
            | {"ann": {"slack": "U1"}, "ed": {"slack": "U5", "groups": "leads"}}
        }
    )
    run.answer("yes", by="ed")
    assert run.status == "waiting", "the yes of someone who has left no longer counts"
    run.answer("yes", by="bo")
    assert run.result is True


def test_the_starter_can_be_shut_out(bot):
    run = bot.start(asking(approvers="leads", allow_starter=False), by="ann")
    assert "someone else must answer" in refusal(run, "yes", by="ann")
    run.answer("yes", by="bo")
    assert run.result is True


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        (bool, {"approvers": "leads", "quorum": 4}, "it needs 4, and 3 may answer"),
        (
            bool,
            {"approvers": ["leads", "ann"], "quorum": 3, "allow_starter": False},
            "2 may answer",
        ),
        (bool, {"allow_starter": False}, "0 may answer"),
        (bool, {"quorum": 2}, "1 may answer"),
        (bool, {"quorum": 0}, "1 or more"),
        (bool, {"approvers": "leeds"}, "Did you mean leads?"),
        (bool, {"to": "nowhere"}, "no channel, person or group called nowhere"),
        (str, {"approvers": "leads", "quorum": 2}, "Only a yes-or-no question takes a quorum"),
        (Literal["a", "b"], {"approvers": "leads", "quorum": 2}, "names its affirmative"),
    ],
)
def test_a_rule_that_nobody_could_satisfy_is_an_error_when_it_is_asked(
    bot, schema, options, message
):
    assert message in bot.start(asking(schema, **options), by="ann").error


def test_a_choice_with_an_affirmative_takes_yes_and_a_quorum(bot):
    flow = asking(
        Literal["edit", "ship", "drop"],
        yes="ship",
        no="drop",
        labels={"ship": "Ship it"},
        approvers="leads",
        quorum=2,
    )
    run = bot.start(flow)
    assert run.question.options == ["Ship it", "edit", "drop"]
    run.answer("yes", by="ann")
    run.answer("ship it!", by="bo")
    assert run.result == "ship"
    run = bot.start(flow)
    run.answer("edit", by="ann")
    assert run.result == "edit"


def test_a_question_expires_after_seven_days_and_retry_asks_it_again(bot):
    run = bot.start(asking())
    old = run.question.id
    bot.wait("167h")
    bot.restart()
    assert run.status == "waiting"
    bot.wait("1h")
    assert run.error == "Go?: Nobody answered within 7d."
    assert "expired" in refusal(run, "yes", question=old)
    run.retry()
    assert run.question.id != old


def test_an_answer_after_the_deadline_is_late_though_no_timer_has_fired(bot):
    run = bot.start(asking(expires="1h"))
    bot._now += 3601
    assert "expired" in refusal(run, "yes")
    assert run.status == "failed"


def test_a_workflow_can_catch_expired():
    @workflow
    def flow():
        try:
            yield from AskUser("Go?", expires="1h")
        except Expired:
            return "nobody"

    assert rehearse(flow).result == "nobody"


def test_reminders_repeat_and_those_missed_while_down_are_one(bot):
    run = bot.start(asking(remind="1h"))
    bot.wait("150m")
    assert nudges(run) == ["remind"] * 2
    bot._now += 10 * 3600
    bot.restart()
    bot.wait(0)
    assert nudges(run) == ["remind"] * 3
    run.answer("yes")
    bot.wait("1d")
    assert len(nudges(run)) == 3


def test_escalation_lets_more_people_answer(bot):
    run = bot.start(asking(approvers="leads", escalate=("2h", "managers")))
    bot.wait("119m")
    assert "is for leads" in refusal(run, "yes", by="di")
    bot.restart()
    bot.wait("1d")
    assert nudges(run) == ["escalate"]
    run.answer("yes", by="di")
    assert run.result is True


def test_settings_put_a_policy_on_a_workflow_also_when_another_calls_it(bot):
    @workflow
    def deploy():
        where = yield from AskUser("Where?", str)
        if (yield from AskUser("Deploy?")):
            yield from Effect(do, where)

    @workflow
    def flow():
        yield from deploy()
        return (yield from AskUser("Happy?"))

    bot.configure(TEAM | {"approvals": {"deploy": {"approvers": "leads", "quorum": 2}}})
    run = bot.start(flow, by="ed")
    run.answer("east")
    assert "is for leads" in refusal(run, "yes")
    run.answer("yes", by="ann")
    run.answer("yes", by="bo")
    run.answer("yes")
    assert (run.result, done) == (True, ["east"])


def test_a_workflow_reads_who_answered_when_where_and_why(bot):
    @workflow
    def flow(ctx: Context):
        before = len(ctx.answers)
        yield from AskUser("Go?", approvers="leads", quorum=2)
        yield from Sleep(1)
        return [before] + [
            [
                a.person.name,
                a.value,
                round((a.at - ctx.run.started).total_seconds()),
                a.where,
                a.comment,
            ]
            for a in ctx.answers
        ]

    run = bot.start(flow)
    run.answer("yes", by="ann", comment="read it all")
    bot.wait(60)
    run.answer("yes", by="bo")
    bot.wait(1)
    assert run.result == [0, ["ann", True, 0, "test", "read it all"], ["bo", True, 60, "test", ""]]


def test_rehearse_takes_answers_from_any_person():
    run = rehearse(
        asking(approvers="leads", quorum=2),
        answers=[By("ann", "yes"), By("cy", True)],
        settings=TEAM,
    )
    assert [answer["person"] for answer in run.steps[0]["answers"]] == ["ann", "cy"]


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


class Form(BaseModel):
    host: str = Field(min_length=3)
    port: int = 22
    size: Size = Size.SMALL
    tags: list[Literal["a", "b"]] = []
    note: str | None = None

    @field_validator("port")
    @classmethod
    def not_telnet(cls, port):
        if port == 23:
            raise ValueError("not telnet")
        return port


BLANK = {"port": 22, "size": "small", "tags": [], "note": None}


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        (bool, " YES！", True), (bool, "Ｎｏ", False), (bool, "确认", True), (bool, "“yes”", True),
        (Size, "Large.", "large"), (Literal[1, 2], "2", 2), (Literal["yes", "maybe"], "Yes", "yes"),
        (Literal["a", "A"], "A", "A"), (Literal["v1", "v1."], "v1.", "v1."),
        (list[Size], "large， small", ["large", "small"]), (list[Size], "none", []),
        (list[Size], '["small"]', ["small"]), (list[Size], "small, small", ["small"]),
        (list[int], "1, 2", [1, 2]), (list[Literal["new york", "rome"]], "New York", ["new york"]),
        (int, "１２", 12), (int, "1,000", 1000), (float, "-0.5", -0.5), (int | None, "3", 3),
        (str, "123", "123"), (str, "Line one\n  two!", "Line one\n  two!"),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (Form, "host=web，port=2, tags=a,b",
         BLANK | {"host": "web", "port": 2, "tags": ["a", "b"]}),
        (Form, '{"host": "web"}', BLANK | {"host": "web"}),
        (Form, "Host=web one size=LARGE tags=a,b note=“x=1 y”",
         BLANK | {"host": "web one", "size": "large", "tags": ["a", "b"], "note": "x=1 y"}),
    ],
)  # fmt: skip
def test_typed_answers_are_read_as_people_mean_them(bot, schema, typed, value):
    run = bot.start(asking(schema))
    run.answer(typed)
    assert run.result == value


@pytest.mark.parametrize(
    ("schema", "typed", "message"),
    [
        (bool, "maybe", "Choose one of: Yes, No"), (bool, 1, "Choose one of"), (bool, "", "Choose"),
        (bool, "yes?", "Choose one of"), (Size, "yes", "Choose one of: small, large"),
        (Size, "lrage", "Did you mean large?"), (int, "1,5", "Give a number"),
        (int, "1.5", "integer"), (int, True, "Give a number"), (float, "nan", "Give a number"),
        (Annotated[int, Field(le=5)], "6", "less than or equal to 5"),
        (str, "x" * 20_001, "at most 20,000"),
        (Form, "nonsense", "host=… port=22 size=small|large"),
        (Form, "host=web prot=1", "Did you mean port?"),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_a_wrong_value_is_explained_and_the_question_stays_open(bot, schema, typed, message):
    run = bot.start(asking(schema))
    assert message in refusal(run, typed)
    assert run.status == "waiting"


def test_a_forms_errors_are_by_field_and_include_its_own_validators(bot):
    run = bot.start(asking(Form))
    verdict = bot._engine.answer(
        run.question.id, {"host": "x", "port": "23"}, bot._person(None), "test"
    )
    assert verdict.problems == {
        "host": "String should have at least 3 characters",
        "port": "not telnet",
    }


def test_a_text_field_can_be_cleared_of_its_default(bot):
    class Note(BaseModel):
        text: str = "as before"
        size: int = 1

    run = bot.start(asking(Note))
    run.answer({"text": "", "size": ""})
    assert run.result == {"text": "", "size": 1}


def test_a_program_is_shown_what_it_is_asked_to_approve(bot):
    history = bot.start(asking(details="rm -r build\nmake"))._history
    assert report(history)["steps"][-1]["details"] == "rm -r build\nmake"
