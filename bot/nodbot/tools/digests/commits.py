"""The commits that reached a checkout's branch.

They are those between two states of the branch, whatever their own dates: a commit that was made
last week and merged or pulled today is today's news.
"""

from datetime import UTC, datetime
from math import ceil
from pathlib import Path

from nodbot.errors import ServiceError
from nodbot.inputs import not_here
from nodbot.textfiles import decode
from nodbot.tools.box import Toolbox
from nodbot.tools.digests.items import Item, Landed, Listing, listing, local
from nodbot.tools.digests.window import Source
from nodbot.tools.git import GitError, commit_id, git


def read_commits(tools: Toolbox, source: Source, end: datetime, zone: str | None) -> Landed:
    path = source.repo.path
    if path is None or not path.is_dir():
        raise ServiceError(not_here(path))
    if not (head := commit_id(path, "HEAD")) or not (last := _before(path, head, end)):
        return Landed(Listing(), source.head)
    if source.head and _contains(path, source.head, last):  # the branch is where it was, or behind
        return Landed(Listing(), source.head)
    known = source.head and _contains(path, last, source.head)
    first = source.head if known else _before(path, last, source.start)
    items = _log(path, [last, f"^{first}"] if first else [last])
    days = [local(min(max(item.at, source.start), end), zone).date() for item in items]
    return Landed(listing(tools.masker, items, days), last)


def _before(path: Path, head: str, time: datetime) -> str:
    """Where the branch stood. Git counts whole seconds, and includes the one that it is given."""
    limit = f"--min-age={ceil(time.timestamp()) - 1}"
    return git(path, "rev-list", "-1", "--first-parent", limit, head, "--").decode().strip()


def _contains(path: Path, head: str, commit: str) -> bool:
    try:
        git(path, "merge-base", "--is-ancestor", commit, head)
    except GitError:  # or one of them has been pruned
        return False
    return True


def _log(path: Path, revisions: list[str]) -> list[Item]:
    options = ["-z", "--no-merges", "--no-show-signature", "--encoding=UTF-8", "--date-order"]
    printed = git(path, "log", *options, "--format=%H%n%ct%n%aN%n%s", *revisions, "--")
    records = (decode(record).split("\n", 3) for record in printed.split(b"\0") if record)
    return [
        Item(id[:8], title, author, datetime.fromtimestamp(int(time or 0), UTC))
        for id, time, author, title in records
    ]
