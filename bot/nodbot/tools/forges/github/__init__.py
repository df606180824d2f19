"""GitHub: github.com, GHE.com and Enterprise Server.

A `MergeRequest` names its repository by path, as the documented API does. After a rename GitHub
redirects that path.
"""

import re
from contextlib import suppress

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.tools.forges import links
from nodbot.tools.forges.api import Forbidden, Json, Unsettled, steadily, understood
from nodbot.tools.forges.base import MergeRequest, Proposal, State
from nodbot.tools.forges.github import comments, events, files, lists, merging
from nodbot.tools.forges.github.api import GitHubApi, repo_path

_PAGE = re.compile(r"/([\w.-]+/[\w.-]+)/pull/(\d{1,10})(?![\w-]).*", re.I | re.A | re.S)


class GitHub(GitHubApi):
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
        user = self.me
        with suppress(Forbidden):  # to an App
            headers = self.read("user", {}, headers={"Cache-Control": "no-cache"}).headers
            scopes = set(headers.get("x-oauth-scopes", "").replace(",", " ").split())
            if scopes and not scopes & {"repo", "public_repo"}:  # only a classic token has any
                raise ServiceError(t("github.scope", name=self.name))
            if version := headers.get("x-github-enterprise-version"):
                return t("github.ok_server", version=version.rpartition("@")[2], user=user)
        return t("github.ok", user=user)

    @understood
    def check_project(self, project: str) -> str:
        path = str(self.repository(project)["full_name"])
        self.get(f"{repo_path(project)}/pulls", per_page=1)
        if path.casefold() == project.casefold():
            return path
        return t("github.moved", project=project, path=path)

    def locate(self, url: str) -> tuple[str, int] | None:
        return links.locate(url, self.url, _PAGE, www=True)

    @understood
    def head(self, mr: MergeRequest) -> str:
        return str(self.pull(mr.project, mr.number)["head"]["sha"])

    @understood
    def fetch(self, project: str, number: int) -> Proposal:
        return steadily(lambda: self._fetch(project, number))

    def _fetch(self, project: str, number: int) -> Proposal:
        pull = self.pull(project, number)
        reader = files.Files(self, project, pull)
        (changed, complete), base = reader.read(), reader.base
        if _ends(self.pull(project, number)) != _ends(pull):
            raise Unsettled(t("forge.keeps_moving", name=f"#{number}"))
        head, target, start = _ends(pull)
        state: State = "closed" if pull.get("state") == "closed" else "open"
        url = pull.get("html_url") or f"{self.url}/{project}/pull/{number}"
        return Proposal(
            MergeRequest(self.name, project, number, head, url, base, start, target),
            pull.get("title") or "",
            pull.get("body") or "",
            changed,
            complete,
            lists.author(pull),
            "merged" if pull.get("merged") else state,
        )


def _ends(pull: Json) -> tuple[str, str, str]:
    base = pull.get("base") or {}
    return pull["head"]["sha"], base.get("ref", ""), base.get("sha", "")
