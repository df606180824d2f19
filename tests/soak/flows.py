"""A user's workflows. Their effects are entries in a book that takes the same one any number of
times, so that only the bot stands between a kill and a double."""

from typing import Literal

from pydantic import BaseModel

from nodbot import (
    AskUser,
    Call,
    Card,
    Context,
    Effect,
    Expired,
    NotDone,
    Parallel,
    Prompt,
    Say,
    Sleep,
    Start,
    workflow,
)


class Window(BaseModel):
    region: Literal["east", "west"] = "east"
    minutes: int = 30


def _call(ctx, method, entry):
    url = ctx.vars["book"]
    with ctx.tools.http(url) as client:
        # The key is in the address, and so in the text of each error.
        query = {"entry": entry, "key": ctx.secret("deploy")}
        response = client.request(method, url, params=query)
    if response.status_code == 409 and method == "POST":
        raise NotDone(response.text)
    return response.raise_for_status().json()


def enter(ctx, entry):
    _call(ctx, "POST", entry)


def count(ctx, entry):
    return _call(ctx, "GET", entry)


def entered(ctx, entry):
    if not count(ctx, entry):
        raise NotDone


def unchecked(ctx, entry):
    return Effect(enter, ctx, entry).named(f"enter {entry}")


def checked(ctx, entry):
    return unchecked(ctx, entry).check(entered).retry(4)


@workflow(open=True)
def note(ctx: Context, tag: str, blind: bool = False):
    """One effect, for bursts."""
    yield from (unchecked if blind else checked)(ctx, f"note {tag}")


@workflow(open=True, exclusive="site")
def release(ctx: Context, tag: str, site: str):
    """Every kind of step."""
    yield from Say(f"Preparing {tag}", key="progress")
    looks = [Call(count, ctx, f"{part} {tag}").retry(4) for part in ("lock", "ship")]
    yield from Parallel([*looks, Prompt(f"Is {tag} a good name?", bool)]).outcomes()
    window = yield from AskUser(f"When is {tag} due?", Window)
    details = Card(tag, f"{window.region}, with {ctx.secret('deploy')}")
    question = f"Release {tag}?"
    if not (
        yield from AskUser(question, details=details, approvers=["leads"], quorum=2, remind="5m")
    ):
        return f"Kept {tag}"
    yield from checked(ctx, f"lock {tag}")
    try:
        yield from Sleep("20s")
        yield from unchecked(ctx, f"ship {tag}")
        yield from Say(f"Shipped {tag}", key="progress")
        yield from Start(_follow_up, tag)
    finally:
        yield from checked(ctx, f"unlock {tag}")
    return f"Released {tag}"


@workflow
def _follow_up(ctx: Context, tag: str):
    try:
        yield from AskUser(f"Is {tag} healthy?", expires="1m")
    except Expired:
        yield from Say(f"Nobody looked at {tag}")
    yield from unchecked(ctx, f"announce {tag}")
