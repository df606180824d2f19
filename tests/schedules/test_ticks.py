"""Each tick starts one run."""

import math
import os

import pytest

from nodbot.store.memory import Memory
from tests import world
from tests.schedules.hosting import FLOWS, Killed, at

DAILY, OFTEN = 'cron = "0 9 * * *"', 'every = "5m"'


def test_one_run_serves_every_channel_and_knows_its_tick(host):
    host.configure("""
        [schedules.morning]
        run = "greet Mei"
        cron = "0 17 * * *"
        timezone = "asia/shanghai"
        to = ["team", "ops"]
    """)
    assert (host.wake(), host.runs) == (at("09:00"), [])
    assert host.wake("09:00:02") == at("2027-03-02 09:00")
    [run] = host.runs
    assert (run.starter.id, run.conversation.kind) == ("schedule:morning", "schedule")
    note = {"name": "morning", "tick": at("09:00"), "timezone": "Asia/Shanghai"}
    assert run.start["schedule"] == note
    assert host.posts == [("team", "Hello Mei"), ("ops", "Hello Mei")]


@pytest.mark.parametrize(
    ("run", "args"),
    [
        ("/Greet 'Mei Li' 2 --loud", ""),
        ("greet", 'args = { name = "Mei Li", times = 2, loud = true }'),
        ("greet", 'args = ["Mei Li", 2, "--loud"]'),
        ("greet", "args = \"'Mei Li' times=2 --loud\""),
        ("greet 'Mei Li'", "args = { times = 2, loud = true }"),
    ],
)
def test_arguments_in_each_form(host, run, args):
    host.schedule(run, OFTEN, args)
    host.wake()
    assert host.titles == ["Hello Mei LiHello Mei Li!"]


def test_a_path_starts_at_the_settings_file(host):
    host.site.workflow(
        "@workflow\ndef read(file: File):\n return (yield Call(file.read_text))", "r"
    )
    (host.site.root / "notes.txt").write_text("From the file")
    host.schedule("read notes.txt", OFTEN)
    host.wake()
    assert host.titles == ["From the file"]


def test_an_interval_begins_at_once_and_keeps_its_phase_through_restarts(host):
    host.schedule("greet", OFTEN)
    for minute in range(0, 18, 3):
        host.restart()
        host.wake(at("08:00") + 60 * minute)
    assert host.ticks == [at("08:00"), at("08:05"), at("08:10"), at("08:15")]


@pytest.mark.parametrize("rule", ['cron = "*/5 * * * *"', OFTEN])
def test_a_year_of_missed_ticks_gives_one_run(host, rule):
    host.schedule("greet", rule)
    host.wake("08:00")
    host.restart()
    assert host.wake("2028-03-01 12:07") == at("2028-03-01 12:10")
    assert [tick for tick in host.ticks if tick > at("08:00")] == [at("2028-03-01 12:05")]


def test_no_catch_up_on_time_before_a_line_was_written_or_while_it_was_gone(host):
    host.configure("")
    assert host.wake() == math.inf
    host.schedule("greet", DAILY)
    host.wake("10:00")
    host.schedule("greet", 'cron = "30 10 * * *"')
    host.wake("11:00")
    host.configure("")
    host.wake()
    host.schedule("greet", 'cron = "30 10 * * *"')
    assert (host.wake("2027-03-05 11:00"), host.runs) == (at("2027-03-06 10:30"), [])


def test_a_tick_between_an_edit_and_the_next_look_is_not_missed(host):
    host.configure("")
    host.wake("08:59:45")
    host.schedule("greet", DAILY)
    os.utime(host.site.config, (at("08:59:50"),) * 2)
    host.wake("09:00:15")
    assert host.ticks == [at("09:00")]


def test_an_edit_takes_effect_at_once_and_a_new_interval_counts_from_the_last_tick(host):
    host.schedule("greet", OFTEN)
    host.live_until("08:06")
    host.schedule("greet Bo", 'every = "1h"')
    host.live_until("09:30")
    assert host.ticks == [at("08:00"), at("08:05"), at("09:05")]
    assert host.titles[-1] == "Hello Bo"


@pytest.mark.parametrize("back", [60, 86400])
def test_a_clock_that_jumps_back_repeats_no_tick(host, back):
    host.schedule("greet", DAILY)
    host.live_until("2027-03-02 09:00")
    host.now -= back + 1
    host.live_until("2027-03-03 09:00")
    assert host.ticks == [at("09:00"), at("2027-03-02 09:00"), at("2027-03-03 09:00")]


def test_a_clock_that_was_years_ahead_does_not_starve_it(host):
    host.schedule("greet", OFTEN)
    host.wake("2037-03-01 08:00")
    assert host.wake("08:01") == at("08:05")


@pytest.mark.parametrize("before", [True, False])
@pytest.mark.parametrize("write", range(5))
def test_a_kill_at_any_write_of_a_mark_gives_one_run_and_one_report(
    host, monkeypatch, write, before
):
    host.schedule("poll", OFTEN)
    world.troubles["poll"] += [OSError("down")]
    writes, real = iter(range(100)), Memory._write

    def dying(self, path, key, *rest):
        dies = key != "nodbot:schedules" and next(writes) == write
        if not (dies and before):
            real(self, path, key, *rest)
        if dies:
            raise Killed

    monkeypatch.setattr(Memory, "_write", dying)
    with pytest.raises(Killed):
        host.live_until("08:05")
    host.restart()
    host.live_until("08:05")
    assert host.ticks == [at("08:00"), at("08:05")]
    assert host.titles == ["poll failed", "job works again"]
    assert "It failed once" in host.posts[1][1]


def test_a_tick_waits_for_a_run_that_sleeps_and_is_not_lost(host):
    host.schedule("nap 25h", DAILY)
    host.live_until("2027-03-02 09:59")
    assert (host.ticks, host.listed[0].next) == ([at("09:00")], at("2027-03-02 09:00"))
    host.wake("2027-03-02 10:00")
    assert host.ticks == [at("09:00"), at("2027-03-02 09:00")]


def test_a_tick_waits_for_a_run_that_retries(host):
    flow = "@workflow\ndef stubborn(ctx: Context):\n yield Call(look, ctx).retry(2, delay='12m')"
    host.site.workflow(FLOWS + flow)
    world.troubles["poll"] += [OSError("down")]
    host.schedule("stubborn", OFTEN)
    host.live_until("08:06")
    assert host.ticks == [at("08:00")]


def test_neither_a_question_nor_a_run_that_it_started_holds_up_a_tick(host):
    host.site.workflow(FLOWS + "@workflow\ndef spawn():\n yield Start(nap, '1d')")
    host.configure(f'[schedules.a]\nrun = "ask"\n{OFTEN}\n[schedules.b]\nrun = "spawn"\n{OFTEN}')
    host.live_until("08:10")
    assert sorted(host.ticks) == sorted(2 * [at("08:00"), at("08:05"), at("08:10")])


def test_time_spent_paused_gives_no_catch_up_and_the_phase_stays(host):
    host.schedule("greet", OFTEN)
    host.wake()
    assert "ann paused job" in host.type("schedules pause job").card.text
    host.restart()
    assert host.wake("09:02") == math.inf
    assert (host.listed[0].paused_by, host.listed[0].next) == ("ann", None)
    assert "2027-03-01 09:05 UTC" in host.type("schedules resume job").card.text
    host.live_until("09:05")
    assert host.ticks == [at("08:00"), at("09:05")]
