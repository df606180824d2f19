"""A team's own tools: configured commands, and Python functions."""

import inspect
import re
import shutil
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, create_model
from pydantic_core import to_jsonable_python

from nodbot import programs
from nodbot.context import Context
from nodbot.errors import NotDone, WorkflowError
from nodbot.i18n import sentences, t
from nodbot.settings import Settings
from nodbot.settings.contracts import PLACE, CommandSettings
from nodbot.tools import functions
from nodbot.tools.contracts.actions.base import Action, Arguments
from nodbot.tools.contracts.actions.failures import Denied, Exited, Invalid, named_failures

LONGEST_OUTPUT = 20_000
_Word = Annotated[
    str,
    Field(max_length=10_000, pattern=r"^[^\x00]*$"),
    BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value),
]


def command(settings: Settings, name: str) -> Action:
    found = settings.commands[name.removeprefix("shell.")]
    places = dict.fromkeys(p for word in (*found.run, *found.check) for p in PLACE.findall(word))
    return Action(
        name,
        f"Run the configured command {name.removeprefix('shell.')}.",
        _words(tuple(places)),
        found.changes,
        partial(_run, name, found),
        lambda ctx, given: name,
        partial(_check, name, found) if found.check else None,
    )


@lru_cache(maxsize=128)
def _words(places: tuple[str, ...]) -> type[BaseModel]:
    fields: dict[str, Any] = dict.fromkeys(places, (_Word, ...))
    return create_model("Words", __base__=Arguments, **fields)


def _run(name: str, found: CommandSettings, ctx: Context, given: BaseModel, once: str) -> Any:
    _filled(found.check, found.folder, dict(given))  # so that it can be checked, if need be
    return _result(ctx, name, _execute(ctx, found, found.run, given))


def _check(name: str, found: CommandSettings, ctx: Context, given: BaseModel, once: str) -> Any:
    ended = _execute(ctx, found, found.check, given)
    if ended.status == 1:
        raise NotDone
    return _result(ctx, name, ended)


def _execute(
    ctx: Context, found: CommandSettings, words: list[str], given: BaseModel
) -> programs.Ended:
    filled = _filled(words, found.folder, dict(given))
    if not found.folder.is_dir():
        raise Invalid(t("input.no_folder", path=found.folder))
    with named_failures():  # with a watch, only a failure to start is raised
        return programs.run(
            filled, found.folder, ctx.tools.masker, found.timeout, watch=lambda: None
        )


def _filled(words: list[str], folder: Path, values: dict[str, str]) -> list[str]:
    filled = [PLACE.sub(lambda place: values[place[1]], word) for word in words]
    for at, (word, full) in enumerate(zip(words, filled, strict=True)):
        # To many programs, @name means "read this file".
        if PLACE.match(word) and full.startswith("@" if "--" in words[:at] else ("-", "@")):
            raise Denied(t("actions.option", name=word))
    if filled and re.search(r"[/\\]", filled[0]):
        filled[0] = str(folder / Path(filled[0]).expanduser())
    # Windows hands a batch file's arguments to its shell, however they are quoted.
    batch = filled and (shutil.which(filled[0]) or "").lower().endswith((".bat", ".cmd"))
    if batch and re.search(r'[&|<>^%!"()\r\n]', "".join(values.values())):
        raise Denied(t("actions.batch"))
    return filled


def _result(ctx: Context, name: str, ended: programs.Ended) -> dict[str, str]:
    masker = ctx.tools.masker
    if ended.status:
        why = ended.stopped or t("actions.exited", name=name, status=ended.status)
        raise Exited(sentences([why, masker.text(ended.err or ended.out)[-2000:]]).strip())
    return {"output": masker.text(ended.out).strip()[-LONGEST_OUTPUT:]}


def function(settings: Settings, name: str) -> Action:
    if not re.fullmatch(r"[\w-]+(?:\.[\w-]+)*:[^\W_]\w*", name):
        raise WorkflowError(t("tool.no_function", name=name))
    return _function(name, functions.named(settings.workflows, name))


@lru_cache(maxsize=128)
def _function(name: str, fn: functions.Function) -> Action:
    typed = functions.typed(fn)
    checker = getattr(inspect.unwrap(fn), "__globals__", {}).get(f"check_{typed.name}")
    if checker and not set((check := functions.typed(checker)).fields) <= set(typed.fields):
        raise WorkflowError(t("actions.check_parameters", name=typed.name))
    return Action(
        name,
        inspect.getdoc(fn) or typed.name,
        create_model(typed.name, __base__=Arguments, **typed.fields),
        not getattr(fn, functions.REPEATABLE, False),
        partial(_call, typed),
        lambda ctx, given: name,
        partial(_call, check) if checker else None,
    )


def _call(typed: functions.Typed, ctx: Context, given: BaseModel, once: str) -> Any:
    arguments = {name: getattr(given, name) for name in typed.fields}
    result = typed.fn(**arguments, **({typed.context: ctx} if typed.context else {}))
    if inspect.iscoroutine(result):
        import asyncio

        result = asyncio.run(result)
    try:  # it has run, so nothing that it returns may make that look doubtful
        return to_jsonable_python(result, bytes_mode="base64", inf_nan_mode="null")
    except ValueError:
        return result  # the engine says why it cannot be kept
