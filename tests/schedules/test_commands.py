"""`schedules` in chat, on the web and in the terminal."""

import json
import subprocess
import sys
from itertools import pairwise

import pytest

from nodbot.app import App
from nodbot.cards import card_text
from nodbot.errors import SettingsError, UsageError
from nodbot.runtime.scheduler import Scheduler
from nodbot_handlers import schedules
from nodbot_handlers.cli import check, doctor
from nodbot_handlers.cli import schedules as command
from nodbot_handlers.cli.output import Options
from nodbot_handlers.cli.terminal import Terminal
from tests.schedules.hosting import at
from tests.support import eventually

DAILY = 'cron = "0 9 * * *"'


@pytest.fixture
def nodbot(host, capfd):
    """`nodbot schedules`, in this process."""

    def nodbot(*words, after=None, count=None, as_json=False):
        terminal = Terminal(Options(as_json, host.site.config), [])
        try:
            code = command.run(terminal, list(words), after, count)
        finally:
            terminal.app.store.close()
        out = capfd.readouterr().out
        return json.loads(out) if as_json else (code, out)

    return nodbot


def test_the_list_shows_arguments_and_runs_only_to_those_who_may_start_it(host):
    host.schedule("greet Mei", DAILY)
    host.live_until("09:00")
    assert card_text(host.type("/schedules").card).splitlines()[:3] == [
        "job",
        "greet Mei · cron 0 9 * * * (UTC) · to team",
        f"Next: 2027-03-02 09:00 UTC · Last run: {host.runs[0].id} (done)",
    ]
    assert card_text(host.type("schedules list", by="U2").card).splitlines() == [
        "job",
        "greet · cron 0 9 * * * (UTC) · to team",
        "Next: 2027-03-02 09:00 UTC",
    ]


def test_orders_in_either_order_and_language(host):
    host.schedule("greet", DAILY)
    for pause, resume in [
        ("schedules pause job", "Schedules JOB Resume"),
        ("定时 暂停 job", "定时 job 恢复"),
        ("定时 暂停job", "schedules 恢复：job"),
    ]:
        assert host.type(pause).outcome == "ok" and host.listed[0].paused
        assert "paused already, by ann" in host.type(pause).card.text
        assert "Paused by ann at 2027-03-01 08:00 UTC" in card_text(host.type("定时").card)
        assert host.type(resume).outcome == "ok" and not host.listed[0].paused
    assert "not paused" in host.type("schedules resume job").card.text
    assert "Did you mean job?" in host.type("schedules fire jo").card.text
    assert {host.type(f"schedules {w}").outcome for w in ("fire", "job", "stop job")} == {"usage"}


@pytest.mark.parametrize("verb", ["pause", "resume", "fire"])
def test_orders_are_for_whoever_may_start_the_workflow(host, verb):
    host.schedule("greet", DAILY)
    reply = host.type(f"schedules {verb} job", "U2")
    assert reply.outcome == "refused" and 'greet = ["ann", "bo"]' in reply.card.text
    assert not host.runs and not host.listed[0].paused


def test_firing_starts_one_run_even_while_paused_and_moves_no_tick(host):
    host.schedule("greet", DAILY)
    host.wake()
    host.type("schedules pause job")
    reply = host.type("定时 触发 job", key="event-1")
    assert "has not ended" in host.type("schedules fire job").card.text
    host.wake("08:30")
    host.app.store.memory.delete("nodbot:event:event-1")  # as if killed before the reply
    assert host.type("定时 触发 job", key="event-1").run == reply.run
    host.type("schedules resume job")
    host.live_until("09:00")
    assert host.ticks == [at("08:00"), at("09:00")]
    assert host.posts == [("team", "Hello all")] * 2


def test_the_terminal_carries_a_fired_run_on_and_always_shows_its_failure(host, nodbot):
    host.configure(f'[schedules.a]\nrun = "greet"\n{DAILY}\n[schedules.b]\nrun = "nap x"\n{DAILY}')
    code, out = nodbot("fire", "a")
    assert (code, out.splitlines()[0]) == (0, "Hello all")
    for _ in range(2):
        code, out = nodbot("b", "fire")
        assert code == 1 and "nap failed" in out


def test_coming_ticks_as_json(host, nodbot):
    host.configure(f"""
        [schedules.morning]
        run = "greet"
        {DAILY}
        timezone = "Europe/Berlin"
        [schedules.often]
        run = "poll"
        every = "90m"
    """)

    def times(after, count=1):
        return [found["next"] for found in nodbot(after=after, count=count, as_json=True)]

    assert nodbot(after="2027-03-26 09:00", count=2, as_json=True) == [
        {"name": "morning", "next": ["2027-03-27T09:00:00+01:00", "2027-03-28T09:00:00+02:00"]},
        {"name": "often", "next": ["2027-03-26T10:30:00+00:00", "2027-03-26T12:00:00+00:00"]},
    ]
    assert times("2027-03-26t07:59:59z")[0] == ["2027-03-26T09:00:00+01:00"]
    assert times("2027-03-26T16:00+08:00")[0] == ["2027-03-27T09:00:00+01:00"]
    host.wake("07:00")
    host.type("schedules pause morning")
    assert times("2027-03-01T08:00") == [[], ["2027-03-01T08:30:00+00:00"]]
    assert "  2027-03-01T08:30:00+00:00" in nodbot(after="2027-03-01T08:00")[1]
    for wrong in ({"after": "tomorrow"}, {"after": "9999-12-31"}, {"count": 0}, {"count": 10**9}):
        with pytest.raises(UsageError, match=r"not a time|from 1 to"):
            nodbot(**wrong)


def test_a_bad_schedule_is_bad_settings_to_each_command_that_looks(host, nodbot, capfd):
    host.configure(f'[schedules.a]\nrun = "gret"\n{DAILY}\n[schedules.b]\nrun = "poll"\ncron = "x"')
    with pytest.raises(
        SettingsError, match=r"schedules\.a: .*greet\?.*\nschedules\.b: cron: A line"
    ):
        nodbot(as_json=True)
    host.site.settings('state = "state"\n[schedules.job]\nrun = "greet"\ncron = "0 25 * * *"')
    for looks in (check, doctor):
        assert looks.run(Options(config=host.site.config)) == 2
        assert "schedules.job: cron: '25' is not valid as the hour" in capfd.readouterr().out


def test_commands_that_need_no_calendar_do_not_import_one(host):
    host.schedule("greet", DAILY)
    code = (
        "import atexit, sys; from nodbot_handlers.cli import main;"
        "atexit.register(lambda: print('apscheduler' in sys.modules, file=sys.stderr)); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "runs", "--json"], env=host.site.env, capture_output=True
    )
    assert (done.returncode, done.stdout.strip(), done.stderr.strip()) == (0, b"[]", b"False")


def test_after_a_kill_its_run_goes_on_and_no_tick_overlaps_it(site, monkeypatch, caplog):
    site.workflow("""
        import time
        from pathlib import Path

        def hold(run):
            with Path("begun").open("a") as file:
                file.write(run + "\\n")
            while not Path("release").exists():
                time.sleep(0.02)

        @workflow
        def work(ctx: Context):
            yield from Call(hold, ctx.run.id)
            return "Worked"

        @workflow
        def idle():
            yield from Call(Path("idled").touch)
    """)
    site.settings("""
        state = "state"
        web.port = 0
        schedules.bad = { run = "work", cron = "0 9 30 2 *" }
        schedules.work = { run = "work", every = "1s" }
        schedules.idle = { run = "idle", every = "1s" }
    """)
    begun, first = site.root / "begun", site.spawn("serve")
    [interrupted] = eventually(lambda: begun.exists() and begun.read_text().split())
    first.kill()
    first.wait()

    monkeypatch.chdir(site.root)
    caplog.set_level("INFO", "nodbot")
    app = App(site.config, {}, print)
    scheduler = Scheduler(app.engine, app.outbox)
    scheduler.start()
    scheduler.keep_time(schedules.Ticker(app).tick)
    try:
        eventually(lambda: len(begun.read_text().split()) == 2)
        for _ in range(3):  # ticks come and go while it is held
            (site.root / "idled").unlink(missing_ok=True)
            eventually((site.root / "idled").exists)
        assert begun.read_text().split() == [interrupted] * 2
        (site.root / "release").touch()
        eventually(lambda: len(begun.read_text().split()) >= 3)
    finally:
        scheduler.stop()

    runs = list(app.store.histories())[::-1]
    worked = [run for run in runs if run.starter.name == "work"]
    ticks = [run.start["schedule"]["tick"] for run in worked]
    assert (worked[0].id, worked[0].status) == (interrupted, "done")
    assert ticks == sorted(set(ticks)) and len(ticks) > 1
    assert all(one.end["at"] <= other.started for one, other in pairwise(worked))
    assert sum(run.starter.name == "bad" for run in runs) == 1
    assert sum(run.starter.name == "idle" and run.ended for run in runs) <= 2
    assert "never fire" in caplog.text and interrupted in caplog.text
    assert "'workflow': 'idle'" not in caplog.text and "'workflow': 'work'" in caplog.text
