"""Reads Block Kit as Slack does: whether it is valid, what it says and whom it notifies."""

import json
import re

from blockkit import core

_CLASSES = {
    "actions": core.Actions,
    "button": core.Button,
    "checkboxes": core.Checkboxes,
    "context": core.Context,
    "divider": core.Divider,
    "input": core.Input,
    "link": core.RichLinkEl,
    "modal": core.Modal,
    "mrkdwn": core.Text,
    "multi_static_select": core.MultiStaticSelect,
    "plain_text": core.Text,
    "plain_text_input": core.PlainTextInput,
    "radio_buttons": core.RadioButtons,
    "rich_text": core.RichText,
    "rich_text_preformatted": core.RichTextPreformatted,
    "rich_text_section": core.RichTextSection,
    "section": core.Section,
    "static_select": core.StaticSelect,
    "text": core.RichTextEl,
    "user": core.RichUserEl,
}
_MARKUP = re.compile(r"<[@#!][^>]*>|<\w+:[^>]*>|@(?:here|channel|everyone)\b")
LONGEST_MESSAGE = 13000  # not documented; reported by users


def walk(value):
    """Every object in some JSON, outermost first."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from walk(item)


def _component(value, name=""):
    if isinstance(value, list):
        return [_component(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _component(item, key) for key, item in value.items()}
    if "type" not in value:
        return (core.RichStyle if name == "style" else core.Option)(**fields)
    kind = _CLASSES[value["type"]]
    if kind is not core.Text:
        del fields["type"]
    return kind(**fields)


def _check_blocks(blocks, most):
    assert 1 <= len(blocks) <= most, f"{len(blocks)} blocks"
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    assert len(ids) == len(set(ids)), "a block_id is repeated"
    for block in blocks:
        ids = [part["action_id"] for part in walk(block) if "action_id" in part]
        assert len(ids) == len(set(ids)), "an action_id is repeated"
    for part in walk(blocks):
        assert part.get("text") != "" and part.get("elements") != [], f"empty: {part}"
        assert len(part.get("initial_value", "")) <= 3000, "initial_value is too long"
        values = [option["value"] for option in part.get("options", ())]
        assert len(values) == len(set(values)), "an option's value is repeated"


def check_message(message):
    """Raises if Slack would refuse it."""
    _check_blocks(message["blocks"], 50)
    assert len(json.dumps(message["blocks"])) <= LONGEST_MESSAGE, "the blocks are too long"
    assert 0 < len(message["text"].encode()) <= 4000, "the fallback text is empty or too long"
    core.Message(blocks=_component(message["blocks"])).build()


def check_modal(view):
    _check_blocks(view["blocks"], 100)
    _component(view).build()


def live_markup(message):
    """Mentions and links in the parts of a message that Slack interprets."""
    texts = [part["text"] for part in walk(message["blocks"]) if part.get("type") == "mrkdwn"]
    return _MARKUP.findall("\n".join([message.get("text", ""), *texts]))


def as_text(blocks):
    """What a person reads. A mention is "@U0123", and a button is "[Label]"."""
    return "\n".join(filter(None, map(_words, blocks)))


def _words(part):
    if part["type"] == "user":
        return f"@{part['user_id']}"
    if part["type"] in ("button", "static_select"):
        return f"[{(part.get('text') or part['placeholder'])['text']}]"
    text = part.get("text") or part.get("label") or ""
    inner = ("\n" if part["type"] == "rich_text" else "").join(
        map(_words, part.get("elements", ()))
    )
    return (text if isinstance(text, str) else text["text"]) + inner
