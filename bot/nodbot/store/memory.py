"""Values that outlive runs. Each key is a TinyDB database of its own, replaced whole."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nodbot.errors import StoreError, WorkflowError
from nodbot.i18n import t
from nodbot.replay.history import FORMAT
from nodbot.store import disk
from nodbot.store.journal import too_new
from nodbot.store.tiny import Damaged, Database, Document

LARGEST = 2**20


class Memory:
    def __init__(self, root: Path, clock: Callable[[], float]) -> None:
        self._root, self._clock = root, clock

    def get(self, key: str, default: Any = None) -> Any:
        with self._locked(self._path(key)) as path:
            found = self._read(path)
        return default if found is None else found["value"]

    def set(self, key: str, value: Any, lifetime: float | None = None) -> None:
        with self._locked(self._path(key)) as path:
            self._write(path, key, value, lifetime)

    def update(self, key: str, change: Callable[[Any], Any], lifetime: float | None = None) -> Any:
        """Replace the value, or None, by what `change` makes of it, with nobody in between."""
        with self._locked(self._path(key)) as path:
            found = self._read(path)
            value = change(found and found["value"])
            self._write(path, key, value, lifetime)
            return value

    def delete(self, key: str) -> None:
        with self._locked(self._path(key)) as path:
            if path.exists():
                path.unlink()
                disk.sync_folder(path.parent)

    def claim(self, key: str, owner: str, lifetime: float | None = None) -> bool:
        """Store `owner` under `key`, unless someone else is there."""
        with self._locked(self._path(key)) as path:
            found = self._read(path)
            if found is not None and found["value"] != owner:
                return False
            self._write(path, key, owner, lifetime)
            return True

    def prune(self) -> None:
        # A kill can leave a write half done. A folder's name gives the lock of the keys in it.
        for path in self._root.glob("memory/*/.*.tmp"):
            with suppress(StoreError), self._locked(path.parent):
                path.unlink(missing_ok=True)
        for path in self._root.glob("memory/*/*.json"):
            with suppress(StoreError), self._locked(path):
                if self._read(path) is None:
                    path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]
        return self._root / "memory" / name[:2] / f"{name}.json"

    @contextmanager
    def _locked(self, path: Path) -> Iterator[Path]:
        with disk.Lock(self._root / "locks" / f"memory-{path.name[0]}"), disk.reporting(path):
            yield path

    def _read(self, path: Path) -> Document | None:
        try:
            [found] = Database(path, "memory").rows.all()
            if found["format"] > FORMAT:
                raise too_new(path, found["format"])
            return found if found["expires"] is None or found["expires"] > self._clock() else None
        except FileNotFoundError:
            return None
        except (Damaged, ValueError, KeyError, TypeError):
            aside = self._root / "damaged" / path.name
            disk.make_folder(aside.parent)
            path.replace(aside)
            raise StoreError(t("store.memory_damaged", path=aside)) from None

    def _write(self, path: Path, key: str, value: Any, lifetime: float | None) -> None:
        try:
            text = json.dumps(value, allow_nan=False)
            fits = len(text) <= LARGEST and json.loads(text) == value
        except (TypeError, ValueError, RecursionError):
            fits = False
        if not fits:
            raise WorkflowError(t("store.memory_value", name=key))
        self._read(path)  # refuses a newer format
        expires = None if lifetime is None else self._clock() + lifetime
        Database(path, "memory").rows.insert(
            {"format": FORMAT, "key": key, "value": value, "expires": expires}
        )
