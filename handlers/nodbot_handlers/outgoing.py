"""What the channels share: attachments, labels, marks, and digests of what has gone out."""

import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

from nodbot.cards import Card, Tone
from nodbot.inputs import File
from nodbot.replay import questions
from nodbot.replay.history import Json

MB = 2**20
INLINE_LINES = 40
LONGEST_NAME = 200  # bytes
MARKS: dict[Tone, str] = {"good": "✅ ", "warning": "⚠️ ", "bad": "🔴 ", "plain": ""}


class Source(NamedTuple):
    """An attachment that has not been read. Text comes from a card, so it is masked already."""

    title: str
    content: str | File

    @property
    def name(self) -> str:
        """Fit for a header, and for saving: one line, no folder, and short, with its ending."""
        name = "".join(c if c.isprintable() and c not in '/\\"' else "_" for c in self.title)
        return name.encode()[-LONGEST_NAME:].decode(errors="ignore").replace("=?", "=_") or "file"

    @property
    def digest(self) -> str:
        return digest(repr(self))

    def read(self, most: int, mask: Callable[[str], str]) -> tuple[int, bytes]:
        """Its size, and its content unless that is over `most` bytes. Raises `OSError`."""
        if isinstance(self.content, str):
            data = self.content.encode(errors="replace")
        elif (size := self.content.path.stat().st_size) > most:
            return size, b""
        else:
            with self.content.path.open("rb") as stream:
                data = stream.read(most + 1)
            if b"\0" not in data:
                data = mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        return len(data), data if len(data) <= most else b""


def sources(card: Card, *, diff: bool) -> list[Source]:
    files = [Source(file.name, file) for file in card.files]
    return [Source("changes.diff", card.diff), *files] if diff else files


def option_labels(control: Json) -> list[str]:
    single = {**control, "kind": "choice"}
    return [questions.label(single, option["value"]) for option in control.get("options", ())]


def numbered(labels: list[str]) -> list[str]:
    return [f"{number}. {label}" for number, label in enumerate(labels, 1)]


def encodable(text: str) -> str:
    """Without the lone surrogates that stand for bytes which were no text."""
    return text.encode(errors="replace").decode()


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def is_long(diff: str, most: int, measure: Callable[[str], int] = size) -> bool:
    return diff.count("\n") > INLINE_LINES or measure(diff) > most


def digest(value: Json, length: int = 16) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:length]
