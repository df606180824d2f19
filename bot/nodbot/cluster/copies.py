"""Files that a run was given by path, on workers that may be other machines.

The run keeps the path, and takes a copy along. A worker that can see the very same file uses that,
as a single machine would. Any other reads the copy, and a step that changes the copy fails.
"""

import os
import re
import shutil
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, TypeVar

from nodbot.errors import UsageError, WorkflowError
from nodbot.i18n import phrase, series, t
from nodbot.replay.history import History, Json
from nodbot.store import Files, RunFiles, disk

T = TypeVar("T")
LARGEST = 2**30  # a larger file stays a path
_PATH = re.compile(r"(?<![\w:/.~-])(/[\w.-]+)(?:/[\w.-]*\w)+")


def make_copy(files: Files, owner: str, path: Path, configured: bool) -> Json:
    """What a run records about it. One in a `configured` folder is the same wherever it exists."""
    try:
        with path.open("rb") as source:
            changed = int(os.fstat(source.fileno()).st_mtime)
            stored = files.save(owner, path.name, iter(partial(source.read, 2**20), b""))
            size = source.tell()
    except OSError as error:
        raise UsageError(t("cluster.uncopied", path=path, error=phrase(error.strerror))) from None
    return {
        "location": stored.location,
        "stamp": [size, changed],
        "marks": _marks(path),
        "configured": configured,
    }


def can_copy(path: Path) -> bool:
    with suppress(OSError):
        return path.is_absolute() and path.is_file() and path.stat().st_size <= LARGEST
    return False


def sees(path: str, copy: Json) -> bool:
    """Whether this machine has the file that was copied, and not just another of that name."""
    with suppress(OSError):
        if copy["configured"] and Path(path).is_file():
            return True
    return not set(copy["marks"]).isdisjoint(_marks(Path(path)))


def _marks(path: Path) -> list[str]:
    """The file and its folder, which outlasts a file that is replaced, each known in three ways.

    The host's name outlasts a boot, the boot's id is the same in containers, and a share's
    address is the same on each machine that has mounted it.
    """
    hosts, marks = [socket.gethostname()], []
    with suppress(OSError):
        hosts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
    for place in (path, path.parent) if path.is_absolute() else ():
        with suppress(OSError):
            status = place.stat()
            disks = [*(f"{host} {status.st_dev}" for host in hosts), *_share(place)]
            marks += [f"{name} {status.st_ino}" for name in disks]
    return marks


def _share(path: Path) -> list[str]:
    import psutil

    mounts = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    nearest = max(mounts[::-1], key=lambda mount: len(mount.mountpoint), default=None)
    source = path.drive or (nearest.device if nearest else "")
    return [source] if source.startswith(("//", "\\\\")) or ":/" in source else []


def paths_in(data: Json) -> Iterator[tuple[str, str]]:
    """Each path in a run's arguments, and the name that was typed for it."""
    if isinstance(data, dict):
        for path in (data.get("path"), data.get("location")):
            if isinstance(path, str) and _is_absolute(path):
                yield path, str(data.get("name") or PureWindowsPath(path).name)
        data = list(data.values())
    for item in data if isinstance(data, list) else ():
        yield from paths_in(item)


def _is_absolute(path: str) -> bool:
    return PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute()


class Copies(RunFiles):
    def __init__(self, files: Files, history: History, configured: Iterable[Path]) -> None:
        super().__init__(files)
        self._history, self._configured = history, list(configured)
        copies = history.start.get("copies", {})
        self._unseen = {
            PureWindowsPath(path).as_posix(): copy | {"path": path}
            for path, copy in copies.items()
            if not sees(path, copy)
        }
        self._lent: dict[Path, Json] = {}
        self._lending = threading.Lock()

    def locate(self, location: str) -> Path:
        if copy := self._unseen.get(PureWindowsPath(location).as_posix()):
            return self._lend(copy)
        return Path(location) if _is_absolute(location) else super().locate(location)

    def _lend(self, copy: Json) -> Path:
        """Under its own name, and alone in a folder, so that a file made beside it shows too."""
        stored = self._files.locate(copy["location"])
        path = stored.with_name(f".{stored.name}") / PureWindowsPath(copy["path"]).name
        with self._lending, disk.reporting(path):
            if path not in self._lent and not _intact(path, copy):
                shutil.rmtree(path.parent, ignore_errors=True)
                disk.make_folder(path.parent)
                shutil.copyfile(stored, path)
                os.utime(path, (copy["stamp"][1],) * 2)
                if sys.platform != "win32":  # where it could then not be deleted
                    path.chmod(0o400)
            self._lent[path] = copy
        return path

    def guarded(self, work: Callable[..., T], *args: Any) -> T:
        """Permissions stop neither root nor a rename, so each copy is looked at afterwards."""
        try:
            result = work(*args)
        except PermissionError as error:
            if copy := self._lent.get(Path(str(error.filename))):
                raise self._read_only(copy) from None
            raise
        finally:
            with self._lending:
                changed = [path for path, copy in self._lent.items() if not _intact(path, copy)]
                spoilt = [self._lent.pop(path) for path in changed]
        if spoilt:
            raise self._read_only(spoilt[0])
        return result

    def _read_only(self, copy: Json) -> WorkflowError:
        about = {"host": socket.gethostname(), "workflow": self._history.workflow}
        name = PureWindowsPath(copy["path"]).name
        return WorkflowError(t("cluster.read_only", name=name, **about))

    def explain(self, error: str) -> str:
        history, host = self._history, socket.gethostname()
        named = {str(path): path.name for path in self._configured if str(path) in error}
        # The top folder tells a path from the end of a URL.
        named |= {m[0]: m[0] for m in _PATH.finditer(error) if os.path.lexists(m[1])}
        named |= dict(paths_in(history.start["args"]))
        copies = history.start.get("copies", {})
        absent = [path for path in named if path not in copies and not os.path.lexists(path)]
        if not absent or "[cluster.queues]" in error:
            return error
        names = series(p if history.starter.operator else named.get(p, p) for p in absent[:3])
        advice = t("cluster.lacks", host=host, names=names, workflow=history.workflow)
        return f"{error}\n{advice}"


def _intact(path: Path, copy: Json) -> bool:
    with suppress(OSError):
        status, alone = path.stat(), list(path.parent.iterdir()) == [path]
        return alone and [status.st_size, status.st_mtime] == list(copy["stamp"])
    return False
