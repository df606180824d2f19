"""A question's control as an HTML form, and that form as an answer.

An option is sent as its number.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from starlette.datastructures import QueryParams

from nodbot.i18n import clauses, sentences, t
from nodbot.replay.history import Json
from nodbot_handlers import forms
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
    found, asked = [], _fields(control)
    for number, field in enumerate(asked):
        default, kind = _default(field), field["kind"]
        hint = {"list": t("page.list_hint"), "json": t("page.json_hint")}.get(kind, "")
        # Emptied, a filled box would stand for its default, which is not what the person saw.
        required = field["required"] or (any(default) and kind != "text")
        found.append(
            Field(
                name=f"f{number}",
                label=field["label"],
                kind=_widget(field),
                hint=sentences([field["hint"], hint]).strip(),
                required=required and kind not in ("many", "list"),  # none is an answer too
                options=option_labels(field),
                values=default if sent is None else sent.getlist(f"f{number}"),
                problem=clauses(v for k, v in problems.items() if forms.blamed(asked, k) == number),
            )
        )
    return found


def answer(control: Json, sent: QueryParams) -> Json:
    given = {
        field["name"]: _value(field, sent.getlist(f"f{number}"))
        for number, field in enumerate(_fields(control))
    }
    return forms.answer_of(given)


def typed(text: str) -> str:
    return text.replace("\r\n", "\n")  # a browser sends every line end so


def _fields(control: Json) -> list[Json]:
    return forms.fields_of(control, t("page.your_answer"))


def _widget(field: Json) -> str:
    if field["kind"] == "choice":
        few = not field["name"] and len(field["options"]) <= MOST_BUTTONS
        return "buttons" if few else "select"
    if field["kind"] == "many":
        return "boxes"
    return "lines" if forms.takes_lines(field) else "line"


def _default(field: Json) -> list[str]:
    if "options" in field:
        return [str(number) for number in forms.preselected(field)]
    return [forms.prefilled(field)]


def _value(field: Json, sent: list[str]) -> Json:
    if "options" not in field:
        return typed("".join(sent[:1])) or ([] if field["kind"] == "list" else "")
    chosen = [o["value"] for number, o in enumerate(field["options"]) if str(number) in sent]
    if field["kind"] == "many":
        return chosen
    return chosen[0] if len(chosen) == 1 else None
