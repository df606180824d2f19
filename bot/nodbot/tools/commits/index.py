"""Brings the real index up to a new commit, keeping whatever was staged since the snapshot."""

import time
from collections.abc import Iterator
from contextlib import suppress

from nodbot.errors import NotDone
from nodbot.i18n import t
from nodbot.tools.commits.checkout import Checkout
from nodbot.tools.commits.snapshots import Snapshot
from nodbot.tools.git import GitError

PATIENCE = 2.0  # seconds; an editor's git holds the lock for a moment now and then


def stage(checkout: Checkout, snapshot: Snapshot) -> None:
    """Safe to repeat. The working tree is never touched."""
    lock, deadline = checkout.own("index.lock"), time.monotonic() + PATIENCE
    while True:
        try:
            if not lock.exists():
                return _stage(checkout, snapshot)
        except GitError as error:
            if "index.lock" not in error.said or time.monotonic() > deadline:
                raise
        if time.monotonic() > deadline:
            raise NotDone(t("commit.locked", lock=lock))
        time.sleep(0.05)


def _stage(checkout: Checkout, snapshot: Snapshot) -> None:
    wanted = _differences(checkout, snapshot.tree)
    if not wanted:
        return
    # A path that was only unstaged since holds nothing of the person's, and is brought up too.
    later = _differences(checkout, snapshot.index).keys() & _differences(checkout, snapshot.base)
    above = {folder for path in later for folder in _upwards(path)}
    entries = [
        b"%s\t%s\0" % (entry, path)
        for path, entry in wanted.items()
        if path not in above and later.isdisjoint(_upwards(path))  # a file would replace a folder
    ]
    checkout.raw("update-index", "-z", "--index-info", input=b"".join(entries))
    with suppress(GitError):  # only saves the next `git status` from reading those files again
        checkout.raw("update-index", "-q", "--refresh")


def _differences(checkout: Checkout, tree: str) -> dict[bytes, bytes]:
    """The tree's mode and id, or zeros, for each path where the index has something else."""
    options = ("--no-renames", "--ita-invisible-in-index", "--ignore-submodules=none")
    listed = checkout.raw("diff-index", "--cached", "--raw", "-z", *options, tree, "--")
    fields = listed.split(b"\0")
    return {
        path: b" ".join(record.removeprefix(b":").split()[0:3:2])
        for record, path in zip(fields[:-1:2], fields[1::2], strict=True)
    }


def _upwards(path: bytes) -> Iterator[bytes]:
    while path:
        yield path
        path = path.rpartition(b"/")[0]
