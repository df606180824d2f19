"""A team's own workflows, one for each kind of wait. A stored state has its own copy of them."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from nodbot import (
    AskUser,
    Blocked,
    Call,
    Card,
    Context,
    Delegate,
    Effect,
    File,
    NotDone,
    Parallel,
    Prompt,
    Say,
    Sleep,
    Start,
    StepFailed,
    workflow,
)
from nodbot.agent import agent

DEEDS = Path(__file__).parent.parent / "deeds.txt"


class Window(BaseModel):
    region: Literal["east", "west"]
    minutes: int = 30


def do(deed: str) -> str:
    with DEEDS.open("a", encoding="utf-8") as file:
        file.write(f"{deed}\n")
    return deed


def was_done(deed: str) -> str:
    if deed not in DEEDS.read_text("utf-8").splitlines():
        raise NotDone
    return deed


def do_then_fail(deed: str) -> str:
    do(deed)
    raise ConnectionError("no reply")


def mended(name: str = "mended") -> bool:
    return DEEDS.with_name(name).exists()


def insist(name: str = "mended") -> None:
    if not mended(name):
        raise RuntimeError("not yet")


def keep(ctx: Context, plan: File) -> File:
    ctx.memory.set("last plan", {"name": plan.name, "sizes": [1, 2.5]}, expires="30d")
    return ctx.save("notes.txt", plan.read_text().upper())


def recall(ctx: Context, plan: File, notes: File) -> list[object]:
    kept = [ctx.memory.get("last plan"), ctx.memory.claim("opening")]
    return [plan.read_text(), notes.read_text(), *kept]


@workflow(open=True)
def click(ctx: Context):
    """Whatever may make two Pythons tell one step from another stands before its effect."""
    sizes, least = {3, 1, 300}, 2
    most = yield from Call(
        lambda: sorted(n * 1000 for n in sizes if n in {3, 300} and n > least)[1:]
    )
    word = yield from Call(lambda: f"{ctx.vars['region']!s:>5}-{len(ctx.secret('deploy'))}"[1:-3])
    judged = yield from Parallel(Prompt(f"Do the digits of {n} add up?", bool) for n in (4, 5))
    yield from Effect(do, "prepared")
    yield from Say("Ready", key="progress")
    if (yield from AskUser("Ship it?", labels={True: "Ship", False: "Hold"})):
        yield from Say("Shipped", key="progress")
    return [most, word, judged]


@workflow(open=True)
def form():
    window = yield from AskUser("When?", Window)
    return [window.region, window.minutes]


@workflow(open=True)
def quorum(ctx: Context):
    details = Card("v2", "Refunds work.", fields={"Region": ctx.vars["region"]})
    yield from AskUser("Release?", details=details, approvers=["leads"], quorum=2, remind="5m")
    return [answer.person.name for answer in ctx.answers]


@workflow(open=True)
def timer():
    yield from Sleep("5m")
    return (yield from Effect(do, "woke"))


@workflow(open=True)
def doubt():
    yield from Effect(do_then_fail, "paid")
    return "settled"


@workflow(open=True)
def killed():
    return (yield from Effect(do, "migrated").named("migrate").check(was_done))


@workflow(open=True)
def spend():
    return (yield from Prompt("Do the digits of 5 add up?", bool, model="dear"))


@workflow(open=True)
def blocked():
    yield from Effect(do, "locked")
    if not (yield from Call(mended)):
        raise Blocked("Mend it first.")
    return "unblocked"


@workflow(open=True)
def failed():
    yield from Effect(do, "reserved")
    yield from Call(insist)
    return "retried"


@workflow(open=True)
def announce(ctx: Context):
    yield from Call(ctx.memory.claim, "opening")
    yield from Say("The shop is open.", to="hook")
    return "announced"


@workflow(open=True)
def upload(ctx: Context, plan: File):
    notes = yield from Call(keep, ctx, plan)
    yield from AskUser("Use this plan?", details=Card(files=[notes]))
    return (yield from Call(recall, ctx, plan, notes))


@workflow(open=True, exclusive="site")
def deploy(site: str, version: str, ask: bool = False):
    if ask:
        yield from AskUser(f"Deploy {version} to {site}?")
    return (yield from Effect(do, f"deployed {version}"))


@workflow(open=True)
def parent():
    first = yield from Start(_child, key="only")
    yield from AskUser("Start it again?")
    return first == (yield from Start(_child, key="only"))


@workflow
def _child():
    yield from Effect(do, "followed up")


@workflow(open=True)
def hosted():
    return (yield from Delegate("Count the open orders.", int))


@workflow(open=True)
def replied():
    yield from Say("Counting.")
    return (yield from Delegate("Count the late orders.", int))


@workflow(open=True)
def retried():
    yield from Parallel([Call(insist, "retried"), Call(do, "kept")])
    yield from Effect(do, "went on")
    return (yield from AskUser("Keep it?"))


@workflow(open=True)
def edited(ctx: Context):
    """It looks at a file outside a step, so to the engine its code has changed."""
    yield from Call(ctx.runs.get, ctx.run.id)
    version = yield from Call(str, 2 if mended("edited") else 1)
    return (yield from AskUser(f"Publish version {version}?")) and version


@workflow(open=True)
def cancelled():
    try:
        yield from Sleep("1d")
    finally:
        yield from Effect(do, "unlocked")


@workflow(open=True)
def escalated():
    return (yield from AskUser("Restart?", approvers="lead", escalate=(0, "kai")))


@workflow(open=True)
def thrifty():
    answered = []
    for number in (6, 7, 8):
        if number == 8:
            yield from AskUser("One more?")
        with suppress(StepFailed):
            yield from Prompt(f"Do the digits of {number} add up?", bool, model="dear")
            answered.append(number)
    return answered


@workflow(open=True)
def plain():
    return (yield from AskUser("Go on?"))


@workflow(open=True)
def equipped(ctx: Context):
    result = yield from agent(ctx, "Use your tool", tools=[do])
    yield from Effect(do, f"took {result.rounds} rounds")
    return (yield from AskUser("Was that all?"))
