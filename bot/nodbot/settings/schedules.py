"""The settings of schedules.

Only their shape is checked here. What the values mean is checked for each schedule by itself, so
that a bad one does not keep the server from starting the others.
"""

from typing import Annotated, Any

from pydantic import Field, PlainValidator

from nodbot.i18n import t
from nodbot.settings.fields import Names, Table


def _arguments(value: Any) -> Any:
    if isinstance(value, dict | str):
        return value
    words = value if isinstance(value, list) else [value]
    if any(isinstance(word, dict | list) for word in words):
        raise ValueError(t("schedule.bad_args"))
    return [str(word).lower() if isinstance(word, bool) else str(word) for word in words]


class ScheduleSettings(Table):
    run: str = Field(min_length=1)
    args: Annotated[dict[str, Any] | list[str] | str, PlainValidator(_arguments)] = []
    cron: str | None = None
    every: str | None = None
    timezone: str | None = None
    to: Names = []
