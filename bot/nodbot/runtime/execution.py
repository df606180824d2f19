"""Runs a step's own code: plain or async, on copies of its arguments, under a time limit."""

import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from nodbot.durations import spell
from nodbot.errors import Cancelled
from nodbot.i18n import t
from nodbot.replay.fingerprint import detach

T = TypeVar("T")
Function = Callable[..., Any]
Args = tuple[Any, ...]
Kwargs = dict[str, Any]
# A library that calls sys.exit() fails its step, not the bot.
FAILURES = (Exception, SystemExit, Cancelled)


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
        # Python cannot stop a thread, so the attempt may yet finish.
        raise TimeoutError(t("run.timed_out", limit=spell(limit)))
    return attempt.result()


def detached(fn: Function, args: Args, kwargs: Kwargs) -> tuple[Function, Args, Kwargs]:
    memo: dict[int, Any] = {}
    return (
        detach(fn, memo),
        tuple(detach(v, memo) for v in args),
        {k: detach(v, memo) for k, v in kwargs.items()},
    )


def call(
    fn: Function,
    args: Args,
    kwargs: Kwargs,
    limit: float | None,
    ended: Callable[[], None] = lambda: None,
) -> Any:
    """`ended` is called when the code really has, which may be long after its time limit."""

    def work() -> Any:
        try:
            result = fn(*args, **kwargs)
            return _wait_for(result, limit) if inspect.isawaitable(result) else result
        finally:
            ended()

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
