"""Pushes one commit, never by force."""

import re
from contextlib import suppress
from dataclasses import dataclass

from nodbot.errors import NotDone
from nodbot.i18n import t
from nodbot.textfiles import decode
from nodbot.tools.commits.checkout import Checkout
from nodbot.tools.commits.snapshots import Snapshot
from nodbot.tools.git import GitError

MOST_LISTED = 5


@dataclass(frozen=True)
class Destination:
    remote: str
    addresses: list[str]  # without logins and passwords
    branch: str
    becomes_upstream: bool
    unpushed: int  # earlier commits that the remote lacked at the last fetch
    newest_unpushed: list[str]

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    def __str__(self) -> str:
        return f"{self.remote}/{self.branch}"


def find_destination(checkout: Checkout, snapshot: Snapshot) -> Destination:
    """The branch's upstream; or its namesake on the push remote, on origin or on the only one."""
    own, remotes = f"branch.{snapshot.branch}", checkout.git("remote").split()
    upstream, merge = checkout.setting(f"{own}.remote"), checkout.setting(f"{own}.merge")
    choices = [
        checkout.setting(f"{own}.pushRemote") or checkout.setting("remote.pushDefault"),
        upstream,
        remotes[0] if len(remotes) == 1 else "origin",
    ]
    remote = next((choice for choice in choices if choice in remotes), None)
    if remote is None:
        raise NotDone(t("commit.no_remote", branch=snapshot.branch))
    branch = merge.removeprefix("refs/heads/") if merge and remote == upstream else snapshot.branch
    earlier = _unpushed(checkout, snapshot, remote, branch)
    addresses = _addresses(checkout, remote)
    return Destination(remote, addresses, branch, not merge, len(earlier), earlier[:MOST_LISTED])


def _unpushed(checkout: Checkout, snapshot: Snapshot, remote: str, branch: str) -> list[str]:
    if snapshot.parent is None:
        return []
    there = checkout.resolve(f"refs/remotes/{remote}/{branch}") or f"--remotes={remote}"
    lines = checkout.raw("rev-list", "--oneline", snapshot.parent, "--not", there, "--")
    return [decode(line) for line in lines.split(b"\n") if line]


def _urls(checkout: Checkout, remote: str) -> list[str]:
    return checkout.git("remote", "get-url", "--push", "--all", "--", remote).split("\n")


def _addresses(checkout: Checkout, remote: str) -> list[str]:
    bare = (re.sub(r"://[^/]*@", "://", url) for url in _urls(checkout, remote))
    return [checkout.tools.masker.text(url) for url in bare]


def push_commit(checkout: Checkout, branch: str, commit: str, to: Destination) -> None:
    """The commit is named by its id, so whatever has followed it on the branch stays here."""
    try:
        if _addresses(checkout, to.remote) != to.addresses:
            raise NotDone(t("commit.remote_changed", commit=commit[:10], remote=to.remote))
        checkout.raw("push", "--no-follow-tags", "--", to.remote, f"{commit}:{to.ref}")
    except GitError as error:
        with suppress(GitError, NotDone):  # the answer was lost, or someone has pushed it since
            return find_push(checkout, branch, commit, to)
        raise NotDone(t("commit.push_failed", commit=commit[:10], to=to, said=error.said)) from None
    return _set_upstream(checkout, branch, to)


def find_push(checkout: Checkout, branch: str, commit: str, to: Destination) -> None:
    if not all(_has(checkout, url, to.ref, commit) for url in _urls(checkout, to.remote)):
        raise NotDone
    _set_upstream(checkout, branch, to)


def _has(checkout: Checkout, url: str, ref: str, commit: str) -> bool:
    lines = checkout.git("ls-remote", "--", url, ref).split("\n")
    tip = next((line.partition("\t")[0] for line in lines if line.endswith(f"\t{ref}")), None)
    if tip and not checkout.resolve(f"{tip}^{{commit}}"):
        # This brings objects only, and moves no ref.
        quiet = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
        checkout.raw("fetch", *quiet, "--", url, ref)
    return tip is not None and checkout.contains(tip, commit)


def _set_upstream(checkout: Checkout, branch: str, to: Destination) -> None:
    if to.becomes_upstream and not checkout.setting(f"branch.{branch}.merge"):
        checkout.git("config", f"branch.{branch}.remote", to.remote)
        checkout.git("config", f"branch.{branch}.merge", to.ref)
