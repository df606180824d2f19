"""Template cards for questions and buttons, and the way back from a click to an answer.

A control's key holds only the question's id and an option's number, so every copy of a card
answers the same question, and the values stay in the journal. There are no dropdowns, because
WeCom preselects their first option.
"""

import secrets
from collections.abc import Sequence

from nodbot.cards import Button, Card
from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.replay import questions
from nodbot.replay.history import Json, Question
from nodbot.runtime.posts import Asked, Post, plain
from nodbot_handlers.outgoing import numbered, option_labels, size
from nodbot_handlers.replies import width
from nodbot_handlers.wecom.markdown import printable

# How a key begins: "answer:QUESTION:OPTION", "submit:QUESTION", "command:NUMBER:COMMAND".
ANSWER, SUBMIT, BEGIN, CLOSED, COMMAND = "answer", "submit", "begin", "closed", "command"
MOST_BUTTONS, MOST_OPTIONS, LONGEST_KEY = 6, 20, 1024
# What both modes show whole, in columns. A Chinese character takes two.
TITLE, DESCRIPTION, TEXT, LABEL, VOTE_TITLE = 52, 60, 224, 20, 32
_NOTHING = "none"
_BLUE, _GREY = 1, 4


def shorten(text: str, columns: int) -> str:
    text = " ".join(printable(text).split())[: columns + 1]
    if width(text) <= columns:
        return text or "–"
    while width(text) >= columns:
        text = text[:-1]
    return f"{text.rstrip()}…"


def new_task_id() -> str:
    """WeCom refuses one that it has seen, even on a card that a kill made us repeat."""
    return f"nodbot-{secrets.token_hex(12)}"


def for_question(asked: Asked, task_id: str, status: str = "") -> Json:
    """None when it has more options than a card holds. `status` says who has answered so far."""
    control, kind = asked.control, _card_type(asked.control)
    if kind is None:
        return None
    if kind == "vote_interaction":
        return _vote(asked, task_id, status, t("wecom.submit"), f"{SUBMIT}:{asked.id}")
    if control["kind"] != "choice":
        label = t("wecom.fill_in") if control["kind"] == "form" else t("wecom.answer")
        return _buttons(asked, task_id, status, [_button(label, f"{BEGIN}:{asked.id}", _BLUE)])
    buttons = [
        _button(label, f"{ANSWER}:{asked.id}:{n}", _BLUE if n == 0 and "yes" in control else _GREY)
        for n, label in enumerate(_fitted(option_labels(control)))
    ]
    return _buttons(asked, task_id, status, buttons)


def updated(post: Post, question: Question, task_id: str) -> Json:
    """What replaces a question's card once it has answers, or has closed."""
    assert post.question is not None
    status = " · ".join(map(plain, post.lines))
    if post.question.open:
        return for_question(post.question, task_id, status)
    answer = [question.value] if question.state == "settled" else []
    return closed(post.question, task_id, status, answer)


def closed(asked: Asked, task_id: str, status: str, answer: Sequence[Json] = ()) -> Json:
    """What replaces the card of a closed question. `answer` holds its value, if it has one.

    A button cannot be disabled and a card needs one, so one stays that changes nothing.
    """
    key, control = f"{CLOSED}:{asked.id}", asked.control
    label = t("wecom.answered") if answer else t("wecom.closed")
    if _card_type(control) != "vote_interaction":
        if answer and control["kind"] == "choice":
            label = f"✓ {questions.label(control, answer[0])}"
        return _buttons(asked, task_id, status, [_button(label, key, _GREY)])
    card = _vote(asked, task_id, status, label, key)
    values = answer[0] if answer and control["kind"] == "many" else answer
    ticked = [str(n) for n, option in enumerate(control["options"]) if option["value"] in values]
    card["checkbox"]["disable"] = True
    for option in card["checkbox"]["option_list"]:
        option["is_checked"] = option["id"] in (ticked or [_NOTHING])
    return card


def options_in_full(control: Json) -> list[str]:
    """Lines for the message before the card, if the card cannot show every option whole."""
    labels = option_labels(control)
    if _card_type(control) is None:  # it must be typed, and a value is often the shorter
        values = [str(option["value"]) for option in control["options"]]
        pairs = zip(values, labels, strict=True)
        return [f"• {v}: {label}" if len(v) < len(label) else f"• {label}" for v, label in pairs]
    return [] if _fitted(labels) == labels else numbered(labels)


def chosen(control: Json, key: str, selected: Sequence[str]) -> Json:
    """The value that a click means. `selected` are the ids of the options that were ticked."""
    values = {str(n): option["value"] for n, option in enumerate(control.get("options", ()))}
    ids = [key.rpartition(":")[2]] if key.startswith(f"{ANSWER}:") else list(selected)
    if not values or not set(ids) <= {*values, _NOTHING}:
        raise Refused(t("platform.unknown_button"))
    picked = [values[id] for id in ids if id != _NOTHING]
    if control["kind"] == "many":
        return picked
    if len(picked) != 1:
        raise Refused(t("wecom.choose_first"))
    return picked[0]


def for_buttons(card: Card, heading: str = "") -> tuple[list[Json], list[str]]:
    """Cards that still need a `task_id`, and lines for the buttons that they cannot show whole."""
    title = {"title": heading or t("wecom.next")}
    title |= {"desc": shorten(card.title, DESCRIPTION)} if card.title else {}
    fitting = [button for button in card.buttons if _fits(button)]
    labels = _fitted([button.label for button in fitting])
    buttons = [
        _button(label, f"{COMMAND}:{number}:{button.command}", _GREY)
        for number, (label, button) in enumerate(zip(labels, fitting, strict=True))
    ]
    made = [
        {"card_type": "button_interaction", "main_title": title, "button_list": row}
        for start in range(0, len(buttons), MOST_BUTTONS)
        if (row := buttons[start : start + MOST_BUTTONS])
    ]
    lines = [] if labels == [b.label for b in fitting] else numbered([b.label for b in fitting])
    return made, lines + [f"{b.label}: {b.command}" for b in card.buttons if not _fits(b)]


def _fits(button: Button) -> bool:
    """Cut or cleaned, a command would be another."""
    command = button.command
    return bool(command) and printable(command) == command and size(command) <= LONGEST_KEY - 16


def _card_type(control: Json) -> str | None:
    count, single = len(control.get("options", ())), control["kind"] == "choice"
    if not count or (single and count <= MOST_BUTTONS):
        return "button_interaction"
    return "vote_interaction" if count + single <= MOST_OPTIONS else None


def _fitted(labels: list[str]) -> list[str]:
    """Labels that are cut may look alike, so they get the numbers that the full list has."""
    if all(shorten(label, LABEL) == label for label in labels):
        return labels
    return [shorten(label, LABEL) for label in numbered(labels)]


def _button(label: str, key: str, style: int) -> Json:
    return {"text": shorten(label, LABEL), "style": style, "key": key}


def _title(asked: Asked, columns: int, status: str = "") -> Json:
    if (title := shorten(asked.text, columns)) != " ".join(asked.text.split()):
        return {"title": title, "desc": t("wecom.see_above", id=asked.id)}
    named = asked.id in shorten(status, TEXT)
    return {"title": title} | ({} if named else {"desc": t("wecom.question", id=asked.id)})


def _buttons(asked: Asked, task_id: str, status: str, buttons: list[Json]) -> Json:
    return {
        "card_type": "button_interaction",
        "task_id": task_id,
        "main_title": _title(asked, TITLE, status),
        "button_list": buttons,
    } | ({"sub_title_text": shorten(status, TEXT)} if status else {})


def _vote(asked: Asked, task_id: str, status: str, label: str, key: str) -> Json:
    many = asked.control["kind"] == "many"
    options = [
        {"id": str(number), "text": text, "is_checked": False}
        for number, text in enumerate(_fitted(option_labels(asked.control)))
    ]
    if not many:  # whichever a client ticks by itself, it must not be an answer
        nothing = t("wecom.not_chosen")
        options.insert(0, {"id": _NOTHING, "text": nothing, "is_checked": True})
    return {
        "card_type": "vote_interaction",
        "task_id": task_id,
        "main_title": _title(asked, VOTE_TITLE)
        | ({"desc": shorten(status, DESCRIPTION)} if status else {}),
        "checkbox": {"question_key": asked.id, "mode": int(many), "option_list": options},
        "submit_button": {"text": label, "key": key},
    }
