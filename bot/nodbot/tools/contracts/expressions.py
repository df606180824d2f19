"""`{{ params.key }}` in a template's values, and its conditions.

The language has names, literals, `==`, `!=`, `in`, `not`, `and`, `or` and brackets. A name only
indexes JSON data, and what it gives is never read as an expression again.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from nodbot.errors import UsageError
from nodbot.i18n import t
from nodbot.tools.contracts.format import nearest
from nodbot.tools.documents import same

MOST_WORDS, LONGEST = 100, 2**18
_WORD = re.compile(r"""'[^']*'|"[^"]*"|[=!]=|[\w-]+(?:\.[\w-]+)*|\S""")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,17})?")
_ONE_BRACE = re.compile(r"\{ *(?:params|steps|run)\.")
_LITERALS = {"true": True, "false": False, "null": None}
_OPERATORS = ("or", "and", "not", "in")
Tree = tuple[Any, ...]


class Unusable(UsageError):
    """An expression cannot be read or worked out."""


class NotYet(Unusable):
    """It names a step that has not run."""


class _Parser:
    def __init__(self, source: str) -> None:
        self.words = _WORD.findall(source)[::-1]
        if len(self.words) > MOST_WORDS:
            raise Unusable(t("contract.long_expression", limit=MOST_WORDS))

    def take(self, *wanted: str) -> str:
        return str(self.words.pop()) if self.words and self.words[-1] in wanted else ""

    def stuck(self) -> Unusable:
        if not self.words:
            return Unusable(t("contract.short_expression"))
        return Unusable(t("contract.bad_expression", word=self.words[-1][:40]))

    def joined(self, by: str = "or") -> Tree:
        tree = self.joined("and") if by == "or" else self.test()
        return (by, tree, self.joined(by)) if self.take(by) else tree

    def test(self) -> Tree:
        if self.take("not"):
            return ("not", self.test())
        left = self.atom()
        if self.take("not"):
            if not self.take("in"):
                raise self.stuck()
            return ("not", ("in", left, self.atom()))
        return (operator, left, self.atom()) if (operator := self.take("==", "!=", "in")) else left

    def atom(self) -> Tree:
        if self.take("("):
            tree = self.joined()
            if not self.take(")"):
                raise self.stuck()
            return tree
        word = self.words[-1] if self.words else ""
        if word[1:] and word[0] in "'\"":
            return ("is", self.words.pop()[1:-1])
        if word in _LITERALS or _NUMBER.fullmatch(word):
            return ("is", json.loads(self.words.pop()))
        if not word[:1].isalpha() or word in _OPERATORS:
            raise self.stuck()
        return ("name", *self.words.pop().split("."))


@lru_cache(maxsize=4096)
def _parse(source: str) -> Tree:
    tree = (parser := _Parser(source)).joined()
    if parser.words:
        raise parser.stuck()
    return tree


def _pieces(text: str) -> list[str]:
    """Plain text and expressions, by turns."""
    first, *rest = text.split("{{")
    pieces = [first]
    for part in rest:
        inside, closed, after = part.partition("}}")
        if not closed:
            raise Unusable(t("contract.unclosed"))
        pieces += [inside, after]
    if any("{%" in plain for plain in pieces[::2]):
        raise Unusable(t("contract.bad_expression", word="{%"))
    if "${{" in text or any(map(_ONE_BRACE.search, pieces[::2])):
        raise Unusable(t("contract.other_braces"))
    return pieces


def as_value(condition: str | bool) -> str | bool:
    """A condition needs no braces, and may have them."""
    bare = isinstance(condition, str) and "{{" not in condition
    return f"{{{{ {condition} }}}}" if bare else condition


def alone(value: Any) -> Tree | None:
    """The expression, if the value is one and nothing else."""
    pieces = _pieces(value.strip()) if isinstance(value, str) else []
    return _parse(pieces[1]) if pieces[::2] == ["", ""] else None


def _texts(value: Any) -> Iterator[list[str]]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield _pieces(value)


def trees(value: Any) -> Iterator[Tree]:
    """Each expression in a value, and each of its parts."""
    found = [_parse(source) for pieces in _texts(value) for source in pieces[1::2]]
    for tree in found:
        yield tree
        found += () if tree[0] in ("is", "name") else tree[1:]


def names(value: Any) -> list[Tree]:
    """Each name in a value, as its parts."""
    return [tree[1:] for tree in trees(value) if tree[0] == "name"]


def parameter(value: Any) -> str:
    """Its name, if the value is one parameter and nothing else."""
    tree = alone(value) or ()
    return tree[2] if tree[:-1] == ("name", "params") else ""


def fill(value: Any, known: Mapping[str, Any], *, early: bool = False) -> Any:
    """An expression that stands alone keeps its type. If `early`, one may stay as it is written."""
    if isinstance(value, dict):
        return {key: fill(item, known, early=early) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, known, early=early) for item in value]
    if not isinstance(value, str):
        return value

    def result(source: str) -> Any:
        try:
            return _evaluate(_parse(source), known)
        except NotYet:
            if early:
                return f"{{{{{source}}}}}"
            raise

    pieces, room = _pieces(value), LONGEST
    if alone(value):
        return result(pieces[1])
    for at in range(1, len(pieces), 2):
        pieces[at] = as_text(result(pieces[at]))
        if (room := room - len(pieces[at])) < 0:
            raise Unusable(t("contract.large_value", limit=LONGEST >> 10))
    return "".join(pieces)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _evaluate(tree: Tree, known: Mapping[str, Any]) -> Any:
    operator, *parts = tree
    if operator in ("is", "name"):
        return parts[0] if operator == "is" else _look_up(parts, known)
    left = _evaluate(parts[0], known)
    if operator == "not":
        return not left
    if operator in ("and", "or"):
        return _evaluate(parts[1], known) if bool(left) == (operator == "and") else left
    right = _evaluate(parts[1], known)
    if operator != "in":
        return same(left, right) == (operator == "==")
    if isinstance(right, list):
        return any(same(left, item) for item in right)
    return isinstance(right, str | dict) and as_text(left) in right


def _look_up(parts: list[str], known: Mapping[str, Any]) -> Any:
    """Whatever is inside null is null, as the result of a step that was skipped is."""
    found: Any = known
    for depth, part in enumerate(parts):
        if isinstance(found, list):
            found = {str(number): item for number, item in enumerate(found)}
        if isinstance(found, dict) and part in found:
            found = found[part]
        elif found is not None:
            hint = nearest(part, list(found)[:20]) if isinstance(found, dict) else ""
            error = NotYet if (parts[0], depth) == ("steps", 1) else Unusable
            raise error(t("contract.no_value", name=".".join(parts[: depth + 1]), hint=hint))
    return found
