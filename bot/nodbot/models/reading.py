"""Finds the answer in what a model wrote. Broken JSON is never mended, and no part of it is used.

A mended `{"findings": [` would be a clean review. Sending it back costs one more request.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.S)
# Some chat templates put <think> in the prompt. After a space or a quote, the tag is being named.
_THINKING_ENDS = re.compile(r"""(?<![ `'"(])</think>""")
_FENCE = re.compile(r"```(?:json)?(.*)```", re.S | re.I)
_BRACKET = re.compile(r"[{}\[\]]")
_BRACKET_OR_STRING = re.compile(r'[{}\[\]]|"(?>[^"\\]++|\\.)*+"?', re.S)
_MEANT_AS_JSON = re.compile(r'[\[\s]*+\{\s*+"')


def without_thinking(text: str) -> str:
    if thinking := _THINKING.match(text):
        return text[thinking.end() :].strip()
    text = text.strip()
    end = _THINKING_ENDS.search(text)
    if end and "<think>" not in text[: end.start()] and not text.startswith(("{", "[", "```")):
        return text[end.end() :].strip()
    return text


def find_json(text: str) -> Any:
    """The one JSON value in a reply, fenced or with words around it. Raises `ValueError`."""
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    try:
        return _parse(text)
    except ValueError as error:
        problem = error
    apart, in_words = [], []
    for start, end in _bracketed(text):
        try:
            value = _parse(piece := text[start:end])
        except ValueError:
            if _MEANT_AS_JSON.match(piece):
                raise
            continue
        if text[start - 1 : start] in ("", "\n") and text[end : end + 1] in ("", "\r", "\n"):
            apart.append(value)
        elif value and isinstance(value, dict):  # in a sentence, [1], [] and {} are no answer
            in_words.append(value)
    found = apart if any(apart) else in_words or apart
    if any(value != found[0] for value in found):
        raise ValueError("the reply holds more than one JSON value")
    if not found:
        raise problem
    return found[0]


def _parse(text: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a number")

    try:
        return json.loads(text, strict=False, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the reply is not valid JSON ({error})") from None


def _bracketed(text: str) -> Iterator[tuple[int, int]]:
    """Each outermost pair of brackets. One without its partner means that the JSON is broken."""
    depth = start = position = 0
    while mark := (_BRACKET_OR_STRING if depth else _BRACKET).search(text, position):
        position = mark.end()
        if mark[0] in ("{", "["):
            start, depth = start if depth else mark.start(), depth + 1
        elif mark[0] in ("}", "]"):
            if (depth := depth - 1) < 0:
                break
            if not depth:
                yield start, position
    if depth:
        raise ValueError("the reply is not valid JSON (its brackets do not match)")
