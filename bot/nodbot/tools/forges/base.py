"""What nodbot needs from a forge. Each method raises `ServiceError`, with the fix."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from nodbot.errors import NotDone, ServiceError
from nodbot.tools.diffs import FileDiff


@dataclass(frozen=True)
class MergeRequest:
    """`project` is the forge's own id for it, which survives a move. `head` is a commit."""

    forge: str
    project: str
    number: int
    head: str
    url: str


class Proposal(NamedTuple):
    """A merge request as the forge gave it: not masked yet, so never to be stored."""

    mr: MergeRequest
    title: str
    description: str
    files: list[FileDiff]
    complete: bool


class Note(NamedTuple):
    id: str
    body: str
    url: str


class Rejected(ServiceError, NotDone):
    """The request was refused, or never left. Nothing has changed."""


class Busy(Rejected):
    """Nothing has changed, and the same request may work later."""


class Forge(Protocol):
    def close(self) -> None: ...

    def check(self) -> str:
        """A few words on the server and the token, for `doctor`."""

    def check_project(self, project: str) -> str:
        """A few words on a project, for `doctor`."""

    def locate(self, url: str) -> tuple[str, int] | None:
        """The project and number, if this is a merge request's address here. It asks nobody."""

    def fetch(self, project: str, number: int) -> Proposal:
        """The files are those of the head that it names, whatever was pushed meanwhile."""

    def head(self, mr: MergeRequest) -> str:
        """The commit that it is at now."""

    def own_notes(self, mr: MergeRequest) -> list[Note]:
        """The notes that the token's user wrote."""

    def write_note(self, mr: MergeRequest, body: str, replacing: Note | None) -> Note:
        """Sent once. Only `Rejected` means that it was surely not written."""
