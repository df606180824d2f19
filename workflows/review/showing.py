"""A review as people see it, and as programs do."""

from collections import Counter
from dataclasses import dataclass

from nodbot import Card, Section
from nodbot.tools import Tone, t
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
    """`complete` is false if the forge left files out of its list. `note` is the note's address."""

    target: str
    head: str | None
    model: str | None
    files: list[FileResult]
    complete: bool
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
        target,
        head,
        review.model,
        files,
        review.change.complete,
        review.findings,
        review.dropped,
        note,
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
        where = t("review.where", place=_place(finding), source=_source(finding))
        text = f"{where}\n{finding.detail}".strip()
        found.append(Section(_headline(finding), text, finding.quote, _TONES[finding.severity]))
    if rest := [f"{_headline(f)} ({_place(f)})" for f in review.findings[IN_FULL:]]:
        found.append(Section(t("review.more_findings"), _listed(rest, "\n")))
    return found


def _gaps(review: Examined) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for file in review.change.files:
        if not review.reviewed(file):
            by_reason.setdefault(_reason(review, file), []).append(file.path.replace("\n", "\\n"))
    gaps = [f"{reason}: {_listed(paths, ', ')}" for reason, paths in by_reason.items()]
    causes = list(dict.fromkeys(review.failed.values()))
    gaps += [t("review.cause", cause=cause[:500]) for cause in causes[:3]]
    if not review.change.complete:
        gaps.append(t("review.unlisted"))
    return gaps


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
    read = sum(map(review.reviewed, files))
    whole = read == len(files) and review.change.complete
    if counts:
        tally = ", ".join(f"{counts[s]} {_severity(s).lower()}" for s in SEVERITIES if counts[s])
        said = [t("review.found", count=counts.total(), tally=tally)]
    elif whole:
        said = [t("review.clean")]
    elif read:
        said = [t("review.partly_clean")]
    else:
        said = [t("review.rules_clean")]
    if review.model is None:
        said.append(t("review.no_model"))
    elif not whole:
        said.append(t("review.coverage", read=read, count=len(files)))
    if review.dropped:
        said.append(t("review.dropped", count=review.dropped))
    tone: Tone = "bad" if counts["high"] else "good" if whole and not counts else "warning"
    return Section(t("review.verdict"), " ".join(said), tone=tone)


def _headline(finding: Finding) -> str:
    return f"{_severity(finding.severity)}: {finding.title}"


def _severity(severity: Severity) -> str:
    return {"high": t("review.high"), "medium": t("review.medium"), "low": t("review.low")}[
        severity
    ]


def _place(finding: Finding) -> str:
    path = finding.path.replace("\n", "\\n")
    return f"{path}:{finding.line}" if finding.line else path


def _source(finding: Finding) -> str:
    return t("review.by_rule", rule=finding.rule) if finding.rule else t("review.by_model")


def _listed(items: list[str], between: str) -> str:
    more = [t("review.and_more", count=len(items) - LISTED)] * (len(items) > LISTED)
    return between.join(items[:LISTED] + more)
