"""Replies that only the asker sees. Unlike a run's messages, they are not kept across restarts."""

import threading
from collections.abc import Callable, Iterator

from nodbot import log
from nodbot.cards import Card
from nodbot.i18n import t
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers.slack import layout
from nodbot_handlers.slack.api import Rejected
from nodbot_handlers.slack.incoming import Origin
from nodbot_handlers.slack.layout import Page
from nodbot_handlers.slack.sending import AS_IS, SlackChannel

PAUSES = (0.5, 2, 5, 15, 30, 0)


def reply(channel: SlackChannel, to: Origin, card: Card, stop: threading.Event) -> None:
    try:
        for page in layout.reply_pages(card):
            _insist(list(_ways(channel, to, page)), stop)
    except Undelivered as error:
        log.get().warning(t("slack.no_reply", user=to.user, error=error))


def _ways(channel: SlackChannel, to: Origin, page: Page) -> Iterator[Callable[[], object]]:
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


def _insist(ways: list[Callable[[], object]], stop: threading.Event) -> None:
    """Take the first way that works, and go round again while Slack is down or busy."""
    for pause in PAUSES:
        errors = []
        for way in ways:
            try:
                way()
                return
            except Undelivered as error:
                errors.append(error)
        last = errors[-1]
        if not pause or isinstance(last, Rejected) or stop.wait(last.wait or pause):
            raise last
