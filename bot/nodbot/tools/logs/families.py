"""Joins templates that differ only in what looks like a value, however few or long those are.

It is done once a log has been read, and changes only ids and texts. Its evidence is weaker than
that of `grouping`, so errors take no part, and a word of a state or of trouble always stays.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache, reduce
from itertools import groupby
from operator import and_

from nodbot.tools.logs.words import (
    ANY,
    VALUE,
    Words,
    is_han,
    is_state,
    is_telling,
    may_fail,
    plain,
    threes,
)

_ENCLOSED, _NAME = "(", "?"  # the hints that are put before a word
_ROUNDS, _RUNS = 4, 4
_PAIRS = (rf"\{a}(?>[^\{a}\{b}]|\{a}[^\{a}\{b}]*+\{b})*+\{b}" for a, b in ("()", "[]", "{}", "<>"))
_ENCLOSURE = re.compile("|".join([*_PAIRS, '"[^"]*+"', "(?<!w)'[^']*+'(?!w)"]))
_NAMED = {"user", "account", "host", "database", "table", "queue", "topic", "bucket"}
_TROUBLE = re.compile(
    "(?i)no|not|out|too|bad|lost|dead|down|full|busy|reset|broken|missing|offline|invalid|illegal"
    "|expired|exceeded|rejected|forbidden|warning|critical"
    "|un(?:known|expected|authorized|available|healthy)"
)


def hinted(words: Words, gaps: Words) -> Words:
    """The words, with a hint on each whose place or spelling suggests a value."""
    hints = dict.fromkeys(_names(words, gaps), _NAME)
    hints |= dict.fromkeys(_enclosed(words, gaps), _ENCLOSED)
    return tuple(
        word if word in (ANY, VALUE) or after.lstrip()[:1] == "=" else hints.get(i, "") + word
        for i, (word, after) in enumerate(zip(words, gaps[1:], strict=True))
    )


def bare(words: Words) -> Words:
    return tuple(word.lstrip(_ENCLOSED + _NAME) for word in words)


def _enclosed(words: Words, gaps: Words) -> Iterator[int]:
    outline = "w".join(gaps).replace(VALUE, "")  # a "w" for each word, since gaps have no letters
    for match in _ENCLOSURE.finditer(outline):
        start = outline.count("w", 0, match.start())
        inside = words[start : start + match[0].count("w")]
        if not any(map(_alarms if len(inside) > 1 else _matters, inside)):
            yield from range(start, start + len(inside))


def _names(words: Words, gaps: Words) -> Iterator[int]:
    for i in range(1, len(words)):
        previous, before, word, after = words[i - 1], gaps[i], words[i], gaps[i + 1]
        if ":" in before and len(words) - i <= 3 and not any(map(_matters, words[i:])):
            yield from range(i, len(words))
        elif _is_name(previous, before, word, after) and not _matters(word):
            yield i


def _is_name(previous: str, before: str, word: str, after: str) -> bool:
    if ":" in before and after != " ":  # as in "owner: ann,"
        return True
    if after.startswith("("):  # an object, and not a function
        return word[0].isupper()
    if word.isupper():
        return "_" in word
    proper = word.istitle() and not previous.isupper()
    return "-" in word or (before == " " and (proper or previous.lower() in _NAMED))


@lru_cache(maxsize=4096)
def _alarms(word: str) -> bool:
    """All Chinese counts, since its words of trouble cannot be told by single characters."""
    return is_han(word[0]) or is_telling(word) or may_fail(word) or bool(_TROUBLE.fullmatch(word))


def _matters(word: str) -> bool:
    return is_state(word) or _alarms(word)


def unite(templates: Collection[Words], errors: set[Words]) -> dict[Words, tuple[Words, Words]]:
    """For each `hinted` template, what its family is known by, and the words to show for it."""
    found, members = _widest(templates, errors), defaultdict(list)
    for hints, words in found.items():
        members[plain(words)].append(hints)
    united = {}
    for form, family in members.items():
        counts = [Counter(bare(hints)) for hints in family]
        shared = reduce(and_, counts)
        for hints, own in zip(family, counts, strict=True):
            pairs = zip(bare(hints), found[hints], strict=True)
            united[hints] = form, tuple(a if own[a] == shared[a] else b for a, b in pairs)
    return united


def _widest(templates: Collection[Words], errors: set[Words]) -> dict[Words, Words]:
    """Leaves words out of each template, for as long as that lets it meet another."""
    found = moved = {hints: bare(hints) for hints in templates}
    slots = {(a, c) for words in found.values() for a, b, c in threes(plain(words)) if b == VALUE}
    choices = {hints: _choices(hints, slots) for hints in templates}
    offers = defaultdict(set)  # by their hashes: for a form, those that are it or can become it
    for _ in range(_ROUNDS):
        for hints, words in moved.items():
            own = hash(plain(words))
            for key in (own, *(hash(form) for _, form in _wider(words, choices[hints]))):
                offers[key].add(own)
        moved = {}
        for hints, words in found.items():
            for wider, form in _wider(words, choices[hints]):
                if len(offers[hash(form)]) > 1 and form not in errors:
                    moved[hints] = wider
                    break
        if not moved:
            break
        found = found | moved
    return found


def _choices(hints: Words, slots: set[tuple[str, str]]) -> dict[frozenset[int], int]:
    """Places that may be left out, the likeliest first, and how many words must then be left.

    A word with no hint counts too, if its neighbours have a value between them elsewhere.
    """
    places = [
        i
        for i, (a, b, c) in enumerate(threes(bare(hints)))
        if b != hints[i] or (a and (a, c) in slots and b not in (ANY, VALUE) and not _matters(b))
    ]
    choices: dict[frozenset[int], int] = {}
    for some, least in ([i for i in places if hints[i][0] == _ENCLOSED], 2), (places, 3):
        runs = [[i for _, i in run] for _, run in groupby(enumerate(some), lambda x: x[1] - x[0])]
        for choice in filter(None, [*runs[:_RUNS], some]):
            choices.setdefault(frozenset(choice), least)
    return choices


def _wider(words: Words, choices: dict[frozenset[int], int]) -> Iterator[tuple[Words, Words]]:
    for places, least in choices.items():
        wider = tuple([VALUE if i in places else word for i, word in enumerate(words)])
        if wider != words and len(form := plain(wider)) - form.count(VALUE) >= least:
            yield wider, form
