"""A question's control as an HTML form, and that form as an answer.

Any question is a form, most of them with one field. An option is sent as its number.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from starlette.datastructures import QueryParams

from nodbot.i18n import clauses, sentences, t
from nodbot.replay.history import Json
from nodbot_handlers.outgoing import option_labels

MOST_BUTTONS = 6


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    kind: str  # buttons, select, boxes, line or lines
    hint: str
    required: bool
    options: list[str]
    values: list[str]
    problem: str


def fields(control: Json, sent: QueryParams | None, problems: Mapping[str, str]) -> list[Field]:
    """With `sent`, they hold what was typed. A problem of no one field goes beside the first."""
    found, names = [], [field["name"] for field in _fields(control)]
    owners = {
        key: name if (name := key.partition(".")[0]) in names else names[0] for key in problems
    }
    for number, field in enumerate(_fields(control)):
        default, kind = _default(field), field["kind"]
        hint = {"list": t("page.list_hint"), "json": t("page.json_hint")}.get(kind, "")
        # Emptied, a filled box would stand for its default, which is not what the person saw.
        required = field["required"] or (any(default) and kind != "text")
        found.append(
            Field(
                name=f"f{number}",
                label=field["label"],
                kind=_widget(field, default),
                hint=sentences([field["hint"], hint]).strip(),
                required=required and kind not in ("many", "list"),  # none is an answer too
                options=option_labels(field),
                values=default if sent is None else sent.getlist(f"f{number}"),
                problem=clauses(v for k, v in problems.items() if owners[k] == field["name"]),
            )
        )
    return found


def answer(control: Json, sent: QueryParams) -> Json:
    given = {
        field["name"]: _value(field, sent.getlist(f"f{number}"))
        for number, field in enumerate(_fields(control))
    }
    return given if control["kind"] == "form" else given[""]


def typed(text: str) -> str:
    return text.replace("\r\n", "\n")  # a browser sends every line end so


def _fields(control: Json) -> list[Json]:
    if control["kind"] == "form":
        return list(control["fields"])
    return [{**control, "name": "", "label": t("page.your_answer"), "hint": "", "required": True}]


def _widget(field: Json, default: list[str]) -> str:
    kind, alone = field["kind"], not field["name"]
    if kind == "choice":
        return "buttons" if alone and len(field["options"]) <= MOST_BUTTONS else "select"
    if kind == "many":
        return "boxes"
    long = kind in ("list", "json") or (kind == "text" and alone) or "\n" in "".join(default)
    return "lines" if long else "line"


def _default(field: Json) -> list[str]:
    default, kind = field.get("default"), field["kind"]
    if default is None:
        return []
    if "options" in field:
        wanted = [json.dumps(value) for value in (default if kind == "many" else [default])]
        options = enumerate(field["options"])
        return [str(number) for number, o in options if json.dumps(o["value"]) in wanted]
    if isinstance(default, str) and kind != "json":
        return [default]
    if kind == "list" and not any(re.search(r"[,，、;；\n]", str(item)) for item in default):
        return ["\n".join(map(str, default))]
    return [json.dumps(default, ensure_ascii=False)]


def _value(field: Json, sent: list[str]) -> Json:
    if "options" not in field:
        return typed("".join(sent[:1])) or ([] if field["kind"] == "list" else "")
    chosen = [o["value"] for number, o in enumerate(field["options"]) if str(number) in sent]
    if field["kind"] == "many":
        return chosen
    return chosen[0] if len(chosen) == 1 else None
