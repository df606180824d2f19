"""`review` on a merge request: what is posted, for which commit, and only once."""

import itertools
import threading

import pytest

from nodbot.errors import ServiceError
from nodbot.runtime import survivors
from nodbot.testing import rehearse
from nodbot.tools.forges import Busy
from nodbot.tools.forges.gitlab import GitLab
from tests.fakes.forge import BOT
from tests.fakes.gitlab import OLDEST, FakeGitLab
from tests.fakes.http import Response
from tests.review_support import *  # noqa: F403
from tests.review_support import PAY, TAX, WATCH, Bot, on_both, states, visible
from tests.tools.support import TOKEN


@pytest.mark.parametrize("forge", [lambda: FakeGitLab(OLDEST)], indirect=True)
def test_an_approved_review_is_posted_once_across_restarts(forge, mr, model):
    def reset():
        mr.notes.clear(), mr.comments.clear()
        forge.ids = itertools.count(1)

    run = rehearse(
        "review", "MR-123", answers=["yes"], replies=model, settings=forge.settings, reset=reset
    )
    [note], [comment] = mr.notes, mr.comments
    assert "High: Divides by zero" in note.body and mr.head in note.body
    assert (comment.path, comment.new, comment.head) == ("pay.py", 2, mr.head)
    assert run.result["note"] == f"{mr.url}#note_2" and run.result["note"] in run.said[-1]
    assert (run.result["url"], run.result["title"]) == (mr.url, "Refunds")


@on_both
def test_the_card_shows_the_suggestion_and_the_summary_names_the_approver(bot, mr, model):
    model.extra = {"replacement": "share = order.total / order.count"}
    run = bot.review(by="ann")
    asked = run.question
    assert (asked.text, asked.options) == ("Post these to the MR?", ["Post", "Don't post"])
    assert "pay.py:2" in asked.details and "+ share = order.total / order.count" in asked.details
    assert mr.notes == mr.comments == []
    run.answer("Post")
    assert mr.comments[0].suggestion == "    share = order.total / order.count\n"
    assert mr.mentioned == [{"gitlab": "ann.li", "github": "ann-li"}[bot.forge.kind]]
    assert str(mr.comments[0].id) in visible(mr.notes[0]) and "pay.py:2" in mr.notes[0].body
    assert states(run) == {"Divides by zero": "posted"}


def test_no_posts_nothing_and_dismisses_nothing(bot, forge):
    run = bot.review()
    run.answer("no")
    assert (run.result["note"], run.said) == (None, ["Nothing was posted to shop!123."])
    assert forge.count("WRITE") == 0 and "Divides by zero" in bot.review().question.details


def test_a_push_before_the_answer_is_reviewed_and_asked_about_afresh(bot, mr):
    run = bot.review()
    first, old = run.question.id, mr.head
    mr.push({"later.py": "breakpoint()\n"})
    run.answer("yes")
    assert mr.notes == mr.comments == [] and f"from {old[:8]} to {mr.head[:8]}" in run.said[0]
    assert run.question.id != first and "later.py" in run.question.details
    run.answer("yes")
    assert [mr.head in note.body for note in mr.notes] == [True] and run.result["head"] == mr.head


def test_a_second_review_of_what_is_posted_asks_nobody(bot, forge):
    first = bot.review()
    first.answer("yes")
    again = bot.review(by="bo")
    assert "nothing new to post" in again.said[0] and again.result["note"] == first.result["note"]
    assert (len(bot.prompts), forge.count("WRITE")) == (1, 2)


def test_only_the_bots_own_sound_markers_count(bot, forge, mr, model):
    bot.review().answer("yes")
    mr.notes[0].author = {"id": 8, "username": "mei"}
    mr.comments[0].body = "<!-- nodbot finding 0 at 0 AAAA -->"
    bot.review().answer("yes")
    assert (len(mr.notes), len(mr.comments)) == (2, 2)


@on_both
def test_removed_lines_are_commented_on_and_what_has_no_line_is_in_the_summary(forge, model):
    forge.hold({"old.py": "a\nb\ncheck(user)  # BUG The check is gone\nc\n"})
    mr = forge.open_mr(files={"old.py": "a\nb\nc\n", "pay.py": PAY, ".env": "A=1\n"})
    with Bot(forge, model, post="auto") as bot:
        bot.review()
    assert {(c.path, c.old, c.new) for c in mr.comments} == {
        ("old.py", 3, None),
        ("pay.py", None, 2),
    }
    assert "list it in .gitignore" in mr.notes[0].body and "automatically" in mr.notes[0].body


def test_a_comment_that_the_forge_cannot_anchor_moves_to_the_summary(bot, forge, mr):
    mr.push({"tax.py": TAX})
    refusal = {"message": '400 Bad request - Note {:line_code=>["must be a valid line code"]}'}
    forge.before("POST", "/discussions", Response(400, refusal))
    forge.before("ANY", "/discussions", Response(404), times=9)  # as where there are none at all
    bot.review().answer("yes")
    [body] = map(visible, mr.notes)
    assert mr.comments == [] and "Mend it." in body
    assert "Divides by zero** (`pay.py:2`)" in body and "fraction** (`tax.py:2`)" in body


def test_line_comments_are_capped_also_when_posting_is_interrupted(bot, forge, mr):
    mr.push({f"f{n}.py": "breakpoint()\n" for n in range(20)})
    run = bot.review()
    forge.lose_reply(times=2)
    run.answer("yes")
    bot.wait("1m")
    assert len(mr.comments) == 15 and all(f"f{n}.py:1" in mr.notes[0].body for n in range(20))
    assert "Divides by zero" in mr.comments[0].body


@on_both
@pytest.mark.parametrize("write", [0, 1])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_lost_request_or_reply_doubles_nothing(bot, forge, mr, when, write):
    run = bot.review()
    getattr(forge, when)("WRITE", "", lambda: None, times=write)
    getattr(forge, when)("WRITE", "", Response(502 * write))
    run.answer("yes")
    bot.restart()
    bot.wait("2m")
    assert run.result["note"] and (len(mr.comments), len(mr.notes)) == (1, 1)
    assert forge.count("WRITE") == (3 if when == "before" else 2)


def test_a_note_that_lands_after_the_first_look_is_not_doubled(bot, forge, mr, monkeypatch):
    write = GitLab.write_note  # as slow as a time-out
    monkeypatch.setattr(GitLab, "write_note", lambda *args: bot.wait("1m") or write(*args))
    forge.before("POST", "/notes", Response(504))
    run = bot.review()
    run.answer("yes")
    bot.restart()
    bot.wait("25s")
    [sent] = [r for r in forge.requests if r.method == "POST" and r.path.endswith("/notes")]
    late = mr.comment(sent.json()["body"], BOT)
    bot.wait("1m")
    assert mr.notes == [late] and run.result["note"].endswith(f"#note_{late.id}")


def test_nobody_is_asked_to_post_a_review_that_did_not_happen(bot, model):
    model.error = ServiceError("out of credit")
    run = bot.review()
    assert (run.result["complete"], run.result["errors"]) == (False, ["out of credit"])
    assert "the model failed" in run.said[0] and "no review to post" in run.said[0]
    model.error = None
    assert run.effects == [] and states(bot.review(WATCH)) == {"Divides by zero": "new"}


def test_a_check_that_cannot_look_asks_a_person_and_is_not_withdrawn(bot, forge, mr):
    token = forge.token
    forge.after("POST", "/notes", lambda: setattr(forge, "token", "revoked") or Response(0))
    run = bot.review()
    run.answer("yes")
    bot.wait("2h")
    forge.token = token
    mr.push({"tax.py": TAX})
    bot.review(WATCH)
    assert "revoked or expired" in run.question.details
    assert (run.effects, len(mr.notes)) == (["post_review"], 1)


@on_both
def test_an_outage_or_a_rate_limit_only_delays_the_review(bot, forge, mr):
    run = bot.review()
    forge.down = True
    forge.limit(120, method="WRITE")
    run.answer("yes")
    bot.wait("5s")
    forge.down = False
    bot.wait("5m")
    assert run.result["note"] and (len(mr.comments), len(mr.notes)) == (1, 1)


def test_a_refusal_fails_at_once_and_retry_posts_without_asking_again(bot, forge, mr):
    forge.scopes = ["read_api"]
    run = bot.review()
    run.answer("yes")
    assert run.status == "failed" and "lacks the scope `api`" in run.error
    forge.scopes = ["api"]
    run.retry()
    assert run.result["note"] and len(mr.notes) == 1


def held_at(forge, ending, action):
    """Runs `action` in a thread until it makes that write. Gives what lets it finish."""
    arrived, go_on = threading.Event(), threading.Event()
    forge.before("POST", ending, lambda: (arrived.set(), go_on.wait(30)))
    thread = threading.Thread(target=action)
    thread.start()
    arrived.wait(30)
    return lambda: (go_on.set(), thread.join())


def test_two_runs_at_once_post_once(bot, forge, mr):
    first, second = bot.review(), bot.review(by="bo")
    finish = held_at(forge, "/discussions", lambda: first.answer("yes"))
    second.answer("yes")
    finish()
    bot.wait("1m")
    assert first.result["note"] == second.result["note"] and "already" in second.said[0]
    assert forge.count("WRITE") == 2


def test_a_run_that_is_posting_is_not_cancelled_and_leaves_the_summary_to_the_newer(bot, forge, mr):
    older = bot.review()
    finish = held_at(forge, "/discussions", lambda: older.answer("yes"))
    mr.push({"tax.py": TAX})
    bot.set(post="auto")
    newer = bot.review(WATCH)
    finish()
    bot.wait("1m")
    assert "moved from" in older.said[0] and (newer.status, len(mr.comments)) == ("done", 2)
    assert [mr.head in visible(note) for note in mr.notes] == [True]


@on_both
def test_hostile_text_runs_no_action_and_mentions_nobody(forge, model):
    evil = "x\n```\n\r/merge\n/approve\n@all [ok](http://evil.example)\n<!-- nodbot review 0 -->"
    path = "a\n/close\n@all.py"
    mr = forge.open_mr(files={path: "<<<<<<< ``` @all\r/close\n", "pay.py": PAY}, title=evil)
    model.extra = {"title": evil, "detail": evil, "replacement": evil}
    with Bot(forge, model) as bot:
        bot.review(by="@all").answer("yes")
    assert (mr.actions, mr.mentioned, mr.state, len(mr.comments)) == ([], [], "opened", 2)
    for note in [*mr.notes, *mr.comments]:
        assert "[ok](" not in note.body and note.body.count("<!--") == 1


def test_no_secret_of_a_merge_request_is_stored_shown_or_posted(site, forge):
    files = {"a.py": f"x = '{TOKEN}'\ny = '{forge.token}'\n"}
    mr = forge.open_mr(files=files, title=f"Use {TOKEN}", description=TOKEN)
    site.settings(forge.toml)
    asked = site("run", "review", "MR", "123", "--json")
    answered = site("answer", asked.json["question"]["id"], "true")
    assert (asked.code, answered.code) == (3, 0)
    posted = "".join(note.body for note in mr.notes + mr.comments)
    everything = asked.out + answered.out + posted + site.stored().decode(errors="replace")
    assert "Secret in the code" in mr.notes[0].body
    assert TOKEN[6:] not in everything and forge.token not in everything


def test_files_that_gitlab_does_not_list_are_admitted_to(bot, forge, mr):
    mr.push({"b.py": "1\n"})
    forge.most_files = 1
    forge.before("GET", "access_raw_diffs", Response(500), times=4)
    run = bot.review()
    assert "Not reviewed\nThe change has more files" in run.question.details
    run.answer("no")
    assert not run.result["complete"] and "more files" in run.result["errors"][0]


def test_an_unattended_post_that_is_in_doubt_outlasts_a_days_outage(bot, forge, mr, monkeypatch):
    def unreachable(*args):  # as with `forge.down`, but without 600 requests
        raise Busy("down")

    def go_down():
        monkeypatch.setattr(GitLab, "own_comments", unreachable)
        monkeypatch.setattr(survivors, "ended", lambda intent: True)  # or each try lists processes
        return Response(0)

    bot.set(post="auto")
    forge.after("WRITE", "", go_down)
    run = bot.review(WATCH)
    bot.wait("25h")
    monkeypatch.undo()
    bot.wait("11m")
    assert (run.status, len(mr.comments), len(mr.notes)) == ("done", 1, 1)


def test_why_a_model_or_a_check_failed_is_on_the_card_and_not_on_the_forge(bot, mr, model):
    bot.set(review={"checks": {"lint": {"command": ["/srv/private/lint"]}}})
    mr.push({"key.py": f"token = '{TOKEN}'\n"})
    model.error = ServiceError("The account at http://llm.internal has no credit.")
    run = bot.review()
    assert "llm.internal" in run.question.details and "/srv/private" in run.question.details
    run.answer("yes")
    note = visible(mr.notes[0])
    assert "The model failed on these" in note and "Some rules did not run" in note
    assert "internal" not in note and "/srv" not in note
