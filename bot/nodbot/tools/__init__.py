"""Deterministic work for the built-in workflows. Private: it may change in any release.

Built-in workflows import only this package and the public API, so it also passes on the
helpers that they need from the rest.
"""

from typing import Any

from nodbot.cards import Tone
from nodbot.context import Context
from nodbot.errors import Refused
from nodbot.i18n import aside, labelled, sentences, series, speaking, t
from nodbot.prompts import render as prompt_text

__all__ = [
    "Refused",
    "Tone",
    "aside",
    "labelled",
    "prompt_text",
    "sentences",
    "series",
    "setting",
    "speaking",
    "t",
]


def setting(ctx: Context, section: str) -> Any:
    """A built-in workflow's own section of the settings, as the run first read it."""
    return ctx._session.read(section)
