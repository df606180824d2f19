"""The git side of `commit`: commit exactly the tree that was shown.

    take_snapshot    the changes as a tree, built on a copy of the index
    prepare_commit   hooks and signing, giving a commit object that no branch has yet
    move_branch      the one moment of committing: a compare-and-swap
    run_post_commit, push_commit
    release          remove what the run kept in the repository

Only `move_branch` and `push_commit` are effects. The rest is safe to repeat after a kill.
"""

from nodbot.tools.commits.checkout import Checkout, release
from nodbot.tools.commits.committing import (
    Prepared,
    find_commit,
    move_branch,
    prepare_commit,
    run_post_commit,
)
from nodbot.tools.commits.pushing import Destination, find_destination, find_push, push_commit
from nodbot.tools.commits.snapshots import Snapshot, take_snapshot

__all__ = [
    "Checkout",
    "Destination",
    "Prepared",
    "Snapshot",
    "find_commit",
    "find_destination",
    "find_push",
    "move_branch",
    "prepare_commit",
    "push_commit",
    "release",
    "run_post_commit",
    "take_snapshot",
]
