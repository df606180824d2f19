"""The steps that read a merge request, with all that is known of its earlier reviews."""

from dataclasses import dataclass, replace

from nodbot.context import Context
from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.inputs import Scope
from nodbot.replay.history import Json
from nodbot.settings import Settings
from nodbot.settings.repos import Posting
from nodbot.tools import changes, rules
from nodbot.tools.changes import Change
from nodbot.tools.forges.api import TooLarge
from nodbot.tools.forges.base import Forge, MergeRequest, Proposal
from nodbot.tools.reviews import ledger, markers, posting
from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.posting import Posted
from nodbot.tools.reviews.tracking import Tracked
from nodbot.tools.targets import Target


@dataclass(frozen=True)
class Terms:
    """What the settings say. `actions` are the workflows that its cards have a button for."""

    post: Posting | None
    actions: list[str]


@dataclass(frozen=True)
class Fetched:
    """`mention` has the author's names in `[people]`. `summary` is the posted summary's digest."""

    key: str
    mr: MergeRequest
    change: Change
    author: str
    mention: list[str]
    terms: Terms
    earlier: list[Tracked]
    read: dict[str, str]
    summary: str
    note: str | None


@dataclass(frozen=True)
class Offer:
    """A review that a card showed, and its run's result. It is `settled` if it is too late."""

    review: Review
    result: Json
    settled: Posted | None


def fetch_mr(ctx: Context, target: Target) -> Fetched | None:
    """None if nobody asked for this review, and it is not needed."""
    key, tools = ledger.key_of(target.forge, target.project, target.number), ctx.tools
    with tools.forge(target.forge) as forge:
        found = forge.fetch(target.project, target.number)
        if ctx.starter.unattended and found.state != "open":
            return None
        if not (state := ledger.begin(ctx, key, target.name, found.mr.head)):
            return None
        board = markers.read(forge, found.mr)
        change = _change(ctx, forge, found)
    known = board.over(state.findings, set(state.dismissed))
    return Fetched(
        key,
        found.mr,
        change,
        tools.masker.text(found.author),
        _names_of(tools.settings, target.forge, found.author),
        _terms(tools.settings, target, actions=found.state == "open"),
        [one for one in known if one.posted or one.dismissed or not one.gone],
        state.read,
        board.digest,
        board.summary and board.summary.url,
    )


def vet_offer(scope: Scope, target: Target, run: str) -> None:
    """Raises what `find_offer` would, as far as that can be known without the forge."""
    ledger.shown_by(scope.run(run), run, _key_to_post_to(scope.settings, target))


def _key_to_post_to(settings: Settings, target: Target) -> str:
    if _terms(settings, target).post == "never":
        raise Refused(t("review.never", target=target.name))
    return ledger.key_of(target.forge, target.project, target.number)


def find_offer(ctx: Context, target: Target, run: str) -> Offer:
    key = _key_to_post_to(ctx.tools.settings, target)
    review, result = ledger.recorded_by(ctx, run, key)
    with ctx.tools.forge(target.forge) as forge:
        board, head = markers.read(forge, review.mr), forge.head(review.mr)
    ledger.may_ask(ctx, review)
    review = posting.brought_up_to_date(ctx, review, board)
    return Offer(review, result, posting.settled(review, board, head))


def _change(ctx: Context, forge: Forge, found: Proposal) -> Change:
    mr = found.mr

    def at_head(path: str) -> bytes | None:
        try:
            return forge.file(mr.project, path, mr.head)
        except TooLarge:
            return None

    # The branch's tip, since an author can choose an old base. Once merged, it may be deleted.
    ref = mr.target if found.state == "open" else mr.start or mr.base or mr.target
    try:
        own = forge.file(mr.project, rules.OWN_FILE, ref)
    except TooLarge:
        own = bytes(rules.LARGEST_OWN + 1)
    change = changes.from_files(
        ctx.tools, found.files, found.title, found.description, own=own, contents=at_head
    )
    return replace(change, complete=found.complete)


def _terms(settings: Settings, target: Target, *, actions: bool = True) -> Terms:
    said = {
        repo.post
        for repo in settings.repos.values()
        if (repo.forge, (repo.project or "").casefold())
        == (target.forge, target.project.casefold())
    }
    # A project may be listed under two names. The more careful one holds.
    careful: tuple[Posting, ...] = ("never", "ask", "auto")
    post = next((mode for mode in careful if mode in said), None)
    allowed = [name for name in ("approve-mr", "merge") if actions and settings.access.get(name)]
    return Terms(post, allowed)


def _names_of(settings: Settings, forge: str, user: str) -> list[str]:
    kind = settings.forges[forge].kind
    return [
        name
        for name, person in settings.people.items()
        if user and (getattr(person, kind) or "").lstrip("@").casefold() == user.casefold()
    ]
