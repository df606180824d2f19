"""What the bot asks of the robot's gateway, and what each refusal means."""

import base64
import hashlib
from collections.abc import Callable
from contextlib import suppress

from nodbot.i18n import t
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers.wecom.markdown import Dialect
from nodbot_handlers.wecom.transport import Unfit, is_unfit

CHUNK = 512 * 1024
BUSY, TOO_FAST = -1, 846607


class Rejected(Undelivered):
    """This way to the chat is closed, but another may be open."""


class Robot:
    dialect: Dialect = "rich"
    limit = 20480

    def __init__(self, request: Callable[[str, Json, str], Json]) -> None:
        self.request = request
        self.last_heard: dict[str, str] = {}  # chat: the req_id of its last message

    def push(self, chat: str, message: Json) -> None:
        try:
            self._call("aibot_send_msg", {"chatid": chat, **message}, chat)
        except Rejected as error:
            with suppress(Rejected):
                if id := self.last_heard.get(chat):
                    self._call("aibot_respond_msg", message, chat, id)
                    return
            raise Undelivered(t("wecom.cannot_push", error=error, chat=chat)) from None

    def respond(self, id: str, chat: str, message: Json) -> None:
        try:
            self._call("aibot_respond_msg", message, chat, id)
        except Rejected:
            self.push(chat, message)

    def update(self, id: str, chat: str, card: Json) -> None:
        body = {"response_type": "update_template_card", "template_card": card}
        self._call("aibot_respond_update_msg", body, chat, id)

    def upload(self, kind: str, name: str, content: bytes) -> str:
        starts = range(0, len(content), CHUNK)
        about = {"type": kind, "filename": name, "total_size": len(content)}
        about["total_chunks"] = len(starts)
        about["md5"] = hashlib.md5(content, usedforsecurity=False).hexdigest()
        try:
            upload = {"upload_id": self._upload("init", about, "upload_id")}
            for number, start in enumerate(starts):  # from 0, whatever the SDK's comment says
                data = base64.b64encode(content[start : start + CHUNK]).decode()
                self._upload("chunk", upload | {"chunk_index": number, "base64_data": data})
            return self._upload("finish", upload, "media_id")
        except Rejected as error:
            raise Unfit(str(error)) from None

    def _upload(self, stage: str, body: Json, wanted: str = "") -> str:
        ack = self._call(f"aibot_upload_media_{stage}", body, t("wecom.uploads"))
        found = (ack.get("body") or {}).get(wanted, "")
        if wanted and not found:
            raise Undelivered(t("wecom.no_ack"))
        return str(found)

    def _call(self, command: str, body: Json, chat: str, id: str = "") -> Json:
        ack = self.request(command, body, id)
        if not (code := ack.get("errcode")):
            return ack
        if code == TOO_FAST:
            raise Undelivered(t("wecom.too_fast", chat=chat), 60)
        text = t("wecom.rejected", command=command, code=code)
        raise (Undelivered if code == BUSY else Unfit if is_unfit(code) else Rejected)(text)
