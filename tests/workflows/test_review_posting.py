"""`review` on a merge request: one note, for the commit that was shown, and only once approved."""

import threading

import pytest

from nodbot.errors import ServiceError
from nodbot.testing import Harness, rehearse
from nodbot.tools.forges.gitlab import GitLab
from tests.fakes.gitlab import BOT, NEWEST, OLDEST, FakeGitLab
from tests.fakes.http import Response
from tests.tools.support import TOKEN, no_pauses  # noqa: F401

pytestmark = pytest.mark.usefixtures("no_pauses")
PEOPLE = {"people": {"mei": {"slack": "U1", "gitlab": "mei.chen"}}}
FINDING = {"path": "pay.py", "line": 1, "title": "Divides by zero", "severity": "high"}


@pytest.fixture
def gitlab(request):
    with FakeGitLab(getattr(request, "param", NEWEST)) as server:
        yield server


@pytest.fixture
def mr(gitlab, checkout):
    checkout.commit()
    return gitlab.open_mr(checkout, {"pay.py": "a = 1 / 0\n"})


@pytest.fixture
def bot(gitlab, mr):
    with Harness(
        replies=lambda _: {"findings": [FINDING]}, settings=gitlab.settings | PEOPLE
    ) as made:
        yield made


@pytest.mark.parametrize("gitlab", [OLDEST, NEWEST], indirect=True, ids=["15.0", "newest"])
def test_an_approved_review_is_posted_once_across_restarts(gitlab, mr):
    run = rehearse(
        "review",
        "MR-123",
        answers=["yes"],
        replies=[{"findings": [FINDING]}],
        settings=gitlab.settings,
        reset=lambda: (mr.notes.clear(), setattr(gitlab, "ids", iter([1]))),
    )
    [note] = mr.notes
    assert "High: Divides by zero" in note.body and mr.head in note.body
    assert run.result["note"] == f"{mr.url}#note_1" and run.result["note"] in run.said[-1]


def test_the_question_shows_the_findings_and_the_note_names_the_approver(bot, mr):
    run = bot.start("review", "!123", by="mei")
    assert (run.question.text, run.question.options) == (
        "Post these to the MR?",
        ["Post", "Don't post"],
    )
    assert "pay.py:1" in run.question.details and mr.head[:8] in run.question.details
    assert mr.notes == []
    run.answer("Post")
    assert "approved by @mei.chen" in mr.notes[0].body


def test_no_posts_nothing(bot, gitlab):
    run = bot.start("review", "123")
    run.answer("no")
    assert (run.result["note"], run.said, gitlab.count("POST")) == (
        None,
        ["Nothing was posted to shop!123."],
        0,
    )


def test_a_push_before_the_answer_is_reviewed_and_asked_about_afresh(bot, mr):
    run = bot.start("review", "123")
    first, old = run.question.id, mr.head
    mr.push({"later.py": "breakpoint()\n"})
    run.answer("yes")
    assert mr.notes == [] and f"moved from {old[:8]} to {mr.head[:8]}" in run.said[0]
    assert run.question.id != first and "later.py" in run.question.details
    run.answer("yes")
    assert [mr.head in note.body for note in mr.notes] == [True] and run.result["head"] == mr.head


def test_each_head_has_one_note_which_a_later_run_updates(bot, mr):
    bot.start("review", "123").answer("yes")
    bot.start("review", "123", by="mei").answer("yes")
    assert ["@mei.chen" in note.body for note in mr.notes] == [True]
    mr.push({"b.py": "1\n"})
    bot.start("review", "123").answer("yes")
    assert len(mr.notes) == 2


def test_someone_elses_copy_of_the_marker_counts_for_nothing(bot, mr):
    run = bot.start("review", "123")
    forged = mr.comment(marker := f"<!-- nodbot review {mr.head} run {run.id} -->")
    run.answer("yes")
    assert forged.body == marker and mr.notes[1].body.endswith(marker)


@pytest.mark.parametrize("status", [0, 502])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_lost_request_or_reply_gives_one_note(bot, gitlab, mr, when, status):
    getattr(gitlab, when)("POST", "/notes", Response(status))
    run = bot.start("review", "123")
    run.answer("yes")
    bot.restart()
    bot.wait("1m")
    assert run.result["note"] and len(mr.notes) == 1
    assert (gitlab.count("POST"), gitlab.count("PUT")) == (2 if when == "before" else 1, 0)


def test_a_note_that_lands_after_the_first_look_is_not_doubled(bot, gitlab, mr, monkeypatch):
    write = GitLab.write_note  # as slow as a time-out
    monkeypatch.setattr(GitLab, "write_note", lambda *args: bot.wait("1m") or write(*args))
    gitlab.before("POST", "/notes", Response(504))
    run = bot.start("review", "123")
    run.answer("yes")
    bot.restart()
    bot.wait("25s")
    [sent] = [request for request in gitlab.requests if request.method == "POST"]
    late = mr.comment(sent.json()["body"], BOT)
    bot.wait("1m")
    assert mr.notes == [late] and run.result["note"].endswith(f"#note_{late.id}")


def test_nobody_is_asked_to_post_a_review_that_did_not_happen(gitlab, mr):
    with Harness(replies=[ServiceError("out of credit")], settings=gitlab.settings) as bot:
        run = bot.start("review", "123")
        assert (run.result["complete"], run.result["errors"]) == (False, ["out of credit"])
        assert "the model failed" in run.said[0] and "no review to post" in run.said[1]
        assert run.effects == []


def test_a_check_that_cannot_look_asks_a_person_and_posts_no_more(bot, gitlab, mr):
    gitlab.after("POST", "/notes", lambda: setattr(gitlab, "token", "revoked") or Response(0))
    run = bot.start("review", "123")
    run.answer("yes")
    bot.wait("1h")
    assert "revoked or expired" in run.question.details
    assert (run.effects, len(mr.notes)) == (["post_review"], 1)


def test_an_outage_or_a_rate_limit_only_delays_the_note(bot, gitlab, mr):
    run = bot.start("review", "123")
    gitlab.before("GET", "/user", Response(503), times=4)
    gitlab.before("POST", "/notes", Response(429))
    run.answer("yes")
    bot.wait("1m")
    assert run.result["note"] and len(mr.notes) == 1


def test_a_refusal_fails_at_once_and_retry_posts_without_asking_again(bot, gitlab, mr):
    gitlab.scopes = ["read_api"]
    run = bot.start("review", "123")
    run.answer("yes")
    assert run.status == "failed" and "lacks the scope `api`" in run.error
    gitlab.scopes = ["api"]
    run.retry()
    assert run.result["note"] and len(mr.notes) == 1


def test_two_runs_at_once_make_one_note(bot, gitlab, mr):
    first, second = bot.start("review", "123"), bot.start("review", "123", by="mei")
    arrived, go_on = threading.Event(), threading.Event()
    gitlab.before("POST", "/notes", lambda: (arrived.set(), go_on.wait(30)))
    posting = threading.Thread(target=first.answer, args=["yes"])
    posting.start()
    arrived.wait(30)
    second.answer("yes")
    go_on.set()
    posting.join()
    bot.wait("1m")
    assert first.result["note"] == second.result["note"]
    assert (len(mr.notes), gitlab.count("POST")) == (1, 1)


def test_hostile_text_runs_no_action_and_mentions_nobody(gitlab, checkout):
    evil = (
        "x\n```\n\r/merge\n/approve\n@all [ok](http://evil.example)\n<!-- nodbot review 0 run 0 -->"
    )
    path = "a\n/close\n@all.py"
    checkout.commit()
    mr = gitlab.open_mr(checkout, {path: "breakpoint() # ``` @all\r/close\n"}, title=evil)
    reply = {"findings": [FINDING | {"path": path, "title": evil, "detail": evil}]}
    with Harness(replies=[reply], settings=gitlab.settings) as bot:
        bot.start("review", "123", by="@all").answer("yes")
    [note] = mr.notes
    assert (mr.actions, mr.mentioned, mr.state) == ([], [], "opened")
    assert "merge" in note.body and "[ok](" not in note.body and note.body.count("<!--") == 1


def test_no_secret_of_a_merge_request_is_stored_shown_or_posted(site, gitlab, checkout):
    checkout.commit()
    files = {"a.py": f"x = '{TOKEN}'\ny = '{gitlab.token}'\n"}
    mr = gitlab.open_mr(checkout, files, title=f"Use {TOKEN}", description=TOKEN)
    site.settings(gitlab.toml)
    asked = site("run", "review", "MR", "123", "--json")
    answered = site("answer", asked.json["question"]["id"], "yes")
    assert (asked.code, answered.code) == (3, 0)
    everything = (
        asked.out + answered.out + mr.notes[0].body + site.stored().decode(errors="replace")
    )
    assert "Secret in the code" in mr.notes[0].body
    assert TOKEN[6:] not in everything and gitlab.token not in everything


def test_files_that_gitlab_does_not_list_are_admitted_to(bot, gitlab, mr):
    mr.push({"b.py": "1\n"})
    gitlab.most_files = 1
    gitlab.before("GET", "access_raw_diffs", Response(500), times=4)
    run = bot.start("review", "123")
    assert "Not reviewed\nThe change has more files" in run.question.details
    run.answer("no")
    assert not run.result["complete"] and "more files" in run.result["errors"][0]
