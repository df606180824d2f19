"""The tools that a host is offered."""

from typing import NamedTuple

from nodbot import arguments
from nodbot.definition import AnyWorkflow
from nodbot.i18n import t
from nodbot.people import Person
from nodbot.replay.history import Json
from nodbot.runtime.setup import Setup
from nodbot_handlers import starting

FOR_RUNS = CONTINUE, STATUS, CANCEL = "continue_run", "run_status", "cancel_run"
# Some hosts send whatever has no type as a string.
_ANY = [{"type": kind} for kind in ("string", "number", "boolean", "null", "object")]


class Tool(NamedTuple):
    name: str
    description: str
    schema: Json


def listed(setup: Setup, person: Person) -> list[Tool]:
    found = [_starter(w) for w in setup.workflows.commands() if starting.offered(setup, person, w)]
    run = {"run_id": {"type": "string"}}
    reply = {
        "step": {"type": "integer", "description": t("mcp.about_step")},
        "input": {
            "anyOf": [*_ANY, {"type": "array", "items": {}}],
            "description": t("mcp.about_input"),
        },
        "error": {"type": "string", "description": t("mcp.about_error")},
    }
    about = f"{t('mcp.about_continue')}\n{t('mcp.rules')}"  # not every host reads `instructions`
    return [
        *found,
        Tool(CONTINUE, about, _object(run | reply, "run_id", "step")),
        Tool(STATUS, t("mcp.about_status"), _object(run, "run_id")),
        Tool(CANCEL, t("mcp.about_cancel"), _object(run, "run_id")),
    ]


def _starter(workflow: AnyWorkflow) -> Tool:
    schema = arguments.schema(workflow)
    schema["properties"]["to"] = {"type": "string", "description": t("mcp.about_to")}
    return Tool(workflow.name, f"{workflow.help}\n\n{t('mcp.about_start')}".strip(), schema)


def _object(properties: Json, *required: str) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}
