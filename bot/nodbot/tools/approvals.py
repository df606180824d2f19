"""Who approved."""

from nodbot.context import Context
from nodbot.people import Person


def approvers(ctx: Context) -> list[Person]:
    """Everyone who answered the latest question."""
    answers = ctx.answers
    return [answer.person for answer in answers if answer.question == answers[-1].question]
