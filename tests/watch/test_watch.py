"""`watch` and the forges' hooks."""

import pytest

from nodbot.people import Conversation
from nodbot.testing import Harness
from nodbot_handlers import schedules
from nodbot_handlers.router import Request, Router
from nodbot_handlers.web.hooks import Rejection
from tests.fakes.gitlab import FakeGitLab
from tests.support import eventually
from tests.watch.team import WATCH
from tests.web.hosting import Web


def test_each_head_is_reviewed_once_and_the_channel_is_told(either):
    mr = either.forge.open_mr(files={"a.py": "x = 1 / 0\n"})
    either.configure()
    either.poll()
    either.poll()
    [(channel, text)] = either.host.posts
    assert (channel, "Division by zero" in text, mr.notes) == ("team", True, [])
    mr.push({"b.py": "y = 2 / 0\n"})
    either.poll()
    either.poll()
    assert [run.status for run in either.reviews] == ["done", "done"]
    assert (len(either.host.posts), len(either.model.chats)) == (2, 2)


def test_an_idle_poll_of_200_asks_only_for_the_list(either):
    for number in range(1, 201):
        either.host.now += 1
        either.forge.open_mr(iid=number)
    either.configure()
    either.poll()
    assert either.reviewed == [196, 197, 198, 199, 200]  # a first start floods nobody
    assert "195 older merge requests" in either.host.posts[0][1]
    before = len(either.host.posts), len(either.model.chats)
    either.forge.requests.clear()
    either.poll()
    assert [
        r.path.rpartition("/")[2] in ("pulls", "merge_requests") for r in either.forge.requests
    ] == [True] * 2
    assert (len(either.host.posts), len(either.model.chats)) == before
    either.forge.mrs[7].push({"late.py": "z = 1\n"})
    either.poll()
    assert either.reviewed[0] == 7


def test_a_burst_is_spread_over_polls(team):
    team.configure()
    team.poll()
    for number in range(1, 13):
        team.forge.open_mr(iid=number)
    team.poll()
    assert len(team.reviewed) == 10
    team.poll()
    assert team.reviewed == list(range(1, 13))


def test_filters(team):
    cases = [
        {},
        {"target": "release/2.1"},
        {"draft": True},
        {"author": "dependabot[bot]"},
        {"labels": ["No-Review", "bug"]},
        {"target": "experiment"},
        {"author": "dependaboto"},
    ]
    for number, values in enumerate(cases, 1):
        team.forge.open_mr(iid=number, **values)
    filters = """
        [watch]
        authors = "!@dependabot[bot]"
        labels = ["!no-review"]
        branches = ["main", "release/*"]
    """
    team.configure(WATCH + filters)
    team.poll()
    assert team.reviewed == [1, 2, 7]
    team.forge.mrs[3].edit(draft=False)
    team.poll()
    assert team.reviewed == [1, 2, 3, 7]


def test_a_failing_review_stops_no_other_is_tried_five_times_and_is_told_of_once(team):
    bad = team.forge.open_mr(iid=1, files={"a.py": "unreadable = 1\n"})
    team.forge.open_mr(iid=2)
    team.configure()
    for _ in range(6):
        team.poll()
    assert team.reviewed == [1, 1, 1, 2]
    for _ in range(12):
        team.poll(120)
    assert team.reviewed == [1, 1, 1, 1, 1, 2]
    [_, (_, told)] = team.host.posts
    assert ("A review failed 3 times" in told, "shop!1" in told, "no credit" in told) == (True,) * 3
    bad.push({"a.py": "a = 1\n"})
    team.poll()
    assert team.reviews[-1].status == "done"


def test_a_repository_that_is_down_stops_no_other_and_is_reported_once(team):
    team.forge.open_mr()
    team.configure(repo='[repos.gone]\nforge = "work"\nproject = "web/gone"\n')
    for _ in range(3):
        team.poll()
    assert team.reviewed == [123]
    assert sum("gone" in text for _, text in team.host.posts) == 1


def test_a_review_that_someone_asked_for_counts(team):
    team.forge.open_mr()
    team.configure("")
    app = team.host.app
    Router(app).handle(
        Request(app.setup().access.operator(), Conversation("terminal")), "review 123"
    )
    team.poll()
    team.configure()
    team.poll()
    assert [run.status for run in team.reviews] == ["waiting"]


def test_a_push_back_to_an_earlier_head_is_reviewed(team):
    mr = team.forge.open_mr(files={"a.py": "x = 1 / 0\n"})
    first = mr.head, mr.entries
    team.configure()
    team.poll()
    mr.push({"a.py": "x = 1\n"})
    team.poll()
    mr.head, mr.entries = first
    for _ in range(3):
        team.poll()
    assert [run.end["result"]["head"] for run in team.reviews][2:] == [mr.head]


def test_run_by_hand_it_reports_and_its_reviews_ask_nobody(team):
    team.forge.open_mr()
    with Harness(settings=team.forge.settings) as bot:
        result = bot.start("watch").result
        assert (result["open"], bot.run(result["started"][0]).status) == (1, "done")
        assert bot.start("watch", "shop").result["started"] == []
        bot.configure({})
        assert "forge and a project" in bot.start("watch").error


# Hooks


@pytest.mark.parametrize("first", ["hook", "poll", "both"])
def test_a_hook_and_a_poll_give_one_review(either, first):
    either.configure()
    either.poll()
    mr = either.forge.open_mr()
    if first == "poll":
        either.poll()
    delivery = mr.delivery("open")
    assert either.deliver(*delivery) == either.deliver(*delivery)
    either.poll(5 if first == "both" else 0)
    assert [channel for channel, _ in either.host.posts] == ["team"]
    either.poll()
    assert either.reviewed == [123]


def test_only_a_verified_push_to_a_configured_project_starts_anything(either):
    mr = either.forge.open_mr()
    either.configure("")
    with pytest.raises(Rejection) as wrong:
        either.hook(mr, "push", secret="guess")
    with pytest.raises(Rejection) as malformed:
        either.hook(mr, "push", body=b"{")
    assert (wrong.value.status, malformed.value.status) == (401, 400)
    assert either.hook(mr, "label") == "Nothing to review."
    either.forge.project = "other/project"
    assert "not under [repos]" in either.hook(mr, "open")
    assert either.host.runs == []


def test_pausing_the_watch_pauses_its_hooks(team):
    team.configure(WATCH)
    team.poll()
    operator = team.host.app.setup().access.operator()
    schedules.order(team.host.app, operator, "mrs", "pause")
    assert team.hook(team.forge.open_mr(), "open") == "The watch is paused."


def test_a_hook_that_comes_before_the_list_shows_its_commit_waits_for_it(team):
    team.configure("")
    mr = team.forge.open_mr()
    delivery = mr.delivery("open")
    del team.forge.mrs[mr.iid]
    team.deliver(*delivery)
    team.poll(0)
    team.forge.mrs[mr.iid] = mr
    team.poll(1)
    assert team.reviewed == [123]


def test_the_hook_needs_no_token_on_the_real_server(site, monkeypatch):
    with FakeGitLab() as gitlab, Web(site, monkeypatch) as web:
        mr = gitlab.open_mr(files={"a.py": "breakpoint()\n"})
        web(settings=gitlab.toml + 'post = "auto"\n')
        headers, body = mr.delivery("open")
        stranger = web.client(None)
        assert stranger.post("/hooks/github", headers=headers, content=body).status_code == 401
        assert stranger.post("/hooks/gitlab", headers=headers, content=body).status_code == 200
        eventually(lambda: mr.notes)
