"""Deterministic work for the built-in workflows. Private: it may change in any release.

Built-in workflows import only this package and the public API, so it also passes on the
helpers that they need from the rest.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from nodbot.cards import Tone
from nodbot.context import Context, Model
from nodbot.definition import P, T, Vet, Workflow
from nodbot.errors import Refused, UsageError
from nodbot.i18n import aside, labelled, sentences, series, shortened, speaking, t
from nodbot.inputs import RunId, Scope
from nodbot.prompts import Worded as prompt_text
from nodbot.replay.report import bill

__all__ = [
    "Model",
    "Refused",
    "RunId",
    "Scope",
    "Tone",
    "UsageError",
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
    "vetted",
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


def vetted(vet: Vet) -> Callable[[Workflow[P, T]], Workflow[P, T]]:
    """`vet` gets the given arguments as JSON, and raises `UsageError` before there is a run."""

    def attach(workflow: Workflow[P, T]) -> Workflow[P, T]:
        workflow.vet = vet
        return workflow

    return attach


def spent(ctx: Context) -> str:
    """What the run's prompts have cost so far, and which models answered, in words. Or nothing."""
    return bill(ctx._session.replay.prompts, models=True)


def setting(ctx: Context, section: str) -> Any:
    """A built-in workflow's own section of the settings, as the run first read it."""
    return ctx._session.read(section)
