"""What a template says of itself, in the comment that it may begin with:

{# What it is for.
- language = "en" or "zh": what the variable means, after its sample values in JSON
- data (keep) = "the data" or null: a variable that a team's own template must not leave out
#}
"""

import json
import re
from contextlib import suppress
from typing import NamedTuple

_COMMENT = re.compile(r"\s*\{#-?(.*?)-?#\}", re.S)
_VARIABLE = re.compile(r"- (\w+)( \(keep\))?(?: = |(?=:))")


class Variable(NamedTuple):
    samples: list[object]
    meaning: str
    keep: bool


class Heading(NamedTuple):
    purpose: str
    variables: dict[str, Variable]


def heading(source: str) -> Heading:
    comment = _COMMENT.match(source)
    purpose, variables = [], {}
    for line in map(str.strip, comment[1].splitlines() if comment else ()):
        if found := _VARIABLE.match(line):
            samples, rest = _samples(line[found.end() :])
            variables[found[1]] = Variable(samples, rest.lstrip(": "), bool(found[2]))
        elif not variables:
            purpose += line.split()
    return Heading(" ".join(purpose), variables)


def _samples(text: str) -> tuple[list[object], str]:
    samples = []
    with suppress(ValueError):
        while True:
            value, end = json.JSONDecoder().raw_decode(text)
            samples.append(value)
            text = text[end:].removeprefix(" or ")
    return samples, text
