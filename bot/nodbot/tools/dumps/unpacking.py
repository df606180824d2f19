"""Takes dumps and binaries out of archives, with the opener of logs and within its limits."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.inputs import File
from nodbot.tools.dumps.crash import base_name
from nodbot.tools.dumps.kinds import ELF, MACHO, Kind, kind
from nodbot.tools.logs.opening import MB, MOST, Opener, Reader

_LOOKED_AT = 20  # files in an archive


class Item(NamedTuple):
    name: str
    path: Path
    kind: Kind | None


def holds_dump(path: Path) -> bool:
    """A quick look. A debugger's text among other files may only be part of a bundle of logs."""
    with path.open("rb") as file:
        kinds = [kind(reader.head) for reader in islice(Opener().streams("", file, 0), _LOOKED_AT)]
    return kinds == ["text"] or bool({*kinds} - {None, "text"})


def unpack(files: Sequence[File], scratch: Path) -> list[Item]:
    """The plain files, and from the packed ones only dumps and binaries, under names of our own."""
    items: list[Item] = []
    opener, room = Opener(), MOST
    for file in files:
        with file.path.open("rb") as stream:
            # One limit for all, whatever their size: a core may pack to a thousandth.
            readers = opener.streams(file.name, stream, MOST)
            opener.left = room
            for reader in readers:
                found = kind(reader.head)
                if not reader.packed:
                    items.append(Item(file.name, file.path, found))
                elif found or reader.head.startswith((ELF, *MACHO)):
                    name = file.name if reader.name == file.name else base_name(reader.name)
                    items.append(Item(name, scratch / f"unpacked{len(items)}.dmp", found))
                    _copy(reader, items[-1].path)
        room = opener.left
        if problem := next(iter(opener.notes), None):
            raise Refused(t("dump.bad_archive", problem=problem))
    return items


def _copy(reader: Reader, path: Path) -> None:
    with path.open("wb") as out:
        while chunk := reader.read(MB):
            if chunk == bytes(len(chunk)):  # most of a core, and all of a bomb
                out.seek(len(chunk), os.SEEK_CUR)
            else:
                out.write(chunk)
        out.truncate()
