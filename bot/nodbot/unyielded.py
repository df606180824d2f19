"""Catches a forgotten `yield from`, which no type checker sees.

While a workflow's own code runs, each step that it builds is noted here with its line. One that is
thrown away unused is reported before the next step runs; one that is kept, when the workflow ends.
"""

import sys
import traceback
import weakref
from contextvars import ContextVar
from pathlib import PurePath
from types import FrameType

from nodbot.errors import WorkflowError
from nodbot.i18n import t


def place(file: str, line: int | None) -> str:
    return f"{PurePath(file).name}:{line}"


def raised_at(error: BaseException) -> str:
    """The last line in a workflow's own files that the error passed through, if there was one."""
    own = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "__source__" in frame.f_globals
    ]
    return place(own[-1][0].f_code.co_filename, own[-1][1]) if own else ""


class Note:
    """Where something was built."""

    def __init__(self, what: str, frame: FrameType) -> None:
        self.what, self.file, self.line = what, frame.f_code.co_filename, frame.f_lineno

    @property
    def place(self) -> str:
        return place(self.file, self.line)

    def error(self) -> WorkflowError:
        return WorkflowError(t("workflow.not_yielded", place=self.place, what=self.what))


class Ledger:
    """What one generator has built and not yet used, and which workflows it is inside."""

    def __init__(self) -> None:
        self.unused: dict[Note, weakref.ref[Tracked]] = {}
        self.dropped: list[Note] = []
        self.workflows: list[str] = []

    def forgotten(self, *, finished: bool = False) -> WorkflowError | None:
        notes = [*self.dropped, *(self.unused if finished else ())]
        return notes[0].error() if notes else None

    def forgive(self, *, dropped: bool) -> None:
        """An exception may rightly skip steps that were built ahead."""
        self.unused.clear()
        if dropped:
            self.dropped.clear()


current: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


class Tracked:
    """Something that does nothing until it is yielded."""

    def __init__(self, what: str) -> None:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__package__") == "nodbot":
            frame = frame.f_back
        self._note = note = Note(what, frame)
        self._handling = sys.exception()  # set in an `except`, and in a `finally` after a failure
        self._ledger = ledger = current.get()
        if ledger is not None:
            ledger.unused[note] = weakref.ref(self, lambda _: ledger.dropped.append(note))

    def _mark_used(self) -> None:
        if self._ledger is not None:
            self._ledger.unused.pop(self._note, None)
