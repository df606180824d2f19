"""A JSON webhook, signed as https://www.standardwebhooks.com specifies."""

import base64
import hmac
import json
import time
from dataclasses import asdict
from datetime import UTC, datetime

from nodbot.cards import Card
from nodbot.i18n import t
from nodbot.masking import Masker
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Undelivered
from nodbot.settings.platforms import Webhook
from nodbot_handlers.notify import attachments, hooks
from nodbot_handlers.notify.attachments import Attachment
from nodbot_handlers.notify.notices import Notice, Notifier
from nodbot_handlers.outgoing import MB

LONGEST_TEXT = 100_000
MOST_FILES = 5 * MB


class SignedWebhook(Notifier[Webhook]):
    def deliver(self, notice: Notice, settings: Webhook, left: Json) -> Json:
        card, sources = attachments.detach(notice.post.card, LONGEST_TEXT, diff=False)
        files = attachments.load(sources, MOST_FILES, self.app.masker.text)
        if left.get("bare"):
            files = [f.without(t("notify.receiver_full")) for f in files]
        payload = _payload(notice, card, files, self.app.masker)
        body = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode(
            errors="replace"
        )
        url, name = settings.url.get_secret_value(), notice.channel
        headers = _signed(f"msg_{notice.id}", body, settings.key)
        with hooks.call(self.network, name, "POST", url, content=body, headers=headers) as response:
            code = response.status_code
        if response.is_success:
            return None
        if code == 413 and any(file.content for file in files):
            self.report(notice, t("notify.sent_bare"))
            return {"bare": True}
        if code in (400, 401, 403):
            raise Undelivered(
                t("notify.unverified", host=hooks.origin(url), status=code, name=name)
            )
        raise hooks.refusal(response, name, url)

    def check(self, name: str, settings: Webhook) -> str:
        """Any request for the address itself might set something off, so it asks for the root."""
        host = hooks.origin(settings.url.get_secret_value())
        with hooks.call(self.network, name, "HEAD", host) as response:
            if response.status_code in (502, 503, 504):  # a proxy's word that it is not there
                raise hooks.refusal(response, name, host)
            return t("notify.reached", host=host)


def _signed(id: str, body: bytes, key: bytes) -> dict[str, str]:
    now = int(time.time())
    signature = hmac.digest(key, f"{id}.{now}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "user-agent": "nodbot",
        "webhook-id": id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _payload(notice: Notice, card: Card, files: list[Attachment], masker: Masker) -> Json:
    """Every key is always there."""
    post = notice.post
    return {
        "type": notice.event,
        "timestamp": datetime.fromtimestamp(post.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "data": {
            "channel": notice.channel,
            "run": post.run,
            "workflow": post.workflow,
            "starter": post.starter.name,
            "follows": f"msg_{notice.follows}" if notice.follows else None,
            "text": notice.text(card, [attachments.note(file) for file in files]),
            "card": {
                "title": card.title,
                "url": card.url,
                "tone": card.tone,
                "text": card.text,
                "fields": dict(card.fields),
                "sections": [asdict(section) for section in card.sections],
                "diff": card.diff,
                "footer": card.footer,
                "buttons": [asdict(button) for button in post.card.buttons],
            },
            "files": [
                {
                    "name": file.name,
                    "size": file.size,
                    "content": None if file.trouble else base64.b64encode(file.content).decode(),
                }
                for file in files
            ],
            "question": _question(notice, masker),
        },
    }


def _question(notice: Notice, masker: Masker) -> Json:
    if (question := notice.question) is None:
        return None
    state = question.state if notice.event == "question.closed" else "open"
    return {
        "id": question.id,
        "text": question.shown["text"],
        "schema": question.shown["schema"],
        "state": state,
        "answer": masker.shown(question.value) if state == "settled" else None,
    }
