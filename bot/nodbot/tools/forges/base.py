"""What nodbot needs from a forge. Each method raises `ServiceError`, with the fix.

A write is sent once: `Rejected` means that it surely changed nothing, and after any other error
only a look at the forge can tell. A read is retried for a few seconds, and may be `Rejected` too.
Nothing that a forge gives is masked yet. Times have a zone. A `project` is a path, or the id in a
`MergeRequest`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, Protocol

from nodbot.errors import NodbotError, NotDone, Refused, ServiceError
from nodbot.i18n import t
from nodbot.tools.diffs import FileDiff

State = Literal["open", "merged", "closed"]


@dataclass(frozen=True)
class MergeRequest:
    """`project` is the forge's own id for it, which survives a move. `head` is a commit.

    The diff runs from the commit `base` to `head`. The branch `target` was then at `start`.
    """

    forge: str
    project: str
    number: int
    head: str
    url: str
    base: str = ""
    start: str = ""
    target: str = ""

    def moved(self, sign: str, head: str, target: str) -> "Moved | None":
        """The refusal to act, given where it is now."""
        name = f"{sign}{self.number}"
        if head != self.head:
            return Moved(t("forge.pushed", name=name, old=self.head[:8], new=head[:8]))
        if self.target and target != self.target:
            return Moved(t("forge.retargeted", name=name, old=self.target, new=target))
        return None


class Proposal(NamedTuple):
    """A merge request with its files. `author` is a user name."""

    mr: MergeRequest
    title: str
    description: str
    files: list[FileDiff]
    complete: bool
    author: str
    state: State


@dataclass(frozen=True)
class Listed:
    """A merge request as a list shows it. `head` is empty if the forge knows of no commit."""

    number: int
    head: str
    title: str
    author: str
    url: str
    draft: bool
    labels: tuple[str, ...]
    source: str
    target: str
    created: datetime
    updated: datetime
    merged: datetime | None = None


@dataclass(frozen=True)
class Failure:
    """A pipeline that failed at the time `at`. On the default branch it has no `number`."""

    branch: str
    number: int | None
    url: str
    at: datetime


@dataclass(frozen=True)
class Anchor:
    """A line of a diff. An added one has only `new`, a removed one only `old`, any other both.

    The two paths are the same unless the file was renamed.
    """

    path: str
    old_path: str
    old: int | None
    new: int | None


class Note(NamedTuple):
    """A comment on the merge request as a whole."""

    id: str
    body: str
    url: str


@dataclass(frozen=True)
class Comment:
    """A comment on a line, which opened the thread `thread`.

    `resolved` is by anyone, and `dismissed` by someone other than the token's user.
    """

    id: str
    body: str
    url: str
    thread: str = ""
    resolved: bool = False
    dismissed: bool = False


@dataclass(frozen=True)
class Event:
    """A webhook's word that a head may need a review. `project` is a path, or else the `id`.

    `head` is empty if it names no commit. `delivery` is the same when the forge sends it again.
    """

    project: str
    number: int
    head: str
    delivery: str
    id: str = field(default="", compare=False)


class Rejected(ServiceError, NotDone):
    """The request was refused, or never left. Nothing has changed."""


class Busy(Rejected):
    """Nothing has changed, and the same request may work later: in `wait` seconds, if known."""


class Moved(Rejected):
    """The merge request is no longer at the head that was named, or has another target."""

    futile = True


class Unanchored(Rejected):
    """The forge will not put a comment on that line."""


class Unverified(Refused):
    """A webhook delivery does not prove that its sender knows the secret."""


class Malformed(Refused):
    """A verified webhook delivery is not what the forge sends."""


@contextmanager
def checking() -> Iterator[None]:
    """Around the reads of an effect's check: one that could not look must not say "not done"."""
    try:
        yield
    except Rejected as error:
        raise NodbotError(str(error)) from None


class Forge(Protocol):
    sign: str  # before a number, it names a merge request: "!" or "#"
    longest: int  # characters in the body of a note or comment; a longer one is `Rejected`

    def close(self) -> None: ...

    def check(self) -> str:
        """A few words on the server and the token, for `doctor`."""

    def check_project(self, project: str) -> str:
        """A few words on a project, for `doctor`."""

    def locate(self, url: str) -> tuple[str, int] | None:
        """The project and number, if this is a merge request's address here. It asks nobody."""

    def event(self, headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
        """Reads a webhook delivery, or raises `Unverified` or `Malformed`. It asks nobody.

        It gives None unless a merge request was opened, reopened, pushed to or marked as ready.
        Drafts are not left out. The headers' names may be in any case.
        """

    def open_requests(self, project: str) -> list[Listed]:
        """All that are open, each once, lowest number first. It asks only for the list's pages."""

    def merged(self, project: str, start: datetime, end: datetime) -> list[Listed]:
        """Those merged from `start` until just before `end`, in the order of their merging."""

    def failing(self, project: str, requests: Sequence[Listed]) -> list[Failure]:
        """Where the latest pipeline has failed: the default branch, then the heads of `requests`.

        `requests` is what `open_requests` gave.
        """

    def fetch(self, project: str, number: int) -> Proposal:
        """The files are those of the head that it names, whatever was pushed meanwhile."""

    def file(self, project: str, path: str, ref: str) -> bytes | None:
        """A file at a branch or commit, which may be the head of a merge request from a fork.

        None means that there is no such file. A missing project or `ref` is an error, and so is
        a file of more than `diffs.LARGEST` bytes (`api.TooLarge`).
        """

    def head(self, mr: MergeRequest) -> str:
        """The commit that it is at now."""

    def own_notes(self, mr: MergeRequest) -> list[Note]:
        """The notes that the token's user wrote, oldest first, without its line comments."""

    def write_note(self, mr: MergeRequest, body: str, replacing: Note | None) -> Note:
        """No line of `body`, here or in a comment, is run as a command."""

    def own_comments(self, mr: MergeRequest) -> list[Comment]:
        """The line comments with which the token's user opened a thread, at any head."""

    def comment(
        self, mr: MergeRequest, anchor: Anchor, body: str, suggestion: str | None = None
    ) -> Comment:
        """Comments on a line of the diff at `mr.head`, or raises `Unanchored`.

        `suggestion` is the code to put in that line's place; "" deletes it. It is written after
        `body`, so trust only the first marker in a comment. It is left out where it cannot be
        offered exactly and safely, as on a removed line.
        """

    def edit_comment(self, mr: MergeRequest, comment: Comment, body: str) -> Comment:
        """Replaces all of its text, and any suggestion. Safe to repeat."""

    def resolve(self, mr: MergeRequest, comment: Comment) -> bool:
        """Resolves its thread. False if the forge does not let this token. Safe to repeat."""

    def approve(self, mr: MergeRequest) -> None:
        """Approves `mr.head` as the token's user, unless it has, or raises `Moved`."""

    def approved(self, mr: MergeRequest) -> bool:
        """Whether it is at `mr.head`, with the approval of the token's user."""

    def merge(self, mr: MergeRequest) -> None:
        """Merges `mr.head` into `mr.target` now, unless that is done, or raises `Moved`."""

    def is_merged(self, mr: MergeRequest) -> bool:
        """Whether it was merged at `mr.head`, by anyone. While a merge is under way, it raises."""
