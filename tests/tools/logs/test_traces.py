"""Python's traces are thrown here. Java's and Node's are shortened from real runs."""

import json
import traceback
from itertools import groupby

import pytest

from nodbot.tools.logs.mining import Miner

BEFORE, AFTER = "2024-01-02 10:00:00 INFO Listening", "2024-01-02 10:00:02 INFO Going on"
ERROR = "2024-01-02 10:00:01 ERROR Could not pay order 7"


class Gone(Exception):
    pass


def load():
    return {}["price"]


def chained():
    try:
        load()
    except KeyError as error:
        raise Gone("order 7") from error


def grouped():
    try:
        load()
    except KeyError as error:
        raise ExceptionGroup("many", [error, ValueError(2)]) from None


def thrown(function):
    try:
        function()
    except Exception:
        return traceback.format_exc().rstrip()


JAVA = """java.lang.RuntimeException: wrapped
second line
\tat com.shop.Till.pay(Till.java:4)
\tat java.base/jdk.internal.reflect.NativeMethodAccessorImpl.invoke0(Native Method)
Caused by: java.lang.NumberFormatException: For input string: "x"
\tat java.base/java.lang.Integer.parseInt(Integer.java:668) ~[na:17]
\t... 9 more
\tSuppressed: java.lang.IllegalStateException: close
\t\tat com.shop.Till$R.close(Till.java:2)
\t\t... 10 more"""
NODE = """/srv/a.js:3
  pay(null)
      ^

TypeError: outer
    at pay (/srv/my shop/a.js:3:55)
    at Array.map (<anonymous>)
    at node:internal/main/run_main_module:28:49 {
  [cause]: Error: ENOENT: no such file
      at Object.openSync (node:fs:573:18) {
    errno: -2,
  }
}

Node.js v20.20.2"""
GO = """panic: runtime error: index out of range [3] with length 2
[signal SIGSEGV: segmentation violation code=0x1 addr=0x0 pc=0x48f0]

goroutine 1 [running]:
panic({0x6a0e20, 0xc000018150})
\t/usr/local/go/src/runtime/panic.go:890 +0x263
main.(*Shop).pay(0xc0000a2000, {0x74b2a0, 0x3})
\t/srv/main.go:14 +0x1d

goroutine 2 [chan receive]:
created by main.main in goroutine 1
\t/srv/main.go:9 +0x18
exit status 2"""
DOTNET = """System.InvalidOperationException: Save failed.
 ---> System.Net.Sockets.SocketException (111): Connection refused
   at Shop.Orders.Save[T](Order order) in C:\\src\\Orders.cs:line 42
   --- End of inner exception stack trace ---
--- End of stack trace from previous location ---
   在 Shop.Program.<>c.<<Main>b__0_0>d.MoveNext()"""

# The text, the language, the end of the exception's name, the cause and the first frame.
TRACES = {
    "python": (thrown(load), "python", "KeyError", "", "load ("),
    "chained": (thrown(chained), "python", "Gone", "KeyError: 'price'", "chained ("),
    "group": (thrown(grouped), "python", "ExceptionGroup", "KeyError: 'price'", "grouped ("),
    "java": (
        JAVA,
        "java",
        "java.lang.RuntimeException",
        'java.lang.NumberFormatException: For input string: "x"',
        "com.shop.Till.pay (Till.java:4)",
    ),
    "node": (NODE, "node", "TypeError", "Error: ENOENT: no such file", "pay (/srv/my shop/a.js:3"),
    "go": (GO, "go", "panic", "", "main.(*Shop).pay (/srv/main.go:14)"),
    "dotnet": (
        DOTNET,
        "dotnet",
        "System.InvalidOperationException",
        "System.Net.Sockets.SocketException: Connection refused",
        "Shop.Orders.Save[T] (C:\\src\\Orders.cs:line 42)",
    ),
}
WRAPPERS = {
    "plain": lambda line: line,
    "crlf": lambda line: f"{line}\r",
    "journal": lambda line: f"Jan  2 10:00:00 web app[7]: {line}",
    "kubernetes": lambda line: f"2024-01-02T10:00:00.1Z stderr F {line}",
    "docker": lambda line: json.dumps({"log": f"{line}\n", "time": "2024-01-02T10:00:00Z"}),
}


def mine(*texts, wrap=str):
    """The summary, and how many lines in a row have each label."""
    miner = Miner(labels=True)
    miner.feed("app.log", ["\n".join(map(wrap, "\n".join(texts).split("\n"))).encode()])
    return miner.summary(), [len(list(run)) for _, run in groupby(miner.labels())]


def check(trace, name):
    _, language, exception, cause, frame = TRACES[name]
    assert (trace.language, trace.cause) == (language, cause)
    assert trace.exception.endswith(exception)
    assert trace.frames[0].startswith(frame)


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", TRACES)
def test_a_trace_is_one_record_with_the_error_that_announced_it(name, wrapper):
    text = TRACES[name][0]
    summary, runs = mine(BEFORE, ERROR, text, AFTER, ERROR, text, wrap=WRAPPERS[wrapper])
    length = text.count("\n") + 2
    assert runs == [1, length, 1, length]
    assert (summary.records, summary.levels) == (4, {"info": 2, "error": 2})
    (trace,) = summary.traces
    check(trace, name)
    assert (trace.count, trace.example.line) == (2, 2)


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_that_nothing_announced_is_an_error_of_its_own(name):
    text = TRACES[name][0]
    summary, runs = mine(BEFORE, text, AFTER)
    assert runs == [1, text.count("\n") + 1, 1]
    (error,), (trace,) = summary.errors, summary.traces
    check(trace, name)
    assert (error.level, error.example.line, error.first) == ("error", 2, summary.first)


@pytest.mark.parametrize("name", TRACES)
@pytest.mark.parametrize("form", ["json", "logfmt"])
def test_a_trace_is_found_inside_a_field(name, form):
    text = json.dumps(TRACES[name][0], ensure_ascii=False)
    line = f'{{"level":"error","msg":"Could not pay","error":{{"stack":{text}}}}}'
    line = line if form == "json" else f'level=error msg="Could not pay" stack={text}'
    summary, _ = mine(line, line)
    check(summary.traces[0], name)
    assert [(t.text, t.count) for t in summary.errors] == [("Could not pay", 2)]
    assert summary.traces[0].count == 2


def test_traces_in_a_row_stay_apart_and_take_no_ordinary_line_with_them():
    names = ["java", "python", "dotnet", "node", "go", "chained"]
    summary, runs = mine("starting", *(TRACES[name][0] for name in names), "going on", "}")
    assert runs == [1, *(TRACES[name][0].count("\n") + 1 for name in names), 1, 1]
    assert summary.trace_count == 6


def test_a_trace_is_the_same_with_other_line_numbers_and_messages_but_not_other_frames():
    moved = JAVA.replace(":4)", ":40)").replace("wrapped", "boxed up")
    summary, _ = mine(ERROR, JAVA, ERROR, moved, ERROR, JAVA.replace("Till.pay", "Till.refund"))
    assert [trace.count for trace in summary.traces] == [2, 1]


def test_an_exception_may_be_on_the_line_of_its_record():
    summary, runs = mine(f"{ERROR}: java.io.IOException: full", "\tat a.B.c(B.java:1)", AFTER)
    assert runs == [2, 1]
    assert [(t.exception, t.message) for t in summary.traces] == [("java.io.IOException", "full")]


def test_an_exception_with_no_frames_is_an_ordinary_line():
    summary, runs = mine("ValueError: bad", "at noon we met", "cart.paid", "done")
    assert (runs, summary.traces, summary.error_records) == ([1, 1, 1, 1], [], 1)


def test_the_rest_of_a_python_exceptions_message_belongs_to_it():
    _, runs = mine(ERROR, thrown(load), "[SQL: SELECT 1]", "(see the manual)", AFTER)
    assert runs == [thrown(load).count("\n") + 4, 1]


def test_an_endless_trace_keeps_its_root_cause_and_says_that_it_was_cut():
    first, rest = JAVA.split("Caused")
    summary, runs = mine(ERROR, first + "\tat a.B.c(B.java:1)\n" * 3000 + "Caused" + rest)
    assert runs == [3011]
    check(summary.traces[0], "java")
    assert len(summary.traces[0].example.text) < 2000
    assert summary.cuts == ["Of one long stack trace, only the first and last 200 lines were read."]
