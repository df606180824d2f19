"""A forge that ignores filters, leaves out all that it can, and knows few endpoints."""

import hmac
import json
import re
from urllib.parse import unquote

import pytest

from tests.fakes.http import Response, Server
from tests.watch.team import WATCH, Team

DIFF, MERGED = "@@ -0,0 +1 @@\n+x = 1 / 0\n", "2027-03-01T07:00:00Z"


class Plain(Server):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.head, self.notes = kind, "abc1", []
        self.toml = (
            f'[forges.work]\nkind = "{kind}"\nurl = "{self.url}"\ntoken = "plain-token"\n'
            'webhook_secret = "plain-secret"\n[repos.shop]\nforge = "work"\nproject = "web/shop"\n'
        )

    def mr(self, number, state, **more):
        if self.kind == "gitlab":
            return {"iid": number, "sha": self.head, "state": state} | more
        state = "open" if state == "opened" else "closed"
        return {"number": number, "head": {"sha": self.head}, "state": state} | more

    def respond(self, request):
        path = re.sub(
            r".*web/shop/(merge_requests|pulls|issues)|/api/v\d", "", unquote(request.path)
        )
        if request.method == "POST" and ("notes" in path or "/issues/" in request.path):
            me = {"username": "bot", "login": "bot"}
            self.notes.append({"id": 1, "author": me, "user": me} | json.loads(request.body))
            return Response(201, {"id": 1})
        old = [self.mr(n, "closed", updated_at="2020-01-01T00:00:00Z") for n in range(3, 101)]
        known = {
            "": [self.mr(1, "opened"), *old, self.mr(2, "merged", merged_at=MERGED)],
            "/1": self.mr(1, "opened"),
            "/1/changes": {"changes": [{"new_path": "a.py", "diff": DIFF}]},
            "/1/files": [{"filename": "a.py", "patch": DIFF}],
            "/1/notes": self.notes,
            "/1/comments": self.notes if "/issues/" in request.path else None,
            "/user": {"username": "bot", "login": "bot"} if self.notes else None,
        }
        if request.method != "GET" or known.get(path) is None:
            return Response(404, b"Not found")
        return Response(200, known[path])

    def delivery(self):
        if self.kind == "gitlab":
            mr = {"iid": 1, "action": "update"}
            body = {"project": {"path_with_namespace": "web/shop"}, "object_attributes": mr}
            return {"X-Gitlab-Token": "plain-secret"}, json.dumps(body).encode()
        body = {"action": "synchronize", "number": 1, "repository": {"full_name": "web/shop"}}
        body = json.dumps(body).encode()
        signature = "sha256=" + hmac.new(b"plain-secret", body, "sha256").hexdigest()
        return {"X-Hub-Signature-256": signature, "X-GitHub-Event": "pull_request"}, body


@pytest.fixture(params=["gitlab", "github"])
def team(request, host):
    with Team(host, lambda: Plain(request.param)) as made:
        yield made


def test_it_is_watched_commented_on_and_digested(team):
    morning = '[schedules.morning]\nrun = "digest"\ncron = "10 8 * * *"\nto = "ops"\n'
    team.configure(WATCH + morning, repo='post = "auto"\n')
    team.poll()
    team.poll()
    assert [(run.status, run.end["error"]) for run in team.reviews] == [("done", None)]
    [note], (_, digest) = team.forge.notes, team.host.posts[-1]
    assert "Division by zero" in note["body"]
    assert "1 waiting for review" in digest and "1 merged" in digest
    team.forge.head = "abc2"
    team.configure(WATCH)
    team.poll()
    assert team.reviews[-1].end["result"]["findings"][0]["state"] == "posted"


def test_hooks_that_name_no_commit_are_each_followed_up(team):
    team.configure("")
    for team.forge.head in ("abc1", "abc1", "abc2"):
        team.deliver(*team.forge.delivery())
        team.poll(1)
    assert [run.end["result"]["head"] for run in team.reviews] == ["abc1", "abc2"]
