"""Deterministic work for the built-in workflows. Private: it may change in any release.

Built-in workflows import only this package and the public API, so it also passes on the
helpers that they need from the rest.
"""

from typing import Any

from nodbot.cards import Tone
from nodbot.context import Context
from nodbot.errors import Refused
from nodbot.i18n import aside, labelled, sentences, series, speaking, t
from nodbot.prompts import Worded as prompt_text
from nodbot.replay.report import bill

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
    "spent",
    "t",
]


def spent(ctx: Context) -> str:
    """What the run's prompts have cost so far, and which models answered, in words. Or nothing."""
    return bill(ctx._session.replay.prompts, models=True)


def setting(ctx: Context, section: str) -> Any:
    """A built-in workflow's own section of the settings, as the run first read it."""
    return ctx._session.read(section)
