"""Which findings are the same from one head to the next, and what a model has to read again."""

import difflib
import random
from dataclasses import replace

import pytest

from nodbot.tools import changes
from nodbot.tools.findings import Finding
from nodbot.tools.reviews import markers, reading
from nodbot.tools.reviews.tracking import track
from tests.tools.support import toolbox

TOOLS = toolbox()
BAD = "breakpoint()"


def change(after, before=(), path="a.py"):
    rows = difflib.unified_diff(list(before), list(after), f"a/{path}", f"b/{path}", lineterm="")
    return changes.from_diff(TOOLS, "".join(f"{row}\n" for row in rows).encode())


def said(line, title="Wrong sum"):
    return Finding("a.py", line, "high", "model", title)


def where(tracked):
    return {one.id: None if one.gone else one.finding.line for one in tracked}


def ruled(lines, earlier=()):
    now = change(lines)
    return track(now, now.findings, earlier)


def test_equal_lines_are_different_findings_and_each_keeps_its_id():
    first = ruled(["a", BAD, "b", "c", BAD, "d"])
    one, two = where(first)
    assert where(ruled(["a", "b", "c", BAD, "d"], first)) == {one: None, two: 4}
    more = where(ruled(["x", BAD, "y", "a", BAD, "b", "c", BAD, "d"], first))
    assert (more.pop(one), more.pop(two), list(more.values())) == (5, 8, [2])


def test_a_common_line_elsewhere_is_not_taken_for_one_that_was_dismissed():
    dismissed = [replace(one, dismissed=True) for one in ruled(["a", "b", BAD])]
    other_file = change(["x", "y", BAD], path="b.py")
    later = ruled(["a", "b", "c", "x", "y", BAD], ruled(["a", "b"], dismissed))
    for tracked in (track(other_file, other_file.findings, dismissed), later):
        assert [one.state for one in tracked] == ["new", "dismissed"]
    renamed = change(["a", "b", BAD], path="b.py")
    assert [one.state for one in track(renamed, renamed.findings, dismissed)] == ["dismissed"]


def test_a_models_finding_does_not_hop_to_an_equal_line_when_its_own_is_fixed():
    first = track(change(["a", "x += 1", "b", "c", "d", "x += 1", "e"]), [said(2)])
    [after] = track(change(["a", "x += 2", "b", "c", "d", "x += 1", "e"]), [], first)
    assert after.state == "fixed"


def test_an_edited_line_that_still_has_its_fault_is_the_same_finding():
    first = track(change(["a", "x = 1 / 0", "b"]), [said(2)])
    assert where(track(change(["a", "y = 1 / 0", "b"]), [said(2)], first)) == where(first)
    other = track(change(["a", "y = eval(z)", "b"]), [said(2, "Runs input")], first)
    assert [one.state for one in other] == ["new", "fixed"]


def test_two_findings_on_one_line_are_told_apart_by_their_words():
    now = change(["x = 1"])
    first = track(now, [said(1, "Tax is subtracted"), said(1, "It may overflow")])
    again = track(now, [said(1, "May overflow here"), said(1, "Subtracts the tax")], first)
    assert len(where(first)) == 2 and [(t.id, t.finding.title) for t in again] == [
        (t.id, t.finding.title) for t in first
    ]


@pytest.mark.parametrize("doubt", ["missing", "unlisted", "rule failed", "ignored"])
def test_nothing_is_fixed_for_want_of_reading(doubt):
    now = change([BAD])
    first, [file] = track(now, now.findings), now.files
    unread = {
        "missing": replace(now, files=[replace(file, patch="", skip="missing")]),
        "unlisted": replace(now, files=[], complete=False),
        "rule failed": replace(now, problems=["It crashed."]),
        "ignored": replace(now, files=[replace(file, skip="ignored")]),
    }[doubt]
    assert [one.state for one in track(unread, [], first)] == ["new"]
    assert [one.state for one in track(now, [], first)] == ["fixed"]


def test_findings_follow_their_lines_and_every_new_line_is_read_through_random_pushes():
    chance = random.Random(6)
    for _ in range(25):
        base = [f"base {n}" for n in range(60)]
        lines = list(base)
        for n in range(4):
            lines.insert(chance.randrange(len(lines)), f"bug {n}")
        now = change(lines, base)
        tracked = track(now, [said(lines.index(f"bug {n}") + 1, f"bug {n}") for n in range(4)])
        for push in range(4):
            read = reading.note(now, {}, lambda file: True)
            assert reading.unread(now, read).files == []
            base, lines = [f"up {push}", *base], [f"up {push}", *lines]
            del lines[chance.randrange(len(lines))]
            lines.insert(at := chance.randrange(len(lines)), f"new {push}")
            now = change(lines, base)
            [left] = reading.unread(now, read).files
            shown = {line.number: line.text for line in left.lines() if line.in_new_file}
            assert at + 1 in shown and all(lines[n - 1] == text for n, text in shown.items())
            tracked = track(now, [], tracked)
            for one in tracked:
                title = one.finding.title
                assert one.finding.line == (lines.index(title) + 1 if title in lines else None)
                assert one.gone == (title not in lines)


def test_the_same_line_added_in_a_second_place_is_read():
    base = [f"base {n}" for n in range(60)]
    read = reading.note(change(["x", *base], base), {}, lambda file: True)
    [left] = reading.unread(change(["x", *base, "x"], base), read).files
    assert "base 59\n+x" in left.patch


def test_what_is_kept_of_a_huge_change_is_bounded(monkeypatch):
    monkeypatch.setattr(reading, "ROOM", 1000)
    monkeypatch.setattr(markers, "ROOM", 3000)
    now = change([f"line {n}" for n in range(500)])
    read = reading.note(now, {}, lambda file: True)
    assert len(str(read)) < 100 and reading.unread(now, read).files == []
    tracked = track(now, [said(n, f"Fault {n}") for n in range(1, 100)])
    assert len(markers.for_summary(tracked, (), "0" * 40, "run", "digest")) < 3100


BASE = [f"base {n}" for n in range(90)]


def added(**lines):
    """`BASE`, with each of these lines put before the one of that number."""
    before = {f"base {n}": [name] for name, n in lines.items()}
    return change([row for line in BASE for row in [*before.get(line, []), line]], BASE)


def to_read(earlier, now):
    left = reading.unread(now, reading.note(earlier, {}, lambda file: True)).files
    return [x.text for file in left for x in file.lines() if x.mark in ("+", "-")]


def test_a_line_that_has_moved_is_read_again_and_one_that_has_not_is_not():
    assert to_read(added(check=10, pay=50), added(check=12, pay=50)) == ["check"]
    assert to_read(added(pay=50), added(check=10, pay=50, log=80)) == ["check", "log"]


@pytest.mark.parametrize("guard", [10, 80])
def test_when_a_guard_is_taken_out_again_the_changes_next_to_it_are_read(guard):
    assert to_read(added(check=guard, pay=50), added(pay=50)) == ["pay"]


def test_a_line_that_is_removed_in_another_place_is_read():
    base = [*BASE[:10], "check", *BASE[10:50], "check", *BASE[50:]]
    first, second = (change(base[:at] + base[at + 1 :], base) for at in (10, 51))
    assert to_read(first, second) == ["check"]


def test_a_file_does_not_pass_for_read_because_another_has_left_the_change():
    moved = changes.from_diff(
        TOOLS,
        b"diff --git a/x.py b/y.py\nsimilarity index 100%\nrename from x.py\nrename to y.py\n",
    )
    read = reading.note(added(check=10), {}, lambda file: True)
    assert reading.unread(moved, read).files == moved.files
    assert to_read(added(check=10), change(["check"], path="b.py")) == ["check"]


def test_findings_with_no_line_are_told_apart_by_their_words():
    now = change(["x = 1"])
    first = [replace(one, dismissed=True) for one in track(now, [said(None, "Tax is ignored")])]
    assert [one.state for one in track(now, [said(None, "No lock")], first)] == ["new", "dismissed"]


@pytest.mark.parametrize(
    ("first", "second", "states"),
    [
        (said(1, "Divides by zero"), said(1, "Fails on an empty order"), ["posted"]),
        (said(1, "Divides by zero"), said(1, "SQL injection"), ["new", "posted"]),
        (replace(said(1, "Rounds down"), severity="low"), said(1, "A race"), ["new", "posted"]),
        (
            Finding("a.py", 1, "low", "rule", "F841 x is never used", rule="ruff"),
            Finding("a.py", 1, "low", "rule", "F821 Undefined name f", rule="ruff"),
            ["fixed", "new"],
        ),
    ],
)
def test_another_fault_on_the_same_line_is_not_taken_for_the_first(first, second, states):
    now = change(["x = f()"])
    posted = [replace(one, posted=True) for one in track(now, [first])]
    assert sorted(one.state for one in track(now, [second], posted)) == states


def test_a_models_finding_goes_with_its_line_to_another_file():
    first = track(change(["a", "x = 1 / 0", "b"]), [said(2)])
    moved = change(["c", "d", "x = 1 / 0", "e"], ["c", "d", "e"], "b.py")
    assert where(track(moved, [replace(said(3), path="b.py")], first)) == {first[0].id: 3}
