"""Text from outside, made fit to look at: nothing in it is secret, unseen or endless."""

import json
import re
from typing import NamedTuple

from markupsafe import Markup, escape

from nodbot.durations import spell
from nodbot.i18n import t
from nodbot.masking import Masker
from nodbot.replay.history import Json

_MARGIN = 1000  # so that a secret which straddles a cut is still recognised
_CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
_EMOJI = "\u2190-\u2bff\U0001f000-\U0001faff"
# What draws nothing, or reorders a line. Inside an emoji, a selector or a joiner hides nothing.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u2028-\u202e\u2060-\u206f\u2800\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0"
    "\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
    f"(?<![{_EMOJI}]\ufe0f)(?!(?<=[{_EMOJI}\ufe0f]\u200d)[{_EMOJI}])"
)


class Excerpt(NamedTuple):
    text: str
    cut: bool


def legible(text: str) -> str:
    return _UNSEEN.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text.replace("\r\n", "\n"))


def marked(text: str) -> Markup:
    """As `legible`, with each such character set off from text that merely spells its name."""
    safe = str(escape(text.replace("\r\n", "\n")))
    return Markup(_UNSEEN.sub(lambda match: f"<mark>U+{ord(match[0]):04X}</mark>", safe))


def coded(text: str) -> Markup:
    """As `marked`, with what stands between backticks as code."""
    return Markup(_CODE.sub(r"<code>\1</code>", str(marked(text))))


def duration(seconds: float) -> str:
    """Beside counts of tokens, "12m" would read as millions."""
    if 60 <= seconds < 3600:
        return t("page.minutes", number=round(seconds / 60))
    return spell(max(seconds, 0.001))


def excerpt(text: str, most: int, masker: Masker) -> Excerpt:
    if len(text) <= most + _MARGIN:
        return Excerpt(masker.text(text), False)
    return Excerpt(masker.text(text[: most + _MARGIN])[:-_MARGIN], True)


def spelt(value: Json, masker: Masker, most: int = 2**40) -> Excerpt:
    """A step's result. Only as much of it is read as is shown."""
    if isinstance(value, str):
        return excerpt(value, most, masker)
    pieces, size, cut = [], 0, False
    for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(value):
        if "\\" in piece:  # a string with escapes, which would hide a secret in it
            before, quote, rest = piece.partition('"')
            inner, cut = excerpt(json.loads(quote + rest), most, masker)
            piece = before + json.dumps(inner, ensure_ascii=False)
        pieces.append(piece)
        size += len(piece)
        if cut or size > most + _MARGIN:
            break
    whole = excerpt("".join(pieces), most, masker)
    return Excerpt(whole.text, cut or whole.cut)
