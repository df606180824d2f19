"""Cuts a stream into lines, and holds together the lines of one stack trace."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nodbot.tools.logs.summary import Level
from nodbot.tools.logs.templates import Tally
from nodbot.tools.logs.traces import Role
from nodbot.tools.logs.words import Words

LONGEST_LINE = 1 << 16
ENDS = 200  # the lines that are kept of each end of a trace
_DOUBTFUL = 30, 6  # lines of an exception's message, with no header and with one
ESCAPES = re.compile(
    rb"(?:\x1b|\\u001[bB]|#033)\[[0-?]{0,40}+[@-~]|\x1b\][^\a\x1b\n]{0,300}+(?:\a|\x1b\\)|\x1b\(B"
)


@dataclass(slots=True, eq=False)
class Kind:
    """All that lines of one kind have in common. `dated` finds their time."""

    words: Words
    gaps: Words
    level: Level
    role: Role
    headed: bool
    indented: bool
    named: bool
    pin: bytes
    dated: re.Pattern[bytes] | None
    stack: str | None  # the name of a trace that the line holds in a field
    tally: Tally | None = None
    times: list[int] | None = None  # its tally's, once adding to them is all that there is to do


Entry = tuple[Kind, bytes, int, int]  # and the line, its number and its time


def chunks(blocks: Iterable[bytes], cuts: Counter[str]) -> Iterator[bytes]:
    """Whole, clean lines, each with its end. How `blocks` were divided makes no difference."""
    for number, chunk in enumerate(_whole_lines(blocks, cuts)):
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n")
        if any(start[:1] in chunk and start in chunk for start in (b"\x1b", b"\\u001", b"#033[")):
            chunk = ESCAPES.sub(b"", chunk)
        if b"\0" in chunk:  # what is left when a log is truncated under its writer
            chunk = chunk.replace(b"\0", b"")
        yield chunk if number else chunk.removeprefix(b"\xef\xbb\xbf")


def _whole_lines(blocks: Iterable[bytes], cuts: Counter[str]) -> Iterator[bytes]:
    rest, skipping = b"", False
    for block in blocks:
        rest, at = rest + block, 0
        while skipping or len(rest) - at > LONGEST_LINE:
            if skipping:
                at = rest.find(b"\n", at) + 1
                if skipping := not at:
                    at = len(rest)
                    break
            elif (end := rest.rfind(b"\n", at, at + LONGEST_LINE + 1)) >= 0:
                yield rest[at : (at := end + 1)]
            else:
                yield rest[at : at + LONGEST_LINE] + b"\n"
                cuts["lines"] += 1
                skipping = True
        rest = rest[at:]
    if rest:
        yield rest.removesuffix(b"\n") + b"\n"


class Gathering:
    """A trace in the making. Its `doubtful` lines are part of it only if more of it follows."""

    def __init__(self, first: Entry) -> None:
        self.opener = kind = first[0]
        self.sure, self.doubtful = [first], list[Entry]()
        self.dropped = 0
        self.framed = kind.role in ("frame", "file")
        self._prefixed = kind.headed  # every line has a header, as in a journal
        self._last: Role = kind.role
        self._unnamed = kind.role == "file"  # Python names the exception last
        self._go = kind.role in ("panic", "goroutine")

    def take(self, entry: Entry) -> bool:
        kind = entry[0]
        another = kind.role == self._last == "frame" and not (kind.headed or self._prefixed)
        if another and not self.doubtful and len(self.sure) < 2 * ENDS:  # most lines of a trace
            self.sure.append(entry)
            return True
        if kind.headed and not (self._prefixed and kind.level in ("", self.opener.level)):
            return False
        if (belongs := self._belongs(kind)) is None:
            self.doubtful.append(entry)
        elif belongs:
            self.sure += self.doubtful
            self.sure.append(entry)
            self.doubtful.clear()
            self._last = kind.role
            if len(self.sure) > 2 * ENDS:
                self.dropped += len(self.sure) - 2 * ENDS
                del self.sure[ENDS:-ENDS]
        self._prefixed &= kind.headed
        return belongs is not False

    def adopt(self) -> None:
        """In a log that has headers, what follows Python's exception is the rest of its message."""
        if self.opener.role == "traceback" and not self._prefixed:
            while self.doubtful and not self.doubtful[0][0].role:
                self.sure.append(self.doubtful.pop(0))

    def _belongs(self, kind: Kind) -> bool | None:
        """None if it is too early to say."""
        role, doubtful = kind.role, self.doubtful
        broken = bool(doubtful) and self.framed and any(not e[0].role for e in doubtful)
        if role in ("frame", "file"):
            if broken and self._last != "link":
                return False
            self.framed, self._unnamed = True, role == "file"
            return True
        if role == "traceback":
            return self._last == "link" or (kind.indented and self.framed and not doubtful)
        if role in ("goroutine", "end") and self.framed:
            return not broken and (self._go or role == "end")
        if role == "goroutine" or (self._last == "call" and not self.framed):
            return self._go
        if self.framed and (role == "link" or (kind.indented and not doubtful)):
            self._unnamed &= role != "thrown"
            return True
        if self._unnamed and kind.named and not doubtful:
            self._unnamed = False
            return True
        if role in ("thrown", "panic", "source") and not kind.indented:
            return role == "thrown" and self._last == "source"
        if kind.headed and kind.level and not (role or kind.indented):
            return False
        return None if len(doubtful) < _DOUBTFUL[kind.headed] else False
