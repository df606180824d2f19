"""`logs`, asked for by a person."""

import gzip
import json
import os
import re
from datetime import UTC, datetime, timedelta

import pytest

from nodbot.errors import Overflow, Refused, ServiceError, UsageError
from nodbot.testing import Harness, rehearse
from nodbot.tools.logs.searching import terms

START = datetime(2026, 3, 5, 10, tzinfo=UTC)
TOKEN = "glpat-" + "a1B2c3D4e5" * 2
TRACE = """Traceback (most recent call last):
  File "/srv/shop/pay.py", line 7, in charge
    return cards[user]
KeyError: 'mei'
"""
NO_CHART = {"draw_timeline": lambda ctx, *charts: ctx.save("timeline.png", b"png")}


def line(second, text):
    return f"{START + timedelta(seconds=second):%Y-%m-%d %H:%M:%S} {text}\n"


def shop():
    """An hour of orders, with a minute in which the database is down. Line 184 has the trace."""
    calm = [(s, f"INFO Order {s} was paid in {s % 97} ms") for s in range(0, 3600, 10)]
    down = [(1801 + n // 2, f"ERROR Lost connection to 10.0.0.{n}") for n in range(1, 100)]
    rest = [(1801, "WARN Pool is nearly full"), (1801, f"ERROR Charge failed\n{TRACE.strip()}")]
    return "".join(line(*one) for one in sorted([*calm, *rest, *down], key=lambda one: one[0]))


@pytest.fixture
def folder(tmp_path):
    (made := tmp_path / "app").mkdir()
    (made / "shop.log").write_text(shop())
    return made


@pytest.fixture
def make(folder):
    made = []

    def make(settings=(), **options):
        own = {"timezone": "UTC", "folders": {"app": str(folder)}, **dict(settings)}
        made.append(Harness(settings=own, **{"replace": NO_CHART, **options}))
        return made[-1]

    yield make
    for bot in made:
        bot.__exit__()


def stored(bot):
    return b"".join(path.read_bytes() for path in bot._folder.rglob("*") if path.is_file())


def test_with_no_model_it_reports_what_is_wrong_and_where(folder):
    settings = {"timezone": "UTC", "folders": {"app": str(folder)}}
    run = rehearse("logs", ["app/shop.log"], by="mei", settings=settings, replace=NO_CHART)
    result, [card] = run.result, run.said
    worst = result["errors"][0]
    assert (worst["text"], worst["count"]) == ("Lost connection to <*>", 99)
    assert (worst["first"], worst["last"]) == ("2026-03-05T10:30:01Z", "2026-03-05T10:30:50Z")
    assert (result["lines"], result["traces"][0]["exception"]) == (465, "KeyError")
    assert result["bursts"][0]["template"] == worst["id"]
    assert card.startswith("app/shop.log: 100 errors, 1 burst\n465 lines")
    places = [card.index(part) for part in ("99× Lost", "KeyError", "Pool is", "360× Order")]
    assert places == sorted(places) and card.endswith("timeline.png\nNo model was used.")
    number = int(re.search(r"Lost connection.*\n.*shop.log:(\d+)", card)[1])
    assert "Lost connection" in shop().splitlines()[number - 1]


def test_a_chart_that_fails_is_only_mentioned(make):
    def broken(*args):
        raise ServiceError("No chart today.")

    assert (
        "No chart today." in make(replace={"draw_timeline": broken}).start("logs", ["app"]).said[0]
    )


def test_what_is_new_since_the_last_look_comes_first(make, folder):
    bot = make()
    assert "New since" not in bot.start("logs", ["app"]).said[0]
    assert "No new kind of message" in bot.start("logs", [str(folder)]).said[0]
    (folder / "more.gz").write_bytes(gzip.compress(line(9, "ERROR Disk is full").encode()))
    run = bot.start("logs", ["app"], by="mei")
    assert [new["text"] for new in run.result["new"]] == ["Disk is full"]
    assert re.match(
        r"app: 1 new problem.*\n.*\nNew since .*\n1× Disk.*\n.*more.gz:1\n", run.said[0]
    )


@pytest.mark.parametrize(
    ("window", "records"),
    [
        ({"since": "2026-03-05 10:59"}, 6),
        ({"since": "２０２６/3/5 18:58+08:00", "until": "2026-03-05T10:59:00Z"}, 6),
        ({"since": "2026年3月5日", "until": "2026-03-05"}, 461),
        ({"since": "2h ago"}, 0),
        ({"since": "9000d", "until": "9:05"}, 461),
        ({"since": "yesterday", "until": "now"}, 0),
    ],
)
def test_a_time_window(make, window, records):
    bot = make()
    bot._now = (START + timedelta(30)).timestamp()
    run = bot.start("logs", ["app"], **window)
    assert (run.result["records"], run.result["outside"]) == (records, 461 - records)
    assert re.search(r"The window (is|begins at|ends at) [\d :to-]+\. Records", run.said[0])


def test_times_without_a_zone_are_the_bots(make):
    run = make({"timezone": "Asia/Shanghai"}).start("logs", ["app"], since="2026-03-05T02:59Z")
    assert (run.result["records"], run.result["first"]) == (6, "2026-03-05T10:59:00+08:00")


def test_bad_input_gets_a_clear_word(make, folder):
    bot = make()
    for time in ("soon", "5", "03/04/2026", "2026-13-01", "25:00", "0001-01-01", ""):
        with pytest.raises(UsageError, match="is not a time"):
            bot.start("logs", ["app"], since=time)
    for name in (str(folder), "app/../../*", "/etc/*"):
        with pytest.raises(Refused, match="only your own uploads"):
            bot.start("logs", [name], by="mei")
    with pytest.raises(Refused, match="--question"):
        bot.start("logs", ["app", "why"], by="mei")
    with pytest.raises(UsageError, match="no file or folder app/shop"):
        bot.start("logs", ["app/shop"])
    (folder / "empty").touch()
    (folder / "core").write_bytes(bytes(range(32)))
    for name, word in {"empty": "is empty", "core": "is not text", "*.txt": "has no files"}.items():
        assert f"app/{name} {word}" in bot.start("logs", [f"app/{name}"]).error
    assert len(bot.start("logs", ["app"]).result["cuts"]) == 2
    assert bot.start("logs", ["app/*.log"], by="mei").result["cuts"] == []
    assert "earlier than" in bot.start("logs", ["app"], since="1h", until="2h").error


def test_labels_are_the_operators_and_never_replace_a_log(make, folder, tmp_path):
    bot, out = make(), tmp_path / "labels"
    for _ in range(2):
        result = bot.start("logs", ["app"], labels=out).result
    labels = out.read_text().splitlines()
    assert (len(labels), labels.count(result["errors"][0]["id"])) == (465, 99)
    os.link(folder / "shop.log", tmp_path / "twin")
    (tmp_path / "other.log").write_text(line(0, "INFO kept"))
    for target in (folder / "shop.log", tmp_path / "twin", tmp_path / "other.log"):
        assert "would overwrite" in bot.start("logs", ["app"], labels=target).error
    assert (folder / "shop.log").read_text() == shop()
    with pytest.raises(Refused, match="only the operator"):
        bot.start("logs", ["app"], labels="app/new", by="mei")
    with pytest.raises(Refused, match="only the operator"):
        make(hosted=True).start("logs", ["app"], labels=out)


def test_the_lines_that_a_model_cites_are_the_logs_own(make):
    def reply(prompt):
        number = int(re.search(r"\[(\d+)\] error, 99 like it", prompt)[1])
        findings = [
            {"text": "Invented.", "lines": [999]},
            {"text": "It is down.", "lines": [0, number]},
        ]
        return {"answer": "Check the database.", "findings": findings}

    run = make(replies=reply).start("logs", ["app"])
    [point] = run.result["analysis"]["points"]
    [cited] = point["evidence"]
    assert cited["text"] == shop().splitlines()[cited["line"] - 1]
    card = run.said[0]
    assert card.index("Check the database.") < card.index(cited["text"]) < card.index("99× Lost")
    assert "Invented" not in card and "was dropped" in card and "No model" not in card


def test_the_prompt_fits_a_small_window_whatever_the_log(make, folder):
    words = [a + b + c for a in "bcdfgh" for b in "aeiou" for c in "klmnprst"]
    noise = (f"ERROR {w} {w[::-1]} " + f"{w}磁盘 " * (n % 90) for n, w in enumerate(words))
    (folder / "wide.log").write_text("".join(line(0, text) for text in noise), "utf-8")
    model = {"kind": "openai", "url": "http://127.0.0.1:9/v1", "model": "m", "context": 4096}
    replies = [Overflow("Too long."), ServiceError("It is down.")]
    bot = make({"models": {"default": model}}, replies=replies)
    run = bot.start("logs", ["app"], question="What became of order 2470?")
    first, second = (len(prompt.encode()) for prompt in bot.prompts)
    assert second < first * 0.7 and first < 4096 * 2
    assert all("Order 2470 was paid" in prompt and "KeyError" in prompt for prompt in bot.prompts)
    assert "because the model failed: It is down." in run.said[0] and "99× Lost" in run.said[0]


def test_a_question_is_searched_for_within_the_window(make):
    bot = make()
    best = bot.start("logs", ["app"], question="Was ORDER 2470 paid?").result["matches"][0]
    assert shop().splitlines()[best["line"] - 1] == best["text"] and "Order 2470" in best["text"]
    late = bot.start("logs", ["app"], question="order keyerror", since="2026-03-05 10:59")
    assert {match["text"][11:16] for match in late.result["matches"]} == {"10:59"}
    assert "No line has its words" in bot.start("logs", ["app"], question="kafka?").said[0]
    assert terms("Why is checkout failing at 10.0.0.7? 为什么支付超时") == [
        *("checkout", "fail", "10.0.0.7", "支付", "付超", "超时")
    ]


def test_no_secret_is_stored_shown_or_sent(make, folder):
    key = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
    secrets = [TOKEN, "swordfish", "opensesame", "correct-horse", "letmein", "abcdefgh", key[20:50]]
    texts = [
        f"ERROR Push with {TOKEN} was refused",
        "ERROR Sign-in with password=swordfish failed",
        "ERROR Cannot reach postgres://shop:opensesame@db/shop",
        "WARN The vault said correct-horse",
        'ERROR Bad body {"user": "mei", "password": "letmein"}',
        f"ERROR Refused \x1b[1m{TOKEN[:9]}\x1b[0m{TOKEN[9:]} again",
        "WARN Odd request with Cookie: theme=dark; sid=abcdefgh",
        f"ERROR Crashed\n{TRACE.replace('mei', TOKEN)}",
        f"ERROR Bad key\n-----BEGIN PRIVATE KEY-----\n{key}\n{key}\n-----END PRIVATE KEY-----",
    ]
    (folder / f"{TOKEN}.log").write_text("".join(line(0, text) for text in texts))
    bot = make({"secrets": {"vault": "correct-horse"}}, replies=[{"answer": "", "findings": []}])
    run = bot.start("logs", ["app"], question="refused sword vault password postgres miievq")
    everything = stored(bot).decode(errors="ignore") + bot.prompts[0]
    assert [secret for secret in secrets if secret in everything] == []
    assert "password=[masked]" in bot.prompts[0] and "\\u001b" not in json.dumps(run.result)


def test_in_the_terminal_with_no_settings(site):
    site.env.pop("NODBOT_CONFIG")
    (site.root / "shop.log").write_bytes(shop().replace("\n", "\r\n").encode("utf-16"))
    done = site("run", "logs", "shop.log", "--labels", "out.txt", "--json")
    assert json.loads(done.out)["result"]["error_records"] == 100
    assert len((site.root / "out.txt").read_text().split()) == 465
    [chart] = site.state.glob("files/*/*timeline.png")
    assert chart.read_bytes().startswith(b"\x89PNG")
