"""Takes dumps and binaries out of gzip and zip files, up to a size."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import IO, NamedTuple

from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.inputs import File
from nodbot.tools.dumps.crash import CutShort, base_name
from nodbot.tools.dumps.kinds import ELF, GZIP, HEAD, MACHO, ZIP, Kind, bare_kind

LARGEST, MOST_MEMBERS = 4 * 2**30, 200
_BROKEN = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, ValueError)


class Item(NamedTuple):
    name: str
    path: Path
    kind: Kind | None


def unpack(files: Sequence[File], scratch: Path) -> list[Item]:
    """The plain files, and from the packed ones only dumps and binaries, under names of our own."""
    items: list[Item] = []
    room = LARGEST
    for file in files:
        with file.path.open("rb") as stream:
            head = stream.read(HEAD)
        if not head.startswith((GZIP, ZIP)):
            items.append(Item(file.name, file.path, bare_kind(head)))
            continue
        try:
            for name, member in _members(file, head):
                start = member.read(HEAD)
                if (kind := bare_kind(start)) or start.startswith((ELF, *MACHO)):
                    items.append(Item(name, scratch / f"unpacked{len(items)}.dmp", kind))
                    room -= _copy(start, member, items[-1].path, room, file.name)
        except _BROKEN:
            raise CutShort(t("dump.bad_archive", name=file.name)) from None
        except RuntimeError:  # a password, or a method that Python lacks
            raise Refused(t("dump.closed_archive", name=file.name)) from None
    return items


def _members(file: File, head: bytes) -> Iterator[tuple[str, IO[bytes] | BufferedIOBase]]:
    if head.startswith(GZIP):
        with gzip.open(file.path) as member:
            yield file.name, member
        return
    with zipfile.ZipFile(file.path) as archive:
        entries = archive.infolist()
        if len(entries) > MOST_MEMBERS or sum(entry.file_size for entry in entries) > LARGEST:
            raise _too_large(file.name)
        for entry in entries:
            # Python unpacks the other methods without a bound.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise NotImplementedError
            with archive.open(entry) as stream:
                yield base_name(entry.filename), stream


def _copy(chunk: bytes, rest: IO[bytes] | BufferedIOBase, path: Path, room: int, name: str) -> int:
    with path.open("wb") as out:
        while chunk:
            if out.tell() + len(chunk) > room:
                raise _too_large(name)
            if chunk == bytes(len(chunk)):  # most of a core, and all of a bomb
                out.seek(len(chunk), os.SEEK_CUR)
            else:
                out.write(chunk)
            chunk = rest.read(2**20)
        return out.truncate()


def _too_large(name: str) -> Refused:
    return Refused(t("dump.too_large", name=name, limit=LARGEST >> 30, files=MOST_MEMBERS))
