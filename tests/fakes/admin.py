"""An admin API of JSON resources, with ETags (RFC 9110), merge patches and idempotency keys.

with Admin({"users/mei": {"permissions": ["read"]}}) as admin:
    settings = {"services": {"admin": admin.settings}}
    admin.fail("dropped")           # the next write is applied, and gets no reply
    admin.resources, admin.applied  # what it holds, and each (method, path) that took effect
"""

import copy
import hashlib
import json
import threading
from urllib.parse import unquote

from tests.fakes.http import Response, Server

TOKEN = "admin-token-5Xq81LmZ"
WRITES = ("PUT", "PATCH", "POST", "DELETE")


def merge(target, patch):
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge(merged.get(key), value)
    return merged


def problem(status, detail):
    return Response(status, {"detail": detail})


class Admin(Server):
    """A POST to any path is an action, kept in `posted`."""

    def __init__(self, resources=None, *, etags=True):
        super().__init__()
        self.resources = copy.deepcopy(resources or {})
        self.etags = etags
        self.applied, self.posted = [], []
        self.settings = {"url": f"{self.url}/api", "token": TOKEN, "idempotent": True}
        self._faults, self._replies, self._lock = [], {}, threading.Lock()

    def fail(self, fault, *, times=1, on=WRITES):
        """`fault` is a status, a `Response`, "lost" (no reply, not applied), "dropped" (applied,
        no reply), "ignored" (200, not applied), or a function to call before the request is served.
        """
        self._faults += [(fault, [on] if isinstance(on, str) else on)] * times

    def etag(self, path):
        return f'"{hashlib.sha256(json.dumps(self.resources[path]).encode()).hexdigest()[:12]}"'

    def respond(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return problem(401, "bad token")
        if not request.path.startswith("/api/"):
            return problem(404, "not the API")
        with self._lock:
            at = next((n for n, (_, on) in enumerate(self._faults) if request.method in on), None)
            fault = None if at is None else self._faults.pop(at)[0]
            if isinstance(fault, Response):
                return fault
            if isinstance(fault, int):
                return problem(fault, "a fault was injected")
            if fault in ("lost", "ignored"):
                return Response(0) if fault == "lost" else Response(200, {})
            if callable(fault):
                fault()
            response = self._once(request)
            return Response(0) if fault == "dropped" else response

    def _once(self, request):
        key = request.headers.get("Idempotency-Key")
        if not key or request.method == "GET":
            return self._answer(request)
        asked = (request.method, request.path, request.body)
        if key not in self._replies:
            self._replies[key] = asked, self._answer(request)
        first, reply = self._replies[key]
        return reply if first == asked else problem(422, "the key was used for another request")

    def _answer(self, request):
        method, path = request.method, unquote(request.path.removeprefix("/api/"))
        if method == "POST":
            self.applied.append((method, path))
            self.posted.append((path, request.json() if request.body else None))
            return Response(201, {"id": len(self.posted)})
        if path not in self.resources:
            return problem(404, "no such resource")
        if method != "GET":
            if refusal := self._refusal(request, path):
                return refusal
            self.applied.append((method, path))
            if method == "DELETE":
                del self.resources[path]
                return Response(204, b"")
            body = request.json()
            self.resources[path] = body if method == "PUT" else merge(self.resources[path], body)
        headers = {"ETag": self.etag(path)} if self.etags else {}
        return Response(200, copy.deepcopy(self.resources[path]), headers)

    def _refusal(self, request, path):
        kinds = {"PUT": "application/json", "PATCH": "application/merge-patch+json"}
        if request.method in kinds and request.headers["Content-Type"] != kinds[request.method]:
            return problem(415, f"send {kinds[request.method]}")
        given = request.headers.get("If-Match")
        if self.etags and given is None and request.method != "DELETE":
            return problem(428, "send If-Match")
        if given is not None and given != self.etag(path):
            return problem(412, "it has changed")
        return None
