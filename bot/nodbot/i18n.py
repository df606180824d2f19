"""Texts for people. `t("area.name")` is `name` in `data/text/LANGUAGE/area.toml`."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from nodbot.bundled import DATA

_language: ContextVar[str] = ContextVar("language", default="en")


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
    texts = _catalogue(_language.get(), area)
    if name not in texts:
        texts = _catalogue("en", area)
    if values.get("count") == 1 and f"{name}_one" in texts:
        name += "_one"
    return texts[name].format_map(values)


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, with a space before it, or nothing."""
    names = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word[:100].casefold(), names, n=1)
    return " " + t("common.did_you_mean", name=names[near[0]]) if near else ""


@cache
def _catalogue(language: str, area: str) -> dict[str, str]:
    path = DATA / "text" / language / f"{area}.toml"
    return tomllib.loads(path.read_text("utf-8")) if path.exists() else {}
