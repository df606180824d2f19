"""From a post to Slack messages. A long one becomes several pages, and nothing is left out."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from nodbot.cards import Card, Tone, linked
from nodbot.i18n import labelled
from nodbot.people import Person
from nodbot.replay.history import Json
from nodbot.runtime.posts import Line, Post
from nodbot_handlers import replies
from nodbot_handlers.outgoing import MARKS
from nodbot_handlers.slack import blocks, controls
from nodbot_handlers.slack.blocks import Piece

# Slack refuses a message at about 13,000, and at 51 blocks. The room between BODY and WHOLE is for
# controls and answers, so that closing a question moves nothing to another page.
BODY, WHOLE = (8000, 35), (12000, 50)
_USER = re.compile(r"slack:([UW][A-Z0-9_]+)")
_URL = re.compile(r"https?://[^\s<>|]{1,2000}", re.I)


@dataclass
class Page:
    pieces: list[Piece]

    @property
    def text(self) -> str:
        return "\n".join(piece.text for piece in self.pieces if piece.text)

    def message(self, *, bare: bool = False) -> Json:
        """`bare` is the words alone, for when Slack refuses the layout."""
        shown = [piece.block for piece in self.pieces]
        text = self.text if self.text.strip() else "…"  # a last page may have only buttons
        if bare:
            shown = [{"type": "section", "text": blocks.plain(p)} for p in blocks.split(text)]
        return {"text": blocks.fallback(text), "blocks": shown}


def reply_pages(card: Card) -> list[Page]:
    return _pack([*_body(card), *_foot(card)], BODY)


def pages(
    post: Post, notes: Sequence[str], bot: str, *, files: bool
) -> tuple[list[Page], list[Page]]:
    """Those that go before the post's files, and after them. Only a question comes after."""
    body = [*_body(post.card), *_foot(post.card, notes)]
    rest: list[Piece] = []
    live, asked = [], post.question
    if asked:
        rest += [Piece({"type": "divider"})] if body and not files else []
        rest += blocks.paragraphs(asked.text, bold=True)
        rest += blocks.paragraphs("\n".join(controls.options_in_full(asked.control)))
    if asked and asked.open:
        live.append(Piece(controls.for_question(asked)))
    for line in post.lines:
        live += _line(line)
    if asked and asked.open:
        # Slash commands do not work in threads, so the hint is a mention.
        live += blocks.small_print(replies.how_to_answer(asked.id, asked.control, f"@{bot} "))
    before, after = (body, rest) if asked and files else ([], body + rest)
    last = _pack(live, WHOLE, _pack(after, BODY))
    return (last, []) if files and not asked else (_pack(before, BODY), last)


def _pack(pieces: Iterable[Piece], room: tuple[int, int], onto: Sequence[Page] = ()) -> list[Page]:
    packed = list(onto)
    for piece in pieces:
        together = [p.block for p in (*packed[-1].pieces, piece)] if packed else []
        if together and blocks.size(together) <= room[0] and len(together) <= room[1]:
            packed[-1].pieces.append(piece)
        else:
            packed.append(Page([piece]))
    return packed


def _body(card: Card) -> Iterator[Piece]:
    url = card.url if _URL.fullmatch(card.url) else ""
    yield from _titled(card.title or url, card.text, card.tone, url)
    yield from _flow(_fields(card))
    for section in card.sections:
        prose = _titled(section.title, section.text, section.tone, links=section.links)
        yield from _together([*prose, *blocks.code(section.code)])
    yield from blocks.code(card.diff)


def _together(pieces: list[Piece]) -> list[Piece]:
    """One block if they fit, so that no page ends between a finding and its code."""
    elements = [element for piece in pieces for element in piece.block["elements"]]
    if not pieces or blocks.size(elements) > blocks.PIECE:
        return pieces
    return [Piece({"type": "rich_text", "elements": elements}, Page(pieces).text)]


def _fields(card: Card) -> Iterator[Json]:
    for number, (name, value) in enumerate(card.fields.items()):
        yield from _spans("\n" * bool(number) + labelled(name, ""), bold=True)
        yield from _spans(str(value))


def _spans(text: str, *, bold: bool = False) -> list[Json]:
    return [blocks.span(part, bold=bold) for part in blocks.split(text)]


def _titled(
    title: str, text: str, tone: Tone, url: str = "", links: Mapping[str, str] | None = None
) -> Iterator[Piece]:
    spans = _spans(title, bold=True)
    if url and spans:
        spans[0] |= {"type": "link", "url": url}
    if spans and text.strip():
        spans.append(blocks.span("\n"))
    for words, address in linked(text, links or {}):
        spans += [s | {"type": "link", "url": address} if address else s for s in _spans(words)]
    if spans and (mark := MARKS.get(tone)):
        spans.insert(0, blocks.span(mark))
    return _flow(spans)


def _foot(card: Card, notes: Sequence[str] = ()) -> list[Piece]:
    small = "\n".join(filter(None, [*notes, card.footer]))
    return [*blocks.small_print(small), *controls.for_buttons(card.buttons)]


def _line(line: Line) -> Iterator[Piece]:
    spans: list[Json] = []
    for part in line:
        if isinstance(part, Person) and (user := _USER.fullmatch(part.id)):
            spans.append({"type": "user", "user_id": user[1], "text": part.name})
        else:
            spans += _spans(str(part))
    return _flow(spans)


def _flow(spans: Iterable[Json]) -> Iterator[Piece]:
    """Running text, in as few blocks as will hold it. Each span has `text`, even a mention."""
    groups: list[list[Json]] = []
    for span in spans:
        if groups and blocks.size([*groups[-1], span]) <= blocks.PIECE + 500:
            groups[-1].append(span)
        else:
            groups.append([span])
    for group in groups:
        text = "".join(span.pop("text") if "user_id" in span else span["text"] for span in group)
        yield Piece(blocks.rich(group), text.rstrip("\n"))
