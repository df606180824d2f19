"""A WeCom group's webhook, with its documented limits. A request that breaks one is a crash."""

import base64
import email
import hashlib
import re
import time

from tests.fakes.http import Response, Server
from tests.fakes.wecom_cards import check_markdown

KEY = "0f1e2d3c-" + "4b5a-6978-8796-a5b4c3d2e1f0"


class FakeGroup(Server):
    """`messages` holds (type, content): markdown, an image's bytes, or a file's (name, bytes).

    `errors` maps a message's type, or "upload", to the codes that it gets in turn.
    """

    def __init__(self, clock=time.time):
        super().__init__()
        self.key, self.messages, self.media, self.errors = KEY, [], {}, {}
        self._clock, self._arrivals = clock, []

    @property
    def settings(self):
        address = f"{self.url}/cgi-bin/webhook/send?key={KEY}"
        return f'[channels.team]\nkind = "wecom-webhook"\nurl = "{address}"\n'

    @property
    def texts(self):
        return [content for kind, content in self.messages if kind == "markdown"]

    @property
    def mentioned(self):
        return re.findall(r"<@([^>]*)>", "\n".join(self.texts))

    def respond(self, request):
        assert request.method == "POST"
        if request.query.get("key") != self.key:
            return _error(93000, "invalid webhook url")
        upload = request.path == "/cgi-bin/webhook/upload_media"
        kind = "upload" if upload else request.json()["msgtype"]
        if self.errors.get(kind):
            return _error(self.errors[kind].pop(0), "refused")
        return self._upload(request) if upload else self._send(request, kind)

    def _send(self, request, kind):
        assert request.path == "/cgi-bin/webhook/send"
        assert not re.search(rb"(?<!\\)\\u[0-9a-f]{4}", request.body), "40033: an escape"
        now, body = self._clock(), request.json()[kind]
        self._arrivals = [at for at in self._arrivals if now - at < 60] + [now]
        assert len(self._arrivals) <= 20, "45009: over 20 messages a minute"
        if kind == "markdown":
            check_markdown(content := body["content"], 4096, "basic", mentions=True)
        elif kind == "image":
            content = base64.b64decode(body["base64"], validate=True)
            assert content.startswith((b"\x89PNG", b"\xff\xd8")) and len(content) <= 2 * 2**20
            assert hashlib.md5(content).hexdigest() == body["md5"]
        else:
            assert kind == "file", "40008: no such type"
            if not (content := self.media.get(body["media_id"])):
                return _error(40007, "invalid media_id")
        self.messages.append((kind, content))
        return Response(200, {"errcode": 0, "errmsg": "ok"})

    def _upload(self, request):
        head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
        [part] = email.message_from_bytes(head + request.body).get_payload()
        name = re.search(rb'; name="media"; filename="([^"]+)"', request.body)[1].decode()
        content = part.get_payload(decode=True)
        assert request.query["type"] == "file" and 5 < len(content) <= 20 * 2**20
        self.media[id := f"media-{len(self.requests)}"] = (name, content)
        return Response(200, {"errcode": 0, "errmsg": "ok", "type": "file", "media_id": id})


def _error(code, text):
    return Response(200, {"errcode": code, "errmsg": f"{text}, hint: [{time.time_ns()}]"})
