"""From a contract's file to its model, with each mistake on its line."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nodbot.errors import UsageError
from nodbot.i18n import labelled, phrase, sentences, series, t
from nodbot.replay import questions
from nodbot.tools.contracts.expressions import as_text
from nodbot.tools.contracts.format import KINDS, Param, Shape, fold
from nodbot.tools.documents import DocumentError, Node, load_yaml, same
from nodbot.validation import reword

S = TypeVar("S", bound=Shape)
Place = Sequence[str | int]
MOST_MISTAKES = 10
_SWITCHES = {"on": True, "off": False} | dict.fromkeys(("yes", "true", "是"), True)
_SWITCHES |= dict.fromkeys(("no", "false", "否"), False)


class Mistake(NamedTuple):
    place: Place
    text: str


class Misfit(UsageError):
    """A value is not of its parameter's type. The text never quotes it."""


@dataclass(frozen=True)
class Source:
    """A parsed file. `name` is what a message calls it."""

    name: str
    root: Node

    @classmethod
    def read(cls, path: Path, name: str = "") -> "Source":
        name = name or str(path)
        try:
            with path.open("rb") as file:
                return cls(name, load_yaml(file.read(2**20)))
        except OSError as error:
            raise UsageError(labelled(name, phrase(error.strerror))) from None
        except DocumentError as error:
            raise UsageError(f"{name}:{error.line or 1}: {error.problem}") from None

    @property
    def is_template(self) -> bool:
        keys = {*map(fold, self.root.value)} if isinstance(self.root.value, dict) else set()
        return "steps" in keys and "template" not in keys

    def at(self, *place: str | int) -> Node:
        """The node there, or the nearest around it."""
        node = self.root
        for part in place:
            if isinstance(node.value, dict):
                alike = (v for k, v in node.value.items() if fold(k) == fold(str(part)))
                node = node.value.get(part) or next(alike, node)
            elif isinstance(node.value, list) and isinstance(part, int):
                node = node.value[part]
        return node

    def refuse(self, mistakes: Iterable[Mistake]) -> None:
        """Raises `UsageError`, if there are any."""
        first = islice(mistakes, MOST_MISTAKES)
        found = sorted({((n := self.at(*at)).key_line or n.line, text) for at, text in first})
        if lines := [f"{self.name}:{line}: {text}" for line, text in found]:
            raise UsageError("\n".join(lines))

    def as_a(self, shape: type[S]) -> S:
        try:
            return shape.model_validate(self.root.plain())
        except ValidationError as error:
            self.refuse(map(_explain, error.errors()))
            raise


def _explain(error: ErrorDetails) -> Mistake:
    place = [part for part in error["loc"] if not re.fullmatch(r"<\w+>|\[key\]", str(part))]
    name, kind = next((p for p in reversed(place) if isinstance(p, str)), ""), error["type"]
    if kind == "contract" and (key := error["ctx"]["key"]):
        return Mistake([*place, key], error["msg"])
    if kind == "extra_forbidden":
        return Mistake(place, error["input"])
    if kind == "missing":
        return Mistake(place, t("contract.missing_key", name=name))
    if kind == "union_tag_not_found":
        return Mistake(place, t("contract.step_kind", kinds=series(KINDS)))
    if kind == "dict_type":
        return Mistake(place, labelled(name, t("contract.not_mapping")))
    if kind == "string_type":
        return Mistake(place, labelled(name, t("contract.quote")))
    text = reword(error)
    return Mistake(place, labelled(name, t("common.sentence", text=text.rstrip(".。"))))


def unclear(node: Node, place: Place = ()) -> Iterator[Mistake]:
    """Numbers that would lose their spelling, such as 1.10: text may have been meant."""
    if isinstance(node.value, dict | list):
        items = node.value.items() if isinstance(node.value, dict) else enumerate(node.value)
        for key, child in items:
            yield from unclear(child, [*place, key])
    elif is_number(node.value) and as_text(node.value) != node.text:
        yield Mistake(place, t("contract.unclear", text=node.text, number=node.value))


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def fit(param: Param, value: Any, spelling: str | None = None) -> Any:
    """The value as the parameter's type has it. `spelling` is how a scalar was written."""
    if value is None and (param.type == "any" or not param.required) and param.default is None:
        return None
    if param.type != "any":
        if value is None or isinstance(value, dict | list):
            raise Misfit(t("contract.wrong_type", type=param.type))
        value = _convert(param.type, value, as_text(value) if spelling is None else spelling)
    if param.enum and not any(same(value, option) for option in param.enum):
        raise Misfit(t("contract.not_listed", options=series(map(as_text, param.enum))))
    return value


def _convert(kind: str, value: Any, text: str) -> Any:
    if kind in ("string", "file"):
        return text
    if kind == "boolean":
        value = _SWITCHES.get(questions.fold(text))
    elif not is_number(value):
        try:
            value = None if "," in text else questions.read({"kind": "number"}, text)
        except questions.Misfit:
            value = None
    if value is None or (kind == "integer" and value != int(value)):
        raise Misfit(t("contract.wrong_type", type=kind))
    return int(value) if kind == "integer" else value


def like(old: Any, new: Any, spelling: str) -> Any:
    """A value of any type that was written without quotes, read as the old value suggests."""
    if isinstance(old, bool):
        return _SWITCHES.get(spelling.casefold(), new)
    if isinstance(old, str) and (is_number(new) or old.casefold() in ("true", "false")):
        return None if new is None else spelling
    # A version is often written bare, so an old 3.9 does not make 3.10 a number.
    doubtful = not is_number(old) or re.fullmatch(r"\d+\.\d+", spelling)
    if is_number(new) and doubtful and as_text(new) != spelling:
        unsure = t("contract.unclear", text=spelling, number=new)
        raise Misfit(sentences([unsure, t("contract.quote_twice", text=spelling)]))
    return new
