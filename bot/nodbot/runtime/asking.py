"""Puts questions, and keeps their timers. The judge takes the answers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nodbot.access import Access
from nodbot.durations import spell
from nodbot.errors import ServiceError, WorkflowError
from nodbot.i18n import t
from nodbot.people import MOST_NAMED, Person
from nodbot.replay import questions
from nodbot.replay.history import Json, Question
from nodbot.replay.replayer import Task
from nodbot.runtime import handing
from nodbot.runtime.session import Session
from nodbot.runtime.setup import Setup
from nodbot.settings.schema import EVERYONE
from nodbot.steps import AskUser

FOREVER = math.inf
SHORTEST_REMINDER = 1.0


def perform(session: Session, task: Task) -> float | None:
    """Make the next move, or give the time to wait until."""
    step, history = task.step, session.history
    assert isinstance(step, AskUser)
    slot = history.slots.get(task.position)
    question = slot.question if slot else None
    if question and question.open:
        return wait(session, task, question)
    if question and question.state == "expired":
        message = t("run.expired", time=spell(question.policy["expires"]))
        session.decide(
            "outcome", task, status="failed", error={"type": "Expired", "message": message}
        )
    elif twin := history.twin(task.position, task.identity.fingerprint):
        session.decide("ask", task, question=twin.id)
    else:
        shown = handing.with_reason(questions.describe(step), question)
        try:
            policy = under_settings(session.setup, step.policy, task.workflows, shown["control"])
            require_answerable(session, policy, shown["control"])
            put(session, task, shown, policy, **({"relay": True} if step.relay else {}))
        except WorkflowError as error:
            session.decide("outcome", task, status="failed", error=session.failure(error))
    return None


def put(session: Session, task: Task, shown: Json, policy: Json, **more: Json) -> None:
    if "server" in session.history.start:
        where = handing.fields(session, task)
    else:
        to = session.places(policy["to"], here=True)
        if len(to) == 1 and "direct" in session.history.start:
            to += _reachable(session, _needed(session, policy))
        where = {"to": to}
    withdraw_stale(session)
    id = session.store.index.new_id(session.history.id)
    shown = session.setup.masker.shown(shown)
    session.decide("ask", task, question=id, shown=shown, policy=policy, **where, **more)


def _needed(session: Session, policy: Json) -> list[str]:
    """The approvers to write to, when only the starter would see it and cannot settle it alone."""
    access, starter, names = session.setup.access, session.history.starter, policy["approvers"]
    with _unless_refused():
        if policy["quorum"] == 1 and policy["allow_starter"] and access.among(starter, names):
            return []
    groups = []
    for name in set(names) - {EVERYONE}:
        with _unless_refused():
            groups.append(access.members(name))
    keys = {key for group in groups if len(group) <= MOST_NAMED for key in group}
    return [id for key in sorted(keys - {access.key(starter.id)}) for id in access.ids(key)[:1]]


@contextmanager
def _unless_refused() -> Iterator[None]:
    """An outage delays the question. A group that the bot may not look up is passed over."""
    try:
        yield
    except ServiceError as error:
        if not error.lasting:
            raise


def withdraw_stale(session: Session) -> None:
    """The run is about to wait for something else than the question that it waited for before.

    A refusal is not withdrawn: should the same question come up again, it still stands.
    """
    for question in list(session.history.loose):
        control = question.shown["control"]
        refused = (
            not question.open
            and "yes" in control
            and not questions.affirms(control, question.value)
        )
        if not question.used and not refused:
            session.decide("close", question=question.id, state="withdrawn", reason="changed")


def wait(session: Session, task: Task, question: Question) -> float | None:
    """Make an open question's next move, or give the time to wait until."""
    if question.away:
        return FOREVER
    if question.verdict:
        handing.take_up(session, task, question)
        return None
    return _keep_time(session, question)


def _keep_time(session: Session, question: Question) -> float | None:
    """Fire the question's timer that is due, or give the time of the next."""
    policy, now = question.policy, session.clock()
    expire = question.expires if question.expires is not None else FOREVER
    escalate = remind = FOREVER
    if policy["escalate_after"] is not None and not question.escalated:
        escalate = question.asked + policy["escalate_after"]
    if policy["remind"] is not None:
        remind = (question.reminded or question.asked) + max(policy["remind"], SHORTEST_REMINDER)
    if expire <= now:
        session.decide("close", question=question.id, state="expired", reason="")
    elif escalate <= now:
        to = _reachable(session, policy["escalate_to"])
        session.decide("nudge", question=question.id, why="escalate", to=to)
    elif remind <= now:
        to = session.history.first_card(question).entry["to"]
        session.decide("nudge", question=question.id, why="remind", to=to)
    else:
        return min(expire, escalate, remind)
    return None


def _reachable(session: Session, names: list[str]) -> list[Json]:
    places = []
    for name in names:
        try:
            places += session.places([name], here=False)
        except (WorkflowError, ServiceError):
            places += session.places([], here=True)  # at least say so where the question stands
    return places


def under_settings(setup: Setup, own: Json, workflows: Sequence[str], control: Json) -> Json:
    """The step's own policy, under `[approvals]` for each workflow that it is asked inside."""
    policy = dict(own)
    if "yes" in control:
        for name in workflows:
            if configured := setup.settings.approvals.get(name):
                policy |= configured.model_dump(exclude_unset=True)
    return policy


def require_answerable(session: Session, policy: Json, control: Json) -> None:
    if "server" not in session.history.start:  # otherwise only the server knows the people
        check_policy(session.setup.access, session.history.starter, policy, control)


def check_policy(access: Access, starter: Person, policy: Json, control: Json) -> None:
    """Raises `WorkflowError` unless somebody could settle the question."""
    quorum = policy["quorum"]
    if type(quorum) is not int or quorum < 1:
        raise WorkflowError(t("policy.bad_quorum"))
    if quorum > 1 and "yes" not in control:
        raise WorkflowError(t("policy.quorum_needs_yes"))
    count = _head_count(access, starter, policy)
    if count < quorum:
        raise WorkflowError(t("policy.unsatisfiable", quorum=quorum, count=count))


def _head_count(access: Access, person: Person, policy: Json) -> float:
    if person.unattended and not policy["approvers"]:
        return math.inf
    starter = access.key(person.id)
    keys = set() if policy["approvers"] else {starter}
    unbounded = False
    for name in [*policy["approvers"], *policy["escalate_to"]]:
        try:
            unbounded |= name == EVERYONE
            keys |= set() if name == EVERYONE else access.members(name)
        except ServiceError:
            unbounded = True  # an outage delays a question, and does not fail it
    if not policy["allow_starter"]:
        keys.discard(starter)
    return math.inf if unbounded else sum(bool(access.ids(key)) for key in keys)
