"""GitHub: github.com, GHE.com and Enterprise Server.

A `MergeRequest` names its repository by path, as the documented API does. After a rename GitHub
redirects that path.
"""

import hmac
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from urllib.parse import parse_qs

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.network import Network, retrying
from nodbot.settings.repos import ForgeSettings
from nodbot.tools.forges import hooks, links
from nodbot.tools.forges.api import Forbidden, Json, Missing, understood
from nodbot.tools.forges.base import (
    Anchor,
    Comment,
    Event,
    Failure,
    Listed,
    MergeRequest,
    Note,
    Proposal,
    State,
    Unverified,
)
from nodbot.tools.forges.github import comments, lists, merging
from nodbot.tools.forges.github.api import GitHubApi, repo_path
from nodbot.tools.forges.github.files import Files, read_file

_PAGE = re.compile(r"/([\w.-]+/[\w.-]+)/pull/(\d{1,10})(?![\w-]).*", re.I | re.A | re.S)
_NEW_HEAD = ("opened", "reopened", "synchronize", "ready_for_review")


class _Unsettled(ServiceError):
    """A push came while the files were being read."""


class GitHub:
    sign, longest = "#", comments.LONGEST

    def __init__(self, name: str, settings: ForgeSettings, network: Network) -> None:
        self._name, self._api = name, GitHubApi(name, settings, network)

    def close(self) -> None:
        self._api.close()

    @understood
    def check(self) -> str:
        user = self._api.me
        with suppress(Forbidden):  # to an App
            headers = self._api.read("user", {}, headers={"Cache-Control": "no-cache"}).headers
            scopes = set(headers.get("x-oauth-scopes", "").replace(",", " ").split())
            if scopes and not scopes & {"repo", "public_repo"}:  # only a classic token has any
                raise ServiceError(t("github.scope", name=self._name))
            if version := headers.get("x-github-enterprise-version"):
                return t("github.ok_server", version=version.rpartition("@")[2], user=user)
        return t("github.ok", user=user)

    @understood
    def check_project(self, project: str) -> str:
        path = str(self._api.repository(project)["full_name"])
        self._api.get(f"{repo_path(project)}/pulls", per_page=1)
        if path.casefold() == project.casefold():
            return path
        return t("github.moved", project=project, path=path)

    def locate(self, url: str) -> tuple[str, int] | None:
        return links.locate(url, self._api.url, _PAGE, www=True)

    def event(self, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
        headers = {name.lower(): value for name, value in headers.items()}
        signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
        if not (secret and hooks.same(headers.get("x-hub-signature-256", ""), signature)):
            raise Unverified(t("github.unverified", name=self._name))
        if headers.get("x-github-event") != "pull_request":  # such as the first `ping`
            return None
        if body.startswith(b"payload="):  # a form, which is what a new webhook sends by default
            body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
        return hooks.read_event(body, headers.get("x-github-delivery"), _new_head)

    @understood
    def open_requests(self, project: str) -> list[Listed]:
        with self._naming(project):
            return lists.open_requests(self._api, project)

    @understood
    def merged(self, project: str, start: datetime, end: datetime) -> list[Listed]:
        with self._naming(project):
            return lists.merged(self._api, project, start, end)

    @understood
    def failing(self, project: str, requests: Sequence[Listed]) -> list[Failure]:
        return lists.Checks(self._api, project).failing(requests)

    @understood
    def fetch(self, project: str, number: int) -> Proposal:
        for attempt in retrying(lambda error: isinstance(error, _Unsettled), attempts=8):
            with attempt:
                proposal = self._fetch(project, number)
        return proposal

    def _fetch(self, project: str, number: int) -> Proposal:
        pull = self._api.pull(project, number)
        reader = Files(self._api, project, pull)
        (files, complete), base = reader.read(), reader.base
        if _ends(self._api.pull(project, number)) != _ends(pull):
            raise _Unsettled(t("github.keeps_moving", number=number))
        head, target, start = _ends(pull)
        state: State = "closed" if pull.get("state") == "closed" else "open"
        url = pull.get("html_url") or f"{self._api.url}/{project}/pull/{number}"
        return Proposal(
            MergeRequest(self._name, project, number, head, url, base, start, target),
            pull.get("title") or "",
            pull.get("body") or "",
            files,
            complete,
            lists.author(pull),
            target,
            "merged" if pull.get("merged") else state,
            bool(pull.get("draft")),
        )

    @understood
    def file(self, project: str, path: str, ref: str) -> bytes | None:
        return read_file(self._api, project, path, ref)

    @understood
    def head(self, mr: MergeRequest) -> str:
        return str(self._api.pull(mr.project, mr.number)["head"]["sha"])

    @understood
    def own_notes(self, mr: MergeRequest) -> list[Note]:
        return comments.own_notes(self._api, mr)

    @understood
    def write_note(self, mr: MergeRequest, body: str, replacing: Note | None) -> Note:
        return comments.write_note(self._api, mr, body, replacing)

    @understood
    def own_comments(self, mr: MergeRequest) -> list[Comment]:
        return comments.own_comments(self._api, mr)

    @understood
    def comment(
        self, mr: MergeRequest, anchor: Anchor, body: str, suggestion: str | None = None
    ) -> Comment:
        return comments.comment(self._api, mr, anchor, body, suggestion)

    @understood
    def edit_comment(self, mr: MergeRequest, comment: Comment, body: str) -> Comment:
        return comments.edit_comment(self._api, mr, comment, body)

    @understood
    def resolve(self, mr: MergeRequest, comment: Comment) -> bool:
        return comments.resolve(self._api, mr, comment)

    @understood
    def approve(self, mr: MergeRequest) -> None:
        merging.approve(self._api, mr)

    @understood
    def approved(self, mr: MergeRequest) -> bool:
        return merging.approved(self._api, mr)

    @understood
    def merge(self, mr: MergeRequest) -> None:
        merging.merge(self._api, mr)

    @understood
    def is_merged(self, mr: MergeRequest) -> bool:
        return merging.is_merged(self._api, mr)

    @contextmanager
    def _naming(self, project: str) -> Iterator[None]:
        """Says which repository a 404 is about, if it is about the repository."""
        try:
            yield
        except Missing:
            self._api.repository(project)
            raise


def _ends(pull: Json) -> tuple[str, str, str]:
    base = pull.get("base") or {}
    return pull["head"]["sha"], base.get("ref", ""), base.get("sha", "")


def _new_head(event: Json) -> tuple[Json, Json, Json, Json] | None:
    pull = event.get("pull_request") or {}
    if event["action"] not in _NEW_HEAD or pull.get("state") == "closed":
        return None
    number, head = pull.get("number", event.get("number")), pull.get("head") or {}
    return event["repository"]["full_name"], None, number, head.get("sha")
