"""A schedule's digests follow each other with no gap and no overlap."""

import pytest

from nodbot.tools.digests.runs import read_runs
from nodbot.tools.digests.window import move_marks
from tests.digest.support import Bot, card, commit, sections, titles, window


class Kill(BaseException):
    pass


def once(error, fn, *, after=False):
    """`fn`, but its first call ends in `error`."""
    errors = [error]

    def step(*args):
        result = fn(*args) if after or not errors else None
        if errors:
            raise errors.pop()
        return result

    return step


def test_each_begins_where_the_last_ended_whatever_comes_between(bot, checkout):
    bot._restart_after_each_step()
    commit(checkout, "Before", -1)
    commit(checkout, "On the tick", 0)
    first = bot.tick(0)
    bot.until(5)
    bot.begin()  # someone asks
    bot.tick(6, name="another")
    by_hand = bot.tick(7.5)
    commit(checkout, "While it was paused", 50)
    commit(checkout, "After the tick that was missed", 97)
    bot.until(100)
    late, last = bot.tick(96), bot.tick(120)
    assert [(window(run), titles(run)) for run in (first, by_hand, late, last)] == [
        ((-24, 0), ["Before"]),
        ((0, 7.5), ["On the tick"]),
        ((7.5, 96), ["While it was paused"]),
        ((96, 120), ["After the tick that was missed"]),
    ]


def test_a_commit_that_is_pulled_late_is_told_once(bot, checkout):
    commit(checkout, "First", -9)
    assert titles(bot.tick(0)) == ["First"]
    commit(checkout, "Made yesterday, pulled today", -2)
    assert titles(bot.tick(24)) == ["Made yesterday, pulled today"]
    checkout.git("reset", "-q", "--hard", "HEAD~")
    assert titles(bot.tick(48)) == []
    commit(checkout, "After a rewrite", 50)
    assert titles(bot.tick(72)) == ["After a rewrite"]


def test_a_failed_digest_leaves_its_time_to_the_next_and_its_retry_repeats_nothing(local):
    with Bot(local, {read_runs: once(RuntimeError("bug"), read_runs)}) as bot:
        failed, second = bot.tick(0), bot.tick(24)
        assert (failed.status, window(second)) == ("failed", (-24, 24))
        failed.retry()
        assert failed.said == ["There is no digest this time: a later one has already covered it."]
        assert window(bot.tick(48)) == (24, 48)


@pytest.mark.parametrize("then", ["resume", "next first", "cancel"])
def test_a_kill_as_the_marks_move_loses_and_doubles_nothing(local, then):
    with Bot(local, {move_marks: once(Kill(), move_marks, after=True)}) as bot:
        killed = bot.tick(0, settle=False)
        with pytest.raises(Kill):
            bot._settle()
        bot.restart()
        if then == "next first":
            bot._now += 24 * 3600
        else:
            getattr(killed, then)()
        following = bot.tick(24)
        killed.resume()
        told = [window(run) for run in (killed, following) if run.said]
        assert told == ([(-24, 24)] if then == "cancel" else [(-24, 0), (0, 24)])


def test_a_source_that_is_down_is_named_and_made_up_for(bot, checkout):
    commit(checkout, "Missed", -1)
    away = checkout.path.rename(checkout.path.with_name("away"))
    bot.tick(0)
    down = bot.tick(24)
    [(title, [cause, owed])] = sections(down).items()
    assert title.startswith("Could not be read") and not card(down).text
    assert cause.startswith("• shop: ") and str(checkout.path) in cause and "next digest" in owed
    assert down.result["repos"][0]["commits"] is None
    away.rename(checkout.path)
    back = bot.tick(48)
    assert (window(back), titles(back)) == ((24, 48), ["Missed"])
    assert card(back).text.startswith("For shop this goes back to Sun 1 Mar 09:05")
    assert card(bot.tick(72)).text == "Nothing new, and nothing needs attention."
