"""What only GitHub does. `test_forges.py` holds what it shares with GitLab."""

import hmac
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

from nodbot.errors import ServiceError
from nodbot.tools.forges import markdown
from nodbot.tools.forges.api import Limited, Reply
from nodbot.tools.forges.base import Anchor, Busy, Malformed, Moved, Rejected, Unverified
from nodbot.tools.forges.github import api, files
from nodbot.tools.forges.github.cache import Cache
from tests.fakes.github import BOT, SECRET, FakeGitHub
from tests.fakes.http import Response
from tests.tools.support import awkward, git_says, no_pauses, numbered, toolbox, we_say  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_pauses")
SHOP, LINE = "web/shop", Anchor("mr123.py", "mr123.py", None, 1)
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


@pytest.fixture
def hub():
    with FakeGitHub() as fake:
        yield fake


@pytest.fixture
def connect():
    """A new client each time, as each step has."""
    with ExitStack() as stack:

        def made(url, token=FakeGitHub.token):
            tools = toolbox(forges={"work": {"kind": "github", "url": url, "token": token}})
            vars(tools.network)["tls"] = False  # unused on http, and loading it is most of the cost
            return stack.enter_context(tools.forge("work"))

        yield made


@pytest.fixture
def forge(hub, connect):
    return connect(hub.url)


@pytest.mark.parametrize(
    ("urls", "front", "root"),
    [
        (
            ["https://github.com", "https://api.github.com", "http://www.GitHub.com/web"],
            "https://github.com",
            "https://api.github.com/",
        ),
        (
            ["https://acme.ghe.com", "https://api.acme.ghe.com", "https://acme.ghe.com/api/v3"],
            "https://acme.ghe.com",
            "https://api.acme.ghe.com/",
        ),
        (
            ["https://github.com.example.org", "https://me:x@github.com.example.org/api/v3"],
            "https://github.com.example.org",
            "https://github.com.example.org/api/v3/",
        ),
    ],
)
def test_each_way_to_write_the_url_means_one_api(connect, urls, front, root):
    for url in urls:
        assert api.addresses(url) == (front, [root])
        assert connect(url).locate(f"{front}/web/shop/pull/7/files") == (SHOP, 7)


@pytest.mark.parametrize(("place", "first"), [("/api/v3", 1), ("", 2)])
def test_a_loopback_api_is_looked_for_once(connect, place, first):
    with FakeGitHub(api=place, grant="app") as hub:
        hub.open_mr()
        for polls in range(3):
            assert len(connect(hub.url).open_requests(SHOP)) == 1
            assert len(hub.requests) == first + polls
        assert connect(hub.url).check() == "GitHub, as nodbot[bot]"


def test_doctor_names_the_server_and_what_is_wrong(hub, connect):
    assert connect(hub.url).check() == "GitHub Enterprise Server 3.17.2, as nodbot"
    with pytest.raises(Rejected, match=r"does not accept the token of \[forges.work\]"):
        connect(hub.url, "old").check()
    hub.scopes = ["gist"]
    with pytest.raises(ServiceError, match="lacks the scope `repo`"):
        connect(hub.url).check()
    for project, said in {"web/shpo": "no repository web/shpo", "shop": "owner/name"}.items():
        with pytest.raises(Rejected, match=said):
            connect(hub.url).check_project(project)


def test_every_kind_of_file_is_read_as_git_reads_it(hub, forge, tmp_path):
    checkout = awkward(tmp_path / "shop")
    checkout.git("checkout", "-q", "main")
    checkout.commit("the target moves on", {"two-hunks.txt": "gone\n"})
    hub.open_mr(checkout, branch="feature", fork=True, author=None)
    hub.too_large_over = 100  # so two-hunks.txt is rebuilt, from where the branches parted
    found = forge.fetch(SHOP, 123)
    expected = git_says(checkout, "-M", "main...feature")
    assert we_say(found.files) == expected | {"to-link": ("M", None, 1, 1, False)} | {
        "module": ("M", None, 0, 0, False)
    }
    by_path = {file.path: file for file in found.files}
    assert "+新的一行" in by_path["gbk.txt"].patch
    assert by_path["run.sh"].mode_changed
    assert [file.path for file in found.files if file.skip] == ["module"]
    assert (found.author, found.complete) == ("ghost", True)
    assert hub.count("GET", ".png") == hub.count("GET", "%E6%96%B0.txt") == 0


def test_a_change_with_no_patch_and_no_counts_is_rebuilt_or_listed(hub, forge, monkeypatch):
    hub.hold({"a.py": numbered("a"), "b.py": numbered("b")})
    hub.open_mr(files={"a.py": numbered("A"), "b.py": numbered("B")})
    hub.too_large_over = hub.uncounted_over = 10
    monkeypatch.setattr(files, "DOWNLOADS", 1)
    found = forge.fetch(SHOP, 123).files
    assert [(file.added, file.skip) for file in found] == [(20, None), (0, "missing")]
    hub.denied = {"contents=read"}
    assert [file.skip for file in forge.fetch(SHOP, 123).files] == ["missing"] * 2


def test_a_diff_is_not_rebuilt_from_the_wrong_base(hub, forge):
    hub.hold({"a.py": numbered("a")})
    hub.open_mr(files={"a.py": numbered("a") + "ours\n"})
    hub.hold({"a.py": "theirs\n" + numbered("a")})
    hub.too_large_over = 10
    hub.before("GET", "/compare/", Response(422, {"message": "taking too long to generate"}))
    assert [file.skip for file in forge.fetch(SHOP, 123).files] == ["missing"]


def test_files_past_the_three_thousandth_make_it_incomplete(hub, forge):
    hub.open_mr(files={f"{n}.py": "a\n" for n in range(3001)})
    found = forge.fetch(SHOP, 123)
    assert (len(found.files), found.complete) == (3000, False)


def test_a_push_between_two_pages_starts_the_reading_again(hub, forge):
    pull = hub.open_mr(files={f"b{n}.py": "a\n" for n in range(101)})
    hub.after("GET", "/files", lambda: pull.push({"a.py": "a\n"}))
    found = forge.fetch(SHOP, 123)
    assert (found.mr.head, len(found.files), found.complete) == (pull.head, 102, True)


def test_a_files_path_cannot_leave_the_repository(hub, forge):
    hub.hold({"docs/a #1?.md": "[1]"})
    assert forge.file(SHOP, "docs/a #1?.md", "main") == b"[1]"
    assert forge.file(SHOP, "docs", "main") is None
    asked = len(hub.requests)
    assert forge.file(SHOP, "../../../hr/pay/contents/a", "main") is None
    assert len(hub.requests) == asked


def test_a_renamed_repository_is_followed_but_only_on_its_own_host(hub, forge):
    pull = hub.open_mr()
    mr = forge.fetch(SHOP, 123).mr
    hub.move("web/store")
    comment = forge.comment(mr, LINE, "Why?")
    assert forge.resolve(mr, comment)
    assert len(pull.comments) == 1
    assert "has moved to web/store" in forge.check_project(SHOP)
    with FakeGitHub() as other:
        hub.before("POST", "/comments", Response(307, {}, {"Location": f"{other.url}/api/v3/x"}))
        with pytest.raises(Rejected, match="the token is not sent on"):
            forge.write_note(mr, "Hello", None)
        assert not other.requests


def test_an_app_finds_its_own_comments_and_nobody_elses(hub, connect):
    hub.grant, pull = "app", hub.open_mr()
    forge = connect(hub.url)
    mr = forge.fetch(SHOP, 123).mr
    for author in (None, {"id": 9, "username": "nodbot"}, {"id": 10, "username": "other[bot]"}):
        pull.comment("<!-- nodbot -->", author)
        pull.comment("<!-- nodbot -->", author, path="mr123.py", new=1)
    note, comment = forge.write_note(mr, "Ours", None), forge.comment(mr, LINE, "Ours")
    assert connect(hub.url).own_notes(mr) == [note]
    assert forge.resolve(mr, comment)
    assert [(c.id, c.resolved, c.dismissed) for c in forge.own_comments(mr)] == [
        (comment.id, True, False)
    ]
    hub.graphql = False
    with pytest.raises(Rejected, match="cannot tell its own comments"):
        connect(hub.url).own_notes(mr)


def test_threads_are_paged_and_done_without_when_graphql_is_not_there(hub, forge):
    pull = hub.open_mr()
    mr = forge.fetch(SHOP, 123).mr
    for _ in range(101):
        last = pull.comment("Why?", BOT, path="mr123.py", new=1)
    pull.resolve(last)
    assert [c.id for c in forge.own_comments(mr) if c.dismissed] == [str(last.id)]
    for reply in (Response(502), Response(200, {"errors": [{"type": "RATE_LIMITED"}]})):
        hub.before("GET", "/graphql", reply)
        assert len(forge.own_comments(mr)) == 101
    hub.graphql = False
    assert not forge.resolve(mr, forge.own_comments(mr)[0])


def test_text_mentions_nobody_and_a_suggestion_that_does_not_fit_is_left_out(hub, forge):
    pull = hub.open_mr()
    mr = forge.fetch(SHOP, 123).mr
    forge.comment(mr, LINE, markdown.text("@mei @web/leads fixes #1"), "a" * 65_530)
    assert (pull.mentioned, pull.comments[0].suggestion) == ([], None)
    assert "#1" not in pull.comments[0].body


@pytest.mark.parametrize(
    ("status", "body", "headers", "wait"),
    [
        (403, {"message": "API rate limit exceeded"}, {"X-RateLimit-Remaining": 0}, 1800),
        (429, {}, {"X-RateLimit-Remaining": 0}, 1800),
        (429, {}, {"Retry-After": 90}, 90),
        (403, {"message": "You have exceeded a secondary rate limit"}, {}, 60),
        (422, {"errors": [{"resource": "PullRequestReview", "code": "abuse"}]}, {}, 60),
    ],
)
def test_a_rate_limit_says_how_long_to_wait(hub, forge, status, body, headers, wait):
    hub.open_mr()
    mr = forge.fetch(SHOP, 123).mr
    quota = {"X-RateLimit-Remaining": 9, "X-RateLimit-Reset": int(time.time()) + 1800}
    hub.before("POST", "/comments", Response(status, body, quota | headers))
    with pytest.raises(Limited) as caught:
        forge.comment(mr, LINE, "Why?")
    assert caught.value.wait == pytest.approx(wait, rel=0.2)


def test_a_plain_403_is_no_rate_limit_and_names_the_permission(hub, forge):
    hub.open_mr()
    hub.denied = {"pull_requests=write"}
    with pytest.raises(Rejected, match="Give it pull_requests=write") as caught:
        forge.write_note(forge.fetch(SHOP, 123).mr, "Hello", None)
    assert not isinstance(caught.value, Busy)


def test_writes_are_a_second_apart_across_clients(hub, connect, monkeypatch):
    class Clock:
        now = time.monotonic()

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    hub.open_mr()
    mr, clock = connect(hub.url).fetch(SHOP, 123).mr, Clock()
    monkeypatch.setattr(api, "time", clock)
    monkeypatch.setattr(api, "_last_writes", {})
    monkeypatch.setattr(api, "_is_local", lambda url: False)
    for _ in range(3):
        connect(hub.url).write_note(mr, "Hello", None)
        connect(hub.url).own_notes(mr)
    assert clock.now - Clock.now == pytest.approx(2)


def test_an_idle_poll_spends_no_quota_and_misses_no_new_page(hub, connect):
    def poll():
        spent = hub.spent
        return len(connect(hub.url).open_requests(SHOP)), hub.spent - spent

    for number in range(1, 200):
        hub.open_mr(iid=number, files={})
    assert [poll(), poll()] == [(199, 2), (199, 0)]
    hub.open_mr(iid=200)
    assert poll() == (200, 1)
    hub.open_mr(iid=201)
    assert [poll(), poll()] == [(201, 2), (201, 0)]


def test_the_cache_forgets_what_was_used_longest_ago():
    cache = Cache(5000)  # room for two

    def was_kept(place):
        asked = []
        cache.ask(place, {}, lambda h: asked.append(h) or Reply(200, {"etag": "1"}, b"{}"))
        return bool(asked[0])

    assert [was_kept(place) for place in "abacab"] == [False, False, True, False, True, False]


def test_a_merged_pull_request_that_is_touched_while_paging_is_not_lost(hub, forge):
    for number in range(1, 103):
        hub.now = NOON + timedelta(minutes=number)
        hub.open_mr(iid=number, files={}).merge()
    hub.now = NOON + timedelta(hours=5)
    hub.after("GET", "state=closed", lambda: hub.mrs[1].comment("Thanks"))
    assert [mr.number for mr in forge.merged(SHOP, NOON, hub.now)] == [*range(1, 103)]


@pytest.mark.parametrize(
    ("grant", "ci", "graphql"),
    [
        ("classic", "checks", True),
        ("classic", "statuses", False),
        ("fine", "actions", True),
        ("fine", "actions", False),
    ],
)
def test_failing_ci_is_found_however_it_reports(hub, forge, grant, ci, graphql):
    hub.grant, hub.ci, hub.graphql, hub.now = grant, ci, graphql, NOON
    for number, runs in enumerate([["failed"], ["failed", "success"], ["canceled"], []], 1):
        pull = hub.open_mr(iid=number)
        for status in runs:
            pull.pipeline(status)
    hub.pipeline("failed")
    hub.open_mr(iid=5, branch="main", fork=True).pipeline("success")
    found = forge.failing(SHOP, forge.open_requests(SHOP))
    assert [(f.branch, f.number, f.at) for f in found] == [("main", None, NOON), ("mr-1", 1, NOON)]


def test_failing_ci_takes_few_requests_and_is_never_a_false_zero(hub, forge):
    hub.grant, hub.ci = "fine", "checks"  # which such a token cannot read
    for number in range(1, 151):
        hub.open_mr(iid=number, files={}).pipeline("failed" if number == 140 else "success")
    requests = forge.open_requests(SHOP)
    hub.requests.clear()
    assert [f.url for f in forge.failing(SHOP, requests)] == [f"{hub.mrs[140].url}/checks"]
    assert len(hub.requests) <= 10
    hub.denied = {"actions=read"}
    with pytest.raises(Rejected, match="Give it actions=read"):
        forge.failing(SHOP, requests)


def test_approving_ones_own_pull_request_is_refused_in_words(hub, forge):
    hub.open_mr(author="nodbot")
    with pytest.raises(Rejected, match="lets nobody approve their own pull request"):
        forge.approve(forge.fetch(SHOP, 123).mr)


def test_an_approval_that_a_push_overtook_is_taken_back_or_reported(hub, forge):
    pull = hub.open_mr()
    hub.before("POST", "/reviews", lambda: pull.push({"b.py": numbered("b")}), times=2)
    with pytest.raises(Moved):
        forge.approve(forge.fetch(SHOP, 123).mr)
    assert pull.approvals == []
    hub.role = "developer"
    with pytest.raises(ServiceError, match="dismiss the approval") as caught:
        forge.approve(forge.fetch(SHOP, 123).mr)
    assert not isinstance(caught.value, Rejected)


def test_a_merge_takes_a_method_that_is_allowed_and_never_bypasses_a_rule(hub, forge):
    pull = hub.open_mr()
    mr = forge.fetch(SHOP, 123).mr
    hub.methods, hub.branch_methods, pull.blocked = ["squash", "rebase"], ["rebase"], "not_approved"
    with pytest.raises(Rejected, match="requires reviews or checks"):
        forge.merge(mr)
    assert hub.count("PUT") == 0
    pull.blocked = None
    forge.merge(mr)
    assert (hub.merged_with, hub.count("PUT")) == (["rebase"], 2)


def test_a_push_just_before_the_merge_stops_it(hub, forge):
    pull = hub.open_mr()
    hub.before("PUT", "/merge", lambda: pull.push({"b.py": "b\n"}))
    with pytest.raises(Moved, match="has moved from"):
        forge.merge(forge.fetch(SHOP, 123).mr)
    assert pull.state == "opened"


def test_a_signature_is_checked_as_in_githubs_own_example(forge):
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    secret, body = "It's a Secret to Everybody", b"Hello, World!"
    signed = {"X-Hub-Signature-256": f"sha256={digest}", "X-GitHub-Event": "ping"}
    assert forge.event(signed, body, secret) is None
    with pytest.raises(Malformed):
        forge.event(signed | {"X-GitHub-Event": "pull_request"}, body, secret)
    unkeyed = {"X-Hub-Signature-256": "sha256=" + hmac.digest(b"", body, "sha256").hex()}
    for wrong in ((signed, body + b"\n", secret), ({}, body, secret), (unkeyed, body, "")):
        with pytest.raises(Unverified):
            forge.event(*wrong)


def test_a_delivery_may_be_a_form(hub, forge):
    pull = hub.open_mr(title="退款 & 100% + more")
    form = urlencode({"payload": pull.delivery("open")[1]}).encode()
    event = forge.event(*pull.delivery("open", body=form), SECRET)
    assert (event.project, event.number, event.head) == (SHOP, 123, pull.head)
