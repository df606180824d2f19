"""A small example: code loops and adds, and the model only judges one number at a time."""

from typing import Annotated

from pydantic import Field

from nodbot import AskUser, Context, Flow, Parallel, Prompt, Say, workflow
from nodbot.tools import prompt_text, t

Count = Annotated[int, Field(ge=1, le=1000)]


@workflow
def digit_sum(ctx: Context, n: Count | None = None) -> Flow[int]:
    """Add up 1 to N, leaving out numbers whose digits add up to a multiple of 5."""
    if n is None:
        n = yield from AskUser(t("example.which_n"), Count, relay=True)
    numbers = range(1, n + 1)
    if ctx.model:
        left_out = yield from Parallel(
            Prompt(prompt_text("digit-sum", number=i), bool) for i in numbers
        )
    else:
        yield from Say(t("example.no_model"))
        left_out = [sum(map(int, str(i))) % 5 == 0 for i in numbers]
    return sum(i for i, out in zip(numbers, left_out, strict=True) if not out)
