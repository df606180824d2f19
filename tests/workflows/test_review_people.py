"""Who is told of a review, who may post which findings, and who may approve and merge."""

import pytest

from nodbot.errors import ServiceError, UsageError
from nodbot.replay.history import History
from nodbot.testing import Refused
from nodbot.tools.reviews import ledger
from tests.review_support import *  # noqa: F403
from tests.review_support import PAY, TAX, WATCH, cards, on_both, states, visible
from tests.store.runs import BARE

TWO_LEADS = {"review": {"approvers": ["leads"], "quorum": 2}}
BUTTONS = {"approve-mr": ["leads"], "merge": ["ann"]}


@on_both
def test_an_unattended_review_only_notifies_and_its_button_posts_once(bot, forge, mr):
    run = bot.review(WATCH)
    [card] = cards(run)
    assert card.mention == ("mei",)
    assert [b.label for b in card.buttons] == ["Post", "Useful", "Wrong"]
    assert (run.status, forge.count("WRITE")) == ("done", 0)
    first, second = bot.click(run, "Post"), bot.click(run, "Post", by="bo")
    assert "already" in second.said[0] and states(first) == {"Divides by zero": "posted"}
    assert (forge.count("WRITE"), len(bot.prompts)) == (2, 1) and "@ann" in mr.notes[0].body


def test_the_button_posts_what_its_card_showed_and_only_at_that_head(bot, forge, mr, model):
    model.blind = True
    run = bot.review(WATCH)
    model.blind = False
    bot.review(fresh=True).answer("no")
    bot.click(run, "Post")
    assert mr.comments == [] and "No open findings" in mr.notes[0].body

    mr.push({"tax.py": TAX})
    run = bot.review(WATCH)
    assert "Found earlier, and not posted\nHigh: Divides by zero (pay.py:2)" in run.said[0]
    mr.rebase()
    assert not any(bot.review(WATCH).said)
    late = bot.click(run, "Post")
    assert "has moved" in late.said[0] and forge.count("WRITE") == 1
    bot.click(late, "Review the new commit").answer("yes")
    assert len(mr.comments) == 2


def test_post_takes_only_a_review_of_the_same_merge_request(bot, forge):
    forge.open_mr(iid=7)
    other = bot.start("review", "7", by=WATCH)
    with pytest.raises(UsageError, match="is none"):
        bot.review(post=other.id)
    with pytest.raises(UsageError, match="no run nothing"):
        bot.review(post="nothing")


def test_post_just_before_the_review_has_ended_says_to_try_again():
    start = BARE | {"type": "start", "format": 1, "id": "abc123", "workflow": "review"}
    for more in ([], [{"type": "wait", "at": 2, "due": None, "queue": "default"}]):
        with pytest.raises(UsageError, match="Try again in a moment"):
            ledger.shown_by(History([start, *more]), "abc123", "key")


def test_a_head_is_reviewed_once_and_a_closed_request_not_at_all(bot, mr):
    asking = bot.review()
    skipped = [bot.review(WATCH)]
    asking.answer("no")
    skipped.append(bot.review("hook:work"))
    mr.push({"tax.py": TAX})
    mr.close()
    skipped.append(bot.review(WATCH))
    assert [(run.result, run.said) for run in skipped] == [(None, [])] * 3
    assert len(bot.prompts) == 1


def test_a_head_is_left_to_the_run_that_holds_it_until_that_fails(bot, forge, mr, model):
    bot.set(post="auto")
    model.error = ServiceError("out of credit")
    failed = bot.review(WATCH)
    assert (failed.status, failed.said) == ("failed", []) and "out of credit" in failed.error

    model.error = None
    forge.limit(600, method="WRITE")
    held = bot.review(WATCH)
    assert (held.status, bot.review(WATCH).result) == ("waiting", None)
    held.cancel()
    again = bot.review(WATCH)
    assert not any(again.said) and (len(mr.comments), len(bot.prompts)) == (1, 2)


@pytest.mark.parametrize("by", ["mei", WATCH])
def test_ask_and_never_hold_whoever_started_it(bot, forge, mr, by):
    bot.set(post="never")
    run = bot.review(by)
    assert [b.label for b in cards(run)[0].buttons] == ["Useful", "Wrong"]
    with pytest.raises(Refused, match="never"):
        bot.review(post=run.id)
    assert forge.count("WRITE") == 0
    bot.set(post="Ask")
    mr.push({"b.py": "1\n"})
    bot.review(by).answer("yes", by="mei")
    assert len(mr.comments) == 1


def test_findings_that_are_not_chosen_are_dismissed_for_good(bot, mr):
    mr.push({"tax.py": TAX})
    offer = bot.review(WATCH)
    run = bot.review()
    assert run.question.options == ["Post", "Don't post", "Choose…"]
    run.answer("Choose…")
    assert "2. High: Rate is not a fraction" in run.question.details
    run.answer("2")
    assert states(run) == {"Rate is not a fraction": "posted", "Divides by zero": "dismissed"}
    assert "already" in bot.click(offer, "Post").said[0]
    mr.push({"tax.py": "import os\n" + TAX})
    bot.review(fresh=True).answer(True)
    assert [c.path for c in mr.comments] == ["tax.py"] and "Divides" not in visible(mr.notes[0])


def test_choosing_nothing_posts_nothing(bot, forge, mr):
    mr.push({"tax.py": TAX})
    run = bot.click(bot.review(WATCH), "Choose…")
    run.answer("none")
    assert set(states(run).values()) == {"dismissed"} and forge.count("WRITE") == 0


def test_more_findings_than_a_question_can_offer_share_its_last_option(bot, mr):
    mr.push({f"f{n}.py": "breakpoint()\n" * 20 for n in range(6)})
    run = bot.review(choose=True)
    assert (len(run.question.options), run.question.options[-1]) == (100, "The other 22")
    run.answer([100])
    assert [f["state"] for f in run.result["findings"]].count("posted") == 22


@pytest.mark.parametrize("how", ["question", "Choose…", "Post"])
def test_a_quorum_covers_what_is_posted_in_the_end(bot, forge, mr, how):
    bot.set(approvals=TWO_LEADS)
    mr.push({"tax.py": TAX})
    run = bot.review() if how == "question" else bot.click(bot.review(WATCH), how, by="mei")
    if how == "question":
        run.answer("yes", by="bo")
        run.answer("choose", by="ann")
    if how != "Post":
        run.answer("1", by="ann" if how == "question" else "mei")
        assert "Dismissed\nHigh: Rate is not a fraction" in run.question.details
    with pytest.raises(Refused):
        run.answer("yes", by="mei")
    run.answer("yes", by="ann")
    assert forge.count("WRITE") == 0
    run.answer("yes", by="bo")
    assert len(mr.comments) == 1 + (how == "Post") and "by @ann.li, bo" in mr.notes[0].body


@on_both
def test_approve_and_merge_act_once_on_the_reviewed_commit(bot, forge, mr):
    bot.set(access=BUTTONS)
    run = bot.review(WATCH)
    with pytest.raises(Refused):
        bot.click(run, "Merge", by="bo")
    forge.lose_reply()
    approving = bot.click(run, "Approve", by="bo")
    bot.wait("1m")
    assert mr.approvals == [("nodbot", mr.head)] and "for bo" in approving.said[0]
    merging = bot.click(run, "Merge")
    assert (merging.question.text[-10:], mr.state) == ("into main?", "opened")
    forge.lose_reply()
    merging.answer("yes")
    bot.wait("1m")
    assert (merging.status, mr.state, forge.count("WRITE")) == ("done", "merged", 2)
    assert "merged already" in bot.click(run, "Merge").said[0]


@on_both
def test_neither_acts_on_a_head_or_a_target_that_has_moved(bot, forge, mr):
    bot.set(access=BUTTONS)
    run = bot.review(WATCH)
    retargeted, pushed = bot.click(run, "Merge"), bot.click(run, "Merge")
    forge.hold({}, "release")
    mr.edit(target="release")
    retargeted.answer("yes")
    mr.edit(target="main")
    mr.push({"tax.py": TAX})
    pushed.answer("yes")
    assert "now goes into release" in retargeted.error
    assert "has moved" in pushed.error and "no longer at" in bot.click(run, "Approve").error
    with pytest.raises(UsageError, match="first 12"):
        bot.start("merge", "123", mr.head[:7])
    assert (mr.state, mr.approvals) == ("opened", [])


def test_approvers_who_agree_to_the_summary_alone_get_it(bot, mr):
    bot.set(approvals={"review": {"approvers": ["leads"]}})
    run = bot.review(choose=True)
    run.answer("none")
    assert "Only the summary would be posted" in run.question.details
    run.answer("yes", by="ann")
    assert (len(mr.notes), mr.comments) == (1, [])


def test_a_finding_that_now_says_something_else_is_shown_in_full_above_the_button(bot, mr, model):
    bot.review(WATCH)
    model.extra = {"detail": "Other words."}
    mr.push({"pay.py": PAY.replace("share =", "part =")})
    assert "Other words." in bot.review(WATCH).said[0]


def test_another_target_needs_another_review_before_a_click_counts(bot, forge, mr):
    bot.set(access=BUTTONS)
    run = bot.review(WATCH)
    forge.hold({}, "release")
    mr.edit(target="release")
    for label in ("Approve", "Merge"):
        assert "now goes into release, not main" in bot.click(run, label).error
    assert (mr.state, mr.approvals) == ("opened", [])
    bot.review()
    assert bot.click(run, "Approve").status == "done" and mr.approvals
