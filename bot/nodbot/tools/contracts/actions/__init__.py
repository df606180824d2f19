"""The tools that a contract may call. Their arguments and results are JSON."""

from importlib import import_module
from typing import Any

from pydantic import ValidationError

from nodbot.context import Context
from nodbot.errors import WorkflowError
from nodbot.i18n import t
from nodbot.replay import values
from nodbot.settings import Settings
from nodbot.tools.contracts.actions.base import Action, Key
from nodbot.tools.contracts.actions.failures import Failure, Invalid, Unanswered, named_failures
from nodbot.tools.contracts.actions.paths import locate, name_of, with_names
from nodbot.tools.contracts.format import SHELL, TOOLS, nearest
from nodbot.tools.documents import Document

__all__ = ["Action", "check", "find", "load", "locate", "name_of", "run", "target", "with_names"]

_MODULES = {"file": "files", "http": "services", "git": "checkouts"}


def find(settings: Settings, name: str) -> Action:
    """Raises `WorkflowError`, with the nearest name."""
    if name in TOOLS:
        module = import_module(f"{__name__}.{_MODULES[name.partition('.')[0]]}")
        found: Action = module.ACTIONS[name]
        return found
    from nodbot.tools.contracts.actions import custom

    commands = [f"{SHELL}.{command}" for command in settings.commands]
    if name in commands:
        return custom.command(settings, name)
    if ":" in name:
        return custom.function(settings, name)
    if name == SHELL:
        raise WorkflowError(t("contract.which_command"))
    if name.startswith(f"{SHELL}."):
        command = name.removeprefix(f"{SHELL}.")[:60]
        hint = nearest(command, settings.commands)
        raise WorkflowError(t("actions.no_command", name=command, hint=hint))
    hint = nearest(name, [*TOOLS, *commands, SHELL])
    raise WorkflowError(t("actions.unknown", name=name[:60], hint=hint))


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
        assert action.check is not None
        return action.check(ctx, given, f"{ctx.run.id}/{once}")
    except Failure as error:  # that the check could not look does not mean "not done"
        raise Unanswered(str(error)) from None


def tidy(ctx: Context, name: str, arguments: dict[str, Any]) -> None:
    action, given = _prepare(ctx, name, arguments)
    assert action.tidy is not None
    action.tidy(ctx, given)


def load(ctx: Context, name: str, arguments: dict[str, Any]) -> tuple[Document, Key]:
    """All that `file.read` or `http.read` would look at, and the key in it."""
    action, given = _prepare(ctx, name, arguments)
    assert action.load is not None
    return action.load(ctx, given), given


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
