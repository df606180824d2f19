"""A folder that is read and written by untrusted names, none of which leads out of it.

Programs may have left anything in it. So no link is followed, wherever it points, and only plain
files with a single name are opened. A write replaces its file whole, or not at all.
"""

import hashlib
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nodbot.context import Context
from nodbot.errors import Refused
from nodbot.i18n import labelled, phrase, t
from nodbot.textfiles import decode
from nodbot.tools import patterns

MB = 2**20
LARGEST_FILE, LONGEST_PATH = 10 * MB, 200
SEARCH_SECONDS = 2.0
_BLOCK = 4096  # the least that an entry counts for, or empty files would be free
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[. ]$|~\d|^(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[\d¹²³]) *(?:\.|$)', re.I
)
_CAREFULLY = sum(getattr(os, flag, 0) for flag in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


@dataclass(frozen=True)
class Hit:
    """`offset` is where its line begins, in characters."""

    name: str
    offset: int
    line: str


@dataclass(frozen=True)
class Workspace:
    """For use inside steps. Whatever cannot be done raises `Refused`."""

    root: Path
    limit: int = 100 * MB

    def locate(self, name: str, *, hidden: bool = True) -> Path:
        """Without `hidden`, dot files are refused: programs take their orders from them."""
        path, parts = self.root, _parts(name)
        if not hidden and any(part.startswith(".") for part in parts):
            raise Refused(t("tool.hidden", name=name))
        with _reporting(name):
            for part in ["", *parts]:
                path /= part
                with suppress(FileNotFoundError):
                    if not _ordinary(path.lstat()):
                        raise Refused(t("tool.not_plain", name=name))
        return path

    def read_bytes(self, name: str) -> bytes:
        path = self.locate(name)
        if path.is_dir():
            raise Refused(t("tool.is_folder", name=name))
        with _reporting(name), os.fdopen(os.open(path, os.O_RDONLY | _CAREFULLY), "rb") as file:
            if not _ordinary(os.fstat(file.fileno())):
                raise Refused(t("tool.not_plain", name=name))
            return _bounded(name, file.read(LARGEST_FILE + 1))

    def read(self, name: str) -> str:
        if "\0" in (text := decode(self.read_bytes(name))):
            raise Refused(t("tool.not_text", name=name))
        return text

    def write(self, name: str, content: bytes) -> None:
        path = self.locate(name, hidden=False)
        if path.is_dir():
            raise Refused(t("tool.is_folder", name=name))
        with _reporting(name):
            growth = len(_bounded(name, content)) - (path.stat().st_size if path.exists() else 0)
            if growth > 0 and self.size() + growth > self.limit:
                raise Refused(t("tool.full", limit=self.limit // MB))
            path.parent.mkdir(parents=True, exist_ok=True)
            _replace(path, content, self.root.with_name(f"{self.root.name}.incoming"))

    def copy_in(self, name: str, source: os.PathLike[str]) -> None:
        with _reporting(name), Path(source).open("rb") as file:
            self.write(name, file.read(LARGEST_FILE + 1))

    def version(self, name: str) -> str:
        """Record it in one step and give it to `append` or `edit` in the next: then that step
        knows its own work when it is repeated after a kill."""
        exists = self.locate(name).exists()
        return hashlib.sha256(self.read_bytes(name)).hexdigest()[:32] if exists else ""

    def append(self, name: str, text: str, version: str) -> None:
        present = self.version(name)
        content = self.read(name) if present else ""
        if present == version or not content.endswith(text):
            self.write(name, (content + text).encode())

    def edit(self, name: str, old: str, new: str, version: str) -> None:
        content = self.read(name)
        if self.version(name) != version:
            if new in content or _in_style(new, content) in content:
                return
            raise Refused(t("tool.changed", name=name))
        if old not in content:
            old, new = _in_style(old, content), _in_style(new, content)
        if (count := content.count(old) if old else 0) != 1:
            raise Refused(t("tool.not_once", name=name, count=count))
        self.write(name, content.replace(old, new).encode())

    def files(self, under: str = "") -> dict[str, int]:
        """The size of each plain file that is not hidden, by name."""
        top = self.locate(under)
        with _reporting(under):
            entries = _walk(top, hidden=False) if top.is_dir() else [(top, top.lstat())]
        return {
            path.relative_to(self.root).as_posix(): status.st_size
            for path, status in sorted(entries)
            if stat.S_ISREG(status.st_mode) and _ordinary(status)
        }

    def size(self) -> int:
        return sum(max(status.st_size, _BLOCK) for _, status in _walk(self.root, hidden=True))

    def search(self, pattern: str, under: str, mask: Callable[[str], str]) -> Iterator[Hit]:
        """It is the masked text that has to match, or a secret could be guessed by pieces."""
        allowance = patterns.Allowance(SEARCH_SECONDS)
        try:
            patterns.vet(pattern)
            for name in self.files(under):
                offset, text = 0, ""
                with suppress(Refused):
                    text = self.read(name)
                if not allowance.search(f"(?m){pattern}", text.replace("\r\n", "\n")):
                    continue
                for line in mask(text).split("\n"):
                    if allowance.search(pattern, line.removesuffix("\r")):
                        yield Hit(name, offset, line.strip())
                    offset += len(line) + 1
        except ValueError as error:
            raise Refused(str(error)) from None
        except patterns.TooSlow:
            raise Refused(t("tool.slow_pattern")) from None


def of_run(ctx: Context) -> Workspace:
    """The run's own folder. It lies with the run's files, and goes when they do."""
    session = ctx._session
    return Workspace(session.store.files.folder(session.history.start["files"]))


def tidy(name: str) -> str:
    """The one spelling of a name."""
    return "/".join(_parts(name))


def fit(name: str) -> str:
    """A name that can be written, for a file that came with any name."""
    name = re.sub(r"[^\w .()-]", "_", name)[-60:].strip(". ") or "file"
    return f"_{name}" if _NOT_ON_WINDOWS.search(name) else name


def _parts(name: str) -> list[str]:
    parts = name.replace("\\", "/").split("/")
    if ".." in parts or re.match(r"[/\\~]|[A-Za-z]:", name):
        raise Refused(t("tool.outside", name=name[:LONGEST_PATH]))
    parts = [part for part in parts if part not in ("", ".")]
    if (
        len(name) > LONGEST_PATH
        or not name.isprintable()
        or any(map(_NOT_ON_WINDOWS.search, parts))
    ):
        raise Refused(t("tool.bad_name", name=repr(name[:LONGEST_PATH])))
    return parts


def _ordinary(status: os.stat_result) -> bool:
    if getattr(status, "st_reparse_tag", 0):  # a junction passes for a folder
        return False
    return stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)


def _walk(top: Path, *, hidden: bool) -> Iterator[tuple[Path, os.stat_result]]:
    folders = [top]
    while folders:
        with suppress(OSError):
            for path in folders.pop().iterdir():
                if hidden or not path.name.startswith("."):
                    with suppress(OSError):
                        yield path, (status := path.lstat())
                        if stat.S_ISDIR(status.st_mode) and _ordinary(status):
                            folders.append(path)


def _bounded(name: str, content: bytes) -> bytes:
    if len(content) > LARGEST_FILE:
        raise Refused(t("tool.too_large", name=name, limit=LARGEST_FILE // MB))
    return content


def _in_style(text: str, content: str) -> str:
    """With the line ends that `content` has."""
    return re.sub(r"\r?\n", "\r\n", text) if "\r\n" in content else text


def _replace(path: Path, content: bytes, temporary: Path) -> None:
    temporary.unlink(missing_ok=True)  # left by a kill
    with temporary.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(path)
    if sys.platform != "win32":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def _reporting(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:  # its own text has the whole path
        raise Refused(labelled(name, phrase(error.strerror))) from None
