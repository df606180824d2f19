"""From a template and a person's values to the `Contract` that a run keeps."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from nodbot.errors import NodbotError, UsageError
from nodbot.i18n import labelled, t
from nodbot.inputs import File, Scope
from nodbot.masking import Masker
from nodbot.tools.contracts import actions, checking, expressions, reading, rules, sealing
from nodbot.tools.contracts.format import (
    DiffStep,
    Instance,
    ModelStep,
    Rules,
    Step,
    Template,
    ToolStep,
    fold,
    nearest,
)
from nodbot.tools.contracts.reading import Misfit, Mistake, Source
from nodbot.tools.contracts.rehearsing import Rehearsal
from nodbot.tools.documents import State


@dataclass(frozen=True)
class Traits:
    """A tool as it was when the run began. `schema` is of its arguments, for a model."""

    changes: bool
    checked: bool
    writes: bool
    tidies: bool
    about: str
    schema: dict[str, Any] | None


@dataclass(frozen=True)
class Undo:
    """`before` has the results of the steps that found the target."""

    run: str
    old: State
    new: State
    before: dict[str, Any]
    seen: Rehearsal


class Contract(BaseModel):
    """`rules` are the template's, then the instance's. `source` is a file with secrets in it.

    A file among `params` is the name that people know, and is in `paths` as its real path.
    `inherited` has the arguments that each step gets from the query and the diff.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    template: str
    steps: list[Step]
    rules: list[Rules]
    tools: dict[str, Traits]
    params: dict[str, Any]
    spellings: dict[str, str]
    paths: dict[str, str]
    inherited: dict[str, list[str]]
    dry_run: bool = False
    source: File | None = None
    undo: Undo | None = None


@dataclass(frozen=True)
class Given:
    """The values for a template. `spellings` has those of any type that were not in quotes."""

    params: dict[str, Any]
    spellings: dict[str, str]
    rules: Instance | None = None
    source: Source | None = None


def typed(template: Template, values: Mapping[str, Any]) -> Given:
    """A command's arguments. Text for a parameter of any type is read as JSON, if it is that."""
    params, spellings = {}, {}
    for name, param in template.params.items():
        params[name] = value = values.get(name, param.default)
        if name in values and param.type == "any" and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                json.dumps(parsed := json.loads(value), allow_nan=False)
                params[name] = parsed
            if not value.lstrip().startswith(('"', "[", "{")):
                spellings[name] = value.strip() if params[name] != value else value
        try:
            params[name] = reading.fit(param, params[name])
        except Misfit as error:
            raise UsageError(labelled(name.upper(), error)) from None
    return Given(params, spellings)


def written(source: Source, instance: Instance, template: Template, scope: Scope) -> Given:
    """An instance's values. Raises `UsageError`, with the line of each mistake."""
    defaults = {name: param.default for name, param in template.params.items()}
    given = Given(defaults, {}, instance, source)
    source.refuse(_take(source, instance, template, given))
    source.refuse(checking.of_lists(instance, scope.settings))
    source.refuse(rules.loosened(template, instance))
    return given


def _take(source: Source, instance: Instance, template: Template, into: Given) -> Iterator[Mistake]:
    left = {fold(name): name for name in template.params}
    for key in instance.params:
        node, place = source.at("params", key), ["params", key]
        if (name := left.pop(fold(key), None)) is None:
            hint = nearest(key, template.params)
            yield Mistake(place, t("contract.unknown_param", name=key[:60], hint=hint))
            continue
        param = template.params[name]
        if node.text == "" and not node.style and not node.tag:
            yield from [Mistake(place, t("contract.no_param", name=name))] * param.required
            continue
        if param.type == "any" and node.text is None:
            yield from reading.unclear(node, place)
        elif param.type == "any" and node.style in ("", "*") and not node.tag:
            into.spellings[name] = node.text or ""
        try:
            into.params[name] = reading.fit(param, node.plain(), node.text)
        except Misfit as error:
            yield Mistake(place, labelled(name, error))
    for name in left.values():
        if template.params[name].required:
            yield Mistake(["params"], t("contract.no_param", name=name))


def sealed(template: Template, given: Given, masker: Masker, mark: Callable[[Any], str]) -> Given:
    """What goes into the new value is a secret if the key that it is for says so."""
    role, key, values = checking.roles(template.steps), "", set[str]()
    if template.steps[role.diff :]:
        query, diff = template.steps[role.query], template.steps[role.diff]
        assert isinstance(query, ToolStep) and isinstance(diff, DiffStep)
        known = {"params": given.params, "steps": {}, "run": None}
        key = sealing.key_of(expressions.fill(query.with_, known, early=True))
        values = {name[1] for name in expressions.names(diff.diff.new)}
    params, spellings = dict(given.params), dict(given.spellings)
    for name, value in given.params.items():
        under = key if key and name in values else name
        if template.params[name].type == "file" or template.params[name].enum:
            continue
        if value != sealing.seal(value, under, masker, lambda _: ""):
            spelling = spellings.pop(name, None)
            exact = value if spelling in (None, expressions.as_text(value)) else spelling
            params[name] = sealing.seal(exact, under, masker, mark)
    return replace(given, params=params, spellings=spellings)


def locate(scope: Scope, text: str, beside: Path | None) -> str:
    with suppress(NodbotError):
        if beside and os.path.lexists(found := actions.locate(scope, str(beside / text))):
            return str(found)
    if not (found := actions.locate(scope, text)).is_file():
        raise UsageError(t("input.no_file", path=found if scope.person.operator else text))
    return str(found)


def contract(
    name: str, template: Template, given: Given, scope: Scope, beside: Path | None = None
) -> Contract:
    paths = {}
    for key, param in template.params.items():
        try:
            if param.type == "file" and given.params[key] is not None:
                paths[key] = locate(scope, given.params[key], beside)
        except NodbotError as error:
            if given.source:
                given.source.refuse([Mistake(["params", key], str(error))])
            raise
    layers = [template, given.rules] if given.rules else [template]
    calls = [step for step in template.steps if isinstance(step, ToolStep)]
    offered = [t for s in template.steps if isinstance(s, ModelStep) for t in s.model.tools]
    tools = {t: actions.find(scope.settings, t) for t in (*offered, *(s.tool for s in calls))}
    return Contract(
        template=name,
        steps=template.steps,
        rules=[
            Rules.model_validate({k: getattr(one, k) for k in Rules.model_fields}) for one in layers
        ],
        tools={name: _traits(tool, name in offered) for name, tool in tools.items()},
        params=given.params | {k: actions.name_of(scope.settings, v) for k, v in paths.items()},
        paths=paths,
        inherited={s.id: checking.inherited(tools[s.tool], s, template.steps) for s in calls},
        spellings=given.spellings,
    )


def _traits(tool: actions.Action, offered: bool) -> Traits:
    about = (tool.about, tool.arguments.model_json_schema()) if offered else ("", None)
    return Traits(tool.changes, bool(tool.check), tool.writes, bool(tool.tidy), *about)
