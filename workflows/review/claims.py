"""What a model says that it found, and how that is checked against the diff."""

import re
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from nodbot.tools.changes import ranked
from nodbot.tools.diffs import FileDiff, Line
from nodbot.tools.rules import Finding, Severity

from .parts import Part

LONGEST_FIX = 400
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
_ABOUT_SECRETS = re.compile(r"secret|token|password|credential|\bkey\b|密[码钥]|令牌", re.I)


def _cut(length: int) -> BeforeValidator:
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
    path: Annotated[str, Field(max_length=400), _cut(400)]
    quote: Annotated[str, Field(max_length=200), _cut(200)] = ""
    line: Annotated[int | None, BeforeValidator(_number)] = None
    title: Annotated[str, Field(min_length=1, max_length=120), _cut(120)]
    detail: Annotated[str, Field(max_length=600), _cut(600)] = ""
    replacement: Annotated[str, Field(max_length=LONGEST_FIX), _cut(LONGEST_FIX)] = ""
    severity: Annotated[Severity, BeforeValidator(_severity)]


class Claims(BaseModel):
    # Asked for, not enforced: an eleventh finding is no reason to lose the other ten.
    findings: list[Claim] = Field(json_schema_extra={"maxItems": 10})


def checked(claim: Claim, part: Part, files: Mapping[str, FileDiff]) -> Finding | None:
    """The finding at its true place, or None if it is about a file that the model did not see."""
    if not (file := _file(claim.path, {path: files[path] for path in part.paths})):
        return None
    line = _line(claim, part.lines[file.path])
    return Finding(
        file.path,
        line.number if line and line.in_new_file else None,
        claim.severity,
        "model",
        " ".join(claim.title.split()),
        claim.detail.strip(),
        line.text.strip()[:200] if line else "",
        suggestion=_suggestion(claim, line) if line and line.in_new_file else None,
    )


def _suggestion(claim: Claim, line: Line) -> str | None:
    """The replacement, if it is sure to stand for this whole line and no other."""
    old, fix = line.text.rstrip(), claim.replacement.replace("\r\n", "\n").strip("\n").rstrip()
    quoted = {_squeezed(claim.quote), _squeezed(_NUMBERED.sub("", claim.quote))}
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


def _line(claim: Claim, lines: list[Line]) -> Line | None:
    """Models copy better than they count, so the quote outranks the number."""
    lines = [line for line in lines if line.mark in ("+", "-", " ")]
    named = next((x for x in lines if x.in_new_file and x.number == claim.line), None)
    quote = next((row for row in claim.quote.split("\n") if row.strip()), "")
    for spelling in dict.fromkeys([quote, _NUMBERED.sub("", quote)]):
        if not (wanted := _squeezed(spelling)):
            continue
        if named and wanted in _squeezed(named.text):
            return named
        if found := [line for line in lines if wanted in _squeezed(line.text)]:
            return min(
                found,
                key=lambda x: (
                    wanted != _squeezed(x.text),
                    "+ -".index(x.mark),
                    abs(x.number - (claim.line or 0)),
                ),
            )
    if named and quote and not _alike(_squeezed(quote), _squeezed(named.text)[:400]):
        return None
    return named


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Ranked, with what was said twice said once. A rule's word is kept over a model's."""
    places: dict[tuple[str, int | None], list[Finding]] = {}
    for finding in sorted(ranked(findings), key=lambda f: f.source != "rule"):
        here = places.setdefault((finding.path, finding.line), [])
        if finding.source == "rule" or not any(_repeats(finding, other) for other in here):
            here.append(finding)
    return ranked(finding for here in places.values() for finding in here)


def _repeats(finding: Finding, other: Finding) -> bool:
    if other.rule == "secret":
        return bool(_ABOUT_SECRETS.search(finding.title))
    one, two = (set(re.findall(r"\w+", f.title.casefold())) for f in (finding, other))
    return len(one & two) >= 0.75 * len(one | two)


def _alike(one: str, other: str) -> bool:
    return SequenceMatcher(None, one, other).ratio() > 0.6


def _squeezed(text: str) -> str:
    return "".join(text.split())
