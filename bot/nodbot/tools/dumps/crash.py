"""A crash, as every reader gives it, and what the readers of binary files share."""

import os
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Protocol

from nodbot.errors import Refused
from nodbot.i18n import t

DEEPEST = 2000  # frames that are read
ACCESSES = {0: "read", 1: "write", 8: "execute"}
_SIGNALS = {
    3: "QUIT", 4: "ILL", 5: "TRAP", 6: "ABRT", 7: "BUS", 8: "FPE", 11: "SEGV", 24: "XCPU",
    25: "XFSZ", 31: "SYS",
}  # fmt: skip


@dataclass
class Frame:
    """`symbol` is the function, or `module+0xOFFSET` where it has no name, or a bare address.

    A `guessed` frame is only an address that lay on the stack.
    """

    symbol: str
    module: str | None = None
    source: str | None = None
    guessed: bool = False


@dataclass
class Crash:
    """`reason` refines `exception`: a .NET type, or which fail-fast. `notes` say what is missing.

    Only these fields leave a reader, so no environment, argument or memory can.
    """

    exception: str | None = None
    module: str | None = None
    frames: list[Frame] = field(default_factory=list)
    signature: str | None = None
    kernel: bool = False
    process: str | None = None
    reason: str | None = None
    message: str | None = None
    access: str | None = None
    address: str | None = None
    overflow: bool = False
    instruction: str | None = None
    parameters: list[str] = field(default_factory=list)
    blamed: str | None = None
    bucket: str | None = None
    file: str = ""
    debugger: str | None = None
    notes: list[str] = field(default_factory=list)

    def take_parameters(self, values: Sequence[int]) -> None:
        """Those of a Windows exception record."""
        if self.exception in ("c0000005", "c0000006") and len(values) > 1:
            self.access, self.address = ACCESSES.get(values[0]), hex(values[1])
        elif self.exception == "c0000409" and values:
            self.reason = f"fail-fast {values[0]}"


class Span(Protocol):
    name: str
    start: int
    end: int


def frame_at(address: int, modules: Iterable[Span], *, guessed: bool = False) -> Frame:
    for module in modules:
        if module.start <= address < module.end:
            return Frame(f"{module.name}+{address - module.start:#x}", module.name, None, guessed)
    return Frame(hex(address))


def signal_name(number: int) -> str | None:
    """By Linux's numbers, whatever this machine's are. None for one that writes no core."""
    return f"SIG{_SIGNALS[number]}" if number in _SIGNALS else None


def base_name(path: str) -> str:
    return re.split(r"[\\/]", path)[-1]


class Binary:
    """Reads that never pass the end of a file, nor take much memory, whatever the file claims."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self.name = file, name
        self.size, self.order = file.seek(0, os.SEEK_END), "<"

    def need(self, end: int) -> None:
        if end > self.size:
            raise Refused(t("dump.cut_short", name=self.name, size=self.size, needed=end))

    def read(self, at: int, length: int) -> bytes:
        self.need(at + length)
        if length > 2**26:
            raise self.damaged()
        self._file.seek(at)
        return self._file.read(length)

    def unpack(self, layout: str, at: int) -> tuple[Any, ...]:
        layout = self.order + layout
        return struct.unpack(layout, self.read(at, struct.calcsize(layout)))

    def table(self, layout: str, at: int, count: int) -> list[tuple[Any, ...]]:
        row = struct.Struct(self.order + layout)
        if count > 2**18:
            raise self.damaged()
        return list(row.iter_unpack(self.read(at, row.size * count)))

    def damaged(self) -> Refused:
        return Refused(t("dump.damaged", name=self.name))
