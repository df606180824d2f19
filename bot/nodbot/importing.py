"""Makes imports safe in threads, since most libraries are imported only when they are first used.

For `import a.b`, Python locks `a.b` and then `a`. Another thread may hold `a` and need `a.b`, and
one of the two then fails with a deadlock or gets half a module. Taking `a` first prevents that,
as Python does itself from 3.15.
"""

import importlib
import sys
import threading
import time
from functools import cache
from typing import Any

PATIENCE = 20.0  # after that, `a` is taken to be waiting for the very thread that wants `a.b`
_machinery: Any = importlib.import_module("importlib._bootstrap")  # private, so its parts may go
_waited_out: set[str] = set()


@cache
def parents_first() -> None:
    load = getattr(_machinery, "_find_and_load", None)
    if load and not hasattr(_machinery, "_HierarchicalLockManager"):

        def load_after_parent(name: str, *args: Any, **kwargs: Any) -> Any:
            if name not in sys.modules and (parent := name.rpartition(".")[0]) and _free(parent):
                __import__(parent)
            return load(name, *args, **kwargs)

        _machinery._find_and_load = load_after_parent


def _free(package: str) -> bool:
    """Wait until no other thread is importing it, or a package above it."""
    deadline = time.monotonic() + PATIENCE
    while package:
        if _importer(package) in (None, threading.get_ident()):
            package = package.rpartition(".")[0]
        elif package in _waited_out or time.monotonic() > deadline:
            _waited_out.add(package)
            return False
        else:
            time.sleep(0.005)
    return True


def _importer(package: str) -> int | None:
    reference = getattr(_machinery, "_module_locks", {}).get(package)
    return getattr(reference and reference(), "owner", None)
