"""A person's chat, and the channel that delivers to it."""

import secrets
from collections.abc import Set

from nodbot.app import App
from nodbot.people import Conversation
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Progress
from nodbot.runtime.posts import Post


class WebChannel:
    def __init__(self, app: App) -> None:
        self._app = app

    def send(self, post: Post, to: Conversation, receipt: Json, anchor: Json) -> Progress:
        return Progress({"id": to.id, "item": secrets.token_hex(6)}, True)

    def members(self, group: str) -> Set[str]:
        return set()
