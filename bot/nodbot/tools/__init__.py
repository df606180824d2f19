"""Deterministic work for the built-in workflows. Private: it may change in any release.

Built-in workflows import only this package and the public API, so it also passes on the
helpers that they need from the rest.
"""

from nodbot.cards import Tone
from nodbot.i18n import aside, labelled, sentences, series, t
from nodbot.prompts import render as prompt_text

__all__ = ["Tone", "aside", "labelled", "prompt_text", "sentences", "series", "t"]
