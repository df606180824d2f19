"""Templates that differ only in what looks like a value are one, unless that could hide trouble."""

import pytest

from nodbot.tools.logs import templates
from tests.tools.logs.test_mining import counts, fed


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('Added job "<*>" to the store', ["purge old carts", "sync the stock", "orders", ""]),
        ("query[<*>] from the cache", ["A", "MX"]),
        ("Took the locks [<*>]", ["", "7", "stock", "carts, orders"]),
        ("Pause Young (<*>) for real", ["Normal", "Concurrent Undo"]),
        ("Sent a parcel to <*> by air", ["Ann", "Bo Van Dam", "7"]),
        ("Restored the volume <*> in time", ["blue-one", "red-two"]),
        ("Checking if <*>(day) is there", ["Fetch", "Report"]),
        ("Closed the session of user <*>", ["ann", "bob"]),
        ("Ran a remote command: <*>", ["uptime", "ls home"]),
        ("Opened a link to <*> at last", ["localhost", "10.0.0.1"]),
    ],
)
def test_two_values_are_enough_where_they_look_like_values(text, values):
    lines = [text.replace("<*>", value) for value in values]
    assert counts(lines) == counts(lines[::-1]) == {text: len(values)}


def test_several_places_may_differ_and_what_all_share_is_still_shown():
    form = 'Moved "{}" to table {} (by hand)'
    lines = [form.format(*pair) for pair in [("a b", "old"), ("c d", "old"), ("a b", "new")]]
    assert counts(lines) == {'Moved "<*>" to table <*> (by hand)': 3}


def test_a_remark_in_brackets_may_be_missing():
    assert list(counts(["Found a link 7 (needs python)", "Found a link 8"]).values()) == [2]


@pytest.mark.parametrize(
    "lines",
    [
        [f"The worker left ({why})" for why in ["on request", "out of memory", "reset by peer"]],
        [f"The worker left ({why})" for why in ["idle", "killed", "AuthFail"]],
        [f"Health of the link [{state}]" for state in ["UP", "DOWN", "DEGRADED"]],
        [f"State of the disk: {state}" for state in ["clean", "full", "not ready"]],
        [f"The radio is powered {state}" for state in ["On", "Off", "Up", "Down"]],
        [f"ERROR The sync stopped ({why})" for why in ["disk quota", "peer left"]],
        ["INFO The sync ended (all sent)", "ERROR The sync ended (peer left)"],
        ["INFO The sync ended (all sent)", "INFO The sync ended (x y)", "ERROR The sync ended (7)"],
        ["Got (one thing)", "Got (another)"],
        ["Saved the block as bytes in memory", "Saved the block as values in memory"],
        ["主库的状态 (正常)", "主库的状态 (离线)"],
    ],
)
def test_errors_states_and_trouble_stay_apart(lines):
    assert list(counts(lines).values()) == [1] * len(lines)


def test_a_family_is_found_across_looks_but_an_error_in_it_is_new():
    known, news = [], []
    for level, name in [("INFO", "a b"), ("INFO", "c d e"), ("ERROR", "f g"), ("INFO", "h i")]:
        miner = fed([f'{level} Ran the job "{name}"'], known=known)
        known = miner.known()
        news.append(miner.summary().new_count)
    assert news == [1, 0, 1, 0]


def test_only_the_commonest_templates_are_compared(monkeypatch):
    monkeypatch.setattr(templates, "_COMPARED", 2)
    lines = [f'Ran the job "{name}"' for name in ["a b", "c d", "c d", "e f", "e f"]]
    assert counts(lines) == {'Ran the job "<*>"': 4, 'Ran the job "a b"': 1}
