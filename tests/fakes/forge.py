"""What a test does to a forge and sees of it, whichever forge it is. A subclass speaks the wire.

    forge.now = datetime(2026, 3, 2, tzinfo=UTC)        # or a function; by default, the real time
    forge.hold({"app.py": "a = 1\\n"})                   # on main
    mr = forge.open_mr(files={"app.py": "a = 2\\n"})     # web/shop, number 123
    mr.push({"app.py": "a = 3\\n"})                      # also rebase, merge, label, pipeline…
    headers, body = mr.delivery("push")                 # what its webhook would send
    forge.lose_reply()                                  # also limit(seconds), and down = True
    assert [(c.path, c.new, c.body, c.suggestion) for c in mr.comments] == [...]

Commits are kept in memory, which is fast. Given a `Checkout`, `open_mr` uses real git instead.
"""

import difflib
import hashlib
import itertools
import os
import re
import subprocess
import threading
from dataclasses import dataclass
from datetime import UTC, datetime

from markdown_it import MarkdownIt

from tests.fakes.http import Response, Server

BOT = {"id": 7, "username": "nodbot"}
SOMEONE = {"id": 8, "username": "mei"}
SECRET = "hook-secret-for-tests"
_ENDS = re.compile(r"[^\n]*\n|[^\n]+")


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        body = message if isinstance(message, dict) else {"message": f"{status} {message}"}
        self.response = Response(status, body, headers or {})


@dataclass
class Note:
    """On a line, it has a `path`, the commit that it was made at, and `old`, `new` or both."""

    id: int
    body: str
    author: dict
    path: str | None = None
    old: int | None = None
    new: int | None = None
    head: str | None = None
    resolved_by: dict | None = None
    thread: int | None = None  # the id of the comment that it replies to

    @property
    def suggestion(self):
        """The code that applying it would put in the line's place."""
        fences = (b for b in MarkdownIt().parse(self.body) if b.type == "fence")
        return next((b.content for b in fences if b.info.startswith("suggestion")), None)


@dataclass
class Pipeline:
    id: int
    status: str  # failed, success, running, canceled or skipped
    branch: str
    head: str
    mr: "MergeRequest | None"
    at: datetime
    ref: str | None = None  # if not the usual one


class MergeRequest:
    """`state` is opened, merged or closed. `blocked` is a reason why it cannot be merged.

    `preparing` is how many more times it is read before its diff is ready. `actions` lists the
    commands that comments ran, and `mentioned` whom they notified.
    """

    def __init__(self, forge, checkout, iid, branch, target):
        self.forge, self.checkout, self.iid = forge, checkout, iid
        self.branch, self.target, self.state = branch, target, "opened"
        self.notes, self.comments, self.actions, self.mentioned = [], [], [], []
        self.approvals = []  # (user name, commit)
        self.versions = {}  # the entries of its diff, by base and head
        self.preparing, self.blocked, self.files, self.head = 0, None, {}, None
        self.created = self.updated = forge.time()
        self.merged = None
        self.base = None if checkout else forge.tip(target)

    @property
    def url(self):
        return self.forge.page(self)

    def push(self, files=None):
        """Commit these files, if any, and give the new head. In memory, None deletes a file."""
        if self.checkout and files:
            self.checkout.git("checkout", "-q", self.branch)
            self.checkout.commit("push", files)
        with self.forge.lock:
            self.previous = self.head
            if self.checkout:
                self.head = self.checkout.git("rev-parse", self.branch)
                self.base = self.checkout.git("merge-base", self.target, self.head)
                self.entries = list(_git_entries(self.checkout.git, self.base, self.head))
            else:
                self.files |= files or {}
                self.head = self.forge.commit(self.base, self.files)
                self.entries = list(_entries(*map(self.forge.trees.get, (self.base, self.head))))
            self.versions[self.base, self.head] = self.entries
            self.updated = self.forge.time()
        return self.head

    def rebase(self, files=None):
        """Onto the target's tip. In memory its files stay as they are, unless given anew."""
        if self.checkout:
            self.checkout.git("rebase", "-q", self.target, self.branch)
        else:
            self.base = self.forge.tip(self.target)
        return self.push(files)

    def edit(self, **values):
        """Such as `title`, or `draft=False`."""
        vars(self).update(values, updated=self.forge.time())

    def label(self, *labels):
        self.edit(labels=list(labels))

    def close(self):
        self.edit(state="closed")

    def reopen(self):
        self.edit(state="opened")

    def merge(self):
        self.edit(state="merged", merged=self.forge.time())
        if not self.checkout:
            self.forge.hold(self.files, self.target)

    def comment(self, body, author=SOMEONE, **line):
        """A note, or with `path` and `new` or `old`, a comment on a line."""
        note = Note(next(self.forge.ids), body, author, head=self.head, **line)
        (self.comments if line else self.notes).append(note)
        self.edit()
        return note

    def reply(self, comment, body, author=SOMEONE):
        line = {"path": comment.path, "old": comment.old, "new": comment.new}
        return self.comment(body, author, thread=comment.id, **line)

    def resolve(self, comment, by=SOMEONE):
        comment.resolved_by = by

    def pipeline(self, status, ref=None):
        """A new pipeline on its head."""
        return self.forge.ran(status, self.branch, self.head, self, ref)

    def delivery(self, action, secret=SECRET, body=None):
        """Headers and body for open, reopen, push, ready, label, reviewer, close, merge or note.

        It only reports: do the thing itself first. A `body` is sent in place of the real one.
        """
        return self.forge.delivery(self, action, secret, body)


class FakeForge(Server):
    """One project. `role` is that of the token's user: reporter, developer or maintainer."""

    kind = token = None

    def __init__(self, project, tls=None):
        super().__init__(tls)
        self.project, self.old_paths, self.role = project, [], "maintainer"
        self.now, self.down = lambda: datetime.now(UTC), False
        self.mrs, self.pipelines, self.ids = {}, [], itertools.count(1000)
        self.trees, self.branches = {None: {}}, {}
        self._hooks, self.lock = [], threading.RLock()
        self._configured = self.token
        self.hold({})

    def route(self, request):
        """The reply, or a `Refusal` raised."""
        raise NotImplementedError

    def page(self, mr):
        """Its address in a browser."""
        raise NotImplementedError

    def limited(self, seconds):
        """The reply of a rate limit."""
        raise NotImplementedError

    def delivery(self, mr, action, secret, body=None):
        raise NotImplementedError

    @property
    def settings(self):
        """For `Harness`."""
        forge = {"kind": self.kind, "url": self.url, "token": self._configured}
        return {
            "forges": {"work": forge | {"webhook_secret": SECRET}},
            "repos": {"shop": {"forge": "work", "project": self.project}},
        }

    @property
    def toml(self):
        """The same, for a settings file."""
        return "".join(
            f"[{table}.{name}]\n" + "".join(f'{key} = "{text}"\n' for key, text in keys.items())
            for table, named in self.settings.items()
            for name, keys in named.items()
        )

    def time(self):
        return self.now() if callable(self.now) else self.now

    def open_mr(self, checkout=None, files=None, *, iid=123, branch=None, target="main", **values):
        """From `branch`, or from a new branch with one commit of `files`.

        `values` are its `title`, `description`, `author` (a user name), `draft`, `labels`, `fork`.
        """
        if checkout and branch is None:
            checkout.git("branch", f"mr-{iid}", target)
        mr = MergeRequest(self, checkout, iid, branch or f"mr-{iid}", target)
        plain = {"title": "Refunds", "description": "", "author": "mei", "labels": []}
        mr.edit(**plain | {"draft": False, "fork": False} | values)
        mr.push(files if checkout or files is not None else {f"mr{iid}.py": "a = 1\n"})
        with self.lock:
            self.mrs[iid] = mr
        return mr

    def hold(self, files, branch="main"):
        """Commit these files on a branch, in memory. Gives the commit."""
        with self.lock:
            parent = self.branches.get(branch) or self.branches.get("main")
            self.branches[branch] = self.commit(parent, files)
            return self.branches[branch]

    def tip(self, branch):
        return self.branches.get(branch) or self.hold({}, branch)

    def commit(self, parent, files):
        tree = {
            path: text for path, text in (self.trees[parent] | files).items() if text is not None
        }
        sha = hashlib.sha1(str(len(self.trees)).encode()).hexdigest()
        self.trees[sha] = {
            path: c.encode() if isinstance(c, str) else c for path, c in tree.items()
        }
        return sha

    def blob(self, path, ref):
        """The content, or None for no such file. It raises `KeyError` for no such ref."""
        tree = self.trees.get(self.branches.get(ref, ref))
        if tree and path in tree:
            return tree[path]
        for checkout in {mr.checkout for mr in self.mrs.values()} - {None}:
            command = ["git", "cat-file", "blob", f"{ref}:{path}"]
            done = subprocess.run(command, cwd=checkout.path, capture_output=True)
            if done.returncode == 0:
                return done.stdout
            if b"invalid object name" not in done.stderr:
                return None
        if tree is None:
            raise KeyError(ref)
        return None

    def pipeline(self, status, branch="main"):
        """A new pipeline on the tip of a branch."""
        return self.ran(status, branch, self.tip(branch))

    def ran(self, status, branch, head, mr=None, ref=None):
        self.pipelines.append(Pipeline(next(self.ids), status, branch, head, mr, self.time(), ref))
        return self.pipelines[-1]

    def move(self, project):
        self.old_paths.append(self.project)
        self.project = project

    def before(self, method, ending, action, *, times=1):
        """Act when a request whose path and query hold `ending` arrives.

        `method` may be "WRITE" or "ANY". `action` is a function, or a `Response` to give in place
        of carrying the request out.
        """
        self._hooks += [("before", method, ending, action)] * times

    def after(self, method, ending, action, *, times=1):
        """The same, once it is carried out and before it is answered. `Response(0)` hangs up."""
        self._hooks += [("after", method, ending, action)] * times

    def limit(self, seconds, *, times=1, method="ANY"):
        self.before(method, "", lambda: self.limited(seconds), times=times)

    def lose_reply(self, *, times=1):
        """The next write is carried out, and never answered."""
        self.after("WRITE", "", Response(0), times=times)

    def count(self, method, ending=""):
        return sum(_is(r, method) and r.path.endswith(ending) for r in self.requests)

    def respond(self, request):
        if self.down:
            return Response(503, b"<html>Service unavailable</html>")
        if response := self._hook("before", request):
            return response
        try:
            with self.lock:
                response = self.route(request)
        except Refusal as refusal:
            response = refusal.response
        return self._hook("after", request) or response

    def _hook(self, when, request):
        address = request.path + "?" + "&".join(f"{k}={v}" for k, v in request.query.items())
        with self.lock:
            hook = next(
                (h for h in self._hooks if h[0] == when and _is(request, h[1]) and h[2] in address),
                None,
            )
            if hook is None:
                return None
            self._hooks.remove(hook)
        result = hook[3]() if callable(hook[3]) else hook[3]
        return result if isinstance(result, Response) else None


def lines_of(entry):
    """The old and new number of each line that an entry shows, with None where it has none."""
    old = new = 0
    for row in entry["diff"].split("\n"):
        if hunk := re.match(r"@@ -(\d+)\S* \+(\d+)", row):
            old, new = map(int, hunk.groups())
        elif row[:1] in ("+", "-", " "):
            yield None if row[0] == "+" else old, None if row[0] == "-" else new
            old, new = old + (row[0] != "+"), new + (row[0] != "-")


def mentions(body):
    """They are looked for after rendering, outside code, so an escape does not stop one."""
    for block in MarkdownIt().parse(body):
        text = "".join(c.content if c.type == "text" else " " for c in block.children or ())
        yield from re.findall(r"(?<!\w)@(\w[\w.-]*\w)", text)


def _is(request, method):
    return method in (request.method, "ANY") or (method == "WRITE" and request.method != "GET")


def _entry(old, new, a_mode, b_mode, diff):
    flags = {"new_file": a_mode == "0", "deleted_file": b_mode == "0", "renamed_file": old != new}
    return {
        "old_path": old,
        "new_path": new,
        "a_mode": a_mode,
        "b_mode": b_mode,
        "diff": diff,
    } | flags


def _entries(before, after):
    for path in sorted(before | after):
        if before.get(path) != after.get(path):
            sides = (
                _ENDS.findall(t.get(path, b"").decode(errors="replace")) for t in (before, after)
            )
            rows = list(difflib.unified_diff(*sides))[2:]
            diff = "".join(
                r if r[-1] == "\n" else r + "\n\\ No newline at end of file\n" for r in rows
            )
            yield _entry(
                path, path, *("100644" if path in t else "0" for t in (before, after)), diff
            )


def _git_entries(git, *ends):
    fields = iter(git("diff-tree", "-r", "-M", "-z", *ends).split("\0")[:-1])
    patches = iter(re.split(r"(?:^|\n)diff --git ", git("diff-tree", "-p", "-M", *ends))[1:])
    for field in fields:
        a, b, _, _, status = (word.lstrip("0") or "0" for word in field[1:].split())
        old = next(fields)
        new = next(fields) if status[0] == "R" else old
        for modes in [(a, "0"), ("0", b)] if status == "T" else [(a, b)]:
            hunks = re.search(r"^(?:@@|Binary files) .*", next(patches), re.M | re.S)
            diff = os.fsencode(hunks[0] + "\n").decode(errors="replace") if hunks else ""
            yield _entry(old, new, *modes, diff)
