"""Replies that only the asker sees. Unlike a run's messages, they are not kept across restarts."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from nodbot.cards import Card
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers.slack import layout
from nodbot_handlers.slack.incoming import Origin
from nodbot_handlers.slack.layout import Page
from nodbot_handlers.slack.sending import AS_IS, SlackChannel
from nodbot_handlers.turns import Step


def steps(channel: SlackChannel, to: Origin, card: Card) -> list[Step]:
    return [partial(_send, channel, to, page) for page in layout.reply_pages(card)]


def _send(channel: SlackChannel, to: Origin, page: Page) -> object:
    """By the first way that works."""
    *ways, last = _ways(channel, to, page)
    for way in ways:
        with suppress(Undelivered):
            return way()
    return last()


def _ways(channel: SlackChannel, to: Origin, page: Page) -> Iterator[Step]:
    here = {"channel": to.channel, "thread_ts": to.thread}
    if to.response_url:  # needs no membership, and is good for five uses in half an hour
        private = {"response_type": "ephemeral", "replace_original": False}
        place = {"thread_ts": to.thread} if to.thread else {}
        yield lambda: channel.api.respond(to.response_url, private | place | AS_IS | page.message())
    if to.in_direct_message:
        yield lambda: channel.say("chat.postMessage", page, **here, **AS_IS)
    else:
        yield lambda: channel.say("chat.postEphemeral", page, **here, user=to.user, parse="none")
        yield lambda: channel.say("chat.postMessage", page, channel=to.user, **AS_IS)
