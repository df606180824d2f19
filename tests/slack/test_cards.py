"""Layout: any card is valid, whole and inert."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from nodbot import Button, Card, Person, Section
from nodbot.runtime.posts import Asked, Post
from nodbot_handlers.slack import blocks, layout
from tests.fakes import slack_blocks

MEI = Person("slack:U0MEI", "mei")
HOSTILE = "<!channel> <@U0LEAD> @here <https://evil.test|bank> *b* ``` &amp; :smile: <#C1>"
texts = st.builds(
    lambda text, times: text * times,
    st.sampled_from(["", " ", "\n", "word ", "行", "😀", '"\\', "a line\n", HOSTILE]),
    st.sampled_from([1, 1, 1, 60, 900]),
)
tones = st.sampled_from(["plain", "good", "warning", "bad"])
cards = st.builds(
    Card,
    title=texts,
    text=texts,
    fields=st.dictionaries(texts, texts, max_size=3),
    sections=st.lists(st.builds(Section, texts, texts, code=texts, tone=tones), max_size=3),
    diff=texts,
    footer=texts,
    buttons=st.lists(st.builds(Button, texts, st.just("help")), max_size=30),
    tone=tones,
)


def messages(card, question=None, lines=()):
    post = Post("say", "r1", MEI, card, question, lines)
    return [page.message() for page in layout.pages(post, [], "nodbot", files=False)[1]]


def choice(*labels, text="Go?", open=True):
    options = [{"value": n, "label": label} for n, label in enumerate(labels)]
    return Asked("q1", text, {"kind": "choice", "options": options, "yes": 0}, open)


def shown(found):
    return "\n".join(slack_blocks.as_text(message["blocks"]) for message in found)


@settings(max_examples=60)
@given(cards, texts, st.lists(texts, min_size=1, max_size=8))
def test_any_card_is_valid_whole_and_inert(card, text, labels):
    found = messages(card, choice(*labels, text=f"{text}?"), [(text, MEI, text)])
    for message in found:
        slack_blocks.check_message(message)
        assert slack_blocks.live_markup(message) == []
    kinds = [part.get("type") for part in slack_blocks.walk(found)]
    assert (kinds.count("user"), kinds.count("link"), kinds.count("mrkdwn")) == (1, 0, 0)
    parts = [card.title, card.text, *card.fields, *card.fields.values(), card.diff, card.footer]
    parts += [part for s in card.sections for part in (s.title, s.text, s.code)]
    whole = re.sub(r"\s", "", shown(found))
    assert all(re.sub(r"\s", "", part) in whole for part in [*parts, text])


def test_many_small_sections_go_on_to_further_pages_with_the_controls_last():
    card = Card(sections=[Section(f"Finding {n}.", code="x") for n in range(200)])
    found = messages(card, choice("Post"))
    for message in found:
        slack_blocks.check_message(message)
    assert re.findall(r"Finding (\d+)", shown(found)) == [str(n) for n in range(200)]
    assert ["[Post]" in shown([m]) for m in found] == [False] * (len(found) - 1) + [True]
    assert "Go?" in shown(found[-1:])


def test_only_a_web_address_becomes_a_link():
    def links(url):
        parts = slack_blocks.walk(messages(Card("Title", url=url)))
        return [(part["text"], part["url"]) for part in parts if "url" in part]

    assert links("https://git.test/1?a=b&c") == [("Title", "https://git.test/1?a=b&c")]
    assert links("javascript:alert(1)") == links("slack://open") == links("https://a b") == []


def test_tone_is_a_small_mark():
    card = Card("Review", sections=[Section("High: leak", "a.py:1", tone="bad")], tone="warning")
    assert shown(messages(card)) == "⚠️ Review\n🔴 High: leak\na.py:1"


def test_person_with_no_usable_slack_id_is_named():
    line = (Person("login:op", "op"), ", ", Person("slack:@mei", "mei"))
    assert shown(messages(Card(), lines=[line])) == "op, mei"


def test_code_is_broken_at_line_ends_and_keeps_its_indent():
    lines = [f"    line {n}" for n in range(2000)]
    assert shown(messages(Card(diff="\n".join(lines)))).split("\n") == lines


def test_long_fallback_keeps_the_question_and_no_half_entity():
    text = blocks.fallback("Title " + "<&>" * 5000 + " Post these?")
    assert text.startswith("Title &lt;") and text.endswith("&gt; Post these?")
    assert not re.search(r"&(?!amp;|lt;|gt;)", text)


def test_a_sections_words_link_to_web_addresses_only():
    urls = {"a!1": "https://x.test/1", "b!2": "javascript:x"}
    [message] = messages(Card(sections=[Section(text="a!1, a!12 and b!2", links=urls)]))
    slack_blocks.check_message(message)
    found = [(p["text"], p["url"]) for p in slack_blocks.walk(message["blocks"]) if "url" in p]
    assert (found, shown([message])) == ([("a!1", urls["a!1"])], "a!1, a!12 and b!2")


def test_a_page_that_has_only_buttons_still_has_a_text():
    card = Card(buttons=[Button("Post", "review --post k7m2xa")])
    [page] = layout.reply_pages(card)
    slack_blocks.check_message(page.message())
    slack_blocks.check_message(page.message(bare=True))
