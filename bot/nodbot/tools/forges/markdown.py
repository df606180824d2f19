"""Texts in a forge's Markdown. Whatever they hold, they stay text.

No line starts with one of them as it was given, so none can open a block or run a command.
"""

import html
import re

from nodbot.i18n import t
from nodbot.tools.forges.base import Rejected

_JOINER = "\u2060"  # invisible; after a sign, it keeps the forge from seeing a mention or reference
_SPAN = re.compile(r"`([^`]{1,200})`")
_SIGNS = re.compile(
    r"[\\`*\[\]{}|~$]|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word is no markup
    r"|^[-+/:=#]|(?<=\d)[.)](?= |$)"
)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def text(words: str) -> str:
    """One line. What a model puts between backticks is still shown as code."""
    pieces = _SPAN.split(_one_line(words))
    # Two spans side by side would read as one with a longer fence, hence the joiner.
    return "".join(
        code(p) if at % 2 else _escaped(p) or _JOINER * (0 < at < len(pieces) - 1)
        for at, p in enumerate(pieces)
    )


def code(words: str) -> str:
    words = _one_line(words).replace("@", f"@{_JOINER}").replace("<!--", f"<!{_JOINER}--")
    if not words:
        return ""
    fence = _fence(words, 1)
    return f"{fence} {words} {fence}" if "`" in words else f"`{words}`"


def inert(body: str, longest: int) -> str:
    """A comment in which no line is a command. One that is too long is `Rejected`.

    GitLab runs a line that starts with a slash, with the token's rights, and deletes each CR before
    it looks. On GitHub, bots such as Prow do.
    """
    body = re.sub(r"^([ \t]*)/", r"\1\\/", body.replace("\r", ""), flags=re.M)
    if len(body) > longest:
        raise Rejected(t("forge.too_long", length=len(body), limit=longest))
    return body


def suggesting(body: str, lines: str | None, tag: str, longest: int) -> str:
    """The comment, and then exactly these lines in a block, if that is safe and they fit."""
    # Code cannot be escaped, and no fence is sure to hide a command.
    if lines is None or re.search(r"^/\w", lines, re.M):
        return body
    if _CONTROLS.search(re.sub(r"\t|\r?\n|\r\Z", "", lines)):  # they hide what would be applied
        return body
    lines = lines.replace("\r", "")
    fence = _fence(lines, 3)
    whole = "\n".join([body, "", fence + tag, *[lines.removesuffix("\n")] * bool(lines), fence])
    return whole if len(whole) <= longest else body


def _fence(inside: str, shortest: int) -> str:
    """One that nothing inside can close."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", inside))])


def _escaped(words: str) -> str:
    words = re.sub(r"@|[#!&%$~](?=[\w\"])", rf"\g<0>{_JOINER}", words)
    return html.escape(_SIGNS.sub(r"\\\g<0>", words), quote=False)


def _one_line(words: str) -> str:
    """Without line ends, and without the controls that hide or reorder what follows."""
    return _CONTROLS.sub("\ufffd", " ".join(words.split()))
