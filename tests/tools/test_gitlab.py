import base64
import ssl
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from nodbot.errors import NotDone, ServiceError
from nodbot.tools.forges import connect
from nodbot.tools.forges.base import Anchor, Busy, Moved, Rejected, Unverified
from tests.fakes.gitlab import BOT, NEWEST, OLDEST, SECRET, FakeGitLab
from tests.fakes.http import Response
from tests.tools.support import anchors_of, awkward, git_says, no_pauses, toolbox, we_say  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_pauses")
both = pytest.mark.parametrize("gitlab", [OLDEST, NEWEST], indirect=True, ids=["15.0", "newest"])


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return awkward(tmp_path_factory.mktemp("awkward"))


@pytest.fixture
def gitlab(request):
    with FakeGitLab(getattr(request, "param", NEWEST), root="/lab") as server:
        yield server


@pytest.fixture(scope="module")
def network():
    return toolbox().network


@pytest.fixture
def forge(gitlab, network):
    with connect(toolbox(**gitlab.settings).settings, "work", network) as connected:
        yield connected


@pytest.fixture
def mr(gitlab, repo):
    return gitlab.open_mr(repo, branch="feature")


@both
@pytest.mark.parametrize(
    "limits", [{}, {"collapse_over": 0}, {"too_large_over": 300}, {"most_files": 5}], ids=str
)
def test_the_files_agree_with_git_whatever_gitlab_holds_back(gitlab, forge, mr, repo, limits):
    vars(gitlab).update(limits)
    found = forge.fetch("web/shop", 123)
    assert we_say(found.files) == git_says(repo, "main", "feature")
    assert found.complete and not any(file.skip for file in found.files)
    assert (found.mr.head, found.mr.url) == (mr.head, mr.url)


@both
def test_a_diff_that_is_too_large_is_made_from_the_two_files(gitlab, forge, mr, repo):
    gitlab.too_large_over = 0
    found = forge.fetch("web/shop", 123)
    expected = git_says(repo, "main", "feature") | {"module": ("M", None, 0, 0, False)}
    assert we_say(found.files) == expected
    assert [file.path for file in found.files if file.skip == "missing"] == ["module"]


@both
def test_files_that_gitlab_will_not_list_make_the_change_incomplete(gitlab, forge, mr):
    gitlab.most_files = 5
    gitlab.before("GET", "access_raw_diffs", Response(502, b"Bad gateway"), times=4)
    found = forge.fetch("web/shop", 123)
    assert (len(found.files), found.complete) == (5, False)


def test_a_push_while_paging_starts_the_reading_again(gitlab, forge, checkout):
    checkout.commit()
    mr = gitlab.open_mr(checkout, {f"f{n:02}": "1\n" for n in range(65)})
    gitlab.before("GET", "page=2", lambda: mr.push({"a-first": "1\n"}))
    found = forge.fetch("web/shop", 123)
    assert found.mr.head == mr.head
    assert we_say(found.files) == git_says(checkout, "main", mr.head)
    assert gitlab.count("GET", "/changes") == 0


@both
def test_a_diff_that_is_not_ready_is_waited_for_and_never_read_as_empty(forge, mr):
    mr.preparing = 3
    assert forge.fetch("web/shop", 123).files
    mr.preparing = 100
    with pytest.raises(ServiceError, match="not prepared the diff of !123"):
        forge.fetch("web/shop", 123)


def test_a_merge_request_without_commits_has_no_files(gitlab, forge, repo):
    gitlab.open_mr(repo, branch="main")
    assert forge.fetch("web/shop", 123).files == []


def test_reads_outlast_a_rate_limit_an_error_and_a_dropped_connection(gitlab, forge, mr):
    for response in (Response(429, b"Retry later", {"Retry-After": 1}), Response(503), Response(0)):
        gitlab.before("GET", "/diffs", response)
    assert forge.fetch("web/shop", 123).complete


def test_a_merge_request_that_does_not_give_its_projects_id_is_read(gitlab, forge, mr):
    refs = {"base_sha": mr.base, "start_sha": mr.base, "head_sha": mr.head}
    bare = {"iid": 123, "sha": mr.head, "title": "T", "web_url": mr.url, "diff_refs": refs}
    gitlab.before("GET", "/123?", Response(200, bare | {"changes_count": "1"}))
    assert forge.fetch("web/shop", 123).mr.project == "42"


def test_a_moved_project_is_read_and_written_by_its_id(gitlab, forge, mr):
    gitlab.move("retail/shop")
    assert "has moved to retail/shop" in forge.check_project("web/shop")
    forge.write_note(forge.fetch("web/shop", 123).mr, "hello", None)
    assert [note.body for note in mr.notes] == ["hello"]


def test_the_token_never_follows_a_redirect_to_another_server(gitlab, forge):
    with FakeGitLab() as other:
        gitlab.before("GET", "/user", Response(302, None, {"Location": f"{other.url}/api/v4/user"}))
        with pytest.raises(ServiceError, match="token is not sent on"):
            forge.check()
        assert other.requests == []


def test_only_the_bots_notes_are_its_own_on_every_page(forge, mr):
    for n in range(230):
        mr.comment(str(n), *[BOT] * (n in (3, 229)))
    assert [n.body for n in forge.own_notes(forge.fetch("web/shop", 123).mr)] == ["3", "229"]


def test_the_fake_runs_quick_actions_and_the_client_never_sends_one(gitlab, forge, mr):
    body = "hi @all\n\r/MERGE\n/clo\rse"
    forge.write_note(forge.fetch("web/shop", 123).mr, body, None)
    assert mr.actions == []
    with toolbox().http(gitlab.url, headers={"PRIVATE-TOKEN": gitlab.token}) as client:
        client.post("/api/v4/projects/42/merge_requests/123/notes", json={"body": body})
    assert (mr.actions, mr.mentioned) == (["merge", "close"], ["all", "all"])


@pytest.mark.parametrize(
    ("status", "sure"),
    [(400, True), (403, True), (429, True), (500, False), (504, False), (0, False)],
)
def test_a_note_is_sent_once_and_only_a_refusal_means_not_done(gitlab, forge, mr, status, sure):
    found = forge.fetch("web/shop", 123).mr
    gitlab.before("POST", "/notes", Response(status, {"message": "no"}))
    with pytest.raises(ServiceError) as raised:
        forge.write_note(found, "hello", None)
    assert (isinstance(raised.value, NotDone), gitlab.count("POST")) == (sure, 1)


@both
def test_check_names_the_server_and_the_user(gitlab, forge):
    assert forge.check() == "GitLab {}.{}.0, as nodbot".format(*gitlab.version)
    assert forge.check_project("web/shop") == "web/shop"


def test_errors_name_the_fix(gitlab, forge, mr):
    def fails(said, call, *args):
        with pytest.raises(ServiceError, match=said):
            call(*args)

    fails("web/shop has no merge request !9", forge.fetch, "web/shop", 9)
    fails("no project web/shpo .* at least a Reporter", forge.fetch, "web/shpo", 123)
    gitlab.before("GET", "/user", Response(200, b"<html>Sign in</html>"))
    fails("not the forge's. Check the url", forge.check)
    gitlab.scopes = ["read_api"]
    fails("lacks the scope `api`", forge.check)
    fails("lacks the scope `api`", forge.write_note, forge.fetch("web/shop", 123).mr, "x", None)
    gitlab.token = "another"
    fails(r"token of \[forges.work\]: it is wrong, revoked or expired", forge.check)


def test_a_private_authority_must_be_configured(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with FakeGitLab(tls=tls) as gitlab:
        with (
            toolbox(**gitlab.settings).forge("work") as forge,
            pytest.raises(ServiceError, match=r"set \[network\] ca_file"),
        ):
            forge.check()
        with toolbox(**gitlab.settings, network={"ca_file": tmp_path / "ca.pem"}).forge(
            "work"
        ) as forge:
            assert "as nodbot" in forge.check()


def test_every_line_of_an_awkward_change_takes_a_comment(forge, mr):
    found = forge.fetch("web/shop", 123)
    chosen = ("new name.txt", "gone.txt", "two-hunks.txt", "no-newline.txt", "dashes.sql")
    anchors = [anchor for file in found.files if file.path in chosen for anchor in anchors_of(file)]
    for anchor in anchors:
        forge.comment(found.mr, anchor, "Why?")
    assert len(mr.comments) == 23
    assert Anchor("new name.txt", "old name.txt", None, 21) in anchors
    assert Anchor("two-hunks.txt", "two-hunks.txt", 40, 41) in anchors


def test_paging_takes_only_the_query_of_a_link_and_needs_no_header(gitlab, forge):
    for number in range(1, 102):
        gitlab.open_mr(iid=number)
    first = [gitlab._summary(gitlab.mrs[number]) for number in range(1, 101)]
    with FakeGitLab() as other:
        link = {"Link": f'<{other.url}/api/v4/user?page=2>; rel="next"'}
        for headers in (link, {}):
            gitlab.before("GET", "page=1", Response(200, first, headers))
            assert len(forge.open_requests("web/shop")) == 101
        gitlab.before("GET", "page", Response(200, first, link), times=2)
        with pytest.raises(ServiceError, match="does not come to an end"):
            forge.open_requests("web/shop")
        assert other.requests == []


def test_a_merge_is_found_although_it_was_recorded_after_the_last_update(gitlab, forge):
    gitlab.now = start = datetime(2026, 3, 2, tzinfo=UTC)
    mr = gitlab.open_mr()
    mr.merge()
    mr.updated -= timedelta(seconds=2)
    assert len(forge.merged("web/shop", start, start + timedelta(days=1))) == 1


def test_a_rate_limit_never_makes_a_change_incomplete(gitlab, forge):
    gitlab.open_mr(files={"a": "1\n", "b": "2\n"})
    gitlab.most_files = 1
    gitlab.before("GET", "access_raw_diffs", gitlab.limited(60))
    with pytest.raises(Busy, match="in a minute"):
        forge.fetch("web/shop", 123)


def test_pipelines_of_every_kind_are_found_also_behind_many_newer_ones(gitlab, forge):
    old, detached, result, pushed, _ = (gitlab.open_mr(iid=number) for number in range(1, 6))
    old.pipeline("failed")
    pushed.pipeline("failed")
    pushed.push()
    gitlab.pipeline("failed")
    gitlab.pipeline("skipped")
    for _ in range(500):
        gitlab.pipeline("success", "other")
    detached.pipeline("failed", "refs/merge-requests/2/head")
    result.pipeline("failed", "refs/merge-requests/3/merge")
    requests = forge.open_requests("web/shop")
    assert [failure.number for failure in forge.failing("web/shop", requests)] == [None, 1, 2, 3]
    gitlab.builds = "disabled"
    assert forge.failing("web/shop", requests) == []


def test_a_404_that_is_not_about_the_file_is_not_a_missing_file(gitlab, forge):
    for body in (b"<html>Not found</html>", {"error": "404 Not Found"}):
        gitlab.before("GET", "/raw", Response(404, body))
        with pytest.raises(Rejected, match="answered 404"):
            forge.file("web/shop", "a/b", "main")


@both
def test_a_merge_that_cannot_be_made_says_why(gitlab, forge):
    mr = gitlab.open_mr(draft=True)
    seen = forge.fetch("web/shop", 123).mr
    for values, kind, said in [
        ({}, Rejected, "draft"),
        ({"draft": False, "blocked": "checking"}, Busy, "checking"),
        ({"blocked": None, "state": "closed"}, Rejected, "closed"),
        ({"state": "locked"}, ServiceError, "not finished merging"),
        ({"state": "opened", "target": "live"}, Moved, "into live, not main"),
    ]:
        mr.edit(**values)
        with pytest.raises(ServiceError, match=said) as raised:
            forge.merge(seen)
        assert raised.type is kind
    mr.target, gitlab.must_squash = "main", True
    forge.merge(seen)
    assert mr.state == "merged"


def test_an_approval_that_a_merge_overtook_does_not_blame_the_token(gitlab, forge):
    gitlab.before("WRITE", "", gitlab.open_mr().merge)
    with pytest.raises(Rejected, match="!123 is merged already"):
        forge.approve(forge.fetch("web/shop", 123).mr)


def test_a_push_at_the_last_moment_is_neither_approved_nor_merged(gitlab, forge):
    mr = gitlab.open_mr()
    for act in (forge.approve, forge.merge):
        seen = forge.fetch("web/shop", 123).mr
        gitlab.before("WRITE", "", mr.push)
        with pytest.raises(Moved):
            act(seen)
    assert (mr.approvals, mr.state, gitlab.count("WRITE")) == ([], "opened", 2)


def test_a_signing_token_is_verified_over_the_id_the_time_and_the_body(gitlab, forge):
    secret = "whsec_" + base64.b64encode(bytes(range(32))).decode()
    headers, body = gitlab.open_mr().delivery("open", secret)
    several = {"webhook-signature": "v1,b2xk " + headers["webhook-signature"]}
    assert forge.event(headers | several, body, secret).delivery == headers["webhook-id"]
    for change, tail in [({"webhook-id": "2"}, b""), ({"webhook-timestamp": "1"}, b""), ({}, b" ")]:
        with pytest.raises(Unverified):
            forge.event(headers | change, body + tail, secret)
    with pytest.raises(Unverified):
        forge.event(*gitlab.mrs[123].delivery("open", "whsec_"), "whsec_")


@pytest.mark.parametrize("gitlab", [OLDEST], indirect=True)
def test_an_old_server_gives_no_delivery_id_and_reports_readiness_as_a_title(gitlab, forge):
    mr = gitlab.open_mr()
    ready, opened = (forge.event(*mr.delivery(action), SECRET) for action in ("ready", "open"))
    assert ready.delivery != opened.delivery
    mr.close()
    assert forge.event(*mr.delivery("push"), SECRET) is None
