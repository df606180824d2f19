"""Descriptors that must close when the bot dies, such as locks and its port.

A step may fork, as `multiprocessing` does, and such children outlive a kill of the bot.
"""

import os
import sys

withheld: set[int] = set()  # take a descriptor out before closing it


def _let_go() -> None:
    """Each number stays in use, since the child has objects that may yet close it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    while withheld:
        os.dup2(nothing, withheld.pop(), inheritable=False)
    os.close(nothing)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go)
