"""A parsed document: its values, and where each stands in the text."""

import re
from dataclasses import dataclass
from typing import Any

from nodbot.errors import UsageError
from nodbot.i18n import t
from nodbot.nesting import DEEPEST_IN_FILE

LARGEST = 2**20  # bytes
DEEPEST = DEEPEST_IN_FILE
MOST_VALUES = 200_000  # with aliases written out
STREAM = "---"  # the style of the list of a YAML file's documents


class DocumentError(UsageError):
    """`problem` names the cause and the fix. `line` counts from 1, and is 0 for the whole."""

    def __init__(self, problem: str, line: int = 0) -> None:
        super().__init__(t("documents.at_line", line=line, problem=problem) if line else problem)
        self.problem, self.line = problem, line


class TooMuch(DocumentError):
    """It is too deep, or has too many values."""


@dataclass
class Node:
    """`value` is a dict of nodes by text, a list of nodes, or a scalar.

    `text` is a scalar as it was written, less its quotes: "1.10" where `value` is 1.1.
    """

    value: Any
    line: int = 0
    text: str | None = None
    key_line: int = 0  # in a mapping, the line of its key
    style: str = ""  # its first character, if that is a quote, a bracket, |, > or an alias's *
    start: int = 0
    end: int = 0
    head: int = 0  # where its key or dash starts
    lead: int = 0  # in YAML, where its colon or dash ends, or its anchor or tag
    merged: bool = False  # it is written elsewhere, and comes through `<<`
    tag: str = ""
    prefix: str | None = None  # in a TOML table that has lines, what a new key's line starts with

    def tagged(self) -> str:
        """The first tag in it, which its plain value would lose."""
        inner = self.value.values() if isinstance(self.value, dict) else self.value
        nodes = inner if isinstance(self.value, dict | list) else ()
        return self.tag or next(filter(None, map(Node.tagged, nodes)), "")

    def plain(self) -> Any:
        """As JSON."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value


def misread(text: str, line: int, problem: str) -> DocumentError:
    """What pasting brings along is hard to see, and parsers stumble only a line later."""
    lines = re.split(r"\r\n|\r|\n", text)
    for number in range(max(line - 1, 1), min(line, len(lines)) + 1):
        if lines[number - 1].startswith("```"):
            return DocumentError(t("documents.fence"), number)
        if re.match(
            r"""[ \t-]*+(?:"[^"]*"|[\w.-]*+) *+[:=]? *+[：\u3000\xa0]""", lines[number - 1]
        ):
            return DocumentError(t("documents.wide"), number)
    return DocumentError(problem, line)


def same(one: Any, other: Any) -> bool:
    """Equal as JSON, where true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(v, other[k]) for k, v in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)
