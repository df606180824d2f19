"""GitLab, from version 15.0 on."""

import re
from contextlib import suppress

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.tools.forges import links
from nodbot.tools.forges.api import Forbidden, Missing, Unsettled, steadily, understood
from nodbot.tools.forges.base import MergeRequest, Proposal, State
from nodbot.tools.forges.gitlab import comments, events, files, lists, merging
from nodbot.tools.forges.gitlab.api import GitLabApi, mr_path, project_path

_STATES: dict[str, State] = {"merged": "merged", "closed": "closed"}
_PAGE = re.compile(r"/([\w./-]+?)(?:/-)?/merge_requests/(\d{1,10})(?![\w-]).*", re.I | re.A | re.S)


class GitLab(GitLabApi):
    longest = comments.LONGEST

    event = events.event
    file = understood(files.read_file)
    open_requests = understood(lists.open_requests)
    merged = understood(lists.merged)
    failing = understood(lists.failing)
    own_notes = understood(comments.own_notes)
    write_note = understood(comments.write_note)
    own_comments = understood(comments.own_comments)
    comment = understood(comments.comment)
    edit_comment = understood(comments.edit_comment)
    resolve = understood(comments.resolve)
    approve = understood(merging.approve)
    approved = understood(merging.approved)
    merge = understood(merging.merge)
    is_merged = understood(merging.is_merged)

    @understood
    def check(self) -> str:
        user, version = self.get("user")["username"], ""
        with suppress(Missing, Forbidden):
            version = " " + self.get("version")["version"]
        with suppress(Missing):  # before 15.5 a token cannot be asked for its scopes
            if "api" not in self.get("personal_access_tokens/self")["scopes"]:
                raise ServiceError(t("gitlab.scope", name=self.name))
        return t("gitlab.ok", version=version, user=user)

    @understood
    def check_project(self, project: str) -> str:
        path = str(self.project(project)["path_with_namespace"])
        self.get(f"{project_path(project)}/merge_requests", per_page=1)
        if project.isdigit() or path.casefold() == project.casefold():
            return path
        return t("gitlab.moved", project=project, path=path)

    def locate(self, url: str) -> tuple[str, int] | None:
        return links.locate(url, self.url, _PAGE)

    @understood
    def head(self, mr: MergeRequest) -> str:
        return str(self.merge_request(mr.project, mr.number)["sha"] or "")

    @understood
    def fetch(self, project: str, number: int) -> Proposal:
        return steadily(lambda: self._fetch(project, number))

    def _fetch(self, project: str, number: int) -> Proposal:
        found = self.merge_request(project, number)
        url = found.get("web_url") or f"{self.url}/{project}/-/merge_requests/{number}"
        project = str(found.get("project_id") or self.project(project).get("id", project))
        refs = found.get("diff_refs") or {}
        ends = (
            refs.get("base_sha") or "",
            refs.get("start_sha") or "",
            found.get("target_branch", ""),
        )
        mr = MergeRequest(self.name, project, number, found["sha"] or "", url, *ends)
        # While the diff is being made these keys are null. A server that lacks them cannot say.
        stale = "diff_refs" in found and refs.get("head_sha") != mr.head
        if not stale and found.get("changes_count", True):
            changed, complete = files.read_files(self, project_path(mr.project), found)
        elif self._has_no_commits(mr):
            changed, complete = [], True
        else:
            raise Unsettled(t("gitlab.not_ready", number=number))
        now = self.merge_request(mr.project, number)
        if (now["sha"], now.get("diff_refs") or {}) != (found["sha"], refs):
            raise Unsettled(t("forge.keeps_moving", name=f"!{number}"))
        return Proposal(
            mr,
            found.get("title") or "",
            found.get("description") or "",
            changed,
            complete,
            author=lists.author(now),
            state=_STATES.get(now.get("state"), "open"),
        )

    def _has_no_commits(self, mr: MergeRequest) -> bool:
        """Such a merge request has no count of changes, just like one that is not ready."""
        with suppress(Missing):
            newest = self.get(f"{mr_path(mr)}/versions", per_page=1)[:1]
            return any(
                (v["head_commit_sha"] or "") == mr.head
                and (v.get("state") == "empty" or v.get("base_commit_sha") == mr.head)
                for v in newest
            )
        return False
