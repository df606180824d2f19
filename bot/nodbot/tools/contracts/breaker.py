"""A circuit breaker for each target, shared by all runs."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nodbot.context import Context
from nodbot.errors import StoreError
from nodbot.i18n import series, t
from nodbot.tools.contracts.actions.failures import Tripped

FAILURES, WINDOW = 3, 3600.0
Failures = list[dict[str, Any]]


def retries(ctx: Context) -> list[int]:
    """The position that each `retry` of this run went on from."""
    return [e["position"] for e in ctx._session.history.entries if e["type"] == "retry"]


def _recent(ctx: Context, stored: Failures | None) -> Failures:
    return [one for one in stored or () if one["at"] > ctx._session.clock() - WINDOW]


def _update(ctx: Context, target: str, change: Callable[[Failures], Failures]) -> None:
    ctx._session.store.memory.update(
        f"nodbot:breaker:{target}", lambda stored: change(_recent(ctx, stored))[-20:], WINDOW
    )


def admit(ctx: Context, target: str) -> None:
    """A run that a person has retried is let through, to find out whether the target is back."""
    failures = _recent(ctx, ctx.memory.get(f"nodbot:breaker:{target}"))
    if len(failures) >= FAILURES and not retries(ctx):
        runs = series(dict.fromkeys(one["run"] for one in failures))
        raise Tripped(
            t("contract.tripped", target=target, count=len(failures), runs=runs, run=ctx.run.id)
        )


def failed(ctx: Context, target: str, tool: str) -> None:
    """It counts once, though a kill may make it run again."""
    new = {"run": ctx.run.id, "try": len(retries(ctx)), "tool": tool}
    now = ctx._session.clock()
    _update(ctx, target, lambda old: [o for o in old if o | new != o] + [new | {"at": now}])


def worked(ctx: Context, target: str, tool: str) -> None:
    """A read that works says nothing about writes that fail."""
    with suppress(StoreError):  # the effect has happened, and must be recorded so
        if ctx.memory.get(f"nodbot:breaker:{target}"):
            _update(ctx, target, lambda old: [one for one in old if one["tool"] != tool])
