"""From one push to the next: what the model reads again, and what becomes of earlier findings."""

import pytest

from nodbot.errors import ServiceError
from nodbot.runtime.posts import post_for
from nodbot.testing import Refused
from tests.review_support import *  # noqa: F403
from tests.review_support import PAY, TAX, WATCH, Bot, on_both, states, visible
from tests.tools.support import numbered


@pytest.fixture
def auto(bot):
    bot.set(post="auto")
    return bot


def places(run):
    return {f["id"]: (f["path"], f["line"], f["state"]) for f in run.result["findings"]}


@on_both
def test_a_finding_is_posted_once_followed_and_marked_when_it_is_fixed(auto, mr):
    [id] = places(auto.review(WATCH))
    mr.push({"pay.py": numbered("top", 30) + PAY, "tax.py": TAX})
    assert places(auto.review(WATCH))[id] == ("pay.py", 32, "posted")
    assert len(mr.comments) == 2 and "pay.py:32" in mr.notes[0].body

    mr.push({"pay.py": "def pay(order):\n    return order.total\n"})
    run = auto.review(WATCH)
    assert states(run) == {"Rate is not a fraction": "posted", "Divides by zero": "fixed"}
    assert "Fixed\nHigh: Divides by zero" in run.said[0] and "tax.py" not in auto.prompts[-1]
    assert f"Fixed in {mr.head[:8]}" in mr.comments[0].body and mr.comments[0].resolved_by
    assert "1 open finding" in mr.notes[0].body and "~~High: Divides by zero~~" in mr.notes[0].body

    mr.push({"pay.py": PAY})
    assert places(auto.review(WATCH))[id] == ("pay.py", 2, "posted")
    assert (len(mr.comments), len(mr.notes)) == (2, 1) and "Fixed" not in mr.comments[0].body


def test_a_rebase_costs_no_model_call_and_says_nothing(forge, checkout, model):
    checkout.commit("base", {"pay.py": numbered("old", 20)})
    mr = forge.open_mr(checkout, {"pay.py": numbered("old", 20) + PAY})
    with Bot(forge, model, post="auto") as bot:
        [id] = places(bot.review(WATCH))
        checkout.git("checkout", "-q", "main")
        checkout.commit("main moves", {"pay.py": "top\n" + numbered("old", 20).replace("17", "x")})
        mr.rebase()
        run = bot.review(WATCH)
        assert (len(bot.prompts), any(run.said), run.result["complete"]) == (1, False, True)
        assert places(run) == {id: ("pay.py", 23, "posted")} and mr.head in visible(mr.notes[0])

        checkout.git("mv", "pay.py", "payments.py")
        checkout.git("commit", "-qm", "rename")
        mr.push()
        assert places(bot.review(WATCH)) == {id: ("payments.py", 23, "posted")}
        assert (len(bot.prompts), len(mr.comments)) == (1, 1)


def test_one_edit_in_a_long_new_file_sends_only_the_lines_around_it(auto, mr):
    text = numbered("line", 300)
    mr.push({"long.py": text})
    auto.review(WATCH)
    mr.push({"long.py": text.replace("line 150\n", "x  # BUG New\n").replace("line 250\n", "")})
    run = auto.review(WATCH)
    shown = [n for n in range(300) if f"+line {n}\n" in auto.prompts[-1] + "\n"]
    assert shown == [*range(140, 150), *range(151, 162), *range(240, 250), *range(251, 262)]
    assert ("long.py", 151, "posted") in places(run).values()


def test_a_fresh_review_reads_everything_and_neither_new_words_nor_silence_count(auto, mr, model):
    first = places(auto.review())
    model.words = "Quite another way to say that this code "
    assert places(auto.review(fresh=True)) == first
    model.blind = True
    assert places(auto.review(fresh=True)) == first
    assert (len(auto.prompts), len(mr.comments)) == (3, 1)


def test_what_the_model_failed_to_read_is_read_after_the_next_push(auto, mr, model):
    auto.review(WATCH)
    mr.push({"tax.py": TAX})
    model.error = ServiceError("down")
    assert states(auto.review()) == {"Divides by zero": "posted"}
    model.error = None
    mr.rebase()
    assert len(auto.review(WATCH).result["findings"]) == 2 and "pay.py" not in auto.prompts[-1]


@on_both
def test_a_thread_that_a_person_resolved_is_dismissed(auto, mr):
    auto.review(WATCH)
    mr.resolve(mr.comments[0])
    mr.push({"pay.py": "import os\n" + PAY})
    run = auto.review(WATCH)
    assert states(run) == {"Divides by zero": "dismissed"} and "Divides" not in run.said[0]
    assert len(mr.comments) == 1 and "No open findings" in mr.notes[0].body


@on_both
def test_a_lost_state_folder_doubles_and_forgets_nothing(auto, forge, mr, model):
    mr.push({"tax.py": TAX, ".env": "A=1\n"})
    before = places(auto.review(WATCH))
    mr.push({"pay.py": None, "moved.py": "import os\n" + PAY, "tax.py": "fine = 1\n"})
    model.words = "Reworded: "
    with Bot(forge, model, post="auto") as another:
        after = places(another.review(WATCH))
    assert after.keys() == before.keys() and (len(mr.comments), len(mr.notes)) == (2, 1)
    assert set(after.values()) == {
        (".env", None, "posted"),
        ("moved.py", 3, "posted"),
        ("tax.py", None, "fixed"),
    }


def test_a_newer_head_withdraws_the_older_question_without_another_message(bot, mr):
    older = bot.review()
    asked = older.question.id
    mr.rebase()
    newer = bot.review(WATCH)
    history = older._history
    posts = [post_for(history, message, bot._setup) for message in history.messages.values()]
    [shown] = [post for post in posts if post and post.kind != "header"]
    assert older.status == "cancelled" and mr.head[:8] in shown.lines[0][0]
    assert "Divides by zero" in newer.said[0]  # a mere rebase, but nobody could post it otherwise
    with pytest.raises(Refused, match="Withdrawn: shop!123 has moved"):
        older.answer("yes", question=asked)


def test_a_slow_review_of_an_older_head_gives_way(forge, mr, model):
    newer = []

    def slow(prompt):
        if "tax.py" not in prompt:
            mr.push({"tax.py": TAX})
            newer.append(bot.review("hook:work"))
        return model(prompt)

    with Bot(forge, slow) as bot:
        older = bot.review(WATCH)
        assert (older.result, older.said, len(newer[0].result["findings"])) == (None, [], 2)
        assert bot.review(WATCH).result is None


def test_an_edit_that_the_model_failed_to_read_fixes_nothing_and_may_be_reverted(bot, mr, model):
    bot.review().answer("no")
    mr.push({"pay.py": PAY.replace("share =", "part =")})
    model.error = ServiceError("down")
    unread = bot.review()
    unread.answer("no")
    model.error = None
    mr.push({"pay.py": PAY})
    assert states(unread) == states(bot.review(WATCH)) == {"Divides by zero": "new"}


def test_a_doubtful_report_does_not_keep_a_posted_finding_from_being_fixed(bot, mr, model):
    bot.review().answer("yes")
    model.extra = {"quote": PAY.split("\n")[1], "detail": "A guess."}
    mr.push({"pay.py": PAY.replace("/ 0", "/ order.count")})
    run = bot.review()
    assert "Only the summary would be posted" in run.question.details
    run.answer("yes")
    assert states(run) == {"Divides by zero": "fixed"} and "A guess" not in mr.notes[0].body


def test_a_withdrawn_question_is_asked_again_if_the_push_is_taken_back(bot, mr, model):
    bot.set(post="ask")
    older, before = bot.review(WATCH), dict(vars(mr), files=dict(mr.files))
    mr.push({"tax.py": TAX})
    model.error = ServiceError("down")
    assert (bot.review(WATCH).status, older.status) == ("failed", "cancelled")
    vars(mr).update(before)
    bot.start("watch", by=WATCH)
    [again] = bot._engine.store.rows(workflow="review", status="waiting")
    assert "Divides by zero" in bot.run(again.id).question.details


def test_a_newer_head_withdraws_the_question_that_a_button_led_to(bot, mr):
    mr.push({"tax.py": TAX})
    choosing = bot.click(bot.review(WATCH), "Choose…")
    mr.push({"b.py": "1\n"})
    bot.review(WATCH)
    assert choosing.status == "cancelled"
