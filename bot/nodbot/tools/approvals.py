"""Who approved, and whose approval the settings ask for."""

from nodbot import unyielded
from nodbot.context import Context
from nodbot.people import Person


def approvers(ctx: Context) -> list[Person]:
    """Everyone who answered the latest question."""
    answers = ctx.answers
    return [answer.person for answer in answers if answer.question == answers[-1].question]


def by_agent(ctx: Context) -> bool:
    """Whether an MCP host started the run, and is its model. No person has clicked."""
    return ctx._session.history.hosted


def guarded(ctx: Context) -> bool:
    """Whether a start is no approval here: an agent made it, or `[approvals]` wants more."""
    if by_agent(ctx):
        return True
    ledger, policies = unyielded.current.get(), ctx._session.read("approvals")
    found = [policies[name] for name in (ledger.workflows if ledger else ()) if name in policies]
    return any(p["approvers"] or p["quorum"] > 1 or not p["allow_starter"] for p in found)


def last_answerer(ctx: Context) -> tuple[list[str], list[str]]:
    """As `approvers` and `to`, they put the next question to whoever gave the latest answer."""
    if not ctx.answers:
        return [], []
    answer, session = ctx.answers[-1], ctx._session
    return [session.setup.access.key(answer.person.id)], list(
        session.history.questions[answer.question].policy["to"]
    )
