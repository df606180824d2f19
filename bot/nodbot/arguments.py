"""A workflow's arguments: from typed words or Python values to JSON, and back to a call."""

import copy
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path, PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from nodbot.context import Context
from nodbot.definition import AnyWorkflow, Parameter
from nodbot.errors import Refused, UsageError, WorkflowError
from nodbot.i18n import labelled, sentences, series, suggestion, t
from nodbot.inputs import File, Resolvable, RunId, Scope
from nodbot.replay import questions, values
from nodbot.replay.history import Json
from nodbot.steps import Flow


def usage(workflow: AnyWorkflow) -> str:
    words = [workflow.name]
    for p in workflow.parameters:
        word = p.name.upper() + ("…" if _is_list(p) else "")
        if _is_switch(p):
            word = p.flag.replace("--", "--no-") if p.default is True else p.flag
        elif p.keyword_only:
            word = f"{p.flag} {'RUN' if _resolver(p.type) is RunId else word}"
        words.append(word if _needs_word(p) else f"[{word}]")
    return " ".join(words)


def as_typed(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    """A call as a command, for lists and receipts. A repository or a file stands as its name."""

    def word(value: object) -> str:
        value = getattr(value, "name", value) if isinstance(value, Resolvable) else value
        if isinstance(value, str):
            return value
        return json.dumps(
            to_jsonable_python(value, bytes_mode="base64", fallback=str), ensure_ascii=False
        )

    words = [*map(word, args), *(f"{key}={word(value)}" for key, value in kwargs.items())]
    return " ".join([name, *(f'"{w}"' if not w or " " in w else w for w in words)])


def schema(workflow: AnyWorkflow) -> dict[str, Json]:
    """The JSON Schema of what `bind` takes by name."""
    properties: dict[str, Json] = {}
    shared: dict[str, Json] = {}
    for p in workflow.parameters:
        properties[p.name] = own = _schema(p.type)
        shared |= own.pop("$defs", {})
        if not (p.required or p.variadic or p.default is None):
            own["default"] = to_jsonable_python(p.default, fallback=str, inf_nan_mode="strings")
    required = [p.name for p in workflow.parameters if _needs_word(p)]
    whole = {"type": "object", "properties": properties, "required": required, "$defs": shared}
    return {name: part for name, part in whole.items() if part or name == "properties"}


def _schema(kind: Any) -> dict[str, Json]:
    if resolver := _resolver(kind):
        return {"type": "string", "title": resolver.__name__}
    if get_origin(_bare(kind)) in _LISTS and any(map(_resolver, items := get_args(_bare(kind)))):
        return {"type": "array", "items": _schema(items[0])}
    with suppress(values.Unstorable):
        return values.json_schema(kind)
    return {}


def parse(workflow: AnyWorkflow, words: Sequence[str], scope: Scope) -> dict[str, Json]:
    """Read `VALUE`, `--name VALUE`, `--name=VALUE`, `name=VALUE`, `--switch` and `--no-switch`."""
    try:
        return _complete(workflow, _sort(workflow, list(words)), scope)
    except UsageError as error:
        raise UsageError(t("usage.with_usage", error=error, usage=usage(workflow))) from None


def bind(
    workflow: AnyWorkflow, args: Sequence[Any], kwargs: Mapping[str, Any], scope: Scope
) -> dict[str, Json]:
    """Take arguments as a Python call does. Text may stand for a `Repo`, `File` or `Folder`."""
    given, rest = dict(kwargs), list(args)
    for p in workflow.parameters:
        if rest and not p.keyword_only and p.name not in given:
            given[p.name], rest = (rest, []) if p.variadic else (rest[0], rest[1:])
    names = [p.name for p in workflow.parameters]
    if rest or not set(given) <= set(names):
        listed = series(names) or t("common.none")
        raise UsageError(t("usage.wrong_call", workflow=workflow.name, names=listed))
    return _complete(workflow, given, scope)


def begin(workflow: AnyWorkflow, stored: Mapping[str, Json], context: Context) -> Flow[Any]:
    args: list[Any] = [context] if workflow.takes_context else []
    kwargs: dict[str, Any] = {}
    for p in workflow.parameters:
        try:
            if p.name in stored:
                value = values.decode(stored[p.name], p.type)
            elif p.required:
                raise WorkflowError(
                    t("workflow.new_parameter", workflow=workflow.name, name=p.name)
                )
            else:
                value = [] if p.variadic else copy.deepcopy(p.default)
        except ValidationError as error:
            raise WorkflowError(
                t("workflow.parameter_changed", name=p.name, problem=values.explain(error))
            ) from None
        if p.keyword_only:
            kwargs[p.name] = value
        else:
            args += value if p.variadic else [value]
    return workflow(*args, **kwargs)


def lane(workflow: AnyWorkflow, args: Mapping[str, Json]) -> str | None:
    """What runs must share to be queued, such as "env=prod"."""
    for p in workflow.parameters:
        if p.name == workflow.exclusive:
            value = args[p.name] if p.name in args else to_jsonable_python(p.default, fallback=str)
            if _resolver(p.type) and isinstance(value, dict):
                value = value.get("path") or value.get("location") or value.get("name") or value
            return (
                f"{p.name}={value if isinstance(value, str) else json.dumps(value, sort_keys=True)}"
            )
    return None


def _sort(workflow: AnyWorkflow, words: list[str]) -> dict[str, Any]:
    """Give each word to its parameter."""
    by_flag = {p.flag.casefold(): p for p in workflow.parameters}
    given: dict[str, Any] = {}
    loose: list[str] = []
    while words:
        word = words.pop(0)
        name, equals, value = word.partition("=")
        flag = "--" + name.removeprefix("--").replace("_", "-").casefold()
        if word == "--":
            loose, words = loose + words, []
        elif (p := by_flag.get(flag)) and (equals or word.startswith("--")):
            if not equals and _is_switch(p):
                value = "yes"
            elif not equals:
                if not words:
                    raise UsageError(t("usage.needs_value", flag=p.flag))
                value = words.pop(0)
            given[p.name] = [*given.get(p.name, []), value] if _is_list(p) else value
        elif (p := by_flag.get(word.casefold().replace("--no-", "--", 1))) and _is_switch(p):
            given[p.name] = "no"
        elif re.match(r"--\w", word) or (not loose and re.fullmatch(r"-[A-Za-z]", word)):
            near = suggestion(name, by_flag, cutoff=0.8)
            raise UsageError(t("usage.unknown_flag", flag=name[:60], hint=near))
        else:
            loose.append(word)
    places = [p for p in workflow.parameters if not p.keyword_only and not _is_switch(p)]
    for number, p in enumerate(places):
        needed = sum(
            _needs_word(later) and later.name not in given for later in places[number + 1 :]
        )
        if not _needs_word(p) and len(loose) <= needed:
            continue  # `release v2`, for `release [REPO] VERSION`
        if loose and p.name not in given:
            if _is_list(p):
                given[p.name], loose = loose, []
            elif len(places) == 1 and (_bare(p.type) is str or _resolver(p.type)):
                given[p.name], loose = " ".join(loose), []  # the only text needs no quotes
            else:
                given[p.name] = loose.pop(0)
    if loose:
        raise UsageError(t("usage.extra", words=repr(" ".join(loose)[:80])))
    return given


def _complete(workflow: AnyWorkflow, given: dict[str, Any], scope: Scope) -> dict[str, Json]:
    stored = {}
    for p in workflow.parameters:
        takes_uploads = bool(scope.uploads) and _is_file(p)
        if p.name in given and not (p.required and _is_file(p) and given[p.name] == []):
            value = given[p.name]
            if isinstance(value, str | PathLike) and _is_file(p) and _is_list(p):
                value = [value]
        elif takes_uploads and _is_list(p):
            value = [""] * len(scope.uploads)
        elif takes_uploads:
            value = ""
        elif _needs_word(p):
            missing = [t("usage.missing", name=p.name.upper())]
            raise UsageError(sentences(missing + [t("input.which_file")] * _is_file(p)))
        elif p.required:
            value = False if _is_switch(p) else ""
        elif isinstance(p.default, str) and _resolver(p.type):
            value = p.default
        else:
            continue
        try:
            value = values.adapter(p.type).validate_python(_convert(p.type, value, scope))
            stored[p.name] = values.encode(value, p.type)
        except ValidationError as error:
            problem = t("common.sentence", text=values.explain(error))
            raise UsageError(labelled(p.name.upper(), problem)) from None
        except (questions.Misfit, values.Unstorable) as error:
            raise UsageError(labelled(p.name.upper(), error)) from None
    return workflow.keep(stored, scope)


def _convert(kind: Any, value: Any, scope: Scope) -> Any:
    """Read text as an answer to a question of this type would be read."""
    bare = _bare(kind)
    if get_origin(bare) in _LISTS and isinstance(value, list | tuple):
        item = next(iter(get_args(bare)), str)
        return [_convert(item, part, scope) for part in value]
    if isinstance(value, File):
        scope.named.append(value)
    if type(value) in (int, float) and (bare is str or _resolver(kind)):
        if isinstance(value, float):
            raise questions.Misfit({"": t("usage.quote_number")})
        value = str(value)
    if isinstance(value, str | PurePath) and (resolver := _resolver(kind)):
        if value == "-" and scope.piped and getattr(resolver, "takes_upload", False):
            scope.uploads.append(upload := scope.piped())
            value = upload.name
        return resolver.resolve(str(value), scope)
    if (
        not scope.person.operator
        and isinstance(value, str | dict | list)  # all that JSON can carry a name in
        and values.holds(kind, (PathLike, Resolvable))
    ):
        raise Refused(t("usage.unchecked_path"))
    if isinstance(value, str) and bare is Path and scope.cwd:
        return scope.cwd / Path(value).expanduser()  # it may be approved from another folder
    if isinstance(value, str) and bare not in (str, Any):
        with suppress(values.Unstorable):
            return questions.read(questions.control_for(values.json_schema(kind)), value)
    return value


_LISTS = (list, set, frozenset, Sequence)


def _bare(kind: Any) -> Any:
    """Without `Annotated` and `| None`."""
    if get_origin(kind) is Annotated:
        return _bare(get_args(kind)[0])
    rest = [part for part in get_args(kind) if part is not NoneType]
    return _bare(rest[0]) if get_origin(kind) in (Union, UnionType) and len(rest) == 1 else kind


def _resolver(kind: Any) -> type[Resolvable] | None:
    bare = _bare(kind)
    plain = isinstance(bare, type) and get_origin(bare) is None and not issubclass(bare, PurePath)
    return bare if plain and issubclass(bare, Resolvable) else None


def takes_files(workflow: AnyWorkflow) -> bool:
    return any(map(_is_file, workflow.parameters))


def naming_files(workflow: AnyWorkflow, names: Sequence[str]) -> list[list[str]]:
    """The words that give it these uploads, for each run that it takes to read them all."""
    places = [p for p in workflow.parameters if _is_file(p)]
    if _is_list(places[0]):
        places = places[:1] * len(names)
    return [
        [f"{p.flag}={name}" for p, name in zip(places, names[start:], strict=False)]
        for start in range(0, len(names), len(places))
    ]


def _is_file(p: Parameter) -> bool:
    """A type that `takes_upload` is resolved from "" or an upload's name by `Scope.file`."""
    kinds = (_bare(p.type), *get_args(_bare(p.type)))
    return any(getattr(kind, "takes_upload", False) for kind in kinds)


def _needs_word(p: Parameter) -> bool:
    """A repository, say, has a default of its own."""
    return p.required and not (_is_switch(p) or getattr(_bare(p.type), "has_default", False))


def _is_switch(p: Parameter) -> bool:
    return _bare(p.type) is bool


def _is_list(p: Parameter) -> bool:
    return get_origin(_bare(p.type)) in _LISTS
