"""A watched folder: which dumps are new, and completely written."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from nodbot.context import Context
from nodbot.errors import Refused
from nodbot.i18n import phrase, t
from nodbot.inputs import File, Folder
from nodbot.temporary import private_folder
from nodbot.tools.dumps.crash import Binary
from nodbot.tools.dumps.elf import Core
from nodbot.tools.dumps.minidumps import Minidump, kernel
from nodbot.tools.dumps.reading import Source, check_macho
from nodbot.tools.dumps.unpacking import Item, holds_dump, unpack

AT_ONCE, MOST_FILES = 10, 20_000
# Seconds without a change, for a file that is whole, one that cannot show it, and a broken one.
WHOLE, UNSURE, BROKEN = 5, 60, 600
_UNFINISHED = re.compile(r"^[.~]|\.(?:tmp|temp|part|partial|filepart|crdownload)$", re.I)
_NAMED_SO = re.compile(
    r"(?:\.[mh]?dmp|\.core|^core(?:\.\d+)?)(?:\.(?:gz|xz|zst))?$|^core\..*\.(?:zst|lz4|xz)$", re.I
)


@dataclass
class Found:
    """Dumps by key, the keys of other files, and how many dumps are left for a later look."""

    ready: dict[str, Source] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    waiting: int = 0


def find_dumps(ctx: Context, folder: Folder) -> Found:
    try:
        os.scandir(folder).close()
    except OSError as error:
        problem = phrase(error.strerror)
        raise Refused(t("dump.unreadable", name=folder.name, problem=problem)) from None
    if len(files := sorted(islice(_files(ctx, folder), MOST_FILES + 1))) > MOST_FILES:
        raise Refused(t("dump.crowded", name=folder.name, limit=MOST_FILES))
    done, found = set(ctx.memory.get(_ledger(ctx, folder), ())), Found()
    for changed, key, path in files:
        if key in done:
            continue
        file = Source.inside(folder.path, path)
        age = abs(time.time() - changed)  # a share's clock may be ahead of ours
        wait = _wait(file, look=age >= WHOLE and len(found.ready) < AT_ONCE)
        with suppress(OSError):
            if wait is None:
                found.ignored += [key] if age >= BROKEN else []
            elif age >= wait and path.stat().st_mtime == changed:
                found.ready[key] = file
            else:
                found.waiting += 1
    return found


def mark_seen(ctx: Context, folder: Folder, keys: list[str]) -> None:
    """A key of `Start` lasts only as long as its run is kept, and a dump may lie here longer."""
    present = {key for _, key, _ in islice(_files(ctx, folder), MOST_FILES)}

    def add(kept: list[str] | None) -> list[str]:
        # Those that have gone are forgotten first, and late: a share may only be unmounted.
        return sorted(dict.fromkeys([*(kept or ()), *keys]), key=present.__contains__)[
            -2 * MOST_FILES :
        ]

    ctx._session.store.memory.update(_ledger(ctx, folder), add)


def _ledger(ctx: Context, folder: Folder) -> str:
    """Each starter has its own, or a look by hand would take dumps from a schedule's channel."""
    return f"nodbot:dumps:{ctx.starter.id}:{folder.path}"


def _files(ctx: Context, folder: Folder) -> Iterator[tuple[float, str, Path]]:
    ledger = _ledger(ctx, folder)
    for at, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(at, name) for name in names if not _UNFINISHED.search(name)):
            with suppress(OSError):
                about = path.lstat()  # a link may lead out of the folder
                stamp = ascii((ledger, str(path), about.st_size, about.st_mtime_ns))
                if stat.S_ISREG(about.st_mode):
                    yield about.st_mtime, hashlib.sha256(stamp.encode()).hexdigest()[:16], path


def _wait(file: File, *, look: bool) -> float | None:
    """How long it must have been left alone. None if it is no dump."""
    try:
        named = _NAMED_SO.search(file.path.name)
        # A zip that is cut short has no list of its files.
        if not (named or file.path.suffix.lower() == ".zip" or holds_dump(file.path)):
            return None
        if not look:
            return float("inf")
        with private_folder() as scratch:
            waits = [_wait_for(item) for item in unpack([file], scratch) if item.kind]
        return max(waits, default=BROKEN if named else None)
    except (OSError, Refused):  # in the end it gets a run, which says what is wrong
        return BROKEN


def _wait_for(item: Item) -> float:
    with item.path.open("rb") as stream:
        file = Binary(stream, item.name)
        if item.kind == "text":
            tail = file.read(max(0, file.size - 800), min(file.size, 800)).replace(b"\0", b"")
            return WHOLE if re.search(rb"\nFollowup: |\nquit:", tail) else UNSURE
        checks = {"minidump": Minidump, "elf": Core, "macho": check_macho, "kernel": kernel}
        checks[str(item.kind)](file)
        return UNSURE if item.kind == "kernel" else WHOLE
