"""Finds the streams of text in a file, through the archives around them, by content alone.

Nothing is unpacked to disk or held in memory. What cannot be read is noted, and the rest goes on.
"""

import bz2
import gzip
import io
import lzma
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import IO, Any, cast

from nodbot.i18n import t

MB = 2**20
HEAD, BLOCK = 2**16, 2**18
# An archive may unpack to LEAST and RATIO times its own size, and never to more than MOST.
LEAST, RATIO, MOST = 256 * MB, 100, 4096 * MB
DEEPEST, MOST_MEMBERS, LARGEST_LIST = 4, 1000, 16 * MB

_WRAPPERS: dict[tuple[bytes, ...], Callable[[Any], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\0",): lzma.open,
}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # pzstd begins with a frame to be skipped
_OTHER_ARCHIVES = (b"7z\xbc\xaf\x27\x1c", b"Rar!\x1a\x07", b"\x04\x22\x4d\x18", *_ZSTD)
_DAMAGE: tuple[type[Exception], ...] = (
    OSError, EOFError, ValueError, OverflowError, NotImplementedError, RecursionError,
    zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError,
)  # fmt: skip
with suppress(ImportError):  # a Python may have been built without it
    _zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    _WRAPPERS[_ZSTD] = _zstd.open  # which refuses a window of more than 128 MB
    _DAMAGE += (_zstd.ZstdError,)


class Reader:
    """A stream that ends early rather than fail, and is then `broken`.

    It seeks by reading when it is `packed`, so that all unpacking counts against the limit.
    """

    def __init__(self, name: str, source: IO[bytes], opener: "Opener", *, packed: bool) -> None:
        self.name, self.packed, self.broken = name, packed, False
        self.unpacks = packed  # false for what an archive stores as it is
        self._source, self._opener = source, opener
        self._position = self._reached = 0
        self.head = b""

    def begin(self) -> "Reader":
        self.head = self._pull(HEAD)
        return self

    def read(self, size: int = -1) -> bytes:
        if size > LARGEST_LIST:  # only an archive's list of files is asked for at once
            raise ValueError(size)
        size = LARGEST_LIST if size < 0 else size
        data = self.head[self._position : self._position + size]
        if len(data) < size and self._reach(self._position + len(data)):
            data += self._pull(size - len(data))
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            self._position = self._end() + offset
        else:
            self._position = offset + (self._position if whence == io.SEEK_CUR else 0)
        if self._position < 0:
            raise OSError(offset)
        return self._position

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def _end(self) -> int:
        if self.packed:
            self._reach(2**63)
        else:
            self._reached = self._source.seek(0, io.SEEK_END)
        return self._reached

    def _reach(self, position: int) -> bool:
        if position == self._reached:
            return not self.broken
        try:
            if not self.packed:
                self._reached = self._source.seek(position)
            elif position < self._reached:
                self._reached, self.broken = self._source.seek(0), False
        except _DAMAGE:
            return False
        while self._reached < position and self._pull(min(BLOCK, position - self._reached)):
            pass
        return self._reached == position

    def _pull(self, size: int) -> bytes:
        """`read1` gives all that comes before the damage, where `read` would drop it."""
        parts, opener = [], self._opener
        while size and not self.broken:
            if self.unpacks and opener.left <= 0:
                self._break(t("logs.too_large", name=opener.name, limit=opener.limit // MB))
                break
            try:
                part = cast(io.BufferedIOBase, self._source).read1(size)
            except _DAMAGE:
                self._break(t("logs.damaged", name=self.name) if opener.left > 0 else "")
                break
            if not part:
                break
            parts.append(part)
            size, self._reached = size - len(part), self._reached + len(part)
            opener.left -= len(part) * self.unpacks
        return b"".join(parts)

    def _break(self, why: str) -> None:
        self.broken = True
        self._opener.note(why)


class Opener:
    """Opens one file after another. `notes` say what was left out."""

    def __init__(self) -> None:
        self.notes: dict[str, None] = {}
        self.name, self.limit, self.left = "", 0, 0
        self._members = 0

    def note(self, text: str) -> None:
        if text:
            self.notes[text] = None

    def streams(self, name: str, file: IO[bytes], size: int) -> Iterator[Reader]:
        """Each must be done with before the next is asked for."""
        self.name, self.limit = name, min(LEAST + RATIO * size, MOST)
        self.left = self.limit
        return self._inside(Reader(name, file, self, packed=False).begin(), 0)

    def _inside(self, reader: Reader, depth: int) -> Iterator[Reader]:
        members = self._members_of(reader)
        if members is None and reader.head.startswith(_OTHER_ARCHIVES):
            self.note(t("logs.other_archive", name=reader.name))
        elif members is None:
            yield reader
        elif depth == DEEPEST:
            self.note(t("logs.too_deep", name=reader.name, limit=DEEPEST))
        else:
            while member := self._next(members, reader):
                yield from self._inside(member, depth + 1)

    def _next(self, members: Iterator[Reader], archive: Reader) -> Reader | None:
        try:
            member = next(members, None) if self.left > 0 else None
        except _DAMAGE:
            self.note(t("logs.damaged", name=archive.name) if self.left > 0 else "")
            member = None
        if self.left <= 0:
            self.note(t("logs.too_large", name=self.name, limit=self.limit // MB))
        return member and member.begin()

    def _members_of(self, reader: Reader) -> Iterator[Reader] | None:
        for marks, unpack in _WRAPPERS.items():
            if reader.head.startswith(marks):
                return iter([Reader(reader.name, unpack(reader), self, packed=True)])
        if reader.head.startswith(_ZIP):
            return self._zip(reader)
        return self._tar(reader) if reader.head[257:263] in (b"ustar\0", b"ustar ") else None

    def _zip(self, reader: Reader) -> Iterator[Reader]:
        with zipfile.ZipFile(cast(IO[bytes], reader)) as archive:
            for entry in archive.infolist():
                name = f"{reader.name}/{_zip_name(entry)}"
                if name.endswith("/") or _clutter(name):
                    continue
                if not self._admits():
                    return
                if entry.flag_bits & 1:
                    self.note(t("logs.encrypted", name=name))
                elif entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # zipfile unpacks its other methods in memory, without a limit.
                    self.note(t("logs.other_archive", name=name))
                else:
                    try:
                        source = archive.open(entry)
                    except _DAMAGE:
                        self.note(t("logs.damaged", name=name))
                        continue
                    with source:
                        yield Reader(name, source, self, packed=True)

    def _tar(self, reader: Reader) -> Iterator[Reader]:
        with tarfile.open(fileobj=cast(IO[bytes], reader), mode="r:") as archive:
            for entry in archive:
                name = f"{reader.name}/{entry.name.removeprefix('./')}"
                if not self._admits():
                    return
                if entry.isfile() and not _clutter(name) and (source := archive.extractfile(entry)):
                    member = Reader(name, source, self, packed=True)
                    member.unpacks = entry.issparse()
                    yield member

    def _admits(self) -> bool:
        self._members += 1
        if self._members > MOST_MEMBERS:
            self.note(t("logs.too_many_members", limit=MOST_MEMBERS))
        return self._members <= MOST_MEMBERS


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """Chinese Windows writes names in GBK, and macOS in UTF-8, and neither says so."""
    for encoding in () if entry.flag_bits & 0x800 else ("utf-8", "gbk"):
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode(encoding)
    return entry.filename


def _clutter(name: str) -> bool:
    return name.rpartition("/")[2].startswith(("._", ".DS_Store"))
