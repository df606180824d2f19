"""Whatever a model says, the message has the format."""

import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodbot.tools.diffs import FileDiff
from workflows.commit.messages import Draft, from_draft, plain

TYPES = ["fix", "feat", "chore"]


@pytest.mark.parametrize(
    ("kind", "subject", "body", "message"),
    [
        ("Fix", "round totals.", "They were cut.", "fix: round totals\n\nThey were cut."),
        ("feature", '"feat(cart)!: add coupons"', "", "feat: add coupons"),
        ("refactor", "parser: split it\nin two", "", "chore: parser: split it\n\nin two"),
        ("fix", "fix：修复金额。", "", "fix: 修复金额"),
        ("fix", "it", "Why.\n\nSigned-off-by: Bo\n- approved-by : Cy", "fix: it\n\nWhy."),
        ("fix", "it", "Fixes: 12", "fix: it\n\n- Fixes: 12"),
        ("fix", "fix: ", "", ""),
    ],
)
def test_a_draft_is_put_into_the_format(kind, subject, body, message):
    assert from_draft(Draft(type=kind, subject=subject, body=body), TYPES) == message


def test_a_long_subject_is_cut_at_a_word_and_kept_whole_in_the_body():
    subject = "make " + "very " * 20 + "sure"
    heading, body = from_draft(Draft(type="fix", subject=subject), TYPES).split("\n\n")
    assert heading.endswith(" very…")
    assert body.split() == subject.split()


PIECES = ["Approved-by: x", "Refs: 1", "\n", "\r", "\u2028", "\u200b", "\0", " ", "a" * 70, "- "]
TEXT = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=12).map("".join)


@given(st.text(max_size=5), TEXT, TEXT)
def test_no_draft_breaks_the_format_or_holds_a_trailer(kind, subject, body):
    message = from_draft(Draft(type=kind, subject=f"x{subject}", body=body), TYPES)
    heading, *rest = message.split("\n")
    assert re.fullmatch(r"(fix|feat|chore): \S.*", heading)
    assert len(heading) <= 72
    assert rest[:1] in ([], [""])
    assert not any(re.match(r"\s*[\w-]+\s*:", line) for line in rest)
    assert not set(message) & set("\0\r\u2028\u200b")


@pytest.mark.parametrize(
    ("files", "heading"),
    [
        ([FileDiff("src/a.py", "A")], "chore: add a.py"),
        ([FileDiff("a", "D"), FileDiff("b\nc", "D")], "chore: remove a, b c"),
        (
            [FileDiff(f"src/cart/file{n}.py") for n in range(99)],
            "chore: update 99 files in src/cart",
        ),
    ],
)
def test_code_drafts_from_the_files(files, heading):
    assert plain(files, TYPES, []).split("\n")[:2] == [heading, ""]


@pytest.mark.parametrize("types", [TYPES, ["docs"]])
def test_each_plain_draft_differs_from_the_one_before(types):
    drafts = []
    for _ in range(14):
        drafts.append(plain([FileDiff("a.py")], types, drafts))
    assert all(one != other for one, other in pairwise(drafts))
