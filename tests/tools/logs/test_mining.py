"""Grouping, counting, the window, what is new, and the limits."""

import json
import random
import tracemalloc
from datetime import UTC, datetime, timedelta
from itertools import islice, product
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from nodbot.masking import Masker
from nodbot.tools.logs import reading, shortcuts, templates
from nodbot.tools.logs.columns import Columns
from nodbot.tools.logs.headers import parse
from nodbot.tools.logs.mining import Miner
from nodbot.tools.logs.records import Kind
from nodbot.tools.logs.summary import Example, Summary
from nodbot.tools.logs.times import Calendar
from tests.bench import grouping, large_log

START = datetime(2024, 1, 2, 10, tzinfo=UTC)
NAMES = ["ann", "bob", "cyril", "dee", "eve"]
WORDS = ["".join(letters) for letters in product("klmpqrvwxz", repeat=4)]


def fed(lines, **options):
    miner = Miner(now=START + timedelta(days=30), **options)
    miner.feed("app.log", ["".join(f"{line}\n" for line in lines).encode()])
    return miner


def counts(lines):
    return {template.text: template.count for template in fed(lines).summary().templates}


def at(seconds, rest):
    return f"{START + timedelta(seconds=seconds):%F %T} {rest}"


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Sent <*> to the peer", ["5", "0x1f", "3 KB", "20 bytes (0.1 KB)", "-1.5e3", "1, 2, 3"]),
        ("Reached <*> again", ["10.0.0.1:80", "fe80::a:b", "db.example.com", "a@b.cn", "node7"]),
        ("Opened <*> now", ["/srv/a", "./b", "C:\\Temp\\x", "https://a.cn/b?c=d", "deadbeefcafe"]),
        ("Seen at <*> today", ["Fri Jun 17 07:07:00 2005", "2024-01-02 10:00:00 UTC"]),
        ("Login user=<*> done", ["ann", '"Ann Lee"', "", "ann|bob"]),
        ("No table '<*>' here", ["orders", "carts"]),
        ("User <*> signed in", [*NAMES, "user7"]),
        ("Pulled the image <*> today", [f"{name}:latest" for name in NAMES] + ["web:1.2"]),
        ("用户<*>登录成功", ["张三", "李四", "王五", "赵六", "欧阳锋", "1024"]),
        ("订单<*>已发货", ["1", "A20240102"]),
    ],
)
def test_values_of_every_sort_make_one_template(text, values):
    assert counts([text.replace("<*>", value) for value in values]) == {text: len(values)}


def test_a_list_of_any_length_is_one_template_but_two_values_are_no_list():
    lines = ["Nodes: " + " ".join(f"n{i} ok" for i in range(size)) for size in (2, 3, 9)]
    assert counts([*lines, "Waited for [job7] for 3 s"]) == {
        "Nodes: <*> ok <*> ok": 3,
        "Waited for [<*>] for <*>": 1,
    }


def test_a_name_that_varies_in_one_message_is_a_value_in_another():
    lines = [f"User {name} signed in" for name in NAMES]
    lines += [f"Locked {name} out" for name in NAMES[:2]]
    assert counts(lines) == {"User <*> signed in": 5, "Locked <*> out": 2}


def test_several_words_may_vary_at_once():
    rng = random.Random(0)
    lines = [f"{a} moved {b} to {c}" for a, b, c in (rng.sample(WORDS, 3) for _ in range(50))]
    assert counts(lines) == {"<*> moved <*> to <*>": 50}


@pytest.mark.parametrize(
    "lines",
    [
        [f"The nightly job was {verb}" for verb in ["started", "stopped", "paused", "resumed"]],
        [f"Served {verb} for the cart" for verb in ["GET", "POST", "PUT", "DELETE"]],
        [f"Caught {name}Error in the loop" for name in ["Key", "Value", "Type", "Index"]],
        [f"Cannot open it: {why}" for why in ["too many", "bad name", "in use", "link loop"]],
        ["Disk is full", "Disk is clean", "Link is full"],
        ["Job ended with status=ok", "Job ended with status=failed"],
        ["订单7支付成功", "订单7支付失败", "库存不足，无法下单"],
    ],
)
def test_different_messages_stay_apart(lines):
    assert list(counts(lines).values()) == [1] * len(lines)


def test_a_failure_never_hides_among_values_however_large_the_log():
    lines = [at(i, f"INFO Job {i} ended as {WORDS[i]} today") for i in range(8000)]
    lines += [at(0, "INFO Job 1 ended as FAILED today"), at(0, "WARN Job 1 ended as klmp today")]
    summary = fed(lines).summary()
    assert [(t.text, t.count, t.level) for t in summary.templates] == [
        ("Job <*> ended as <*> today", 8001, "warning"),
        ("Job <*> ended as FAILED today", 1, "info"),
    ]


def test_a_template_has_its_times_and_an_example_at_its_worst_level():
    miner = fed([at(5, "INFO Retry 1"), "", at(0, "INFO Retry 2"), at(1, "FATAL Out of memory")])
    assert miner.feed("b.log", [at(9, "ERROR Retry 3").encode()], first_line=70) == 1
    summary = miner.summary()
    retry = summary.templates[0]
    assert (retry.count, retry.level, retry.first) == (3, "error", START)
    assert retry.example == Example("b.log", 70, at(9, "ERROR Retry 3"))
    assert [(t.text, t.count) for t in summary.errors] == [("Out of memory", 1), ("Retry <*>", 1)]
    assert (summary.lines, summary.records, summary.error_records) == (5, 4, 2)
    adapter = TypeAdapter(Summary)
    assert adapter.validate_json(adapter.dump_json(summary)) == summary


def test_labels_are_final_and_there_is_one_for_every_line():
    lines = [at(0, f"INFO Welcome back, {name}") for name in NAMES]
    miner = fed([lines[0], "  and more", "", *lines[1:], "bye"], labels=True)
    welcome, bye = (template.id for template in miner.summary().templates)
    assert list(miner.labels()) == [welcome, welcome, "blank", *[welcome] * 4, bye]


def test_the_window_includes_its_start_and_what_has_no_time():
    lines = ["banner", *(at(s, f"ERROR Lost {s}") for s in (9, 10, 19, 20)), "Error: x"]
    since, until = (START + timedelta(seconds=s) for s in (10, 20))
    miner = fed([*lines, "    at a (b.js:1:1)"], since=since, until=until, labels=True)
    summary = miner.summary()
    assert (summary.records, summary.outside, summary.undated, summary.traces) == (3, 2, 1, [])
    assert (summary.errors[0].example.line, summary.first) == (3, since)
    assert len(list(miner.labels())) == 7


def test_an_id_is_the_same_in_another_file_and_format():
    lines = [at(0, "INFO [main] Sent 5 KB"), 'level=warn msg="Sent 12 bytes"', "Sent 1 MB"]
    assert len({fed([line]).summary().templates[0].id for line in lines}) == 1


def test_only_what_no_earlier_look_covers_is_new():
    trace = ["java.io.IOException: full", "\tat a.B.c(B.java:1)"]
    first = fed([*(f"User {name} signed in" for name in NAMES), "INFO Queue is long", *trace])
    known = json.loads(json.dumps(first.known()))
    quiet = fed(["User zed signed in", *trace], known=known)
    assert (quiet.summary().new, quiet.summary().traces[0].new) == ([], False)
    assert quiet.summary().templates[0].id in {t.id for t in first.summary().templates}
    later = fed(
        ["ERROR Queue is long", "User zed signed out", "User al signed in"], known=quiet.known()
    )
    assert [t.text for t in later.summary().new] == ["Queue is long", "User zed signed out"]


def test_a_known_message_is_new_whenever_it_is_graver_than_ever():
    known, news = [], []
    for level in ["DEBUG", "INFO", "WARN", "WARN", "INFO", "WARN", "ERROR", "WARN", "ERROR"]:
        miner = fed([f"{level} Queue is long"], known=known)
        known = miner.known()
        news += [level] * miner.summary().new_count
    assert news == ["DEBUG", "WARN", "ERROR"]


def test_looks_learn_from_one_another_which_words_vary():
    known, news = [], []
    for name in NAMES:
        miner = fed([f"Let {name} sign in"], known=known)
        known = miner.known()
        news.append(miner.summary().new_count)
    assert (news, len(known)) == ([1, 1, 1, 0, 0], 1)


def test_what_lies_outside_the_window_is_not_remembered():
    assert fed([at(0, "ERROR Too early")], since=START + timedelta(1)).known() == []


def test_secrets_reach_nothing_that_is_given_out():
    secret, token = "correct horse-battery", "ghp_" + "aB" * 18
    lines = [f"ERROR Tried {secret} and {token}", f"java.io.IOException: {secret}"]
    lines += ["\tat a.B.c(B.java:1)", f"{'x' * 490} {token}", json.dumps({"msg": f"Saw {secret}"})]
    miner = fed(lines, mask=Masker({"KEY": secret}).text)
    everything = repr([miner.summary(), miner.known()])
    assert "[secret KEY]" in everything
    assert not any(part in everything for part in ("correct", "battery", "ghp_", "aBaB"))


def test_a_burst_of_errors_is_found_and_named():
    lines = [at(s, "INFO Tick") for s in range(0, 7200, 5)]
    lines += [at(3600 + s % 20, f"ERROR Lost order {s}") for s in range(40)]
    lines += [at(6000 + s % 60, f"INFO Crawled page {s}") for s in range(200)]
    summary = fed(lines, zone=ZoneInfo("Asia/Shanghai")).summary()
    timeline, texts = summary.timeline, {t.id: t.text for t in summary.templates}
    assert (sum(timeline.records), sum(timeline.errors)) == (1680, 40)
    assert (timeline.start.isoformat(), timeline.seconds) == ("2024-01-02T10:00:00+08:00", 60)
    assert [(texts[b.template], b.errors, b.start.minute) for b in timeline.bursts] == [
        ("Lost order <*>", True, 0),
        ("Crawled page <*>", False, 40),
    ]


def test_steady_noise_and_regular_jobs_are_no_bursts():
    rng = random.Random(0)
    lines = [at(rng.randrange(86400), rng.choice(["INFO a", "ERROR b"])) for _ in range(1000)]
    lines += [at(hour * 3600, "INFO Hourly job") for hour in range(24) for _ in range(40)]
    assert fed(lines).summary().timeline.bursts == []


def test_a_clock_that_was_not_yet_set_does_not_squeeze_the_timeline():
    summary = fed(["2000-01-01 00:00:01 Boot", *(at(s, "Tick") for s in range(100))]).summary()
    assert (summary.timeline.start, summary.timeline.seconds) == (START, 1)
    assert "one record" in summary.cuts[0]


def test_a_huge_line_is_cut_and_the_next_is_still_read():
    miner = Miner()
    blocks = [b"\xef\xbb\xbfERROR big ", *[b"x" * 100_000] * 30, b"\r\nINFO sm\xffall\r\n"]
    assert miner.feed("app.log", blocks) == 2
    summary = miner.summary()
    assert summary.levels == {"info": 1, "error": 1}
    assert max(len(t.text + t.example.text) for t in summary.templates) <= 1000
    assert summary.cuts == ["One line was longer than 64 KB, and only so much of it was read."]


def test_noise_fills_the_room_for_templates_but_not_that_for_errors(monkeypatch):
    monkeypatch.setattr(templates, "MOST", 20)
    miner = fed([*(f"INFO {word}" for word in WORDS[:30]), "ERROR Disk full"], labels=True)
    summary = miner.summary()
    assert (summary.records, summary.template_count) == (31, 21)
    assert summary.errors[0].text == "Disk full"
    assert "10 records are counted but not grouped" in summary.cuts[0]
    assert list(miner.labels()).count("other") == 10


def test_noise_is_not_taken_apart_once_there_is_no_room_for_it(monkeypatch):
    monkeypatch.setattr(templates, "MOST", 20)
    rng, masked = random.Random(0), []
    noise = [" ".join(rng.choices(WORDS, k=12)) for _ in range(200)]
    lines = ["Sent the report to 1", *noise, "Sent the report to 2", "The last job has failed now"]
    summary = fed(lines, mask=lambda text: masked.append(text) or text).summary()
    assert (summary.records, summary.templates[0].count, summary.error_count) == (203, 2, 1)
    assert not {*noise[30:]} & {*masked}


def test_distinct_traces_are_bounded(monkeypatch):
    monkeypatch.setattr(reading, "TRACES", 3)
    summary = fed(f"a.BError: x\n\tat a.B.{name}(B.java:1)" for name in NAMES).summary()
    assert (summary.trace_count, summary.records) == (3, 5)
    assert "2 more were left out" in summary.cuts[0]


def test_memory_does_not_grow_with_the_log(monkeypatch):
    monkeypatch.setattr(reading, "_SLOWLY", (100, 100))
    monkeypatch.setattr(reading, "_BATCH", 5000)
    monkeypatch.setattr(reading, "_CHUNKS", 2)
    block = "".join(at(i // 50, f"INFO Sent {i}\n") for i in range(5000)).encode()
    miner, peaks = Miner(labels=True), []
    miner.feed("app.log", [block])
    for size in (8, 40):
        tracemalloc.start()
        miner.feed("app.log", [block] * size)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def formats(count):
    """Lines whose level or time hangs on a digit, or lies at no fixed place."""
    rng = random.Random(0)
    for i in range(count):
        time = START + timedelta(seconds=i * 7 + rng.randrange(9))
        name, zone = rng.choice(WORDS), rng.choice(["Z", "+08:00", "-05:00"])
        level, status = rng.choice(["info", "notice", "debug"]), rng.choice([200, 500])
        yield rng.choice(
            [
                f'{{"level":{rng.choice("1345")}0,"time":{time.timestamp():.0f}123,"msg":"a {i}"}}',
                f'{{"user":"{name}","level":"{level}","msg":"b"}}',
                f'{{"msg":"Took {i:x}1 for {name} today","time":"{time:%FT%T}{zone}"}}',
                f'1.1.1.{i % 200} - - [{time:%d/%b/%Y:%T} +0000] "GET /{name}" {status} 1',
                f"{rng.choice('IWE')}{time:%m%d %T}.000001 1 a.go:1] Synced pod {name} fully",
                f"<{rng.choice([11, 14])}>{time:%b %d %T} web app[{i}]: Took {i}",
                f"{time:%FT%T}.{i}{zone} [{rng.choice([name, 'ERROR'])}] 订单{i}已发货",
            ]
        )


@pytest.mark.parametrize("source", [formats, lambda count: islice(large_log.records(), count)])
@pytest.mark.parametrize("since", [None, START + timedelta(hours=6)])
def test_shortcuts_change_nothing_but_the_time_taken(source, since, monkeypatch):
    monkeypatch.setattr(reading, "_SLOWLY", (300, 300))
    monkeypatch.setattr(reading, "_CHUNKS", 1)
    lines, results, studied = [line.rstrip("\n") for line in source(4000)], [], []
    learn = shortcuts.Shortcuts.learn
    for learns in (learn, lambda *_: None):
        studied.append([])
        spy = lambda *a, learns=learns: (studied[-1].append(1), learns(*a))  # noqa: E731
        monkeypatch.setattr(shortcuts.Shortcuts, "learn", spy)
        miner = fed(lines, labels=True, since=since)
        results.append((miner.summary(), list(miner.labels())))
    assert results[0] == results[1]
    assert len(studied[0]) < 0.7 * len(studied[1])


@pytest.mark.parametrize("odd", ["订单1错发，mei", "订单1已发，error", "订单x已发，mei"])
def test_a_line_that_does_not_fit_is_told_from_its_like_around_it(odd):
    learnt, kind = shortcuts.Shortcuts(), Kind((), (), "", "", False, False, False, b"", None, None)
    usual = [f"订单{i}已发，{name}\n".encode() for i, name in enumerate(["mei", "kai", "li"] * 3)]
    for line in usual:
        learnt.learn(line, line, kind)
    fits = [False, True, True, False, False, True, False]
    lines = ["订单7已发，bo\n".encode() if fit else f"{odd}\n".encode() for fit in fits]
    assert learnt.kinds(b"".join(lines), lines) == [kind if fit else None for fit in fits]


def test_times_that_are_read_together_are_those_of_each_line():
    lines = [line.encode() for line in formats(1000)] + [b"2024-01-02 10:99:00 up", b"", b"x"]
    lines += [b"%d/2/2024 10:00:00 up" % month for month in (1, 11)]
    calendar, stamps = Calendar(UTC, START + timedelta(400)), [parse(x).stamp for x in lines]
    columns = Columns(calendar)
    for stamp in filter(None, stamps[::-1]):
        columns.learn(stamp)
    times = columns.times([line + b"\n" for line in lines])
    assert all(time in (0, calendar.time(s)) for time, s in zip(times, stamps, strict=True))
    assert sum(map(bool, times)) > 600


@given(st.text("019afgz.-/ \né", max_size=40))
def test_numbers_are_taken_out_of_a_chunk_as_out_of_a_line(text):
    assert shortcuts.without_numbers(text.encode()) == shortcuts._NUMBER.sub(b"0", text.encode())


PIECES = [b"\n", b"\n", b" ", b"\t", b"\r\n", b"\x1b[31m", b"\xe4", b"\0", b"{", b'"msg":"', b'"}']
PIECES += [b"2024-01-02 10:00:00", b"Jan  2 ", b"99:", b"ERROR", b"a=", b"[", b"]", b"\\ud800"]
PIECES += [b"\n\tat a.B.c(B.java:1)", b"\nTraceback (most recent call last):", b"\nError: "]
PIECES += [b'\n  File "a", line 1', b"\nCaused by:", b"\ngoroutine 1 [x]:", b"\n\ta.go:1", b"<3>"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=40))
def test_any_bytes_give_a_label_a_line_however_they_are_divided(blocks):
    whole, results = b"".join(blocks), []
    for given_as in (blocks, [whole]):
        miner = Miner(labels=True, now=START)
        miner.feed("app.log", given_as)
        results.append((summary := miner.summary(), list(miner.labels())))
        assert TypeAdapter(list[str]).dump_json([t.text for t in summary.templates] + miner.known())
    assert results[0] == results[1]
    assert len(results[0][1]) == len(whole.removesuffix(b"\n").split(b"\n")) * bool(whole)


def test_the_script_scores_a_folder(tmp_path, capsys):
    (tmp_path / "a.log").write_text("Sent 1\nSent 2\nLost 3\nGot 4\n")
    (tmp_path / "a.labels").write_text("x\nx\ny\ny\n")
    assert grouping.main(tmp_path) == 1
    assert capsys.readouterr().out.split()[-2:] == ["Mean", "0.500"]
