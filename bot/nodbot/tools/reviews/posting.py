"""The effect that brings a merge request up to date with a review, and its check.

It reads what is there and writes only what is missing, so it may be begun any number of times.
The summary is written last: once it names a run, all of that run's work is done. Runs take turns,
and after a write that got no reply nothing more is sent until that one has had time to appear.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from nodbot.context import Context
from nodbot.errors import NodbotError, NotDone
from nodbot.i18n import series, t
from nodbot.people import Person
from nodbot.tools.forges import markdown
from nodbot.tools.forges.base import Busy, Forge, Rejected, Unanchored, checking
from nodbot.tools.reviews import ledger, markers, notes
from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.markers import Board
from nodbot.tools.reviews.spots import digest
from nodbot.tools.reviews.tracking import Tracked

MOST_COMMENTS = 15  # for one head; the other findings are in the summary
TURN = "3m"  # how long a run that was killed while posting keeps others waiting
SETTLING = "30s"  # how long a write that got no reply is given to appear


@dataclass(frozen=True)
class Posted:
    """`head` is where the merge request is. If that is not what was reviewed, there is no `url`.

    `ids` are the findings that are there now. With `already`, another run had posted them all.
    """

    head: str
    url: str | None
    ids: list[str]
    already: bool = False


def outgoing(findings: Sequence[Tracked]) -> list[Tracked]:
    """What a summary lists. Nobody there has heard of a finding that went before it was posted."""
    return [one for one in findings if one.posted or one.open]


def digest_of(review: Review) -> str:
    """It differs from the summary's if posting would change something."""
    states = sorted((one.id, one.open, one.gone) for one in outgoing(review.findings))
    return digest(ascii((review.mr.head, states, review.caveats, review.gaps)), 12)


def brought_up_to_date(ctx: Context, review: Review, board: Board) -> Review:
    dismissed = set(ledger.load(ctx, review.key).dismissed)
    return replace(review, findings=board.over(review.findings, dismissed))


def settled(review: Review, board: Board, head: str) -> Posted | None:
    """The outcome if there is nothing to write: the head has moved, or it is all there."""
    if head != review.mr.head:
        return Posted(head, None, board.ids)
    if board.summary and board.digest == digest_of(review):
        return Posted(head, board.summary.url, board.ids, already=True)
    return None


def post_review(ctx: Context, review: Review, approvers: list[Person]) -> Posted:
    """An effect, whose check is `find_review`. With no approvers, it is posted automatically."""
    turn = _Turn(ctx, review)
    try:
        with ctx.tools.forge(review.mr.forge) as forge:
            posted = _post(ctx, forge, turn, _masked(ctx, review), approvers)
    except Rejected:
        turn.end()
        raise
    # After any other error a write may still be on its way, so the turn stays ours.
    turn.end()
    return posted


def find_review(ctx: Context, review: Review, approvers: list[Person]) -> Posted:
    turn = _Turn(ctx, review)
    with checking(), ctx.tools.forge(review.mr.forge) as forge:
        board = markers.read(forge, review.mr)
    if board.summary and (board.run, board.head) == (ctx.run.id, review.mr.head):
        turn.end()
        return Posted(review.mr.head, board.summary.url, board.ids)
    if turn.unsettled not in (None, *board.threads):
        raise NodbotError(t("review.settling"))  # so the engine looks again later
    raise NotDone


class _Turn:
    def __init__(self, ctx: Context, review: Review) -> None:
        self._memory, self._key = ctx.memory, f"review turn {review.mr.url}"
        self._sent = f"{self._key} sent by {ctx.run.id}"

    def take(self) -> None:
        if not self._memory.claim(self._key, expires=TURN):
            raise Busy(t("review.other_run"))

    def end(self) -> None:
        self._memory.delete(self._sent)
        if self._memory.claim(self._key, expires=TURN):
            self._memory.delete(self._key)

    @property
    def unsettled(self) -> str | None:
        """What was last being written, for as long as it may still appear."""
        what: str | None = self._memory.get(self._sent)
        return what

    @contextmanager
    def writing(self, what: str) -> Iterator[None]:
        if self._memory.get(self._key) is None:  # it ran out, and another may have had one since
            raise Busy(t("review.other_run"))
        self.take()
        self._memory.set(self._sent, what, expires=SETTLING)  # in case we are killed
        try:
            yield
        except NodbotError:
            self._memory.set(self._sent, what, expires=SETTLING)  # a time-out used up the first
            raise


@contextmanager
def _looking() -> Iterator[None]:
    """Whatever goes wrong here, no write is in doubt."""
    try:
        yield
    except Rejected:
        raise
    except NodbotError as error:
        raise Busy(str(error)) from None


def _post(
    ctx: Context, forge: Forge, turn: _Turn, review: Review, approvers: list[Person]
) -> Posted:
    mr = review.mr
    with _looking():
        turn.take()
        board = markers.read(forge, mr)
        head = forge.head(mr)
    review = brought_up_to_date(ctx, review, board)
    if too_late := settled(review, board, head):
        return too_late

    links = {id: thread.comment.url for id, thread in board.threads.items()}
    links |= _comment(forge, turn, review, board)
    _mark_fixed(forge, turn, review, board)
    with _looking():
        if (head := forge.head(mr)) != mr.head:
            return Posted(head, None, list(links))
    findings = [replace(one, posted=True) for one in outgoing(review.findings)]
    parts = [
        notes.summary(review, findings, links, min(forge.longest, 200_000) - markers.ROOM - 2000),
        _footer(ctx, review, approvers),
        markers.for_summary(findings, links, head, ctx.run.id, digest_of(review)),
    ]
    with turn.writing("summary"):
        note = forge.write_note(mr, "\n\n".join(parts), board.summary)
    return Posted(head, note.url, [one.id for one in findings])


def _comment(forge: Forge, turn: _Turn, review: Review, board: Board) -> dict[str, str]:
    """Gives the address of each new comment."""
    mr, links = review.mr, dict[str, str]()
    room = MOST_COMMENTS - sum(thread.head == mr.head for thread in board.threads.values())
    for one in review.findings:
        if one.state == "new" and one.anchor and len(links) < room:
            body = f"{notes.comment(one, mr.head)}\n\n{markers.for_comment(one, mr.head)}"
            with suppress(Unanchored), turn.writing(one.id):
                links[one.id] = forge.comment(mr, one.anchor, body, one.finding.suggestion).url
    return links


def _mark_fixed(forge: Forge, turn: _Turn, review: Review, board: Board) -> None:
    """A finding that has come back loses the mark. Its thread stays as it is."""
    mr = review.mr
    for one in review.findings:
        if (thread := board.threads.get(one.id)) and thread.about.gone != one.gone:
            body = f"{notes.comment(one, mr.head)}\n\n{markers.for_comment(one, thread.head)}"
            with turn.writing(one.id):
                if one.gone and not thread.comment.resolved:
                    forge.resolve(mr, thread.comment)
                forge.edit_comment(mr, thread.comment, body)


def _masked(ctx: Context, review: Review) -> Review:
    """As the card was when it was shown, and before escaping could disguise a secret."""
    mask = ctx.tools.masker.text

    def masked(one: Tracked) -> Tracked:
        found, fix = one.finding, one.finding.suggestion
        finding = replace(
            found,
            title=mask(found.title),
            detail=mask(found.detail),
            suggestion=fix if fix is None or mask(fix) == fix else None,
        )
        return replace(one, finding=finding)

    return replace(review, findings=[masked(one) for one in review.findings])


def _footer(ctx: Context, review: Review, approvers: list[Person]) -> str:
    if not approvers:
        return t("review.note_automatic", commit=review.mr.head)
    kind = ctx.tools.settings.forges[review.mr.forge].kind
    names = series(_name(ctx, person, kind) for person in approvers)
    return t("review.note_footer", commit=review.mr.head, names=names)


def _name(ctx: Context, person: Person, kind: str) -> str:
    """By their id, never their nickname: anyone can change theirs."""
    for name, known in ctx.tools.settings.people.items():
        user = (getattr(known, kind) or "").lstrip("@")
        if person.id in known.ids(name) and re.fullmatch(r"[\w.-]+", user):
            return f"@{user}"
    return markdown.text(person.name)
