"""A card or a run's message, as a page shows it. Whatever has to be cut is said to be."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import urlencode

from nodbot.cards import Card, card_from_json, card_to_json
from nodbot.masking import Masker, map_texts
from nodbot.replay.history import History, Question
from nodbot.runtime import judge
from nodbot.runtime.posts import plain, post_for
from nodbot_handlers.web.pages import controls, diffs, text
from nodbot_handlers.web.pages.looking import Look


class Room(NamedTuple):
    lines: int  # of the diff
    characters: int  # of the diff, and again of all the rest


SMALL, LARGE, WHOLE = Room(150, 20_000), Room(1000, 100_000), Room(40_000, 3_000_000)
_LINK = re.compile(r"https?://[^\s\x00-\x1f]+", re.I)


@dataclass
class Shown:
    """`lines` is how many the diff has, and `lines_shown` how many of them are here in full."""

    card: Card
    cut: bool = False
    patches: list[diffs.Patch] = field(default_factory=list)
    lines: int = 0
    lines_shown: int = 0
    page: str = ""  # the address of this message alone, and with /PART of its attachments
    query: str = ""
    notes: list[str] = field(default_factory=list)
    question: Question | None = None
    asks: str = ""
    fields: list[controls.Field] = field(default_factory=list)  # none, unless they may answer
    comment: str = ""

    @property
    def link(self) -> str:
        return self.card.url if _LINK.fullmatch(self.card.url) else ""

    @property
    def plain(self) -> bool:
        """Whether it is a line of talk, which needs no frame."""
        return not self.question and self.card == Card(text=self.card.text, tone=self.card.tone)


def fitted(card: Card, masker: Masker, room: Room) -> Shown:
    data, left, cut = card_to_json(replace(card, diff="")), room.characters, False
    for name in ("fields", "sections", "buttons", "files"):
        cut |= len(data.get(name, ())) > room.lines
        data[name] = data.get(name, [])[: room.lines]

    def fit(words: str) -> str:
        nonlocal left, cut
        part = text.excerpt(words, max(left, 0), masker)
        left, cut = left - len(part.text), cut or part.cut
        return part.text + "…" * part.cut

    shown = Shown(card_from_json(map_texts(data, fit)), cut)
    if card.diff:
        diff, short = text.excerpt(card.diff, room.characters, masker)
        lines = diff.removesuffix("\n").split("\n")
        shown.card = replace(shown.card, diff="\n".join(lines[: room.lines]) + "\n")
        shown.patches = diffs.patches(shown.card.diff)
        shown.lines = card.diff.removesuffix("\n").count("\n") + 1
        shown.lines_shown = min(len(lines) - short, room.lines)
    return shown


def message(look: Look, history: History, key: str, room: Room | None = None) -> Shown | None:
    """By default, there is more room for a question that is open."""
    found = history.messages.get(key)
    if not found or not (post := post_for(history, found, look.setup)):
        return None
    question = history.questions[post.question.id] if post.question else None
    shown = fitted(post.card, look.masker, room or (LARGE if question and question.open else SMALL))
    shown.page, shown.query = f"/runs/{history.id}/message", urlencode({"key": key})
    shown.notes = [look.masker.text(plain(line)) for line in post.lines]
    if question:
        shown.question, shown.asks = question, look.masker.text(question.shown["text"])
        if not judge.refusal(look.engine, history, question, look.person):
            _offer(look, shown, question)
    return shown


def _offer(look: Look, shown: Shown, question: Question) -> None:
    form, control = look.visit.form, look.masker.shown(question.shown["control"])
    if form.get("question") == question.id and look.reply.outcome != "ok":
        shown.fields = controls.fields(control, form, look.reply.problems)
        shown.comment = form.get("comment", "")
    else:
        shown.fields = controls.fields(control, None, {})
