"""Files as rows of a megabyte each. The machine's own folder is only a cache of them.

A run's working folder is kept as an archive. Whoever drives the run packs it anew when it has
changed, and the entry that records the step names the new archive in the same transaction.
"""

import hashlib
import itertools
import os
import shutil
import stat
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from nodbot.cluster.postgres.database import Database
from nodbot.errors import StoreError
from nodbot.i18n import t
from nodbot.store import Files, disk

CHUNK = 2**20
CACHED = 86400.0  # after its last use
_ARCHIVE = "/"  # begins the name of an archive, as it can no file's


def _contents(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Folders, and plain files with a single name. A link may lead anywhere."""
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            with suppress(OSError):
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode) and not getattr(status, "st_reparse_tag", 0):
                    yield path.name, status
                    yield from ((f"{path.name}/{name}", s) for name, s in _contents(path))
                elif stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
                    yield path.name, status


def _look(folder: Path) -> str:
    seen = [(n, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for n, s in _contents(folder)]
    return hashlib.sha256(ascii(seen).encode()).hexdigest()


class PostgresFiles(Files):
    def __init__(self, db: Database, root: Path) -> None:
        super().__init__(root)
        self._db, self._swept = db, 0.0

    def locate(self, location: str) -> Path:
        path = self._place(location)
        owner, name = path.parent.name, path.name
        self._use(path.parent)
        if not path.exists() and self.has(owner, name):
            with disk.reporting(path):
                disk.replace(path, self._download(owner, name))
        return path

    def delete(self, owner: str) -> None:
        self._db.query("DELETE FROM chunks WHERE owner = ?", owner)
        super().delete(owner)

    def _written(self, path: Path) -> None:
        self._use(path.parent)
        if not self.has(path.parent.name, path.name):
            with path.open("rb") as source:
                self.upload(path.parent.name, path.name, source)

    def has(self, owner: str, name: str) -> bool:
        sql = "SELECT 1 FROM chunks WHERE owner = ? AND name = ? AND last"
        return bool(self._db.query(sql, owner, name))

    def upload(self, owner: str, name: str, source: IO[bytes]) -> None:
        """A name always stands for the same bytes, so this may be repeated or cut short."""
        for number in itertools.count():
            data = source.read(CHUNK)
            sql = "INSERT INTO chunks VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
            self._db.query(sql, owner, name, number, len(data) < CHUNK, data)
            if len(data) < CHUNK:
                return

    def _download(self, owner: str, name: str) -> Iterator[bytes]:
        for number in itertools.count():
            sql = "SELECT data, last FROM chunks WHERE owner = ? AND name = ? AND number = ?"
            if not (found := self._db.query(sql, owner, name, number)):
                raise StoreError(t("postgres.file_gone", name=name))
            yield found[0][0]
            if found[0][1]:
                return

    def _use(self, folder: Path) -> None:
        """Keep it in the cache, and now and then drop what nobody has used for a long time."""
        with suppress(OSError):
            os.utime(folder)
        if (now := time.time()) - self._swept > CACHED / 24:
            self._swept = now
            for other in self._folder.glob("*"):
                with suppress(OSError):
                    if now - other.stat().st_mtime > CACHED:
                        shutil.rmtree(other.rename(other.with_name(f".{self.new_owner()}")))

    # The working folder

    def folder(self, owner: str) -> Path:
        folder, archive = self._place(f"{owner}/folder"), self._archive(owner)
        self._use(folder.parent)
        if self._noted(owner)[0] != archive or not folder.is_dir():
            with disk.reporting(folder):
                self._note(owner, None)
                if folder.exists():  # moved first, since not all of it may be ours to delete
                    old = folder.rename(folder.with_name(f".{self.new_owner()}"))
                    shutil.rmtree(old, ignore_errors=True)
                disk.make_folder(folder)
                if archive:
                    self._unpack(owner, archive, folder)
                self._note(owner, (archive, _look(folder)))
        return folder

    def changed(self, owner: str) -> tuple[str, str] | None:
        """If this machine has changed the folder: a new archive of it, and how it then looked."""
        archive, look = self._noted(owner)
        folder = self._place(f"{owner}/folder")
        if archive is None or (now := _look(folder)) == look or archive != self._archive(owner):
            return None
        return self.pack(owner, folder), now

    def pack(self, owner: str, folder: Path) -> str:
        with disk.reporting(folder), tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w") as archive:
                for name, _ in _contents(folder):
                    with suppress(PermissionError, FileNotFoundError):
                        archive.add(folder / name, name, recursive=False)
            file.seek(0)
            self.upload(owner, name := _ARCHIVE + self.new_owner(), file)
        return name

    def choose(self, owner: str, archive: str) -> None:
        """Within the transaction of an append."""
        self._db.query("UPDATE journals SET folder = ? WHERE owner = ?", archive, owner)
        sql = "DELETE FROM chunks WHERE owner = ? AND starts_with(name, ?) AND name != ?"
        self._db.query(sql, owner, _ARCHIVE, archive)

    def chosen(self, owner: str, change: tuple[str, str]) -> None:
        """After it. If this fails, the folder is only fetched once more."""
        with suppress(OSError):
            self._note(owner, change)

    def _unpack(self, owner: str, name: str, folder: Path) -> None:
        with tempfile.TemporaryFile(dir=folder.parent) as file:
            file.writelines(self._download(owner, name))
            file.seek(0)
            with tarfile.open(fileobj=file) as archive:
                for member in archive:
                    path = folder / member.name
                    if not path.resolve().is_relative_to(folder.resolve()):
                        continue  # an ordinary name elsewhere may be a way out on Windows
                    if member.isdir():
                        path.mkdir(exist_ok=True)
                    elif member.isfile() and (source := archive.extractfile(member)):
                        with path.open("wb") as target:
                            shutil.copyfileobj(source, target)
                        path.chmod(member.mode & 0o777)
                        os.utime(path, (member.mtime, member.mtime))

    def _archive(self, owner: str) -> str:
        found = self._db.query("SELECT folder FROM journals WHERE owner = ?", owner)
        return (found and found[0][0]) or ""

    def _noted(self, owner: str) -> tuple[str | None, str]:
        """Which archive this machine's folder came from, and how it looked then."""
        try:
            archive, _, look = self._place(f"{owner}/folder.from").read_text().partition(" ")
        except OSError:
            return None, ""
        return archive, look

    def _note(self, owner: str, state: tuple[str, str] | None) -> None:
        path = self._place(f"{owner}/folder.from")
        if state:
            disk.replace(path, [" ".join(state).encode()])
        else:
            path.unlink(missing_ok=True)
