"""A laptop's side of a question that the team's server asks and judges.

The server is one more place that the outbox delivers the question to, and its withdrawal too.
What the server decided is recorded as a `verdict`, and the runner takes it up after replay, so it
holds only for a question that the code still asks. The laptop keeps none of the question's timers.
"""

import secrets
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

from nodbot.i18n import t
from nodbot.people import SERVER, Conversation
from nodbot.replay import questions
from nodbot.replay.history import History, Json, Question
from nodbot.replay.replayer import Task
from nodbot.runtime import judge
from nodbot.runtime.session import Session
from nodbot.steps import AskUser
from nodbot.store import Conflict, Journal

if TYPE_CHECKING:
    from nodbot.runtime.engine import Engine

PLACE = Conversation(SERVER)


def fields(session: Session, task: Task) -> dict[str, Json]:
    """For the `ask` entry. The server knows the question by its `key`."""
    # `[approvals]` is for a workflow's own questions, there as here, and not for a budget's.
    workflows = list(task.workflows) if isinstance(task.step, AskUser) else []
    return {
        "handed": {"key": secrets.token_hex(16), "workflows": workflows},
        "to": [*session.places([], here=True), asdict(PLACE)],
    }


def receipt(history: History, question: Question) -> Json:
    """What the server said when it took the question, or None until it has."""
    return history.first_card(question).receipts.get(PLACE, {}).get("receipt")


def record(engine: "Engine", journal: Journal, id: str, verdict: dict[str, Json]) -> None:
    """`verdict` has the `answers` that settled it, or the `error` that its step fails with."""
    history, masker = journal.history, engine.setup().masker
    question = history.questions[id]
    answers = verdict.get("answers", [])
    if secret := masker.first_known([answer["value"] for answer in answers]):
        verdict = {"problem": t("verdict.secret", name=secret)}
    entry = {"type": "verdict", "at": engine.clock(), "question": id, **masker.known(verdict)}
    while (length := len(history.entries)) and question.away:
        with suppress(Conflict):
            journal.append(entry, length)
            engine.listener.ready(history.id)


def take_up(session: Session, task: Task, question: Question) -> None:
    """Make one move towards closing the question as the server's verdict says."""
    verdict = question.verdict
    if error := verdict.get("error"):
        state = "expired" if error["type"] == "Expired" else "withdrawn"
        unknown = question.slot.intent is not None
        return session.decide(
            "outcome", task, status="failed", error=error, unknown=unknown, closes=state
        )
    try:
        answer = _next_answer(task, question)
    except questions.Misfit as misfit:
        why = session.setup.masker.text(str(misfit))[:2000]
        return session.decide(
            "close", question=question.id, state="withdrawn", reason="unfit", why=why
        )
    return session.decide("answer", question=question.id, **answer)


def _next_answer(task: Task, question: Question) -> dict[str, Json]:
    """The server has only the control. The workflow's own type has the last word on a value."""
    if problem := question.verdict.get("problem"):
        raise questions.Misfit({"": problem})
    answer, *later = question.verdict["answers"][len(question.answers) :]
    if isinstance(task.step, AskUser):
        value = judge.validated(task.step, answer["value"])
    else:
        value = questions.read(question.shown["control"], answer["value"])
    at = max(answer["at"], question.asked)  # the two clocks may differ
    return {**answer, "value": value, "at": at, "settles": not later}


def with_reason(shown: Json, earlier: Question | None) -> Json:
    """What to show, given the question that this step asked before."""
    if earlier is None or earlier.reason != "unfit":
        return shown
    note = {"title": t("laptop.asked_again"), "text": earlier.why, "tone": "warning"}
    details = {**shown["details"], "sections": [note, *shown["details"].get("sections", ())]}
    return {**shown, "details": details}
