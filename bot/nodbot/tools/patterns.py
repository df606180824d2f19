"""Regular expressions from a repository, which must not be able to stall or exhaust the bot."""

import re
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from nodbot.i18n import t

LONGEST, LARGEST = 1000, 20_000  # as written, and with its repeats written out
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d[^}]*\}|.", re.S)


class TooSlow(Exception):
    """Carries the pattern at which the time ran out."""


class Allowance:
    """Seconds for all the matching of one review."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds

    def search(self, pattern: str, text: str) -> bool:
        return bool(self._spend(pattern, lambda left: _compiled(pattern).search(text, **left)))

    def find_all(self, pattern: str, text: str) -> list[re.Match[str]]:
        found: list[re.Match[str]] = self._spend(
            pattern, lambda left: list(_compiled(pattern, re.M).finditer(text, **left))
        )
        return found

    def _spend(self, pattern: str, match: Callable[[dict[str, Any]], Any]) -> Any:
        began = time.thread_time()
        try:
            if self._left <= 0:
                raise TimeoutError
            return match({"timeout": self._left, "concurrent": True})
        except (TimeoutError, MemoryError):
            raise TooSlow(pattern) from None
        finally:
            self._left -= time.thread_time() - began


def vet(pattern: str) -> None:
    """Raises `ValueError` for one that cannot be used."""
    if len(pattern) > LONGEST or _size(pattern) > LARGEST:
        raise ValueError(t("rules.pattern_too_large"))
    try:
        _compiled(pattern)
    except Exception as error:  # `regex` reads a few things otherwise than `re` does
        raise ValueError(t("rules.bad_pattern", error=error)) from None


@lru_cache(maxsize=512)
def _compiled(pattern: str, flags: int = 0) -> Any:
    import regex  # unlike `re`, it takes a time limit

    return regex.compile(pattern, flags)


def _size(pattern: str) -> int:
    """`regex` writes repeats out as it compiles, and no time limit covers that."""
    if re.search(r"\(\?(?:#|[a-zA-Z]*x)|\[:", pattern):  # these could hide a bracket from us
        counts = re.findall(r"\{\s*(\d[\d\s]*)", pattern)
        size = len(pattern) * 2 ** pattern.count("+")
        for count in counts:
            size *= int("".join(count.split())) or 1
        return int(size)
    groups: list[list[int]] = [[1]]
    for token in _TOKEN.findall(pattern):
        if token == "(":
            groups.append([1])
        elif token == ")" and len(groups) > 1:
            inner = sum(groups.pop())
            groups[-1].append(inner)
        elif count := re.match(r"\{(\d+)|\+", token):
            groups[-1][-1] *= int(count[1] or 1) + 1
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))
