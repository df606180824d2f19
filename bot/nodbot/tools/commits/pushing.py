"""Pushes one commit, never by force."""

import fnmatch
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
    """Where `git push` would send the branch. Raises `NotDone` rather than guess."""
    own, remotes = f"branch.{snapshot.branch}", checkout.git("remote").split()
    upstream, merge = checkout.setting(f"{own}.remote"), checkout.setting(f"{own}.merge")
    chosen = checkout.setting(f"{own}.pushRemote") or checkout.setting("remote.pushDefault")
    chosen = chosen or (None if upstream == "." else upstream)  # "." is this repository
    remote = chosen or (remotes[0] if len(remotes) == 1 else "origin")
    if remote not in remotes:
        if chosen:  # such as the address of a fork
            raise NotDone(t("commit.unnamed_remote", branch=snapshot.branch))
        raise NotDone(t("commit.no_remote", branch=snapshot.branch))
    branch = _branch_there(checkout, snapshot, remote, merge if remote == upstream else None)
    earlier = _unpushed(checkout, snapshot, remote, branch)
    addresses = _addresses(checkout, remote)
    return Destination(remote, addresses, branch, not merge, len(earlier), earlier[:MOST_LISTED])


def _branch_there(checkout: Checkout, snapshot: Snapshot, remote: str, merge: str | None) -> str:
    """After `git switch -c fix origin/main` the upstream is main, which nobody means to push to."""
    branch, names = snapshot.branch, ("HEAD", snapshot.branch, snapshot.ref)
    for rule in (checkout.ask("config", "--get-all", f"remote.{remote}.push") or "").split():
        source, _, goal = rule.removeprefix("+").partition(":")
        if goal not in ("", source, *names) and fnmatch.filter(names, source):  # as for Gerrit
            raise NotDone(t("commit.redirected", remote=remote, branch=branch, ref=goal))
    mode = checkout.setting("push.default")
    if merge is None or merge in names or mode in ("current", "matching"):
        return branch
    theirs = merge.removeprefix("refs/heads/")
    if mode in ("upstream", "tracking") and not theirs.startswith("refs/"):  # not a pull request
        return theirs
    raise NotDone(t("commit.other_upstream", branch=branch, upstream=f"{remote}/{theirs}"))


def _unpushed(checkout: Checkout, snapshot: Snapshot, remote: str, branch: str) -> list[str]:
    if snapshot.parent is None:
        return []
    there = _tracked(checkout, remote, branch) or f"--remotes={remote}"
    lines = checkout.raw("rev-list", "--oneline", snapshot.parent, "--not", there, "--")
    return [decode(line) for line in lines.split(b"\n") if line]


def _tracked(checkout: Checkout, remote: str, branch: str) -> str | None:
    """None for a new branch, and for one that a single-branch clone does not fetch."""
    return checkout.resolve(f"refs/remotes/{remote}/{branch}")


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
        if not checkout.contains(f"refs/heads/{branch}", commit):  # perhaps to take out a secret
            with suppress(GitError, NotDone):
                return find_push(checkout, branch, commit, to)
            raise NotDone(t("commit.abandoned", commit=commit[:10], branch=branch))
        if any(_lacks_more(checkout, url, commit, to) for url in _urls(checkout, to.remote)):
            raise NotDone(t("commit.rewound", commit=commit[:10], to=to))
        options = ("--no-follow-tags", f"--recurse-submodules={_submodules(checkout)}")
        checkout.raw("push", *options, "--", to.remote, f"{commit}:{to.ref}")
    except GitError as error:
        with suppress(GitError, NotDone):  # the answer was lost, or someone has pushed it since
            return find_push(checkout, branch, commit, to)
        raise NotDone(t("commit.push_failed", commit=commit[:10], to=to, said=error.said)) from None
    return _set_upstream(checkout, branch, to)


def _lacks_more(checkout: Checkout, url: str, commit: str, to: Destination) -> bool:
    """What a force push has taken off the branch, even a plain push would put back."""
    tip = _tip(checkout, url, to.ref)
    if not (tip and checkout.contains(commit, tip)):
        return False
    public = [] if _tracked(checkout, to.remote, to.branch) else [f"--remotes={to.remote}"]
    lacked = checkout.git("rev-list", "--count", commit, "--not", tip, *public, "--")
    return int(lacked) > to.unpushed + 1


def _submodules(checkout: Checkout) -> str:
    """Their commits were not shown. Where git would push them, they must be there already."""
    mode = checkout.setting("push.recurseSubmodules")
    recurses = mode not in ("no", "false") if mode else checkout.enabled("submodule.recurse")
    return "check" if recurses else "no"


def find_push(checkout: Checkout, branch: str, commit: str, to: Destination) -> None:
    if not all(_has(checkout, url, to.ref, commit) for url in _urls(checkout, to.remote)):
        raise NotDone
    _set_upstream(checkout, branch, to)


def _tip(checkout: Checkout, url: str, ref: str) -> str | None:
    lines = checkout.git("ls-remote", "--", url, ref).split("\n")
    return next((line.partition("\t")[0] for line in lines if line.endswith(f"\t{ref}")), None)


def _has(checkout: Checkout, url: str, ref: str, commit: str) -> bool:
    tip = _tip(checkout, url, ref)
    if tip and not checkout.resolve(f"{tip}^{{commit}}"):
        # This brings objects only, and moves no ref.
        quiet = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
        checkout.raw("fetch", *quiet, "--", url, ref)
    return tip is not None and checkout.contains(tip, commit)


def _set_upstream(checkout: Checkout, branch: str, to: Destination) -> None:
    if to.becomes_upstream and not checkout.setting(f"branch.{branch}.merge"):
        checkout.git("config", f"branch.{branch}.remote", to.remote)
        checkout.git("config", f"branch.{branch}.merge", to.ref)
