"""A review as people see it, and as programs do."""

from collections import Counter
from dataclasses import dataclass

from nodbot import Card, Section
from nodbot.tools import Tone, aside, labelled, sentences, series, t
from nodbot.tools.diffs import FileDiff
from nodbot.tools.rules import SEVERITIES, Finding, Severity

from .examining import Examined

IN_FULL = 15  # findings; the rest get a line each
LISTED = 200  # lines or names in one list; the result has them all
_TONES: dict[Severity, Tone] = {"high": "bad", "medium": "warning", "low": "plain"}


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
    """It is `complete` if a model read everything. `note` is the note's address."""

    target: str
    head: str | None
    model: str | None
    complete: bool
    errors: list[str]
    files: list[FileResult]
    findings: list[Finding]
    dropped: int
    note: str | None


def result(
    review: Examined, target: str, head: str | None = None, note: str | None = None
) -> Result:
    files = [
        FileResult(f.path, f.old_path, f.status, f.added, f.removed, f.binary, review.reviewed(f))
        for f in review.change.files
    ]
    return Result(
        target=target,
        head=head,
        model=review.model,
        complete=review.complete,
        errors=_causes(review) + _unlisted(review),
        files=files,
        findings=review.findings,
        dropped=review.dropped,
        note=note,
    )


def card(review: Examined, target: str, head: str | None = None, url: str = "") -> Card:
    change = review.change
    fields = {
        t("review.field_commit"): (head or "")[:8],
        t("review.field_change"): t(
            "review.size",
            count=len(change.files),
            added=sum(file.added for file in change.files),
            removed=sum(file.removed for file in change.files),
        ),
        t("review.field_staged"): listed(change.only_staged, t("common.comma")),
        t("review.field_model"): review.model,
    }
    return Card(
        title=t("review.title", target=target),
        text=change.title,
        fields={name: value for name, value in fields.items() if value},
        sections=sections(review),
        url=url,
        tone=_verdict(review).tone,
    )


def sections(review: Examined) -> list[Section]:
    """What was not reviewed, then the verdict, then the findings."""
    found = []
    if gaps := _gaps(review):
        found.append(Section(t("review.not_reviewed"), "\n".join(gaps), tone="warning"))
    found.append(_verdict(review))
    for finding in review.findings[:IN_FULL]:
        where = t("review.where", place=finding.place, source=_source(finding))
        text = f"{where}\n{finding.detail}".strip()
        found.append(Section(_headline(finding), text, finding.quote, _TONES[finding.severity]))
    if rest := [aside(_headline(f), f.place) for f in review.findings[IN_FULL:]]:
        found.append(Section(t("review.more_findings"), listed(rest, "\n")))
    return found


def _gaps(review: Examined) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for file in review.change.files:
        if not review.reviewed(file):
            by_reason.setdefault(_reason(review, file), []).append(file.path.replace("\n", "\\n"))
    gaps = [
        labelled(reason, listed(paths, t("common.comma"))) for reason, paths in by_reason.items()
    ]
    gaps += [t("review.cause", cause=cause[:500]) for cause in _causes(review)[:3]]
    return gaps + _unlisted(review)


def _causes(review: Examined) -> list[str]:
    return list(dict.fromkeys(review.failed.values()))


def _unlisted(review: Examined) -> list[str]:
    return [] if review.change.complete else [t("review.unlisted")]


def _reason(review: Examined, file: FileDiff) -> str:
    if file.skip:
        return {
            "binary": t("review.skip_binary"),
            "lock": t("review.skip_lock"),
            "generated": t("review.skip_generated"),
            "ignored": t("review.skip_ignored"),
            "missing": t("review.skip_missing"),
        }[file.skip]
    if review.model:
        return t("review.skip_failed")
    return t("review.skip_no_model")


def _verdict(review: Examined) -> Section:
    files, counts = review.change.files, Counter(f.severity for f in review.findings)
    said = [t("review.model_failed")] if review.model_failed else []
    if counts:
        tally = series(
            t("review.tally", count=counts[s], severity=_severity(s).lower())
            for s in SEVERITIES
            if counts[s]
        )
        said.append(t("review.found", count=counts.total(), tally=tally))
    elif review.complete:
        said.append(t("review.clean"))
    elif review.answered:
        said.append(t("review.partly_clean"))
    elif not review.model_failed:
        said.append(t("review.rules_clean"))
    if review.model is None:
        said.append(t("review.no_model"))
    elif review.answered and not review.complete:
        read = sum(map(review.reviewed, files))
        said.append(t("review.coverage", read=read, count=len(files)))
    if review.dropped:
        said.append(t("review.dropped", count=review.dropped))
    tone: Tone = "good" if review.complete and not (counts or review.dropped) else "warning"
    if counts["high"] or review.model_failed:
        tone = "bad"
    return Section(t("review.verdict"), sentences(said), tone=tone)


def _headline(finding: Finding) -> str:
    return labelled(_severity(finding.severity), finding.title)


def _severity(severity: Severity) -> str:
    return {"high": t("review.high"), "medium": t("review.medium"), "low": t("review.low")}[
        severity
    ]


def _source(finding: Finding) -> str:
    return t("review.by_rule", rule=finding.rule) if finding.rule else t("review.by_model")


def listed(items: list[str], between: str, most: int = LISTED) -> str:
    """The first items, and a count of the rest."""
    more = [t("review.and_more", count=len(items) - most)] if len(items) > most else []
    return between.join(items[:most] + more)
