"""What a forge knows: merges, open merge requests and failing pipelines. Each is one step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodbot.errors import ServiceError
from nodbot.inputs import Repo
from nodbot.tools.box import Toolbox
from nodbot.tools.digests.items import Item, Landed, Listing, listing, local
from nodbot.tools.digests.window import Source
from nodbot.tools.forges.base import Busy, Forge, Listed, Rejected

SKEW = timedelta(hours=1)  # a forge whose clock is behind dates a merge before the last digest
LONGEST_WAIT = 60  # seconds of a rate limit that may hold up a digest


@dataclass(frozen=True)
class Open:
    """Oldest first."""

    ready: Listing
    drafts: Listing


def read_merged(tools: Toolbox, source: Source, end: datetime, zone: str | None) -> Landed:
    """It looks back past its start. Its `head` names the merges that the next will see again."""
    with _asking(tools, source.repo) as (forge, project):
        seen = [(mr.merged or end, mr) for mr in forge.merged(project, source.start - SKEW, end)]
        kind, *told = source.head.split(" ")
        items = [
            _item(source.repo, forge, mr, at)
            for at, mr in reversed(seen)
            if (str(mr.number) not in told if kind == "merged" else at >= source.start)
        ]
    head = " ".join(["merged", *(str(mr.number) for at, mr in seen if at >= end - SKEW)])
    days = [local(item.at, zone).date() for item in items]
    return Landed(listing(tools.masker, items, days), head)


def read_open(tools: Toolbox, repo: Repo) -> Open:
    with _asking(tools, repo) as (forge, project):
        found = sorted(forge.open_requests(project), key=lambda mr: mr.created)
        ready = [_item(repo, forge, mr, mr.created) for mr in found if not mr.draft]
        drafts = [_item(repo, forge, mr, mr.created) for mr in found if mr.draft]
    return Open(listing(tools.masker, ready), listing(tools.masker, drafts))


def read_pipelines(tools: Toolbox, repo: Repo) -> Listing:
    """The default branch's has no title. Drafts are left out: they are expected to fail."""
    with _asking(tools, repo) as (forge, project):
        ready = {mr.number: mr for mr in forge.open_requests(project) if not mr.draft}
        items = [
            _item(repo, forge, ready[failure.number], failure.at, failure.url)
            if failure.number
            else Item(f"{repo.name} {failure.branch}", "", "", failure.at, failure.url)
            for failure in forge.failing(project, list(ready.values()))
        ]
    return listing(tools.masker, items)


def _item(repo: Repo, forge: Forge, mr: Listed, at: datetime, url: str = "") -> Item:
    return Item(f"{repo.name}{forge.sign}{mr.number}", mr.title, mr.author, at, url or mr.url)


@contextmanager
def _asking(tools: Toolbox, repo: Repo) -> Iterator[tuple[Forge, str]]:
    """Whatever may pass is `Busy`: these are only reads, so they have surely changed nothing."""
    assert repo.forge and repo.project
    try:
        with tools.forge(repo.forge) as forge:
            yield forge, repo.project
    except Busy as error:
        raise error if (error.wait or 0) <= LONGEST_WAIT else Rejected(str(error)) from None
    except Rejected:
        raise
    except ServiceError as error:
        raise Busy(str(error)) from None
