"""Texts for people. `t("area.name")` is `name` in `data/text/LANGUAGE/area.toml`.

English that is written elsewhere (docstrings, rules, libraries) goes through `phrase`, which looks
it up in `data/text/LANGUAGE/phrases.toml`.
"""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from nodbot.bundled import DATA

LANGUAGES = ("en", "zh")
_LONGEST_PHRASE = 1000

_language: ContextVar[str] = ContextVar("language")
_default = "en"


def speak(language: str) -> None:
    """Set the language of the whole process. A new thread does not inherit `speaking`."""
    global _default
    _default = language


@contextmanager
def speaking(language: str) -> Iterator[None]:
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def t(key: str, /, **values: object) -> str:
    """The text for `key`, in English where there is no other. `count=1` prefers `name_one`."""
    area, _, name = key.partition(".")
    if name not in (texts := catalogue(area)):
        texts = _catalogue("en", area)
    if values.get("count") == 1 and f"{name}_one" in texts:
        name += "_one"
    return texts[name].format_map(values)


def phrase(english: object) -> str:
    """The phrasebook's translation, or the text as it is. A `{name}` there stands for any text."""
    text, book = str(english), catalogue("phrases")
    if not book or len(text) > _LONGEST_PHRASE:
        return text
    if (line := " ".join(text.split())) in book:
        return book[line]
    for known in (known for known in book if "{" in known):
        if match := re.fullmatch(re.sub(r"\\{(\w+)\\}", r"(?P<\1>.+?)", re.escape(known)), line):
            return book[known].format_map({k: phrase(v) for k, v in match.groupdict().items()})
    return text


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest known word, ready to follow another, or nothing."""
    names = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word[:100].casefold(), names, n=1, cutoff=cutoff)
    return sentences(["", t("common.did_you_mean", name=names[near[0]])]) if near else ""


def shortened(text: str, length: int) -> str:
    """Mask it first, or half a secret would show."""
    return text if len(text) <= length else text[: length - 1] + "…"


def one_line(text: str) -> str:
    """With one space for each run of spaces and of what cannot be printed."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


# Punctuation differs between languages too.


def series(items: Iterable[str]) -> str:
    return t("common.comma").join(items)


def clauses(items: Iterable[str]) -> str:
    return t("common.semicolon").join(items)


def sentences(items: Iterable[str]) -> str:
    return t("common.space").join(items)


def labelled(name: str, value: object) -> str:
    return t("common.labelled", name=name, value=value) if name else str(value)


def aside(text: str, note: str) -> str:
    return t("common.aside", text=text, note=note) if note else text


def catalogue(area: str) -> dict[str, str]:
    """An area's texts in the present language, which may have none."""
    return _catalogue(_language.get(_default), area)


@cache
def _catalogue(language: str, area: str) -> dict[str, str]:
    path = DATA / "text" / language / f"{area}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.exists() else {}
