"""GitLab's webhook deliveries."""

import base64
import hmac
import re
from collections.abc import Mapping

from nodbot.i18n import t
from nodbot.tools.forges.api import Api, Json
from nodbot.tools.forges.base import Event, Unverified
from nodbot.tools.forges.gitlab.lists import is_draft
from nodbot.tools.forges.hooks import read_event, same

_DRAFT = re.compile(r"\s*(?:draft:|\[draft\]|\(draft\))", re.I)


def event(api: Api, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
    given = {header.lower(): value for header, value in headers.items()}
    if not (same(given.get("x-gitlab-token", ""), secret) or _signed(given, body, secret)):
        raise Unverified(t("gitlab.unverified", name=api.name))
    if given.get("x-gitlab-event", "System Hook") not in ("Merge Request Hook", "System Hook"):
        return None
    return read_event(body, given.get("idempotency-key") or given.get("webhook-id"), _pick)


def _signed(headers: Mapping[str, str], body: bytes, secret: str) -> bool:
    """https://www.standardwebhooks.com. Its age is not checked: no head is reviewed twice."""
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        start = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode()
    except (KeyError, ValueError):
        return False
    expected = "v1," + base64.b64encode(hmac.digest(key, start + body, "sha256")).decode()
    signatures = headers.get("webhook-signature", "").split()
    return bool(key) and any(same(signature, expected) for signature in signatures)


def _pick(found: Json) -> tuple[Json, Json, Json, Json] | None:
    # Of a system hook's other events, most have only the second key.
    if (found.get("object_kind") or found.get("event_name")) not in ("merge_request", None):
        return None
    mr = found["object_attributes"]
    # An update that does not say what changed may be a push.
    news = mr.get("oldrev") or "changes" not in found or _became_ready(mr, found["changes"] or {})
    action = mr.get("action", "update")  # the button that tests a webhook may send none
    if not (action in ("open", "reopen") or (action == "update" and news)):
        return None
    if mr.get("state", "opened") != "opened" or (commit := mr.get("last_commit", {})) is None:
        return None
    project = found.get("project") or {}
    id = project.get("id") or mr.get("target_project_id")
    return project.get("path_with_namespace"), id, mr["iid"], commit.get("id")


def _became_ready(mr: Json, changes: Json) -> bool:
    """Older versions report only the change of title."""
    draft, title = ((changes.get(key) or {}).get("previous") for key in ("draft", "title"))
    return not is_draft(mr) and bool(draft or _DRAFT.match(title or ""))
