"""A repository's pull requests, and where its CI has failed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import NamedTuple
from urllib.parse import quote

from nodbot.tools.forges.api import Declined, Forbidden, Json, Missing, moment
from nodbot.tools.forges.base import Busy, Failure, Listed
from nodbot.tools.forges.github.api import GitHubApi, repo_path

_FAILED = ("failure", "error", "timed_out", "startup_failure")
_ROLLUPS = """query($owner: String!, $name: String!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequests(states: OPEN, first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { commits(last: 1) { nodes { commit { oid statusCheckRollup { state } } } } }
    }
  }
}"""


class _Result(NamedTuple):
    """Of a check run, a run of Actions or a commit status. Times are as GitHub writes them."""

    id: int
    name: object
    outcome: str | None
    url: str | None
    started: str
    ended: str


def open_requests(api: GitHubApi, project: str) -> list[Listed]:
    # Oldest first: a new pull request shifts no page, and a push changes only one page's ETag.
    pulls = _pulls(api, project, state="open", sort="created", direction="asc")
    found = {pull["number"]: _listed(pull) for pull in pulls if pull.get("state") != "closed"}
    return [found[number] for number in sorted(found)]


def merged(api: GitHubApi, project: str, start: datetime, end: datetime) -> list[Listed]:
    def recent() -> Iterator[Listed]:
        pulls = map(_listed, _pulls(api, project, state="closed", sort="updated", direction="desc"))
        for count, pull in enumerate(pulls, 1):
            if pull.updated >= start:
                yield pull
            elif count % 100 == 0:  # a page that has come is read to its end, whatever its order
                return

    found = {pull.number: pull for pull in recent()}
    if len(found) >= 100:  # one that was touched meanwhile has jumped to the first page
        found |= {pull.number: pull for pull in islice(recent(), 100)}
    within = [(p.merged, p.number) for p in found.values() if p.merged and start <= p.merged < end]
    return [found[number] for _, number in sorted(within)]


def failing(api: GitHubApi, project: str, requests: Sequence[Listed]) -> list[Failure]:
    return _Checks(api, project).failing(requests)


def author(pull: Json) -> str:
    return str((pull.get("user") or {}).get("login", "ghost"))  # as GitHub shows a deleted user


def _pulls(api: GitHubApi, project: str, **query: str) -> Iterator[Json]:
    try:
        yield from api.pages(f"{repo_path(project)}/pulls", per_page=100, **query)
    except Missing:
        api.repository(project)  # names the repository, if the 404 is about that
        raise


def _listed(pull: Json) -> Listed:
    head, merged = pull.get("head") or {}, pull.get("merged_at")
    return Listed(
        pull["number"],
        head.get("sha") or "",
        pull.get("title") or "",
        author(pull),
        pull.get("html_url") or "",
        bool(pull.get("draft")),
        tuple(label["name"] for label in pull.get("labels") or ()),
        head.get("ref", ""),
        (pull.get("base") or {}).get("ref", ""),
        moment(pull.get("created_at") or pull.get("updated_at")),
        moment(pull.get("updated_at") or merged or pull.get("created_at")),
        moment(merged) if merged else None,
    )


class _Checks:
    """GraphQL says which heads are red, a hundred at a time. Only those are looked at closely."""

    def __init__(self, api: GitHubApi, project: str) -> None:
        self._api, self._project, self._path = api, project, repo_path(project)
        self._reads_checks = True

    def failing(self, requests: Sequence[Listed]) -> list[Failure]:
        repository = self._api.repository(self._project)
        branch, found = repository.get("default_branch", "main"), []
        if bad := _failure(self._results(branch, branch=branch)):
            url = bad.url or f"{self._api.url}/{self._project}/commits/{quote(branch)}"
            found.append(Failure(branch, None, url, moment(bad.ended)))
        red = self._rollups(repository.get("full_name", self._project)) if requests else {}
        for pull in requests:
            if not (pull.head and red.get(pull.head, True)):
                continue
            results, page = self._results(pull.head, head_sha=pull.head), f"{pull.url}/checks"
            if bad := _failure(results):
                found.append(Failure(pull.source, pull.number, bad.url or page, moment(bad.ended)))
            elif pull.head in red and self._may_be_hidden(results):
                found.append(Failure(pull.source, pull.number, page, pull.updated))
        return found

    def _may_be_hidden(self, results: list[_Result]) -> bool:
        """Unless a cancelled run made a head red, it was a check that this token cannot see."""
        return not (self._reads_checks or any(r.outcome == "cancelled" for r in results))

    def _rollups(self, project: str) -> dict[str, bool]:
        (owner, _, name), red, after = project.partition("/"), {}, None
        with suppress(Busy):
            while found := self._api.graphql(_ROLLUPS, owner=owner, name=name, after=after):
                page = found["repository"]["pullRequests"]
                for node in (node for pull in page["nodes"] for node in pull["commits"]["nodes"]):
                    state = (node["commit"]["statusCheckRollup"] or {}).get("state", "")
                    red[node["commit"]["oid"]] = state.lower() in _FAILED
                if not page["pageInfo"]["hasNextPage"]:
                    break
                after = page["pageInfo"]["endCursor"]
        return red

    def _results(self, ref: str, **runs_of: str) -> list[_Result]:
        return [*self._runs(ref, runs_of), *self._statuses(ref)]

    def _runs(self, ref: str, runs_of: dict[str, str]) -> list[_Result]:
        if self._reads_checks:
            try:
                path = f"{self._path}/commits/{quote(ref)}/check-runs"
                return [*map(_check, self._api.pages(path, inside="check_runs", per_page=100))]
            except Declined as error:  # a fine-grained token can never read them
                self._reads_checks = not isinstance(error, Forbidden)
        with suppress(Missing):  # a server without Actions
            runs = self._api.get(f"{self._path}/actions/runs", per_page=100, **runs_of)
            return [
                _run(run)
                for run in runs["workflow_runs"]
                # A fork's branch may be called what the default branch is.
                if "branch" not in runs_of or not run.get("event", "").startswith("pull_request")
            ]
        return []

    def _statuses(self, ref: str) -> list[_Result]:
        path = f"{self._path}/commits/{quote(ref)}/status"
        try:
            return [*map(_status, self._api.pages(path, inside="statuses", per_page=100))]
        except Declined as error:
            if error.reply.status in (404, 409, 422):  # no such commit, as in an empty repository
                return []
            raise


def _failure(results: list[_Result]) -> _Result | None:
    """The latest one that has not been run again since."""
    failed = (result for result in results if result.outcome in _FAILED)
    standing = [bad for bad in failed if not any(_repeats(other, bad) for other in results)]
    return max(standing, key=lambda bad: bad.ended, default=None)


def _repeats(later: _Result, earlier: _Result) -> bool:
    """Two workflows may each have a job of one name, but those run side by side."""
    return later.name == earlier.name and later.id > earlier.id and later.started >= earlier.ended


def _check(run: Json) -> _Result:
    name = (run.get("app") or {}).get("id"), run.get("name")
    return _result(run, name, "conclusion", "html_url", "started_at", "completed_at")


def _run(run: Json) -> _Result:
    return _result(run, run.get("workflow_id"), "conclusion", "html_url")


def _status(status: Json) -> _Result:
    return _result(status, status.get("context"), "state", "target_url")


def _result(
    found: Json,
    name: object,
    outcome: str,
    url: str,
    start: str = "created_at",
    end: str = "updated_at",
) -> _Result:
    began = found.get(start) or ""
    times = began, found.get(end) or began
    return _Result(found.get("id", 0), name, found.get(outcome), found.get(url), *times)
