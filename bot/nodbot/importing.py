"""Makes imports safe in threads, since most libraries are imported only when they are first used.

For `import a.b`, Python locks `a.b` and then `a`. Another thread may hold `a` and need `a.b`, and
one of the two then fails with a deadlock or gets half a module. Taking `a` first prevents that.
"""

import importlib
import sys
from functools import cache
from typing import Any


@cache
def parents_first() -> None:
    machinery: Any = importlib.import_module("importlib._bootstrap")
    if load := getattr(machinery, "_find_and_load", None):  # private, so it may go

        def load_after_parent(name: str, *args: Any) -> Any:
            if name not in sys.modules and (parent := name.rpartition(".")[0]):
                __import__(parent)
            return load(name, *args)

        machinery._find_and_load = load_after_parent
