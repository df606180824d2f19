"""From an approved snapshot to a commit on the branch.

`git commit` itself is never used. On a spare index it reverts whatever reached the branch
meanwhile, and it lets a hook slip in edits that nobody saw.
"""

import random
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nodbot.errors import NotDone
from nodbot.i18n import t
from nodbot.people import Person
from nodbot.textfiles import decode
from nodbot.tools.commits.checkout import Checkout
from nodbot.tools.commits.hooks import run_hook
from nodbot.tools.commits.index import stage
from nodbot.tools.commits.snapshots import Snapshot, still_holds, take_snapshot
from nodbot.tools.commits.trailers import is_approval, with_approvals, without_approvals
from nodbot.tools.git import GitError


@dataclass(frozen=True)
class Prepared:
    """One of these, or none when the snapshot no longer holds."""

    commit: str | None = None
    snapshot: Snapshot | None = None  # a hook changed the tree to this
    message: str | None = None  # a hook rewrote the message to this


def prepare_commit(
    checkout: Checkout,
    snapshot: Snapshot,
    message: str,
    approvers: Sequence[Person],
    *,
    message_hooked: bool = False,
    mendable: bool = False,
) -> Prepared:
    """A hook is not run on its own output: one that always changes something would never end.

    `mendable` is for a snapshot that `take_snapshot` made, and that a person can be asked about.
    """
    if not still_holds(checkout, snapshot) or (mendable and _mended_since(checkout, snapshot)):
        return Prepared()
    checkout.keep(snapshot.index, snapshot.tree)  # a retry comes after `release`
    approved = final = with_approvals(message, approvers, checkout.tools.settings)
    with checkout.spare_index() as index:
        env = {"GIT_INDEX_FILE": str(index), **_author(checkout)}
        checkout.git("read-tree", "--reset", "-i", snapshot.tree, env=env)
        checkout.git("update-index", "-q", "--refresh", env=env)
        tree = snapshot.tree
        if not snapshot.hooked:
            _must_pass(checkout, "pre-commit", env)
            tree = checkout.git("write-tree", env=env)
        if tree == snapshot.tree and not message_hooked:
            final = _through_hooks(checkout, approved, index.with_name("COMMIT_EDITMSG"), env)
    if tree != snapshot.tree:
        checkout.keep(tree)
        return Prepared(snapshot=replace(snapshot, tree=tree, hooked=True))
    if not _only_adds_lines(approved, final):
        if not (rewritten := without_approvals(final)):
            raise NotDone(t("commit.hook_emptied"))
        return Prepared(message=checkout.tools.masker.text(rewritten))
    return Prepared(commit=_own_commit(checkout, snapshot, final))


def _mended_since(checkout: Checkout, snapshot: Snapshot) -> bool:
    """Whether this is a retry with other changes than were approved, and a hook to judge them.

    Most hooks read the working tree, so they would pass the fix and let the fault be committed.
    """
    if snapshot.hooked or checkout.keeps(snapshot.tree):
        return False
    hooked = checkout.own("hooks/pre-commit").exists()
    return hooked and take_snapshot(checkout).tree != snapshot.tree


def _author(checkout: Checkout) -> dict[str, str]:
    """What git tells hooks about the author."""
    try:
        checkout.git("var", "GIT_COMMITTER_IDENT")
        name, email, date = re.split(r" ?<|> ", checkout.git("var", "GIT_AUTHOR_IDENT"))
    except GitError:
        raise NotDone(t("commit.no_identity", path=checkout.path)) from None
    return {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": f"@{date}"}


def _must_pass(checkout: Checkout, hook: str, env: dict[str, str], *args: str) -> None:
    try:
        run_hook(checkout, hook, *args, env=env)
    except GitError as error:
        raise NotDone(
            t("commit.hook_failed", hook=hook, status=error.status, said=error.said).strip()
        ) from None


def _through_hooks(checkout: Checkout, message: str, file: Path, env: dict[str, str]) -> str:
    file.write_bytes(message.encode())
    _must_pass(checkout, "prepare-commit-msg", env, file.as_posix(), "message")
    _must_pass(checkout, "commit-msg", env, file.as_posix())
    return decode(file.read_bytes()).replace("\r\n", "\n")


def _only_adds_lines(before: str, after: str) -> bool:
    """Such as a Change-Id. The subject, every other line and the approvers stay as they were."""
    old, new = ([x.rstrip() for x in text.split("\n") if x.strip()] for text in (before, after))
    rest = iter(new)
    return (
        old[:1] == new[:1]
        and all(line in rest for line in old)
        and sum(map(is_approval, old)) == sum(map(is_approval, new))
    )


def _own_commit(checkout: Checkout, snapshot: Snapshot, message: str) -> str:
    """Within one second, two runs would write the very same commit, and both claim it."""
    commit = _write_commit(checkout, snapshot, message)
    for _ in range(3):  # the environment may fix the dates
        if not checkout.kept_by_another(commit):
            break
        time.sleep(random.uniform(1, 2))
        commit = _write_commit(checkout, snapshot, message)
    return commit


def _write_commit(checkout: Checkout, snapshot: Snapshot, message: str) -> str:
    signed = checkout.enabled("commit.gpgSign")  # commit-tree does not read this setting
    options = [*(["-p", snapshot.parent] if snapshot.parent else []), *(["-S"] if signed else [])]
    try:
        commit = checkout.git(
            *("-c", "i18n.commitEncoding=UTF-8", "commit-tree", *options, snapshot.tree),
            input=message.encode(),
        )
    except GitError as error:
        if not signed:
            raise
        raise NotDone(t("commit.signing_failed", said=error.said)) from None
    checkout.keep(commit)
    return commit


def move_branch(checkout: Checkout, snapshot: Snapshot, commit: str) -> bool:
    """Put the commit on the branch. False if the branch is no longer where it was shown.

    The index goes first. A kill between the two then leaves the approved changes staged, where
    the other order would leave them staged in reverse, for the next commit to undo.
    """
    try:
        if not (still_holds(checkout, snapshot) and checkout.resolve(f"{commit}^{{commit}}")):
            return False
        subject = checkout.git("cat-file", "commit", commit).split("\n\n")[1].partition("\n")[0]
        stage(checkout, snapshot)
        reason = f"commit (nodbot): {subject[:200]}"
        checkout.git("update-ref", "-m", reason, snapshot.ref, commit, snapshot.parent or "")
    except GitError as error:
        tip = checkout.resolve(snapshot.ref)
        if tip == snapshot.parent:
            raise NotDone(t("commit.not_moved", said=error.said)) from None
        return tip == commit
    return True


def find_commit(checkout: Checkout, snapshot: Snapshot, commit: str) -> bool:
    """The reflog knows of a commit that someone has amended or reset since."""
    if checkout.contains(snapshot.ref, commit) or (
        checkout.resolve(snapshot.ref)
        and commit in checkout.git("rev-list", "--walk-reflogs", snapshot.ref, "--").split()
    ):
        return True
    raise NotDone


def run_post_commit(checkout: Checkout, commit: str) -> str | None:
    """Runs the hook once, however often this is called. Gives what it said, if it failed."""
    if checkout.resolve("HEAD") != commit:
        return None  # the hook would take another commit for ours
    _drop_drafts(checkout, commit)
    folder = checkout.folder
    folder.mkdir(exist_ok=True)
    try:
        run_hook(checkout, "post-commit", once=folder / "post-commit")
    except GitError as error:
        return error.said
    return None


def _drop_drafts(checkout: Checkout, commit: str) -> None:
    """Or git would offer the message of a squash or `cherry-pick -n` for the next commit too."""
    drafts = [path for name in ("SQUASH_MSG", "MERGE_MSG") if (path := checkout.own(name)).exists()]
    with suppress(NotDone, GitError, OSError):
        if drafts and checkout.head():  # and neither belongs to something that was begun since
            checkout.git("diff-index", "--cached", "--quiet", commit, "--")
            for draft in drafts:
                draft.unlink()
