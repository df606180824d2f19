"""The settings of `watch`."""

from nodbot.settings.fields import Table


class WatchSettings(Table):
    drafts: bool = False
