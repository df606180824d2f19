"""GitLab, from version 15.0 on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.network import Network, retrying
from nodbot.settings.repos import ForgeSettings
from nodbot.tools.forges import links
from nodbot.tools.forges.api import Forbidden, Json, Missing, understood
from nodbot.tools.forges.base import (
    Anchor,
    Busy,
    Comment,
    Event,
    Failure,
    Listed,
    MergeRequest,
    Note,
    Proposal,
    State,
)
from nodbot.tools.forges.gitlab import events, lists, merging, notes
from nodbot.tools.forges.gitlab.api import GitLabApi, mr_path, project_path
from nodbot.tools.forges.gitlab.files import raw_file, read_files

_STATES: dict[str, State] = {"merged": "merged", "closed": "closed"}
_PAGE = re.compile(r"/([\w./-]+?)(?:/-)?/merge_requests/(\d{1,10})(?![\w-]).*", re.I | re.A | re.S)


class _Unsettled(Busy):
    """The diff is not ready, or a push came while it was being read."""


class GitLab:
    sign, longest = "!", notes.LONGEST

    def __init__(self, name: str, settings: ForgeSettings, network: Network) -> None:
        self._name, self._api = name, GitLabApi(name, settings, network)

    def close(self) -> None:
        self._api.close()

    @understood
    def check(self) -> str:
        user, version = self._api.get("user")["username"], ""
        with suppress(Missing, Forbidden):
            version = " " + self._api.get("version")["version"]
        with suppress(Missing):  # before 15.5 a token cannot be asked for its scopes
            if "api" not in self._api.get("personal_access_tokens/self")["scopes"]:
                raise ServiceError(t("gitlab.scope", name=self._name))
        return t("gitlab.ok", version=version, user=user)

    @understood
    def check_project(self, project: str) -> str:
        path = str(self._project(project)["path_with_namespace"])
        self._api.get(f"{project_path(project)}/merge_requests", per_page=1)
        if project.isdigit() or path.casefold() == project.casefold():
            return path
        return t("gitlab.moved", project=project, path=path)

    def locate(self, url: str) -> tuple[str, int] | None:
        return links.locate(url, self._api.url, _PAGE)

    def event(self, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
        return events.event(self._name, headers, body, secret)

    @understood
    def open_requests(self, project: str) -> list[Listed]:
        with self._in(project) as path:
            return lists.open_requests(self._api, path)

    @understood
    def merged(self, project: str, start: datetime, end: datetime) -> list[Listed]:
        with self._in(project) as path:
            return lists.merged(self._api, path, start, end)

    @understood
    def failing(self, project: str, requests: Sequence[Listed]) -> list[Failure]:
        return lists.failing(self._api, project_path(project), self._project(project), requests)

    @understood
    def fetch(self, project: str, number: int) -> Proposal:
        for attempt in retrying(lambda error: isinstance(error, _Unsettled), attempts=8):
            with attempt:
                proposal = self._fetch(project, number)
        return proposal

    def _fetch(self, project: str, number: int) -> Proposal:
        found = self._merge_request(project, number)
        url = found.get("web_url") or f"{self._api.url}/{project}/-/merge_requests/{number}"
        project = str(found.get("project_id") or self._project(project).get("id", project))
        refs = found.get("diff_refs") or {}
        ends = (
            refs.get("base_sha") or "",
            refs.get("start_sha") or "",
            found.get("target_branch", ""),
        )
        mr = MergeRequest(self._name, project, number, found["sha"] or "", url, *ends)
        # While the diff is being made these keys are null. A server that lacks them cannot say.
        stale = "diff_refs" in found and refs.get("head_sha") != mr.head
        if not stale and found.get("changes_count", True):
            files, complete = read_files(self._api, project_path(mr.project), found)
        elif self._has_no_commits(mr):
            files, complete = [], True
        else:
            raise _Unsettled(t("gitlab.not_ready", number=number))
        now = self._merge_request(mr.project, number)
        if (now["sha"], now.get("diff_refs") or {}) != (found["sha"], refs):
            raise _Unsettled(t("gitlab.keeps_moving", number=number))
        return Proposal(
            mr,
            found.get("title") or "",
            found.get("description") or "",
            files,
            complete,
            author=lists.author(now),
            target=mr.target,
            state=_STATES.get(now.get("state"), "open"),
            draft=lists.is_draft(now),
        )

    def _has_no_commits(self, mr: MergeRequest) -> bool:
        """Such a merge request has no count of changes, just like one that is not ready."""
        with suppress(Missing):
            newest = self._api.get(f"{mr_path(mr)}/versions", per_page=1)[:1]
            return any(
                (v["head_commit_sha"] or "") == mr.head
                and (v.get("state") == "empty" or v.get("base_commit_sha") == mr.head)
                for v in newest
            )
        return False

    def file(self, project: str, path: str, ref: str) -> bytes | None:
        try:
            return raw_file(self._api, project_path(project), path, ref)
        except Missing as error:
            said = error.reply.said.casefold()
            if "commit not found" in said:
                raise Missing(t("gitlab.no_ref", project=project, ref=ref), error.reply) from None
            if "file not found" not in said:
                self._project(project)
                if "/" in path and b'"message"' not in error.reply.body:  # a proxy decoded it
                    raise
            return None

    @understood
    def head(self, mr: MergeRequest) -> str:
        return str(self._merge_request(mr.project, mr.number)["sha"] or "")

    @understood
    def own_notes(self, mr: MergeRequest) -> list[Note]:
        return notes.own_notes(self._api, mr)

    @understood
    def write_note(self, mr: MergeRequest, body: str, replacing: Note | None) -> Note:
        return notes.write_note(self._api, mr, body, replacing.id if replacing else None)

    @understood
    def own_comments(self, mr: MergeRequest) -> list[Comment]:
        return notes.own_comments(self._api, mr)

    @understood
    def comment(
        self, mr: MergeRequest, anchor: Anchor, body: str, suggestion: str | None = None
    ) -> Comment:
        return notes.comment(self._api, mr, anchor, body, suggestion)

    @understood
    def edit_comment(self, mr: MergeRequest, comment: Comment, body: str) -> Comment:
        return replace(comment, body=notes.write_note(self._api, mr, body, comment.id).body)

    @understood
    def resolve(self, mr: MergeRequest, comment: Comment) -> bool:
        with suppress(Forbidden):  # it takes a Developer
            self._api.write(
                "PUT", f"{mr_path(mr)}/discussions/{comment.thread}", {"resolved": True}
            )
            return True
        return False

    @understood
    def approve(self, mr: MergeRequest) -> None:
        merging.approve(self._api, mr, partial(self.approved, mr))

    @understood
    def approved(self, mr: MergeRequest) -> bool:
        approvals = self._api.get(f"{mr_path(mr)}/approvals").get("approved_by") or ()
        return any(self._api.is_me(one["user"]) for one in approvals) and self.head(mr) == mr.head

    @understood
    def merge(self, mr: MergeRequest) -> None:
        merging.merge(self._api, mr)

    @understood
    def is_merged(self, mr: MergeRequest) -> bool:
        found = self._merge_request(mr.project, mr.number)
        return bool(found["sha"] == mr.head) and merging.is_merged(found)

    def _merge_request(self, project: str, number: int) -> Json:
        try:
            return self._api.get(f"{project_path(project)}/merge_requests/{number}")
        except Missing as error:
            path = self._project(project)["path_with_namespace"]
            raise Missing(t("gitlab.no_mr", project=path, number=number), error.reply) from None

    def _project(self, project: str) -> Json:
        with self._in(project) as path:
            with suppress(Missing):
                return self._api.get(path)
            self._api.get(f"{path}/merge_requests", per_page=1)  # a gateway may let only it through
        return {"path_with_namespace": project}

    @contextmanager
    def _in(self, project: str) -> Iterator[str]:
        """The project's path in the API, for requests whose 404 can only mean the project."""
        try:
            yield project_path(project)
        except Missing as error:
            why = t("gitlab.no_project", url=self._api.shown, project=project, name=self._name)
            raise Missing(why, error.reply) from None
