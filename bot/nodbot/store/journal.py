"""One run's journal: read it, and add to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from nodbot.errors import StoreError
from nodbot.i18n import t
from nodbot.replay.history import FORMAT, Entry, History

MALFORMED = (KeyError, TypeError, ValueError, AttributeError)  # what applying a bad entry raises


class Conflict(Exception):
    """Someone else added to the journal first. Their entries have been read: decide again."""


class Missing(StoreError):
    """There is no such run."""


class Unreadable(StoreError):
    """The journal is damaged, or was written by a newer nodbot."""


class Deposed(StoreError):
    """This process has lost its lock on the run, and another may be at work on it."""


def too_new(path: object, version: int, known: int = FORMAT) -> Unreadable:
    return Unreadable(t("store.too_new", path=path, version=version, known=known))


class Journal(ABC):
    """A view of one run. Any number may be open on it, in any threads and processes."""

    history: History

    def append(self, entry: Entry, expected_length: int | None = None) -> None:
        """Put `entry` on disk. With `expected_length`, only if the journal is still that long.

        Raises `Deposed` if it is done under a lock on the run that another has taken over.
        """
        self._append(entry, expected_length)

    @abstractmethod
    def _append(self, entry: Entry, expected_length: int | None) -> None: ...

    @abstractmethod
    def refresh(self) -> None:
        """Read what others have added."""

    @abstractmethod
    def confirm(self) -> None:
        """Raise `Deposed` unless this process surely still holds the run's driver lock."""

    @abstractmethod
    def reindex(self) -> None:
        """Finish what a kill cut short after the last entry."""

    @abstractmethod
    def delete(self, delete_files: Callable[[str], None]) -> None:
        """Remove the run for good, unless it has been retried meanwhile."""
