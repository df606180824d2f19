"""The built-in `agent`, for use in other workflows.

from nodbot.agent import agent

result = yield from agent(ctx, "Find out why the build is slow.", tools=[build_times])
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol, TypeVar

from nodbot import bundled, loader
from nodbot.context import Context
from nodbot.definition import workflow
from nodbot.inputs import File
from nodbot.settings import Settings
from nodbot.steps import Flow
from nodbot.tools import functions

__all__ = ["Result", "agent", "repeatable"]

F = TypeVar("F", bound=Callable[..., Any])


class _Item(Protocol):
    text: str
    status: str


class Result(Protocol):
    """`reason` is why items of the plan were left open, if any were."""

    answer: str
    plan: Sequence[_Item]
    files: Sequence[File]
    rounds: int
    reason: str


@workflow
def agent(
    ctx: Context, task: str, *, files: Sequence[File] = (), tools: Sequence[Callable[..., Any]] = ()
) -> Flow[Result]:
    """Have a model work on `task`. Raises `StepFailed` if it is stopped before it finishes."""
    result: Result = yield from _runbook().work(ctx, task, files, tools)
    return result


def repeatable(fn: F) -> F:
    """Declare a tool safe to repeat, so that it runs as a `Call` and not as an `Effect`."""
    setattr(fn, functions.REPEATABLE, True)
    return fn


def check_tools(settings: Settings) -> None:
    """Private. Raises what a run would, if `[agent] tools` cannot be offered."""
    named = (functions.named(settings.workflows, name) for name in settings.agent.tools)
    _runbook().offer(False, *named)


@cache
def _runbook() -> Any:
    """Built-in workflows are loaded by path, so no `import` finds them."""
    return loader.load_module([bundled.WORKFLOWS], "agent.runbook")
