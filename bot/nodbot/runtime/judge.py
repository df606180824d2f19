"""The one function that decides whether an answer counts, wherever it came from."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError

from nodbot import network
from nodbot.errors import Refused, ServiceError, WorkflowError
from nodbot.i18n import labelled, series, speaking, t
from nodbot.masking import map_texts, mask_shapes
from nodbot.people import RELAYED, Person
from nodbot.replay import questions, values
from nodbot.replay.history import History, Json, Question
from nodbot.runtime.forecast import forecast
from nodbot.runtime.setup import Setup
from nodbot.settings.schema import EVERYONE
from nodbot.steps import AskUser
from nodbot.store import Conflict, Journal

if TYPE_CHECKING:
    from nodbot.runtime.engine import Engine

LONGEST = 20_000


@dataclass(frozen=True)
class Verdict:
    """`text` is the reply, whatever the outcome. `problems` is by field, for a wrong value."""

    counted: bool
    text: str
    run: str
    problems: dict[str, str] = field(default_factory=dict)


def judge(
    engine: Engine,
    id: str,
    given: Json,
    person: Person,
    where: str,
    comment: str = "",
    how: str = "",
) -> Verdict:
    """`given` is typed text, or JSON. An answer that counts is on disk when this returns."""
    journal, question = engine.question(id)
    history, setup = journal.history, engine.setup()
    with speaking(history.language):
        try:
            _check_standing(engine, setup, history, question, person)
            if how == RELAYED and question.number is None:
                raise Refused(t("mcp.no_relay"))
            step = _still_asked(engine, journal, question)
            value = _value(question, step, given, comment)
            if secret := setup.masker.first_known(value):
                raise questions.Misfit({"": t("verdict.secret", name=secret)})
            answer = {"value": value, "where": where, "comment": setup.masker.text(comment)}
            answer |= {"how": how} if how else {}
            missing = _record(engine, setup, journal, question, person, answer)
        except (Refused, ServiceError, questions.Misfit) as error:
            problems = error.problems if isinstance(error, questions.Misfit) else {}
            text = setup.masker.text(str(error))
            return Verdict(False, text, history.id, setup.masker.shown(problems))
        engine.listener.recorded(journal)
        if missing:
            return Verdict(True, t("verdict.counted", count=missing), history.id)
        engine.listener.ready(history.id)
        label = setup.masker.text(questions.label(question.shown["control"], value))
        return Verdict(True, t("verdict.recorded", answer=label[:200]), history.id)


def _record(
    engine: Engine, setup: Setup, journal: Journal, question: Question, person: Person, answer: Json
) -> int:
    """Append it, judging again if anything came first. Gives how many more must say yes."""
    history, about = journal.history, {"question": question.id, "by": asdict(person)}
    while True:
        length = len(history.entries)
        _check_standing(engine, setup, history, question, person)
        missing = _missing(setup, history, question, person, answer["value"])
        entry = {"type": "answer", "at": engine.clock(), **about, **answer, "settles": not missing}
        with suppress(Conflict):
            journal.append(entry, length)
            return missing


Standing = Literal["approver", "starter", "other"]


def owns(setup: Setup, history: History, person: Person) -> bool:
    """A run is its starter's. One that nobody started belongs to whoever could have."""
    if history.starter.unattended:
        name = history.workflow
        return setup.access.may_start(person, name, setup.workflows.get(name))
    return setup.access.same(person, history.starter)


def owners(setup: Setup, history: History) -> list[str]:
    """The names of those who `own` it."""
    if not history.starter.unattended:
        return [history.starter.name]
    workflow = setup.workflows.get(history.workflow)
    default = [EVERYONE] if workflow and workflow.open else []
    return setup.settings.access.get(history.workflow, default) or [t("common.operator")]


def standing(setup: Setup, history: History, question: Question, person: Person) -> Standing:
    """A "starter" is one whom the policy shuts out. Raises `ServiceError` if it cannot tell."""
    policy, access = question.policy, setup.access
    if question.handed:
        return "other"
    if not policy["allow_starter"] and access.same(person, history.starter):
        return "starter"
    if not policy["approvers"] and owns(setup, history, person):
        return "approver"
    names = policy["approvers"] + (policy["escalate_to"] if question.escalated else [])
    return "approver" if access.among(person, names) else "other"


def refusal(engine: Engine, history: History, question: Question, person: Person) -> str | None:
    """Why no answer from this person would count just now, if none would."""
    try:
        _check_standing(engine, engine.setup(), history, question, person)
    except (Refused, ServiceError) as error:
        return str(error)
    return None


def _check_standing(
    engine: Engine, setup: Setup, history: History, question: Question, person: Person
) -> None:
    if question.state == "settled":
        if not engine.visible(history, person):
            raise Refused(t("verdict.closed"))
        last = question.answers[-1]
        label = questions.label(question.shown["control"], question.value)
        raise Refused(t("verdict.settled", name=last["by"]["name"], answer=label[:200]))
    if question.state == "withdrawn":
        raise Refused(withdrawal(question))
    if question.state == "expired" or (
        question.expires is not None and question.expires <= engine.clock()
    ):
        engine.listener.ready(history.id)
        if laptop := history.start.get("laptop"):
            raise Refused(t("laptop.expired_there", run=laptop["run"], host=laptop["host"]))
        raise Refused(t("verdict.expired", run=history.id))
    if history.cancel:
        raise Refused(question.why or t("verdict.cancelled"))
    if question.handed:
        raise Refused(elsewhere(setup, question))
    found = standing(setup, history, question, person)
    if found == "starter":
        raise Refused(t("verdict.own_run"))
    if found == "other":
        names = question.policy["approvers"] or owners(setup, history)
        raise Refused(t("verdict.not_yours", names=series(names)))


def elsewhere(setup: Setup, question: Question) -> str:
    """Where a question that is handed to the server is answered."""
    server = setup.settings.server
    url = network.shown(server.url) if server else t("laptop.the_server")
    return t("laptop.answer_there", id=question.id, url=url)


def withdrawal(question: Question) -> str:
    if question.reason == "unfit":
        return labelled(t("laptop.asked_again"), question.why)
    if question.reason in ("changed", "blocked"):  # only an edit blocks a run at a question
        return t("verdict.changed")
    if question.reason == "cancelled":
        return question.why or t("verdict.cancelled")
    return t("verdict.ended")


def _still_asked(engine: Engine, journal: Journal, question: Question) -> AskUser[Any] | None:
    """Replay against the present code, and give the step that asks this question now.

    When earlier steps have to run again first, nobody can tell yet. The answer is then taken, and
    is used only if the very same question comes up.
    """
    try:
        found = forecast(engine, journal)
    except WorkflowError as error:
        raise Refused(t("verdict.no_code", error=error)) from None
    if found.outcome == "raises":
        raise Refused(t("verdict.no_code", error=found.reason))
    if found.outcome in ("asks", "ends", "blocks"):
        engine.listener.ready(journal.history.id)
        raise Refused(t("verdict.changed"))
    task = found.task
    if task and task.identity.fingerprint == question.slot.fingerprint:
        return task.step if isinstance(task.step, AskUser) else None
    return None


def _value(question: Question, step: AskUser[Any] | None, given: Json, comment: str) -> Json:
    if len(json.dumps(given, ensure_ascii=False)) + len(comment) > LONGEST:
        raise questions.Misfit({"": t("verdict.too_long", limit=LONGEST)})
    value = questions.read(question.shown["control"], given)
    if map_texts(value, mask_shapes) != value:
        raise questions.Misfit({"": t("verdict.like_a_secret")})
    return value if step is None else validated(step, value)


def validated(step: AskUser[Any], value: Json) -> Json:
    """The value as the step's type stores it. Raises `Misfit`."""
    try:
        return values.encode(
            values.adapter(step.schema).validate_json(json.dumps(value)), step.schema
        )
    except ValidationError as error:
        raise questions.Misfit(values.problems(error)) from None
    except values.Unstorable as error:
        raise questions.Misfit({"": str(error)}) from None


def _missing(
    setup: Setup, history: History, question: Question, person: Person, value: Json
) -> int:
    """How many more people must say yes after this answer. Any other answer settles it."""
    if not questions.affirms(question.shown["control"], value):
        return 0
    access = setup.access
    earlier = [Person(**answer["by"]) for answer in question.answers]
    if any(access.same(person, other) for other in earlier):
        raise Refused(t("verdict.repeated"))
    counted = {
        access.key(p.id) for p in earlier if standing(setup, history, question, p) == "approver"
    }
    return max(0, int(question.policy["quorum"]) - len(counted) - 1)
