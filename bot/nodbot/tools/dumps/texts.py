"""A debugger's output as people pass it on: saved, quoted, fenced or coloured."""

import re

from nodbot.tools.dumps import backtraces, windbg
from nodbot.tools.dumps.crash import Crash

_LONGEST_LINE, _MOST_LINES = 2000, 100_000
_NOISE = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]|```|[\u200b\u2060\ufeff\0]")


def read(text: str) -> Crash:
    lines = tidy(text)
    crash = windbg.read(lines)
    return crash if crash.exception or crash.frames or crash.blamed else backtraces.read(lines)


def tidy(text: str) -> list[str]:
    lines = _NOISE.sub("", text).strip().splitlines()[:_MOST_LINES]
    return [" ".join(line[:_LONGEST_LINE].split()).lstrip("> ") for line in lines]


def failure(printed: str) -> str:
    """The line in which a debugger says why it gave nothing."""
    lines = [line for line in tidy(printed) if line]
    telling = [line for line in lines if re.search(r"(?i)error: |not a core|could not|fail", line)]
    return (telling or lines[-1:] or ["-"])[0][:200]
