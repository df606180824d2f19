"""`watch` and the forges' hooks."""

from unittest.mock import Mock

import pytest

from nodbot.errors import UsageError
from nodbot.people import Conversation
from nodbot.testing import Harness
from nodbot_handlers.router import Request, Router
from nodbot_handlers.web.hooks import Rejection
from tests.fakes.gitlab import FakeGitLab
from tests.schedules.hosting import Killed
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
    assert either.reviews[0].start["command"] in ("review shop!123", "review shop#123")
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


def test_a_second_repository_that_goes_down_is_reported_once_too(team):
    team.configure(repo='[repos.gone]\nforge = "work"\nproject = "web/gone"\n')
    told = []
    for down in (False, False, True, True, True, False, True):
        team.forge.down = down
        team.poll()
        told.append(len(team.host.posts))
    assert told == [1, 1, 2, 2, 2, 2, 3]
    assert "shop" in team.host.posts[1][1] and "gone" not in team.host.posts[1][1]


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


def start_only(team):
    """A poll, whose review has not taken a step yet."""
    team.host.now += 300
    team.host.ticker.tick()
    team.host.app.engine.advance(team.host.runs[-1].id)
    return team.reviews[-1].id


def test_a_review_that_ended_without_reading_the_head_is_started_again(team):
    mr = team.forge.open_mr()
    team.configure()
    start_only(team)
    mr.close()
    team.poll(0)
    mr.reopen()
    team.poll()
    team.poll()
    assert [bool(run.end["result"]) for run in team.reviews] == [False, True]


def test_a_head_that_another_run_took_and_then_dropped_is_reviewed(team):
    team.forge.open_mr()
    team.configure()
    app, mine = team.host.app, start_only(team)
    operator = app.setup().access.operator()
    other = Router(app).handle(Request(operator, Conversation("terminal")), "review 123").run
    with pytest.raises(Killed), pytest.MonkeyPatch.context() as patch:
        patch.setattr("nodbot.tools.reviews.fetching.markers.read", Mock(side_effect=Killed))
        app.engine.advance(other)
    assert app.engine.advance(mine).history.end["result"] is None
    app.engine.cancel(other, operator)
    app.engine.advance(other)
    team.poll()
    assert team.host.titles == ["Review of shop!123"]


@pytest.mark.parametrize(("ending", "again"), [("blocked", True), ("cancelled", False)])
def test_only_a_person_stops_the_tries_and_that_outlasts_the_run(team, ending, again):
    team.forge.open_mr()
    team.configure()
    app, run = team.host.app, start_only(team)
    if ending == "blocked":  # as after an upgrade
        end = {"type": "end", "at": team.host.now, "status": ending, "error": "Changed"}
        app.store.open(run).append(end)
    else:
        app.engine.cancel(run, app.setup().access.operator())
    for _ in range(3):
        team.poll()
        app.store.prune(60)
    assert len(team.model.chats) == again


def test_tries_stay_bounded_and_are_told_of_once_when_their_runs_are_pruned(team):
    team.configure()
    team.poll()
    team.hook(team.forge.open_mr(files={"a.py": "unreadable = 1\n"}), "open")
    team.poll(0)
    for _ in range(8):
        team.poll(240)
        team.host.app.store.prune(60)
    assert (len(team.model.chats), team.host.titles) == (5, ["review failed"])


def test_run_by_hand_it_reports_and_its_reviews_ask_nobody(team):
    team.forge.open_mr()
    with Harness(settings=team.forge.settings) as bot:
        result = bot.start("watch").result
        assert (result["open"], bot.run(result["started"][0]).status) == (1, "done")
        assert bot.start("watch", "shop").result["started"] == []
        bot.configure({})
        with pytest.raises(UsageError, match="forge and a project"):
            bot.start("watch")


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


def test_a_hook_finds_a_project_that_is_configured_by_its_id(team):
    team.host.configure(team.forge.toml.replace("web/shop", "42"))
    team.hook(team.forge.open_mr(), "open")
    team.poll(0)
    assert team.reviewed == [123]


def test_pausing_the_watch_pauses_its_hooks(team):
    team.configure(WATCH)
    team.poll()
    operator = team.host.app.setup().access.operator()
    Router(team.host.app).handle(Request(operator, Conversation("terminal")), "schedules pause mrs")
    assert team.hook(team.forge.open_mr(), "open") == "The watch is paused."


def test_a_hook_past_its_rate_is_told_so_and_not_turned_off(team, monkeypatch):
    monkeypatch.setattr("nodbot.runtime.engine.MOST_STARTS", 1)
    team.configure("")
    taken = team.deliver(*(first := team.forge.open_mr().delivery("open")))
    assert "which is the limit" in team.hook(team.forge.open_mr(), "open")
    assert team.deliver(*first) == taken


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
