import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodbot.models.reading import find_json, without_thinking

ANSWER = {"findings": [{"title": 'Use "x[0]" }', "fix": "```json\n{}\n```\n", "at": {"line": 1}}]}
AWKWARD = st.lists(st.sampled_from([*'\n{}[]"\\ ', "```", "json"])).map("".join)
WRAPPINGS = [
    "@",
    "```json\n@\n```",
    "```JSON\r\n@\r\n```",
    "```\n@\n```",
    "```json @```",
    "Here it is:\n```json\n@\n```\nTell me if you need more.",
    "Here it is: @ Done.",
    "Here are [my] findings for {name}: @",
    "As [1] and [the docs](https://example.com) say, `x = {}` and [] are wrong: @",
    'The call f({"a": 1}) is wrong.\n@',
    "```python\nif x[0] == {1: 2}:\n    pass\n```\nSo:\n```json\n@\n```",
    "@\n\nOnce more:\n@",
]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("indent", [None, 2])
def test_the_answer_is_found_among_fences_and_words(wrapping, indent):
    assert find_json(wrapping.replace("@", json.dumps(ANSWER, indent=indent))) == ANSWER


@given(st.dictionaries(AWKWARD, AWKWARD, min_size=1, max_size=3), st.sampled_from(WRAPPINGS))
def test_no_text_inside_a_string_confuses_the_search(value, wrapping):
    assert find_json(wrapping.replace("@", json.dumps(value))) == value


@pytest.mark.parametrize("opening", ["", "```json\n", "Here [it] is, not {}: "])
@pytest.mark.parametrize("indent", [None, 0])
def test_json_cut_at_any_character_is_no_answer(opening, indent):
    whole = json.dumps(ANSWER, indent=indent)
    for length in range(len(whole)):
        with pytest.raises(ValueError, match="not valid JSON"):
            find_json(opening + whole[:length])


@pytest.mark.parametrize(
    "text",
    [
        '{"n": 12 + 5}',
        '{"findings": [{"title": "x"},]}',
        "{findings:\n[]\n}",
        "{'findings': [], 'more': {\"a\": 1}}",
        '{"n": NaN}',
        '{"a": 1,}\n{"findings": []}',
        '"title": "x", "at": {"line": 1}}',
        "I found nothing: {}",
        "[" * 100_000 + "]" * 100_000,
        '{"' + "\\" * 100_001,
    ],
    ids=lambda text: text[:20],
)
def test_broken_json_is_not_mended_and_no_part_of_it_is_taken(text):
    with pytest.raises(ValueError, match="not valid JSON"):
        find_json(text)


@pytest.mark.parametrize("other", ['{"findings": [1]}', "{}", "[]"])
def test_two_different_answers_are_not_chosen_between(other):
    with pytest.raises(ValueError, match="more than one"):
        find_json(f'{{"findings": [2]}}\nor perhaps\n{other}')


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("true", True),
        ("```json\n7\n```", 7),
        ("None found:\n[]", []),
        ('{"a": "1\n2"}', {"a": "1\n2"}),
    ],
)
def test_bare_values_and_raw_line_breaks_are_read(text, value):
    assert find_json(text) == value


@pytest.mark.parametrize(
    "thinking",
    ["<think>\n{}\n</think>\n\n", " <think></think>", "Hmm, {}.\n</think>\n", "So.</think>"],
)
def test_thinking_is_dropped_with_or_without_its_opening_tag(thinking):
    assert without_thinking(thinking + '{"a": "</think>"}') == '{"a": "</think>"}'


@pytest.mark.parametrize(
    "text",
    [
        '{"title": "x</think>y"}',
        '```json\n{"title": "x</think>y"}\n```',
        "fix: strip a lone </think> tag",
        "Handle `</think>` too",
        "Drop <think>…</think> blocks",
    ],
)
def test_an_answer_about_think_tags_is_kept_whole(text):
    assert without_thinking(text) == text
