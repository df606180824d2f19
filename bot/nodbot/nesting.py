"""How deep data may go. Parsers and walks recurse, so what is deeper is turned away first."""

import json
import re
from collections.abc import Iterable
from typing import Any

from nodbot.i18n import t

DEEPEST, DEEPEST_IN_FILE = 100, 50
# No closing quote is required, so that one which is missing cannot make the scan begin again.
_PART = r"""(?:"(?>[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|[\w-]++)"""
_TOML = (
    r"""\"{3}(?>[^"\\]|\\.|"(?!""))*+"*|'{3}(?>[^']|'(?!''))*+'*|#[^\n]*|"""
    rf"{_PART}(?:(?P<deep>(?:[ \t]*+\.[ \t]*+{_PART}){{{DEEPEST_IN_FILE}}})"
    rf"|(?>[ \t]*+\.[ \t]*+{_PART})*+)"
)


class TooDeep(ValueError):
    def __init__(self, limit: int = DEEPEST) -> None:
        super().__init__(t("limits.too_deep", limit=limit))


def check(value: object, limit: int = DEEPEST) -> None:
    """Raises `TooDeep` at more than `limit` lists and dicts inside each other, or at a cycle."""
    level: Iterable[object] = [value]
    for _ in range(limit + 1):
        inner = {id(one): one for one in level if isinstance(one, dict | list | tuple)}
        if not inner:
            return
        level = (
            item
            for one in inner.values()
            for item in (one.values() if isinstance(one, dict) else one)
        )
    raise TooDeep(limit)


def from_json(text: str | bytes | bytearray) -> Any:
    """As `json.loads`, but whatever is wrong with the text is a `ValueError`."""
    try:
        return json.loads(text)
    except RecursionError:
        raise TooDeep from None


def from_toml(text: str) -> dict[str, Any]:
    """As `tomllib.loads`, which would take minutes and gigabytes over one long dotted key."""
    import tomllib

    if any(found["deep"] for found in re.finditer(_TOML, text, re.S)):
        raise TooDeep(DEEPEST_IN_FILE)
    try:
        check(data := tomllib.loads(text), DEEPEST_IN_FILE)
    except RecursionError:
        raise TooDeep(DEEPEST_IN_FILE) from None
    return data
