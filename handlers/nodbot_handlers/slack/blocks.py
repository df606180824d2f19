"""Block Kit's smallest parts, and how text is fitted into them.

Text goes only into `rich_text` and `plain_text`, in which Slack interprets nothing.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from nodbot.replay.history import Json

PIECE = 2500  # as `size` counts; under the 3000 characters that any one text may have
_FALLBACK = 3500  # `chat.update` takes 4000


class Piece(NamedTuple):
    """A block, and what it says for a notification or a screen reader."""

    block: Json
    text: str = ""


def size(value: Json) -> int:
    """Slack does not say how it measures a message, so this takes the longest way."""
    return len(json.dumps(value))


def split(text: str, room: int = PIECE) -> Iterator[str]:
    """Stretches that each fit a block, broken at a line's end or else at a space, if possible."""
    start = 0
    while start < len(text):
        part = text[start : start + room]
        while (cost := size(part)) > room:
            part = part[: min(len(part) - 1, len(part) * room // cost)]
        if start + len(part) < len(text):
            half = len(part) // 2
            part = part[: part.rfind("\n", half) + 1 or part.rfind(" ", half) + 1 or None]
        start += len(part)
        yield part


def _stretches(text: str) -> Iterator[str]:
    return (part.removesuffix("\n") for part in split(text) if part.strip())


def shorten(text: str, length: int) -> str:
    """For labels. Slack counts an emoji as two characters."""
    units = text.encode("utf-16-le", errors="replace")
    if len(units) <= 2 * length:
        return text
    return units[: 2 * (length - 1)].decode("utf-16-le", errors="ignore") + "…"


def plain(text: str, length: int = 3000) -> Json:
    return {"type": "plain_text", "text": shorten(text.strip() or "-", length), "emoji": False}


def span(text: str, *, bold: bool = False) -> Json:
    return {"type": "text", "text": text} | ({"style": {"bold": True}} if bold else {})


def rich(spans: list[Json], kind: str = "section") -> Json:
    return {"type": "rich_text", "elements": [{"type": f"rich_text_{kind}", "elements": spans}]}


def paragraphs(text: str, *, bold: bool = False) -> list[Piece]:
    return [Piece(rich([span(part, bold=bold)]), part) for part in _stretches(text)]


def code(text: str) -> list[Piece]:
    return [Piece(rich([span(part)], "preformatted"), part) for part in _stretches(text)]


def small_print(text: str) -> list[Piece]:
    return [
        Piece({"type": "context", "elements": [plain(part)]}, part) for part in _stretches(text)
    ]


def fallback(text: str) -> str:
    """A message's `text`, which Slack does interpret. A long one keeps its start and its end."""
    text = re.sub(r"@(?=here|channel|everyone|group)", "@\u2060", text, flags=re.I)
    keep = len(text)
    while True:
        short = text if keep == len(text) else f"{text[:keep]}\n…\n{text[-keep:]}"
        short = short.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        if size(short) <= _FALLBACK:
            return short
        keep = min(keep // 2, _FALLBACK // 3)
