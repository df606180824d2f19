"""Where runs are kept. `local` does it for one machine, and `nodbot.cluster` for many."""

from nodbot.store.disk import Busy
from nodbot.store.files import Files, RunFiles
from nodbot.store.index import Index, Row
from nodbot.store.journal import Conflict, Deposed, Journal, Missing, Unreadable
from nodbot.store.local import LocalStore
from nodbot.store.memory import Memory
from nodbot.store.store import Store

__all__ = [
    "Busy",
    "Conflict",
    "Deposed",
    "Files",
    "Index",
    "Journal",
    "LocalStore",
    "Memory",
    "Missing",
    "Row",
    "RunFiles",
    "Store",
    "Unreadable",
]
