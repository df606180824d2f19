"""A line means what it means in crontab."""

import random
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from nodbot_handlers.schedules.cron import Cron

NEW_YORK = "America/New_York"


def ticks(line, after, count, zone="UTC"):
    zone = zone and ZoneInfo(zone)
    cron, found = Cron(line, zone), []
    moment = datetime.fromisoformat(after).replace(tzinfo=zone).timestamp()
    for _ in range(count):
        moment = cron.after(moment)
        found.append(datetime.fromtimestamp(moment, UTC).astimezone(zone))
    return found


@pytest.mark.parametrize(
    ("weekdays", "names"),
    [
        ("0", "Sun"), ("7", "Sun"), ("SUN", "Sun"), ("Sunday", "Sun"), ("0,7", "Sun"),
        ("sun-sun", "Sun"), ("1-5", "Mon Tue Wed Thu Fri"), ("sun-thu", "Sun Mon Tue Wed Thu"),
        ("5-7", "Sun Fri Sat"), ("Fri-Sun", "Sun Fri Sat"), ("6-0", "Sun Sat"),
        ("fri-mon", "Sun Mon Fri Sat"), ("7-1", "Sun Mon"), ("*/2", "Sun Tue Thu Sat"),
        ("1-7/3", "Sun Mon Thu"), ("mon, 3 ,05", "Mon Wed Fri"),
        ("0-7", "Sun Mon Tue Wed Thu Fri Sat"),
    ],
)  # fmt: skip
def test_weekdays(weekdays, names):
    week = [t for t in ticks(f"0 9 * * {weekdays}", "2027-03-07", 7) if t.day < 14 and t.month == 3]
    assert " ".join(t.strftime("%a") for t in week) == names


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("0 0 13 * fri", ["03-05 00:00", "03-12 00:00", "03-13 00:00"]),
        ("0 0 */2 * fri", ["03-05 00:00", "03-19 00:00", "04-09 00:00"]),
        ("0 0 1-31/2 * fri", ["03-03 00:00", "03-05 00:00", "03-07 00:00"]),
        ("0 0 30 feb mon", ["02-07 00:00", "02-14 00:00"]),
        ("0 0 31 * *", ["03-31 00:00", "05-31 00:00"]),
        ("\t05   9\u3000* JAN,Jun-jul *  ", ["06-01 09:05"]),
        ("５ ９ ＊ ＊ ＊", ["03-01 09:05"]),
        ("10/25 1 * * *", ["03-01 01:10", "03-01 01:35", "03-02 01:10"]),
        ("*/90 * * * *", ["03-01 01:00", "03-01 02:00"]),
        ("@hourly", ["03-01 01:00"]),
        ("@DAILY", ["03-02 00:00"]),
        ("@midnight", ["03-02 00:00"]),
        ("@weekly", ["03-07 00:00"]),
        ("@monthly", ["04-01 00:00"]),
        ("@yearly", ["01-01 00:00"]),
        ("@annually", ["01-01 00:00"]),
    ],
)
def test_lines(line, expected):
    assert [f"{t:%m-%d %H:%M}" for t in ticks(line, "2027-03-01", len(expected))] == expected


def test_the_leap_day_comes_however_rarely():
    assert [t.year for t in ticks("0 0 29 2 *", "2095-01-01", 2)] == [2096, 2104]
    assert [t.year for t in ticks("0 0 29 2 */7", "2027-01-01", 2)] == [2032, 2060]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("0 9 30 2 *", "never fire"), ("0 9 31 apr,jun */2", "never fire"),
        ("0 9 * * mon#1", "'mon#1' is not valid as the weekday"), ("0 9 L * *", "day of month"),
        ("0 9 15W * *", "day of month"), ("0 9 ? * 1", "day of month"), ("0 9 * * 5L", "weekday"),
        ("0 0 9 * * *", "has 6"), ("9 * * *", "has 4"), ("", "has 0"), ("@reboot", "@daily"),
        ("60 * * * *", "0 to 59"), ("0 24 * * *", "0 to 23"), ("0 0 0 * *", "1 to 31"),
        ("0 0 * 13 *", "1 to 12"), ("0 0 * * 8", "0 to 7"), ("*/0 * * * *", "minute"),
        ("1,,2 * * * *", "minute"), ("mon * * * *", "minute"), ("0 0 * * m", "weekday"),
        ("0 22-2 * * *", "Write 22-23,0-2"), ("1," * 600, "longer than"),
    ],
    ids=lambda value: value[:20],
)  # fmt: skip
def test_what_cron_would_not_run_is_refused(line, words):
    with pytest.raises(ValueError, match=words):
        Cron(line, UTC)


@pytest.mark.parametrize("zone", [NEW_YORK, None])
@pytest.mark.parametrize(
    ("line", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-13", "13 02:30 EST, 14 03:00 EDT, 15 02:30 EDT"),
        ("0,30 2,3 * * *", "2027-03-14", "14 03:00 EDT, 14 03:30 EDT, 15 02:00 EDT"),
        ("0 0 * * *", "2027-03-13 12:00", "14 00:00 EST, 15 00:00 EDT, 16 00:00 EDT"),
        ("30 1 * * *", "2027-11-06", "06 01:30 EDT, 07 01:30 EDT, 08 01:30 EST"),
        ("30 * * * *", "2027-11-07 01:00", "07 01:30 EDT, 07 01:30 EST, 07 02:30 EST"),
        ("30 * * * *", "2027-03-14 01:00", "14 01:30 EST, 14 03:30 EDT, 14 04:30 EDT"),
    ],
)
def test_daylight_saving_in_a_named_zone_and_the_hosts(line, after, expected, zone):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "Asia/Tokyo" if zone else NEW_YORK)
            time.tzset()
            assert ", ".join(f"{t:%d %H:%M %Z}" for t in ticks(line, after, 3, zone)) == expected
    finally:
        time.tzset()


def random_field(dice, low, high, near):
    """Its text and its values."""
    near = min(high, max(low, near + dice.randint(-1, 1)))
    step, last = dice.randint(2, high // 2), dice.randint(near, high)
    return dice.choice([
        ("*", range(low, high + 1)),
        (f"*/{step}", range(low, high + 1, step)),
        (f"{near}", [near]),
        (f"{near},{last}", [near, last]),
        (f"{near}-{last}", range(near, last + 1)),
        (f"{near}-{last}/{step}", range(near, last + 1, step)),
    ])  # fmt: skip


def daemon(fields, clock):
    """What a cron would do that looks at the wall once a minute."""
    (minute, hour, day, _, weekday), values = zip(*fields, strict=True)

    def matches(wall):
        if wall.minute not in values[0] or wall.hour not in values[1]:
            return False
        days = [wall.day in values[2], wall.isoweekday() % 7 in {v % 7 for v in values[4]}]
        return wall.month in values[3] and (all if "*" in (day[0], weekday[0]) else any)(days)

    one, reached = timedelta(minutes=1), clock[0][1]
    for moment, wall in clock[1:]:
        due = "*" in (minute[0], hour[0]) and matches(wall)
        while reached < wall:
            reached += one
            due |= "*" not in (minute[0], hour[0]) and matches(reached)
        if due:
            yield moment


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        (NEW_YORK, "2027-03-14 02:00"), (NEW_YORK, "2027-11-07 01:00"),
        ("Europe/Berlin", "2027-03-28 02:00"), ("Europe/Berlin", "2027-10-31 02:00"),
        ("Australia/Sydney", "2027-10-03 02:00"), ("Australia/Sydney", "2027-04-04 02:00"),
        ("Australia/Lord_Howe", "2027-10-03 02:00"), ("Australia/Lord_Howe", "2027-04-04 01:30"),
        ("America/Santiago", "2024-09-08 00:00"), ("America/Santiago", "2024-04-06 23:00"),
        ("America/Havana", "2024-03-10 00:00"), ("America/Havana", "2024-11-03 00:00"),
    ],
)  # fmt: skip
def test_random_lines_agree_with_a_daemon_that_looks_each_minute(zone, change, lines=6):
    dice, zone, near = random.Random(zone + change), ZoneInfo(zone), datetime.fromisoformat(change)
    middle = int(near.replace(tzinfo=zone).timestamp())
    moments = range(middle - 6 * 3600, middle + 27 * 3600, 60)
    clock = [(m, datetime.fromtimestamp(m, zone).replace(tzinfo=None)) for m in moments]
    assert clock[-1][1] - clock[0][1] != timedelta(seconds=moments[-1] - moments[0])
    compared = 0
    for _ in range(lines):
        fields = [
            random_field(dice, 0, 59, dice.choice([0, 30, 45])),
            random_field(dice, 0, 23, near.hour),
            random_field(dice, 1, 31, min(near.day, 28)),
            dice.choice([("*", range(1, 13)), (str(near.month), [near.month])]),
            random_field(dice, 0, 7, near.isoweekday()),
        ]
        line = " ".join(text for text, _ in fields)
        cron, expected = Cron(line, zone), list(daemon(fields, clock))
        asked = [moments[0], *dice.sample(expected, min(3, len(expected)))]
        asked += [middle + dice.uniform(-7200, 7200) for _ in range(6)]
        for moment in asked:
            wanted, found = next((m for m in expected if m > moment), None), cron.after(moment)
            assert found == wanted if wanted else found > moments[-1], (line, moment)
            compared += bool(wanted)
    assert compared > lines
