"""A strict GitLab on loopback, as version 15.0 or as the newest. Its diffs come from real git.

    with FakeGitLab() as gitlab:
        checkout.commit("base", {"app.py": "a = 1\\n"})
        mr = gitlab.open_mr(checkout, {"app.py": "a = 2\\n"})      # web/shop!123
        site.settings(gitlab.toml)
        mr.push({"app.py": "a = 3\\n"})
        gitlab.after("POST", "/notes", bot.kill)                  # made, and not yet answered
        assert [note.body for note in mr.notes] == [...]

`mr.actions` lists the quick actions that notes ran, and `mr.mentioned` whom they notified.
"""

import itertools
import os
import re
import subprocess
import threading
from dataclasses import dataclass
from urllib.parse import unquote

from markdown_it import MarkdownIt

from tests.fakes.http import Response, Server

OLDEST, NEWEST = (15, 0), (18, 6)
TOKEN = "glpat" + "-" + "fAkE7tOkEn4tEsTs0nLy"
BOT = {"id": 7, "username": "nodbot"}
SOMEONE = {"id": 8, "username": "mei"}

_QUICK_ACTION = re.compile(
    r"^```.+?\n```$|^/(merge|approve|close|reopen|label|assign|title|draft|lock)(?: [^\n]*)?\s*?$",
    re.I | re.M | re.S,
)


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        body = message if isinstance(message, dict) else {"message": f"{status} {message}"}
        self.response = Response(status, body, headers or {})


@dataclass
class Note:
    id: int
    body: str
    author: dict

    def json(self):
        return {"id": self.id, "body": self.body, "author": self.author, "system": False}


class MergeRequest:
    """`preparing` is how many more times it is read before its diff is ready."""

    def __init__(self, gitlab, checkout, iid, branch, title, description):
        self.gitlab, self.checkout, self.iid, self.branch = gitlab, checkout, iid, branch
        self.title, self.description, self.state = title, description, "opened"
        self.notes, self.actions, self.mentioned = [], [], []
        self.preparing = 0

    @property
    def url(self):
        return f"{self.gitlab.url}/{self.gitlab.project}/-/merge_requests/{self.iid}"

    def push(self, files=None):
        """Commit these files, if any, on its branch, and take the branch's head. Gives the head."""
        git = self.checkout.git
        if files:
            git("checkout", "-q", self.branch)
            self.checkout.commit("push", files)
        self.head = git("rev-parse", self.branch)
        self.base = git("merge-base", "main", self.head)
        self.entries = list(self._entries())
        return self.head

    def comment(self, body, author=SOMEONE):
        self.notes.append(Note(next(self.gitlab.ids), body, author))
        return self.notes[-1]

    def _entries(self):
        git, ends = self.checkout.git, (self.base, self.head)
        fields = iter(git("diff-tree", "-r", "-M", "-z", *ends).split("\0")[:-1])
        patches = iter(re.split(r"(?:^|\n)diff --git ", git("diff-tree", "-p", "-M", *ends))[1:])
        for field in fields:
            a, b, _, _, status = (word.lstrip("0") or "0" for word in field[1:].split())
            old = next(fields)
            new = next(fields) if status[0] == "R" else old
            for a_mode, b_mode in [(a, "0"), ("0", b)] if status == "T" else [(a, b)]:
                hunks = re.search(r"^(?:@@|Binary files) .*", next(patches), re.M | re.S)
                yield {
                    "old_path": old,
                    "new_path": new,
                    "a_mode": a_mode,
                    "b_mode": b_mode,
                    "new_file": a_mode == "0",
                    "deleted_file": b_mode == "0",
                    "renamed_file": old != new,
                    "diff": os.fsencode(hunks[0] + "\n").decode(errors="replace") if hunks else "",
                }


class FakeGitLab(Server):
    """One project. Its limits are GitLab's defaults, and a test may lower them."""

    def __init__(self, version=NEWEST, *, project="web/shop", root="", tls=None):
        super().__init__(tls)
        self.version, self.project, self.root, self.url = version, project, root, self.url + root
        self.token, self.scopes = TOKEN, ["api"]
        self.collapse_over, self.too_large_over, self.most_files = 20_480, 204_800, 1000
        self.mrs, self.old_paths, self.ids = {}, [], itertools.count(1000)
        self._hooks, self._lock = [], threading.RLock()

    @property
    def settings(self):
        """For `Harness`."""
        return {
            "forges": {"work": {"kind": "gitlab", "url": self.url, "token": TOKEN}},
            "repos": {"shop": {"forge": "work", "project": self.project}},
        }

    @property
    def toml(self):
        """The same, for a settings file."""
        return (
            f'[forges.work]\nkind = "gitlab"\nurl = "{self.url}"\ntoken = "{TOKEN}"\n'
            f'[repos.shop]\nforge = "work"\nproject = "{self.project}"\n'
        )

    def open_mr(
        self, checkout, files=None, *, iid=123, branch=None, title="Refunds", description=""
    ):
        """Into main: from `branch`, or from a new branch with one commit of `files`."""
        if branch is None:
            checkout.git("branch", branch := f"mr-{iid}", "main")
        self.mrs[iid] = MergeRequest(self, checkout, iid, branch, title, description)
        self.mrs[iid].push(files)
        return self.mrs[iid]

    def move(self, project):
        self.old_paths.append(self.project)
        self.project = project

    def before(self, method, ending, action, *, times=1):
        """Act when a request whose path and query hold `ending` arrives.

        `action` is a function, or a `Response` to give in place of carrying the request out.
        """
        self._hooks += [("before", method, ending, action)] * times

    def after(self, method, ending, action, *, times=1):
        """The same, once it is carried out and before it is answered. `Response(0)` hangs up."""
        self._hooks += [("after", method, ending, action)] * times

    def count(self, method, ending=""):
        return sum(r.method == method and r.path.endswith(ending) for r in self.requests)

    def respond(self, request):
        if response := self._hook("before", request):
            return response
        try:
            with self._lock:
                response = self._route(request)
        except Refusal as refusal:
            response = refusal.response
        return self._hook("after", request) or response

    def _hook(self, when, request):
        address = request.path + "?" + "&".join(f"{k}={v}" for k, v in request.query.items())
        with self._lock:
            hook = next(
                (h for h in self._hooks if h[:2] == (when, request.method) and h[2] in address),
                None,
            )
            if hook is None:
                return None
            self._hooks.remove(hook)
        result = hook[3]() if callable(hook[3]) else hook[3]
        return result if isinstance(result, Response) else None

    def _route(self, request):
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
                return Response(200, {"id": 42, "path_with_namespace": self.project})
            case "GET", "merge_requests":
                return self._page(request, [self._summary(mr) for mr in self.mrs.values()])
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
            case "GET", "notes":
                order = 1 if request.query.get("sort") == "asc" else -1
                return self._page(request, [note.json() for note in mr.notes[::order]])
            case "POST", "notes":
                if not (body := self._taken(mr, request)):
                    return Response(202, {"commands_changes": {}, "summary": []})
                return Response(201, mr.comment(body, BOT).json())
            case "PUT", "notes", id if note := next((n for n in mr.notes if str(n.id) == id), None):
                if note.author != BOT:
                    raise Refusal(403, "Forbidden")
                note.body = self._taken(mr, request)
                return Response(200, note.json())
        raise Refusal(404, {"error": "404 Not Found"})

    def _summary(self, mr):
        return {
            "id": 90_000 + mr.iid,
            "iid": mr.iid,
            "project_id": 42,
            "sha": mr.head,
            "title": mr.title,
            "description": mr.description or None,
            "state": mr.state,
            "author": SOMEONE,
            "web_url": mr.url,
        }

    def _details(self, mr):
        count = min(len(mr.entries), self.most_files)
        refs = {"base_sha": mr.base, "start_sha": mr.base, "head_sha": mr.head}
        counted = not mr.preparing and mr.head != mr.base
        return self._summary(mr) | {
            "diff_refs": None if mr.preparing else refs,
            "changes_count": f"{count}{'+' * (count < len(mr.entries))}" if counted else None,
        }

    def _limited(self, entry, most):
        size = len(entry["diff"].encode())
        too_large = size > self.too_large_over
        flags = {"too_large": too_large, "collapsed": size > most and not too_large}
        hidden = {"diff": ""} if any(flags.values()) else {}
        return entry | hidden | (flags if self.version >= (18, 4) else {})

    def _raw_file(self, path, ref):
        for mr in self.mrs.values():
            command = ["git", "cat-file", "blob", f"{ref}:{path}"]
            done = subprocess.run(command, cwd=mr.checkout.path, capture_output=True)
            if done.returncode == 0:
                return Response(200, done.stdout)
        raise Refusal(404, "File Not Found")

    def _page(self, request, items):
        page, size = (
            int(request.query.get("page", 1)),
            min(int(request.query.get("per_page", 20)), 100),
        )
        more = page * size < len(items)
        headers = {"X-Page": page, "X-Per-Page": size, "X-Next-Page": page + 1 if more else ""}
        return Response(200, items[(page - 1) * size : page * size], headers)

    def _taken(self, mr, request):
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
        # Mentions are looked for after rendering, outside code, so an escape does not stop one.
        for block in MarkdownIt().parse(body):
            text = "".join(c.content if c.type == "text" else " " for c in block.children or ())
            mr.mentioned += re.findall(r"(?<!\w)@(\w[\w.-]*\w)", text)
        return body
