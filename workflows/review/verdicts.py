"""What a review comes to, and what it did not cover."""

from collections.abc import Sequence

from nodbot import Section
from nodbot.tools import Tone, labelled, sentences, t
from nodbot.tools.diffs import FileDiff
from nodbot.tools.reviews.notes import tally
from nodbot.tools.rules import Finding

from .examining import Examined

LISTED = 200  # lines or names in one list; the result has them all


def verdict(review: Examined, findings: Sequence[Finding], *, follows: bool = False) -> Section:
    """`findings` are the open ones. It `follows` others that were fixed or dismissed."""
    said = [t("review.model_failed")] if review.model_failed else []
    if findings:
        said.append(t("review.found", count=len(findings), tally=tally(findings)))
    elif follows:
        said.append(t("review.none_open"))
    elif review.complete:
        said.append(t("review.clean"))
    elif review.answered or review.earlier:
        said.append(t("review.partly_clean"))
    elif not review.model_failed:
        said.append(t("review.rules_clean"))
    said += _coverage(review)
    if review.dropped:
        said.append(t("review.dropped", count=review.dropped))
    tone: Tone = "good" if review.complete and not (findings or review.dropped) else "warning"
    if review.model_failed or any(finding.severity == "high" for finding in findings):
        tone = "bad"
    return Section(t("review.verdict"), sentences(said), tone=tone)


def caveats(review: Examined) -> list[str]:
    return [t("review.model_failed")] if review.model_failed else _coverage(review)


def _coverage(review: Examined) -> list[str]:
    files = review.change.files
    if review.model is None:
        return [t("review.no_model")]
    read = sum(map(review.reviewed, files))
    if (review.answered or review.earlier) and read < len(files):
        return [t("review.coverage", read=read, count=len(files))]
    return []


def gaps(review: Examined) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for file in review.change.files:
        if not review.reviewed(file):
            by_reason.setdefault(_reason(review, file), []).append(file.path.replace("\n", "\\n"))
    found = [
        labelled(reason, listed(paths, t("common.comma"))) for reason, paths in by_reason.items()
    ]
    found += [t("review.cause", cause=cause[:500]) for cause in _causes(review)[:3]]
    return found + _not_by_the_model(review)


def errors(review: Examined) -> list[str]:
    return _causes(review) + _not_by_the_model(review)


def _causes(review: Examined) -> list[str]:
    return list(dict.fromkeys(map(str, review.failed.values())))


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
    if review.model:
        return t("review.skip_failed")
    return t("review.skip_no_model")


def listed(items: list[str], between: str, most: int = LISTED) -> str:
    """The first items, and a count of the rest."""
    more = [t("review.and_more", count=len(items) - most)] if len(items) > most else []
    return between.join(items[:most] + more)
