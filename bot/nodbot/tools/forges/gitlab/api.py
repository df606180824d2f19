"""GitLab's REST API: its addresses, and what its refusals mean."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from urllib.parse import quote

from nodbot.i18n import t
from nodbot.network import Network, retry_after
from nodbot.settings.repos import ForgeSettings
from nodbot.tools.forges.api import Api, Json, Missing, Reply
from nodbot.tools.forges.base import MergeRequest


class GitLabApi(Api):
    sign = "!"

    def __init__(self, name: str, settings: ForgeSettings, network: Network) -> None:
        url = settings.url.removesuffix("/api/v4")
        headers = {"PRIVATE-TOKEN": settings.token.get_secret_value()}
        super().__init__(name, url, f"{url}/api/v4/", headers, network)

    @cached_property
    def _me(self) -> Json:
        return self.get("user")

    def is_me(self, user: Json) -> bool:
        """Whether it is the token's user. `user` is null if the account was deleted."""
        key = "id" if user and "id" in user and "id" in self._me else "username"
        return bool(user) and user.get(key) == self._me[key]

    def limit(self, reply: Reply) -> bool | float:
        if reply.status != 429:
            return False
        if (wait := retry_after(reply.headers)) is not None:
            return wait
        reset = reply.headers.get("ratelimit-reset", "")
        return max(0.0, float(reset) - time.time()) if reset.isdecimal() else True

    def explain(self, reply: Reply) -> str | None:
        names = {"name": self.name, "url": self.shown, "said": reply.said}
        if reply.status == 401:
            return t("gitlab.bad_token", **names)
        if lacks_scope(reply):
            return t("gitlab.scope", **names)
        if reply.status == 403:
            return t("gitlab.forbidden", **names)
        return t("gitlab.not_found", **names) if reply.status == 404 else None

    def merge_request(self, project: str, number: int) -> Json:
        try:
            return self.get(f"{project_path(project)}/merge_requests/{number}")
        except Missing as error:
            path = self.project(project)["path_with_namespace"]
            raise Missing(t("gitlab.no_mr", project=path, number=number), error.reply) from None

    def project(self, project: str) -> Json:
        with self.within(project) as path:
            with suppress(Missing):
                return self.get(path)
            self.get(f"{path}/merge_requests", per_page=1)  # a gateway may let only it through
        return {"path_with_namespace": project}

    @contextmanager
    def within(self, project: str) -> Iterator[str]:
        """The project's path in the API, for requests whose 404 can only mean the project."""
        try:
            yield project_path(project)
        except Missing as error:
            why = t("gitlab.no_project", url=self.shown, project=project, name=self.name)
            raise Missing(why, error.reply) from None


def lacks_scope(reply: Reply) -> bool:
    return reply.status == 403 and b"insufficient_scope" in reply.body


def project_path(project: str) -> str:
    return f"projects/{quote(project, safe='')}"


def mr_path(mr: MergeRequest) -> str:
    return f"{project_path(mr.project)}/merge_requests/{mr.number}"
