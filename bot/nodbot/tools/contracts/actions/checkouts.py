"""`git.commit` and `git.tag`.

The commit is made by changing the key in HEAD's own copy of the file. So whatever else someone has
edited or staged, in that file or any other, stays theirs.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from nodbot.context import Context
from nodbot.errors import NotDone, ServiceError
from nodbot.i18n import sentences, t
from nodbot.inputs import Repo
from nodbot.people import Person
from nodbot.tools import commits
from nodbot.tools.commits import Checkout, Snapshot
from nodbot.tools.contracts.actions.base import Action, GitCommit, GitTag, digest
from nodbot.tools.contracts.actions.failures import (
    Conflict,
    Denied,
    Failure,
    Invalid,
    named_failures,
)
from nodbot.tools.contracts.actions.paths import with_names, within
from nodbot.tools.documents import Document, DocumentError, saving
from nodbot.tools.git import GitError, commit_id


def commit(ctx: Context, given: GitCommit, once: str) -> dict[str, Any]:
    path = within(ctx, given.file)
    if not (checkout := _checkout(ctx, path)):
        return {"commit": None, "note": t("actions.not_in_git", name=path.name)}
    with ExitStack() as stack:
        with _unchanged(path):
            stack.enter_context(saving.locked(path))
        stack.callback(commits.release, checkout)
        for _ in range(5):
            if result := _attempt(ctx, checkout, path, given, once):
                return result
    raise Conflict(t("actions.restless", name=checkout.path))


def _attempt(
    ctx: Context, checkout: Checkout, path: Path, given: GitCommit, once: str
) -> dict[str, Any] | None:
    """None if the branch moved meanwhile."""
    file = _Tracked(checkout, path)
    with _unchanged(path):
        if not (checkout.resolve("HEAD") and file.entry("HEAD")):
            return {"commit": None, "note": t("actions.not_in_git", name=path.name)}
        branch, parent = checkout.head()
        working, (mode, blob) = saving.load(path), file.entry(str(parent))
        if not given.holds(working, given.new):
            raise Conflict(t("actions.moved_on", key=given.key, name=path))
        if (edited := file.edited(blob, given, working)) == blob:
            return {"commit": None, "note": t("actions.committed_already", name=path.name)}
        base = checkout.git("rev-parse", f"{parent}^{{tree}}")
        snapshot = Snapshot(branch, parent, base, base, file.tree(base, mode, edited))
        message = f"{given.message.strip()}\n\n{_mark(ctx, given, once)}"
        if not (made := _prepare(checkout, snapshot, message, _approvers(ctx))):
            return None
        # Or whoever staged this file would undo the change with their next commit.
        if (staged := file.entry()) and staged not in ([mode, blob], [mode, edited]):
            file.stage(staged[0], file.edited(staged[1], given, working))
    if not commits.move_branch(checkout, snapshot, made):
        return None
    notes = [commits.run_post_commit(checkout, made)]
    if checkout.git("hash-object", "--", file.name) != edited:
        notes.insert(0, t("actions.others_left", name=path.name))
    return {"commit": made, "note": with_names(ctx.tools.settings, sentences(filter(None, notes)))}


def check_commit(ctx: Context, given: GitCommit, once: str) -> dict[str, Any]:
    if checkout := _checkout(ctx, within(ctx, given.file)):
        commits.release(checkout)
        grep = f"--grep={_mark(ctx, given, once)}"
        if made := checkout.git("rev-list", "-1", "--branches", "--reflog", "-F", grep):
            return {"commit": made, "note": ""}
    raise NotDone


def tidy_commit(ctx: Context, given: GitCommit) -> None:
    if checkout := _checkout(ctx, within(ctx, given.file)):
        commits.release(checkout)


def tag(ctx: Context, given: GitTag, once: str) -> dict[str, Any]:
    path, ref = within(ctx, given.file), f"refs/tags/{given.name}"
    with _unchanged(path):
        path.stat()
        checkout = _checkout(ctx, path)
        head = checkout and checkout.resolve("HEAD")
        if not (checkout and head and (path.is_dir() or _Tracked(checkout, path).entry(head))):
            return {"tag": None, "note": t("actions.not_in_git", name=path.name)}
        if not _is_tag_name(checkout, given.name):
            raise Invalid(t("actions.bad_tag", name=repr(given.name[:80])))
        if not (wanted := commit_id(checkout.path, given.commit or head)):
            raise Invalid(t("actions.no_commit", name=given.commit, path=checkout.path))
        if checkout.resolve(ref):
            if commit_id(checkout.path, ref) == wanted:
                return {"tag": given.name, "note": ""}
            raise Conflict(t("actions.tag_taken", name=given.name))
    message = f"{given.message.strip() or given.name}\n\n{_mark(ctx, given, once)}\n"
    try:
        options = ("--annotate", "--cleanup=whitespace", "--file=-")
        checkout.git("tag", *options, given.name, wanted, input=message.encode(errors="replace"))
    except GitError as error:
        raise Denied(str(error)) from None
    return {"tag": given.name, "note": ""}


def check_tag(ctx: Context, given: GitTag, once: str) -> dict[str, Any]:
    checkout, ref = _checkout(ctx, within(ctx, given.file)), f"refs/tags/{given.name}"
    found = checkout and _is_tag_name(checkout, given.name) and checkout.resolve(ref)
    if checkout and found and _mark(ctx, given, once) in checkout.git("cat-file", "-p", found):
        return {"tag": given.name, "note": ""}
    raise NotDone


def target(ctx: Context, given: GitCommit | GitTag) -> str:
    checkout = _checkout(ctx, path := within(ctx, given.file))
    return str(checkout.path if checkout else path)


class _Tracked:
    """One file, as git holds it."""

    def __init__(self, checkout: Checkout, path: Path) -> None:
        self.checkout, self.name = checkout, path.relative_to(checkout.path).as_posix()

    def entry(self, commit: str = "") -> list[str]:
        """Its mode and blob in a commit, or else in the index."""
        command = ("ls-tree", commit) if commit else ("ls-files", "--stage")
        fields = self.checkout.git("--literal-pathspecs", *command, "--", self.name).split()
        return fields and [fields[0], fields[2 if commit else 1]]

    def edited(self, blob: str, given: GitCommit, working: Document) -> str:
        """Through its filter, such as git-crypt's, if it has one. Line ends stay as committed."""
        attribute = self.checkout.git("check-attr", "filter", "--", self.name)
        filtered = not attribute.endswith((": unspecified", ": unset"))
        path = f"--path={self.name}"
        raw = self.checkout.raw("cat-file", *(("--filters", path) if filtered else ("blob",)), blob)
        after = None
        with suppress(DocumentError):
            if (before := Document(self.name, raw)).identity(given.key) == working.identity(
                given.key
            ):
                after = given.made(before)
        if after is None:
            raise Conflict(t("actions.entangled", key=given.key, name=self.name))
        if after.raw == raw:
            return blob
        how = path if filtered else "--no-filters"
        return self.checkout.git("hash-object", "-w", "--stdin", how, input=after.raw)

    def stage(self, mode: str, blob: str, env: dict[str, str] | None = None) -> None:
        entry = os.fsencode(f"{mode} {blob}\t{self.name}\0")
        self.checkout.raw("update-index", "-z", "--index-info", input=entry, env=env)

    def tree(self, base: str, mode: str, blob: str) -> str:
        with self.checkout.spare_index() as index:
            env = {"GIT_INDEX_FILE": str(index)}
            self.checkout.git("read-tree", "--reset", "-i", base, env=env)
            self.stage(mode, blob, env)
            return self.checkout.git("write-tree", env=env)


def _prepare(
    checkout: Checkout, snapshot: Snapshot, message: str, approvers: list[Person]
) -> str | None:
    prepared = commits.prepare_commit(checkout, snapshot, message, approvers)
    if prepared.message:
        prepared = commits.prepare_commit(
            checkout, snapshot, prepared.message, approvers, message_hooked=True
        )
    if prepared.snapshot:
        raise Denied(t("actions.hook_edits"))
    return prepared.commit


def _approvers(ctx: Context) -> list[Person]:
    agreed = [answer for answer in ctx.answers if answer.value is True]
    return [answer.person for answer in agreed if answer.question == agreed[-1].question]


def _mark(ctx: Context, given: GitCommit | GitTag, once: str) -> str:
    """A trailer that leads to the run, and that the check looks for."""
    return f"Nodbot-Run: {ctx.run.id} {digest(once, given.model_dump())[:8]}"


def _checkout(ctx: Context, path: Path) -> Checkout | None:
    top = next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)
    return Checkout(ctx.tools, Repo(top.name, top), ctx.run.id) if top else None


def _is_tag_name(checkout: Checkout, name: str) -> bool:
    plain = name.isprintable() and not name.startswith("-") and len(name) <= 200
    return plain and checkout.ask("check-ref-format", f"refs/tags/{name}") is not None


@contextmanager
def _unchanged(path: Path) -> Iterator[None]:
    with named_failures(path):
        try:
            yield
        except Failure:
            raise
        except (NotDone, ServiceError) as error:
            raise Denied(str(error)) from None


_COMMIT = "Commit the change of one key of a file, and nothing else."
_TAG = "Tag a commit of the checkout that a file is in."
ACTIONS = {
    "git.commit": Action(
        "git.commit",
        _COMMIT,
        GitCommit,
        True,
        commit,
        target,
        check_commit,
        "file.read",
        tidy=tidy_commit,
    ),
    "git.tag": Action("git.tag", _TAG, GitTag, True, tag, target, check_tag),
}
