"""Runs a step's own code: plain or async, on copies of its arguments, under a time limit."""

import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from nodbot.durations import spell
from nodbot.i18n import t
from nodbot.replay.fingerprint import detach

T = TypeVar("T")
Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
FAILURES = (Exception, SystemExit)  # a library that calls sys.exit() fails its step, not the bot


class Overran(TimeoutError):
    """The time limit passed. Python cannot stop a thread, so `attempt` may yet finish."""

    def __init__(self, limit: float, attempt: "Future[Any]") -> None:
        super().__init__(t("run.timed_out", limit=spell(limit)))
        self.attempt = attempt


Overran.__name__ = "TimeoutError"  # what `StepFailed.type` tells the workflow


def in_thread(work: Callable[[], T]) -> "Future[T]":
    """Unlike an executor's threads, this one does not keep the process from exiting."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def within(limit: float | None, work: Callable[[], T]) -> T:
    if limit is None:
        return work()
    attempt = in_thread(work)
    if not wait([attempt], limit).done:
        raise Overran(limit, attempt)
    return attempt.result()


def detached(fn: Function, args: Args, kwargs: Kwargs) -> tuple[Function, Args, Kwargs]:
    memo: dict[int, Any] = {}
    return (
        detach(fn, memo),
        tuple(detach(v, memo) for v in args),
        {k: detach(v, memo) for k, v in kwargs.items()},
    )


def call(fn: Function, args: Args, kwargs: Kwargs, limit: float | None) -> Any:
    def work() -> Any:
        result = fn(*args, **kwargs)
        return _wait_for(result, limit) if inspect.isawaitable(result) else result

    return within(limit, work)


def _wait_for(result: Awaitable[T], limit: float | None) -> T:
    import asyncio

    async def bounded() -> T:
        # A moment after the caller gives up, so that there is one kind of time-out to report.
        return await asyncio.wait_for(result, limit and limit + 0.05)

    try:
        return asyncio.run(bounded())
    except asyncio.CancelledError:
        raise RuntimeError(t("run.task_cancelled")) from None
