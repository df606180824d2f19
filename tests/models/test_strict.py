"""Schemas pass a strict server's rules, and its answers become the values that were meant."""

from dataclasses import dataclass
from datetime import date
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field


class Level(Enum):
    HIGH = "high"
    LOW = "low"


class Finding(BaseModel):
    title: str = Field(max_length=80, pattern=r"\w+")
    level: Level = Field(Level.LOW, description="How bad it is")
    line: int | None = 7
    tags: set[str] = Field(default_factory=set)


class Review(BaseModel):
    findings: list[Finding] = []
    worst: Finding | None = None


class Tree(BaseModel):
    size: int = 1
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    lives: int | None = 1


@dataclass
class Keywords:
    default: date
    properties: Path
    pattern: str = "*"


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
NULLS = {"title": "x", "level": None, "line": None, "tags": None}
FILLED = Finding(title="x", line=None)  # `line` takes None, so there the null is meant


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (bool, {"value": False}, False),
        (int | None, {"value": None}, None),
        (Literal["a"], {"value": "a"}, "a"),
        (Level, {"value": "high"}, Level.HIGH),
        (Review, {"findings": None, "worst": None}, Review()),
        (Review, {"findings": [NULLS], "worst": NULLS}, Review(findings=[FILLED], worst=FILLED)),
        (list[Finding], {"value": [NULLS]}, [FILLED]),
        (
            Tree,
            {"value": {"size": 2, "children": [{"size": None}]}},
            Tree(size=2, children=[Tree()]),
        ),
        (Pet, {"value": {"kind": "cat", "lives": None}}, Cat(kind="cat")),
        (Pet, {"value": {"kind": "dog", "lives": None}}, Dog(kind="dog", lives=None)),
        (
            Keywords,
            {"default": "2020-01-02", "properties": "a", "pattern": None},
            Keywords(date(2020, 1, 2), Path("a")),
        ),
    ],
)
def test_a_schema_is_taken_as_strict_and_nulls_become_defaults(asker, kind, reply, value):
    ask = asker(reply)
    assert ask(kind) == value
    assert [body["response_format"]["json_schema"]["strict"] for body in ask.sent] == [True]


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (dict[str, Finding], {"a": NULLS}, {"a": FILLED}),
        (dict[str, int | None], {"a": None, "value": 1}, {"a": None, "value": 1}),
        (tuple[int, str], [1, "a"], (1, "a")),
        (list[Any], [{"a": None}], [{"a": None}]),
        (Literal[1, "a"], "a", "a"),
    ],
)
def test_other_schemas_still_work_and_keep_their_nulls(asker, kind, reply, value):
    ask = asker({"value": reply})
    assert ask(kind) == value
    assert [body["response_format"]["json_schema"]["strict"] for body in ask.sent] == [False]


def test_only_optional_fields_may_be_null_and_bounds_are_kept(asker):
    ask = asker(NULLS)
    ask(Finding)
    fields = ask.server.chats[0].schema["properties"]
    assert fields["title"] == {"type": "string", "maxLength": 80}
    assert fields["level"] == {"anyOf": [{"$ref": "#/$defs/Level"}, {"type": "null"}]}
    assert "How bad it is" in ask.server.chats[0].text


def test_a_null_for_a_required_field_is_wrong(asker):
    assert "title: Input should be a valid string" in asker({"title": None}).fails(Finding)
