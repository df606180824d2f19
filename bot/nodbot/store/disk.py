"""Writes that survive a kill, and locks that a kill releases."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nodbot import forks
from nodbot.errors import StoreError
from nodbot.i18n import phrase, t

BINARY: int = getattr(os, "O_BINARY", 0)
_FULL = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(path, error) from error


def failure(path: Path, error: OSError) -> StoreError:
    if error.errno in _FULL:
        return StoreError(t("store.full", path=path, error=phrase(error.strerror)))
    return StoreError(t("store.unusable", path=path, error=phrase(error.strerror or error)))


def sync(fd: int) -> None:
    if sys.platform == "linux":
        os.fdatasync(fd)
    elif sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)  # plain fsync stops at the drive's cache
        except OSError:
            os.fsync(fd)
    else:
        os.fsync(fd)


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        fd = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def write_all(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def replace(path: Path, chunks: Iterable[bytes]) -> None:
    """Afterwards the file is whole, or as it was."""
    make_folder(path.parent)
    temporary = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        fd = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY, 0o600)
        try:
            for chunk in chunks:
                write_all(fd, chunk)
            sync(fd)
        finally:
            os.close(fd)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


class Busy(Exception):
    """Another thread or process holds the lock."""


class Lock:
    """Excludes other threads and processes. Make one for each use; it is not re-entrant.

    The `filelock` package costs more for one append than the append and its sync do.
    """

    flags = os.O_RDWR | os.O_CREAT

    def __init__(
        self,
        path: Path,
        *,
        wait: bool = True,
        tidy: bool = False,
        gate: "Callable[[], Lock] | None" = None,
        kept_with: Path | None = None,
    ) -> None:
        """Whoever takes the lock only to see whether it is free holds `gate` meanwhile.

        A `tidy` lock removes its file, but not while `kept_with` exists: making one costs more
        than a sync.
        """
        self._path, self._wait, self._tidy, self._gate = path, wait, tidy, gate
        self._kept_with = kept_with

    def __enter__(self) -> None:
        try:
            self._take()
        except Busy:
            if self._gate is None:
                raise
            with self._gate():
                self._take()

    def _take(self) -> None:
        while True:
            try:
                self._fd = os.open(self._path, self.flags, 0o600)
            except OSError as error:
                raise failure(self._path, error) from error
            try:
                forks.withheld.add(self._fd)
                self._acquire()
                if not self._tidy or os.fstat(self._fd).st_nlink:  # else its holder removed it
                    return
            except BaseException:
                self._close()
                raise
            self._close()

    def _close(self) -> None:
        forks.withheld.discard(self._fd)
        os.close(self._fd)

    def __exit__(self, *exception: object) -> None:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(self._fd, msvcrt.LK_UNLCK, 1)
            self._close()
            self._remove()  # fails, rightly, while anyone else has it open
        else:
            import fcntl

            self._remove()
            fcntl.flock(self._fd, fcntl.LOCK_UN)  # a forked child may share the descriptor
            self._close()

    def _remove(self) -> None:
        with suppress(OSError):
            if self._tidy and not (self._kept_with and self._kept_with.exists()):
                self._path.unlink()

    def _acquire(self) -> None:
        while True:
            try:
                if sys.platform == "win32":
                    import msvcrt

                    msvcrt.locking(self._fd, msvcrt.LK_NBLCK, 1)
                else:
                    import fcntl

                    fcntl.flock(self._fd, fcntl.LOCK_EX | (0 if self._wait else fcntl.LOCK_NB))
                return
            except (BlockingIOError, PermissionError):
                if not self._wait:
                    raise Busy from None
                time.sleep(0.005)


def taken(path: Path) -> bool:
    """Whether someone holds this lock. Unlike a `Lock`, it never makes the file."""
    lock = Lock(path, wait=False)
    lock.flags = os.O_RDONLY
    try:
        with suppress(StoreError), lock:
            pass
    except Busy:
        return True
    return False
