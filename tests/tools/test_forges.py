"""What every forge promises. Each test runs against each fake, through what they share."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest

from nodbot.errors import NotDone, ServiceError
from nodbot.tools.forges import connect
from nodbot.tools.forges.api import TooLarge
from nodbot.tools.forges.base import (
    Anchor,
    Busy,
    Event,
    Listed,
    Malformed,
    Moved,
    Rejected,
    Unanchored,
    Unverified,
)
from tests.fakes.forge import BOT, SECRET
from tests.fakes.github import FakeGitHub
from tests.fakes.gitlab import FakeGitLab
from tests.tools.support import anchors_of, no_pauses, numbered, toolbox  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_pauses")
FAKES = [FakeGitLab, FakeGitHub]
MONDAY, HOUR = datetime(2026, 3, 2, 9, tzinfo=UTC), timedelta(hours=1)
SHOP = "web/shop"
OLD = numbered("line", 12)
NEW = "top\n" + OLD.replace("line 2\n", "")
TOP = Anchor("app.py", "app.py", None, 1)


@pytest.fixture(scope="module")
def network():
    """One for all, since loading the authorities costs more than most of these tests."""
    return toolbox().network


@pytest.fixture(params=FAKES, ids=lambda fake: fake.kind)
def fake(request):
    with request.param() as server:
        server.now = MONDAY
        yield server


@pytest.fixture
def forge(fake, network):
    with connect(toolbox(**fake.settings).settings, "work", network) as connected:
        yield connected


@pytest.fixture
def mr(fake):
    fake.hold({"app.py": OLD})
    return fake.open_mr(files={"app.py": NEW})


@pytest.fixture
def seen(forge, mr):
    """The merge request as it was read."""
    return forge.fetch(SHOP, 123).mr


def test_a_list_and_a_proposal_say_who_wants_what_merged_where(fake, forge):
    mr = fake.open_mr(branch="fix", target="next", author="lin", draft=True, title="退款")
    fake.now += HOUR
    mr.label("bug", "needs work")
    fake.open_mr(iid=5).close()
    fake.open_mr(iid=6).merge()
    labels, times = ("bug", "needs work"), (MONDAY, MONDAY + HOUR)
    assert forge.open_requests(SHOP) == [
        Listed(123, mr.head, "退款", "lin", mr.url, True, labels, "fix", "next", *times)
    ]
    found = forge.fetch(SHOP, 123)
    assert (found.author, found.mr.target, found.state) == ("lin", "next", "open")
    assert [forge.fetch(SHOP, number).state for number in (5, 6)] == ["closed", "merged"]


def test_an_idle_poll_of_200_makes_only_the_two_list_requests(fake, forge):
    for number in range(1, 201):
        fake.open_mr(iid=number)
    assert [mr.number for mr in forge.open_requests(SHOP)] == list(range(1, 201))
    assert len(fake.requests) == 2


def test_a_page_that_shifts_lists_nothing_twice_and_a_push_hides_nothing(fake, forge):
    mrs = [fake.open_mr(iid=number) for number in range(1, 104)]
    mrs[0].close()
    fake.now += HOUR
    fake.before("GET", "page=2", lambda: (mrs[0].reopen(), mrs[-1].push(), fake.open_mr(iid=104)))
    numbers = [mr.number for mr in forge.open_requests(SHOP)]
    assert numbers == sorted(set(numbers)) and set(numbers) >= set(range(2, 104))


def test_merged_is_half_open_by_the_time_of_merging_and_stops_early(fake, forge):
    fake.now = MONDAY - 100 * HOUR
    mrs = {number: fake.open_mr(iid=number, files={"a": str(number)}) for number in range(1, 260)}
    for number in range(5, 260):
        mrs[number].merge()
    for hours, number in enumerate((4, 3, 2)):
        fake.now = MONDAY + hours * HOUR
        mrs[number].merge()
    mrs[1].close()
    mrs[4].comment("Thanks")
    mrs[9].comment("This one broke it")
    start = MONDAY.astimezone(timezone(8 * HOUR))
    found = forge.merged(SHOP, start, start + 2 * HOUR)
    assert [(mr.number, mr.merged) for mr in found] == [(4, MONDAY), (3, MONDAY + HOUR)]
    assert len(fake.requests) == 1


def test_only_the_latest_pipeline_of_the_default_branch_and_of_each_head_counts(fake, forge):
    red, mended, pushed, closed, _ = (fake.open_mr(iid=number) for number in range(1, 6))
    for mr in (mended, pushed, closed):
        mr.pipeline("failed")
    fake.pipeline("success")
    fake.pipeline("failed", "other")
    fake.now += HOUR
    main, own = fake.pipeline("failed"), red.pipeline("failed")
    mended.pipeline("success")
    pushed.push({"b.py": "b\n"})
    closed.close()
    requests = forge.open_requests(SHOP)
    found = forge.failing(SHOP, requests)
    assert [(f.branch, f.number, f.at) for f in found] == [
        ("main", None, fake.now),
        ("mr-1", 1, fake.now),
    ]
    assert found[0].url.endswith(f"/{main.id}") and found[1].url.endswith(f"/{own.id}")
    assert len(fake.requests) <= {"gitlab": 5, "github": 7}[fake.kind]
    fake.pipeline("success")
    assert [failure.number for failure in forge.failing(SHOP, requests)] == [1]


def test_a_file_is_read_exactly_from_a_branch_or_from_the_head_of_a_fork(fake, forge):
    path, gbk = ".nodbot/规则 #1?.toml", "你好\r\n".encode("gbk")
    fake.hold({path: gbk, "empty": ""}, "release/1.0")
    mr = fake.open_mr(files={path: "mine"}, target="release/1.0", fork=True)
    assert forge.file(SHOP, path, "release/1.0") == gbk
    assert forge.file(forge.fetch(SHOP, 123).mr.project, path, mr.head) == b"mine"
    assert (forge.file(SHOP, "empty", "release/1.0"), forge.file(SHOP, path, "main")) == (b"", None)


def test_only_a_missing_file_is_none(fake, forge):
    fake.hold({"huge": bytes(10 * 2**20 + 1)})
    with pytest.raises(TooLarge, match="10 MB"):
        forge.file(SHOP, "huge", "main")
    with pytest.raises(Rejected, match="gone"):
        forge.file(SHOP, "a", "gone")
    with pytest.raises(Rejected, match="web/shpo"):
        forge.file("web/shpo", "a", "main")
    fake.down = True
    with pytest.raises(Busy, match="503"):
        forge.file(SHOP, "a", "main")


def test_added_removed_and_unchanged_lines_take_comments(forge, mr):
    found = forge.fetch(SHOP, 123)
    [file] = found.files
    anchors = anchors_of(file)[:4]
    assert [(a.old, a.new) for a in anchors] == [(None, 1), (1, 2), (2, 3), (3, None)]
    made = [forge.comment(found.mr, anchor, "Why?") for anchor in anchors]
    assert [c.new or -c.old for c in mr.comments] == [1, 2, 3, -3]
    listed = forge.own_comments(found.mr)
    assert [(c.id, c.body, c.url) for c in listed] == [(c.id, "Why?", c.url) for c in made]
    assert all(c.url.startswith(mr.url) for c in made)


@pytest.mark.parametrize("wrong", [{"new": 99}, {"path": "other.py"}], ids=str)
def test_a_line_outside_the_diff_is_unanchored(fake, forge, mr, seen, wrong):
    with pytest.raises(Unanchored):
        forge.comment(seen, replace(TOP, **wrong), "Why?")
    assert (mr.comments, mr.notes) == ([], [])


def test_a_comment_after_a_push_is_on_the_commit_that_was_read(forge, mr, seen):
    mr.push({"app.py": OLD + "end\n"})
    forge.comment(seen, TOP, "Why?")
    assert [comment.head for comment in mr.comments] == [seen.head]


def test_a_suggestion_is_exactly_the_code_or_is_left_out(forge, mr, seen):
    exact = ["\tx = 1", "// @all\n/* <!-- */", "```\n@all\n````suggestion\n~~~", "a\n\nb"]
    for code in (*exact, "", "a\r\nb\r", "a\u202eb", "a\rb", "```\n/merge\n```"):
        forge.comment(seen, TOP, "Try:\n/close", code)
    forge.comment(seen, Anchor("app.py", "app.py", 3, None), "Keep it", "x")
    *offered, command, removed = (comment.suggestion for comment in mr.comments)
    assert offered == [*(f"{code}\n" for code in exact), "", "a\nb\n", None, None]
    assert command in (None, "```\n/merge\n```\n") and removed is None
    assert (mr.actions, mr.mentioned, mr.state) == ([], [], "opened")


def test_own_comments_tell_who_resolved_them_and_are_not_notes(fake, forge, mr, seen):
    for n in range(105):
        theirs = mr.comment(str(n), path="app.py", new=1)
    mr.reply(theirs, "A reply", BOT)
    note = forge.write_note(seen, "Summary", None)
    _, fixed, _ = (forge.comment(seen, TOP, body, "x") for body in ("open", "fixed", "dismissed"))
    mr.resolve(mr.comments[-1])
    mr.reply(mr.comments[-1], "No")
    assert forge.edit_comment(seen, fixed, "Fixed\n/merge").body.startswith("Fixed")
    assert forge.resolve(seen, fixed) and forge.resolve(seen, fixed)
    assert [(c.body[:4], c.resolved, c.dismissed) for c in forge.own_comments(seen)] == [
        ("open", False, False),
        ("Fixe", True, False),
        ("dism", True, True),
    ]
    assert (forge.own_notes(seen), mr.actions, mr.comments[-3].suggestion) == ([note], [], None)
    fake.role = "reporter"
    assert not forge.resolve(seen, forge.own_comments(seen)[0])


def test_a_note_is_edited_in_place_and_one_too_long_never_leaves(fake, forge, mr, seen):
    forge.write_note(seen, "two", forge.write_note(seen, "one", None))
    with pytest.raises(Rejected, match=str(forge.longest)):
        forge.write_note(seen, "x" * (forge.longest + 1), None)
    assert ([note.body for note in mr.notes], fake.count("WRITE")) == (["two"], 2)


def test_a_write_whose_reply_is_lost_is_not_repeated_and_can_be_found(fake, forge, mr, seen):
    for write, check in [
        (lambda mr: forge.comment(mr, TOP, "Why?"), forge.own_comments),
        (forge.approve, forge.approved),
        (forge.merge, forge.is_merged),
    ]:
        assert not check(seen)
        fake.lose_reply()
        with pytest.raises(ServiceError) as raised:
            write(seen)
        assert not isinstance(raised.value, NotDone) and check(seen)
    forge.approve(seen)
    forge.merge(seen)
    assert (len(mr.comments), mr.approvals, mr.state) == (1, [("nodbot", mr.head)], "merged")


@pytest.mark.parametrize("blocked", [None, "conflict"])
def test_nothing_but_the_commit_that_was_read_is_approved_or_merged(forge, mr, seen, blocked):
    mr.push({"app.py": "surprise\n"})
    mr.blocked = blocked
    for act in (forge.approve, forge.merge):
        with pytest.raises(Moved, match=mr.head[:7]):
            act(seen)
    assert (mr.approvals, mr.state) == ([], "opened")
    mr.approvals.append(("nodbot", mr.head))
    mr.merge()
    assert not (forge.approved(seen) or forge.is_merged(seen))


def test_nothing_is_approved_or_merged_for_another_target_than_was_read(forge, mr, seen):
    mr.edit(target="live")
    for act in (forge.approve, forge.merge):
        with pytest.raises(Moved, match="live"):
            act(seen)
    assert (seen.target, mr.approvals, mr.state) == ("main", [], "opened")


def test_a_refused_approval_or_merge_does_not_blame_the_token(fake, forge, mr, seen):
    def refused(act):
        with pytest.raises(Rejected) as raised:
            act(seen)
        assert not isinstance(raised.value, Moved | Busy) and "expired" not in str(raised.value)

    mr.author, mr.blocked = "nodbot", "conflict"
    mr.approvals.append(("mei", mr.head))
    refused(forge.approve)
    refused(forge.merge)
    mr.blocked, fake.role = None, "reporter"
    refused(forge.merge)
    assert (forge.approved(seen), mr.state) == (False, "opened")
    fake.token = "another"
    for act in (forge.approve, forge.merge):
        with pytest.raises(Rejected, match="expired"):
            act(seen)


def test_a_short_rate_limit_is_outlasted_and_a_long_one_is_raised_at_once(fake, forge, mr, seen):
    fake.limit(1)
    assert forge.open_requests(SHOP)
    for act in (lambda: forge.open_requests(SHOP), lambda: forge.comment(seen, TOP, "Why?")):
        fake.requests.clear()
        fake.limit(600)
        with pytest.raises(Busy, match=r"1[01] minutes") as raised:
            act()
        assert (raised.value.wait, len(fake.requests)) == (pytest.approx(600, abs=30), 1)
    assert mr.comments == []


def test_a_wrong_project_is_named_and_never_listed_as_empty(forge):
    for ask in (
        forge.open_requests,
        lambda p: forge.merged(p, MONDAY, MONDAY),
        lambda p: forge.failing(p, []),
    ):
        with pytest.raises(Rejected, match="web/shpo"):
            ask("web/shpo")


def test_only_a_new_head_or_readiness_is_an_event(fake, forge, mr):
    mr.push()
    actions = ("open", "reopen", "push", "ready", "label", "reviewer", "close", "merge", "note")
    events = [forge.event(*mr.delivery(action), SECRET) for action in actions]
    assert events == [Event(SHOP, 123, mr.head, e.delivery) for e in events[:4]] + [None] * 5
    assert len({event.delivery for event in events[:4]}) == 4 and fake.requests == []
    headers, body = mr.delivery("push")
    lower = {name.lower(): value for name, value in headers.items()}
    assert forge.event(lower, body, SECRET) == forge.event(headers, body, SECRET)


def test_a_delivery_without_the_secret_is_refused_whatever_it_holds(forge, mr):
    for given, secret in [("wrong", SECRET), (SECRET[:-1], SECRET), ("密钥", SECRET), ("", "")]:
        for action in ("open", "note"):
            with pytest.raises(Unverified):
                forge.event(*mr.delivery(action, given), secret)
    with pytest.raises(Unverified, match="webhook_secret"):
        forge.event({}, b"{", SECRET)


def test_a_verified_delivery_that_is_malformed_says_so(fake, forge, mr):
    good = mr.delivery("open")[1]
    swaps = [(b": 123", b": true"), (mr.head.encode(), b"../x"), (b"web/shop", b"a b")]
    for body in (b"", b"\xff", b"[]", b"{}", b"[" * 10**5, *(good.replace(*s) for s in swaps)):
        with pytest.raises(Malformed, match="JSON"):
            forge.event(*mr.delivery("open", body=body), SECRET)
