"""Whether a generator is suspended in a `finally` block.

A cancel is raised at the next step. If the work had just ended, that step is the clean-up itself,
and raising there would skip it. Nothing at run time says that a frame has entered `finally` with no
exception, so this looks at the source.
"""

import ast
import linecache
from contextlib import suppress
from types import FrameType


def in_finally(frame: FrameType) -> bool:
    source = frame.f_globals.get("__source__")  # as it was loaded; the file may have been edited
    with suppress(SyntaxError):
        tree = ast.parse(source or "".join(linecache.getlines(frame.f_code.co_filename)))
        return any(
            node.finalbody[0].lineno <= frame.f_lineno <= (node.end_lineno or 0)
            for node in ast.walk(tree)
            if isinstance(node, ast.Try | ast.TryStar) and node.finalbody
        )
    return False
