"""Diffs, unseen characters and cuts, and the index behind the list of runs."""

import random
import time
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodbot import Card, Section
from nodbot.masking import Masker
from nodbot.store import LocalStore, index
from nodbot_handlers.web.pages import cards, diffs, text

MASKER = Masker({"db": 'say "friend"\n'})
LEAKED = "glpat-" + "k3Jd9" * 4


def test_a_diff_from_git_has_its_files_numbers_and_modes(checkout):
    checkout.commit("base", {"a b.sql": "one\n-- two\nthree", "gone": "x\n", "run.sh": ""})
    checkout.write("a b.sql", "one\n++ two\nthree")
    checkout.git("rm", "-q", "gone")
    checkout.git("add", "--chmod=+x", "run.sh")
    checkout.git("add", "a b.sql")
    edited, gone, script = diffs.patches(checkout.git("diff", "--cached"))
    assert (edited.name, gone.name, script.name) == ("a b.sql", "gone", "run.sh")
    assert edited.rows[1:] == [
        ("same", " one", 1, 1),
        ("del", "--- two", 2, ""),
        ("add", "+++ two", "", 2),
        ("same", " three", 3, 3),
        ("note", "\\ No newline at end of file", "", ""),
    ]
    assert [row.text for row in script.rows] == ["old mode 100644", "new mode 100755"]
    assert (gone.count("add"), gone.count("del")) == (0, 1)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(["+x", "-x", " x", "x", "@@ -1,2 +1 @@", "--- a/f", "+++ b/g"])))
def test_a_damaged_diff_loses_no_line(lines):
    found = diffs.patches("".join(f"{line}\n" for line in lines))
    shown = [row.text for patch in found for row in patch.rows]
    assert [x for x in shown if x != "+++ b/g"] == [x for x in lines if x != "+++ b/g"]
    assert "+++ b/g" not in lines or "+++ b/g" in shown or "g" in [patch.name for patch in found]


@pytest.mark.parametrize(
    "unseen", "\u202e\u2066\u200b\u200d\ufe0f\u3164\U000e0041\x1b\r\ud800", ids=ascii
)
def test_what_cannot_be_seen_is_shown(unseen):
    name = f"U+{ord(unseen):04X}"
    assert text.marked(f"<a{unseen}b") == f"&lt;a<mark>{name}</mark>b"
    assert text.legible(f"a{unseen}b") == f"a⟨{name}⟩b"


def test_emoji_and_other_scripts_are_left_alone():
    words = "⚠️ 👩‍💻 ❤️‍🔥 订单 שלום\tx\n"
    assert text.legible(words) == words


def test_no_cut_shows_half_a_secret_or_passes_in_silence():
    for pad in range(1075, 1105):
        assert text.excerpt(" " * pad + LEAKED + " " * 2000, 100, MASKER).text.strip() == ""
    shown = text.spelt({"a\n": ['say "friend"\n'], "b": "\n" * 10**6}, MASKER, 100)
    assert ("[secret db]" in shown.text, shown.cut, len(shown.text) < 1200) == (True, True, True)

    one_line = cards.fitted(Card(diff="+" + "x" * 50_000), MASKER, cards.SMALL)
    assert (one_line.lines_shown, one_line.lines) == (0, 1)
    for card in (Card(text="x" * 50_000), Card(sections=[Section("x")] * 200)):
        assert cards.fitted(card, MASKER, cards.SMALL).cut
        assert not cards.fitted(card, MASKER, cards.LARGE).cut


@pytest.mark.parametrize("url", ["javascript:alert(1)", "//x.example", " https://x", "data:,x"])
def test_only_a_web_address_is_a_link(url):
    assert cards.Shown(Card(url=url)).link == ""
    assert cards.Shown(Card(url="HTTPS://x.example/a")).link


def test_a_list_is_the_same_whether_it_is_scanned_or_merged(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_PAGE", 7)
    dice = random.Random(1)
    with closing(LocalStore(tmp_path, time.time, pytest.fail)) as store:
        for _ in range(80):
            start = {"workflow": dice.choice("ab"), "at": dice.randrange(30), "key": None}
            store.index.new_run(start | {"starter": {"id": dice.choice("xyz")}, "lane": None})
        rows = list(store.index.rows())
        assert list(store.index.rows(keep=lambda row: True)) == rows
        before = (rows[9].started, rows[9].id)
        found = store.index.rows(workflow="a", starters=["x", "z"], before=before)
        assert list(found) == [r for r in rows[10:] if r.workflow == "a" and r.starter != "y"]


def test_backticks_are_code_and_the_rest_stays_text():
    assert text.coded("<b> `a<b`") == "&lt;b&gt; <code>a&lt;b</code>"
    for other in ("```sh\nls\n```", "one ` here\none ` there", "``"):
        assert text.coded(other) == other
