"""What a model says that it found, how that is checked, and how far it can be trusted."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field

from nodbot.tools.diffs import FileDiff, Line
from nodbot.tools.findings import Evidence, Finding, Severity

from .parts import Part

LONGEST_FIX = 400
SHORTEST_QUOTE = 4  # characters; a smaller piece of a line is found anywhere
JOINED = 6  # lines that a model may quote as one

# A finding's confidence, in hundredths. docs/scoring.md has the formula.
QUOTE = {"exact": 70, "moved": 65, "unquoted": 40, "not_found": 10}
CHANGED_LINE = 10
AGREEMENT = 15  # if all the other readers reported it too
SECOND_PASS = {"upheld": 10, "refuted": -50}
SUREST = 99  # only a rule is certain

_SEVERITIES = {
    "critical": "high",
    "blocker": "high",
    "error": "high",
    "major": "medium",
    "warning": "medium",
    "minor": "low",
    "nit": "low",
    "info": "low",
}
_NUMBERED = re.compile(r"^\s*(?:\d+:)?[-+]?")
_NO_CODE = re.compile(r"\[masked\]|\[secret |```|<!-- nodbot|\ufffd|^\d+:[+ ]|^\+", re.M)


def cut(length: int) -> BeforeValidator:
    """The schema's limit makes a small model end. One that runs over need not be asked again."""
    return BeforeValidator(lambda text: text[:length] if isinstance(text, str) else text or "")


def _severity(word: Any) -> Any:
    word = str(word).strip().lower()
    return _SEVERITIES.get(word, word)


def _number(line: Any) -> Any:
    """Models also write "12-14" and "L12". The number is only a hint, and is checked later."""
    digits = re.search(r"-?[0-9]{1,10}", str(line))
    return digits and int(digits[0])


# The order is that in which a model should think: the evidence first, the judgement last.
class Claim(BaseModel):
    path: Annotated[str, Field(max_length=400), cut(400)]
    quote: Annotated[str, Field(max_length=200), cut(200)] = ""
    line: Annotated[int | None, BeforeValidator(_number)] = None
    title: Annotated[str, Field(min_length=1, max_length=120), cut(120)]
    detail: Annotated[str, Field(max_length=600), cut(600)] = ""
    replacement: Annotated[str, Field(max_length=LONGEST_FIX), cut(LONGEST_FIX)] = ""
    severity: Annotated[Severity, BeforeValidator(_severity)]


class Claims(BaseModel):
    # Asked for, not enforced: an eleventh finding is no reason to lose the other ten.
    findings: list[Claim] = Field(json_schema_extra={"maxItems": 10})


class Sighting(NamedTuple):
    """One model's finding, and the line of the diff that it is about."""

    finding: Finding
    line: Line | None


def checked(claim: Claim, part: Part, files: Mapping[str, FileDiff]) -> Sighting | None:
    """The finding at its true place, or None if it is about a file that the model did not see."""
    if not (file := _file(claim.path, {path: files[path] for path in part.paths})):
        return None
    line, evidence = _line(claim, part.lines(file.path))
    finding = Finding(
        file.path,
        line.number if line and line.in_new_file else None,
        claim.severity,
        "model",
        " ".join(claim.title.split()),
        claim.detail.strip(),
        line.text.strip()[:200] if line else "",
        suggestion=_suggestion(claim, line) if line and line.in_new_file else None,
        evidence=evidence,
    )
    return Sighting(finding, line)


def confidence(seen: Sighting) -> float:
    finding, line = seen
    points = QUOTE[finding.evidence or "unquoted"] + SECOND_PASS.get(finding.second_pass or "", 0)
    if line and line.mark in ("+", "-"):
        points += CHANGED_LINE
    if finding.readers > 1:
        points += AGREEMENT * (finding.votes - 1) // (finding.readers - 1)
    return min(max(points, 0), SUREST) / 100


def _suggestion(claim: Claim, line: Line) -> str | None:
    """The replacement, if it is sure to stand for this whole line and no other."""
    old, fix = line.text.rstrip(), claim.replacement.replace("\r\n", "\n").strip("\n").rstrip()
    quoted = set(_spellings(claim.quote))
    if not fix or len(claim.replacement) >= LONGEST_FIX or _squeezed(old) not in quoted:
        return None
    # Applied, a mask would be written over the secret that it stands for.
    if _NO_CODE.search(fix) or _NO_CODE.search(old) or not re.sub(r"[\n\t]", "", fix).isprintable():
        return None
    indent = old[: len(old) - len(old.lstrip())]
    if "\n" not in fix and fix == fix.lstrip():
        fix = indent + fix  # models drop it from a single line
    fits = fix.startswith(indent) and not fix[len(indent)].isspace()
    return fix if fits and _squeezed(fix) != _squeezed(old) else None


def _file(name: str, files: Mapping[str, FileDiff]) -> FileDiff | None:
    if name in files:
        return files[name]
    name = re.sub(r"^=== | \(.*\)$", "", name.strip(" `")).replace("\\", "/")
    bare = re.sub(r"^[ab.]?/", "", name)
    found = [file for file in files.values() if {name, bare} & {file.path, file.old_path}] or [
        file for file in files.values() if file.path.endswith(f"/{bare}")
    ]
    return found[0] if len(found) == 1 else None


def _line(claim: Claim, lines: list[Line]) -> tuple[Line | None, Evidence]:
    """Models copy better than they count, so the quote outranks the number."""
    lines = [line for line in lines if line.mark in ("+", "-", " ")]
    named = next((x for x in lines if x.in_new_file and x.number == claim.line), None)
    quote = next((row for row in claim.quote.split("\n") if row.strip(" `\t\r")), "")
    for wanted in _spellings(quote):
        if found := list(_holding(wanted, lines)):
            line = min(
                found,
                key=lambda x: (
                    x is not named,
                    wanted != _squeezed(x.text),
                    "+ -".index(x.mark),
                    abs(x.number - (claim.line or 0)),
                ),
            )
            exact = line is named or (line.mark == "-" and claim.line is None)
            return line, "exact" if exact else "moved"
    quote, there = _squeezed(quote), _squeezed(named.text if named else "")
    if quote in there:  # none, or too short to show anything
        return named, "unquoted"
    alike = SequenceMatcher(None, quote, there[:400]).ratio() > 0.6
    return named if alike else None, "not_found"


def _spellings(quote: str) -> list[str]:
    """As it is, and without what models put around it: a number, a sign, backticks, dots."""
    bare = re.sub(r"(?:\.\.\.|…)$", "", quote.strip().strip("`"))
    spellings = (quote, _NUMBERED.sub("", quote), bare, _NUMBERED.sub("", bare))
    return [text for text in dict.fromkeys(map(_squeezed, spellings)) if text]


def _holding(wanted: str, lines: list[Line]) -> Iterator[Line]:
    """The lines that have it, and those where it begins as a statement of several."""
    texts = [_squeezed(line.text) for line in lines]
    for at, (line, text) in enumerate(zip(lines, texts, strict=True)):
        if wanted == text or (len(wanted) >= SHORTEST_QUOTE and wanted in text):
            yield line
        elif text and wanted.startswith(text):
            after = range(at, min(at + JOINED, len(lines)))
            side = (texts[n] for n in after if lines[n].in_new_file == line.in_new_file)
            if "".join(side).startswith(wanted):
                yield line


def _squeezed(text: str) -> str:
    return "".join(text.split())
