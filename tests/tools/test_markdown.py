import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from nodbot.tools.findings import Finding
from nodbot.tools.forges import markdown
from nodbot.tools.reviews import notes
from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.tracking import Tracked

PIECES = [
    *(
        "`",
        "``",
        "```",
        "\\",
        "\n",
        "\r",
        " ",
        "    ",
        "a",
        "*",
        "_",
        "#",
        "-",
        "=",
        "1.",
        "|",
        "~~",
        ">>>",
    ),
    *(
        "/merge",
        "@all",
        "&#64;all",
        "[a](http://b)",
        "![a](b)",
        "<img src=b>",
        "<!-- x -->",
        "<http://b>",
    ),
    *("[a]: b", "\u202e", "\x00", "100.", "+"),
]
hostile = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=300)
@given(hostile, hostile, hostile)
@example("a", "`` `<img src=b>` `", "`")
def test_whatever_a_finding_says_stays_text(title, text, code):
    found = [Tracked(Finding("a.py", 1, "high", "model", f"{title}.", text, code), "a.py")]
    body = notes.summary(Review("", title, None, found, [], []), found, {}, 9999)
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(body)
    assert [b.tag for b in blocks if b.nesting == 1] == ["h3", "p", "ul", "li", "p"]
    inline = [child.type for block in blocks for child in block.children or ()]
    assert set(inline) <= {"text", "code_inline", "hardbreak", "strong_open", "strong_close"}
    assert inline.count("strong_open") == 1
    assert not re.search(r"^\s*/|@all|<!--|\r|\u202e", body, re.M)


def test_ordinary_words_and_code_read_as_they_were_written():
    words = "Use `a_b[0] < c`, not a_b * 2 & <c>."
    html = MarkdownIt().renderInline(markdown.text(words))
    assert html == "Use <code>a_b[0] &lt; c</code>, not a_b * 2 &amp; &lt;c&gt;."
