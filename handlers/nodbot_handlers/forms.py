"""Any question as a form, most of them with one field, and filling one in by conversation."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from nodbot.cards import Card, Section
from nodbot.i18n import sentences, series, t
from nodbot.replay import questions
from nodbot.replay.history import Json, Question

_SKIP = ("skip", "跳过", "-")


def fields_of(control: Json, label: str) -> list[Json]:
    """A question that is no form has one field, with this label and no name."""
    if control["kind"] == "form":
        return list(control["fields"])
    return [{"default": None, **control, "name": "", "label": label, "hint": "", "required": True}]


def answer_of(given: dict[str, Json]) -> Json:
    """The answer that these values, by field, stand for."""
    return given.get("", given)


def blamed(fields: Sequence[Json], problem: str) -> int:
    """The field that one of the judge's problems goes beside: the first, if it names none."""
    names, name = [field["name"] for field in fields], problem.partition(".")[0]
    return names.index(name) if name in names else 0


def preselected(field: Json) -> list[int]:
    """The options that its default names."""
    if (default := field["default"]) is None:
        return []
    wanted = [json.dumps(value) for value in (default if field["kind"] == "many" else [default])]
    return [n for n, option in enumerate(field["options"]) if json.dumps(option["value"]) in wanted]


def prefilled(field: Json) -> str:
    """Its default, as a person would type it."""
    default = field["default"]
    if default is None or (isinstance(default, str) and field["kind"] != "json"):
        return default or ""
    if field["kind"] == "list" and not any(re.search(r"[,，、;；\n]", str(v)) for v in default):
        return "\n".join(map(str, default))
    return json.dumps(default, ensure_ascii=False)


def takes_lines(field: Json) -> bool:
    kind, alone = field["kind"], not field["name"]
    return kind in ("list", "json") or (kind == "text" and alone) or "\n" in prefilled(field)


@dataclass
class Form:
    """One that is being filled in, a field at a time."""

    LIFETIME: ClassVar[float] = 1800  # after so long, a stray message is not meant for it

    question: Question
    given: dict[str, Json]
    todo: list[str]

    @classmethod
    def blank(cls, question: Question) -> Self:
        form = cls(question, {}, [])
        form.todo = list(form._fields)
        return form

    @property
    def _fields(self) -> dict[str, Json]:
        shown = self.question.shown
        return {field["name"]: field for field in fields_of(shown["control"], shown["text"])}

    @property
    def field(self) -> Json:
        return self._fields[self.todo[0]]

    @property
    def value(self) -> Json:
        return answer_of(self.given)

    def take(self, text: str) -> None:
        """Raises `Misfit`."""
        if not self.field["required"] and questions.fold(text) in _SKIP:
            self.given.pop(self.todo[0], None)
        else:
            self.given[self.todo[0]] = questions.read(self.field, text)
        self.todo.pop(0)

    def reopen(self, problems: dict[str, str]) -> str:
        """Ask again for the fields that the judge found wrong, or for all. Gives the reason."""
        wrong = {name.partition(".")[0] for name in problems}
        self.todo = [name for name in self._fields if name in wrong] or list(self._fields)
        if len(problems) == 1:
            return next(iter(problems.values()))
        return str(questions.Misfit(problems))

    def prompt(self, problem: str = "") -> Card:
        field, names = self.field, list(self._fields)
        title = field["label"]
        if len(names) > 1:
            title = t(
                "form.title", label=title, number=names.index(self.todo[0]) + 1, total=len(names)
            )
        default = (
            "" if field["default"] in (None, "", []) else questions.label(field, field["default"])
        )
        how = [self._how(field)]
        if not field["required"]:
            how.append(t("form.skip_for", default=default) if default else t("form.skip"))
        sections = [Section(text=problem, tone="warning")] if problem else []
        if default and field["required"]:
            sections.append(Section(t("form.now"), code=default))
        return Card(
            title,
            "\n".join(filter(None, [field["hint"], sentences(how)])),
            sections=sections,
            footer=t("form.leave", id=self.question.id),
        )

    @staticmethod
    def _how(field: Json) -> str:
        options = series(
            questions.label(field, option["value"]) for option in field.get("options", ())
        )
        return {
            "choice": t("form.choice", options=options),
            "many": t("form.many", options=options),
            "list": t("form.list"),
            "number": t("form.number"),
            "json": t("form.json"),
        }.get(field["kind"]) or t("form.text")
