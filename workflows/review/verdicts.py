"""What a review comes to, and what it did not cover."""

from collections.abc import Mapping, Sequence

from nodbot import Section, StepFailed
from nodbot.tools import Tone, labelled, sentences, t
from nodbot.tools.diffs import FileDiff
from nodbot.tools.findings import Finding
from nodbot.tools.reviews.notes import tally

from .examining import Examined
from .readers import Reader

LISTED = 200  # lines or names in one list; the result has them all


def still_open(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.state in ("new", "posted")]


def markable(findings: Sequence[Finding]) -> list[Finding]:
    return still_open(findings) + folded(findings)


def folded(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.state == "folded"]


def verdict(review: Examined, findings: Sequence[Finding]) -> Section:
    """`findings` are in any state."""
    still, doubts = still_open(findings), folded(findings)
    said = [_failure(review)] if review.model_failed else []
    if still:
        said.append(t("review.found", count=len(still), tally=tally(still)))
    elif len(findings) > len(doubts):
        said.append(t("review.none_open"))
    elif review.complete:
        said.append(t("review.only_folded") if doubts else t("review.clean"))
    elif review.answered or review.earlier:
        said.append(t("review.partly_sure") if doubts else t("review.partly_clean"))
    elif not review.model_failed:
        said.append(t("review.rules_clean"))
    said += _doubts(findings) + _coverage(review)
    if review.dropped:
        said.append(t("review.dropped", count=review.dropped))
    tone: Tone = (
        "good" if review.complete and not (still or doubts or review.dropped) else "warning"
    )
    if review.model_failed or any(finding.severity == "high" for finding in still):
        tone = "bad"
    return Section(t("review.verdict"), sentences(said), tone=tone)


def caveats(review: Examined, findings: Sequence[Finding]) -> list[str]:
    return _doubts(findings) + ([_failure(review)] if review.model_failed else _coverage(review))


def _failure(review: Examined) -> str:
    return t("review.over_budget") if review.over_budget else t("review.model_failed")


def _doubts(findings: Sequence[Finding]) -> list[str]:
    return [t("review.folded_count", count=count)] if (count := len(folded(findings))) else []


def _coverage(review: Examined) -> list[str]:
    files = review.change.files
    if review.model is None:
        return [t("review.no_model")]
    read = sum(map(review.reviewed, files))
    if (review.answered or review.earlier) and read < len(files):
        return [t("review.coverage", read=read, count=len(files))]
    return []


def gaps(review: Examined) -> list[str]:
    causes = [t("review.cause", cause=cause[:500]) for cause in _causes(review.failed)[:3]]
    return _unread(review) + causes + _not_by_the_model(review)


def public_gaps(review: Examined) -> list[str]:
    """For the forge. A cause may name the team's servers, folders and accounts, so it has none."""
    rules = [t("review.some_rules")] if review.change.problems else []
    return _unread(review) + rules + ([] if review.change.complete else [t("review.unlisted")])


def _unread(review: Examined) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for file in review.change.files:
        if not review.reviewed(file):
            by_reason.setdefault(_reason(review, file), []).append(file.path.replace("\n", "\\n"))
    return [
        labelled(reason, listed(paths, t("common.comma"))) for reason, paths in by_reason.items()
    ]


def troubles(review: Examined) -> list[str]:
    """Which of several models failed, where and why. A sole model's failures are among the gaps."""
    rows = []
    for name, reader in _named(review):
        if reader.failed and name:
            paths = listed([p.replace("\n", "\\n") for p in reader.failed], t("common.comma"), 5)
            where = t("review.failed_on", name=name, paths=paths)
            rows.append(labelled(where, _causes(reader.failed)[0][:300]))
    return list(dict.fromkeys(rows))


def errors(review: Examined) -> list[str]:
    causes = (
        labelled(name, cause) if name else cause
        for name, reader in _named(review)
        for cause in _causes(reader.failed)
    )
    return [*dict.fromkeys(causes), *_not_by_the_model(review)]


def _named(review: Examined) -> list[tuple[str | None, Reader]]:
    several = len(review.readers) > 1
    named = [(reader.name if several else None, reader) for reader in review.readers]
    return [*named, (t("review.second_pass"), review.judge)] if review.judge else named


def _causes(failed: Mapping[str, StepFailed]) -> list[str]:
    return list(dict.fromkeys(map(str, failed.values())))


def _not_by_the_model(review: Examined) -> list[str]:
    return review.change.problems + ([] if review.change.complete else [t("review.unlisted")])


def _reason(review: Examined, file: FileDiff) -> str:
    if file.skip:
        return {
            "binary": t("review.skip_binary"),
            "lock": t("review.skip_lock"),
            "generated": t("review.skip_generated"),
            "ignored": t("review.skip_ignored"),
            "missing": t("review.skip_missing"),
        }[file.skip]
    if why := review.failed.get(file.path):
        return t("review.skip_budget") if why.type == "OverBudget" else t("review.skip_failed")
    return t("review.skip_no_model")


def listed(items: list[str], between: str, most: int = LISTED) -> str:
    """The first items, and a count of the rest."""
    more = [t("review.and_more", count=len(items) - most)] if len(items) > most else []
    return between.join(items[:most] + more)
