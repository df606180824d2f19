"""Buttons, menus and modals, and the way back from what was chosen in them to an answer.

A control carries only the question's id and an option's number. The values stay in the journal.
"""

from collections.abc import Iterator, Mapping, Sequence

from nodbot.cards import Button
from nodbot.i18n import sentences, t
from nodbot.replay import questions
from nodbot.replay.history import Json, Question
from nodbot.runtime.posts import Asked
from nodbot_handlers import forms
from nodbot_handlers.outgoing import numbered, option_labels
from nodbot_handlers.slack import blocks
from nodbot_handlers.slack.blocks import Piece, plain

# How an `action_id` begins. A number follows, because no two in one block may be the same.
ANSWER, OPEN, COMMAND = "answer", "open", "command"
MOST_BUTTONS, MOST_BOXES = 5, 10
LONGEST_VALUE, LONGEST_INPUT, LABEL = 2000, 3000, 75
_COMMENT = "comment"


def for_question(asked: Asked) -> Json:
    control, elements = asked.control, []
    if control["kind"] == "choice":
        options = _options(control, f"{asked.id}:")
        if len(options) <= MOST_BUTTONS:
            for number, option in enumerate(options):
                yes = questions.affirms(control, control["options"][number]["value"])
                elements.append(
                    _button(f"{ANSWER}:{number}", option["text"]["text"], option["value"], yes)
                )
        elif blocks.size(options) <= blocks.PIECE:  # a longer menu fits only in a modal
            menu = {"type": "static_select", "action_id": f"{ANSWER}:0", "options": options}
            elements.append(menu | {"placeholder": plain(t("slack.choose"))})
    if not elements:
        label = t("slack.choose") if "options" in control else t("slack.answer")
        elements.append(_button(f"{OPEN}:0", label, asked.id, True))
    elif "yes" in control:
        elements.append(_button(f"{OPEN}:0", t("slack.with_comment"), asked.id))
    return {"type": "actions", "elements": elements}


def for_buttons(buttons: Sequence[Button]) -> Iterator[Piece]:
    rows: list[list[Json]] = []
    for number, button in enumerate(buttons):
        if not button.command or blocks.size(button.command) > LONGEST_VALUE:
            yield from blocks.code(f"{button.label}: {button.command}")  # cut, it would be another
            continue
        element = _button(f"{COMMAND}:{number}", button.label, button.command)
        if (
            rows
            and len(rows[-1]) < MOST_BOXES
            and blocks.size([*rows[-1], element]) <= blocks.PIECE
        ):
            rows[-1].append(element)
        else:
            rows.append([element])
    yield from (Piece({"type": "actions", "elements": row}) for row in rows)


def _button(action: str, label: str, value: str, primary: bool = False) -> Json:
    button = {"type": "button", "action_id": action, "text": plain(label, LABEL), "value": value}
    return button | ({"style": "primary"} if primary else {})


def options_in_full(control: Json) -> list[str]:
    """Lines for the message, if the controls cannot show every option whole."""
    labels = option_labels(control)
    cut = any(blocks.shorten(label, LABEL) != label for label in labels)
    return numbered(labels) if cut else []


def _options(control: Json, prefix: str = "") -> list[Json]:
    labels = options_in_full(control) or option_labels(control)
    return [
        {"text": plain(label, LABEL), "value": f"{prefix}{number}"}
        for number, label in enumerate(labels)
    ]


def chosen(control: Json, number: str) -> Json:
    return control["options"][int(number)]["value"]


# Modals


def modal(question: Question, metadata: str) -> Json:
    control = question.shown["control"]
    inputs = [_input(str(number), field) for number, field in enumerate(_fields(control))]
    if control["kind"] == "choice":
        [comment] = forms.fields_of({"kind": "text"}, t("slack.comment"))
        inputs.append(_input(_COMMENT, comment | {"required": False}))
    return {
        "type": "modal",
        "callback_id": ANSWER,
        "private_metadata": metadata,
        "title": plain(t("slack.modal_title", id=question.id), 24),
        "submit": plain(t("slack.submit"), 24),
        "close": plain(t("slack.close"), 24),
        "blocks": [{"type": "section", "text": plain(question.shown["text"])}, *inputs],
    }


def _fields(control: Json) -> list[Json]:
    return forms.fields_of(control, t("slack.your_answer"))


def _input(id: str, field: Json) -> Json:
    kind, hints = field["kind"], [field["hint"]]
    if "options" in field:
        element = _picker(field)
    else:
        default = forms.prefilled(field)
        element = {"type": "plain_text_input", "multiline": forms.takes_lines(field)}
        if blocks.shorten(default, LONGEST_INPUT) != default:
            hints.append(t("slack.long_default", limit=LONGEST_INPUT))
        elif default:
            element["initial_value"] = default
        hints += [t("slack.list_hint")] if kind == "list" else []
        hints += [t("slack.json_hint")] if kind == "json" else []
    # Emptied, a prefilled box would stand for its default, which is not what the person saw.
    needed = field["required"] or (kind != "list" and "initial_value" in element)
    block = {
        "type": "input",
        "block_id": id,
        "label": plain(field["label"], 2000),
        "optional": kind == "many" or not needed,  # none of many is an answer too
        "element": element | {"action_id": "value"},
    }
    hint = sentences(hints).strip()
    return block | ({"hint": plain(hint, 2000)} if hint else {})


def _picker(field: Json) -> Json:
    options, many = _options(field), field["kind"] == "many"
    picked = [options[number] for number in forms.preselected(field)]
    if many:
        kind = "checkboxes" if len(options) <= MOST_BOXES else "multi_static_select"
    else:
        kind = "radio_buttons" if len(options) <= MOST_BUTTONS else "static_select"
    element = {"type": kind, "options": options}
    if picked:
        element |= {"initial_options": picked} if many else {"initial_option": picked[0]}
    return element


def submitted(control: Json, state: Json) -> tuple[Json, str]:
    """The answer in a modal's `state.values`, and the comment."""
    given = {
        field["name"]: _value(field, state.get(str(number), {}).get("value", {}))
        for number, field in enumerate(_fields(control))
    }
    comment = state.get(_COMMENT, {}).get("value", {}).get("value") or ""
    return forms.answer_of(given), comment.strip()


def _value(field: Json, state: Json) -> Json:
    if field["kind"] == "many":
        return [chosen(field, option["value"]) for option in state.get("selected_options") or ()]
    if field["kind"] == "choice":
        return chosen(field, option["value"]) if (option := state.get("selected_option")) else None
    return state.get("value") or ([] if field["kind"] == "list" else "")


def errors(control: Json, problems: Mapping[str, str]) -> dict[str, str]:
    """Problems by `block_id`."""
    found: dict[str, str] = {}
    for name, problem in problems.items():
        id = str(forms.blamed(_fields(control), name))
        found[id] = blocks.shorten(f"{found.get(id, '')} {problem}".strip(), 500)
    return found
