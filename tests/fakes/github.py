"""A strict GitHub on loopback. `forge.py` says how to drive it.

`api` is where it serves: "/api/v3" as Enterprise Server does, or "" as api.github.com does.
`grant` is the token's kind: classic, fine (fine-grained) or app. `ci` is how pipelines report:
actions, checks (of another App) or statuses. `graphql = False` takes that API away, and `denied`
holds the permissions that the token lacks. A GraphQL query counts as a GET, since it only reads.
"""

import hashlib
import hmac
import json
import time
from datetime import UTC
from urllib.parse import unquote, urlencode

from nodbot.tools.forges.github.api import FOUND_ROOTS
from tests.fakes.forge import BOT, SECRET, SOMEONE, FakeForge, Refusal, lines_of, mentions
from tests.fakes.http import Response

__all__ = ["BOT", "SECRET", "SOMEONE", "TOKEN", "FakeGitHub"]

TOKEN = "ghp" + "_" + "fAkE7tOkEn4tEsTs0nLy" * 2
_OUTCOMES = {"failed": "failure", "running": None, "canceled": "cancelled"}
_WORDS = {"merge": "Merge commits", "squash": "Squash merges", "rebase": "Rebase merges"}
_ACTIONS = {
    "open": "opened",
    "reopen": "reopened",
    "push": "synchronize",
    "ready": "ready_for_review",
    "label": "labeled",
    "reviewer": "review_requested",
    "close": "closed",
    "merge": "closed",
    "note": "created",
}


class FakeGitHub(FakeForge):
    """`methods` are the repository's ways to merge, and `branch_methods` those that rules leave.

    A patch of over `too_large_over` bytes is left out, and past `uncounted_over` its counts too.
    `spent` counts the requests that use up quota.
    """

    kind, token = "github", TOKEN

    def __init__(self, *, project="web/shop", api="/api/v3", grant="classic", tls=None):
        super().__init__(project, tls)
        self.api, self.grant, self.ci, self.graphql = api, grant, "actions", True
        self.scopes, self.denied, self.spent = ["repo"], set(), 0
        self.methods, self.branch_methods, self.merged_with = [*_WORDS], [*_WORDS], []
        self.too_large_over, self.uncounted_over, self.most_files = 100_000, 1_000_000, 3000
        self.reviews, self._listed, self._tips = [], {}, {}
        FOUND_ROOTS.pop(self.url, None)  # an earlier fake may have had this port

    def page(self, mr):
        return f"{self.url}/{self.project}/pull/{mr.iid}"

    def limited(self, seconds):
        message = {"message": "You have exceeded a secondary rate limit."}
        quota = {"X-RateLimit-Remaining": 4000, "X-RateLimit-Reset": int(time.time() + 3000)}
        return Response(403, message, {"Retry-After": seconds} | quota)

    def delivery(self, mr, action, secret, body=None):
        found = {"action": _ACTIONS[action], "sender": self._user(SOMEONE)}
        found |= {"repository": {"id": 42, "full_name": self.project}}
        if action == "note":
            found |= {"issue": {"number": mr.iid}, "comment": {"body": "Thanks"}}
        else:
            found |= {"number": mr.iid, "pull_request": self._details(mr)}
        body = json.dumps(found).encode() if body is None else body
        return {
            "Content-Type": "application/json",
            "X-GitHub-Event": "issue_comment" if action == "note" else "pull_request",
            "X-GitHub-Delivery": f"delivery-{next(self.ids)}",
            "X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex(),
        }, body

    def respond(self, request):
        if request.path.endswith("/graphql") and request.json()["query"].startswith("query"):
            request.method = "GET"
        response = super().respond(request)
        if request.method == "GET" and response.status == 200 and not request.body:
            etag = f'W/"{hashlib.sha1(repr(response.body).encode()).hexdigest()}"'
            if request.headers["If-None-Match"] == etag:
                return Response(304, b"", {"ETag": etag})
            response = Response(200, response.body, response.headers | {"ETag": etag})
        self.spent += 1
        return response

    def route(self, request):
        is_graphql = request.path == self.api.removesuffix("/v3") + "/graphql" and self.graphql
        if not (is_graphql or request.path.startswith(f"{self.api}/")):
            return Response(404, b"<html>Not found</html>")
        if request.headers["Authorization"] != f"Bearer {self.token}":
            raise _no(401, "Bad credentials")
        if request.headers["X-GitHub-Api-Version"] not in (None, "2022-11-28"):
            raise _no(400, "Not a supported version")
        if is_graphql:
            return Response(200, self._graphql(**request.json()))
        match request.path.removeprefix(f"{self.api}/").split("/"):
            case ["user"]:
                self._require(self.grant != "app")
                headers = {"X-GitHub-Enterprise-Version": "3.17.2"} if self.api else {}
                if self.grant == "classic":
                    headers["X-OAuth-Scopes"] = ", ".join(self.scopes)
                return Response(200, self._user(BOT), headers)
            case "repos", owner, name, *rest if f"{owner}/{name}".lower() == self.project:
                return self._in_repository(request, rest)
            case "repos", owner, name, *rest if f"{owner}/{name}".lower() in self.old_paths:
                place = "/".join([f"{self.url}{self.api}/repositories/42", *rest])
                place += f"?{urlencode(request.query)}" * bool(request.query)
                status = 301 if request.method == "GET" else 307
                return Response(status, {"message": "Moved Permanently"}, {"Location": place})
            case "repositories", "42", *rest:
                return self._in_repository(request, rest)
        raise _no(404, "Not Found")

    def _in_repository(self, request, rest):
        match request.method, *rest:
            case ("GET",):
                found = {"id": 42, "full_name": self.project, "default_branch": "main"}
                keys = ("allow_merge_commit", "allow_squash_merge", "allow_rebase_merge")
                allowed = {key: m in self.methods for key, m in zip(keys, _WORDS, strict=True)}
                return Response(200, found | ({} if self.role == "reporter" else allowed))
            case "GET", "pulls":
                return self._page(request, self._chosen(request.query), self._summary)
            case "GET", "contents" | "compare" | "git", *_:
                self._may("contents=read")
                return self._in_git(request, rest)
            case "GET", "commits" | "actions", *_:
                return self._in_ci(request, rest)
            case "PATCH", "pulls" | "issues" as kind, "comments", id:
                for mr in self.mrs.values():
                    for note in mr.comments if kind == "pulls" else mr.notes:
                        if str(note.id) == id:  # anyone who may write can edit anyone's
                            note.body = self._taken(mr, request)
                            return Response(200, self._note(mr, note))
            case _, "pulls" | "issues" as kind, n, *rest if n.isdigit() and int(n) in self.mrs:
                return self._in_pull(request, self.mrs[int(n)], [kind, *rest])
        raise _no(404, "Not Found")

    def _in_pull(self, request, mr, rest):
        match request.method, *rest:
            case "GET", "pulls":
                return Response(200, self._details(mr))
            case "GET", "pulls", "files":
                entries = mr.entries[: self.most_files]
                return self._page(request, entries, lambda entry: self._file(mr, entry))
            case "GET", kind, "comments":
                notes = mr.comments if kind == "pulls" else mr.notes
                return self._page(request, notes, lambda note: self._note(mr, note))
            case "POST", "issues", "comments":
                return Response(201, self._note(mr, mr.comment(self._taken(mr, request), BOT)))
            case "POST", "pulls", "comments":
                line = _line(mr, request.json())
                note = mr.comment(self._taken(mr, request), BOT, **line)
                note.head = request.json()["commit_id"]
                self.reviews.append((mr, next(self.ids), "COMMENTED", note.head))
                return Response(201, self._note(mr, note))
            case "GET", "pulls", "reviews":
                return self._page(request, self._reviews(mr))
            case "POST", "pulls", "reviews":
                return self._approve(mr, request.json())
            case "PUT", "pulls", "reviews", id, "dismissals":
                self._require(self.role == "maintainer")
                review = next(r for r in self.reviews if str(r[1]) == id)
                mr.approvals.remove(("nodbot", review[3]))
                return Response(200, {"id": review[1], "state": "DISMISSED"})
            case "PUT", "pulls", "merge":
                return self._merge(mr, request.json())
        raise _no(404, "Not Found")

    def _in_git(self, request, rest):
        match rest:
            case "compare", ends:
                head = ends.partition("...")[2]
                bases = [b for mr in self.mrs.values() for b, h in mr.versions if h == head]
                return Response(200, {"merge_base_commit": {"sha": bases[-1]}})
            case "git", "trees", commit:
                return Response(200, {"tree": [*self._tree(commit).values()], "truncated": False})
        path, ref = unquote("/".join(rest[1:]), errors="surrogateescape"), request.query["ref"]
        try:
            content = self.blob(path, ref)
        except KeyError:
            raise _no(404, f"No commit found for the ref {ref}") from None
        if content is not None:
            assert request.headers["Accept"] == "application/vnd.github.raw+json"
            return Response(200, content, {"Content-Type": request.headers["Accept"]})
        inside = [p for p in self.trees.get(self.branches.get(ref), ()) if p.startswith(f"{path}/")]
        if not inside:
            raise _no(404, "Not Found")
        return Response(200, [{"type": "file", "path": p, "sha": "0" * 40} for p in inside])

    def _in_ci(self, request, rest):
        query = request.query
        match rest:
            case "actions", "runs":
                self._may("actions=read")
                runs = [
                    p
                    for p in self.pipelines[::-1] * (self.ci == "actions")
                    if query.get("head_sha", p.head) == p.head
                    and query.get("branch", p.branch) == p.branch
                ]
                return self._page(request, runs, self._run, "workflow_runs")
            case "commits", *ref, "check-runs" | "status" as kind:
                head = self.branches.get("/".join(ref), "/".join(ref))
                runs = [p for p in self.pipelines[::-1] if p.head == head]
                if kind == "status":
                    self._may("statuses=read")
                    latest = runs[:1] * (self.ci == "statuses")
                    return self._page(request, latest, self._run, "statuses")
                self._require(self.grant != "fine", "checks=read")
                return self._page(request, runs * (self.ci != "statuses"), self._run, "check_runs")
        raise _no(404, "Not Found")

    def _run(self, pipeline):
        """With the fields of a run of Actions, a check run and a commit status."""
        outcome, at = _OUTCOMES.get(pipeline.status, pipeline.status), _time(pipeline.at)
        url = f"{self.url}/{self.project}/actions/runs/{pipeline.id}"
        found = {"id": pipeline.id, "created_at": at, "updated_at": at}
        if self.ci == "statuses":
            state = {None: "pending", "failure": "failure"}.get(outcome, "success")
            return found | {"context": "jenkins", "state": state, "target_url": url}
        found |= {"workflow_id": 5, "event": "pull_request" if pipeline.mr else "push"}
        found |= {"name": "build", "app": {"id": 15368}, "conclusion": outcome, "html_url": url}
        return found | {"started_at": at, "completed_at": outcome and at}

    def _graphql(self, query, variables):
        def page(nodes):
            end = int(variables.get("after") or 0) + 100
            more = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
            return {"pageInfo": more, "nodes": nodes[end - 100 : end]}

        if "viewer" in query:
            return {"data": {"viewer": {"login": self._user(BOT)["login"]}}}
        if "statusCheckRollup" in query:
            pulls = [self._rollup(mr) for mr in self.mrs.values() if mr.state == "opened"]
            return {"data": {"repository": {"pullRequests": page(pulls)}}}
        kind, _, id = variables["id"].partition("_")
        if "reviewThreads" in query and kind == "PR":
            threads = [self._thread(c) for c in self.mrs[int(id)].comments if not c.thread]
            return {"data": {"node": {"reviewThreads": page(threads)}}}
        assert "resolveReviewThread" in query
        if self.role == "reporter" or kind != "PRRT":
            error = {"type": "FORBIDDEN", "message": "Resource not accessible by integration"}
            return {"data": {"resolveReviewThread": None}, "errors": [error]}
        next(c for m in self.mrs.values() for c in m.comments if c.id == int(id)).resolved_by = BOT
        return {"data": {"resolveReviewThread": {"thread": {"id": variables["id"]}}}}

    def _rollup(self, mr):
        last = next((p.status for p in self.pipelines[::-1] if p.head == mr.head), None)
        states = {"failed": "FAILURE", "canceled": "FAILURE", "running": "PENDING"}
        rollup = last and {"state": states.get(last, "SUCCESS")}
        return {"commits": {"nodes": [{"commit": {"oid": mr.head, "statusCheckRollup": rollup}}]}}

    def _thread(self, first):
        by = None if (first.resolved_by, self.grant) == (BOT, "app") else first.resolved_by
        return {
            "id": f"PRRT_{first.id}",
            "isResolved": bool(first.resolved_by),
            "resolvedBy": self._user(by),
            "comments": {"nodes": [{"id": f"PRRC_{first.id}"}]},
        }

    def _reviews(self, mr):
        def shown(id, state, commit, name="nodbot"):
            stands = state != "APPROVED" or (name, commit) in mr.approvals
            found = {"id": id, "state": state if stands else "DISMISSED", "commit_id": commit}
            return found | {"user": self._user({"username": name})}

        others = [shown(1, "APPROVED", at, name) for name, at in mr.approvals if name != "nodbot"]
        return others + [shown(*review[1:]) for review in self.reviews if review[0] is mr]

    def _approve(self, mr, given):
        """It takes an approval of any commit that the pull request has had."""
        self._require(self.role != "reporter", "pull_requests=write")
        assert given.get("event") == "APPROVE", "a review without an event stays pending"
        if mr.author == "nodbot":
            raise _no(422, "Unprocessable Entity", ["Can not approve your own pull request"])
        mr.approvals.append(("nodbot", commit := given.get("commit_id", mr.head)))
        self.reviews.append((mr, next(self.ids), "APPROVED", commit))
        return Response(200, self._reviews(mr)[-1])

    def _merge(self, mr, given):
        self._require(self.role == "maintainer", "contents=write")
        method = given.get("merge_method", "merge")
        if mr.state != "opened" or mr.draft or mr.blocked:
            why = "is still a draft" if mr.draft else "is not mergeable"
            raise _no(405, f"Pull Request {why}")
        if given.get("sha", mr.head) != mr.head:
            raise _no(409, "Head branch was modified. Review and try the merge again.")
        if method not in self.methods or method not in self.branch_methods:
            raise _no(405, f"{_WORDS[method]} are not allowed on this repository.")
        mr.merge()
        self.merged_with.append(method)
        return Response(200, {"merged": True, "sha": self.tip(mr.target)})

    def _chosen(self, query):
        order, state = query.get("sort", "created"), query.get("state", "open")
        if order not in ("created", "updated") or state not in ("open", "closed", "all"):
            raise _no(422, "Validation Failed")
        found = [mr for mr in self.mrs.values() if state in ("all", _state(mr))]
        newest_first = query.get("direction", "desc" if order == "created" else "asc") == "desc"
        return sorted(found, key=lambda mr: (getattr(mr, order), mr.iid), reverse=newest_first)

    def _summary(self, mr):
        repo = {"id": 42, "full_name": self.project}
        return {
            "id": 90_000 + mr.iid,
            "node_id": f"PR_{mr.iid}",
            "number": mr.iid,
            "title": mr.title,
            "body": mr.description or None,
            "state": _state(mr),
            "draft": mr.draft,
            "labels": [{"name": name} for name in mr.labels],
            "user": self._user(mr.author and {"username": mr.author}),
            "head": {"sha": mr.head, "ref": mr.branch, "repo": None if mr.fork else repo},
            "base": {"sha": self._target_tip(mr), "ref": mr.target, "repo": repo},
            "created_at": _time(mr.created),
            "updated_at": _time(mr.updated),
            "merged_at": mr.merged and _time(mr.merged),
            "html_url": mr.url,
        }

    def _target_tip(self, mr):
        """As it was when this head was first shown, which need not be where the diff starts."""
        if mr.head not in self._tips:
            tip = mr.checkout.git("rev-parse", mr.target) if mr.checkout else self.tip(mr.target)
            self._tips[mr.head] = tip
        return self._tips[mr.head]

    def _details(self, mr):
        states = {None: "clean", "conflict": "dirty", "checking": "unknown"}
        return self._summary(mr) | {
            "merged": mr.state == "merged",
            "mergeable_state": states.get(mr.blocked, "blocked"),
            "changed_files": len(mr.entries),
        }

    def _file(self, mr, entry):
        path, patch = entry["new_path"], entry["diff"].removesuffix("\n")
        kinds = {"new_file": "added", "deleted_file": "removed", "renamed_file": "renamed"}
        status = next((word for flag, word in kinds.items() if entry[flag]), "modified")
        blob = self._tree(mr.base if status == "removed" else mr.head)[path]["sha"]
        is_text = patch.startswith("@@") and "\0" not in patch
        marks = [row[:1] for row in patch.split("\n") if len(patch) <= self.uncounted_over]
        added, removed = (marks.count(mark) * is_text for mark in "+-")
        found = {"filename": path, "status": status, "sha": blob}
        found |= {"additions": added, "deletions": removed, "changes": added + removed}
        found |= {"previous_filename": entry["old_path"]} if status == "renamed" else {}
        return found | ({"patch": patch} if is_text and len(patch) <= self.too_large_over else {})

    def _tree(self, commit):
        listed = self._listed
        if commit in listed:
            return listed[commit]
        if commit in self.trees:
            rows = [
                ("100644", "blob", hashlib.sha1(b"blob %d\0%s" % (len(c), c)).hexdigest(), path)
                for path, c in self.trees[commit].items()
            ]
        else:
            git = next(mr.checkout for mr in self.mrs.values() if mr.checkout).git
            found = (row.partition("\t") for row in git("ls-tree", "-rz", commit).split("\0")[:-1])
            rows = [(*about.split(), path) for about, _, path in found]
        keys = ("mode", "type", "sha", "path")
        listed[commit] = {row[3]: dict(zip(keys, row, strict=True)) for row in rows}
        return listed[commit]

    def _user(self, user):
        if not user:
            return None
        if user["username"] == "nodbot" and self.grant == "app" and user.get("id", 7) == 7:
            return {"login": "nodbot[bot]", "type": "Bot"}
        return {"login": user["username"], "type": "Bot" if "[" in user["username"] else "User"}

    def _note(self, mr, note):
        found = {"id": note.id, "body": note.body, "user": self._user(note.author)}
        if not note.path:
            return found | {"html_url": f"{mr.url}#issuecomment-{note.id}"}
        found |= {"node_id": f"PRRC_{note.id}", "html_url": f"{mr.url}#discussion_r{note.id}"}
        return (
            found | {"path": note.path} | ({"in_reply_to_id": note.thread} if note.thread else {})
        )

    def _taken(self, mr, request):
        self._may("pull_requests=write")
        body = request.json().get("body", "")
        if not body.strip() or len(body) > 65_536:
            error = {"code": "custom", "field": "body", "message": "body is blank or too long"}
            raise _no(422, "Validation Failed", [error])
        mr.mentioned += mentions(body)
        # GitHub runs nothing itself. This is what a bot such as Prow would.
        mr.actions += [row[1:].split()[0] for row in body.splitlines() if _is_command(row)]
        return body

    def _page(self, request, items, show=lambda item: item, inside=None):
        page = int(request.query.get("page", 1))
        size = min(int(request.query.get("per_page", 30)), 100)
        others = {"prev": page - 1, "next": (page + 1) * (page * size < len(items))}
        links = [
            f'<{self.url}{request.path}?{urlencode(request.query | {"page": n})}>; rel="{name}"'
            for name, n in others.items()
            if n
        ]
        found = list(map(show, items[(page - 1) * size : page * size]))
        body = {"total_count": len(items), inside: found} if inside else found
        return Response(200, body, {"Link": ", ".join(links)} if links else {})

    def _may(self, permission):
        self._require(permission not in self.denied, permission)

    def _require(self, allowed, permission=""):
        if not allowed:
            who = "integration" if self.grant == "app" else "personal access token"
            headers = {"X-Accepted-GitHub-Permissions": permission, "X-RateLimit-Remaining": 4000}
            raise Refusal(403, {"message": f"Resource not accessible by {who}"}, headers)


def _no(status, message, errors=None):
    return Refusal(status, {"message": message} | ({"errors": errors} if errors else {}))


def _is_command(row):
    return row[:1] == "/" and row[1:2].isalpha()


def _state(mr):
    return "open" if mr.state == "opened" else "closed"


def _time(moment):
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _line(mr, given):
    """The line must be in the diff at that commit, on that side."""
    side = {"LEFT": 0, "RIGHT": 1}[given["side"]]
    for (_, head), entries in mr.versions.items():
        for entry in entries:
            if (head, entry["new_path"]) == (given["commit_id"], given["path"]):
                for numbers in lines_of(entry):
                    if numbers[side] == given["line"]:
                        return {"path": given["path"], "old": numbers[0], "new": numbers[1]}
    error = {"field": "pull_request_review_thread.line", "message": "could not be resolved"}
    raise _no(422, "Validation Failed", [error | {"code": "custom"}])
