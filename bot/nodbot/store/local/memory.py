"""Each key is a TinyDB database of its own, replaced whole."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from nodbot.errors import StoreError
from nodbot.i18n import t
from nodbot.replay.history import FORMAT
from nodbot.store import disk
from nodbot.store.journal import too_new
from nodbot.store.memory import Memory, Record, T
from nodbot.store.tiny import Damaged, Database

DAMAGE = (Damaged, ValueError, KeyError, TypeError)


def read(path: Path) -> Record:
    """Changes nothing. Raises `Unreadable` for a newer format, or any of `DAMAGE`."""
    [found] = Database(path, "memory").rows.all()
    if found["format"] > FORMAT:
        raise too_new(path, found["format"])
    expires = found["expires"] and float(found["expires"])
    return {"key": found["key"], "value": found["value"], "expires": expires}


class LocalMemory(Memory):
    def __init__(self, root: Path, clock: Callable[[], float]) -> None:
        super().__init__(clock)
        self._root = root

    def prune(self) -> None:
        # A kill can leave a write half done. A folder's name gives the lock of the keys in it.
        for path in self._root.glob("memory/*/.*.tmp"):
            with suppress(StoreError):
                self._alone(path.parent.name, partial(path.unlink, missing_ok=True))
        for path in self._root.glob("memory/*/*.json"):
            with suppress(StoreError):
                self._alone(path.stem, partial(self._expire, path))

    def _expire(self, path: Path) -> None:
        if self._live(path.stem) is None:
            path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._root / f"memory/{name[:2]}/{name}.json"

    def _alone(self, name: str, work: Callable[[], T]) -> T:
        with disk.Lock(self._root / f"locks/memory-{name[0]}"):
            try:
                return work()
            except OSError as error:
                raise disk.failure(self._path(name), error) from error

    def _read(self, name: str) -> Record | None:
        try:
            return read(path := self._path(name))
        except FileNotFoundError:
            return None
        except DAMAGE:
            aside = self._root / "damaged" / path.name
            disk.make_folder(aside.parent)
            path.replace(aside)
            raise StoreError(t("store.memory_damaged", path=aside)) from None

    def _put(self, name: str, record: Record) -> None:
        self._read(name)  # refuses a newer format
        Database(self._path(name), "memory").rows.insert({"format": FORMAT, **record})

    def _remove(self, name: str) -> None:
        if (path := self._path(name)).exists():
            path.unlink()
            disk.sync_folder(path.parent)
