"""What a template must be before it may run: above all, no change without a look and a yes."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from pydantic import ValidationError

from nodbot.definition import FLAGS
from nodbot.errors import NodbotError
from nodbot.i18n import labelled, sentences, suggestion, t
from nodbot.settings import Settings
from nodbot.tools.contracts import actions, expressions
from nodbot.tools.contracts.format import (
    SHELL,
    TOOLS,
    AnyStep,
    ConfirmStep,
    DiffStep,
    ModelStep,
    Param,
    Rules,
    Template,
    ToolStep,
    fold,
    nearest,
)
from nodbot.tools.contracts.reading import Misfit, Mistake, Place, Source, fit, unclear
from nodbot.tools.documents import same
from nodbot.validation import reword

RUN = ("id", "starter", "reverts")
DIFF, CONFIRM = ("old", "new"), ("approvers",)


class Roles(NamedTuple):
    """The positions of the steps that make the change. One that is lacking is past the end."""

    query: int
    diff: int
    confirm: int
    modify: int


def roles(steps: Sequence[AnyStep]) -> Roles:
    def first(kind: type, start: int) -> int:
        found = (n for n in range(start, len(steps)) if isinstance(steps[n], kind))
        return next(found, len(steps))

    confirm = first(ConfirmStep, diff := first(DiffStep, 0))
    tools = [n for n in range(diff) if isinstance(steps[n], ToolStep)]
    query = tools[-1] if tools and steps[diff:] else len(steps)
    return Roles(query, diff, confirm, first(ToolStep, confirm))


def template(source: Source, settings: Settings | None = None) -> Template:
    """Raises `UsageError`. Without settings, there are only the built-in tools."""
    found, settings = source.as_a(Template), settings or Settings.model_construct()
    source.refuse(chain(_of_params(found), _of_values(source, found), _of_order(found.steps)))
    source.refuse(chain(of_lists(found, settings), _of_tools(found.steps, settings)))
    for params, place in [(found.params, ["params"]), *_returns(found)]:
        for name, param in params.items():
            params[name] = _as_spelled(source, param, [*place, name])
    source.refuse(_of_comparisons(found))
    return found


def _returns(found: Template) -> Iterator[tuple[dict[str, Param], list[Any]]]:
    for number, step in enumerate(found.steps):
        if isinstance(step, ModelStep):
            yield step.model.returns, ["steps", number, "model", "returns"]


def _as_spelled(source: Source, param: Param, place: Place) -> Param:
    """With its default and its options read as values of its type are."""
    try:
        options = source.at(*place, "enum").value if param.enum else []
        plain = param.model_copy(update={"enum": []})
        param = param.model_copy(update={"enum": [fit(plain, n.plain(), n.text) for n in options]})
        if not param.required:
            node = source.at(*place, "default")
            source.refuse(unclear(node, [*place, "default"]) if param.type == "any" else ())
            param = param.model_copy(update={"default": fit(param, node.plain(), node.text)})
    except Misfit as error:
        source.refuse([Mistake(place, labelled(str(place[-1]), error))])
    return param


def _of_params(found: Template) -> Iterator[Mistake]:
    taken = {*FLAGS, "dryrun"}
    for name in found.params:
        if "-" in name or fold(name) in taken:
            yield Mistake(["params", name], t("contract.param_name", name=name))
        taken.add(fold(name))


def _of_values(source: Source, found: Template) -> Iterator[Mistake]:
    """Each expression can be read, and names only parameters and earlier steps."""
    known: dict[str, Any] = {"params": dict.fromkeys(found.params), "steps": {}}
    known["run"] = dict.fromkeys(RUN, ())
    for number, step in enumerate(found.steps):
        for place, value in _written(step):
            place = ["steps", number, *place]
            if place[2] in ("with", "diff"):
                yield from unclear(source.at(*place), place)
            try:
                if place[2] == "if" and isinstance(value, str) and not expressions.alone(value):
                    yield Mistake(place, t("contract.bad_condition"))
                if place[2] == "diff" and re.fullmatch(r"(params|steps)\.[\w.-]+", str(value)):
                    yield Mistake(place, t("contract.no_braces", text=value[:80]))
                for parts in expressions.names(value):
                    yield from (Mistake(place, text) for text in _of_name(parts, known))
            except expressions.Unusable as error:
                yield Mistake(place, str(error))
        if isinstance(step, ModelStep) and "{{" in step.model.task:
            yield Mistake(["steps", number, "model", "task"], t("contract.fixed_task"))
        if step.id in known["steps"]:
            yield Mistake(["steps", number, "id"], t("contract.id_twice", name=step.id))
        known["steps"][step.id] = (
            None if (fields := _fields(step)) is None else dict.fromkeys(fields)
        )


def _of_comparisons(found: Template) -> Iterator[Mistake]:
    """A slip in `params.env == 'prod'` would skip a confirmation, and nobody would notice."""
    for number, step in enumerate(found.steps):
        for operator, *sides in expressions.trees(expressions.as_value(step.if_)):
            if operator not in ("==", "!="):
                continue
            given, named = sorted(sides, key=lambda side: side[0])
            if (given[0], named[:-1]) == ("is", ("name", "params")) and (
                why := _never(found.params[named[2]], given[1])
            ):
                text = t(
                    "contract.never_equal",
                    name=named[2],
                    value=json.dumps(given[1], ensure_ascii=False),
                )
                yield Mistake(["steps", number, "if"], sentences([text, why]))


def _never(param: Param, value: Any) -> str:
    try:
        return "" if same(fit(param, value), value) else t("contract.of_type", type=param.type)
    except Misfit as error:
        return str(error)


def _written(step: AnyStep) -> Iterator[tuple[Place, Any]]:
    yield ["if"], expressions.as_value(step.if_)
    if isinstance(step, DiffStep):
        yield ["diff", "new"], step.diff.new
    elif isinstance(step, ConfirmStep):
        yield ["confirm", "question"], step.confirm.question
    else:
        yield from ((["with", name], value) for name, value in step.with_.items())


def _fields(step: AnyStep) -> Sequence[str] | None:
    if isinstance(step, ToolStep):
        return TOOLS.get(step.tool)
    if isinstance(step, ModelStep):
        return list(step.model.returns)
    return DIFF if isinstance(step, DiffStep) else CONFIRM


def _of_name(parts: Sequence[str], known: Any) -> Iterator[str]:
    if len(parts) == 1 and parts[0] in known:  # `steps` could come to hold itself
        yield t("contract.no_value", name=parts[0], hint=nearest("", known[parts[0]]))
    for depth, part in enumerate(parts):
        if re.fullmatch(r"__\w+__", part) or (known is not None and part not in known):
            hint = nearest(part, known) if known else ""
            if not depth and part in known["params"]:
                hint = suggestion(f"params.{part}", [f"params.{part}"])
            elif len(parts) == 1:
                hint = sentences(["", t("contract.quote_word", text=part[:80])])
            yield t("contract.no_value", name=".".join(parts[: depth + 1])[:80], hint=hint)
            return
        known = known and known[part]


def _of_order(steps: Sequence[AnyStep]) -> Iterator[Mistake]:
    role = roles(steps)
    for number, step in enumerate(steps):
        place: Place = ["steps", number]
        if isinstance(step, DiffStep) and number != role.diff:
            yield Mistake(place, t("contract.one_diff"))
        elif number == role.diff and role.query > number:
            yield Mistake(place, t("contract.no_query"))
        elif isinstance(step, ConfirmStep) and not role.diff < number < role.modify:
            yield Mistake(place, t("contract.misplaced_confirm"))
        elif isinstance(step, ModelStep) and role.confirm < number:
            yield Mistake(place, t("contract.late_model"))
        elif number in role and step.if_ is not True:
            yield Mistake([*place, "if"], t("contract.always", name=step.id))


def of_lists(rules: Rules, settings: Settings) -> Iterator[Mistake]:
    """A misspelt name under forbiddenTools would forbid nothing."""
    if rules.allowed_tools is None and "allowed_tools" in rules.model_fields_set:
        yield Mistake(["allowedTools"], t("contract.no_tools"))
    lists = {"allowedTools": rules.allowed_tools or [], "forbiddenTools": rules.forbidden_tools}
    for key, names in lists.items():
        for number, name in enumerate(names):
            if name != SHELL and isinstance(found := _find(name, settings), str):
                yield Mistake([key, number], found)


def _find(name: str, settings: Settings) -> actions.Action | str:
    """The tool, or why there is none."""
    try:
        return actions.find(settings, name)
    except NodbotError as error:
        return str(error)


def _of_tools(steps: Sequence[AnyStep], settings: Settings) -> Iterator[Mistake]:
    role = roles(steps)
    for number, step in enumerate(steps):
        if isinstance(step, ModelStep):
            for at, name in enumerate(step.model.tools):
                place: Place = ["steps", number, "model", "tools", at]
                if isinstance(tool := _find(name, settings), str):
                    yield Mistake(place, tool)
                elif tool.changes:
                    yield Mistake(place, t("contract.model_changes", name=name))
        elif isinstance(step, ToolStep):
            if isinstance(tool := _find(step.tool, settings), str):
                yield Mistake(["steps", number, "tool"], tool)
            elif problem := _misplaced(tool, steps, role, number):
                yield Mistake(["steps", number, "tool"], problem)
            else:
                given = inherited(tool, step, steps)
                yield from _of_arguments(tool, step, given, ["steps", number, "with"], settings)


def _misplaced(tool: actions.Action, steps: Sequence[AnyStep], role: Roles, number: int) -> str:
    if tool.changes and number < role.modify:
        return t("contract.unapproved", name=tool.name)
    if number == role.modify and not tool.changes:
        return t("contract.only_reads", name=tool.name)
    if number == role.modify and tool.name.startswith("git."):
        return t("contract.only_records", name=tool.name)
    if tool.writes and number > role.modify:
        return t("contract.second_change", name=tool.name)
    if tool.reader and getattr(steps[role.query], "tool", "") != tool.reader:
        return t("contract.wrong_query", name=tool.name, reader=tool.reader)
    return ""


def inherited(tool: actions.Action, step: ToolStep, steps: Sequence[AnyStep]) -> list[str]:
    """The arguments that the step gets from the query and the diff."""
    if tool.name == "git.tag" and "file" not in step.with_:
        return ["file"] * (getattr(steps[roles(steps).query], "tool", "") == "file.read")
    return tool.inherited


def _of_arguments(
    tool: actions.Action, step: ToolStep, given: list[str], place: Place, settings: Settings
) -> Iterator[Mistake]:
    takes = [name for name in tool.arguments.model_fields if name not in given]
    for name in step.with_:
        if name in given:
            yield Mistake([*place, name], t("contract.inherited", name=name, tool=tool.name))
        elif name not in takes:
            text = t("contract.unknown_key", name=name[:60], hint=nearest(name, takes))
            yield Mistake([*place, name], text)
    fixed = {k: v for k, v in step.with_.items() if k in takes and "{{" not in repr(v)}
    if tool.vet:
        yield from (Mistake([*place, name], text) for name, text in tool.vet(settings, fixed))
    try:
        tool.arguments.model_validate(fixed)
    except ValidationError as error:
        for problem in error.errors():
            name = str(problem["loc"][0]) if problem["loc"] else ""
            if name in fixed:
                yield Mistake([*place, name], labelled(name, reword(problem)))
            elif name in takes and name not in step.with_:
                yield Mistake(place, t("contract.missing_argument", name=name, tool=tool.name))
