"""Rules: checks that code runs on a change. They are YAML, built in or a team's own."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from nodbot.bundled import DATA
from nodbot.errors import SettingsError
from nodbot.i18n import labelled, phrase, suggestion, t
from nodbot.nesting import DEEPEST_IN_FILE, TooDeep, from_toml
from nodbot.replay.values import explain
from nodbot.settings.fields import OneOrMore, Table, Word
from nodbot.settings.repos import ReviewSettings
from nodbot.textfiles import decode, read_at_most
from nodbot.tools import patterns
from nodbot.tools.findings import Severity

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

OWN_FILE = ".nodbot.toml"
LARGEST, LARGEST_OWN, LONGEST_GUIDELINES = 256 * 1024, 64 * 1024, 4000
OWN_SECONDS = 5.0  # for all of a repository's patterns, in one review
_SUFFIXES = (".yaml", ".yml")


@lru_cache(maxsize=512)
def _spec(globs: tuple[str, ...]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(globs)


def matches(path: str, globs: Sequence[str]) -> bool:
    """Whether the path fits these patterns, which are read as in .gitignore."""
    return bool(globs) and _spec(tuple(globs)).match_file(path)


def _globs(globs: list[str]) -> list[str]:
    for glob in globs:
        try:
            _spec((glob,))
        except (ValueError, re.error):
            raise ValueError(t("rules.bad_glob", glob=glob)) from None
    return globs


def _regex(pattern: str) -> str:
    if "\b" in pattern:  # what YAML makes of \b between double quotes
        raise ValueError(t("rules.backspace"))
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(t("rules.bad_pattern", error=error)) from None
    return pattern


Globs = Annotated[Sequence[str], OneOrMore, AfterValidator(_globs)]
Regex = Annotated[str, Field(min_length=1), AfterValidator(_regex)]


class Rule(Table):
    """Every condition that is given must hold. With a `pattern` it finds lines, else files."""

    model_config = ConfigDict(str_strip_whitespace=False)

    id: str
    title: str = Field(min_length=1)
    advice: str = ""
    severity: Annotated[Severity, Word] = "medium"
    enabled: bool = True
    paths: Globs = ()
    except_paths: Globs = ()
    status: Annotated[
        Sequence[Annotated[Literal["a", "c", "d", "m", "r", "t"], Word]], OneOrMore
    ] = ()
    added_over: int | None = Field(None, ge=0)
    pattern: Regex | None = None
    unless: Regex | None = None
    secret: bool = False
    everywhere: bool = False

    @model_validator(mode="after")
    def _finds_something(self) -> Self:
        if not (self.pattern or self.paths or self.secret or self.added_over is not None):
            raise ValueError(t("rules.no_condition"))
        return self


class _RulesFile(Table):
    rules: Sequence[dict[str, Any]] = ()
    lock: Globs = ()
    generated: Globs = ()


class _OwnFile(_RulesFile):
    ignore: Globs = ()
    guidelines: str = ""


@dataclass
class Rulebook:
    """The rules by id, switched off or not, and the paths that no model is to read.

    `foreign` has the patterns and globs that a repository gave. They are matched against a clock.
    """

    rules: dict[str, Rule] = field(default_factory=dict)
    lock: list[str] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    guidelines: str = ""
    problems: list[str] = field(default_factory=list)
    foreign: set[str] = field(default_factory=set)
    allowance: patterns.Allowance = field(default_factory=lambda: patterns.Allowance(OWN_SECONDS))

    def matches(self, path: str, globs: Sequence[str]) -> bool:
        if self.foreign.isdisjoint(globs):
            return matches(path, globs)
        for glob in reversed(_spec(tuple(globs)).patterns):
            source = getattr(glob, "regex", None)
            if source and self.allowance.search(source.pattern, path):
                return bool(glob.include)
        return False

    def searcher(self, pattern: str) -> Callable[[str], object]:
        if pattern in self.foreign:
            return partial(self.allowance.search, pattern)
        return re.compile(pattern).search

    def find_all(self, pattern: str, text: str) -> Iterable[re.Match[str]]:
        if pattern in self.foreign:
            return self.allowance.find_all(pattern, text)
        return re.finditer(pattern, text, re.M)


def load(settings: ReviewSettings) -> Rulebook:
    """The built-in rules, then the team's. Raises `SettingsError` with the place and the fix."""
    try:
        book = Rulebook(ignore=_globs(settings.ignore))
    except ValueError as error:
        raise SettingsError(f"[review] ignore: {error}.") from None
    for name, given in settings.checks.items():
        try:
            _globs(given.paths)
        except ValueError as error:
            raise SettingsError(f"[review.checks.{name}] paths: {error}.") from None
    for place in (DATA / "rules", *settings.rules):
        for path in _files(place):
            _add(book, path)
    return book


def check(settings: ReviewSettings) -> str:
    """A few words on the configured rules, for `doctor`. Raises as `load` does."""
    count = sum(rule.enabled for rule in load(settings).rules.values())
    for name, given in settings.checks.items():
        file = (given.function or "").rpartition(":")[0]
        if file and not Path(file).is_file():
            raise SettingsError(f"[review.checks.{name}] {t('rules.no_function_file', path=file)}")
        if not (file or shutil.which(program := given.command[0])):
            raise SettingsError(f"[review.checks.{name}] {t('rules.no_program', name=program)}")
    return t("rules.count", count=count + len(settings.checks))


def with_own(base: Rulebook, raw: bytes) -> Rulebook:
    """With a repository's own file. What is wrong in it is left out, and noted in `problems`."""
    if len(raw) > LARGEST_OWN:
        return without_own(base, t("rules.own_too_large", limit=LARGEST_OWN >> 10))
    try:
        own = _OwnFile.model_validate(from_toml(decode(raw)))
    except TooDeep:
        return without_own(base, t("documents.too_deep", limit=DEEPEST_IN_FILE))
    except ValueError as error:
        return without_own(base, _problem(error))
    book = Rulebook(
        dict(base.rules),
        [*base.lock, *own.lock],
        [*base.generated, *own.generated],
        [*own.ignore, *base.ignore],  # the last word is the operator's
        own.guidelines,
        foreign={*own.lock, *own.generated, *own.ignore},
    )
    for number, given in enumerate(own.rules, 1):
        try:
            _add_own(base, book, given)
        except ValueError as error:
            name, cause = given.get("id", number), _problem(error)
            book.problems.append(t("rules.own_rule_unused", file=OWN_FILE, rule=name, cause=cause))
    return book


def without_own(base: Rulebook, cause: str) -> Rulebook:
    return replace(base, problems=[t("rules.own_unused", file=OWN_FILE, cause=cause)])


def _add_own(base: Rulebook, book: Rulebook, given: dict[str, Any]) -> None:
    rule = _rule(book, given)
    if (known := base.rules.get(rule.id)) and (known.secret or known.id == "review-settings"):
        raise ValueError(t("rules.own_protected"))
    expressions = [pattern for pattern in (rule.pattern, rule.unless) if pattern]
    for pattern in expressions:
        patterns.vet(pattern)
    book.foreign |= {*expressions, *rule.paths, *rule.except_paths}
    cut = {"title": rule.title[:200], "advice": rule.advice[:600]}
    book.rules[rule.id] = rule.model_copy(update=cut)


def _problem(error: Exception) -> str:
    return _sentence(explain(error) if isinstance(error, ValidationError) else phrase(error))


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?", "。", "？")) else t("common.sentence", text=text)


def _files(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    found = [
        path
        for path in sorted(place.rglob("*"))
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(place).parts)
    ]
    if not found:
        raise SettingsError(t("rules.none", path=place))
    return found


def _add(book: Rulebook, path: Path) -> None:
    try:
        raw = read_at_most(path, LARGEST) if path.is_file() or not path.exists() else b""
    except OSError as error:
        raise SettingsError(
            t("rules.unreadable", path=path, error=phrase(error.strerror))
        ) from None
    if raw is None:
        raise SettingsError(t("limits.large_rules", path=path, limit=LARGEST >> 10))
    for content, lines in _documents(path, raw):
        book.lock += content.lock
        book.generated += content.generated
        for given, line in zip(content.rules, lines, strict=True):
            try:
                rule = _rule(book, given)
            except ValueError as error:
                raise _bad(path, line, _problem(error), str(given.get("id", ""))) from None
            book.rules[rule.id] = rule


def _rule(book: Rulebook, given: dict[str, Any]) -> Rule:
    """An id that is already known changes only the keys that are given."""
    tidy = ((name.strip().lower().replace("-", "_"), value) for name, value in given.items())
    given = {name: value for name, value in tidy if value is not None}
    if not (id := str(given.get("id", "")).strip().lower()):
        raise ValueError(t("rules.no_id"))
    if id not in book.rules and "title" not in given:
        raise ValueError(t("rules.unknown", hint=suggestion(id, book.rules)))
    earlier = book.rules[id].model_dump(exclude_unset=True) if id in book.rules else {}
    return Rule.model_validate({**earlier, **given, "id": id})


@lru_cache(maxsize=64)
def _documents(path: Path, raw: bytes) -> list[tuple[_RulesFile, list[int]]]:
    """Each YAML document in the file, with the line on which each of its rules starts."""
    return list(_read(path, decode(raw)))


def _read(path: Path, text: str) -> Iterator[tuple[_RulesFile, list[int]]]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if not path.is_relative_to(DATA):
        _measure(path, text)
    try:
        documents = [d for d in YAML().load_all(text) if d is not None]
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = t(
            "rules.bad_yaml",
            error=getattr(error, "problem", None) or str(error).partition("\n")[0],
        )
        raise _bad(path, mark.line + 1 if mark else 1, problem) from None
    for document in documents:
        table = {"rules": document} if isinstance(document, list) else document
        if not isinstance(table, dict):
            raise _bad(path, 1, t("rules.bad_shape"))
        table = {str(name).lower(): value for name, value in table.items() if value is not None}
        try:
            content = _RulesFile.model_validate(table)
        except ValidationError as error:
            raise _bad(path, document.lc.line + 1, explain(error)) from None
        yield content, [rule.lc.line + 1 for rule in table.get("rules", ())]


def _measure(path: Path, text: str) -> None:
    """The loader has no limit on depth, nor on what aliases come to."""
    from nodbot.tools.documents import nodes, yamls

    try:
        yamls.parse(text)
    except nodes.TooMuch as error:
        raise _bad(path, error.line, error.problem) from None
    except nodes.DocumentError:
        return  # the loader says what is wrong


def _bad(path: Path, line: int, problem: str, rule: str = "") -> SettingsError:
    place = t("rules.place", path=path, line=line)
    if rule:
        place = t("rules.in_rule", place=place, rule=rule)
    return SettingsError(labelled(place, _sentence(problem)))
