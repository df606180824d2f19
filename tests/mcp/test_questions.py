"""Questions in a hosted run: the host's dialogue, a relay, and answers from elsewhere."""

import threading

import pytest

from nodbot.cards import card_text
from nodbot.replay.report import report
from nodbot.runtime import posts
from nodbot_handlers import replies
from nodbot_handlers.cli.output import WAITING, Options
from nodbot_handlers.cli.terminal import Terminal
from tests.fakes.slack import OPS_CHANNEL, FakeSlack
from tests.mcp.hosts import said
from tests.support import eventually

SHIP = """
    @workflow
    def ship(ctx: Context, relay: bool = False):
        card = Card("Release", diff="+a\\n\\n\\n+b")
        yes = yield AskUser("Ship?", details=card, labels={True: "Ship"}, relay=relay)
        return [yes, ctx.answers[-1].how, (yield Prompt("Notes?"))]
"""


def receipt(server, reply):
    return card_text(replies.receipt(server.history(reply), server.app.setup()))


def test_the_dialogue_shows_the_whole_card_and_its_answer_is_the_person_s(server, mode):
    host = server(SHIP, mode, lambda form: {"value": "Ship"})
    reply = host("ship")
    [form] = host.dialogues
    assert "Release\n+a\n\n\n+b\nShip?" in form.message
    assert form.requested_schema["properties"]["value"]["enum"] == ["Ship", "No"]
    assert host.go(reply, "notes").result == [True, "dialogue", "notes"]
    assert "tester answered “Ship”" in receipt(server, reply)
    assert "(in the host's dialogue)" in receipt(server, reply)
    assert "Model: MCP host" in receipt(server, reply)
    assert len(list(server.app.store.histories())) == 1


@pytest.mark.parametrize(
    ("mode", "action"),
    [("auto", "decline"), ("legacy", "cancel"), ("auto", None), ("legacy", None)],
)
def test_with_no_answer_it_waits_for_a_person_and_the_agent_cannot_answer(server, mode, action):
    host = server(SHIP, mode, action and (lambda form: action))
    reply = host("ship")
    id = reply.question["id"]
    assert (reply.status, reply.step, reply.is_error) == ("waiting", None, False)
    assert "+a\n\n\n+b" in reply.text and f"nodbot answer {id} yes|no" in reply.text
    for step in (0, 1, None):
        pushed = host("continue_run", run_id=reply.run_id, step=step, input=True)
        assert (pushed.status, "A person must" in pushed.error) == ("waiting", True)
    server.app.engine.answer(id, "no", server.history(reply).starter, "web")
    assert host.go(host.status(reply), "notes").result == [False, "", "notes"]


def test_a_relayed_answer_is_marked_everywhere_and_is_taken_once(server):
    host = server(SHIP)
    asked = host("ship", relay=True)
    assert (asked.status, asked.task, asked.schema) == ("waiting", "Ship?", {"type": "boolean"})
    assert "Ship, No" in host.go(asked, "perhaps").error
    notes = host.go(asked, "yes")
    assert host.go(asked, "yes").step == notes.step != asked.step
    assert host.go(notes, "notes").result == [True, "relayed", "notes"]
    history = server.history(asked)
    [question] = history.questions.values()
    [line] = posts.question_post(history, question, server.app.setup()).lines
    assert posts.plain(line).endswith("relayed by an agent")
    assert "(relayed by an agent)" in receipt(server, asked)
    assert report(history)["steps"][0]["answers"][0]["how"] == "relayed"


def test_a_flat_form_is_checked_and_asked_again_and_a_nested_one_is_left_to_people(server, mode):
    source = """
        from typing import Literal
        from pydantic import BaseModel, Field
        class Plan(BaseModel):
            minutes: int = Field(ge=1)
            region: Literal["east", "west"] = "west"
            parts: list[Literal["db", "web"]]
            drain: bool
        class Nested(BaseModel):
            plan: Plan
        @workflow
        def flow():
            yield Say((yield AskUser("Plan?", Plan)).model_dump_json())
            yield AskUser("More?", Nested)
    """
    minutes = iter(["soon", 0, 5])
    host = server(
        source, mode, lambda _: {"minutes": next(minutes), "parts": ["db"], "drain": "No"}
    )
    reply = host("flow")
    assert reply.messages == ['{"minutes":5,"region":"west","parts":["db"],"drain":false}']
    assert (reply.status, reply.question["text"], len(host.dialogues)) == ("waiting", "More?", 3)
    assert host.dialogues[2].message.startswith("minutes: ")
    fields = host.dialogues[0].requested_schema["properties"]
    assert [f["type"] for f in fields.values()] == ["integer", "string", "array", "string"]
    assert fields["region"]["default"] == "west"


def test_dialogues_end_before_the_client_gives_up_and_others_questions_get_none(server, site, mode):
    site.settings('[people.lead]\nslack = "U1"')
    source = """
        @workflow
        def flow(who: list[str] = []):
            yield AskUser("How many?", int, approvers=who, relay=True)
    """
    host = server(source, mode, lambda form: {"value": "many"})
    theirs = host("flow", who=["lead"])
    assert (theirs.status, theirs.step, host.dialogues) == ("waiting", None, [])
    assert "is for lead" in host("continue_run", run_id=theirs.run_id, step=1, input=1).error
    assert (host("flow").status, len(host.dialogues)) == ("waiting", 8)


def test_a_slow_person_holds_no_call_open_and_their_answer_still_counts(server, monkeypatch):
    read = threading.Event()
    host = server(SHIP, "legacy", lambda form: read.wait(60) and {"value": "Ship"})
    monkeypatch.setattr("nodbot_handlers.mcp.protocol.LONGEST_CALL", 0.1)
    reply = host("ship")
    eventually(lambda: host.status(reply).status == "waiting" and host.dialogues)
    assert (host.status(reply).status, len(host.dialogues)) == ("waiting", 1)
    read.set()
    eventually(lambda: host.status(reply).task == "Notes?")


def test_a_call_that_comes_back_starts_nothing_and_its_state_is_not_trusted(server):
    from mcp import types

    source = """
        @workflow
        def flow():
            return [(yield AskUser("One?")), (yield AskUser("Two?"))]
    """
    host = server(source, person=lambda form: "cancel")
    first = host.once("flow", {})
    [id] = first.input_requests
    yes = {id: types.ElicitResult(action="accept", content={"value": "Yes"})}
    rounds = [
        host.once("flow", {}, input_responses=yes, request_state=first.request_state)
        for _ in range(2)
    ]
    [history] = server.app.store.histories()
    assert [list(again.input_requests) for again in rounds] == [[history.question.id]] * 2
    for state in (None, "", "junk", f"{history.id} 1", "zzzzzz 1"):
        assert said(host.once("flow", {}, input_responses=yes, request_state=state)).is_error
    crossed = host.once("flow", {}, input_responses=yes, request_state=rounds[0].request_state)
    assert said(crossed).status == "waiting"
    [history] = server.app.store.histories()
    assert [len(question.answers) for question in history.questions.values()] == [1, 0]


@pytest.mark.parametrize("attached", [True, False])
def test_the_command_line_carries_it_to_the_next_task_and_marks_an_answer_with_no_terminal(
    server, site, monkeypatch, capsys, attached
):
    host = server(SHIP)
    reply = host("ship")
    monkeypatch.setattr("os.isatty", lambda descriptor: attached)
    terminal = Terminal(Options(config=site.config), [])
    assert terminal.answer(reply.question["id"], True, "") == WAITING
    assert terminal.command("resume", [reply.run_id]) == WAITING
    terminal.app.store.close()
    assert "is waiting for its MCP host" in capsys.readouterr().out
    assert host.go(host.status(reply), "notes").result[1] == ("" if attached else "no-terminal")
    assert ("(by a script or an agent)" in receipt(server, reply)) is not attached


def test_to_sends_the_question_to_chat_as_well(server, site):
    with FakeSlack() as slack:
        site.settings(slack.settings + f'[channels.team]\nkind = "slack"\nid = "{OPS_CHANNEL}"')
        reply = server(SHIP)("ship", to="team")
        assert reply.status == "waiting"
        eventually(lambda: server.history(reply).shown_at(server.history(reply).question))
        assert list(server.history(reply).undelivered()) == []
