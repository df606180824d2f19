"""Buttons, menus and modals."""

import copy
import threading

import pytest

from nodbot.errors import ServiceError, WorkflowError
from nodbot_handlers.slack import directory, listening
from tests.fakes.http import Response
from tests.fakes.slack import KAI, LEAD, MEI, OPS_CHANNEL, TEAM_CHANNEL, direct
from tests.slack.hosting import ECHO, PEOPLE, SHIP, flow
from tests.support import eventually

FORM = """
from typing import Literal
from pydantic import BaseModel, Field

class Plan(BaseModel):
    name: str = Field(description="What to call it")
    replicas: int = Field(2, le=10)
    env: Literal["staging", "production"] = "staging"
    zones: list[Literal["a", "b", "c"]] = ["a"]
    ports: list[int] = [80, 443]
    notes: list[str] = ["a, b"]
    limits: dict[str, int] = {"cpu": 1}
    dry: bool = False
    owner: str | None = None
"""


def asking(arguments):
    return flow(f'answer = yield from AskUser("Which?", {arguments})', 'return f"Got {answer!r}"')


def test_card_closes_in_place_and_says_who_answered(bot, slack):
    bot(SHIP)
    slack.command("/ship")
    card = slack.wait_for("Ship it?")
    assert card.buttons == ["Yes", "No", "Comment…"]
    assert [element.get("style") for element, _ in card.controls.values()] == [
        "primary",
        None,
        None,
    ]
    slack.click("Yes")
    assert slack.wait_for("Approved by") is card
    assert (card.text, card.buttons) == (f"Ship it?\nApproved by @{MEI}: Yes", [])
    assert card.fallback == "Ship it?\nApproved by mei: Yes"


def test_refused_repeated_and_late_clicks_each_get_a_reply(bot, slack):
    bot(asking('approvers="leads", quorum=2, to="ops"'))
    slack.command("/go")
    here, there = (slack.wait_for("Which?", channel) for channel in (TEAM_CHANNEL, OPS_CHANNEL))
    stale = copy.copy(here)
    assert "is for leads" in slack.click("Yes", MEI).reply
    assert "is for leads" in slack.click("Comment…", MEI).reply
    assert "one more" in slack.click("Yes", LEAD, on=here).reply
    assert "already counted" in slack.click("Yes", LEAD, on=there).reply
    slack.wait_for("1 of 2 approvals", OPS_CHANNEL)
    assert "Recorded" in slack.click("Yes", KAI, on=there).reply
    assert "Already answered by kai" in slack.click("No", LEAD, on=stale).reply
    assert "Already answered by kai" in slack.click("Comment…", LEAD, on=stale).reply
    eventually(lambda: here.mentions == there.mentions == [LEAD, KAI] and not here.buttons)
    assert not slack.modals


def test_reply_finds_another_way_and_outlasts_an_outage(bot, slack):
    bot(SHIP)
    slack.command("/ship")
    slack.wait_for("Ship it?")
    slack.failures["hook"] += [Response(404, b"expired_url")] * 4
    assert slack.click("Yes", KAI).reply and slack.messages[-1].only_for == KAI
    slack.failures["chat.postEphemeral"] += ["user_not_in_channel"] * 3
    assert slack.click("Yes", KAI).reply and slack.messages[-1].channel == direct(KAI)
    slack.failures["chat.postMessage"].append(Response(0))
    assert "is for mei" in slack.click("Yes", KAI).reply


@pytest.mark.parametrize(
    ("policy", "reached"),
    [
        ("approvers=['lead']", [MEI, LEAD]),
        ("approvers=['mei', 'lead', 'kai'], quorum=2", [MEI, KAI, LEAD]),
        ("approvers=['mei', 'lead'], allow_starter=False", [MEI, LEAD]),
        ("approvers=['mei', 'lead']", [MEI]),
        ("approvers=['lead'], to='kai'", [MEI, KAI]),
    ],
)
def test_a_question_from_a_direct_message_reaches_those_whom_it_needs(bot, slack, policy, reached):
    bot(flow(f"yield from AskUser('Ship it?', {policy})"))
    slack.dm("go")
    for person in reached:
        slack.wait_for("Ship it?", direct(person))
    [history] = bot.app.store.histories()
    assert len(history.first_card(history.question).to) == len(reached)


@pytest.mark.parametrize("step", ["AskUser('Ship it?', to='@oncall')", "Say('Hi', to='@oncall')"])
def test_writing_to_a_group_that_may_not_be_looked_up_names_the_scope(bot, slack, step):
    slack.scopes.remove("usergroups:read")
    bot(flow(f"yield from {step}"))
    slack.command("/go")
    slack.wait_for("usergroups:read")


def test_a_group_that_admits_nobody_does_not_hold_back_such_a_question(bot, slack):
    slack.scopes.remove("usergroups:read")
    bot(flow("yield from AskUser('Ship it?', approvers=['@oncall', 'lead'])"))
    slack.dm("go")
    slack.wait_for("Ship it?", direct(LEAD))


def test_expired_question_is_closed(bot, slack):
    bot(asking("expires=0.2"))
    slack.command("/go")
    assert slack.wait_for("Expired").buttons == []
    failed = slack.wait_for("go failed")
    assert failed.buttons == ["Retry"]
    assert "goes on" in slack.click("Retry").reply
    eventually(lambda: failed.buttons == [])


def test_button_carries_no_value_however_long(bot, slack):
    bot(asking('Literal["x" * 3000 + "a", "x" * 3000 + "b", "go"], yes="go"'))
    slack.command("/go")
    card = slack.wait_for("Which?")
    assert card.buttons[0] == "1. go"
    assert slack.transcript.count("x" * 100 + "a") == slack.transcript.count("x" * 100 + "b") == 1
    assert all(len(element["value"]) < 10 for element, _ in card.controls.values())
    slack.click(card.buttons[2])
    slack.wait_for("xb'")


def test_many_options_are_a_menu(bot, slack):
    bot(asking("Literal[tuple(range(20))]"))
    slack.command("/go")
    assert "[Choose…]" in slack.wait_for("Which?").text
    slack.click("17")
    slack.wait_for("Got 17")


@pytest.mark.parametrize(
    ("schema", "button", "given", "value"),
    [
        ("str", "Answer…", "a <b> &amp;\nc", "a <b> &amp;\nc"),
        ('str, default="fix: a\\n\\nbody"', "Answer…", None, "fix: a\n\nbody"),
        ('str, default="x" * 3001', "Answer…", "short", "short"),
        ("float", "Answer…", "1,200.5", 1200.5),
        ("list[str]", "Answer…", "a\nb", ["a", "b"]),
        ("dict[str, int]", "Answer…", '{"a": 1}', {"a": 1}),
        ('list[Literal["a", "b", "c"]]', "Choose…", ["a", "c"], ["a", "c"]),
        ('list[Literal["a", "b"]]', "Choose…", [], []),
        ("list[Literal[tuple(range(100))]]", "Choose…", ["99"], [99]),
        ("Literal[tuple(range(100))]", "Choose…", "99", 99),
    ],
)
def test_modal_takes_each_kind_of_answer(bot, slack, schema, button, given, value):
    bot(asking(schema))
    slack.command("/go")
    slack.click(button)
    submission = slack.submit({"Your answer": given})
    assert slack.errors(submission) == {}
    assert "Recorded" in submission.reply
    assert slack.wait_for("Got ").text.endswith(f"Got {value!r}")


def test_form_is_prefilled_and_shows_errors_beside_its_fields(bot, slack, monkeypatch):
    monkeypatch.setattr(listening, "PATIENCE", 60)
    bot(FORM + asking("Plan"))
    slack.command("/go")
    slack.click("Answer…")
    inputs = slack.modal()
    assert inputs["Name"]["hint"]["text"] == "What to call it"
    assert inputs["Replicas"]["element"]["initial_value"] == "2"
    assert [inputs[name]["optional"] for name in ("Replicas", "Owner")] == [False, True]
    assert inputs["Dry"]["element"]["initial_option"]["text"]["text"] == "No"
    errors = slack.errors(slack.submit({"Name": "web", "Replicas": "11", "Ports": "80, x"}))
    assert (list(errors), "10" in errors["Replicas"]) == (["Replicas", "Ports"], True)
    assert slack.errors(slack.submit({"Name": "web", "Env": "production", "Zones": []})) == {}
    slack.wait_for(
        "Plan(name='web', replicas=2, env='production', zones=[], ports=[80, 443], "
        "notes=['a, b'], limits={'cpu': 1}, dry=False, owner=None)"
    )


def test_an_option_that_means_none_is_not_chosen_for_lack_of_a_default(bot, slack):
    bot(FORM + "class Pick(BaseModel):\n    zone: Literal['a', None]\n" + asking("Pick"))
    slack.command("/go")
    slack.click("Answer…")
    element = slack.modal()["Zone"]["element"]
    assert (len(element["options"]), "initial_option" in element) == (2, False)


def test_problem_found_after_the_modal_has_closed_is_sent_as_a_reply(bot, slack, monkeypatch):
    bot(asking("int"))
    slack.command("/go")
    slack.click("Answer…")
    slack.modal()
    monkeypatch.setattr(listening, "PATIENCE", 0)
    release, setup = threading.Event(), bot.app.setup
    monkeypatch.setattr(bot.app, "setup", lambda: release.wait() and setup())
    submission = slack.submit({"Your answer": "many"})
    assert submission.ack == {}
    release.set()
    assert "Give a number" in submission.reply


def test_approval_takes_a_comment(bot, slack):
    bot(SHIP)
    slack.command("/ship")
    slack.click("Comment…")
    assert "initial_option" not in slack.modal()["Your answer"]["element"]
    slack.submit({"Your answer": "No", "Comment": "not on *Friday* <!channel>"})
    card = slack.wait_for("Declined by")
    assert card.text.endswith(f"@{MEI}: No · “not on *Friday* <!channel>”")


def test_expired_trigger_says_how_to_go_on(bot, slack):
    slack.trigger_lifetime = 0
    bot(asking("str"))
    slack.command("/go")
    reply = slack.click("Answer…").reply
    assert "Click again" in reply
    assert "@nodbot answer " in reply


def test_command_button_runs_as_whoever_clicks(bot, slack):
    card = 'Card("Next", buttons=[Button("Echo", "echo hi"), Button("Long", "echo " + "x" * 2000)])'
    bot(ECHO + flow(f"yield from Say({card})"), PEOPLE + '[access]\necho = ["lead"]')
    slack.command("/go")
    assert slack.wait_for("x" * 2000).buttons == ["Echo"]
    assert 'echo = ["lead", "mei"]' in slack.click("Echo", MEI).reply
    assert "under way" in slack.click("Echo", LEAD).reply
    slack.wait_for("Echo: hi")
    assert bot.runs[0].starter.name == "lead"


@pytest.mark.parametrize("group", ["@OnCall", "S0ONCALL"])
def test_user_group_may_approve(bot, slack, group):
    slack.groups["S0ONCALL"] = ("oncall", [KAI])
    bot(asking(f'approvers="{group}"'))
    slack.command("/go")
    assert slack.wait_for("Which?").mentions == [KAI]
    assert "not counted" in slack.click("Yes", LEAD).reply
    assert "Recorded" in slack.click("Yes", KAI).reply
    assert len(slack.called("usergroups.users.list")) == 1


def test_group_is_cached_briefly_and_fails_closed(bot, slack):
    slack.groups["S0ONCALL"] = ("oncall", [KAI])
    now = [0.0]
    members = directory.Directory(bot.prepare().channel("slack").api, lambda: now[0]).members
    assert members("@oncall") == {f"slack:{KAI}"}
    slack.down = True
    assert members("@oncall") == {f"slack:{KAI}"}
    now[0] += directory.FRESH
    with pytest.raises(ServiceError):
        members("@oncall")
    slack.down, slack.groups["S0ONCALL"] = False, ("oncall", [LEAD])
    now[0] += directory.FRESH_FAILURE
    assert members("@oncall") == {f"slack:{LEAD}"}
    with pytest.raises(WorkflowError, match="Did you mean"):
        members("@oncal")
    with pytest.raises(WorkflowError, match="no user group S0NONE"):
        members("S0NONE")
    slack.failures["usergroups.users.list"].append("plan_upgrade_required")
    with pytest.raises(WorkflowError, match="paid Slack plan"):
        members("S0FREE")
    slack.scopes.remove("usergroups:read")
    with pytest.raises(ServiceError, match="usergroups:read"):
        members("S0OTHER")
