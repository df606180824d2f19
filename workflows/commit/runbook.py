"""Show the changes, get them approved, and commit exactly what was shown."""

from dataclasses import dataclass
from typing import Literal

from nodbot import AskUser, Call, Context, Effect, Flow, Repo, Say, workflow
from nodbot.tools import changes, commits, t
from nodbot.tools.approvals import approvers
from nodbot.tools.commits import Checkout, Snapshot

from ..review.examining import examine
from ..review.publishing import open_to_marks
from .drafting import draft
from .messages import Message, Typed, from_person
from .showing import Proposal, card, question

Choice = Literal["commit", "edit", "again", "cancel"]


@dataclass(frozen=True)
class Result:
    """`pushed` is where to, such as "origin/main"."""

    commit: str | None
    branch: str
    subject: str | None = None
    pushed: str | None = None


@workflow
def commit(ctx: Context, repo: Repo, *, review: bool = False, push: bool = False) -> Flow[Result]:
    """Commit the staged changes, or all changes when none are staged, once they are approved.

    --review has the model review the changes first. --push pushes afterwards, never by force.
    """
    checkout = Checkout(ctx.tools, repo, ctx.run.id)
    try:
        return (yield from _commit(ctx, checkout, review, push))
    finally:
        # Not an effect, or a failed run could not be retried.
        yield from Call(commits.release, checkout)


def _commit(ctx: Context, checkout: Checkout, review: bool, push: bool) -> Flow[Result]:
    snapshot = yield from Call(commits.take_snapshot, checkout)
    shown: Proposal | None = None
    message: Message | None = None
    why_again = ""
    while not snapshot.empty:
        # Check the changes and draft a message, unless an earlier round's still hold.
        before = shown
        if shown is None or shown.snapshot != snapshot:
            shown = yield from _propose(ctx, checkout, snapshot, review, push)
        if message is None or (before and _outdated(message, before, shown)):
            message = yield from draft(ctx, shown.change)

        message = yield from _agree(ctx, shown, message, why_again)
        if message is None:
            yield from Say(t("commit.cancelled"))
            return Result(None, snapshot.branch)

        # Hooks run now. If they change anything, or the branch has moved, that needs a new round.
        made = yield from Call(
            commits.prepare_commit,
            checkout,
            snapshot,
            message.text,
            approvers(ctx),
            message_hooked=message.source == "hook",
            mendable=True,
        )
        if made.message:
            why_again = t("commit.hook_changed_message")
            message = Message(made.message, "hook", before_hook=message)
        elif made.snapshot:
            why_again = t("commit.hook_changed_tree")
            snapshot = made.snapshot
        elif made.commit and (yield from _land(checkout, snapshot, made.commit)):
            return (yield from _finish(checkout, shown, message, made.commit))
        else:
            why_again = t("commit.moved")
            snapshot = yield from Call(commits.take_snapshot, checkout)
            message = message.before_hook or message
    yield from Say(t("commit.nothing", branch=snapshot.branch))
    return Result(None, snapshot.branch)


def _propose(
    ctx: Context, checkout: Checkout, snapshot: Snapshot, review: bool, push: bool
) -> Flow[Proposal]:
    destination = (yield from Call(commits.find_destination, checkout, snapshot)) if push else None
    change = yield from Call(
        changes.between, ctx.tools, checkout.path, snapshot.base, snapshot.tree
    ).named("check_rules")
    examined = (yield from examine(ctx, change)) if review else None
    findings = [one.stated for one in examined.tracked()] if examined else []
    yield from open_to_marks(ctx, findings, str(checkout.path))
    return Proposal(checkout.repo.name, snapshot, change, destination, examined, findings)


def _outdated(message: Message, before: Proposal, now: Proposal) -> bool:
    """A draft goes with the changes that it describes. A person's own words are kept."""
    if now.snapshot.hooked:  # tidied by a formatter, most likely
        return message.source == "code" and before.change != now.change
    return message.source != "person" and before.change != now.change


def _agree(ctx: Context, shown: Proposal, message: Message, why_again: str) -> Flow[Message | None]:
    """Ask until someone says Commit, and give the message that they saw; or None for Cancel."""
    turned_down: list[str] = []
    while True:
        choice = yield from AskUser(
            question(shown),
            Choice,
            details=card(ctx, shown, message, why_again),
            yes="commit",
            no="cancel",
            labels={
                "commit": t("commit.label_commit"),
                "edit": t("commit.label_edit"),
                "again": t("commit.label_again"),
                "cancel": t("commit.label_cancel"),
            },
        )
        if choice in ("commit", "cancel"):
            return message if choice == "commit" else None
        why_again = ""
        turned_down.append(message.text)
        if choice == "again":
            message = yield from draft(ctx, shown.change, turned_down)
        else:
            editor = ctx.answers[-1].person
            typed = yield from AskUser(
                t("commit.which_message"), Typed, approvers=[editor.id], default=message.text
            )
            message = from_person(typed, editor.name)


def _land(checkout: Checkout, snapshot: Snapshot, made: str) -> Flow[bool]:
    moved = yield from Effect(commits.move_branch, checkout, snapshot, made).check(
        commits.find_commit
    )
    return moved is not False  # None if it was a person who said that it happened


def _finish(checkout: Checkout, shown: Proposal, message: Message, made: str) -> Flow[Result]:
    branch, to, subject = shown.snapshot.branch, shown.destination, message.text.partition("\n")[0]
    try:
        yield from Say(t("commit.done", commit=made[:10], branch=branch, subject=subject))
    finally:  # the commit is made, so a cancel must not skip its hook
        said = yield from Call(commits.run_post_commit, checkout, made)
    if said is not None:
        yield from Say(t("commit.post_commit_failed", said=said).strip())
    if to:
        yield from Effect(commits.push_commit, checkout, branch, made, to).check(commits.find_push)
        yield from Say(t("commit.pushed", commit=made[:10], to=to))
    return Result(made, branch, subject, str(to) if to else None)
