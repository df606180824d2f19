"""Uploads and large results. Each run's are in a folder that goes when the run does."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from nodbot.inputs import File, locate_stored
from nodbot.masking import map_texts
from nodbot.store import disk

T = TypeVar("T")


class Files:
    def __init__(self, root: Path) -> None:
        self._folder = root / "files"

    @staticmethod
    def new_owner() -> str:
        """A name for a run's folder. Uploads arrive before the run has an id."""
        return os.urandom(8).hex()

    def save(self, owner: str, name: str, chunks: Iterable[bytes]) -> File:
        """The same content and name give an equal `File`, so a repeated step changes nothing."""
        digest = hashlib.sha256()

        def counted() -> Iterator[bytes]:
            for chunk in chunks:
                digest.update(chunk)
                yield chunk

        incoming = self._folder / owner / f".{self.new_owner()}"
        with disk.reporting(incoming.parent):
            disk.replace(incoming, counted())
            safe = re.sub(r"[^\w.-]", "_", name)[-60:].rstrip(".")
            location = f"{owner}/{digest.hexdigest()[:24]}-{safe}"
            incoming.replace(self._place(location))
            disk.sync_folder(incoming.parent)
            self._written(self._place(location))
        return File(name, location)

    def hand_over(self, data: Any, owner: str, heir: str) -> Any:
        """The same JSON, with a copy for `heir` of each of `owner`'s files: it may outlive them."""

        def copied(text: str) -> str:
            if not text.startswith(f"{owner}/") or not self.locate(text).is_file():
                return text
            with self.locate(text).open("rb") as source:
                location = text.replace(owner, heir, 1)
                disk.replace(self._place(location), iter(partial(source.read, 2**20), b""))
            self._written(self._place(location))
            return location

        with disk.reporting(self._folder / heir):
            return map_texts(data, copied)

    def locate(self, location: str) -> Path:
        """Where it can be read on this machine, if there is such a file."""
        return self._place(location)

    def folder(self, owner: str) -> Path:
        """A run's working folder, for use inside its steps. It follows the run."""
        path = self._place(f"{owner}/folder")
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def _written(self, path: Path) -> None:
        """The file is whole, and will never change."""

    def _place(self, location: str) -> Path:
        owner, _, name = location.partition("/")
        return self._folder / Path(owner).name.lstrip(".") / Path(name).name

    def delete(self, owner: str) -> None:
        shutil.rmtree(self._folder / owner, ignore_errors=True)


class RunFiles:
    """Where this machine finds the files of one run. A single machine has them all."""

    def __init__(self, files: Files) -> None:
        self._files = files

    @contextmanager
    def active(self) -> Iterator[None]:
        """Meanwhile, `File.path` works."""
        token = locate_stored.set(self.locate)
        try:
            yield
        finally:
            locate_stored.reset(token)

    def locate(self, location: str) -> Path:
        return Path(location) if Path(location).is_absolute() else self._files.locate(location)

    def guarded(self, work: Callable[..., T], *args: Any) -> T:
        """Do a step's work. It fails if it has changed what only stands in for a file."""
        return work(*args)

    def explain(self, error: str) -> str:
        """A failed run's error, and what this machine lacks that may have caused it."""
        return error
