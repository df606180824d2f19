"""A strict Slack on loopback, with Socket Mode or signed HTTP, and the people who use it.

with FakeSlack() as slack:
    site.settings(slack.settings)
    process = site.spawn("serve")
    slack.command("/review MR-123")          # waits until a bot is connected
    card = slack.wait_for("Post these")      # a Message, which changes as it is updated
    assert "Recorded" in slack.click("Post").reply
    slack.wait_for("Approved by @U0MEI")

`FakeSlack(http=True)` is the same, once `slack.bot_url` is set to the address that the bot logs.
"""

import hmac
import json
import logging
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.fakes.http import call
from tests.fakes.slack_api import (
    APP_TOKEN,
    BOT,
    BOT_TOKEN,
    CLOSED_CHANNEL,
    KAI,
    LEAD,
    MEI,
    OPS_CHANNEL,
    OUTSIDER,
    TEAM,
    TEAM_CHANNEL,
    SlackApi,
    direct,
)
from tests.support import eventually

SIGNING_SECRET = "8f74" + "signing" + "0a5b9c"

__all__ = [
    "APP_TOKEN", "BOT", "BOT_TOKEN", "CLOSED_CHANNEL", "KAI", "LEAD", "MEI", "OPS_CHANNEL",
    "OUTSIDER", "SIGNING_SECRET", "TEAM", "TEAM_CHANNEL", "FakeSlack", "direct",
]  # fmt: skip


@dataclass
class Sent:
    """Something that a person did. `ts` is their message, if it was one."""

    slack: "FakeSlack"
    kind: str
    payload: dict
    user: str
    seen: frozenset  # the messages that were there before
    id: str = ""
    at: float = 0
    ts: str = ""
    request: tuple = ()  # by HTTP: the body and the headers, to send again with `post`
    status: int | None = None  # by HTTP: 0 if the bot did not answer

    @property
    def ack(self):
        """Waits for the acknowledgement, and gives its payload."""
        return eventually(lambda: self.slack.acks.get(self.id))[1]

    @property
    def ack_seconds(self):
        return eventually(lambda: self.slack.acks.get(self.id))[0] - self.at

    @property
    def replies(self):
        """What has since been shown to this person alone, outside any run's own messages."""
        return [
            m
            for m in self.slack.messages
            if m not in self.seen and (m.only_for == self.user or m.channel == direct(self.user))
        ]

    @property
    def reply(self):
        """Waits for the first of them, and gives its text."""
        return eventually(lambda: self.replies)[0].text

    def again(self):
        """Deliver it once more, as Slack does when an acknowledgement is late."""
        return self.slack.deliver(self.kind, self.payload, self.user, retry=1)


class FakeSlack(SlackApi):
    def __init__(self, tls=None, http=False):
        super().__init__(tls)
        self.http, self.bot_url = http, None
        self.acks, self.sockets, self.connections = {}, [], 0
        self._tickets = set()
        quiet = logging.Logger("fake slack", logging.CRITICAL)  # bots are killed on purpose
        self._sockets = serve(self._attend, "127.0.0.1", 0, ssl=tls, logger=quiet, close_timeout=0)
        self.socket_port = self._sockets.socket.getsockname()[1]
        self._socket_url = f"{'wss' if tls else 'ws'}://127.0.0.1:{self.socket_port}"
        way_in = f'signing_secret = "{SIGNING_SECRET}"' if http else f'app_token = "{APP_TOKEN}"'
        self.settings = (
            f'[slack]\nbot_token = "{BOT_TOKEN}"\n{way_in}\napi_url = "{self.url}/api"\n'
        )

    def __enter__(self):
        threading.Thread(target=self._sockets.serve_forever, daemon=True).start()
        return super().__enter__()

    def __exit__(self, *exception):
        self.drop()
        self._sockets.shutdown()
        super().__exit__(*exception)

    # The socket

    def _apps_connections_open(self):
        self._tickets.add(ticket := self._id("/link?ticket="))
        return {"url": self._socket_url + ticket}

    def _attend(self, socket):
        if socket.request.path not in self._tickets:
            return
        self._tickets.remove(socket.request.path)
        with suppress(ConnectionClosed):
            socket.send(json.dumps({"type": "hello", "num_connections": len(self.sockets) + 1}))
            self.connections += 1
            self.sockets.append(socket)
            for ack in map(json.loads, socket):
                self.acks[ack["envelope_id"]] = (time.monotonic(), ack.get("payload") or {})
        with suppress(ValueError):
            self.sockets.remove(socket)

    def drop(self):
        """Cut every socket without a close frame. Call it after killing a bot, too."""
        sockets, self.sockets, self.bot_url = self.sockets, [], None
        for socket in sockets:
            with suppress(OSError):
                socket.socket.shutdown(2)

    def disconnect(self):
        """Ask for a new socket, as Slack does every few hours. The old one still works."""
        self.sockets[-1].send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def deliver(self, kind, payload, user=MEI, retry=0):
        socket = self._bot()
        sent = Sent(self, kind, payload, user, frozenset(self.messages), self._id("envelope-"))
        sent.at, sent.ts = time.monotonic(), payload.get("event", {}).get("ts", "")
        if self.http:
            sent.request = self.signed(_body(kind, payload))
            threading.Thread(target=self._request, args=(sent,), daemon=True).start()
            return sent
        envelope = {"envelope_id": sent.id, "type": kind, "payload": payload}
        socket.send(json.dumps(envelope | {"retry_attempt": retry}))
        return sent

    def _bot(self):
        return eventually(lambda: [self.bot_url] if self.bot_url else self.sockets[-1:])[0]

    # HTTP

    def signed(self, body, at=None, secret=SIGNING_SECRET):
        at = int(time.time()) if at is None else at
        digest = hmac.new(secret.encode(), f"v0:{at}:".encode() + body, "sha256").hexdigest()
        kind = "json" if body.startswith(b"{") else "x-www-form-urlencoded"
        headers = {"X-Slack-Request-Timestamp": str(at), "X-Slack-Signature": f"v0={digest}"}
        return body, headers | {"Content-Type": f"application/{kind}"}

    def post(self, body, headers):
        return call("POST", f"{self._bot()}/slack/events", body, headers)

    def _request(self, sent):
        response = self.post(*sent.request)
        sent.status = response.status
        if response.status == 200:
            self.acks[sent.id] = (time.monotonic(), json.loads(response.body or "{}"))

    # What people do. Text goes as Slack would send it, with entities and wrapped links.

    def command(self, line, user=MEI, channel=TEAM_CHANNEL):
        command, _, text = line.partition(" ")
        payload = {"command": command, "text": text, "channel_id": channel, "user_id": user}
        payload |= {"user_name": self.users[user], "team_id": self.teams.get(user, TEAM)}
        return self.deliver("slash_commands", payload | self._handles(user, channel), user)

    def mention(self, text, user=MEI, channel=TEAM_CHANNEL, **fields):
        """`fields` go into the event: `thread_ts`, `files` and so on."""
        return self.event("app_mention", user, channel, text=f"<@{BOT}> {text}", **fields)

    def dm(self, text, user=MEI, **fields):
        if "files" in fields:
            fields.setdefault("subtype", "file_share")
        return self.event("message", user, direct(user), text=text, channel_type="im", **fields)

    def event(self, type, user=MEI, channel=TEAM_CHANNEL, **fields):
        event = {"type": type, "user": user, "channel": channel, "ts": self._id("1700000000.")}
        if "files" not in fields:  # Slack leaves the team out of a message with a file
            event |= (
                {"team": TEAM, "user_team": self.teams[user]}
                if user in self.teams
                else {"team": TEAM}
            )
        payload = {"type": "event_callback", "team_id": TEAM, "event_id": self._id("Ev")}
        payload |= {"event": event | fields, "is_ext_shared_channel": user in self.teams}
        return self.deliver("events_api", payload, user)

    def file(self, name, content, **fields):
        """Something to pass in `files`."""
        id = self._id("F")
        info = {"id": id, "name": name, "size": len(content), "mimetype": "text/plain"}
        info |= {"url_private_download": f"{self.url}/download/{id}", **fields}
        self._files[id] = {"info": info, "content": content}
        return info

    def click(self, label, user=MEI, on=None):
        """Click a button, or choose from a menu, on the newest message that has it.

        For a card as it was before an update, pass `on=copy.copy(message)`, taken at that time.
        """
        on = on or self._waited(lambda: [m for m in self.messages if label in m.controls], label)
        element, option = on.controls[label]
        action = {"type": element["type"], "action_id": element["action_id"], "block_id": "b"}
        action |= {"selected_option": option} if option else {"value": element["value"]}
        thread = {"thread_ts": on.thread} if on.thread else {}
        payload = {
            "type": "block_actions",
            "channel": {"id": on.channel},
            "container": {"type": "message", "message_ts": on.ts, "channel_id": on.channel},
            "message": {"ts": on.ts, **thread},
            "actions": [action],
        }
        self.modals.pop(user, None)
        payload |= self._actor(user) | self._handles(user, on.channel)
        return self.deliver("interactive", payload, user)

    def modal(self, user=MEI):
        """Waits for the modal that a click opens, and gives its inputs by label."""
        view = eventually(lambda: self.modals.get(user))
        return {b["label"]["text"]: b for b in view["blocks"] if b["type"] == "input"}

    def submit(self, given, user=MEI):
        """Fill the open modal in by label, with text or options' labels. The rest stays."""
        inputs, values = self.modal(user), {}
        assert set(given) <= set(inputs), list(inputs)
        for label, block in inputs.items():
            state = _filled(block["element"], given.get(label))
            assert block["optional"] or any(state.values()), f"Slack would insist on {label}"
            values[block["block_id"]] = {block["element"]["action_id"]: state}
        view = {**self.modals[user], "id": "V1", "state": {"values": values}}
        payload = {"type": "view_submission", "view": view, "trigger_id": self._id("trigger-")}
        return self.deliver("interactive", payload | self._actor(user), user)

    def errors(self, submission):
        """What the modal shows beside its fields after this submission, by label."""
        labels = {b["block_id"]: label for label, b in self.modal(submission.user).items()}
        return {labels[id]: text for id, text in submission.ack.get("errors", {}).items()}

    def _actor(self, user):
        who = {"id": user, "username": self.users[user], "team_id": self.teams.get(user, TEAM)}
        return {"user": who, "team": {"id": TEAM}}

    def _handles(self, user, channel):
        self._bot()  # a trigger's three seconds begin when it is sent
        trigger, hook = self._id("trigger-"), self._id("secret-hook-")
        self._triggers[trigger] = (user, time.monotonic())
        self._hooks[hook] = {"user": user, "channel": channel, "uses": 5}
        return {"trigger_id": trigger, "response_url": f"{self.url}/hook/{hook}"}

    # What they see

    def find(self, text, channel=None):
        return [m for m in self.messages[:] if text in m.text and channel in (None, m.channel)]

    def wait_for(self, text, channel=None):
        """The newest message that has this text, once there is one."""
        return self._waited(lambda: self.find(text, channel), text)

    def _waited(self, search, what):
        with suppress(AssertionError):
            eventually(lambda: self.crashes or search())
        assert not self.crashes, self.crashes[0]
        found = search()
        assert found, f"no {what!r} in:\n{self.transcript}"
        return found[-1]

    @property
    def transcript(self):
        return "\n".join(f"--- {m.channel} {m.only_for}\n{m.text}" for m in self.messages)


def _body(kind, payload):
    if kind == "events_api":
        return json.dumps(payload).encode()
    form = payload if kind == "slash_commands" else {"payload": json.dumps(payload)}
    return urlencode(form).encode()


def _filled(element, given):
    if "options" not in element:
        return {"value": element.get("initial_value") if given is None else given or None}
    options = {option["text"]["text"]: option for option in element["options"]}
    if element["type"] in ("checkboxes", "multi_static_select"):
        picked = element.get("initial_options", []) if given is None else map(options.get, given)
        return {"selected_options": list(picked)}
    return {"selected_option": element.get("initial_option") if given is None else options[given]}
