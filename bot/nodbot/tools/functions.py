"""A user's own typed functions, to be called with arguments that nobody vouches for."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import BaseModel, Field, create_model
from pydantic_core import to_json

from nodbot import loader
from nodbot.context import Context
from nodbot.errors import WorkflowError
from nodbot.i18n import t
from nodbot.inputs import Resolvable
from nodbot.replay import values
from nodbot.steps import Call, Effect

Function = Callable[..., Any]
REPEATABLE = "__nodbot_repeatable__"


@dataclass(frozen=True)
class Typed:
    """`fields` are its parameters, as pydantic's `create_model` takes them."""

    fn: Function
    name: str
    fields: dict[str, Any]
    context: str  # the parameter that takes it, if one does

    def step(self, ctx: Context, given: BaseModel) -> Call[Any] | Effect[Any]:
        arguments = {name: getattr(given, name) for name in self.fields}
        arguments |= {self.context: ctx} if self.context else {}
        return (Call if getattr(self.fn, REPEATABLE, False) else Effect)(self.fn, **arguments)


def named(folders: Sequence[Path], name: str) -> Function:
    """`FILE:FUNCTION`, from the folders of workflows. An edit takes effect as a workflow's does."""
    return _load(tuple(folders), loader.stamp(folders), name)


@lru_cache(maxsize=128)
def _load(folders: tuple[Path, ...], stamp: loader.Stamp, name: str) -> Function:
    file, _, function = name.partition(":")
    found: Function | None = getattr(loader.load_module(folders, file), function, None)
    if found is None:
        raise WorkflowError(t("tool.no_function", name=name))
    return found


def typed(fn: Function) -> Typed:
    """Raises `WorkflowError` for one that cannot be called so."""
    name = getattr(fn, "__name__", type(fn).__name__)
    try:
        if not inspect.isroutine(fn) or inspect.isgeneratorfunction(fn) or not name.isidentifier():
            raise TypeError(t("tool.not_function"))
        hints, fields, context = get_type_hints(fn, include_extras=True), {}, ""
        for parameter in inspect.signature(fn).parameters.values():
            if (kind := hints.get(parameter.name)) is Context:
                context = parameter.name
            else:
                fields[parameter.name] = _field(parameter, kind)
        create_model(name, **fields).model_json_schema()
    except Exception as error:  # an annotation can raise anything
        problem = str(error).partition("\n")[0]
        raise WorkflowError(t("tool.bad_function", name=name, problem=problem)) from None
    return Typed(fn, name, fields, context)


def as_text(result: object) -> str:
    return result if isinstance(result, str) else to_json(result, bytes_mode="base64").decode()


def _field(parameter: inspect.Parameter, kind: Any) -> Any:
    by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    if kind is None or not by_name or parameter.name.startswith("_"):
        raise TypeError(t("tool.untyped", name=parameter.name))
    if values.holds(kind, (PathLike, Resolvable)):  # nothing would limit what it names
        raise TypeError(t("tool.path_parameter", name=parameter.name))
    return kind, Field() if parameter.default is parameter.empty else parameter.default
