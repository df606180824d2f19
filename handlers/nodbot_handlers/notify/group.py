"""A WeCom group's webhook. A notice is a row of steps: its pages, and its files among them.

What is left of one is `done`, the count of steps so far; `notes` on the files that could not go;
and `media`, the id of a file that is uploaded and not yet posted.
"""

import base64
import hashlib
import json
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urljoin

from nodbot.cards import Card
from nodbot.i18n import t
from nodbot.nesting import from_json
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Later, Undelivered
from nodbot.settings.platforms import GroupWebhook
from nodbot_handlers.notify import attachments, hooks
from nodbot_handlers.notify.attachments import Attachment
from nodbot_handlers.notify.notices import Notice, Notifier
from nodbot_handlers.outgoing import MB, Source, digest
from nodbot_handlers.wecom import markdown

PAGE, LONGEST_TEXT = 4096, 12_000
SMALLEST_FILE, LARGEST_IMAGE, LARGEST_FILE = 6, 2 * MB, 20 * MB
# WeCom allows 20 a minute, and counts them when they arrive.
MOST, WINDOW = 18, 62.0
_BAD_MEDIA_ID, _TOO_OFTEN, _BUSY = 40007, 45009, (-1, 45033)
_CLOSED = range(93000, 93009)  # a bad key, or a webhook that is switched off or out of its group


class Rejected(Undelivered):
    """WeCom will not take this one request."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(t("notify.rejected", reason=reason))
        self.code = code


class WeComGroup(Notifier[GroupWebhook]):
    def deliver(self, notice: Notice, settings: GroupWebhook, left: Json) -> Json:
        left = {"done": 0, "notes": [], **left}
        for step in _steps(notice, left["notes"])[left["done"] :][:1]:
            if isinstance(step, str):
                self._post(notice.channel, settings, "markdown", content=step)
                left = _next(left)
            else:
                left = self._file(notice, settings, step, left)
        return left if left["done"] < len(_steps(notice, left["notes"])) else None

    def _file(self, notice: Notice, settings: GroupWebhook, source: Source, left: Json) -> Json:
        """A file that cannot go must not hold up the question after it."""
        post = partial(self._post, notice.channel, settings)
        file = Attachment(source.name)
        try:
            if "media" in left:
                post("file", media_id=left["media"])
                return _next(left)
            [file] = attachments.load([source], LARGEST_FILE, self.app.masker.text)
            if file.image and file.size <= LARGEST_IMAGE:
                md5 = hashlib.md5(file.content, usedforsecurity=False).hexdigest()
                post("image", base64=base64.b64encode(file.content).decode(), md5=md5)
                return _next(left)
            if len(file.content) >= SMALLEST_FILE:
                return {**left, "media": self._upload(notice.channel, settings, file)}
            file = file.without(t("notify.too_small", size=SMALLEST_FILE))
        except Rejected as error:
            if error.code == _BAD_MEDIA_ID and "again" not in left:  # it lasts three days
                return {"done": left["done"], "notes": left["notes"], "again": True}
            file = file.without(self.app.masker.text(str(error)))
        return _next(left, attachments.note(file))

    def check(self, name: str, settings: GroupWebhook) -> str:
        self._upload(name, settings, Attachment("doctor.txt", content=b"nodbot doctor"))
        return t("notify.key_works")

    def _post(self, name: str, settings: GroupWebhook, kind: str, **message: str) -> None:
        self._take_turn(settings)
        # WeCom refuses \uXXXX escapes.
        body = json.dumps({"msgtype": kind, kind: message}, ensure_ascii=False).encode()
        url = settings.url.get_secret_value()
        self._call(name, url, content=body, headers={"content-type": "application/json"})

    def _upload(self, name: str, settings: GroupWebhook, file: Attachment) -> str:
        url = urljoin(settings.url.get_secret_value(), "upload_media")
        form = {"media": (file.name, file.content, "application/octet-stream")}
        reply = self._call(name, url, params={"key": settings.key, "type": "file"}, files=form)
        return str(reply.get("media_id", ""))

    def _call(self, name: str, url: str, **options: Any) -> Json:
        with hooks.call(self.network, name, "POST", url, **options) as response:
            if not response.is_success:
                raise hooks.refusal(response, name, url)
            content = response.read()
        try:
            reply = from_json(content)
            code = int(reply["errcode"])
        except (ValueError, LookupError, TypeError):
            raise Undelivered(t("notify.not_wecom", host=hooks.origin(url), name=name)) from None
        if code:
            # The rest of the text is a hint that differs at every try.
            raise _failure(code, f"{code} {reply.get('errmsg', '')}".partition(",")[0][:100], name)
        return reply

    def _take_turn(self, settings: GroupWebhook) -> None:
        """The count is on disk, because terminal commands send beside the server."""
        now = self.app.engine.clock()

        def counted(sent: list[float] | None) -> list[float]:
            recent = [at for at in sent or () if abs(now - at) < WINDOW]
            if len(recent) >= MOST:
                raise Later(t("notify.too_often"), min(recent) + WINDOW - now)
            return [*recent, now]

        self.app.store.memory.update(f"nodbot:webhook:{digest(settings.key)}", counted, WINDOW)


def _steps(notice: Notice, notes: list[str]) -> list[str | Source]:
    """The files come after the card and before the question, which is then the last thing seen."""
    card, sources = attachments.detach(notice.post.card, LONGEST_TEXT)
    before = markdown.pages(card, PAGE, "basic") if sources else []
    rest = replace(notice.post, card=Card() if sources else card)
    after = markdown.pages(rest, PAGE, "basic", notes=notes, hints=notice.hints, mentions=True)
    return [*before, *sources, *after]


def _next(left: Json, *notes: str) -> Json:
    return {"done": left["done"] + 1, "notes": [*left["notes"], *notes]}


def _failure(code: int, reason: str, name: str) -> Undelivered:
    if code == _TOO_OFTEN:
        return Undelivered(t("notify.too_often"), WINDOW)
    if code in _BUSY:
        return Undelivered(t("notify.wecom_busy", reason=reason))
    if code in _CLOSED:
        return Undelivered(t("notify.bad_key", reason=reason, name=name))
    return Rejected(code, reason)
