"""What a person may name as a log, and the files that it stands for at this moment."""

from __future__ import annotations

import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import IO, ClassVar, NamedTuple

from nodbot.errors import NodbotError, Refused, UsageError
from nodbot.i18n import labelled, phrase, sentences, t
from nodbot.inputs import File, Scope

MOST_FILES, MOST_LISTED = 1000, 100_000


@dataclass(frozen=True)
class Source:
    """An upload, a file, or a folder's files that fit `pattern`. No link may leave `fence`."""

    name: str
    location: str
    pattern: str = ""
    fence: str = ""

    takes_upload: ClassVar[bool] = True

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> Source:
        if not text or any(text == upload.name for upload in scope.uploads):
            upload = scope.file(text)
            return cls(upload.name, upload.location)
        try:
            return cls._named(text, scope)
        except NodbotError as error:
            if re.fullmatch(r"[^./\\]+", text):  # a word, which may have been meant as a question
                raise type(error)(sentences([str(error), t("logs.or_question")])) from None
            raise

    @classmethod
    def _named(cls, text: str, scope: Scope) -> Source:
        parts = re.split(r"[/\\]", text)
        path, pattern = scope._allowed(text), ""
        if not path.exists() and re.search(r"[*?[]", parts[-1]):
            path, pattern = path.parent, parts[-1]
        typed = Path(text) if scope.person.operator and text.startswith("/dev/") else path
        if typed.exists() and not (path.is_file() or path.is_dir()):  # such as <(journalctl)
            raise UsageError(t("logs.not_a_file", name=text[:200]))
        # Between a rotation and the next line, there may be only the old file.
        if not (path.exists() or any(_matching(path.parent, glob.escape(path.name), True))):
            raise UsageError(t("logs.no_such", name=text[:200]))
        if path.exists() and not os.access(path, os.R_OK):
            raise UsageError(t("logs.closed", name=text[:200]))
        root = scope.settings.folders.get(parts[0])
        fence = str(root.resolve()) if root and path.is_relative_to(root.resolve()) else ""
        if not fence:  # a configured folder's logs are read where they grow
            scope.named.append(File(text, str(path)))
        return cls(text, str(path), pattern, fence)

    @property
    def uploaded(self) -> bool:
        return not Path(self.location).is_absolute()

    @property
    def path(self) -> Path:
        return File(self.name, self.location).path


class Found(NamedTuple):
    name: str
    path: Path
    status: os.stat_result

    def open(self) -> IO[bytes]:
        """A pipe that has just taken the file's place must not hold the step up."""
        flags = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)
        return open(self.path, "rb", opener=lambda path, usual: os.open(path, usual | flags))


def find(sources: Iterable[Source], note: Callable[[str], None], *, rotated: bool) -> list[Found]:
    """Each file once, oldest first. With `rotated`, a file brings those that it was rotated to."""
    found: dict[Path, Found] = {}
    for source in sources:
        listed = list(islice(_listed(source, note, rotated), MOST_LISTED + 1))
        if not listed:
            note(t("logs.no_files", name=source.name))
        if len(listed) > MOST_LISTED:
            note(t("logs.too_many_listed", name=source.name, limit=MOST_LISTED))
        for name, path in listed:
            try:
                real = Path(os.path.realpath(path))
                if source.fence and not real.is_relative_to(source.fence):
                    note(t("logs.link_out", name=name))
                elif stat.S_ISREG((status := real.stat()).st_mode):
                    found.setdefault(real, Found(name, real, status))
                elif stat.S_ISDIR(status.st_mode):
                    note(t("logs.linked_folder", name=name))
                else:
                    note(t("logs.not_a_file", name=name))
            except OSError as error:
                note(unreadable(name, error))
    if len(found) > MOST_FILES:
        note(t("logs.too_many_files", count=len(found), limit=MOST_FILES))
    newest = sorted(found.values(), key=lambda file: file.status.st_mtime_ns)[-MOST_FILES:]
    if rotated:
        return newest
    kept = {file.path for file in newest}
    return [file for file in found.values() if file.path in kept]


def unreadable(name: str, error: OSError) -> str:
    """Its own text has the whole path."""
    return labelled(name, t("common.sentence", text=phrase(error.strerror or type(error).__name__)))


def _listed(
    source: Source, note: Callable[[str], None], rotated: bool
) -> Iterator[tuple[str, Path]]:
    def failed(error: OSError) -> None:
        note(unreadable(source.name, error))

    top, prefix = source.path, re.sub(r"[^/\\]*$", "", source.name)
    if source.pattern:
        paths = _matching(top, source.pattern, rotated)
    elif top.is_dir():
        prefix, paths = f"{source.name.rstrip('/')}/".removeprefix("./"), _walk(top, failed)
    else:
        yield source.name, top
        if source.uploaded or not rotated:
            return
        top, paths = top.parent, _matching(top.parent, glob.escape(top.name), True)
    yield from ((prefix + path.relative_to(top).as_posix(), path) for path in paths)


def _walk(top: Path, failed: Callable[[OSError], None]) -> Iterator[Path]:
    for folder, folders, names in os.walk(top, onerror=failed):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        links = [name for name in folders if Path(folder, name).is_symlink()]
        yield from (Path(folder, name) for name in sorted(names + links) if name[0] != ".")


def _matching(folder: Path, pattern: str, rotated: bool) -> Iterator[Path]:
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            names = [path.name, *(_before_rotation(path.name) if rotated else ())]
            if any(fnmatch(name, pattern) for name in names) and path.name[0] != ".":
                yield path


def _before_rotation(name: str) -> list[str]:
    """app.log, from app.log.1, app.log-20260305.gz, app.1.log or app-2026-03-05.0.log.gz."""
    name = re.sub(r"\.(?:gz|bz2|xz|zst|zip)$", "", name)
    inside = r"(?:\.\d+|[._-]\d{4}-?\d\d[\dT._-]*)(?=\.[a-z]+$)"
    return [name, re.sub(r"[._-](?:\d[\dT._-]*|old)$", "", name), re.sub(inside, "", name)]


@dataclass(frozen=True)
class Labels:
    """The file that `--labels` writes."""

    path: Path

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> Labels:
        if not scope.person.operator or scope.cwd is None or scope.by_program:
            raise Refused(t("logs.labels_operator"))
        path = scope._path(text)
        if not path.parent.is_dir():
            raise UsageError(t("input.no_folder", path=path.parent))
        if path.exists() and not path.is_file():
            raise UsageError(t("logs.labels_not_file", name=text))
        return cls(path)
