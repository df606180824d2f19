"""From a card or a post to WeCom's markdown. A long one becomes pages, and nothing is left out.

The "rich" dialect is the robot's and the group webhook's `markdown_v2`. The "basic" one, of the
app and the webhook's `markdown`, has no code fences. Neither has escapes: a backslash before a
bracket begins a formula. So what would be read as markup is changed just enough, or shown as code.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal
from urllib.parse import quote

from nodbot.cards import Card, Tone, linked
from nodbot.i18n import t
from nodbot.people import Person
from nodbot.runtime.posts import Line, Post
from nodbot_handlers.outgoing import MARKS, size

Dialect = Literal["rich", "basic"]
_GAP = "\u200b"  # invisible, and dropped from whatever is pasted back to the bot
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]",
)
_LINE_END = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_TOKEN = re.compile(r"(?P<code>(?<!`)`[^`\n]+`(?!`))|[!-_a-~]+|`")
_MARKUP = re.compile(r"[*\\$]|~~|(?<![A-Za-z0-9])_|&#?\w+;")
_BLOCK = re.compile(r"^([ \t]*(?:(?:[-+]|\d+[.)])[ \t]+)*)(?=[#>|]|[-=:][-=:| \t]*$)", re.M)
_USER = re.compile(r"wecom:([\w@.\-]{1,64})", re.A)
_URL = re.compile(r"https?://\S+", re.I)


@dataclass(frozen=True)
class _Piece:
    """Text is cut first and dressed afterwards, so a cut can neither break markup nor make any."""

    text: str
    dress: Callable[[str], str]
    glue: str = "\n"  # before it, unless it begins a page


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", _LINE_END.sub("\n", text))


def defuse(text: str) -> str:
    """Text that mentions nobody, hides no link and is no tag. Enough for a `text` message."""
    return re.sub(r"<(?=[@/!?A-Za-z])", "＜", re.sub(r"\](?=[(:])", "] ", printable(text)))


def is_exact(code: str, dialect: Dialect) -> bool:
    """Whether a reader sees each of its characters as it is."""
    if dialect == "rich":
        return _fenced(printable(code)) == f"```\n{code}\n```"
    return "`" not in code and defuse(code) == code


def pages(
    shown: Card | Post,
    limit: int,
    dialect: Dialect,
    *,
    notes: Sequence[str] = (),
    hints: Sequence[str] = (),
    mentions: bool = False,
) -> list[str]:
    """Messages of at most `limit` bytes each. Files and buttons are the caller's to show.

    `notes` follow the card, and `hints` end it all. Both are plain text. `mentions` notifies the
    people in a post's lines, which only the group webhook's basic dialect can do.
    """
    card = shown if isinstance(shown, Card) else shown.card
    paragraphs = [*_card(card, dialect, limit), [_Piece(note, _prose) for note in notes]]
    if isinstance(shown, Post):
        paragraphs.append([_Piece(shown.question.text, _bold)] if shown.question else [])
        paragraphs.append([piece for line in shown.lines for piece in _line(line, mentions)])
    paragraphs.append([_Piece(hint, _prose) for hint in hints])
    return _pack(paragraphs, limit)


def _card(card: Card, dialect: Dialect, limit: int) -> Iterator[list[_Piece]]:
    code = _fenced if dialect == "rich" else _quoted
    url = _address(card.url) if _URL.fullmatch(card.url) else ""
    if url and card.title.strip() and len(url) < limit // 2:
        yield _titled(card.title, card.text, card.tone, lambda title: _link(title, url))
    else:
        yield _titled(card.title, f"{card.url}\n{card.text}", card.tone)
    yield [piece for name, value in card.fields.items() for piece in _field(name, str(value))]
    for section in card.sections:
        *title, text = _titled(section.title, section.text, section.tone)
        text = replace(text, dress=partial(_linked, section.links))
        yield [*title, text, _Piece(section.code, code)]
    yield [_Piece(card.diff, code)]
    yield [_Piece(card.footer, _prose)]


def _titled(
    title: str, text: str, tone: Tone, dress: Callable[[str], str] | None = None
) -> list[_Piece]:
    mark, text = MARKS.get(tone, ""), text.strip("\n")
    if not title.strip():
        return [_Piece(text and mark + text, _prose)]
    return [_Piece(title, lambda part: mark + (dress or _bold)(part)), _Piece(text, _prose)]


def _field(name: str, value: str) -> list[_Piece]:
    # The colon stands outside: after punctuation, "**" closes only before a space or more of it.
    colon, space, _ = t("common.labelled", name="", value="").partition(" ")
    return [_Piece(name, lambda part: _bold(part) + colon), _Piece(value, _prose, space)]


def _line(line: Line, mentions: bool) -> Iterator[_Piece]:
    text, glue = "", "\n"
    for part in line:
        user = _USER.fullmatch(part.id) if mentions and isinstance(part, Person) else None
        if user and user[1].strip("@").lower() != "all":
            yield _Piece(text, _prose, glue)
            yield _Piece(f"<@{user[1]}>", str, "" if text.strip() else glue + text[:1])
            text, glue = "", ""
        else:
            text += str(part)
    yield _Piece(text, _prose, glue)


def _prose(text: str) -> str:
    marked = _TOKEN.sub(_literal, defuse(text)).replace("``", f"`{_GAP}`")
    return _BLOCK.sub(rf"\1{_GAP}", marked)


def _literal(token: re.Match[str]) -> str:
    """As code, `__init__.py` keeps its underscores and can still be copied."""
    if token[0] == "`":
        return "｀"
    return f"`{token[0]}`" if not token["code"] and _MARKUP.search(token[0]) else token[0]


def _bold(text: str) -> str:
    return "\n".join(f"**{_prose(line.strip())}**" for line in text.split("\n") if line.strip())


def _link(title: str, url: str) -> str:
    label = " ".join(title.replace("[", "［").replace("]", "］").split())
    return f"**[{_prose(label)}]({url})**"


def _linked(links: Mapping[str, str], text: str) -> str:
    """Only after a space and before any code: elsewhere a link could turn into other markup."""
    if not links:
        return _prose(text)
    plain = {w: _address(url) for w, url in links.items() if not re.search(r"[][`\n]", w)}
    lines = []
    for line in _prose(text).split("\n"):
        before, tick, code = line.partition("`")
        parts = list(linked(before, plain))
        for at, (words, url) in enumerate(parts):
            apart = not at or parts[at - 1][0].endswith(" ")
            parts[at] = (f"[{words}]({url})" if url and apart else words, url)
        lines.append("".join(words for words, _ in parts) + tick + code)
    return "\n".join(lines)


def _address(url: str) -> str:
    return quote(printable(url), safe="%/:?#@!$&+,;=")


def _fenced(code: str) -> str:
    """Exact, but for what would end the fence or be acted on in spite of it."""
    code = re.sub(r"<(?=@|/?think)", "＜", re.sub(r"`(?=``)", f"`{_GAP}", code), flags=re.I)
    return f"```\n{code}\n```"


def _quoted(code: str) -> str:
    spaced = re.sub(r"^ +| {2,}", lambda run: "\xa0" * len(run[0]), code.expandtabs(4), flags=re.M)
    return "\n".join(f"> {line}" for line in _prose(spaced).split("\n"))


def _pack(paragraphs: Iterable[list[_Piece]], limit: int) -> list[str]:
    """A paragraph that fits on one page is never spread over two."""
    done = [""]
    for paragraph in paragraphs:
        pieces = [replace(p, text=printable(p.text).strip("\n")) for p in paragraph]
        parts = [
            ("\n" if number else piece.glue, part)
            for piece in pieces
            if piece.text.strip()
            for number, part in enumerate(_cut(piece, limit))
        ]
        whole = "".join(glue + part for glue, part in parts).lstrip("\n ")
        if parts and size(whole) <= limit:
            parts = [("", whole)]
        for number, (glue, part) in enumerate(parts):
            joined = done[-1] + (glue if number else "\n\n") + part if done[-1] else part
            if size(joined) <= limit:
                done[-1] = joined
            else:
                done.append(part)
    return [page for page in done if page.strip()]


def _cut(piece: _Piece, limit: int) -> Iterator[str]:
    text, start = piece.text, 0
    while start < len(text):
        rest = text[start : start + limit + 1]
        end = len(rest)
        if end > limit or size(piece.dress(rest)) > limit:
            end = _break(rest[:limit], lambda part: size(piece.dress(part)), limit)
        yield piece.dress(rest[:end].removesuffix("\n"))
        start += end


def _break(text: str, measure: Callable[[str], int], limit: int) -> int:
    """Where to end a page: after a paragraph, else a line, a sentence, a word or a character."""
    most = len(text)
    while most > 1 and (taken := measure(text[:most].removesuffix("\n"))) > limit:
        most = max(1, most * limit // taken)
    for mark in ("\n\n", "\n", "。", ". ", " "):
        end = text.rfind(mark, most // 2, most) + len(mark)
        if end >= len(mark) and measure(text[:end].removesuffix("\n")) <= limit:
            return end
    return most
