"""Commit messages: the format that code enforces, and the drafts that need no model."""

import posixpath
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, create_model

from nodbot.tools import sentences, series, t
from nodbot.tools.commits.trailers import is_approval, one_line, without_approvals
from nodbot.tools.diffs import FileDiff

from ..review.verdicts import listed

WIDTH = 72
MOST_LINES = 30

_USUAL_TYPES = "build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test"
_CREDIT = re.compile(r"\W*(?:\w+-)+(?:by|id|on|to)\s*:", re.I)
_LIKE_TRAILER = re.compile(r"[\w-]+\s*:")


@dataclass(frozen=True)
class Message:
    """`note` tells the approver where the text came from."""

    text: str
    source: Literal["model", "code", "person", "hook"]
    note: str = ""
    before_hook: "Message | None" = None


class Draft(BaseModel):
    type: str
    subject: str = Field(pattern=r"\S")
    body: str = ""


def draft_schema(types: Sequence[str]) -> type[Draft]:
    """It offers the model only these types, but takes any: `from_draft` has the last word."""
    offered: dict[str, Any] = {"enum": list(types)}
    return create_model("Draft", __base__=Draft, type=(str, Field(json_schema_extra=offered)))


def from_draft(draft: Draft, types: Sequence[str]) -> str:
    """`type: one short line`, a blank line and a body. Empty if no subject is left."""
    word = re.search(r"[a-z]+", draft.type.lower().replace("feature", "feat"))
    kind = word[0] if word and word[0] in types else _neutral_first(types)[0]
    first, *rest = draft.subject.strip().splitlines() or [""]
    prefix = rf"^(?:(?:{'|'.join([_USUAL_TYPES, *types])})(?:\([^)]*\))?!?\s*[:：]\s*)+"
    subject = re.sub(prefix, "", one_line(first).strip("\"'` "), flags=re.I).rstrip(".。 ")
    if not subject:
        return ""
    heading = _heading(kind, subject)
    whole = [] if heading.endswith(subject) else [subject, ""]
    return f"{heading}\n\n{_body([*whole, *rest, *draft.body.splitlines()])}".strip()


def _heading(kind: str, subject: str) -> str:
    line = f"{kind}: {subject}"
    if len(line) <= WIDTH:
        return line
    words = line[:WIDTH].rpartition(" ")[0]
    return (words if len(words) > WIDTH // 2 else line[: WIDTH - 1]) + "…"


def _body(lines: Sequence[str]) -> str:
    """Wrapped, and with no line that git or a forge could read as a trailer."""
    rows: list[str] = []
    for line in map(one_line, lines):
        if not (_CREDIT.match(line) or is_approval(line) or line.startswith("```")):
            indent = "  " if line.startswith(("- ", "* ")) else ""
            wrapped = textwrap.wrap(
                line,
                WIDTH,
                subsequent_indent=indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
            rows += wrapped or [""]
    # Wrapping can bring any word to the start of a line.
    safe = (f"- {row.strip()}" if _LIKE_TRAILER.match(row.strip()) else row for row in rows)
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(safe)).strip()
    return "\n".join(text.split("\n")[:MOST_LINES])


def _neutral_first(types: Sequence[str]) -> list[str]:
    return sorted(types, key=lambda kind: kind != "chore")


def plain(files: Sequence[FileDiff], types: Sequence[str], earlier: Sequence[str]) -> str:
    """Code cannot know what a change is for, so each new draft offers the next type."""
    body = listing(files, MOST_LINES)
    drafts = [
        f"{_heading(kind, subject)}\n\n{body}"
        for subject in _subjects(files)
        for kind in _neutral_first(types)
    ]
    return min(drafts, key=earlier.count)


def _subjects(files: Sequence[FileDiff]) -> list[str]:
    counted = t("commit.some_files", count=len(files))
    if folder := posixpath.commonpath([posixpath.dirname(file.path) for file in files]):
        counted = t("commit.in_folder", files=counted, folder=one_line(folder))
    named = one_line(series(dict.fromkeys(posixpath.basename(file.path) for file in files)))
    statuses = {file.status for file in files}

    def subject(what: str) -> str:
        if statuses == {"A"}:
            return t("commit.subject_add", what=what)
        if statuses == {"D"}:
            return t("commit.subject_remove", what=what)
        if statuses == {"R"}:
            return t("commit.subject_move", what=what)
        return t("commit.subject_update", what=what)

    return [subject(what) for what in ([named, counted] if len(named) < 50 else [counted, named])]


def listing(files: Sequence[FileDiff], most: int) -> str:
    return listed([_entry(file) for file in files], "\n", most)


def _entry(file: FileDiff) -> str:
    name = f"{file.old_path} -> {file.path}" if file.old_path else file.path
    size = t("commit.binary") if file.binary else f"+{file.added} -{file.removed}"
    return f"{file.status} {one_line(name)} ({size})"


def _not_empty(text: str) -> str:
    if not without_approvals(text):
        raise ValueError(t("commit.empty_message"))
    return text


Typed = Annotated[str, AfterValidator(_not_empty)]


def from_person(typed: str, name: str) -> Message:
    note = t("commit.by_person", name=one_line(name))
    if any(map(is_approval, typed.split("\n"))):
        note = sentences([note, t("commit.approval_dropped")])
    return Message(without_approvals(typed), "person", note)
