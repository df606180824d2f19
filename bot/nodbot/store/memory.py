"""Values that outlive runs."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from nodbot import nesting
from nodbot.errors import WorkflowError
from nodbot.i18n import t

T = TypeVar("T")
Record = dict[str, Any]  # its key, its value, and when it expires
LARGEST = 2**20


def name_of(key: str) -> str:
    """A key may be any text, of any length. It is kept under this name."""
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]


class Memory(ABC):
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock

    def get(self, key: str, default: Any = None) -> Any:
        found = self._peek(name_of(key))
        return default if found is None else found["value"]

    def set(self, key: str, value: Any, lifetime: float | None = None) -> None:
        name = name_of(key)
        self._alone(name, lambda: self._write(name, key, value, lifetime))

    def update(self, key: str, change: Callable[[Any], Any], lifetime: float | None = None) -> Any:
        """Replace the value, or None, by what `change` makes of it, with nobody in between.

        After an outage `change` may be called again. Only its last result counts.
        """

        def work() -> Any:
            found = self._live(name)
            value = change(found and found["value"])
            self._write(name, key, value, lifetime)
            return value

        return self._alone(name := name_of(key), work)

    def delete(self, key: str) -> None:
        name = name_of(key)
        self._alone(name, lambda: self._remove(name))

    def claim(self, key: str, owner: str, lifetime: float | None = None) -> bool:
        """Store `owner` under `key`, unless someone else is there."""

        def work() -> bool:
            found = self._live(name)
            if found is not None and found["value"] != owner:
                return False
            self._write(name, key, owner, lifetime)
            return True

        return self._alone(name := name_of(key), work)

    def _peek(self, name: str) -> Record | None:
        return self._alone(name, lambda: self._live(name))

    def _live(self, name: str) -> Record | None:
        found = self._read(name)
        if found and (found["expires"] is None or found["expires"] > self._clock()):
            return found
        return None

    def _write(self, name: str, key: str, value: Any, lifetime: float | None) -> None:
        try:
            nesting.check(value)
            text = json.dumps(value, allow_nan=False)
            fits = len(text) <= LARGEST and json.loads(text) == value
        except (TypeError, ValueError, RecursionError):
            fits = False
        if not fits:
            raise WorkflowError(
                t("store.memory_value", name=key, limit=LARGEST >> 20, deep=nesting.DEEPEST)
            )
        expires = None if lifetime is None else self._clock() + lifetime
        self._put(name, {"key": key, "value": value, "expires": expires})

    @abstractmethod
    def prune(self) -> None:
        """Delete what has expired."""

    @abstractmethod
    def _alone(self, name: str, work: Callable[[], T]) -> T:
        """Do the work while nobody else can change what has this name."""

    @abstractmethod
    def _read(self, name: str) -> Record | None: ...

    @abstractmethod
    def _put(self, name: str, record: Record) -> None: ...

    @abstractmethod
    def _remove(self, name: str) -> None: ...
