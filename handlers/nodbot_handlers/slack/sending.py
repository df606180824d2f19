"""Slack as a channel for the outbox. Each `send` takes one step towards showing a post.

A receipt says what is there already:

    id, thread   where the message landed
    under        the thread that its pages go into, if any
    pages        for each page, its `ts` and a digest of what it shows
    files        for each attachment, by digest: "" once uploaded, or why it cannot be
    moved        the channel that would not take it, if it went to a direct message instead
"""

import copy
import json
from collections import Counter
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from functools import partial

from nodbot.app import App
from nodbot.cards import Card
from nodbot.i18n import phrase, t
from nodbot.people import Conversation
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Progress, Undelivered
from nodbot.runtime.posts import Post
from nodbot_handlers.outgoing import Source, digest, is_long, sources
from nodbot_handlers.slack import blocks, layout
from nodbot_handlers.slack.api import LARGEST, LARGEST_MB, Api, Rejected
from nodbot_handlers.slack.directory import Directory
from nodbot_handlers.slack.layout import Page
from nodbot_handlers.turns import Turns

UPLOAD_TRIES = 3
# Slack must neither read the fallback text as markup, nor fetch what a link points to.
AS_IS = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
SHUT_OUT = {
    "channel_not_found", "is_archived", "not_in_channel", "restricted_action",
    "restricted_action_read_only_channel", "restricted_action_thread_only_channel",
}  # fmt: skip
_GONE = {"cant_update_message", "edit_window_closed", "message_not_found"}
_NO_THREAD = {
    "cannot_reply_to_message", "restricted_action_non_threadable_channel",
    "restricted_action_thread_locked", "thread_not_found",
}  # fmt: skip
_BAD_LAYOUT = {"invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long"}


class SlackChannel:
    def __init__(self, app: App, api: Api) -> None:
        self._app, self.api, self.directory = app, api, Directory(api)
        self.turns = Turns(app, "slack", Rejected)  # a place is a channel and who typed there
        self._failed_uploads: Counter[str] = Counter()

    def members(self, group: str) -> Set[str]:
        return self.directory.members(group)

    def send(self, post: Post, to: Conversation, receipt: Json, anchor: Json) -> Progress:
        if receipt:
            receipt = copy.deepcopy(receipt)
        else:
            receipt = _blank(anchor["id"], anchor["thread"]) if anchor else _blank(to.id, to.thread)
        if change := next(self._changes(post, receipt), None):
            # The rest of a run is in a thread of its own, where nothing can overtake it.
            first = post.kind == "header" and not receipt["pages"]
            place = (to.id, post.starter.id) if first else ()
            try:
                with self.turns.take(place, post.run, awaited=first):
                    change()
            except Rejected as error:
                receipt = self._elsewhere(post, receipt, error)
        return Progress(receipt, next(self._changes(post, receipt), None) is None)

    def _elsewhere(self, post: Post, receipt: Json, error: Rejected) -> Json:
        """A receipt that begins again in a place that may take the post."""
        if error.code in _NO_THREAD and receipt["under"]:
            return _blank(receipt["id"])
        if error.code not in SHUT_OUT:
            raise error
        way, _, user = post.fallback.id.partition(":") if post.fallback else ("", "", "")
        if way == "slack" and "moved" not in receipt:
            return _blank(user) | {"moved": receipt["id"]}
        raise Undelivered(cannot_post(receipt["id"], error.code, self.api.identity.name))

    def _changes(self, post: Post, receipt: Json) -> Iterator[Callable[[], None]]:
        """What is still to do, in order. Each change notes itself in the receipt."""
        bot = self.api.identity.name
        card, files, notes = _attached(post.card, receipt["files"])
        if "moved" in receipt:
            notes.append(t("slack.moved", bot=bot))
        before, after = layout.pages(replace(post, card=card), notes, bot, files=bool(files))
        shown, number = receipt["pages"], 0
        parts: list[Page | Source] = [*before, *files, *after]
        for part in parts:
            if isinstance(part, Source):
                if part.digest not in receipt["files"]:
                    yield partial(self._attach, part, receipt)
                continue
            if number >= len(shown) or shown[number]["digest"] != digest(part.message()):
                yield partial(self._show, part, number, receipt)
            number += 1
        if len(shown) > number:
            yield partial(self._remove_last, receipt)

    def _show(self, page: Page, number: int, receipt: Json) -> None:
        shown, mark = receipt["pages"], digest(page.message())
        if number < len(shown):
            try:
                self.say(
                    "chat.update", page, channel=receipt["id"], ts=shown[number]["ts"], parse="none"
                )
                shown[number]["digest"] = mark
                return
            except Rejected as error:
                if error.code not in _GONE:
                    raise
        sent = self.say(
            "chat.postMessage", page, channel=receipt["id"], thread_ts=receipt["under"], **AS_IS
        )
        shown[number : number + 1] = [{"ts": sent["ts"], "digest": mark}]
        # A post to a user's id lands in a conversation with an id of its own, which updates need.
        receipt.update(id=sent["channel"], thread=receipt["under"] or shown[-1]["ts"])

    def say(self, method: str, page: Page, **arguments: Json) -> Json:
        """Should Slack refuse the layout, the words still arrive, and an answer can be typed."""
        try:
            return self.api.call(method, **arguments, **page.message())
        except Rejected as error:
            if error.code not in _BAD_LAYOUT:
                raise
            self._app.report(t("slack.sent_bare", error=error))
            return self.api.call(method, **arguments, **page.message(bare=True))

    def _remove_last(self, receipt: Json) -> None:
        try:
            self.api.call("chat.delete", channel=receipt["id"], ts=receipt["pages"][-1]["ts"])
        except Rejected as error:
            if error.code not in (*_GONE, "cant_delete_message"):
                raise
        receipt["pages"].pop()

    def _attach(self, file: Source, receipt: Json) -> None:
        """A file that cannot be attached must not hold up the question after it."""
        try:
            trouble = self._upload(file, receipt)
        except Rejected as error:
            trouble = str(error)
        except OSError as error:
            trouble = t("common.sentence", text=phrase(error.strerror))
        receipt["files"][file.digest] = trouble
        self._failed_uploads.pop(file.digest, None)

    def _upload(self, file: Source, receipt: Json) -> str:
        _, content = file.read(LARGEST, self._app.masker.text)
        if not content:
            return t("slack.bad_size", limit=LARGEST_MB)
        slot = self.api.call("files.getUploadURLExternal", filename=file.name, length=len(content))
        try:
            self.api.put_file(slot["upload_url"], content)
        except Undelivered as error:  # files have a host of their own, which a firewall may block
            self._failed_uploads[file.digest] += 1
            if self._failed_uploads[file.digest] < UPLOAD_TRIES:
                raise
            return str(error)
        self.api.call(
            "files.completeUploadExternal",
            files=json.dumps([{"id": slot["file_id"], "title": file.name}]),
            channel_id=receipt["id"],
            thread_ts=receipt["under"],
        )
        return ""


def cannot_post(channel: str, code: str, bot: str) -> str:
    if channel.startswith(("U", "W", "D")):
        return t("slack.cannot_write", id=channel, code=code)
    return t("slack.cannot_post", id=channel, code=code, bot=bot)


def _blank(id: str, thread: str = "") -> Json:
    return {"id": id, "thread": thread, "under": thread, "pages": [], "files": {}}


def _attached(card: Card, troubles: Json) -> tuple[Card, list[Source], list[str]]:
    """The card without what is attached, the attachments, and a note on each."""
    long = is_long(card.diff, blocks.PIECE, blocks.size)
    wanted = sources(card, diff=long)
    if long and not troubles.get(wanted[0].digest):
        card = replace(card, diff="")
    notes = [
        t("platform.not_attached", name=file.name, why=why)
        if (why := troubles.get(file.digest))
        else t("slack.attached", name=file.name)
        for file in wanted
    ]
    return card, [file for file in wanted if not troubles.get(file.digest)], notes
