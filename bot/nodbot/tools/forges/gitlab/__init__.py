"""GitLab, from version 15.0 on."""

import re
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.network import Network, retrying
from nodbot.settings.repos import ForgeSettings
from nodbot.tools.forges.api import Forbidden, Json, Missing, understood
from nodbot.tools.forges.base import MergeRequest, Note, Proposal
from nodbot.tools.forges.gitlab.api import GitLabApi, mr_path, project_path
from nodbot.tools.forges.gitlab.files import read_files

_PAGE = re.compile(r"/([\w./-]+?)(?:/-)?/merge_requests/(\d{1,10})(?![\w-]).*", re.I | re.A | re.S)


class _Unsettled(ServiceError):
    """The diff is not ready, or a push came while it was being read."""


class GitLab:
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
        given, own = urlsplit(url), urlsplit(self._api.url)
        ports = [None if port in (80, 443) else port for port in (given.port, own.port)]
        root, path = own.path, unquote(given.path)
        if given.hostname != own.hostname or ports[0] != ports[1]:
            return None
        page = path.casefold().startswith(root.casefold()) and _PAGE.fullmatch(path, len(root))
        return (page[1], int(page[2])) if page else None

    @understood
    def fetch(self, project: str, number: int) -> Proposal:
        for attempt in retrying(lambda error: isinstance(error, _Unsettled), attempts=8):
            with attempt:
                proposal = self._fetch(project, number)
        return proposal

    def _fetch(self, project: str, number: int) -> Proposal:
        found = self._merge_request(project, number)
        project = str(found.get("project_id") or self._project(project)["id"])
        mr = MergeRequest(self._name, project, number, found["sha"] or "", found["web_url"])
        refs = found.get("diff_refs") or {}
        if refs.get("head_sha") == mr.head and found.get("changes_count"):
            files, complete = read_files(self._api, project_path(mr.project), found)
        elif self._has_no_commits(mr):
            files, complete = [], True
        else:
            raise _Unsettled(t("gitlab.not_ready", number=number))
        now = self._merge_request(mr.project, number)
        if (now["sha"], now.get("diff_refs") or {}) != (found["sha"], refs):
            raise _Unsettled(t("gitlab.keeps_moving", number=number))
        return Proposal(mr, found["title"], found.get("description") or "", files, complete)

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

    @understood
    def head(self, mr: MergeRequest) -> str:
        return str(self._merge_request(mr.project, mr.number)["sha"] or "")

    @understood
    def own_notes(self, mr: MergeRequest) -> list[Note]:
        me = self._api.get("user")["id"]
        # Oldest first, so that a note which someone adds meanwhile shifts no page.
        notes = self._api.pages(
            f"{mr_path(mr)}/notes", per_page=100, sort="asc", order_by="created_at"
        )
        return [_note(mr, n) for n in notes if n["author"]["id"] == me and not n.get("system")]

    @understood
    def write_note(self, mr: MergeRequest, body: str, replacing: Note | None) -> Note:
        # GitLab deletes each CR, then runs any line that starts with a slash as a quick action.
        body = re.sub(r"^([ \t]*)/", r"\1\\/", body.replace("\r", ""), flags=re.M)
        path = f"{mr_path(mr)}/notes"
        method, path = ("PUT", f"{path}/{replacing.id}") if replacing else ("POST", path)
        return _note(mr, self._api.write(method, path, {"body": body}))

    def _merge_request(self, project: str, number: int) -> Json:
        try:
            return self._api.get(f"{project_path(project)}/merge_requests/{number}")
        except Missing as error:
            path = self._project(project)["path_with_namespace"]
            raise Missing(t("gitlab.no_mr", project=path, number=number), error.reply) from None

    def _project(self, project: str) -> Json:
        try:
            return self._api.get(project_path(project))
        except Missing as error:
            why = t("gitlab.no_project", url=self._api.shown, project=project, name=self._name)
            raise Missing(why, error.reply) from None


def _note(mr: MergeRequest, found: Json) -> Note:
    return Note(str(found["id"]), found["body"], f"{mr.url}#note_{found['id']}")
