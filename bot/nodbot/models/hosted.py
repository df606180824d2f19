"""An MCP host as the model: what it is told, and how what it sends back is read."""

import json
from typing import Any

from nodbot.models.asking import Models, read_reply, root_object
from nodbot.models.costs import Tab
from nodbot.prompts import built_in
from nodbot.replay.history import Json
from nodbot.steps import Prompt


def wording(models: Models, prompt: Prompt[Any], language: str, tab: Tab) -> str:
    """The opening is left out where it would only repeat the tools' own rules."""
    schema, wrapped = root_object(prompt.schema)
    opening, task = models.opening(prompt, schema, language, tab)
    prose = schema is None or '"string"' in json.dumps(schema)
    own = tab.templates["system"] != built_in("system").version
    if own or prompt.data is not None or (prose and language != "en"):
        spelt = json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        twice = schema and not wrapped  # the reply has the very same in a field of its own
        rules = opening.text.replace(spelt, "(see `schema`)") if twice else opening.text
        return f"{rules}\n\n{task.text}"
    del tab.templates["system"]
    return task.text


def read(given: Json, kind: Any) -> Any:
    """Hosts send any value as a string, or a string as what it spells. Raises `ValueError`."""
    schema, wrapped = root_object(kind)
    if schema is None:
        return read_reply(_text(given), kind, None, False)
    if not isinstance(given, str):
        return read_reply(json.dumps(given), kind, schema, wrapped)
    try:
        return read_reply(given.strip(), kind, schema, wrapped)
    except ValueError as as_json:
        try:
            return read_reply(json.dumps(given), kind, schema, wrapped)
        except ValueError as as_text:
            raise (as_json if given.lstrip().startswith(("{", "[", "`")) else as_text) from None


def _text(given: Json) -> str:
    if isinstance(given, dict) and set(given) == {"value"}:
        given = given["value"]
    if given is None or isinstance(given, dict | list):
        raise ValueError("the reply is not text")
    text = given if isinstance(given, str) else json.dumps(given)
    return text if text.strip() else ""
