"""What a forge knows: merges, open merge requests and failing pipelines. Each is one step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from nodbot.errors import ServiceError
from nodbot.inputs import Repo
from nodbot.tools.box import Toolbox
from nodbot.tools.digests.items import Item, Landed, Listing, listing, local
from nodbot.tools.digests.window import Source
from nodbot.tools.forges.base import Busy, Forge, Listed, Rejected


@dataclass(frozen=True)
class Open:
    """Oldest first."""

    ready: Listing
    drafts: Listing


def read_merged(tools: Toolbox, source: Source, end: datetime, zone: str | None) -> Landed:
    with _asking(tools, source.repo) as (forge, project):
        merged = forge.merged(project, source.start, end)
        items = [_item(source.repo, forge, mr, mr.merged or end) for mr in reversed(merged)]
    return Landed(listing(tools.masker, items, [local(item.at, zone).date() for item in items]))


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
    except Rejected:
        raise
    except ServiceError as error:
        raise Busy(str(error)) from None
