"""The settings of schedules."""

from nodbot.settings.fields import Names, Table


class ScheduleSettings(Table):
    run: str
    to: Names = []
