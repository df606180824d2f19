"""The scheduler and the outbox, with Slack as their channel."""

import threading

import pytest

from nodbot import Person
from nodbot.errors import StoreError
from nodbot.people import Conversation
from nodbot.runtime import scheduler
from nodbot.runtime.pool import Pool
from tests.fakes.slack import MEI, TEAM_CHANNEL
from tests.slack.hosting import SHIP, flow
from tests.support import eventually


def start(app, name):
    """Record a run and tell nobody, as a process does that is killed just then."""
    where = Conversation("slack", TEAM_CHANNEL)
    return app.engine.start(
        app.setup().workflows.get(name), {}, Person(f"slack:{MEI}", "mei"), where
    )


def workers():
    return {thread for thread in threading.enumerate() if "_work)" in thread.name}


def test_pool_does_an_item_once_more_but_never_twice_at_once():
    begun, release, done = threading.Event(), threading.Event(), []

    def job(item):
        done.append(item)
        begun.set()
        release.wait()
        assert item != "bad"

    pool = Pool(1, job)
    assert pool.submit("a")
    begun.wait()
    assert not any(map(pool.submit, ["a", "a", "bad", "b", "b"]))
    release.set()
    assert pool.join(30)
    assert done == ["a", "bad", "b", "a"]


def test_waiting_runs_hold_no_thread(bot, slack):
    before = workers()
    bot(SHIP)
    for _ in range(10):
        slack.command("/ship")
    eventually(lambda: len(slack.find("Ship it?")) == 10)
    assert eventually(lambda: workers() <= before)


def test_another_process_wakes_it(bot, slack, monkeypatch):
    monkeypatch.setattr(scheduler, "LONGEST_SLEEP", 600)
    bot(flow("yield from Sleep(0.1)", 'return "Woke"'))
    start(other := bot.prepare(flow("yield from Sleep(0.1)", 'return "Woke"')), "go")
    other.store.tell()
    assert slack.wait_for("Woke")


def test_interrupted_run_is_announced_before_its_slow_step_ends(bot, slack):
    release = bot.site.root / "release"
    source = f"import os, time\ndef hold():\n    while not os.path.exists({str(release)!r}):\n"
    source += "        time.sleep(0.02)\n" + flow("yield from Call(hold)", 'return "Went"')
    start(bot.prepare(source), "go")
    bot(source)
    slack.wait_for("started by")
    release.touch()
    assert slack.wait_for("Went")


def test_full_disk_does_not_repeat_a_message(bot, slack, monkeypatch):
    app = bot.prepare(SHIP)
    journal = start(app, "ship")

    def full(entry):
        raise StoreError("full")

    with monkeypatch.context() as patch:
        patch.setattr(journal, "append", full)
        for _ in range(3):
            with pytest.raises(StoreError):
                app.outbox.flush(journal, bool)
    assert app.outbox.flush(journal, bool) == []
    assert (len(slack.messages), list(journal.history.undelivered())) == (1, [])
