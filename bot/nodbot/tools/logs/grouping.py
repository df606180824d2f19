"""Decides which words vary, by comparing the distinct messages. Their counts play no part."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from nodbot.tools.logs.words import ANY, VALUE, Words, is_han, is_state, is_telling

FEW = 4  # fewer words than this in one place are different messages
MANY = 24  # this many are values, whatever else speaks against it


class Patterns:
    """Finds a pattern whose `ANY` covers a message's words."""

    def __init__(self, patterns: Iterable[Words] = ()) -> None:
        self._root: dict[str, Any] = {}
        for pattern in patterns:
            if ANY in pattern:
                node = self._root
                for word in pattern:
                    node = node.setdefault(word, {})
                node[""] = pattern

    def covering(self, words: Words) -> Words | None:
        """The most exact one, other than `words` itself."""
        paths, steps = [(self._root, 0)], 0
        while paths and (steps := steps + 1) < 1000:
            node, at = paths.pop()
            if at == len(words):
                if (found := node.get("", words)) != words:
                    return tuple(found)
                continue
            word = words[at]
            if ANY in node and word != ANY and not is_telling(word):
                if is_han(word) and is_han("".join(words[at + 1 : at + 2])):
                    paths.append((node[ANY], at + 2))  # a Chinese name has no fixed length
                paths.append((node[ANY], at + 1))
            if word[0] == ":" and VALUE in node:
                paths.append((node[VALUE], at + 1))
            if word in node:
                paths.append((node[word], at + 1))
        return None


def generalise(messages: Iterable[Words]) -> dict[Words, Words]:
    """The pattern of each message. It does not depend on their order."""
    found = _patterns(messages, set())
    values = {a for row in found.items() for a, b in zip(*row, strict=True) if b == ANY} - {ANY}
    if values:  # a name that varies in one message is a value in others too
        again = _patterns(set(found.values()), values)
        found = {words: again[pattern] for words, pattern in found.items()}
    patterns = Patterns(found.values())
    wider = {pattern: patterns.covering(pattern) for pattern in set(found.values())}
    for words, pattern in found.items():
        while cover := wider[pattern]:
            found[words] = pattern = cover
    return found


def _patterns(messages: Iterable[Words], values: set[str]) -> dict[Words, Words]:
    by_length = defaultdict(list)
    for words in sorted(messages):
        by_length[len(words)].append(words)
    return {
        words: pattern
        for rows in by_length.values()
        for pattern, group in _groups(rows, values)
        for words in group
    }


def _groups(rows: list[Words], values: set[str]) -> Iterator[tuple[Words, list[Words]]]:
    """Divides messages of one length, by the place that varies least, until only values vary."""
    pending = [rows]
    while pending:
        rows = pending.pop()
        if len(rows) == 1:
            yield rows[0], rows
            continue
        columns = [set(column) for column in zip(*rows, strict=True)]
        varying = [i for i, column in enumerate(columns) if len(column) > 1]
        fixed = [
            i for i in varying if not (_is_variable(columns[i]) or columns[i] - {VALUE} <= values)
        ]
        parts = defaultdict(list)
        if fixed or not _has_enough_in_common(columns, varying):
            place = min(fixed or varying, key=lambda i: len(columns[i]))
            for row in rows:
                parts[row[place : place + 1]].append(row)
        else:
            for row in rows:
                parts[tuple(row[i] if is_telling(row[i]) else ANY for i in varying)].append(row)
            if len(parts) == 1:
                yield _pattern(rows[0], varying), rows
                continue
        pending += parts.values()


def _pattern(words: Words, varying: list[int]) -> Words:
    """What is joined by a colon to a word that varies, as in "name:tag", is a value too."""
    return tuple(
        ANY if i in varying else VALUE if i - 1 in varying and word[0] == ":" else word
        for i, word in enumerate(words)
    )


def _is_variable(column: set[str]) -> bool:
    if ANY in column:
        return True
    states = sum(is_state(w) or (w.isupper() and len(w) > 4) for w in column)
    return len(column) + (VALUE in column) >= (MANY if states * 2 >= len(column) else FEW)


def _has_enough_in_common(columns: list[set[str]], varying: list[int]) -> bool:
    """Two fixed words for each place with few values, and one for every two places with many."""
    common = sum(len(column) == 1 and not column & {ANY, VALUE} for column in columns)
    doubtful = [i for i in varying if len(columns[i]) < MANY and ANY not in columns[i]]
    if any(b == a + 1 and not is_han(max(columns[a])) for a, b in pairwise(doubtful)):
        return False  # a phrase
    return common >= 2 * len(doubtful) + (len(varying) - len(doubtful) + 1) // 2
