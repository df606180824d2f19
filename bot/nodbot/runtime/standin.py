"""The hidden workflow that stands in, on the server, for a step of a laptop's run.

It only asks. So cards, reminders, expiry, quorum and the judge are those of any other run.
"""

from contextlib import suppress
from typing import Any, NotRequired

from typing_extensions import TypedDict

from nodbot.definition import workflow
from nodbot.errors import Expired
from nodbot.replay.history import Json
from nodbot.replay.questions import Described
from nodbot.steps import Flow


@workflow
def _laptop_question(shown: dict[str, Any], policy: dict[str, Any]) -> Flow[None]:
    with suppress(Expired):  # it is the laptop's step that fails, and that can be retried
        yield from Described(shown, policy, _type(shown["control"]))


def _type(control: Json) -> Any:
    """As much of the laptop's type as the control tells, so that a slip is caught at the click."""
    if control["kind"] != "form":
        return {"text": str, "number": int | float}.get(control["kind"], Any)
    fields = {
        field["name"]: _type(field) if field["required"] else NotRequired[_type(field)]
        for field in control["fields"]
    }
    return TypedDict("Form", fields)  # type: ignore[operator]


WORKFLOW = _laptop_question
