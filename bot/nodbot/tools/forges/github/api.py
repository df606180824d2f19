"""GitHub's REST and GraphQL APIs: their addresses, their limits, and what their refusals mean."""

import json
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.nesting import from_json
from nodbot.network import Network, retry_after, shown
from nodbot.settings.repos import ForgeSettings
from nodbot.tools.forges.api import Api, Declined, Forbidden, Json, Limited, Missing, Reply
from nodbot.tools.forges.base import Busy, MergeRequest, Rejected
from nodbot.tools.forges.github.cache import Cache

NO_REF = "No commit found"  # in a 404
_HOSTED = re.compile(r"(?:api\.|www\.)?(github\.com|[\w-]+\.ghe\.com)")
_LOOPBACK = re.compile(r"localhost|127(?:\.\d+){3}|::1")
_SLOW_DOWN = re.compile(rb'rate limit|abuse detection|"abuse"|submitted too quickly', re.I)

# These outlive a step, which a client does not.
REPLIES = Cache(16 * 2**20)
FOUND_ROOTS: dict[str, str] = {}
_last_writes: dict[str, float] = {}
_lock = threading.Lock()


def addresses(url: str) -> tuple[str, list[str]]:
    """The front page, and where its API may be."""
    parts = urlsplit(url := shown(url))
    if hosted := _HOSTED.fullmatch(parts.hostname or ""):
        return f"https://{hosted[1]}", [f"https://api.{hosted[1]}/"]
    front = url.removesuffix("/api/v3")
    either = _is_local(url) and not parts.path  # as a stand-in for api.github.com would be
    return front, [f"{front}/api/v3/", *[f"{front}/"] * either]


class GitHubApi(Api):
    sign = "#"

    def __init__(self, name: str, settings: ForgeSettings, network: Network) -> None:
        url, self._roots = addresses(settings.url)
        self._token = settings.token.get_secret_value()
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
            "User-Agent": "nodbot",
        }
        if len(self._roots) > 1 and url in FOUND_ROOTS:
            self._roots = [FOUND_ROOTS[url]]
        self.pause = 0.0 if _is_local(url) else 1.0  # between writes, as GitHub asks
        super().__init__(name, url, self._roots[0], headers, network)

    def limit(self, reply: Reply) -> bool | float:
        """A secondary limit may also be a 422, on a comment that came too soon."""
        if reply.status not in (403, 422, 429):
            return False
        if (wait := retry_after(reply.headers)) is not None:
            return wait
        reset = reply.headers.get("x-ratelimit-reset", "")
        spent = reply.headers.get("x-ratelimit-remaining") == "0" and reply.status != 422
        if spent and reset.isdecimal():
            return max(0.0, float(reset) - time.time())
        return 60.0 if spent or reply.status == 429 or _SLOW_DOWN.search(reply.body) else False

    def explain(self, reply: Reply) -> str | None:
        names = {"name": self.name, "url": self.shown, "said": said(reply)}
        if reply.status == 401:
            return t("github.bad_token", **names)
        if reply.status == 403:
            needs = reply.headers.get("x-accepted-github-permissions", "")
            if needs and "not accessible" in reply.said:
                return t("github.permission", needs=needs[:200], **names)
            return t("github.forbidden", **names)
        if reply.status == 404:
            return t("github.not_found", **names)
        return t("forge.refused", status=reply.status, **names)

    @cached_property
    def me(self) -> str:
        """The token's login. That of an App or of Actions can be learnt only from GraphQL."""
        try:
            return str(self.get("user")["login"])
        except Forbidden as refusal:
            if found := self.graphql("query { viewer { login } }"):
                return str(found["viewer"]["login"])
            raise Rejected(t("github.nobody", name=self.name, said=refusal.reply.said)) from None

    def is_me(self, user: Json) -> bool:
        """`user` is null if the account was deleted."""
        return bool(user) and str(user["login"]).casefold() == self.me.casefold()

    def repository(self, project: str) -> Json:
        try:
            return self.get(repo_path(project))
        except Missing as error:
            with suppress(Missing):  # a gateway may let only some paths through
                self.get(f"{repo_path(project)}/pulls", per_page=1)
                return {"full_name": project}
            why = t("github.no_project", url=self.shown, project=project, name=self.name)
            raise Missing(why, error.reply) from None

    def pull(self, project: str, number: int) -> Json:
        try:
            return self.get(f"{repo_path(project)}/pulls/{number}")
        except Missing as error:
            why = t("github.no_pull", project=self.repository(project)["full_name"], number=number)
            raise Missing(why, error.reply) from None

    def write(self, method: str, path: str, content: Json) -> Json:
        self._wait_for_turn()
        return super().write(method, path, content)

    def graphql(self, query: str, **variables: Json) -> Json:
        """None if this token or this server cannot answer it in full. It must be safe to repeat."""
        if query.startswith("mutation"):
            self._wait_for_turn()
        try:
            found = super().write("POST", "graphql", {"query": query, "variables": variables})
        except (Declined, json.JSONDecodeError):
            return None
        except Rejected:
            raise
        except ServiceError as error:
            raise Busy(str(error)) from None
        errors = found.get("errors") or ()  # they come with HTTP 200
        if any(str(error.get("type")).startswith("RATE_LIMIT") for error in errors):
            raise Limited(t("forge.limited", url=self.shown, count=1), 60)
        return None if errors else found.get("data")

    def _wait_for_turn(self) -> None:
        with _lock:
            now = time.monotonic()
            turn = max(now, _last_writes.get(self.url, -self.pause) + self.pause)
            _last_writes[self.url] = turn
        if turn > now:
            time.sleep(turn - now)

    def _send(self, method: str, path: str, most: int, **options: Any) -> Reply:
        if method != "GET":
            reply = self._at_root(method, path, most, options)
            # A repository that was renamed redirects to its id, having done nothing.
            place = self._location(reply)
            if reply.status in (301, 307, 308) and place.startswith(self._root):
                return self._at_root(method, place.removeprefix(self._root), most, options)
            return reply
        if options["headers"]:  # a file's bytes
            return self._at_root(method, path, most, options)

        def ask(headers: Mapping[str, str]) -> Reply:
            return self._at_root(method, path, most, options | {"headers": headers})

        return REPLIES.ask((self.url, self._token, path), options["params"], ask)

    def _at_root(self, method: str, path: str, most: int, options: dict[str, Any]) -> Reply:
        """Where the API may be in two places, the first that knows a path is kept."""
        for root in self._roots:
            base = root.removesuffix("v3/") if path == "graphql" else root
            reply = super()._send(method, base + path, most, **options)
            if reply.status != 404 or NO_REF in reply.said:
                self._root = root
                if reply.status < 300 and len(self._roots) > 1:
                    self._roots, FOUND_ROOTS[self.url] = [root], root
                break
        return reply


def said(reply: Reply) -> str:
    """With the details of a 422, which are strings in some replies and objects in others."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        details = [
            e if isinstance(e, str) else e.get("message") or f"{e['field']} {e['code']}"
            for e in from_json(reply.body)["errors"]
        ]
        return " ".join(f"{reply.said}: {'; '.join(details)}".split())[:300].rstrip(".: ")
    return reply.said.rstrip(".")


def repo_path(project: str) -> str:
    if not re.fullmatch(r"[\w-][\w.-]*/(?!\.\.?$)[\w.-]+", project, re.A):
        raise Rejected(t("github.bad_project", project=project[:200]))
    return f"repos/{project}"


def pull_path(mr: MergeRequest) -> str:
    return f"{repo_path(mr.project)}/pulls/{mr.number}"


def _is_local(url: str) -> bool:
    return bool(_LOOPBACK.fullmatch(urlsplit(url).hostname or ""))
