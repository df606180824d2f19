"""The steps that read a merge request and post a review to it.

A merge request gets one note for each head commit. The note's last line is a hidden marker that
names the commit, and the run that last wrote the note.
"""

import re
from dataclasses import dataclass, replace

from nodbot.cards import Card, card_from_json, card_to_json
from nodbot.context import Context
from nodbot.errors import NodbotError, NotDone
from nodbot.i18n import series, t
from nodbot.people import Person
from nodbot.tools import changes
from nodbot.tools.box import Toolbox
from nodbot.tools.changes import Change
from nodbot.tools.forges import markdown
from nodbot.tools.forges.base import Busy, Forge, MergeRequest, Note, Rejected
from nodbot.tools.targets import Target

TURN = "3m"  # how long a run that was killed while posting keeps others waiting
SETTLING = "30s"  # how long a new note that got no reply is given to appear
_MARKER = re.compile(r"^<!-- nodbot review (?P<head>\w+) run (?P<run>\S+) -->\s*\Z", re.M)


@dataclass(frozen=True)
class Fetched:
    mr: MergeRequest
    change: Change


@dataclass(frozen=True)
class Posted:
    """`head` is where the merge request is. If that is not what was reviewed, there is no `url`."""

    head: str
    url: str | None = None


def fetch_mr(tools: Toolbox, target: Target) -> Fetched:
    with tools.forge(target.forge) as forge:
        found = forge.fetch(target.project, target.number)
    change = changes.from_files(tools, found.files, found.title, found.description)
    return Fetched(found.mr, replace(change, complete=found.complete))


def post_review(ctx: Context, mr: MergeRequest, card: Card, approvers: list[Person]) -> Posted:
    """An effect, whose check is `find_review`."""
    try:
        with ctx.tools.forge(mr.forge) as forge:
            posted = _post(ctx, forge, mr, _body(ctx, mr, card, approvers))
    except Rejected:
        _end_turn(ctx, mr)
        raise
    # After any other error the note may still be on its way, so the turn stays ours.
    _end_turn(ctx, mr)
    return posted


def find_review(ctx: Context, mr: MergeRequest, card: Card, approvers: list[Person]) -> Posted:
    try:
        with ctx.tools.forge(mr.forge) as forge:
            note, run = _existing(forge, mr)
    except Rejected as error:  # a check that could not look must not say "not done"
        raise NodbotError(str(error)) from None
    if note is None and ctx.memory.get(_sent(mr)):
        raise NodbotError(t("review.settling"))  # so the engine looks again later
    if note is None or run != ctx.run.id:
        raise NotDone
    _end_turn(ctx, mr)
    return Posted(mr.head, note.url)


def _post(ctx: Context, forge: Forge, mr: MergeRequest, body: str) -> Posted:
    try:
        _take_turn(ctx, mr)
        note, _ = _existing(forge, mr)
        head = forge.head(mr)
        _take_turn(ctx, mr)  # reading may have taken longer than a turn
    except Rejected:
        raise
    except NodbotError as error:  # nothing was written yet
        raise Busy(str(error)) from None
    if head != mr.head:
        return Posted(head)
    ctx.memory.set(_sent(mr), True, expires=SETTLING)  # in case we are killed
    try:
        return Posted(head, forge.write_note(mr, body, note).url)
    except NodbotError:
        ctx.memory.set(_sent(mr), True, expires=SETTLING)  # a time-out has used up the first
        raise


def _existing(forge: Forge, mr: MergeRequest) -> tuple[Note | None, str]:
    for note in forge.own_notes(mr):
        if (marker := _MARKER.search(note.body)) and marker["head"] == mr.head:
            return note, marker["run"]
    return None, ""


def _take_turn(ctx: Context, mr: MergeRequest) -> None:
    if not ctx.memory.claim(_turn(mr), expires=TURN):
        raise Busy(t("review.other_run"))


def _end_turn(ctx: Context, mr: MergeRequest) -> None:
    if ctx.memory.claim(_turn(mr), expires=TURN):
        ctx.memory.delete(_sent(mr))
        ctx.memory.delete(_turn(mr))


def _turn(mr: MergeRequest) -> str:
    return f"review note {mr.url} {mr.head}"


def _sent(mr: MergeRequest) -> str:
    return f"{_turn(mr)} sent"


def _body(ctx: Context, mr: MergeRequest, card: Card, approvers: list[Person]) -> str:
    # Masked as the card was when it was shown, and before escaping could disguise a secret.
    shown = card_from_json(ctx.tools.masker.shown(card_to_json(card)))
    names = series(_name(ctx.tools, person) for person in approvers)
    footer = t("review.note_footer", commit=mr.head, names=names)
    marker = f"<!-- nodbot review {mr.head} run {ctx.run.id} -->"
    return "\n\n".join([markdown.render(shown), footer, marker])


def _name(tools: Toolbox, person: Person) -> str:
    """By their id, never their nickname: anyone can change theirs."""
    for name, known in tools.settings.people.items():
        if person.id in known.ids(name) and re.fullmatch(r"@?[\w.-]+", known.gitlab or ""):
            return f"@{(known.gitlab or '').lstrip('@')}"
    return markdown.text(person.name)


def reviewed_at(ctx: Context, forge: str, project: str, number: int) -> str | None:
    """The head at which this merge request was last reviewed, by anyone. It asks no forge."""
    head: str | None = ctx.memory.get(f"review head {forge} {project.casefold()} {number}")
    return head
