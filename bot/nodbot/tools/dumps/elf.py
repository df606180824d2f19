"""Linux cores and their binaries, and the slim copy of a core that a debugger is given.

A core names files, in its notes and in the loader's lists in its memory, and a debugger opens
whatever is named: a crafted core could have any file on the machine shown as its stack. So the
copy has only the crashed thread's registers and stack. With no auxiliary vector and no executable,
the loader's lists cannot be found, and the debugger reads just the binaries that it is told to.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.tools.dumps.crash import Binary, Crash, base_name, signal_name
from nodbot.tools.dumps.kinds import ELF

_LOAD, _NOTE, _PAGE = 1, 4, 4096
_STATUS, _PROCESS, _VECTOR, _SIGNAL, _FILES = 1, 3, 6, 0x53494749, 0x46494C45
# The rest of a thread's registers: floating point, and ARM's mask for signed pointers.
_KEPT = (_STATUS, _PROCESS, _SIGNAL, 2, 0x406)
_AT_PHDR, _AT_ENTRY = 3, 9
# By machine, which registers are the instruction and stack pointers: x86, ARM, and RISC-V.
_POINTERS = {3: (12, 15), 62: (16, 19), 40: (15, 13), 183: (32, 31), 243: (0, 2)}
_WINDOW, _MOST_COPIED = 2**24, 2**28


class Segment(NamedTuple):
    kind: int
    flags: int
    at: int
    start: int
    size: int


class Elf:
    def __init__(self, file: Binary) -> None:
        ident = file.read(0, 6)
        if ident[:4] != ELF:
            raise file.damaged()
        self.file, self.wide = file, ident[4] == 2
        file.order, self.word = ">" if ident[5] == 2 else "<", "Q" if self.wide else "I"
        self.machine, self.entry, table, sections, self.flags, count = file.unpack(
            f"H4x3{self.word}I4xH", 18
        )
        if count == 0xFFFF:  # too many for the field
            [count] = file.unpack("I", sections + (44 if self.wide else 28))
        if self.wide:
            self.segments = [Segment(*row) for row in file.table("IIQQ8xQ16x", table, count)]
        else:
            rows = file.table("III4xI4xI4x", table, count)
            self.segments = [Segment(row[0], row[4], *row[1:4]) for row in rows]
        self.loads = [segment for segment in self.segments if segment.kind == _LOAD]

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        for segment in [s for s in self.segments if s.kind == _NOTE][:8]:
            data, at = self.file.read(segment.at, segment.size), 0
            for _ in range(2**17):
                if at + 12 > len(data):
                    break
                name, size, kind = struct.unpack_from(f"{self.file.order}III", data, at)
                body = at + 12 + name + -name % 4
                yield (
                    data[at + 12 : at + 12 + min(name, 16)].rstrip(b"\0"),
                    kind,
                    data[body : body + size],
                )
                at = body + size + -size % 4

    def identity(self) -> object:
        """The build id. With none, the layout, which stripping leaves as it is."""
        with suppress(Refused):
            for name, kind, body in self.notes():
                if (name, kind) == (b"GNU", 3):
                    return body
        return self.entry, self.loads

    @property
    def base(self) -> int:
        return min((segment.start for segment in self.loads), default=0) // _PAGE * _PAGE

    @property
    def extent(self) -> int:
        return max((segment.start + segment.size for segment in self.loads), default=0) - self.base


@dataclass(eq=False)
class Module:
    """`header` is the file's first page, if the core kept it."""

    name: str
    path: str
    start: int
    end: int
    header: Elf | None
    pieces: int = 1

    def goes_on(self, path: str, start: int, offset: int) -> bool:
        """lld and mold put several segments in a file's first page, so 0 need not begin a file."""
        within = not self.header or start < self.start + self.header.extent
        return path == self.path and (offset > 0 or within)

    def has_code_at(self, address: int) -> bool:
        if not (self.header and self.start <= address < self.end):
            return False
        address += self.header.base - self.start
        return any(s.flags & 1 and 0 <= address - s.start < s.size for s in self.header.loads)


class Core(Elf):
    """Making one checks that the file is whole. The first thread in it is the one that crashed."""

    def __init__(self, file: Binary) -> None:
        super().__init__(file)
        file.need(max((s.at + s.size for s in self.segments if s.size), default=0))
        self._notes: dict[int, tuple[bytes, bytes]] = {}
        for name, kind, body in self.notes():
            if name in (b"CORE", b"LINUX"):
                self._notes.setdefault(kind, (name, body))
        registers = self._words(self._note(_STATUS)[112 if self.wide else 72 :])
        pc, sp = _POINTERS.get(self.machine, (len(registers), 0))
        if max(pc, sp) >= len(registers):
            raise Refused(t("dump.other_core", name=file.name))
        self.pc, self.sp, self._registers = registers[pc], registers[sp], registers
        vector = self._words(self._note(_VECTOR))
        self._vector = dict(zip(vector[::2], vector[1::2], strict=False))
        self.entry = self._vector.get(_AT_ENTRY, 0)

    def crash(self) -> Crash:
        [number] = struct.unpack_from(f"{self.file.order}H", self._note(_STATUS), 12)
        crash, info = Crash(signal_name(number)), self._note(_SIGNAL)
        if crash.exception in ("SIGSEGV", "SIGBUS") and len(info) >= 24:
            layout = f"{self.file.order}8xi{'4xQ' if self.wide else 'I'}"
            code, address = struct.unpack_from(layout, info)
            if 0 < code < 0x80:  # otherwise it was sent, or the processor gave no address
                crash.address = hex(address)
                # Well above a stack pointer that is still in its stack, it is a buffer's overrun.
                above = _PAGE if self._memory(self.sp, 1) else 2**20
                crash.overflow = -(2**16) < address - self.sp < above and address != self.pc
        return crash

    def modules(self) -> list[Module]:
        listed = self._note(_FILES)
        words, found = self._words(listed), list[Module]()
        count = min(words[0], len(words) // 3) if words else 0
        paths = listed[(2 + 3 * count) * (8 if self.wide else 4) :].split(b"\0")
        mappings = zip(words[2::3], words[3::3], words[4::3], paths[:count], strict=False)
        for start, end, offset, raw in mappings:
            path = raw[:4096].decode(errors="replace").removesuffix(" (deleted)")
            if found and found[-1].goes_on(path, start, offset):
                found[-1].end = end
                found[-1].pieces += 1
            elif not offset and len(found) < 2048:
                found.append(Module(base_name(path), path, start, end, self._header(start)))
        # In one piece it is mapped as data, as by a program that prints its own backtrace.
        loaded = [m for m in found if m.pieces > 1 or m.start <= self.entry < m.end]
        return loaded or self._program_alone()

    def stack(self) -> list[int]:
        return self._words(self._memory(self.sp, 2**16))

    def write_slim(self, path: Path) -> None:
        order, notes = self.file.order, b""
        for kind, (name, body) in self._notes.items():
            if kind in _KEPT:
                notes += struct.pack(f"{order}III8s", len(name) + 1, len(body), kind, name)
                notes += body + bytes(-len(body) % 4)
        parts = [Segment(_NOTE, 0, 0, 0, len(notes)), *self._wanted()]
        head, row = (64, 56) if self.wide else (52, 32)
        ident = self.file.read(0, 6) + b"\1\3"  # for Linux, which lldb would tell by the notes
        header = (ident, 4, self.machine, 1, 0, head, 0, self.flags, head, row, len(parts))
        with path.open("wb") as out:
            out.write(struct.pack(f"{order}16sHHI3{self.word}I3H6x", *header))
            at = head + row * len(parts)
            for kind, flags, _, start, size in parts:
                place = (at, start, 0, size, size)
                fields = (kind, flags, *place, 1) if self.wide else (kind, *place, flags, 1)
                out.write(struct.pack(order + ("II6Q" if self.wide else "8I"), *fields))
                at += size
            out.write(notes)
            out.writelines(self.file.read(part.at, part.size) for part in parts[1:])

    def _program_alone(self) -> list[Module]:
        """The kernel omits a list of files that is too long."""
        start = self._vector.get(_AT_PHDR, 0) // _PAGE * _PAGE
        name = self._note(_PROCESS)[-96:-80].partition(b"\0")[0].decode(errors="replace")
        header = self._header(start)
        return [Module(name, name, start, start + header.extent, header)] if header else []

    def _wanted(self) -> Iterator[Segment]:
        """The stack, and what it points into: a signal handler may have a stack of its own."""
        pages = sorted({word // _PAGE * _PAGE for word in (*self._registers, *self.stack())})
        low, room = self.sp - _PAGE, _MOST_COPIED
        for segment in sorted(self.loads, key=lambda s: abs(s.start + s.size - self.sp))[:4096]:
            start, end = segment.start, segment.start + segment.size
            if segment.size > _WINDOW or not any(start <= page < end for page in pages):
                start, end = max(start, low), min(end, low + _WINDOW)
            if 0 < end - start <= room and end < 2 ** (64 if self.wide else 32):
                room -= end - start
                yield Segment(
                    _LOAD, segment.flags, segment.at + start - segment.start, start, end - start
                )

    def _note(self, kind: int) -> bytes:
        return self._notes.get(kind, (b"", b""))[1]

    def _words(self, data: bytes) -> list[int]:
        count = min(len(data) // (8 if self.wide else 4), 2**20)
        return list(struct.unpack_from(f"{self.file.order}{count}{self.word}", data))

    def _memory(self, address: int, most: int) -> bytes:
        for s in self.loads:
            if 0 <= (offset := address - s.start) < s.size:
                return self.file.read(s.at + offset, min(most, s.size - offset))
        return b""

    def _header(self, address: int) -> Elf | None:
        with suppress(Refused):
            return Elf(Binary(io.BytesIO(self._memory(address, _PAGE)), ""))
        return None
