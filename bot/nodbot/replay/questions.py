"""From a question's schema to its control, and from what a person typed to a value.

A control is JSON, stored with the question, so any channel can show it with no workflow at hand:

    {"kind": "choice", "options": [{"value": true, "label": "Post"}, ...], "yes": true, "no": false}
    {"kind": "many", "options": [...]}        {"kind": "text"}        {"kind": "number"}
    {"kind": "list"}  (values with commas between them)               {"kind": "json"}
    {"kind": "form", "fields": [{"name", "label", "hint", "required", "default", "kind", ...}]}

Text and numbers may have a "default" to edit.
An option without a label is shown as its value, or as Yes or No.
"""

import json
import re
import unicodedata
from contextlib import suppress
from typing import Any

from pydantic_core import to_jsonable_python

from nodbot.errors import WorkflowError
from nodbot.i18n import clauses, labelled, series, suggestion, t
from nodbot.inputs import File, Folder, Repo
from nodbot.replay import values
from nodbot.replay.history import Json
from nodbot.steps import AskUser

MOST_OPTIONS = 100
MOST_FIELDS = 50
YES = frozenset({
    "yes", "y", "ok", "okay", "approve", "approved", "confirm", "true",
    "是", "是的", "好", "好的", "确认", "同意",
})  # fmt: skip
NO = frozenset({"no", "n", "reject", "rejected", "deny", "false", "否", "不", "取消", "拒绝"})
_PAIR = re.compile(
    r"""(?<![^\s,，;；]) (\w{1,100}+) [ ]?[=＝][ ]?
    ( "[^"]*" | “[^”]*” | '[^']*' | .*?(?=[\s,，;；]\w{1,100}+[ ]?[=＝]|\Z) )""",
    re.S | re.X,
)


class Misfit(Exception):
    """An answer does not fit. `problems` is by field; the key for the whole value is empty."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(clauses(labelled(k, v) for k, v in problems.items()))
        self.problems = problems


class Described(AskUser[Any]):
    """A question that was described on another machine."""

    def __init__(self, shown: dict[str, Json], policy: dict[str, Json], schema: Any) -> None:
        super().__init__(shown["text"], schema)
        self.shown, self.policy = shown, policy


def describe(step: AskUser[Any]) -> dict[str, Json]:
    """All that the question shows."""
    if isinstance(step, Described):
        return step.shown
    if isinstance(step.schema, list | tuple | set):
        raise step._misuse(t("workflow.options_list"))
    try:
        schema = values.json_schema(step.schema)
    except WorkflowError as error:
        raise step._misuse(str(error)) from None
    if "$defs" in schema or "properties" in schema:
        _refuse_paths(step)
    control = control_for(schema)
    if any(
        len(c.get("options", ())) > MOST_OPTIONS or len(c.get("fields", ())) > MOST_FIELDS
        for c in [control, *control.get("fields", ())]
    ):
        raise step._misuse(t("workflow.too_many_options", options=MOST_OPTIONS, fields=MOST_FIELDS))

    def option(value: object) -> dict[str, Json]:
        stored = to_jsonable_python(value, fallback=str)
        for found in control.get("options", ()):
            if _same(found["value"], stored):
                return found  # type: ignore[no-any-return]
        raise step._misuse(t("workflow.not_an_option", value=repr(value)))

    for value, label in step.labels.items():
        option(value)["label"] = str(label)
    for word, value in (("yes", step.yes), ("no", step.no)):
        if value is not None:
            control[word] = option(value)["value"]
    if step.default:
        control["default"] = str(step.default)
    if "yes" in control:
        control["options"].sort(key=lambda o: not _same(o["value"], control["yes"]))
    return {
        "text": step.question,
        "schema": schema,
        "details": step.details,
        "control": control,
    }


def _refuse_paths(step: AskUser[Any]) -> None:
    """An answer passes through no `Scope`, so whoever gives it could name any path."""
    if values.holds(step.schema, (File, Folder, Repo)):
        raise step._misuse(t("workflow.asks_for_path"))


def control_for(schema: Json) -> dict[str, Json]:
    return _control(schema, schema, top=True)


def _control(schema: Json, root: Json, *, top: bool = False) -> dict[str, Json]:
    schema = _plain(schema, root)
    kind = schema.get("type")
    if kind == "boolean" and "const" not in schema:
        return {
            "kind": "choice",
            "options": [{"value": True}, {"value": False}],
            "yes": True,
            "no": False,
        }
    if options := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return {"kind": "choice", "options": [{"value": value} for value in options]}
    if kind == "array":
        item = _control(schema.get("items", {}), root)
        if item["kind"] == "choice":
            return {"kind": "many", "options": item["options"]}
        return {"kind": "list" if item["kind"] in ("text", "number") else "json"}
    if kind == "object" and top and schema.get("properties"):
        return {
            "kind": "form",
            "fields": [_field(name, schema, root) for name in schema["properties"]],
        }
    return {
        "kind": {"string": "text", "integer": "number", "number": "number"}.get(str(kind), "json")
    }


def _field(name: str, form: Json, root: Json) -> dict[str, Json]:
    schema = form["properties"][name]
    return {
        "name": name,
        "label": schema.get("title") or name.replace("_", " ").capitalize(),
        "hint": schema.get("description", ""),
        "required": name in form.get("required", ()),
        "default": schema.get("default"),
        **_control(schema, root),
    }


def _plain(schema: Json, root: Json) -> Json:
    """The schema behind a reference, or behind `X | None`."""
    branches = [b for b in schema.get("anyOf", ()) if b.get("type") != "null"]
    if len(branches) == 1:
        schema = branches[0]
    return root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _same(one: Json, other: Json) -> bool:
    return type(one) is type(other) and one == other  # True is not 1


def affirms(control: Json, value: Json) -> bool:
    return "yes" in control and _same(value, control["yes"])


def label(control: Json, value: Json) -> str:
    """A value in the words that its control shows."""
    if control["kind"] in ("many", "list") and isinstance(value, list):
        return series(label({**control, "kind": "choice"}, item) for item in value)
    if control["kind"] == "form" and isinstance(value, dict):
        given = [f for f in control["fields"] if value.get(f["name"]) not in (None, "")]
        return clauses(labelled(f["label"], label(f, value[f["name"]])) for f in given)
    for option in control.get("options", ()):
        if _same(option["value"], value) and "label" in option:
            return str(option["label"])
    if isinstance(value, bool):
        return t("question.yes") if value else t("question.no")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fold(text: str) -> str:
    """A typed word without its case, width, quotes, extra spaces or closing punctuation."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).replace("’", "'")
    return text.strip("\"'“”‘「」*`").rstrip(".!。,~ ") or text


def read(control: Json, given: Json) -> Json:
    """Turn typed text into the JSON that it means. What is JSON already passes through."""
    kind = control["kind"]
    if kind == "choice":
        return _choose(control, given)
    if kind == "form":
        return _fill(control, given)
    if kind == "many":
        chosen = [_choose(control, item) for item in _items(control, given)]
        return [value for n, value in enumerate(chosen) if value not in chosen[:n]]
    if kind == "number" and isinstance(given, str | bool):
        return _number(str(given))
    if kind == "list":
        return _items(control, given)
    if kind == "json" and isinstance(given, str):
        with suppress(ValueError, RecursionError):
            return json.loads(given)
    return given


def _items(control: Json, given: Json) -> list[Json]:
    if not isinstance(given, str):
        return given if isinstance(given, list) else [given]
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(given), list):
            return parsed
    items = [item.strip() for item in re.split(r"[,，、;；\n]", given) if item.strip()]
    if control["kind"] == "list":
        return items
    with suppress(Misfit):
        return [_choose(control, given)]  # an option may have a comma or a space in it
    if fold(given) in ("none", "-"):
        return []
    return items if len(items) > 1 else given.split()


def _choose(control: Json, given: Json) -> Json:
    options = [option["value"] for option in control["options"]]
    for value in options:
        if _same(value, given):
            return value
    if isinstance(given, str | bool):
        word = fold(str(given))
        for value in options:
            if word in (fold(label(control, value)), fold(str(value))):
                return value
        for name, words in (("yes", YES), ("no", NO)):
            if word in words and name in control:
                return control[name]
    labels = [label(control, value) for value in options]
    raise Misfit(
        {"": t("question.choose", options=series(labels), hint=suggestion(str(given), labels))}
    )


def _number(text: str) -> Json:
    word = fold(text).replace("−", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", word):
        word = word.replace(",", "")
    if not re.fullmatch(r"[-+]?(\d{1,100}\.?\d{0,100}|\.\d{1,100})(e[-+]?\d{1,2})?", word):
        raise Misfit({"": t("question.number")})
    return float(word) if set(word) & {".", "e"} else int(word)


def _fill(control: Json, given: Json) -> Json:
    fields = {field["name"]: field for field in control["fields"]}
    if isinstance(given, str):
        given = _pairs(given, fields)
    if not isinstance(given, dict):
        raise Misfit({"": t("question.form", example=form_example(control))})
    filled, problems = {}, {}
    for name, value in given.items():
        if name not in fields:
            problems[name] = t("question.no_field", hint=suggestion(name, fields))
        elif value == "" and fields[name]["kind"] == "text" and fields[name]["default"]:
            filled[name] = value  # its default was cleared on purpose
        elif value not in ("", None):
            try:
                filled[name] = read(fields[name], value)
            except Misfit as misfit:
                problems[name] = str(misfit)
    if problems:
        raise Misfit(problems)
    return filled


def _pairs(text: str, fields: dict[str, Json]) -> Json:
    """A JSON object, or `name=value name="two words"`."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    names = {name.casefold(): name for name in fields}
    found = {
        names.get(k.casefold(), k): v.strip().rstrip(",，;；").strip("\"'“”")
        for k, v in _PAIR.findall(text)
    }
    return found or None


def form_example(control: Json) -> str:
    """Each field with its options, where they are few, or its default."""

    def example(field: Json) -> str:
        options = [label(field, option["value"]) for option in field.get("options", ())]
        if 0 < len(options) <= 4:
            return "|".join(options)
        return (
            label(field, field["default"])[:20] if field["default"] not in (None, "", []) else "…"
        )

    return " ".join(f"{field['name']}={example(field)}" for field in control["fields"])
