"""How much care a change needs, from what code can see. docs/scoring.md has the formula."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from nodbot.tools import series, t
from nodbot.tools.diffs import FileDiff
from nodbot.tools.findings import Finding

from .examining import Examined

Level = Literal["low", "medium", "high"]
FINDING, MOST_FOR_FINDINGS = {"high": 50, "medium": 15, "low": 3}, 70
LINES_A_POINT, MOST_FOR_SIZE = 40, 20
AREA, MOST_FOR_AREAS = 10, 20
UNTESTED, FEW_LINES = 10, 10
UNREAD = 15
MEDIUM, HIGH = 25, 50

# These match a path in lower case, with _ between the words of aName.
_AREAS = {
    "auth": r"(?<![a-z])(?:o?auth[nz]?|authenticat\w+|authori[sz]\w+|login|passwords?|permissions?"
    r"|security|crypto|jwt|sso|rbac|acl)(?![a-z])",
    "migrations": r"(?:^|/)(?:migrations?|migrate|alembic)/|\.sql$|(?:^|/)schema\.(?:rb|prisma)$",
    "pipeline": r"(?:^|/)(?:\.github/(?:workflows|actions)/|\.(?:circle)?ci/|\.gitlab-ci\.yml$"
    r"|jenkinsfile|azure-pipelines\.yml$|dockerfile|(?:docker-)?compose\.ya?ml$)|\.tf$",
    "dependencies": r"(?:^|/)(?:package\.json|requirements[\w.-]*\.txt|pyproject\.toml|setup\.py"
    r"|pipfile|go\.mod|cargo\.toml|pom\.xml|build\.gradle(?:\.kts)?|gemfile|composer\.json)$",
}
_TEST = r"(?<![a-z])(?:tests?|specs?|conftest|e2e)(?![a-z])"
_PROSE = r"\.(?:md|rst|adoc)$"
_CODE = r"\.(?:py|[cm]?[jt]sx?|vue|go|rs|java|kt|scala|rb|php|cs|swift|dart|c|cc|cpp|h|hpp|exs?)$"


@dataclass(frozen=True)
class Reason:
    kind: Literal["findings", "size", "sensitive", "untested", "unread"]
    points: int
    text: str


@dataclass(frozen=True)
class Risk:
    """`score` is from 0 to 100. The weightiest reason is first."""

    score: int
    level: Level
    reasons: list[Reason]


def assess(review: Examined, findings: Sequence[Finding]) -> Risk:
    """`findings` are the open ones, whichever review found them."""
    reasons = sorted(_reasons(review, findings), key=lambda reason: -reason.points)
    score = min(sum(reason.points for reason in reasons), 100)
    level: Level = "high" if score >= HIGH else "medium" if score >= MEDIUM else "low"
    return Risk(score, level, [reason for reason in reasons if reason.points])


def in_words(risk: Risk) -> str:
    levels = {"low": t("risk.low"), "medium": t("risk.medium"), "high": t("risk.high")}
    about = {"score": risk.score, "level": levels[risk.level]}
    if reasons := [reason.text for reason in risk.reasons[:3]]:
        return t("risk.because", reasons=t("risk.between").join(reasons), **about)
    return t("risk.score", **about)


def _reasons(review: Examined, findings: Sequence[Finding]) -> Iterator[Reason]:
    weight = sum(FINDING[f.severity] * round(f.confidence * 100) for f in findings) // 100
    yield Reason(
        "findings", min(weight, MOST_FOR_FINDINGS), t("risk.findings", count=len(findings))
    )

    written = [f for f in review.change.files if f.skip not in ("lock", "generated", "ignored")]
    lines = _lines(written)
    size = min(lines // LINES_A_POINT, MOST_FOR_SIZE)
    yield Reason("size", size, t("risk.size", lines=f"{lines:,}"))

    areas = _areas(review.change.files)
    points = min(AREA * len(areas), MOST_FOR_AREAS)
    yield Reason("sensitive", points, t("risk.sensitive", areas=series(areas)))

    kept = [file for file in written if file.status != "D"]
    tested = any(_is(_TEST, file.path) for file in kept)
    if not tested and _lines([file for file in kept if _is(_CODE, file.path)]) >= FEW_LINES:
        yield Reason("untested", UNTESTED, t("risk.untested"))

    if not review.change.complete:
        yield Reason("unread", UNREAD, t("risk.unlisted"))
    elif unread := sum(not review.reviewed(file) for file in written):
        yield Reason("unread", UNREAD * unread // len(written), t("risk.unread", count=unread))


def _areas(files: Sequence[FileDiff]) -> list[str]:
    names = {
        "auth": t("risk.auth"),
        "migrations": t("risk.migrations"),
        "pipeline": t("risk.pipeline"),
        "dependencies": t("risk.dependencies"),
    }
    made = [file for file in files if file.skip != "generated"]
    paths = [path for file in made for path in (file.path, file.old_path) if path]
    touched = {
        area
        for path in paths
        for area, pattern in _AREAS.items()
        if _is(pattern, path) and not (area == "auth" and _is(f"{_TEST}|{_PROSE}", path))
    }
    touched |= {"dependencies" for file in files if file.skip == "lock"}
    return [name for area, name in names.items() if area in touched]


def _lines(files: Sequence[FileDiff]) -> int:
    return sum(file.added + file.removed for file in files)


def _is(pattern: str, path: str) -> bool:
    return bool(re.search(pattern, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path).lower()))
