"""Slack, the WeCom robot and the WeCom app behind one face, for people who wait for nobody."""

import copy
import json
import re
import threading
from dataclasses import dataclass, field

from defusedxml.ElementTree import fromstring
from websockets.exceptions import ConnectionClosed

from nodbot_handlers.outgoing import digest
from tests.fakes import slack, wecom_app, wecom_cards, wecom_robot
from tests.fakes.http import Response
from tests.soak.weather import LOST

STAFF, STRANGER = ("mei", "lead", "kai"), "zed"
_HEADER = re.compile(r"Run ([a-z]\d\w{4}), started by")


class Away(Exception):
    """The bot is not connected, so the person gets an error and nothing is sent."""


@dataclass(eq=False)
class Act:
    """A line or a click, with each delivery of it. `key` ends the key of the run that it starts."""

    chat: "Chat"
    person: str
    what: str
    key: str
    again: object
    deliveries: list = field(default_factory=list)
    retried: bool = False  # the platform sends it again if it is not acknowledged
    starts: bool = False
    final: bool = True  # not so a click that only opens a form
    life: int = 0
    at: float = 0

    @property
    def accepted(self):
        return any(map(self.chat.acknowledged, self.deliveries))

    def __str__(self):
        return f"{self.person}'s `{self.what}` in {self.chat.name} ({self.key}, life {self.life})"


def key_of(run):
    """That of the act that started it. For a file that came alone, its name follows."""
    return re.sub(r":[\w-]+\.[a-z]+$", "", str(run.start["key"])).rpartition(":")[2]


@dataclass
class Shown:
    """A card as it stood. `buttons` has each one's meaning by its label, such as `answer:ID:N`."""

    chat: "Chat"
    message: object
    buttons: dict

    @property
    def question(self):
        asking = [key for key in self.buttons.values() if not key.startswith(("command", "closed"))]
        return asking[0].split(":")[1] if asking else None

    @property
    def commands(self):
        keys = self.buttons.items()
        return {label: key.split(":", 2)[2] for label, key in keys if key.startswith("command:")}


class Chat:
    def __init__(self):
        self._cards = {}

    def cards(self):
        """Each message that has buttons, as it is now."""
        for message in self.messages[:]:
            version, shown = self._cards.get(message, (None, None))
            if not shown or version is not self._version(message):
                frozen = copy.copy(message)
                shown = Shown(self, frozen, self._buttons(frozen))
                self._cards[message] = self._version(frozen), shown
            if shown.buttons:
                yield message, shown

    def take_stock(self):
        """Note all that it shows, and the runs that it has been told of."""
        self.told = "\n".join(message.text for message in self.messages[:])
        self.announced = set(_HEADER.findall(self.told))

    def _send(self, send):
        try:
            return send()
        except (ConnectionClosed, OSError):
            raise Away from None


class Slack(Chat, slack.FakeSlack):
    name, platform, takes_files = "Slack", "Slack", True

    def __init__(self, weather, http):
        Chat.__init__(self)
        slack.FakeSlack.__init__(self, http=http)
        self.users["U0ZED"], self._weather = STRANGER, weather
        self.ids = {name: id for id, name in self.users.items()}
        faults = [LOST, Response(503, b"down"), Response(429, {"ok": False}, {"Retry-After": 1})]

        def posts(request):
            return request.path.startswith(("/api/chat.", "/api/files.complete", "/hook"))

        weather.cover("slack", self, lambda request: faults * posts(request), posts)

    def reach(self, address):
        self.bot_url = address if self.http else None
        return bool(self.bot_url or self.sockets)

    def _bot(self):
        if not (found := [self.bot_url] if self.bot_url else self.sockets[-1:]):
            raise Away
        return found[0]

    def _request(self, sent):
        try:
            super()._request(sent)
        except Away:
            sent.status = 0

    def acknowledged(self, sent):
        return sent.id in self.acks

    def write(self, person, line, dice, file=None):
        user, files = self.ids[person], {"files": [self.file(*file)]} if file else {}
        ways = [lambda: self.dm(line, user, **files), lambda: self.mention(line, user, **files)]
        ways += [lambda: self.command(f"/nodbot {line}", user)] * (0 if file else 2)
        return self._act(person, line, dice.choice(ways))

    def sees(self, person, message):
        return message.channel[0] == "C" or message.channel == slack.direct(self.ids[person])

    def press(self, person, shown, label, tick=None):
        return self._act(person, label, lambda: self.click(label, self.ids[person], shown.message))

    def forms(self):
        """The modals that have opened: whose, and for which question."""
        with self._lock:  # or another could open in its place while it is filled in
            for user, view in list(self.modals.items()):
                yield self.users[user], json.loads(view["private_metadata"])[0]

    def fill(self, person, answer):
        user = self.ids[person]
        given = {"Your answer": answer} if "Your answer" in self.modal(user) else {}
        act = self._act(person, f"form {answer}", lambda: self.submit(given, user))
        del self.modals[user]
        return act

    def _act(self, person, what, send):
        sent = self._send(send)
        event = sent.payload.get("event", {})
        key = sent.payload.get("trigger_id") or sent.payload["event_id"]
        key = event["ts"] if event.get("channel_type") == "im" else key
        return Act(self, person, what, key, lambda: self._send(sent.again), [sent], bool(event))

    def _version(self, message):
        return message.blocks

    def _buttons(self, message):
        found = {}
        for label, (element, option) in message.controls.items():
            kind, value = element["action_id"], (option or element)["value"]
            found[label] = f"{kind if kind.startswith('command') else kind.split(':')[0]}:{value}"
        return found

    def written(self):
        return [request.body for request in self.requests]


class WeCom(Chat):
    platform = "WeCom"

    def _version(self, message):
        return message.card

    def _buttons(self, message):
        return {} if "replace_text" in (card := message.card or {}) else wecom_cards.buttons(card)

    def forms(self):
        return ()


class Robot(WeCom, wecom_robot.FakeRobot):
    name, takes_files = "the WeCom robot", True

    def __init__(self, weather):
        Chat.__init__(self)
        wecom_robot.FakeRobot.__init__(self)
        ids = (wecom_robot.MEI, wecom_robot.LEAD, wecom_robot.KAI, "woZed")
        self.ids, self._weather = dict(zip((*STAFF, STRANGER), ids, strict=True)), weather

    def reach(self, address):
        return bool(self.socket)

    def _answer(self, socket, frame):
        sending = frame["cmd"] in ("aibot_send_msg", "aibot_respond_msg")
        lost = sending and self._weather.pick("robot", [LOST, None, None])
        send, held = socket.send, []
        socket.send = lambda data: (
            held.append(data) if sending and '"errcode"' in data else send(data)
        )
        try:
            self._weather.serve("robot", lambda: super(Robot, self)._answer(socket, frame), sending)
        finally:
            del socket.send
        if lost:
            return self.drop()
        return [send(ack) for ack in held]

    def deliver(self, command, body, chat, on=None):
        if not (socket := self.socket):
            raise Away
        id = self._id("req-")
        sent = self._events[id] = wecom_robot.Sent(self, command, body, chat, on, 0, self._now())
        socket.send(json.dumps({"cmd": command, "headers": {"req_id": id}, "body": body}))
        return sent

    def acknowledged(self, sent):
        """Nothing is, but a click's card is updated. For a command, its run's header stands in."""
        return sent.update_seconds is not None

    def write(self, person, line, dice, file=None):
        user = self.ids[person]
        if not line:
            return self._act(person, file[0], lambda: self.send_file(*file, user))
        quote = {"quote": {"msgtype": "file", "file": self.file(*file)}} if file else {}
        if chat := dice.choice([None, wecom_robot.TEAM, wecom_robot.OPS]):
            return self._act(person, line, lambda: self.mention(line, user, chat, **quote))
        return self._act(person, line, lambda: self.dm(line, user, **quote))

    def sees(self, person, message):
        return message.chat.startswith("wr") or message.chat == self.ids[person]

    def press(self, person, shown, label, tick=None):
        user = self.ids[person]
        return self._act(person, label, lambda: self.click(label, user, shown.message, tick))

    def _act(self, person, what, send):
        sent = self._send(send)
        return Act(self, person, what, sent.body["msgid"], lambda: self._send(sent.again), [sent])

    def written(self):
        frames = [json.dumps(f).encode() for f in self.frames if f["cmd"] != "aibot_subscribe"]
        return frames + [content for _, content in self._media.values()]


class App(WeCom, wecom_app.FakeWeComApp):
    name, takes_files = "the WeCom app", False

    def __init__(self, weather):
        Chat.__init__(self)
        wecom_app.FakeWeComApp.__init__(self)
        self.members.add(STRANGER)
        self.ids = {name: name for name in self.members}
        faults = [LOST, Response(502, b"Bad Gateway"), Response(200, {"errcode": -1})]
        weather.cover("app", self, lambda request: faults * (request.method == "POST"))

    def reach(self, address):
        self.bot_url = address
        return bool(address)

    def deliver(self, xml, user=wecom_app.MEI):
        if not (url := self.bot_url):
            raise Away
        sent = wecom_app.Sent(self, user, xml, self.sealed(xml), frozenset())
        query = wecom_app.urlencode(sent.request[0])

        def call():
            sent.status = wecom_app.call(
                "POST", f"{url}/hooks/wecom?{query}", sent.request[1]
            ).status

        threading.Thread(target=call, daemon=True).start()
        return sent

    def acknowledged(self, sent):
        return sent.status == 200

    def write(self, person, line, dice, file=None):
        return self._act(person, line, self.type(line, person))

    def sees(self, person, message):
        return message.user == person

    def press(self, person, shown, label, tick=None):
        sent = self.click(label, person, shown.message, tick)
        return self._act(person, label, sent, _click_key(sent.xml))

    def _act(self, person, what, sent, key=None):
        key = key or re.search(r"<MsgId>(\d+)", sent.xml)[1]
        return Act(self, person, what, key, sent.again, [sent], retried=True)

    def written(self):
        return [request.body for request in self.requests]


def _click_key(xml):
    """An event has no id, so the bot makes one."""
    event = fromstring(xml)
    fields = map(event.findtext, ("FromUserName", "CreateTime", "TaskId", "EventKey"))
    return digest([*fields, []])
