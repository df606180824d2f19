"""`review` on local changes: what the model is shown, and what is made of its answers."""

import json
import re

import pytest

from nodbot.errors import ServiceError
from nodbot.testing import Harness, rehearse
from tests.fakes.model import Completion, FakeModel
from tests.tools.support import TOKEN, new_file, numbered

NOTHING = {"findings": []}
CODE = "def pay(order):\n    total = order.price - order.tax\n    return charge(total)\n"


def window(context):
    return {"models": {"m": {"url": "http://127.0.0.1", "model": "small", "context": context}}}


def claim(**given):
    usual = {"path": "src/pay.py", "line": 2, "quote": "total = order.price - order.tax"}
    return usual | {"title": "Tax is subtracted", "detail": "Add it.", "severity": "medium"} | given


@pytest.fixture
def review(tmp_path):
    """Gives the result, the card and the prompts."""

    def run(diff, replies=None, settings=None):
        (tmp_path / "change.diff").write_bytes(diff)
        with Harness(replies=replies, settings=settings) as bot:
            run = bot.start("review", str(tmp_path / "change.diff"))
            [card] = run.said
            return run.result, card, bot.prompts

    return run


def test_uncommitted_changes_are_reviewed_without_a_question(checkout, monkeypatch):
    checkout.commit()
    checkout.write("src/pay.py", CODE + "breakpoint()\n")
    monkeypatch.chdir(checkout.path / "src")
    run = rehearse("review", replies=[{"findings": [claim(severity="high")]}])
    assert run.result["files"] == [
        {
            "path": "src/pay.py",
            "old_path": None,
            "status": "A",
            "added": 4,
            "removed": 0,
            "binary": False,
            "reviewed": True,
        }
    ]
    assert [(f["source"], f["line"], f["severity"]) for f in run.result["findings"]] == [
        ("model", 2, "high"),
        ("rule", 4, "medium"),
    ]
    assert "2 findings: 1 high, 1 medium." in run.said[0] and "Not reviewed" not in run.said[0]
    assert run.effects == []


def test_a_clean_checkout_says_so(checkout, monkeypatch):
    checkout.commit()
    monkeypatch.chdir(checkout.path)
    run = rehearse("review", replies=[])
    assert run.result["files"] == [] and "no changes to review" in run.said[0]


def test_without_a_model_only_the_rules_run_and_it_says_so(review):
    result, card, _ = review(new_file("a.py", CODE))
    assert not result["files"][0]["reviewed"]
    assert "No model was used" in card and "No findings" not in card


def test_only_a_change_that_was_read_whole_is_called_clean(review):
    assert "No findings." in review(new_file("a.py", CODE), [NOTHING])[1]
    binary = (
        b"diff --git a/a.png b/a.png\nindex 1..2 100644\nBinary files a/a.png and b/a.png differ\n"
    )
    diff = new_file("a.py", CODE) + new_file("uv.lock", "pinned") + binary
    result, card, [prompt] = review(diff, [NOTHING])
    assert [file["reviewed"] for file in result["files"]] == [True, False, False]
    assert "Not reviewed\nLock files: uv.lock\nBinary: a.png\nVerdict\nIncomplete" in card
    assert "pinned" not in prompt


def test_no_secret_reaches_the_model_or_the_card(review):
    reply = {"findings": [claim(path="a.py", line=1, quote="", title="Hard-coded token")]}
    result, card, prompts = review(new_file("a.py", f"x = '{TOKEN}'"), [reply])
    assert TOKEN not in f"{result}{card}{prompts}"
    assert [f["source"] for f in result["findings"]] == ["rule"]


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ({}, 2),
        ({"line": 3}, 2),
        ({"line": None}, 2),
        ({"line": 90, "quote": "2:+ total=order.price - order.tax"}, 2),
        ({"quote": ""}, 2),
        ({"quote": "", "line": "2-3", "severity": "warning"}, 2),
        ({"line": "unknown"}, 2),
        ({"path": "b/src/pay.py", "severity": "Major"}, 2),
        ({"path": "pay.py", "detail": "long " * 999}, 2),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_finding_is_put_where_the_diff_bears_it_out(review, given, line):
    result, _, _ = review(new_file("src/pay.py", CODE), [{"findings": [claim(**given)]}])
    assert [(f["path"], f["line"]) for f in result["findings"]] == [("src/pay.py", line)]


@pytest.mark.parametrize(
    ("given", "suggestion"),
    [
        ({"replacement": "total = price"}, "    total = price"),
        ({"replacement": "    a = 1\r\n    b = 2\n"}, "    a = 1\n    b = 2"),
        ({"replacement": "a = 1\nb = 2"}, None),
        ({"replacement": "        total = price"}, None),
        ({"replacement": "total = order.price - order.tax"}, None),
        ({"replacement": "order.price", "quote": "order.price - order.tax"}, None),
        ({"replacement": "total = '[masked]'"}, None),
        ({"replacement": "```python\ntotal = 1\n```"}, None),
        ({"replacement": "total = 1 # \u202e"}, None),
        ({"replacement": "x" * 500}, None),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_replacement_is_suggested_only_where_it_surely_fits(review, given, suggestion):
    [found] = review(new_file("src/pay.py", CODE), [{"findings": [claim(**given)]}])[0]["findings"]
    assert (found["line"], found["suggestion"]) == (2, suggestion)


def test_a_finding_about_a_removed_line_has_no_number(review):
    diff = b"--- a/src/pay.py\n+++ b/src/pay.py\n@@ -1,3 +1,2 @@\n a\n-check(user)\n b\n"
    [found] = review(diff, [{"findings": [claim(quote="check(user)")]}])[0]["findings"]
    assert (found["line"], found["quote"]) == (None, "check(user)")


def test_invented_files_are_dropped_and_counted_and_repeats_merged(review):
    claims = [
        claim(path="other.py"),
        claim(),
        claim(title="tax is subtracted!"),
        claim(title="Overflow"),
    ]
    result, card, _ = review(new_file("src/pay.py", CODE), [{"findings": claims}])
    assert [f["title"] for f in result["findings"]] == ["Tax is subtracted", "Overflow"]
    assert result["dropped"] == 1 and "1 finding of the model was dropped" in card


def test_a_part_that_fails_names_its_files_above_the_verdict(review):
    diff = new_file("long.py", numbered("first", 2000)) + new_file(
        "short.py", numbered("second", 200)
    )

    def model(prompt):
        return ServiceError("The reply was cut off.") if "+first 0\n" in prompt else NOTHING

    result, card, _ = review(diff, model, window(4096))
    assert {f["path"]: f["reviewed"] for f in result["files"]} == {
        "long.py": False,
        "short.py": True,
    }
    assert re.search("Not reviewed\n.*: long.py\nCause: The reply was cut off.\nVerdict", card)
    assert "The model read 1 of 2 files" in card
    assert (result["complete"], result["errors"]) == (False, ["The reply was cut off."])


def test_more_findings_than_were_asked_for_are_kept(review):
    claims = [claim(title=f"Defect{n}") for n in range(12)]
    result, _, _ = review(new_file("src/pay.py", CODE), [{"findings": claims}])
    assert (len(result["findings"]), result["complete"], result["errors"]) == (12, True, [])


@pytest.mark.parametrize("reply", [ServiceError("The model is down."), {}], ids=["down", "empty"])
def test_when_every_part_fails_the_rules_findings_still_show(review, reply):
    result, card, _ = review(new_file("a.py", "breakpoint()"), lambda prompt: reply)
    assert not result["files"][0]["reviewed"] and not result["complete"] and result["errors"]
    assert "Verdict\nIncomplete: the model failed" in card
    assert "Cause: " in card and "Debugger left in" in card


def test_a_reply_that_is_cut_off_is_not_a_clean_review(review):
    with FakeModel(lambda chat: Completion(NOTHING, finish="length")) as server:
        result, card, _ = review(new_file("a.py", CODE), settings=server.settings())
    assert not result["files"][0]["reviewed"] and "Verdict\nIncomplete" in card


def test_a_huge_line_is_split_and_every_part_fits(review):
    line = "".join(f"汉字{n}," for n in range(5000))
    result, _, prompts = review(new_file("a.txt", line), lambda prompt: NOTHING, window(4096))
    pieces = re.findall(r"^(?:1:\+|\(the line goes on\) )(.*)$", "\n".join(prompts), re.M)
    assert "".join(pieces) == line and result["files"][0]["reviewed"]
    assert max(len(prompt.encode()) for prompt in prompts) < 3072 * 3


def test_many_findings_are_all_named(review):
    diff = b"".join(new_file(f"f{n}.py", "breakpoint()") for n in range(40))
    card = review(diff)[1]
    assert all(f"f{n}.py:1" in card for n in range(40))


@pytest.mark.parametrize(
    ("row", "files"),
    [("    total_{n} = price * count + 1", 200), ("{n}", 1)],
    ids=["code", "short"],
)
def test_a_megabyte_reaches_the_model_whole_at_under_one_and_a_half_times_its_size(
    review, row, files
):
    rows = [row.format(n=n) for n in range(30_000 if files > 1 else 140_000)]
    each = len(rows) // files
    diff = b"".join(new_file(f"f{n}.txt", "\n".join(rows[n * each :][:each])) for n in range(files))
    with FakeModel(lambda chat: NOTHING) as server:
        result, _, _ = review(diff, settings=server.settings())
        bodies = [request.json() for request in server.requests]
    sent = "\n".join(message["content"] for body in bodies for message in body["messages"])
    schemas = sum(len(json.dumps(body.get("response_format"))) for body in bodies)
    assert sorted(re.findall(r"^(?:\d+:)?\+(.*)$", sent, re.M)) == sorted(rows)
    assert len(diff) > 1_000_000 and len(sent) + schemas <= 1.5 * len(diff)
    assert all(file["reviewed"] for file in result["files"])
