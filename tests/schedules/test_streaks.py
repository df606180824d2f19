"""Failure and recovery are each reported once, and idle runs leave nothing behind."""

import sqlite3
from contextlib import closing

import pytest

from nodbot.errors import Refused
from nodbot.people import HOOK, Conversation, Person
from tests import world
from tests.schedules.hosting import FLOWS, at

OFTEN = 'every = "5m"'


def test_a_streak_is_reported_once_and_keeps_its_first_and_latest(host):
    host.schedule("poll", OFTEN)
    world.troubles["poll"] += [OSError(f"down {n}") for n in range(5)]
    host.live_until("08:10")
    host.restart()
    host.live_until("08:20")
    assert (host.titles, host.listed[0].failing) == (["poll failed"], True)
    assert "Further failures of job are not reported" in host.posts[0][1]
    host.live_until("08:40")
    assert host.posts[1:] == [
        ("team", "job works again\nIt failed 5 times since 2027-03-01 08:00 UTC.")
    ]
    assert host.ticks == [at("08:00"), at("08:20"), at("08:25"), at("08:40")]
    assert not host.listed[0].failing
    world.troubles["poll"] += [OSError("down again")]
    host.live_until("08:45")
    assert host.titles[2:] == ["poll failed"]


def test_a_retry_by_a_person_is_answered_and_can_end_the_streak(host):
    host.schedule("poll", OFTEN)
    world.troubles["poll"] += [OSError("down")] * 3
    host.live_until("08:05")
    for _ in range(2):
        host.app.engine.retry(host.runs[1].id, host.app.setup().access.operator())
        host.wake()
    host.live_until("08:15")
    assert host.titles == ["poll failed", "poll failed", "job works again"]
    assert host.ticks == [at("08:00"), at("08:05"), at("08:15")]


@pytest.mark.parametrize(
    ("run", "rule", "words"),
    [
        ("gret", OFTEN, "Did you mean greet?"),
        ("greet Mei often", OFTEN, "TIMES"),
        ("greet", 'cron = "0 9 30 2 *"', "never fire"),
        ("greet", OFTEN + '\ntimezone = "Asia/Shangai"', "Did you mean Asia/Shanghai?"),
        ("greet", 'every = "soon"', "not a length of time"),
        ("greet", "every = 0", "shortest interval"),
        ("greet", "", "exactly one"),
        ("greet", OFTEN + '\ncron = "@daily"', "exactly one"),
        ("greet", OFTEN + "\nargs = { nmae = 1 }", "name, times, loud"),
    ],
)
def test_one_that_cannot_start_says_so_once_and_stops_no_other(host, run, rule, words):
    other = f'[schedules.other]\nrun = "greet"\n{OFTEN}'
    host.schedule(run, rule, other)
    host.live_until("08:05")
    host.restart()
    host.live_until("08:10")
    assert host.titles == ["Schedule job cannot start"]
    assert words in host.posts[0][1] and words in host.listed[0].problem
    failed = [run for run in host.runs if run.status == "failed"]
    assert len(failed) <= 2 and len(host.runs) - len(failed) == 3
    with pytest.raises(Refused, match="schedules fire job"):
        host.app.engine.retry(failed[0].id, host.app.setup().access.operator())
    host.schedule("poll", OFTEN, other)
    host.live_until("08:15")
    assert host.titles[1:] == ["job works again"]


def test_a_secret_in_the_arguments_is_refused_and_stored_nowhere(host):
    host.schedule("greet hunter2-hunter2", OFTEN, '[secrets]\nkey = "hunter2-hunter2"')
    host.wake()
    assert host.titles == ["Schedule job cannot start"]
    assert b"hunter2" not in host.site.stored() and "hunter2" not in str(host.listed)


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("yield Call(str, 1)\n return []", 1),
        ("yield Sleep(0)", 1),
        ("yield Call(str, 1)\n return 'All well'", 3),
        ("yield Say('Hello')", 3),
        ("yield Effect(world.do, 'deed')", 3),
        ("yield Effect(world.do, 'deed')\n raise Blocked('No')", 3),
        ("yield Call(str, 1)\n raise Blocked('No')", 2),
        ("yield Start(poll)", 3),
        ("yield Start(poll, key='once')", 2),
        ("try:\n  yield Prompt('Well?')\n except StepFailed:\n  pass", 3),
    ],
)
def test_only_runs_that_did_nothing_are_deleted(host, body, kept):
    host.site.workflow(f"{FLOWS}@workflow\ndef flow():\n {body}")
    host.schedule("flow", OFTEN)
    host.live_until("08:10")
    assert (len(host.ticks), host.ticks[-1]) == (kept, at("08:10"))
    assert kept > 1 or not host.posts


def test_a_hooks_idle_runs_go_too_even_if_one_was_in_use(host):
    host.configure("")
    engine, poll = host.app.engine, host.app.setup().workflows.get("poll")

    def call():
        run = engine.start(poll, {}, Person("hook:work", "work"), Conversation(HOOK, "work"))
        return engine.advance(run.history.id).history.id

    with host.app.store.lock(call(), "drive"):
        call()
    assert len(host.runs) == 2
    latest = call()
    assert [run.id for run in host.runs] == [latest]


def test_five_hundred_idle_ticks_leave_the_state_folder_as_large_as_it_was(host):
    host.schedule("poll", OFTEN)

    def size_after(count):
        for _ in range(count):
            host.now = host.ticker.tick()
            host.app.engine.advance(*host.app.store.index.due(host.now))
        host.restart()  # which folds SQLite's log, of a bounded size, into the index
        return sum(p.stat().st_size for p in host.site.state.rglob("*") if p.is_file())

    before = size_after(3)
    assert abs(size_after(500) - before) < 200
    assert host.ticks == [at("08:00") + 502 * 300]
    assert len(list(host.site.state.glob("files/*"))) == 1
    with closing(sqlite3.connect(host.site.state / "index.sqlite")) as index:
        for table in ("runs", "ids", "figures"):
            assert index.execute(f"SELECT count(*) FROM {table}").fetchone() == (1,)


def test_failures_whose_runs_were_deleted_are_still_counted_each_at_its_time(host):
    digest = '[schedules.sum]\nrun = "digest"\ncron = "15,30 8 * * *"\nto = "ops"'
    host.schedule("poll", OFTEN, digest)
    world.troubles["poll"] += [OSError("down")] * 8
    host.live_until("08:45")
    digests = [text for channel, text in host.posts if channel == "ops"]
    assert ["3 failed runs" in text for text in digests] == [True, True]
    assert host.app.store.index.totals("failed", 0, host.now) == {"poll": (8, 8)}
    host.app.store.prune(0)
    assert host.app.store.index.totals("failed", 0, host.now) == {}
