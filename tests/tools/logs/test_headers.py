"""Times, levels and messages, in the formats that programs write."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from nodbot.tools.logs.mining import Miner

NOW = datetime(2024, 6, 1, 12, tzinfo=UTC)
TEN = "2024-01-02T10:00:00"


def only(line, zone=UTC, now=NOW):
    miner = Miner(zone=zone, now=now)
    miner.feed("app.log", [line.encode()])
    (template,) = miner.summary().templates
    return template


def time_of(line, **options):
    first = only(line, **options).first
    return first and first.astimezone(UTC).isoformat()[:19]


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-01-02 10:00:00,123",
        "2024-01-02T10:00:00.123456789Z",
        "2024-01-02T18:00:00+08:00",
        "2024-01-02T04:30:00.1-0530",
        "2024-01-02 02:00:00 PST",
        "2024-01-02 18:00:00 +0800 CST",
        "2024/1/2 10:00:00",
        "2024-01-02-10.00.00.675872",
        "2024-01-02 10:00",
        "[Tue Jan 02 10:00:00.123456 2024]",
        "Tue, 02 Jan 2024 10:00:00 GMT",
        "Jan  2 10:00:00",
        "Jan 2, 2024 10:00:00 AM",
        "02-Jan-2024 10:00:00.123",
        "[02/Jan/2024:11:00:00 +0100]",
        "02.01.2024 10:00:00",
        "1/2/2024 10:00:00 AM",
        "24/01/02 10:00:00",
        "01-02 10:00:00.811",
        "20240102-10:0:0:6",
        "20240102100000",
        "20240102T180000+0800",
        "240102 100000",
        "1704189600",
        "1704189600.25",
        "1704189600123",
        "2024年1月2日 上午10:00:00",
        "2024年01月02日 10时00分00秒",
        "【2024-01-02 10:00:00】",
    ],
)
def test_a_time_is_read_and_is_no_part_of_the_template(stamp):
    line = f"{stamp} WARN Disk is nearly full"
    assert time_of(line) == TEN
    assert (only(line).level, only(line).text) == ("warning", "Disk is nearly full")


@pytest.mark.parametrize(
    ("line", "time"),
    [
        ("1/2/2024 12:05:00 AM up", "2024-01-02T00:05:00"),
        ("2024年1月2日 下午3:04:05 启动", "2024-01-02T15:04:05"),
        ("25/03/2024 10:00:00 up", "2024-03-25T10:00:00"),
        ("Dec 31 23:59:59 up", "2023-12-31T23:59:59"),
        ("11:00:00.123 up", "2024-06-01T11:00:00"),
        ("23:00:00.123 up", "2024-05-31T23:00:00"),
        ("Backup began at 2024-01-02 10:00:00 by bob", TEN),
        ("2024-02-30 10:00:00 up", None),
        ("Order 1704189600 took 00:01:02", None),
        ("2999999999 is an id", None),
        ("ping 10.11.12.13 from fe80::10:11:12", None),
    ],
)
def test_what_a_time_leaves_out_is_filled_in_and_what_is_no_time_is_left(line, time):
    assert time_of(line) == time


def test_a_leap_day_with_no_year_is_the_last_one():
    assert time_of("Feb 29 10:00:00 up", now=NOW.replace(year=2026)) == "2024-02-29T10:00:00"


def test_only_a_time_with_no_zone_is_in_the_given_one():
    berlin = ZoneInfo("Europe/Berlin")
    assert time_of("2024-01-02 11:00:00 up", zone=berlin) == TEN
    assert time_of("2024-05-02 12:00:00 up", zone=berlin) == "2024-05-02T10:00:00"
    assert time_of("2024-01-02 10:00:00Z up", zone=berlin) == TEN


@pytest.mark.parametrize(
    ("header", "level"),
    [
        ("Jan  2 10:00:00 web sshd(pam_unix)[12]: ", ""),
        ("<11>Jan  2 10:00:00 web app: ", "error"),
        ("Jan  2 10:00:00 web app[7]: 2024-01-02 10:00:00 ERROR shop.db: ", "error"),
        ("2024-01-02T10:00:00+0000 web systemd[1]: ", ""),
        ("2024-01-02T10:00:00.1Z stderr F WARNING:root:", "warning"),
        ("Jan  2 10:00:00 web launchd[1] (shop.agent[12]): ", ""),
        ("<11>1 2024-01-02T10:00:00Z web app 12 ID47 - ", "error"),
        ('<12>1 2024-01-02T10:00:00Z web app - - [meta a="b c"][x] ', "warning"),
        ("[2024-01-02T10:00:00Z WARN  shop::db] ", "warning"),
        ("[W 2024-01-02 10:00:00.123 ServerApp] ", "warning"),
        ("2024-01-02T10:00:00.1Z  INFO shop::db: ", "info"),
        ("2024-01-02 10:00:00,123 - web - worker - shop.db - ERROR - ", "error"),
        ("web-1  | 2024-01-02 10:00:00 FATAL ", "fatal"),
        ("2024/01/02 10:00:00 [crit] 12#12: *5 ", "fatal"),
        ("[Tue Jan 02 10:00:00 2024] [core:error] [pid 1:tid 2] [client 1.2.3.4:5] ", "error"),
        ("E0102 10:00:00.123456       1 reflector.go:138] ", "error"),
        ("01-02 10:00:00.811  1702  2395 W PowerManager: ", "warning"),
        ("2024-01-02 10:00:00.123 UTC [12] bob@shop ERROR:  ", "error"),
        ("2024-01-02T10:00:00.123Z 0 [Warning] [MY-010068] [Server] ", "warning"),
        ("2024-01-02 10:00:00.123  INFO 12 --- [  nio-exec-1] c.e.Controller     : ", "info"),
        ("2024-01-02 10:00:00,123 - INFO  [Peer[id=1]/0:0:Election@774] - ", "info"),
        ("2024-01-02 10:00:00,123 - shop.db - CRITICAL - ", "fatal"),
        ("2024-01-02 10:00:00.123 | DEBUG    | __main__:run:12 - ", "debug"),
        ("2024-01-02 10:00:00.123 [main] TRACE com.shop.Db - ", "debug"),
        ("[2024-01-02 10:00:00] production.ERROR: ", "error"),
        ("[2024-01-02 10:00:00,123: ERROR/Worker-2] ", "error"),
        ("E, [2024-01-02T10:00:00.123 #12] ERROR -- : ", "error"),
        ("WARN [main] 2024-01-02 10:00:00,123 Db.java:12 - ", "warning"),
        ("2024-01-02T10:00:00.000Z\tERROR\tshop/main.go:12\t", "error"),
        ("\x1b[2m2024-01-02 10:00:00\x1b[0m \x1b[1;31mERR\x1b[0m ", "error"),
        ("2024-01-02 10:00:00.123456 W | ", "warning"),
        ("[ERROR 2024-01-02 10:00:00] ", "error"),
        ("2024-01-02 10:00:00,123,ERROR,", "error"),
        ("2024-01-02 10:00:00;WARN;", "warning"),
        ("2024-01-02 10:00:00 [错误] ", "error"),
        ("2024-01-02 10:00:00 警告：", "warning"),
        ("【2024-01-02 10:00:00】【ERROR】", "error"),
    ],
)
def test_a_header_gives_the_level_and_is_dropped(header, level):
    template = only(f"{header}Lost the connection to 10.0.0.1")
    assert (template.level, template.text) == (level, "Lost the connection to <*>")
    assert template.first.isoformat()[:19] == TEN


@pytest.mark.parametrize(
    "line",
    [
        '{"time":"2024-01-02T10:00:00Z","level":"ERROR","msg":"Lost order 7","user":"bob"}',
        '{"level":50,"time":1704189600123,"msg":"Lost order 7"}',
        '{"level": "error", "ts": 1704189600.5, "error": "EOF", "msg": "Lost order 7"}',
        '{"@timestamp":"2024-01-02T10:00:00Z","log":{"level":"error"},"message":"Lost order 7"}',
        '{"PRIORITY":"3","__REALTIME_TIMESTAMP":"1704189600123456","MESSAGE":"Lost order 7"}',
        '{"log":"\\u001b[31mERROR\\u001b[0m Lost order 7\\n","time":"2024-01-02T10:00:00Z"}',
        '\x1b[31m{"time":"2024-01-02 10:00:00","severity":"error","message":"Lost order 7"}\x1b[m',
        '{"time":"2024-01-02T10:00:00Z","level":"error","msg":"Lost order 7","body":"cut sho',
        '2024-01-02T10:00:00Z stdout F {"level":"error","msg":"Lost order 7"}',
        'start_time=2020-01-01T00:00:00Z ts=2024-01-02T10:00:00Z lvl=eror msg="Lost order 7"',
        'time="2024-01-02 10:00:00" level=error msg="Lost order 7" note="a \\" level=info"',
    ],
)
def test_json_and_logfmt_are_read_by_their_fields(line):
    assert (only(line).level, only(line).text, time_of(line)) == ("error", "Lost order <*>", TEN)


def test_pairs_with_no_level_time_or_sentence_are_plain_words():
    assert only("type=LOGIN msg=audit(1.5:4): pid=7").text == "type=<*> msg=<*>(<*>): pid=<*>"


def test_a_web_servers_lines_are_grouped_by_method_and_status():
    line = '1.2.3.4 - bob [02/Jan/2024:10:00:00 +0000] "GET /cart HTTP/1.1" 502 12 "-" "curl/8"'
    assert (only(line).level, only(line).text, time_of(line)) == ("error", "GET 502", TEN)


@pytest.mark.parametrize(
    ("message", "is_error"),
    [
        ("Setting the level to DEBUG", False),
        ("Routed 0000:00:1d.0[E] to line 3", False),
        ("I am the leader now", False),
        ("Finished with no errors", False),
        ("Tests: 9 passed, 0 failed", False),
        ("Using timeout=30", False),
        ("Error connecting to the database", True),
        ("Job 7 failed", True),
        ("支付失败", True),
    ],
)
def test_a_sentence_has_no_level_but_may_speak_of_a_failure(message, is_error):
    template = only(f"2024-01-02 10:00:00 {message}")
    assert (template.level, template.is_error) == ("", is_error)
    assert template.text.startswith(message[:3])
