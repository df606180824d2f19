"""`http.read`, `http.write` and `http.send`: JSON calls that stay under a service's address."""

import json
import re
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from nodbot.context import Context
from nodbot.errors import ServiceError
from nodbot.i18n import sentences, suggestion, t
from nodbot.network import Network, retry_after, shown
from nodbot.settings import Settings
from nodbot.settings.contracts import ServiceSettings
from nodbot.textfiles import decode
from nodbot.tools.contracts.actions.base import (
    Action,
    HttpKey,
    HttpSend,
    HttpWrite,
    Resource,
    digest,
)
from nodbot.tools.contracts.actions.failures import (
    Conflict,
    Denied,
    Invalid,
    Unanswered,
    Unreachable,
    named_failures,
)
from nodbot.tools.documents import Document, same
from nodbot.tools.documents.nodes import LARGEST

PATIENCE = 60.0  # seconds for a whole reply
# Some servers decode a path before they resolve it, or drop what follows a semicolon.
_CLIMBS = re.compile(r"(?:^|[/\\]|%2f|%5c)(?:\.|%2e){1,2}\s*(?:$|[/\\;]|%2f|%5c)", re.IGNORECASE)


class Reply(NamedTuple):
    status: int
    condition: dict[str, str]  # the header that holds a write to this version
    body: bytes
    wait: float


def read(ctx: Context, given: HttpKey, once: str) -> dict[str, Any]:
    with named_failures(_where(ctx, given)):
        return given.read(_fetch(ctx, given)[0])


def load(ctx: Context, given: HttpKey) -> Document:
    with named_failures(_where(ctx, given)):
        return _fetch(ctx, given)[0]


def write(ctx: Context, given: HttpWrite, once: str) -> dict[str, Any]:
    """The key is compared, not the ETag of the preview: other keys may change meanwhile."""
    where, refused = _where(ctx, given), None
    for _ in range(3):
        with named_failures(where):
            before, condition = _fetch(ctx, given)
            after = given.apply(before, where)
        if after is before:
            return given.new._asdict()
        if condition == refused:
            raise Denied(t("actions.own_etag", name=where))
        if given.method == "PUT":
            body, kind = after.raw, "application/json"
        else:
            body, kind = _json(_patch(before.data, after.data)), "application/merge-patch+json"
        reply = _request(ctx, given, given.method, body, {"Content-Type": kind, **condition}, once)
        if reply.status != 412:
            _judge(ctx, given, given.method, reply)
            return given.new._asdict()
        refused = condition
    raise Conflict(t("actions.restless", name=where))


def send(ctx: Context, given: HttpSend, once: str) -> dict[str, Any]:
    body = b"" if given.body is None else _json(given.body)
    headers = {"Content-Type": "application/json"} if body else {}
    reply = _request(ctx, given, given.method, body, headers, once)
    _judge(ctx, given, given.method, reply)
    try:
        with named_failures():
            answer = Document("reply.json", reply.body).data
    except Invalid:  # it has happened, whatever the reply is
        answer = _said(ctx, reply) or None
    return {"status": reply.status, "body": ctx.tools.masker.shown(answer)}


def check_send(ctx: Context, given: HttpSend, once: str) -> dict[str, Any]:
    """A service that honours the key answers a repeat with its first reply."""
    if not _service(ctx.tools.settings, given.service).idempotent:
        raise Unanswered(t("actions.not_idempotent", name=given.service))
    return send(ctx, given, once)


def target(ctx: Context, given: Resource) -> str:
    return shown(_service(ctx.tools.settings, given.service).url)


def vet(settings: Settings, fixed: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Or a slip in a `sync` step would show only after the change."""
    for name, check in (("service", partial(_service, settings)), ("path", _escaped)):
        try:
            if isinstance(fixed.get(name), str):
                check(fixed[name])
        except Denied as error:
            yield name, str(error)
    if isinstance(fixed.get("path"), str) and "?" in fixed["path"]:
        yield "path", t("actions.path_query")


def reach(network: Network, name: str, service: ServiceSettings) -> str:
    """For `doctor`. The address itself is seldom a resource, so only a 401 counts against it."""
    import httpx

    url, headers = service.url, _credentials(service)
    try:
        with network.client(url) as client, client.stream("GET", url, headers=headers) as reply:
            if reply.status_code == httpx.codes.UNAUTHORIZED:
                raise ServiceError(t("doctor.service_refuses", url=shown(url), name=name))
    except httpx.HTTPError as error:
        raise ServiceError(network.explain(error, url, f"[services.{name}] url")) from None
    return t("doctor.service_answers", url=shown(url))


def _credentials(service: ServiceSettings) -> dict[str, str]:
    headers = {name: value.get_secret_value() for name, value in service.headers.items()}
    if service.token and "authorization" not in map(str.lower, headers):
        headers["Authorization"] = f"Bearer {service.token.get_secret_value()}"
    return headers


def _service(settings: Settings, name: str) -> ServiceSettings:
    if name not in settings.services:
        raise Denied(t("actions.no_service", name=name, hint=suggestion(name, settings.services)))
    return settings.services[name]


def _escaped(path: str | list[str]) -> str:
    parts, end = path, ""
    if isinstance(path, str):
        rest = path.removeprefix("/")
        parts, end = rest.removesuffix("/").split("/") if rest else [], "/" * rest.endswith("/")
    if any(not part or not part.isprintable() or _CLIMBS.search(part) for part in parts):
        raise Denied(t("actions.bad_path", path=repr(path)[:200]))
    return "".join(f"/{quote(part, safe=':')}" for part in parts) + end


def _address(ctx: Context, given: Resource) -> str:
    query = f"?{urlencode(given.query, errors='replace')}" if given.query else ""
    return _service(ctx.tools.settings, given.service).url + _escaped(given.path) + query


def _where(ctx: Context, given: Resource) -> str:
    return shown(_address(ctx, given))


def _fetch(ctx: Context, given: Resource) -> tuple[Document, dict[str, str]]:
    reply = _request(ctx, given, "GET", b"", {"Cache-Control": "no-cache"})
    _judge(ctx, given, "GET", reply)
    return Document("reply.json", reply.body), reply.condition


def _request(
    ctx: Context, given: Resource, method: str, body: bytes, own: dict[str, str], once: str = ""
) -> Reply:
    import httpx

    service, url, network = (
        _service(ctx.tools.settings, given.service),
        _address(ctx, given),
        ctx.tools.network,
    )
    # Compression weakens an ETag, and would hide a reply's size.
    headers = httpx.Headers({"Accept": "application/json", "Accept-Encoding": "identity"})
    headers.update(_credentials(service))
    if once:  # a service refuses a key that comes again with another request
        headers["Idempotency-Key"] = digest(once, method, url, body, own)
    headers.update({name: value.encode("latin-1") for name, value in own.items()})  # type: ignore[arg-type]
    with named_failures():
        client = network.watching(f"services.{given.service}").client(service.url)
    try:
        with client, client.stream(method, url, content=body, headers=headers) as response:
            response.headers.encoding = "latin-1"
            condition, wait = _condition(response.headers), retry_after(response.headers) or 0
            return Reply(response.status_code, condition, _body(response), wait)
    except httpx.InvalidURL:
        raise Invalid(t("actions.bad_path", path=repr(given.path)[:200])) from None
    except httpx.HTTPError as error:
        unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)
        why = network.explain(error, service.url, f"[services.{given.service}] url")
        raise (Unreachable if unsent or method == "GET" else Unanswered)(why) from None


def _condition(headers: Any) -> dict[str, str]:
    for name, condition in (("ETag", "If-Match"), ("Last-Modified", "If-Unmodified-Since")):
        if headers.get(name):
            return {condition: headers[name]}
    return {}


def _body(response: Any) -> bytes:
    import httpx

    body, deadline = bytearray(), time.monotonic() + PATIENCE
    for chunk in response.iter_bytes():
        body += chunk[: LARGEST + 1]
        if len(body) > LARGEST:
            break
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("")
    return bytes(body)


def _judge(ctx: Context, given: Resource, method: str, reply: Reply) -> None:
    status = reply.status
    if 200 <= status < 300:
        return
    told = [t("actions.answered", method=method, name=_where(ctx, given), status=status)]
    if status < 400:
        told.append(t("actions.redirect", name=given.service))
    elif status in (401, 403):
        told.append(t("actions.credentials", name=given.service))
    message = sentences([*told, _said(ctx, reply)]).strip()
    if method != "GET" and (status >= 500 or status in (302, 303)):  # either can follow the work
        raise Unanswered(message, reply.wait)
    if status >= 500 or status in (408, 425, 429):
        raise Unreachable(message, reply.wait)
    if status in (409, 412):
        raise Conflict(message)
    raise (Denied if status < 400 or status in (401, 403, 407) else Invalid)(message)


def _said(ctx: Context, reply: Reply) -> str:
    return " ".join(ctx.tools.masker.text(decode(reply.body[:20_000])).split())[:300]


def _json(value: Any) -> bytes:
    return json.dumps(value).encode()


def _patch(old: Any, new: Any) -> Any:
    """RFC 7396, in which null removes a key."""
    if new is None:
        raise Invalid(t("actions.patch_null"))
    if not isinstance(new, dict):
        return new
    old = old if isinstance(old, dict) else {}
    changed = (key for key in new if key not in old or not same(old[key], new[key]))
    removed = {key: None for key in old if key not in new}
    return removed | {key: _patch(old.get(key), new[key]) for key in changed}


_READ = "Read one key of a JSON resource of a configured service. With no key, all of it."
_WRITE = "Set or remove one key of a JSON resource, if it still has the old value."
_SEND = "Send a JSON request to a configured service."
ACTIONS = {
    "http.read": Action("http.read", _READ, HttpKey, False, read, target, load=load, vet=vet),
    "http.write": Action("http.write", _WRITE, HttpWrite, True, write, target, reader="http.read"),
    "http.send": Action("http.send", _SEND, HttpSend, True, send, target, check_send, vet=vet),
}
