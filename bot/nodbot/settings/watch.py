"""The settings of `watch`."""

from pydantic import Field

from nodbot.settings.fields import Names, Table


class WatchSettings(Table):
    """In each list `*` stands for any text, and a leading `!` leaves out what matches."""

    drafts: bool = False
    authors: Names = []
    labels: Names = []
    branches: Names = []
    backlog: int = Field(default=5, ge=0)
