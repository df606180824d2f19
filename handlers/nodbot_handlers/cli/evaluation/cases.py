"""A folder of cases: each NAME.diff has a NAME.toml beside it, which lists its faults."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from nodbot.errors import NodbotError, UsageError
from nodbot.i18n import labelled, phrase, sentences, series, suggestion, t
from nodbot.nesting import from_toml
from nodbot.settings.fields import Table
from nodbot.textfiles import decode
from nodbot.tools import changes, patches
from nodbot.tools.box import Toolbox
from nodbot.tools.changes import Change
from nodbot.tools.diffs import LARGEST, FileDiff
from nodbot.validation import reword

MOST_PROBLEMS = 20
_DIFFS = (".diff", ".patch")


def _lines(given: Any) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–~]\s*(\d{1,9})\s*)?", str(given))
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise ValueError(t("eval.bad_line"))
    return int(found[1]), int(found[2] or found[1])


def _path(given: Any) -> Any:
    return given.replace("\\", "/").removeprefix("./") if isinstance(given, str) else given


class _Keys(Table):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """As in the settings, but without their advice on where a key belongs."""
        if not isinstance(data, dict):
            return data
        tidy = {key.strip().lower(): value for key, value in data.items()}
        for name in (name for name in tidy if name not in cls.model_fields):
            known = sentences(["", t("settings.known_keys", keys=series(cls.model_fields))])
            hint = suggestion(name, cls.model_fields) or known
            raise ValueError(t("settings.unknown_key", name=name, hint=hint))
        return tidy


class Place(_Keys):
    path: Annotated[str, BeforeValidator(_path)]
    line: Annotated[tuple[int, int], BeforeValidator(_lines)]

    def __str__(self) -> str:
        return f"{self.path}:{_spelled(*self.line)}"


class Fault(Place):
    """`also` are other places where a reviewer might rightly point to the same fault."""

    what: str = ""
    also: list[Place] = Field(default_factory=list)

    @property
    def places(self) -> list[Place]:
        return [self, *self.also]


class Labels(_Keys):
    title: str = ""
    faults: list[Fault]


@dataclass(frozen=True)
class Case:
    """Only `change` reaches a model."""

    name: str
    change: Change
    faults: list[Fault]


def load(folder: Path, tools: Toolbox) -> list[Case]:
    """Raises one error for all that is wrong with them."""
    if not folder.is_dir():
        raise UsageError(t("eval.no_folder", path=folder))
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    )
    labels = {path.with_suffix(""): path for path in files if path.suffix.lower() == ".toml"}
    diffs: dict[Path, Path] = {}
    cases, problems = [], []
    for diff in (path for path in files if path.suffix.lower() in _DIFFS):
        stem = diff.with_suffix("")
        try:
            if diffs.setdefault(stem, diff) != diff:
                raise UsageError(t("eval.twice", one=diffs[stem], other=diff))
            if stem not in labels:
                raise UsageError(t("eval.no_labels", path=diff, name=f"{stem.name}.toml"))
            cases.append(_case(stem.relative_to(folder).as_posix(), diff, labels[stem], tools))
        except UsageError as error:
            problems.append(str(error))
    if not diffs:
        raise UsageError(t("eval.no_cases", path=folder))
    for stem in sorted(labels.keys() - diffs.keys()):
        problems.append(t("eval.no_diff", path=labels[stem], name=f"{stem.name}.diff"))
    if rest := problems[MOST_PROBLEMS:]:
        problems[MOST_PROBLEMS:] = [t("eval.more_problems", count=len(rest))]
    if problems:
        raise UsageError(tools.masker.text("\n".join(problems)))
    return cases


def _case(name: str, diff: Path, labelled_in: Path, tools: Toolbox) -> Case:
    labels, files = _labels(labelled_in), _files(diff)
    by_path = {file.path: file for file in files}
    places = (place for fault in labels.faults for place in fault.places)
    if problems := [problem for place in places if (problem := _misplaced(place, by_path))]:
        raise UsageError(_invalid(labelled_in, problems))
    return Case(name, changes.from_files(tools, files, labels.title), labels.faults)


def _invalid(path: Path, problems: list[str]) -> str:
    return t("eval.bad_labels", path=path, problems="\n  ".join(problems))


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(LARGEST + 1)
    except OSError as error:
        problem = phrase(error.strerror)
        raise UsageError(t("settings.unreadable", path=path, error=problem)) from None


def _labels(path: Path) -> Labels:
    try:
        return Labels.model_validate(from_toml(re.sub(r"\r\n?", "\n", decode(_read(path)))))
    except ValidationError as error:
        raise UsageError(_invalid(path, [_problem(one) for one in error.errors()])) from None
    except ValueError as error:
        raise UsageError(t("eval.not_toml", path=path, error=phrase(error))) from None


def _problem(error: ErrorDetails) -> str:
    if error["loc"] == ("faults",):
        return t("eval.needs_faults")
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
    if error["type"] == "model_type":
        return labelled(key, t("eval.not_a_place"))
    return labelled(key, t("settings.required") if error["type"] == "missing" else reword(error))


def _files(diff: Path) -> list[FileDiff]:
    raw = _read(diff)
    try:
        files = patches.parse(raw)
    except NodbotError as error:
        raise UsageError(labelled(str(diff), error)) from None
    if not files:
        raise UsageError(t("eval.empty_diff", path=diff))
    return files


def _misplaced(place: Place, files: dict[str, FileDiff]) -> str | None:
    if place.path not in files:
        listed = sentences(["", t("eval.its_files", names=series(list(files)[:10]))])
        return t("eval.no_file", path=place.path, hint=suggestion(place.path, files) or listed)
    spans = _spans(files[place.path])
    if all(any(first <= end <= last for first, last in spans) for end in place.line):
        return None
    shown = series(_spelled(*span) for span in spans[:10]) or t("common.none")
    return t("eval.no_line", place=place, lines=shown)


def _spans(file: FileDiff) -> list[tuple[int, int]]:
    """The first and last line of each hunk. A removed line has the number of the next."""
    hunks: list[list[int]] = []
    for line in file.lines():
        if line.mark.startswith("@"):
            hunks.append([])
        elif line.mark != "\\":
            hunks[-1].append(line.number)
    return [(numbers[0], numbers[-1]) for numbers in hunks if numbers]


def _spelled(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"
