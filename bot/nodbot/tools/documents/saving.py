"""Files that belong to someone else: read within a limit, and replaced whole or not at all."""

import hashlib
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.tools.documents.document import Document, syntax_of
from nodbot.tools.documents.nodes import LARGEST, DocumentError

PATIENCE = 60.0  # seconds; a commit holds the lock while its hooks run


def load(path: Path) -> Document:
    syntax_of(path.name)
    return Document(path.name, _read(path))


def _read(path: Path) -> bytes:
    _plain(path)
    with path.open("rb") as file:
        return file.read(LARGEST + 1)


def _plain(path: Path) -> None:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
        raise DocumentError(t("documents.not_file"))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Excludes nodbot's other threads and processes. Raises `TimeoutError`."""
    _plain(path)
    deadline, lock = time.monotonic() + PATIENCE, path
    if sys.platform == "win32":  # which cannot replace a file that is open
        (lock := Path(tempfile.gettempdir(), f"nodbot-{_digest(path)}.lock")).touch()
    while time.monotonic() < deadline:
        with lock.open("r+b") as file:
            # The last holder may have put another file in this one's place.
            if _take(file.fileno()) and os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                yield
                return
        time.sleep(0.01)
    raise TimeoutError


def _take(fd: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def spare_of(path: Path) -> Path:
    """Always the same name, so that the next write clears away what a kill left."""
    return path.with_name(f".nodbot-{_digest(path)}")


def save(path: Path, old: bytes, new: bytes) -> bool:
    """Under `locked`. False if an editor, which takes no lock, has changed it since `old`."""
    status = path.stat()
    if status.st_nlink > 1:
        raise Refused(t("documents.hard_links", name=path))
    (spare := spare_of(path)).unlink(missing_ok=True)
    try:
        with open(spare, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(new)
            file.flush()
            _own_like(spare, path)
            shutil.copystat(path, spare)  # with access lists and labels
            os.utime(spare)
            os.fsync(file.fileno())
        if _read(path) != old:
            return False
        spare.replace(path)
    finally:
        with suppress(OSError):
            spare.unlink()
    with suppress(OSError):  # Windows opens no folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    return True


def _own_like(spare: Path, path: Path) -> None:
    wanted, got = path.stat(), spare.stat()
    if sys.platform != "win32" and (wanted.st_uid, wanted.st_gid) != (got.st_uid, got.st_gid):
        try:
            os.chown(spare, wanted.st_uid, wanted.st_gid)
        except PermissionError:
            raise Refused(t("documents.owner", name=path)) from None


def _digest(path: Path) -> str:
    return hashlib.sha256(os.fsencode(os.path.normcase(path))).hexdigest()[:16]
