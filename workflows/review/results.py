"""A review as programs see it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from nodbot.tools.reviews.ledger import Review
from nodbot.tools.reviews.posting import Posted
from nodbot.tools.reviews.tracking import Tracked
from nodbot.tools.rules import Finding

from . import verdicts
from .examining import Examined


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
    dropped: int
    note: str | None


def result(review: Examined, findings: Sequence[Tracked], target: str, head: str | None) -> Result:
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
        findings=[one.stated for one in findings],
        dropped=review.dropped,
        note=None,
    )


def updated(earlier: object, review: Review, posted: Posted | None = None) -> Result:
    """A result, or its JSON, with what has been dismissed and posted since."""
    found = earlier if isinstance(earlier, Result) else TypeAdapter(Result).validate_python(earlier)
    ids, note = (set(posted.ids), posted.url) if posted else (set(), None)
    findings = [replace(one, posted=one.posted or one.id in ids) for one in review.findings]
    findings.sort(key=lambda one: not one.open)
    return replace(found, findings=[one.stated for one in findings], note=note)
