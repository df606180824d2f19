"""Deterministic work for the built-in workflows. Private: it may change in any release.

Built-in workflows import only this package and the public API, so it also passes on the
helpers that they need from the rest.
"""

from typing import Any, NamedTuple

from nodbot.cards import Tone
from nodbot.context import Context, Model
from nodbot.definition import P, T, Workflow
from nodbot.errors import Refused
from nodbot.i18n import aside, labelled, sentences, series, shortened, speaking, t
from nodbot.inputs import RunId
from nodbot.prompts import Worded as prompt_text
from nodbot.replay.report import bill

__all__ = [
    "Model",
    "Refused",
    "RunId",
    "Tone",
    "answerers",
    "aside",
    "labelled",
    "model_named",
    "personal",
    "prompt_text",
    "sentences",
    "series",
    "setting",
    "shortened",
    "speaking",
    "spent",
    "t",
]


class Answerer(NamedTuple):
    """A model's name under `[models]`, and the versions of the templates that it was sent."""

    name: str
    templates: dict[str, str]


def answerers(ctx: Context, count: int) -> list[Answerer]:
    """Who was asked last by each of the run's last `count` prompts: a fallback, if one was."""
    slots = ctx._session.replay.prompts
    tabs = [slot.tab for slot in slots[len(slots) - count :]]
    return [Answerer(tab.get("alias", ""), tab.get("templates", {})) for tab in tabs]


def model_named(ctx: Context, name: str | None) -> Model | None:
    """`[models.NAME]` as the run first read it. With no name, the workflow's own model."""
    if name is None:
        return ctx.model
    found = ctx._session.read(f"models.{name}")
    return Model(**found) if found else None


def personal(workflow: Workflow[P, T]) -> Workflow[P, T]:
    """Its runs post no header, stay with the card that was clicked, and are hidden from others."""
    workflow.personal = True
    return workflow


def spent(ctx: Context) -> str:
    """What the run's prompts have cost so far, and which models answered, in words. Or nothing."""
    return bill(ctx._session.replay.prompts, models=True)


def setting(ctx: Context, section: str) -> Any:
    """A built-in workflow's own section of the settings, as the run first read it."""
    return ctx._session.read(section)
