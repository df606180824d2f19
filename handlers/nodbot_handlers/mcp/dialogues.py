"""A question as the host's own dialogue: a message, and a flat form of plain fields."""

from dataclasses import dataclass

from nodbot.app import App
from nodbot.i18n import speaking, t
from nodbot.replay.history import Json, Question
from nodbot_handlers import forms
from nodbot_handlers.cli.output import printable
from nodbot_handlers.mcp import replying
from nodbot_handlers.mcp.desk import Turn
from nodbot_handlers.outgoing import numbered, option_labels

LONGEST = 100_000  # characters; a card that is longer is not shown in part, but left to other ways
VALUE = "value"


@dataclass(frozen=True)
class Dialogue:
    question: Question
    message: str
    schema: Json


def dialogue(app: App, turn: Turn, *, lists: bool) -> Dialogue | None:
    """For the open question, if it is the caller's and fits. Older revisions have no `lists`."""
    history = turn.journal.history
    question = history.question
    if not (turn.own and question and history.status == "waiting") or history.offer:
        return None
    if not app.engine.awaits(history, question, turn.caller.person):
        return None
    with speaking(history.language):
        fields = _fields(question)
        if any(f["kind"] == "json" or (f["kind"] == "many" and not lists) for f in fields):
            return None
        card = replying.question_text(app, turn.caller, history, question)
        header = t("mcp.asks", command=history.start["command"], run=history.id)
        message = printable("\n\n".join([*turn.problems, header, card]))
        whole = question.shown["schema"]
        schema = {
            "type": "object",
            "properties": {
                f["name"]: _property(f, whole.get("properties", {}).get(f["name"], whole))
                for f in fields
            },
            "required": [f["name"] for f in fields if f["required"]],
        }
    return Dialogue(question, message, schema) if len(message) <= LONGEST else None


def value(question: Question, language: str, content: Json) -> Json:
    """What was filled in, for the judge. The host has checked none of it."""
    with speaking(language):
        fields = {field["name"]: field for field in _fields(question)}
        given = {name: _chosen(fields.get(name, {}), one) for name, one in (content or {}).items()}
    control = question.shown["control"]
    if control["kind"] == "form":
        return given
    return given.get(VALUE, [] if control["kind"] == "many" else None)


def _fields(question: Question) -> list[Json]:
    fields = forms.fields_of(question.shown["control"], question.title)
    return [field | {"name": field["name"] or VALUE} for field in fields]


def _options(field: Json) -> dict[str, Json]:
    labels = [printable(label) for label in option_labels(field)]
    labels = labels if len(set(labels)) == len(labels) else numbered(labels)
    return {label: o["value"] for label, o in zip(labels, field.get("options", ()), strict=True)}


def _chosen(field: Json, given: Json) -> Json:
    if isinstance(given, list):
        return [_chosen(field, item) for item in given]
    return _options(field).get(given, given) if isinstance(given, str) else given


def _property(field: Json, schema: Json) -> Json:
    """Yes or no is a choice too: a box that is left unticked would count as no."""
    kind, default, options = field["kind"], field.get("default"), _options(field)
    shown: dict[str, Json] = {"type": "string", "title": printable(field["label"])}
    if hint := field.get("hint") or (t("mcp.commas") if kind == "list" else ""):
        shown["description"] = printable(hint)
    if kind == "choice":
        shown["enum"] = list(options)
        default = next((label for label, one in options.items() if one == default), None)
    elif kind == "many":
        return shown | {"type": "array", "items": {"type": "string", "enum": list(options)}}
    elif kind == "number":
        shown["type"] = "integer" if schema.get("type") == "integer" else "number"
        shown |= {bound: schema[bound] for bound in ("minimum", "maximum") if bound in schema}
    fits = isinstance(default, int | float if kind == "number" else str)
    return shown | ({"default": default} if fits else {})
