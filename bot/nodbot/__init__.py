"""Code drives the work, a model only analyses, and a person approves.

The names in `__all__`, here, in `nodbot.testing` and in `nodbot.agent`, are the public API. The
rest is private.
"""

from nodbot.cards import Button, Card, Section
from nodbot.context import Context
from nodbot.definition import workflow
from nodbot.errors import Blocked, Cancelled, Expired, NotDone, StepFailed
from nodbot.inputs import File, Folder, Repo
from nodbot.people import Answer, Person
from nodbot.steps import AskUser, Call, Delegate, Effect, Flow, Parallel, Prompt, Say, Sleep, Start

__all__ = [
    "Answer",
    "AskUser",
    "Blocked",
    "Button",
    "Call",
    "Cancelled",
    "Card",
    "Context",
    "Delegate",
    "Effect",
    "Expired",
    "File",
    "Flow",
    "Folder",
    "NotDone",
    "Parallel",
    "Person",
    "Prompt",
    "Repo",
    "Say",
    "Section",
    "Sleep",
    "Start",
    "StepFailed",
    "workflow",
]
