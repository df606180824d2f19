"""A review as programs see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from nodbot.tools.findings import Finding
from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.posting import Posted

from . import verdicts
from .examining import Examined
from .risk import Risk, assess


@dataclass(frozen=True)
class FileResult:
    path: str
    old_path: str | None
    status: str
    added: int
    removed: int
    binary: bool
    reviewed: bool


@dataclass(frozen=True)
class Result:
    """It is `complete` if a model read everything. `note` is the summary's address."""

    target: str
    title: str
    url: str | None
    head: str | None
    model: str | None
    complete: bool
    errors: list[str]
    files: list[FileResult]
    findings: list[Finding]
    folded: list[Finding]
    risk: Risk
    dropped: int
    note: str | None


def result(review: Examined, findings: Sequence[Finding], target: str, head: str | None) -> Result:
    files = [
        FileResult(f.path, f.old_path, f.status, f.added, f.removed, f.binary, review.reviewed(f))
        for f in review.change.files
    ]
    return Result(
        target=target,
        title=review.change.title,
        url=None,
        head=head,
        model=review.model,
        complete=review.complete,
        errors=verdicts.errors(review),
        files=files,
        findings=[one for one in findings if one.state != "folded"],
        folded=verdicts.folded(findings),
        risk=assess(review, verdicts.still_open(findings)),
        dropped=review.dropped,
        note=None,
    )


def updated(earlier: object, review: Review, posted: Posted | None = None) -> Result:
    """A result, or its JSON, with what has been dismissed and posted since."""
    found = earlier if isinstance(earlier, Result) else TypeAdapter(Result).validate_python(earlier)
    ids, note = (set(posted.ids), posted.url) if posted else (set(), None)
    findings = [replace(one, posted=one.posted or one.id in ids) for one in review.findings]
    findings.sort(key=lambda one: not one.open)
    stated = [one.stated for one in findings]
    shown = [one for one in stated if one.state != "folded"]
    return replace(found, findings=shown, folded=verdicts.folded(stated), note=note)
