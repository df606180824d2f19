"""A project's merge requests and failing pipelines, in few requests."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

from nodbot.tools.forges.api import Api, Json, moment
from nodbot.tools.forges.base import Failure, Listed
from nodbot.tools.forges.gitlab.api import GitLabApi, project_path

RECENT = 500  # pipelines that are listed; a merge request with none among them is asked for its own
_LAG = timedelta(hours=1)  # the time of a merge is recorded a little after its last update
_MERGED_RESULT = re.compile(r"refs/merge-requests/(\d+)/(?:merge|train)")


def open_requests(api: GitLabApi, project: str) -> list[Listed]:
    # Oldest first, so that neither a push nor a new merge request shifts a page.
    return sorted(_listed(api, project, state="opened", sort="asc"), key=lambda mr: mr.number)


def merged(api: GitLabApi, project: str, start: datetime, end: datetime) -> list[Listed]:
    # This list only grows while it is read, so a shifted page repeats an item and loses none.
    since = (start - _LAG).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    found = _listed(api, project, state="merged", sort="desc", updated_after=since)
    within = [mr for mr in found if mr.merged and start <= mr.merged < end]
    return sorted(within, key=lambda mr: (mr.merged, mr.number))


def is_draft(found: Json) -> bool:
    return bool(found.get("draft") or found.get("work_in_progress"))


def author(found: Json) -> str:
    return str((found.get("author") or {}).get("username") or "")


def failing(api: GitLabApi, project: str, requests: Sequence[Listed]) -> list[Failure]:
    details, project = api.project(project), project_path(project)
    if details.get("builds_access_level") == "disabled":  # the list would be forbidden
        return []
    latest: list[tuple[str, int | None, Json]] = []
    if branch := details.get("default_branch", "main"):
        # Newer versions also give the pipelines of merge requests from that branch.
        own = (p for p in _pipelines(api, project, ref=branch) if p.get("ref", branch) == branch)
        latest += [(branch, None, next((p for p in own if p["status"] != "skipped"), None))]
    latest += [(mr.source, mr.number, found) for mr, found in _of_heads(api, project, requests)]
    return [
        Failure(branch, number, found.get("web_url") or "", moment(found.get("updated_at")))
        for branch, number, found in latest
        if found and found["status"] == "failed"
    ]


def _listed(api: GitLabApi, project: str, state: str, **query: str) -> list[Listed]:
    query |= {"order_by": "created_at", "state": state}
    with api.within(project) as path:
        found = {mr["iid"]: mr for mr in api.pages(f"{path}/merge_requests", per_page=100, **query)}
    return [_item(mr) for mr in found.values() if mr.get("state", state) == state]


def _item(found: Json) -> Listed:
    # Old versions have no such key. Newer ones have null for what those merged.
    merged = found.get("merged_at", found.get("state") == "merged" and found.get("updated_at"))
    return Listed(
        number=found["iid"],
        head=found.get("sha") or "",
        title=found.get("title") or "",
        author=author(found),
        url=found.get("web_url") or "",
        draft=is_draft(found),
        labels=tuple(found.get("labels") or ()),
        source=found.get("source_branch", ""),
        target=found.get("target_branch", ""),
        created=moment(found.get("created_at") or found.get("updated_at")),
        updated=moment(found.get("updated_at") or found.get("created_at")),
        merged=moment(merged) if merged else None,
    )


def _pipelines(api: Api, project: str, **query: str) -> Iterator[Json]:
    """Newest first."""
    return islice(api.pages(f"{project}/pipelines", per_page=100, **query), RECENT)


def _of_heads(api: Api, project: str, requests: Sequence[Listed]) -> list[tuple[Listed, Json]]:
    if not requests:
        return []
    found: dict[int, Json] = {}
    count = 0
    for pipeline in _pipelines(api, project):
        count += 1
        found = {mr.number: pipeline for mr in requests if _tests(pipeline, mr)} | found
        if len(found) == len(requests):
            break
    for mr in requests:
        if mr.number not in found and count == RECENT:
            own = api.get(f"{project}/merge_requests/{mr.number}").get("head_pipeline")
            found[mr.number] = own if own and _tests(own, mr) else None
    return [(mr, found.get(mr.number)) for mr in requests]


def _tests(pipeline: Json, mr: Listed) -> bool:
    """A pipeline for the merged result runs on a commit of its own, so its ref must do."""
    ref = pipeline.get("ref", mr.source)
    if pipeline.get("sha", mr.head) == mr.head:
        return ref in (mr.source, f"refs/merge-requests/{mr.number}/head")
    result = _MERGED_RESULT.fullmatch(ref or "")
    return bool(result and int(result[1]) == mr.number)
