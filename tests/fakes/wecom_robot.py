"""A strict gateway for a WeCom AI robot on loopback, and the people who use it.

with FakeRobot() as wecom:
    site.settings(wecom.settings)
    process = site.spawn("serve")
    wecom.mention("review MR-123")           # in the group TEAM; waits until a bot has subscribed
    wecom.wait_for("Post these")             # a Message
    card = wecom.click("Post").card          # waits for the card's update
    assert "Approved by" in card.text
    assert "You are" in wecom.dm("whoami").reply

People in `wecom.known` can be written to first. That is all of them, until a test removes one.
"""

import base64
import hashlib
import itertools
import json
import logging
import os
import threading
import time
import traceback
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote

from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.sync.server import ServerConnection, serve

from tests.fakes import wecom_cards as cards
from tests.fakes.http import Response, Server
from tests.fakes.wecom_cards import Invalid
from tests.fakes.wecom_crypto import encrypt_media
from tests.support import eventually

BOT_ID, SECRET, NAME = "aibOpsBot", "r0bot" + "-secret-" + "5c1d9e", "Ops Bot"
MEI, LEAD, KAI = "woMei_x7", "woLead-q2", "woKai9z"
TEAM, OPS = "wrTeam_a1", "wrOps-b2"


@dataclass(eq=False)
class Message:
    """`kind` is "markdown", "template_card", "file" or "image". A card changes when updated."""

    chat: str
    kind: str
    markdown: str = ""
    card: dict = field(default_factory=dict)
    name: str = ""
    content: bytes = b""
    pushed: bool = True

    @property
    def text(self):
        return self.name or cards.card_text(self.card) or cards.words(self.markdown)

    @property
    def buttons(self):
        return cards.buttons(self.card)

    @property
    def options(self):
        return cards.options(self.card)


@dataclass
class Sent:
    """Something that a person did. `on` is the card that they clicked."""

    wecom: "FakeRobot"
    command: str
    body: dict
    chat: str
    on: Message | None
    seen: int
    at: float
    update_seconds: float | None = None

    @property
    def replies(self):
        """All that has since been sent to this chat."""
        return [m for m in self.wecom.messages[self.seen :] if m.chat == self.chat]

    @property
    def reply(self):
        """Waits for the first of them, and gives its text."""
        self.wecom._waited(lambda: self.replies, "reply")
        return self.replies[0].text

    @property
    def card(self):
        """Waits until the clicked card has been updated, and gives it."""
        self.wecom._waited(lambda: [self.on] * (self.update_seconds is not None), "update")
        return self.on

    def again(self):
        return self.wecom.deliver(self.command, self.body, self.chat, self.on)


class FakeRobot(Server):
    """Set `errors[COMMAND] = CODE` to refuse a command, or add it to `unacknowledged`."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.messages, self.frames, self.refusals = [], [], []
        self.known = {MEI, LEAD, KAI, TEAM, OPS}
        self.errors, self.unacknowledged = {}, set()
        self.secret, self.subscriptions, self.socket = SECRET, 0, None
        self.down = False  # no handshake succeeds
        self.ahead = 0.0  # seconds by which its clock has been put forward
        self._sockets, self._silent, self._lock = [], set(), threading.RLock()
        self._events, self._uploads, self._media, self._downloads = {}, {}, {}, {}
        self._tasks, self._times, self._numbers = set(), defaultdict(list), itertools.count(1)
        self._gateway = serve(
            self._attend, "127.0.0.1", 0, ssl=tls, ping_interval=None, close_timeout=0,
            logger=logging.Logger("fake robot", logging.CRITICAL), create_connection=_NoPings,
            process_request=lambda socket, _: socket.respond(503, "") if self.down else None,
        )  # fmt: skip
        port = self._gateway.socket.getsockname()[1]
        self.socket_url = f"{'wss' if tls else 'ws'}://127.0.0.1:{port}"
        self.settings = (
            f'[wecom.robot]\nbot_id = "{BOT_ID}"\nsecret = "{SECRET}"\nurl = "{self.socket_url}"\n'
        )

    def __enter__(self):
        threading.Thread(target=self._gateway.serve_forever, daemon=True).start()
        return super().__enter__()

    def __exit__(self, *exception):
        self.drop()
        self._gateway.shutdown()
        super().__exit__(*exception)

    # What people do

    def dm(self, text, user=MEI, **fields):
        return self.message(user, user, "text", {"content": text}, **fields)

    def mention(self, text, user=MEI, chat=TEAM, **fields):
        return self.group(f"@{NAME} {text}", user, chat, **fields)

    def group(self, text, user=MEI, chat=TEAM, **fields):
        """`text` is all that was typed, with the mention."""
        assert "@" in text, "the robot hears only what mentions it"
        return self.message(user, chat, "text", {"content": text}, **fields)

    def send_file(self, name, content, user=MEI):
        return self.message(user, user, "file", self.file(name, content))

    def file(self, name, content):
        """The address and key of a file, as a message would have them."""
        key, path = os.urandom(32), self._id("/download/private-")
        self._downloads[path] = (name, encrypt_media(content, key), self._now())
        aeskey = base64.b64encode(key).decode().rstrip("=")
        return {"url": f"{self.url}{path}?sign=s1gned", "aeskey": aeskey}

    def message(self, user, chat, kind, content, **fields):
        self.known.add(chat)
        body = self._from(user, chat) | {"msgtype": kind, kind: content, **fields}
        return self.deliver("aibot_msg_callback", body, chat)

    def click(self, label, user=MEI, on=None, tick=None):
        """Click a button on the newest card that has it, with the options in `tick` ticked.

        For a card as it was before an update, pass `on=copy.copy(message)`, taken at that time.
        """
        on = on or self._waited(lambda: [m for m in self.messages if label in m.buttons], label)
        click = {name: on.card[name] for name in ("card_type", "task_id")}
        click["event_key"] = on.buttons[label]
        if items := [
            {"question_key": key, "option_ids": {"option_id": ids}}
            for key, ids in cards.selection(on.card, tick).items()
        ]:
            click["selected_items"] = {"selected_item": items}
        event = {"eventtype": "template_card_event", "template_card_event": click}
        shown = next(m for m in self.messages if m.card.get("task_id") == click["task_id"])
        return self.event(event, user, on.chat, shown)

    def choose(self, *labels, user=MEI):
        """Tick these options on the newest card that has them, and submit it."""
        on = self._waited(lambda: [m for m in self.messages if labels[0] in m.options], labels)
        return self.click(next(iter(on.buttons)), user, on, labels)

    def event(self, event, user=MEI, chat=MEI, on=None):
        body = self._from(user, chat) | {"msgtype": "event", "event": event}
        return self.deliver("aibot_event_callback", body | {"create_time": 1700000000}, chat, on)

    def deliver(self, command, body, chat, on=None):
        socket, id = eventually(lambda: self.socket), self._id("req-")
        sent = Sent(self, command, body, chat, on, len(self.messages), self._now())
        self._events[id] = sent
        socket.send(json.dumps({"cmd": command, "headers": {"req_id": id}, "body": body}))
        return sent

    def _from(self, user, chat):
        place = {"chattype": "single"} if chat == user else {"chattype": "group", "chatid": chat}
        return {"msgid": self._id("msg-"), "aibotid": BOT_ID, "from": {"userid": user}, **place}

    # What they see

    @property
    def sent(self):
        return list(self._events.values())

    def find(self, text, chat=None):
        return [m for m in self.messages[:] if text in m.text and chat in (None, m.chat)]

    def wait_for(self, text, chat=None):
        """The newest message that has this text, once there is one."""
        return self._waited(lambda: self.find(text, chat), text)

    def _waited(self, search, what):
        with suppress(AssertionError):
            eventually(lambda: self.crashes or search())
        assert not self.crashes, self.crashes[0]
        found = search()
        assert found, f"no {what!r} in:\n{self.transcript}\nrefused: {self.refusals}"
        return found[-1]

    @property
    def transcript(self):
        return "\n".join(f"--- {m.chat} {m.kind}\n{m.text}" for m in self.messages)

    # What goes wrong

    def drop(self):
        """Cut every socket without a close frame. Call it after killing a bot, too."""
        self.socket = None
        for socket in self._sockets[:]:
            with suppress(OSError):
                socket.socket.shutdown(2)

    def hang_up(self):
        socket, self.socket = eventually(lambda: self.socket), None
        socket.close()

    def go_silent(self):
        """The socket stays open, and nothing that is sent on it arrives."""
        self._silent.add(eventually(lambda: self.socket))
        self.socket = None

    def forget(self):
        """The socket stays open, without its subscription."""
        eventually(lambda: self.socket)
        self.socket = None

    def evict(self):
        """As when another program subscribes. The socket stays open, and hears no more."""
        socket, self.socket = eventually(lambda: self.socket), None
        body = {"msgid": self._id("msg-"), "aibotid": BOT_ID, "msgtype": "event"}
        body["event"] = {"eventtype": "disconnected_event"}
        frame = {"cmd": "aibot_event_callback", "headers": {"req_id": self._id("req-")}}
        socket.evicted = True
        with suppress(ConnectionClosed):
            socket.send(json.dumps(frame | {"body": body}))

    # The gateway

    def respond(self, request):
        name, content, made = self._downloads[request.path]
        if self._now() - made > 300:
            return Response(403, b"expired")
        disposition = f'attachment; filename="{quote(name)}"'
        return Response(200, content, {"Content-Disposition": disposition})

    def _attend(self, socket):
        self._sockets.append(socket)
        with suppress(ConnectionClosed):
            for frame in map(json.loads, socket):
                if socket not in self._silent:
                    self._answer(socket, frame)
        self._sockets.remove(socket)
        with self._lock:
            self.socket = None if self.socket is socket else self.socket

    def _answer(self, socket, frame):
        command, id = frame["cmd"], frame["headers"]["req_id"]
        ack = {"headers": {"req_id": id}, "errcode": 0, "errmsg": "ok"}
        with self._lock:
            self.frames.append(frame)
            try:
                if command in self.errors:
                    raise Invalid(self.errors[command], "the test said so")
                if command == "aibot_subscribe":
                    return self._subscribe(socket, frame["body"], ack)
                if socket is not self.socket and not (command == "ping" and socket.evicted):
                    raise Invalid(846609, "not subscribed")
                if body := getattr(self, f"_{command}")(frame.get("body"), self._events.get(id)):
                    ack["body"] = body
            except Invalid as error:
                self.refusals.append((command, error.code, error.why))
                ack |= {"errcode": error.code, "errmsg": error.why}
            except ConnectionClosed:
                raise
            except Exception:
                self.crashes.append(traceback.format_exc())
        return None if command in self.unacknowledged else socket.send(json.dumps(ack))

    def _subscribe(self, socket, body, ack):
        if (body["bot_id"], body["secret"]) != (BOT_ID, self.secret):
            raise Invalid(853000, "invalid bot_id or secret")
        if self.socket:
            self.evict()
        socket.send(json.dumps(ack))
        self.socket = socket
        self.subscriptions += 1

    def _ping(self, body, event):
        return None

    def _aibot_send_msg(self, body, event):
        if body["chatid"] not in self.known:
            raise Invalid(93006, "invalid chatid")
        self._show(body["chatid"], body, pushed=True)

    def _aibot_respond_msg(self, body, event):
        if not event or event.command != "aibot_msg_callback" or self._now() - event.at > 86400:
            raise Invalid(846605, "invalid req_id")
        self._show(event.chat, body, pushed=False)

    def _aibot_respond_update_msg(self, body, event):
        if not event or not event.on or event.update_seconds is not None:
            raise Invalid(846605, "invalid req_id")
        if (seconds := self._now() - event.at) > 5:
            raise Invalid(846604, "too late")
        assert body["response_type"] == "update_template_card"
        cards.check_card(card := body["template_card"], "robot")
        if card.get("task_id") != event.on.card["task_id"]:
            raise Invalid(42014, "another task_id")
        event.on.card, event.update_seconds = card, seconds

    def _show(self, chat, body, pushed):
        message = Message(chat, kind := body["msgtype"], pushed=pushed)
        self._room(chat)
        if kind == "markdown":
            message.markdown = body[kind]["content"]
            cards.check_markdown(message.markdown, 20480)
        elif kind == "template_card":
            message.card = body[kind]
            cards.check_card(message.card, "robot", self._tasks)
        elif kind not in ("file", "image"):
            raise Invalid(40008, "invalid message type")
        elif (kind, body[kind]["media_id"]) not in self._media:
            raise Invalid(40007, "invalid media_id")
        else:
            message.name, message.content = self._media[kind, body[kind]["media_id"]]
        self._times[chat].append(self._now())
        self.messages.append(message)

    def _room(self, chat):
        for seconds, most in ((60, 30), (3600, 1000)):
            if sum(self._now() - at < seconds for at in self._times[chat]) >= most:
                raise Invalid(846607, "too frequent")

    def _aibot_upload_media_init(self, body, event):
        self._room("uploads")
        if not 5 < body["total_size"] <= 20 * 2**20 or body["total_chunks"] > 100:
            raise Invalid(40006, "invalid size")
        if body["type"] not in ("file", "image") or not 0 < len(body["filename"].encode()) <= 256:
            raise Invalid(40058, "invalid type or name")
        self._times["uploads"].append(self._now())
        self._uploads[id := self._id("upload-")] = (body, {})
        return {"upload_id": id}

    def _aibot_upload_media_chunk(self, body, event):
        about, chunks = self._uploads[body["upload_id"]]
        chunk = base64.b64decode(body["base64_data"], validate=True)
        if len(chunk) > 512 * 1024 or body["chunk_index"] not in range(about["total_chunks"]):
            raise Invalid(40058, "invalid chunk")
        chunks[body["chunk_index"]] = chunk

    def _aibot_upload_media_finish(self, body, event):
        about, chunks = self._uploads.pop(body["upload_id"])
        content = b"".join(chunks[number] for number in sorted(chunks))
        digest = hashlib.md5(content).hexdigest()
        if (len(content), digest) != (about["total_size"], about.get("md5", digest)):
            raise Invalid(40058, "incomplete upload")
        self._media[about["type"], (id := self._id("media-"))] = (about["filename"], content)
        return {"type": about["type"], "media_id": id, "created_at": 1700000000}

    def _now(self):
        return time.monotonic() + self.ahead

    def _id(self, prefix):
        return f"{prefix}{next(self._numbers)}"


class _NoPings(ServerConnection):
    """The real gateway answers a WebSocket-level ping in a way that ends the connection."""

    evicted = False

    def process_event(self, event):
        if isinstance(event, Frame) and event.opcode is Opcode.PING:
            self.socket.shutdown(2)
        super().process_event(event)
