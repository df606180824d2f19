"""What was posted, as the forge tells it: hidden markers among the bot's own comments.

They carry the findings themselves, so that a bot that has lost its state still knows them.
"""

import base64
import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nodbot.replay import values
from nodbot.tools.forges.base import Comment, Forge, MergeRequest, Note
from nodbot.tools.reviews.tracking import Tracked

ROOM = 20_000  # characters of a summary's marker
_DATA = r"(?P<data>[A-Za-z0-9+/=]+) -->"
_SUMMARY = re.compile(rf"^<!-- nodbot review (\w+) run (\S+) (\S+) {_DATA}", re.M)
_FINDING = re.compile(rf"^<!-- nodbot finding \w+ at (?P<head>\w+) {_DATA}", re.M)


@dataclass(frozen=True)
class _Payload:
    """`others` are the ids of findings for which there was no room."""

    findings: list[Tracked]
    others: list[str] = field(default_factory=list)


class Thread(NamedTuple):
    """`head` is where the comment was made, and `about` the finding as it last showed it."""

    comment: Comment
    head: str
    about: Tracked


@dataclass
class Board:
    """`run` wrote the summary last, at `head`, and `digest` stands for what it says."""

    summary: Note | None = None
    head: str = ""
    run: str = ""
    digest: str = ""
    findings: dict[str, Tracked] = field(default_factory=dict)
    others: set[str] = field(default_factory=set)
    threads: dict[str, Thread] = field(default_factory=dict)

    @property
    def ids(self) -> list[str]:
        return sorted(self.findings.keys() | self.others)

    def over(self, known: Iterable[Tracked], dismissed: Collection[str]) -> list[Tracked]:
        """These and the forge's own, each marked as posted and dismissed if it now is."""
        found = {one.id: one for one in known}
        found |= {id: one for id, one in self.findings.items() if id not in found}
        resolved = {id for id, thread in self.threads.items() if thread.comment.dismissed}
        posted = set(self.ids)
        return [
            replace(
                one,
                posted=id in posted,
                dismissed=id in resolved if id in posted else id in dismissed,
            )
            for id, one in found.items()
        ]


def read(forge: Forge, mr: MergeRequest) -> Board:
    board = Board()
    for comment in forge.own_comments(mr):
        if marker := _FINDING.search(comment.body.replace("\r", "")):
            for one in _unpack(marker["data"]).findings:
                board.threads.setdefault(one.id, Thread(comment, marker["head"], one))
                board.findings[one.id] = one
    for note in forge.own_notes(mr):
        if marker := _SUMMARY.search(note.body.replace("\r", "")):
            board.summary = note
            board.head, board.run, board.digest = marker.group(1, 2, 3)
            payload = _unpack(marker["data"])
            board.findings |= {one.id: one for one in payload.findings}
            board.others = set(payload.others)
            break
    return board


def for_comment(one: Tracked, head: str) -> str:
    return f"<!-- nodbot finding {one.id} at {head} {_pack(_Payload([_slim(one)]))} -->"


def for_summary(
    findings: Sequence[Tracked], commented: Collection[str], head: str, run: str, digest: str
) -> str:
    # What code has found, code can find again.
    ordered = sorted(findings, key=lambda one: (not one.open, one.finding.source == "rule"))[:1500]
    kept = [_slim(one, detail=one.id not in commented) for one in ordered]
    while True:
        data = _pack(_Payload(kept, [one.id for one in ordered[len(kept) :]]))
        if len(data) <= ROOM or not kept:
            return f"<!-- nodbot review {head} run {run} {digest} {data} -->"
        kept = kept[: len(kept) * 2 // 3]


def _slim(one: Tracked, *, detail: bool = False) -> Tracked:
    kept = one.finding.detail if detail and one.open else ""
    finding = replace(one.finding, detail=kept, quote="", suggestion=None, also=(), rebuttal="")
    return Tracked(finding, one.origin, one.spot, gone=one.gone)


def _pack(payload: _Payload) -> str:
    text = values.adapter(_Payload).dump_json(payload, exclude_defaults=True)
    return base64.b64encode(zlib.compress(text, 9)).decode()


def _unpack(data: str) -> _Payload:
    """Maintainers can edit the bot's comments, so this may be anything."""
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(data), 4 * 2**20)
        payload: _Payload = values.adapter(_Payload).validate_json(text)
    except (ValueError, zlib.error):
        return _Payload([])
    sound = [one for one in payload.findings if re.fullmatch("[0-9a-f]{10}", one.id)]
    return _Payload(sound, payload.others)
