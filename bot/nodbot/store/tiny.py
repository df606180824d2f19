"""A TinyDB storage and table that append and sync, where the stock ones rewrite the whole file.

The file is ordinary TinyDB JSON, one document a line:

    {"journal": {
    "1": {...}
    ,"2": {...}
    }}

An insert writes over the closing braces only, so no acknowledged byte is written twice. A kill can
tear only what follows the last whole line; reading skips that, and the next insert replaces it.
Callers hold the file's lock.
"""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tinydb import Storage, TinyDB
from tinydb.table import Table

from nodbot.store import disk

Document = dict[str, Any]
_CLOSE = b"}}\n"
_dump = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Damaged(Exception):
    """Not a torn tail: something changed bytes that were already written. Carries the line."""


class AppendStorage(Storage):
    """Holds one table."""

    def __init__(self, path: Path, table: str) -> None:
        self.path, self.table = path, table
        self.documents: list[Document] = []
        self._opening = f'{{"{table}": {{\n'.encode()
        self._end = 0  # of the last whole line
        self._size = -1  # of the file, when it was last seen

    def read(self) -> dict[str, dict[str, Any]] | None:
        self.catch_up()
        return {self.table: {str(n): d for n, d in enumerate(self.documents, 1)}}

    def write(self, data: dict[str, dict[str, Any]]) -> None:
        documents = list(data.get(self.table, {}).values())
        lines = b"".join(_line(n, document) for n, document in enumerate(documents, 1))
        disk.replace(self.path, [self._opening, lines, _CLOSE])
        self.documents = documents
        self._end = len(self._opening) + len(lines)
        self._size = self._end + len(_CLOSE)

    def catch_up(self) -> None:
        """Read what others have added. Every line makes the file longer, so its size tells."""
        if self.path.stat().st_size == self._size == self._end + len(_CLOSE):
            return
        with self.path.open("rb") as file:
            if not self._end:
                first = file.readline()
                if first.strip() != self._opening.strip() and not self._opening.startswith(first):
                    raise Damaged(1)
                self._end = len(first)
            file.seek(self._end)
            while line := file.readline():
                document = _parse(line, len(self.documents) + 1)
                if document is None:
                    if not _is_tail(line + file.read()):
                        raise Damaged(len(self.documents) + 2)
                    break
                self.documents.append(document)
                self._end += len(line)
            self._size = file.tell()

    def append(self, document: Document) -> None:
        if not self.documents:
            self.write({self.table: {"1": document}})
            return
        line = _line(len(self.documents) + 1, document)
        fd = os.open(self.path, os.O_WRONLY | disk.BINARY)
        try:
            if self._size != self._end + len(_CLOSE):
                os.ftruncate(fd, self._end)
            self._size = -1
            self._write(fd, line + _CLOSE)
        except OSError:
            with suppress(OSError):  # if this fails too, it is a torn tail like any other
                os.ftruncate(fd, self._end)
                self._write(fd, _CLOSE)
            raise
        finally:
            os.close(fd)
        self.documents.append(document)
        self._end += len(line)
        self._size = self._end + len(_CLOSE)

    def _write(self, fd: int, data: bytes) -> None:
        os.lseek(fd, self._end, os.SEEK_SET)
        disk.write_all(fd, data)
        disk.sync(fd)


def _line(number: int, document: Mapping[str, Any]) -> bytes:
    return f'{"," if number > 1 else ""}"{number}": {_dump(document)}\n'.encode()


def _parse(line: bytes, number: int) -> Document | None:
    prefix = f'{"," if number > 1 else ""}"{number}": '.encode()
    if not line.startswith(prefix) or not line.endswith(b"\n"):
        return None
    try:
        document = json.loads(line[len(prefix) :])
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def _is_tail(rest: bytes) -> bool:
    """Whether one unfinished insert explains these bytes.

    A kill leaves the start of a line. A power cut may also leave blocks of zeros, and the old
    closing braces in front. Neither leaves a whole line behind a bad one, nor a bad line that is
    properly closed.
    """
    lines = rest.split(b"\n")
    if any(
        line.startswith(b',"') and line.rstrip().endswith(b"}")
        for line in lines[1:]
        if b"\0" not in line
    ):
        return False
    closed = len(lines) > 2 and lines[-2].strip() == b"}}"
    return not closed or b"\0" in rest or len(lines[0]) < len(_CLOSE)


class AppendTable(Table):
    def insert(self, document: Mapping[str, Any]) -> int:
        storage = self.storage
        assert isinstance(storage, AppendStorage)
        storage.append(dict(document))
        self.clear_cache()
        return len(storage.documents)


class Database(TinyDB):
    table_class = AppendTable

    def __init__(self, path: Path, table: str) -> None:
        super().__init__(path, table, storage=AppendStorage)
        assert isinstance(self.storage, AppendStorage)
        self.file = self.storage
        self.rows = self.table(table)
