"""GitHub's webhook deliveries."""

import hmac
from collections.abc import Mapping
from urllib.parse import parse_qs

from nodbot.i18n import t
from nodbot.tools.forges.api import Api, Json
from nodbot.tools.forges.base import Event, Unverified
from nodbot.tools.forges.hooks import read_event, same

_NEW_HEAD = ("opened", "reopened", "synchronize", "ready_for_review")


def event(api: Api, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
    given = {header.lower(): value for header, value in headers.items()}
    signature = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    if not (secret and same(given.get("x-hub-signature-256", ""), signature)):
        raise Unverified(t("github.unverified", name=api.name))
    if given.get("x-github-event") != "pull_request":  # such as the first `ping`
        return None
    if body.startswith(b"payload="):  # a form, which is what a new webhook sends by default
        body = parse_qs(body.decode(errors="replace")).get("payload", [""])[0].encode()
    return read_event(body, given.get("x-github-delivery"), _pick)


def _pick(found: Json) -> tuple[Json, Json, Json, Json] | None:
    pull = found.get("pull_request") or {}
    if found["action"] not in _NEW_HEAD or pull.get("state") == "closed":
        return None
    number, head = pull.get("number", found.get("number")), pull.get("head") or {}
    return found["repository"]["full_name"], None, number, head.get("sha")
