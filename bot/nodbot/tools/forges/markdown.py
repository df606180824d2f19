"""Texts in a forge's Markdown. Whatever they hold, they stay text.

No line starts with one of them as it was given, so none can open a block or run a command.
"""

import re

_JOINER = "\u2060"  # invisible; after a sign, it keeps the forge from seeing a mention or reference
_SPAN = re.compile(r"`([^`]{1,200})`")
_SIGNS = re.compile(
    r"[\\`*\[\]{}|~$]|(?<![^\W_])_|_(?![^\W_])"  # an underscore inside a word is no markup
    r"|^[-+/:=#]|(?<=\d)[.)](?= |$)"
)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def text(words: str) -> str:
    """One line. What a model puts between backticks is still shown as code."""
    pieces = _SPAN.split(_one_line(words))
    # Two spans side by side would read as one with a longer fence, hence the joiner.
    return "".join(
        code(p) if at % 2 else _escaped(p) or _JOINER * (0 < at < len(pieces) - 1)
        for at, p in enumerate(pieces)
    )


def code(words: str) -> str:
    if not (
        words := _one_line(words).replace("@", f"@{_JOINER}").replace("<!--", f"<!{_JOINER}--")
    ):
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    return f"{fence} {words} {fence}" if "`" in words else f"`{words}`"


def fenced(lines: str, tag: str) -> str:
    """A block that holds exactly these lines, since none of them can close its fence."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", lines)), default=0))
    return "\n".join([fence + tag, *[lines.removesuffix("\n")] * bool(lines), fence])


def is_plain(lines: str) -> bool:
    """Whether code holds no control that hides or reorders what a reader would apply."""
    return not _CONTROLS.search(re.sub(r"\t|\r?\n|\r\Z", "", lines))


def _escaped(words: str) -> str:
    words = re.sub(r"@|[#!&%$~](?=[\w\"])", rf"\g<0>{_JOINER}", words)
    return re.sub("[&<>]", lambda sign: _ENTITIES[sign[0]], _SIGNS.sub(r"\\\g<0>", words))


def _one_line(words: str) -> str:
    """Without line ends, and without the controls that hide or reorder what follows."""
    return _CONTROLS.sub("\ufffd", " ".join(words.split()))
