"""At a limit, the run asks whether to spend more. The question stands at the prompt's own step.

A yes lets this one run spend the amount on the card, past the limits on the card. After a no, its
prompts fail, until it is retried.
"""

import math
from collections.abc import Sequence
from functools import reduce

from nodbot.errors import WorkflowError
from nodbot.i18n import sentences, t
from nodbot.models.costs import Amount
from nodbot.replay import questions
from nodbot.replay.history import Json, Question
from nodbot.replay.replayer import Task
from nodbot.replay.report import money
from nodbot.runtime import asking
from nodbot.runtime.metering import Meter, OverBudget, measure
from nodbot.runtime.session import Session
from nodbot.steps import AskUser

SHARE_OF_DAY = 0.1  # what a yes adds, unless the waiting prompts need more
MARGIN = 1.5  # for their replies


def refusal() -> Json:
    return {"type": "OverBudget", "message": t("budget.refused")}


def proposal(
    session: Session, meter: Meter, held: Sequence[OverBudget], *, waits: bool = True
) -> tuple[AskUser[bool], dict[str, float]]:
    """The question, and what the run may spend in all after a yes."""
    need = reduce(Amount.plus, (over.need for over in held))
    passed = {name: spent for over in held for name, spent in over.passed.items()}
    more = {name: _more(name, meter.limits[name], need) for name in passed}
    allowed = {name: measure(name, meter.spent) + amount for name, amount in more.items()}
    return _question(session, meter, passed, more, waits), allowed


def ask(session: Session, task: Task, held: Sequence[OverBudget]) -> None:
    """`held` are the prompts that did not fit, of which `task` is the first."""
    step, allowed = proposal(session, Meter(session), held)
    shown, budget = questions.describe(step), session.setup.settings.budget
    least = min(over.need for over in held)
    policy = step.policy | {"approvers": budget.approvers, "to": budget.to}
    try:
        asking.require_answerable(session, policy, shown["control"])
        asking.put(session, task, shown, policy, budget={"allowed": allowed, "need": least})
    except WorkflowError as error:
        session.decide("outcome", task, status="failed", error=session.failure(error))


def follow(session: Session, task: Task, question: Question) -> float | None:
    """Make the question's next move, or give the time to wait until."""
    terms = session.history.first_card(question).entry["budget"]
    if not question.open:
        allowed = terms["allowed"] if question.value is True else None
        session.decide("budget", task, allowed={} if question.state == "withdrawn" else allowed)
        return None
    meter = Meter(session)
    if not meter.in_the_way(Amount(*terms["need"])):  # it is a new day, or the limit was raised
        why = t("budget.room_again")
        session.decide(
            "close", question=question.id, state="withdrawn", reason="cancelled", why=why
        )
        return None
    due = asking.wait(session, task, question)
    daily = any(name.startswith("day") for name in terms["allowed"])
    return min(due, meter.today()[1]) if due and daily else due


def _more(name: str, limit: float, need: Amount) -> float:
    usual = limit * SHARE_OF_DAY if name.startswith("day") else limit
    wanted = measure(name, need) * MARGIN
    if wanted <= usual:
        return math.ceil(usual) if name.endswith("tokens") else usual
    step = 10.0 ** math.floor(math.log10(wanted) - 1)  # two significant digits
    return math.ceil(wanted / step) * step


def _question(
    session: Session, meter: Meter, passed: dict[str, float], more: dict[str, float], waits: bool
) -> AskUser[bool]:
    def words(name: str, amount: float) -> str:
        if name.endswith("tokens"):
            return t("budget.tokens", count=f"{round(amount):,}")
        return money(amount, session.setup.settings.budget.currency)

    reasons = []
    for name, amount in passed.items():
        spent, limit = words(name, amount), words(name, meter.limits[name])
        if name.startswith("day"):
            reasons.append(t("budget.day_limit", spent=spent, limit=limit))
        else:
            reasons.append(t("budget.run_limit", spent=spent, limit=limit))
    if waits and all(name.startswith("day") for name in passed):
        reasons.append(t("budget.tomorrow"))
    # Where a run's limit and the day's are both in the way, the smaller amount holds first.
    smallest = {name[4:]: name for name in sorted(more, key=more.__getitem__, reverse=True)}
    amounts = t("budget.and").join(words(name, more[name]) for name in smallest.values())
    return AskUser(
        t("budget.question", more=amounts),
        details=sentences(reasons),
        labels={True: t("budget.more"), False: t("budget.stop")},
    )
