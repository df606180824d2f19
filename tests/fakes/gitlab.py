"""A strict GitLab on loopback, as version 15.0 or as the newest. `forge.py` says how to drive it.

with FakeGitLab() as gitlab:
    checkout.commit("base", {"app.py": "a = 1\\n"})
    mr = gitlab.open_mr(checkout, {"app.py": "a = 2\\n"})      # web/shop!123
    site.settings(gitlab.toml)
    gitlab.after("POST", "/notes", bot.kill)                  # made, and not yet answered
    assert [note.body for note in mr.notes] == [...]
"""

import base64
import hashlib
import hmac
import json
import re
import time
from datetime import UTC, datetime
from urllib.parse import unquote, urlencode

from tests.fakes.forge import BOT, SECRET, SOMEONE, FakeForge, Refusal, lines_of, mentions
from tests.fakes.http import Response

__all__ = ["BOT", "NEWEST", "OLDEST", "SECRET", "SOMEONE", "TOKEN", "FakeGitLab", "Refusal"]

OLDEST, NEWEST = (15, 0), (18, 6)
TOKEN = "glpat" + "-" + "fAkE7tOkEn4tEsTs0nLy"

_QUICK_ACTION = re.compile(
    r"^```.+?\n```$|^/(merge|approve|close|reopen|label|assign|title|draft|lock)(?: [^\n]*)?\s*?$",
    re.I | re.M | re.S,
)
_BAD_LINE = """Bad request - Note {:line_code=>["can't be blank", "must be a valid line code"]}"""


class FakeGitLab(FakeForge):
    """Its limits are GitLab's defaults, and a test may lower them."""

    kind, token = "gitlab", TOKEN

    def __init__(self, version=NEWEST, *, project="web/shop", root="", tls=None):
        super().__init__(project, tls)
        self.version, self.root, self.url = version, root, self.url + root
        self.scopes, self.builds, self.must_squash = ["api"], "enabled", False
        self.collapse_over, self.too_large_over, self.most_files = 20_480, 204_800, 1000

    def page(self, mr):
        return f"{self.url}/{self.project}/-/merge_requests/{mr.iid}"

    def limited(self, seconds):
        headers = {"Retry-After": seconds, "RateLimit-Reset": int(time.time() + seconds)}
        return Response(429, b"Retry later\n", headers | {"RateLimit-Remaining": 0})

    def delivery(self, mr, action, secret, body=None):
        """A secret that starts with whsec_ is a signing token, and any other a secret token."""
        ready = {"title": {"previous": f"Draft: {mr.title}", "current": mr.title}}
        if self.version >= (16, 0):
            ready["draft"] = {"previous": True, "current": False}
        changes = {
            "push": {},
            "ready": ready,
            "label": {"labels": {"previous": [], "current": [{"title": n} for n in mr.labels]}},
            "reviewer": {"reviewers": {"previous": [], "current": [SOMEONE]}},
        }
        about = {key: self._summary(mr)[key] for key in ("id", "iid", "title", "state", "draft")}
        about |= {"action": "update" if action in changes else action, "url": mr.url}
        about |= {"last_commit": {"id": mr.head}, "target_branch": mr.target}
        about |= {"oldrev": mr.previous or mr.base} if action == "push" else {}
        found = {"object_kind": "merge_request", "user": SOMEONE, "object_attributes": about}
        found |= {"project": {"id": 42, "path_with_namespace": self.project}}
        found |= {"changes": changes.get(action, {})}
        if action == "note":
            note = {"note": "Thanks", "action": "create"}
            found |= {"object_kind": "note", "object_attributes": note, "merge_request": about}
        body = json.dumps(found).encode() if body is None else body
        key = f"delivery-{next(self.ids)}"
        headers = {"X-Gitlab-Event": "Note Hook" if action == "note" else "Merge Request Hook"}
        headers |= {"Content-Type": "application/json"}
        headers |= {"Idempotency-Key": key} if self.version >= (17, 4) else {}
        if not secret.startswith("whsec_"):
            return headers | {"X-Gitlab-Token": secret}, body
        sent = str(int(self.time().timestamp()))
        digest = hmac.digest(
            base64.b64decode(secret[6:]), f"{key}.{sent}.".encode() + body, "sha256"
        )
        headers |= {"webhook-id": key, "webhook-timestamp": sent}
        return headers | {"webhook-signature": f"v1,{base64.b64encode(digest).decode()}"}, body

    def route(self, request):
        if not request.path.startswith(api := f"{self.root}/api/v4/"):
            return Response(404, b"<html>Not found</html>")
        if request.headers["PRIVATE-TOKEN"] != self.token:
            raise Refusal(401, "Unauthorized")
        if "api" not in self.scopes and (request.method != "GET" or "read_api" not in self.scopes):
            raise Refusal(403, {"error": "insufficient_scope", "scope": "api"})
        match request.method, *request.path.removeprefix(api).split("/"):
            case "GET", "user":
                return Response(200, BOT)
            case "GET", "version":
                return Response(200, {"version": "{}.{}.0".format(*self.version)})
            case "GET", "personal_access_tokens", "self" if self.version >= (15, 5):
                return Response(200, {"scopes": self.scopes})
            case _, "projects", project, *rest:
                return self._in_project(request, unquote(project).lower(), rest)
        raise Refusal(404, {"error": "404 Not Found"})

    def _in_project(self, request, project, rest):
        if project in self.old_paths:
            if request.method != "GET":
                raise Refusal(405, "Non GET methods are not allowed for moved projects")
            place = "/".join([f"{self.url}/api/v4/projects/42", *rest])
            raise Refusal(301, "Moved Permanently", {"Location": place})
        if project not in ("42", self.project):
            raise Refusal(404, "Project Not Found")
        match request.method, *rest:
            case ("GET",):
                found = {"id": 42, "path_with_namespace": self.project, "default_branch": "main"}
                return Response(200, found | {"builds_access_level": self.builds})
            case "GET", "merge_requests":
                return self._page(request, self._chosen(request.query), self._summary)
            case "GET", "pipelines":
                if self.builds == "disabled":
                    raise Refusal(403, "Forbidden")
                own = [self._pipeline(p) for p in self.pipelines[::-1] if not (p.mr and p.mr.fork)]
                ref = request.query.get("ref")
                return self._page(request, [p for p in own if ref in (None, p["ref"])])
            case "GET", "repository", "files", path, "raw":
                return self._raw_file(unquote(path), request.query["ref"])
            case _, "merge_requests", iid, *rest if iid.isdigit() and int(iid) in self.mrs:
                return self._in_mr(request, self.mrs[int(iid)], rest)
        raise Refusal(404, "Not found")

    def _in_mr(self, request, mr, rest):
        entries = [] if mr.preparing else mr.entries
        stored = [self._limited(entry, self.collapse_over) for entry in entries[: self.most_files]]
        match request.method, *rest:
            case ("GET",):
                found = self._details(mr)
                mr.preparing = max(0, mr.preparing - 1)
                return Response(200, found)
            case "GET", "versions":
                state = "empty" if mr.head == mr.base else "collected"
                ends = {"base_commit_sha": mr.base, "head_commit_sha": mr.head}
                newest = {"id": 1, "state": state} | ends
                return self._page(request, [] if mr.preparing else [newest])
            case "GET", "diffs" if self.version >= (15, 7):
                if int(request.query.get("per_page", 20)) > 30:
                    raise Refusal(500, "Internal Server Error")
                return self._page(request, stored)
            case "GET", "changes":
                if request.query.get("access_raw_diffs") == "true":
                    stored = [self._limited(entry, self.too_large_over) for entry in entries]
                changes = {"changes": stored, "overflow": len(stored) < len(entries)}
                return Response(200, self._details(mr) | changes)
            case "GET", "approvals":
                return Response(200, _approvals(mr))
            case "POST", "approve":
                return self._approve(mr, request.json())
            case "PUT", "merge":
                return self._merge(mr, request.json())
        return self._in_notes(request, mr, rest)

    def _in_notes(self, request, mr, rest):
        notes = sorted(mr.notes + mr.comments, key=lambda note: note.id)
        match request.method, *rest:
            case "GET", "notes":
                order = 1 if request.query.get("sort") == "asc" else -1
                return self._page(request, notes[::order], _note)
            case "POST", "notes":
                if not (body := _taken(mr, request)):
                    return Response(202, {"commands_changes": {}, "summary": []})
                return Response(201, _note(mr.comment(body, BOT)))
            case "PUT", "notes", id if note := next((n for n in notes if str(n.id) == id), None):
                if note.author != BOT:
                    raise Refusal(403, "Forbidden")
                note.body = _taken(mr, request)
                return Response(200, _note(note))
            case "GET", "discussions":
                firsts = [note for note in notes if not note.thread]
                return self._page(request, firsts, lambda note: _thread(mr, note))
            case "POST", "discussions":
                line = _line(mr, request.json()["position"])
                note = mr.comment(_taken(mr, request), BOT, **line)
                note.head = request.json()["position"]["head_sha"]
                return Response(201, _thread(mr, note))
            case "PUT", "discussions", id if found := [n for n in mr.comments if _hash(n) == id]:
                if self.role == "reporter":
                    raise Refusal(403, "Forbidden")
                found[0].resolved_by = (
                    (found[0].resolved_by or BOT) if request.json()["resolved"] else None
                )
                return Response(200, _thread(mr, found[0]))
        raise Refusal(404, {"error": "404 Not Found"})

    def _approve(self, mr, given):
        if self.role == "reporter":
            raise Refusal(403, "Forbidden")
        _require_head(mr, given)
        if mr.state == "merged" or mr.author == "nodbot" or "nodbot" in dict(mr.approvals):
            raise Refusal(401, "Unauthorized")
        mr.approvals.append(("nodbot", mr.head))
        return Response(201, _approvals(mr))

    def _merge(self, mr, given):
        if self.role != "maintainer":
            raise Refusal(401, "Unauthorized")
        if _merge_status(mr) != "mergeable":
            raise Refusal(405, "Method Not Allowed")
        _require_head(mr, given)
        if self.must_squash and not given.get("squash"):
            raise Refusal(422, {"message": "Branch cannot be merged"})
        mr.merge()
        return Response(200, self._details(mr))

    def _chosen(self, query):
        order = {"created_at": "created", "updated_at": "updated"}.get(
            query.get("order_by", "created_at")
        )
        try:
            since = datetime.fromisoformat(query.get("updated_after", "1970-01-01T00:00Z"))
        except ValueError:
            since = None
        if not (order and since):
            raise Refusal(400, {"error": "order_by or updated_after is invalid"})
        state = query.get("state", "all")
        found = [
            mr for mr in self.mrs.values() if state in ("all", mr.state) and mr.updated >= since
        ]
        return sorted(
            found, key=lambda mr: (getattr(mr, order), mr.iid), reverse=query.get("sort") != "asc"
        )

    def _summary(self, mr):
        return {
            "id": 90_000 + mr.iid,
            "iid": mr.iid,
            "project_id": 42,
            "source_project_id": 43 if mr.fork else 42,
            "sha": mr.head,
            "title": mr.title,
            "description": mr.description or None,
            "state": mr.state,
            "draft": mr.draft,
            "squash_on_merge": self.must_squash,
            "labels": mr.labels,
            "author": _user(mr.author),
            "source_branch": mr.branch,
            "target_branch": mr.target,
            "created_at": _time(mr.created),
            "updated_at": _time(mr.updated),
            "merged_at": mr.merged and _time(mr.merged),
            "web_url": mr.url,
        }

    def _details(self, mr):
        count = min(len(mr.entries), self.most_files)
        refs = {"base_sha": mr.base, "start_sha": mr.base, "head_sha": mr.head}
        counted = not mr.preparing and mr.head != mr.base
        latest = next((p for p in self.pipelines[::-1] if p.mr is mr), None)
        detailed = {"detailed_merge_status": _merge_status(mr)} if self.version >= (15, 6) else {}
        return (
            self._summary(mr)
            | detailed
            | {
                "diff_refs": None if mr.preparing else refs,
                "changes_count": f"{count}{'+' * (count < len(mr.entries))}" if counted else None,
                "head_pipeline": latest and self._pipeline(latest),
                "merge_status": {"conflict": "cannot_be_merged", "checking": "checking"}.get(
                    mr.blocked, "can_be_merged"
                ),
            }
        )

    def _pipeline(self, found):
        merged_result = (found.ref or "").endswith("/merge")
        return {
            "id": found.id,
            "sha": _hash(found) if merged_result else found.head,
            "ref": found.ref or found.branch,
            "status": found.status,
            "updated_at": _time(found.at),
            "web_url": f"{self.url}/{self.project}/-/pipelines/{found.id}",
        }

    def _limited(self, entry, most):
        size = len(entry["diff"].encode())
        too_large = size > self.too_large_over
        flags = {"too_large": too_large, "collapsed": size > most and not too_large}
        hidden = {"diff": ""} if any(flags.values()) else {}
        return entry | hidden | (flags if self.version >= (18, 4) else {})

    def _raw_file(self, path, ref):
        try:
            content = self.blob(path, ref)
        except KeyError:
            raise Refusal(404, "Commit Not Found") from None
        if content is None:
            raise Refusal(404, "File Not Found")
        return Response(200, content)

    def _page(self, request, items, show=lambda item: item):
        page = int(request.query.get("page", 1))
        size = min(int(request.query.get("per_page", 20)), 100)
        headers = {"X-Page": page, "X-Per-Page": size, "X-Next-Page": ""}
        if page * size < len(items):
            query = urlencode(request.query | {"page": page + 1})
            link = f'<{self.url.removesuffix(self.root)}{request.path}?{query}>; rel="next"'
            headers |= {"X-Next-Page": page + 1, "Link": link}
        return Response(200, list(map(show, items[(page - 1) * size : page * size])), headers)


def _time(moment):
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _hash(thing):
    return hashlib.sha1(f"of {thing.id}".encode()).hexdigest()


def _user(name):
    return BOT if name == "nodbot" else SOMEONE | {"username": name}


def _approvals(mr):
    return {"approved_by": [{"user": _user(name)} for name, _ in mr.approvals]}


def _merge_status(mr):
    if mr.state != "opened":
        return "not_open"
    return "draft_status" if mr.draft else mr.blocked or "mergeable"


def _require_head(mr, given):
    if given.get("sha", mr.head) != mr.head:
        raise Refusal(409, {"message": f"SHA does not match HEAD of source branch: {mr.head}"})


def _note(note):
    found = {"id": note.id, "body": note.body, "author": note.author, "system": False, "type": None}
    if not note.path:
        return found | {"resolvable": False}
    position = {"new_path": note.path, "old_line": note.old, "new_line": note.new}
    resolved = {"resolved": bool(note.resolved_by), "resolved_by": note.resolved_by}
    return found | {"type": "DiffNote", "position": position, "resolvable": True} | resolved


def _thread(mr, first):
    notes = [first, *(note for note in mr.comments if note.thread == first.id)]
    return {"id": _hash(first), "individual_note": not first.path, "notes": list(map(_note, notes))}


def _line(mr, position):
    """Any version of the diff will do, but both paths and both numbers must be its own."""
    for key in ("base_sha", "start_sha", "head_sha", "position_type"):
        if not position.get(key):
            raise Refusal(400, {"error": f"position[{key}] is missing"})
    paths = position.get("old_path"), position.get("new_path")
    numbers = position.get("old_line"), position.get("new_line")
    entries = mr.versions.get((position["base_sha"], position["head_sha"]), ())
    if not any((e["old_path"], e["new_path"]) == paths and numbers in lines_of(e) for e in entries):
        raise Refusal(400, _BAD_LINE)
    return {"path": paths[1], "old": numbers[0], "new": numbers[1]}


def _taken(mr, request):
    """What is left of a note once its quick actions have run."""
    body = request.json().get("body", "")
    if not body.strip() or len(body) > 1_000_000:
        raise Refusal(400, "Bad request - Note is blank or too long")

    def run(match):
        if not match[1]:
            return match[0]
        mr.actions.append(action := match[1].lower())
        mr.state = {"merge": "merged", "close": "closed"}.get(action, mr.state)
        return ""

    body = _QUICK_ACTION.sub(run, body.replace("\r", "")).rstrip()
    mr.mentioned += mentions(body)
    return body
