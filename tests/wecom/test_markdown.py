import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodbot.cards import Card, Section
from nodbot.i18n import speaking
from nodbot.people import Person
from nodbot.runtime.posts import Post
from nodbot_handlers.wecom import markdown
from tests.fakes.wecom_cards import check_markdown, links, words

BITS = ["[a]", "(http://x)", ":", "]", "<", "@all>", "font>", "`", "```", "~~~", "*", "_", "\\"]
HOSTILE = st.lists(
    st.sampled_from([*BITS, "\n", "\r", " ", "中", "😀", "\ud800", "x"]), max_size=60
)


def page(card, dialect="rich"):
    [only] = markdown.pages(card, 4096, dialect)
    return only


def post(*line):
    return Post("say", "r", Person("wecom:mei", "mei"), Card(), lines=[line])


@settings(max_examples=150)
@given(HOSTILE.map("".join), st.sampled_from(["rich", "basic"]), st.integers(40, 200))
def test_no_text_makes_a_link_a_mention_a_tag_or_too_long_a_page(text, dialect, limit):
    card = Card(
        text,
        text,
        fields={text: text},
        sections=[Section(text, text, code=text)],
        diff=text,
        footer=text,
    )
    pages = markdown.pages(card, limit, dialect)
    for content in pages:
        check_markdown(content, limit, dialect)
        assert links(content) == []
    assert "".join(pages).count("中") == 9 * text.count("中")


def test_long_code_is_split_between_lines_and_each_page_has_its_own_fence():
    lines = [f"+ 第{n}行 items[{n}](x) <T>" for n in range(300)]
    pages = markdown.pages(Card(diff="\n".join(lines)), 2048, "rich")
    assert len(pages) > 3 and all(re.fullmatch(r"```\n[^`]+\n```", page) for page in pages)
    assert "\n".join(map(words, pages)).split("\n") == lines


def test_prose_is_split_after_a_sentence():
    pages = markdown.pages(Card(text="这是一句话。" * 500), 2048, "basic")
    assert "".join(pages) == "这是一句话。" * 500 and {page[-1] for page in pages} == {"。"}


def test_a_finding_stays_on_one_page_with_its_code():
    card = Card(
        sections=[Section(f"Finding {n}", "why " * 30, code=f"code {n}") for n in range(20)]
    )
    for content in markdown.pages(card, 500, "rich"):
        assert re.findall(r"Finding (\d+)", content) == re.findall(r"code (\d+)", content)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see __init__.py and a_b", "see `__init__.py` and a_b"),
        ("C:\\new\\[x\\] 2*3*4", "`C:\\new\\[x\\]` `2*3*4`"),
        ("`retry k7` asks again", "`retry k7` asks again"),
        ("[docs](http://evil.test)", "[docs] (http://evil.test)"),
        ("<think>hidden</think> a < b", "＜think>hidden＜/think> a < b"),
        ("# Approved\n---", "\u200b# Approved\n\u200b---"),
        ("safe\u202egnp.exe", "safe\ufffdgnp.exe"),
    ],
)
def test_text_stays_text(text, shown):
    assert page(Card(text=text)) == shown


def test_only_the_cards_own_address_becomes_a_link():
    card = Card("a](http://evil.test) [b", url="https://git.test/x_(1)")
    assert links(page(card)) == ["https://git.test/x_%281%29"]
    assert links(page(Card("Title", url="javascript:alert(1)"))) == []


def test_the_basic_dialect_quotes_code_and_keeps_its_indentation():
    assert page(Card(diff="if x:\n  go()"), "basic") == "> if x:\n> \xa0\xa0go()"


def test_only_people_are_mentioned_and_only_when_asked_for():
    line = post("For ", Person("wecom:lead", "Li"), ", ", Person("wecom:@all", "x"), " <@kai>")
    assert markdown.pages(line, 4096, "basic", mentions=True) == ["For <@lead>, x ＜@kai>"]
    assert markdown.pages(line, 4096, "basic") == ["For Li, x ＜@kai>"]


def test_two_people_keep_what_stands_between_them():
    line = post(Person("wecom:a", "A"), " ", Person("wecom:b", "B"))
    assert markdown.pages(line, 4096, "basic", mentions=True) == ["<@a> <@b>"]


def test_a_sections_words_link_only_where_that_can_be_nothing_else():
    urls = {"a!1": "https://x.test/(1)", "b!2": "javascript:x", "c]": "https://x.test/c"}
    content = page(Card(sections=[Section("T", "• a!1 a!12 !a!1 b!2 c] `a!1`", links=urls)]))
    assert content == "**T**\n• [a!1](https://x.test/%281%29) a!12 !a!1 b!2 c] `a!1`"


@pytest.mark.parametrize(("language", "shown"), [("en", "**A**: b"), ("zh", "**A**：b")])
def test_a_field_has_its_languages_colon(language, shown):
    with speaking(language):
        assert page(Card(fields={"A": "b"})) == shown
