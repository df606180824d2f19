"""The tools that a contract may call. Arguments and results are JSON.

    action = find(settings, name)       when a template loads: `.changes`, `.arguments`, `.about`
    Call(run, ctx, name, arguments)                              for one that only reads
    Effect(run, ctx, name, arguments, once).check(check)         for one that changes the world
    Call(target, ctx, name, arguments)                           what a circuit breaker counts
    except StepFailed as failed: kind(failed), unchanged(failed), failed.message

| Name | Arguments | Result |
| file.read, http.read | FileKey, HttpKey | exists, value (with `item`, also items) |
| file.write, http.write | FileWrite, HttpWrite | exists, value |
| http.send | HttpSend | status, body |
| git.commit | GitCommit | commit (null if there is nothing to commit), note |
| git.tag | GitTag | tag (null outside git), note |
| shell.NAME | the {places} of `[commands.NAME]` | output |
| FILE:FUNCTION | its parameters | what it returns |

A write takes its read's arguments, the new state (`value`, `remove`) and the state that was
previewed (`old`, `existed`). Swap the two to revert it. Compare values with `same`, not `==`.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from nodbot.context import Context
from nodbot.errors import WorkflowError
from nodbot.i18n import suggestion, t
from nodbot.replay import values
from nodbot.tools.contracts.actions.base import Action
from nodbot.tools.contracts.actions.failures import (
    KINDS,
    Failure,
    Invalid,
    Unanswered,
    kind,
    named_failures,
    unchanged,
)
from nodbot.tools.contracts.actions.paths import locate
from nodbot.tools.documents import same

if TYPE_CHECKING:
    from nodbot.settings import Settings

__all__ = [
    "KINDS",
    "Action",
    "check",
    "find",
    "kind",
    "locate",
    "names",
    "run",
    "same",
    "target",
    "unchanged",
]

_MODULES = {
    "file.read": "files",
    "file.write": "files",
    "http.read": "services",
    "http.write": "services",
    "http.send": "services",
    "git.commit": "checkouts",
    "git.tag": "checkouts",
}


def names(settings: Settings) -> list[str]:
    """All but users' functions, which exist for a template that names them."""
    return [*_MODULES, *(f"shell.{name}" for name in settings.commands)]


def find(settings: Settings, name: str) -> Action:
    """Raises `WorkflowError`, with the nearest name."""
    if name in _MODULES:
        found: Action = import_module(f"{__name__}.{_MODULES[name]}").ACTIONS[name]
        return found
    from nodbot.tools.contracts.actions import custom

    if name in names(settings):
        return custom.command(settings, name)
    if ":" in name:
        return custom.function(settings, name)
    raise WorkflowError(t("actions.unknown", name=name, hint=suggestion(name, names(settings))))


def run(ctx: Context, name: str, arguments: dict[str, Any], once: str = "") -> Any:
    """`once` tells this effect from the run's others, such as by its step's name.

    It must stay the same when the effect is tried again: idempotency keys are made from it.
    """
    action, given = _prepare(ctx, name, arguments)
    return action.run(ctx, given, f"{ctx.run.id}/{once}")


def check(ctx: Context, name: str, arguments: dict[str, Any], once: str = "") -> Any:
    """The effect's result, or `NotDone`. If it cannot tell, the engine asks a person."""
    try:
        action, given = _prepare(ctx, name, arguments)
        if action.check is None:
            raise Unanswered(t("actions.no_check", name=name))
        return action.check(ctx, given, f"{ctx.run.id}/{once}")
    except Failure as error:  # that the check could not look does not mean "not done"
        raise Unanswered(str(error)) from None


def target(ctx: Context, name: str, arguments: dict[str, Any]) -> str:
    """The same for a read and its write, however the file was spelled. Call it in a step."""
    action, given = _prepare(ctx, name, arguments)
    return action.target(ctx, given)


def _prepare(ctx: Context, name: str, arguments: dict[str, Any]) -> tuple[Action, Any]:
    with named_failures():
        action = find(ctx.tools.settings, name)
    try:
        return action, action.arguments.model_validate(arguments)
    except ValidationError as error:
        raise Invalid(t("actions.arguments", name=name, problem=values.explain(error))) from None
