"""The Web API half of the fake Slack. Tests use `tests.fakes.slack`."""

import itertools
import json
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import parse_qsl

from tests.fakes import slack_blocks
from tests.fakes.http import Response, Server
from tests.fakes.slack_blocks import walk

BOT_TOKEN, APP_TOKEN = "xoxb" + "-1-fake-bot-token", "xapp" + "-1-fake-app-token"
TEAM, BOT = "T0HOME", "U0BOT"
MEI, LEAD, KAI, OUTSIDER = "U0MEI", "U0LEAD", "U0KAI", "U0OUT"
TEAM_CHANNEL, OPS_CHANNEL, CLOSED_CHANNEL = "C0TEAM", "C0OPS", "C0CLOSED"
_SCOPES = {
    "chat": "chat:write",
    "conversations": "channels:read",
    "files": "files:write",
    "files.info": "files:read",
    "usergroups": "usergroups:read",
    "users": "users:read",
}


class No(Exception):
    """Slack's `ok: false`."""


@dataclass(eq=False)
class Message:
    """`only_for` is set on an ephemeral message. `file` is (name, content) on an upload."""

    channel: str
    ts: str
    thread: str = ""
    blocks: tuple = ()
    fallback: str = ""
    only_for: str = ""
    file: tuple = ()
    updates: int = 0

    @property
    def text(self):
        return f"(file {self.file[0]})" if self.file else slack_blocks.as_text(self.blocks)

    @property
    def controls(self):
        """By label: the element, and the option if it is in a menu."""
        found = {}
        for part in walk(list(self.blocks)):
            if part.get("type") == "button":
                found[part["text"]["text"]] = (part, None)
            found |= {o["text"]["text"]: (part, o) for o in part.get("options", ())}
        return found

    @property
    def buttons(self):
        return list(self.controls)

    @property
    def mentions(self):
        return [part["user_id"] for part in walk(list(self.blocks)) if "user_id" in part]


def direct(user):
    """The id of the conversation between this user and the bot."""
    return "D" + user[1:]


class SlackApi(Server):
    """A message that real Slack would refuse, or with live markup in it, fails the test."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.users = {MEI: "mei", LEAD: "lead", KAI: "kai", OUTSIDER: "visitor"}
        self.teams = {OUTSIDER: "T0ELSEWHERE"}
        self.enterprise, self.enterprise_users = None, set()
        self.channels = {TEAM_CHANNEL: True, OPS_CHANNEL: True, CLOSED_CHANNEL: False}  # invited?
        self.groups = {}  # id: (handle, users)
        self.scopes = {*_SCOPES.values(), "app_mentions:read", "commands", "im:history"}
        self.scopes |= {"groups:read", "im:write"}
        self.down = False  # every request gets a 503
        self.failures = defaultdict(list)  # method or path: error codes or Responses, used in turn
        self.trigger_lifetime = 3.0
        self.messages, self.modals, self.calls = [], {}, []  # modals are by user
        self.too_soon = []  # calls that ignored a Retry-After
        self._limited, self._triggers, self._hooks, self._files = {}, {}, {}, {}
        self._numbers = itertools.count(1)
        self._lock = threading.RLock()

    def limit(self, method, seconds=1):
        """Answer the next call with a 429, and note any that comes before its Retry-After."""
        self.failures[method].append(Response(429, {"ok": False}, {"Retry-After": seconds}))

    def called(self, method):
        return [arguments for name, arguments in self.calls if name == method]

    def respond(self, request):
        kind, _, name = request.path[1:].partition("/")
        method = name if kind == "api" else kind
        with self._lock:
            if self.down:
                return Response(503, b"<html>down</html>")
            if time.monotonic() < self._limited.get(method, 0):
                self.too_soon.append(method)
            try:
                if self.failures[method]:
                    return self._fail(method, self.failures[method].pop(0))
                return getattr(self, f"_{kind}")(name, request)
            except No as no:
                return Response(200, {"ok": False, "error": no.args[0], "needed": no.args[-1]})

    def _fail(self, method, failure):
        if isinstance(failure, str):
            raise No(failure)
        self._limited[method] = time.monotonic() + failure.headers.get("Retry-After", 0)
        return failure

    def _api(self, method, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise No("invalid_auth")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise No("not_allowed_token_type")
        scope = _SCOPES.get(method) or _SCOPES.get(method.partition(".")[0])
        if scope and scope not in self.scopes:
            raise No("missing_scope", scope)
        if "json" in request.headers.get("Content-Type", ""):
            assert method.startswith(("chat.", "views.")), f"{method} does not read JSON"
            arguments = request.json()
        else:
            arguments = dict(parse_qsl(request.body.decode()))
        self.calls.append((method, arguments))
        found = getattr(self, "_" + method.replace(".", "_").lower())(**arguments)
        return Response(200, {"ok": True, **found}, {"x-oauth-scopes": ",".join(self.scopes)})

    def _id(self, prefix):
        return f"{prefix}{next(self._numbers):06}"

    def _add(self, channel, thread="", **fields):
        self.messages.append(Message(channel, self._id("1700000000."), thread or "", **fields))
        return self.messages[-1]

    def _joined(self, channel):
        if channel in map(direct, self.users) or self.channels.get(channel):
            return channel
        raise No("not_in_channel" if channel in self.channels else "channel_not_found")

    def _find(self, channel, ts):
        self._joined(channel)
        for message in self.messages:
            if (message.channel, message.ts, message.only_for) == (channel, ts, ""):
                return message
        raise No("message_not_found")

    @staticmethod
    def _content(message):
        slack_blocks.check_message(message)
        assert not (live := slack_blocks.live_markup(message)), f"live markup: {live}"
        assert not message.get("link_names")
        return {"blocks": message["blocks"], "fallback": message["text"]}

    # Methods

    def _auth_test(self):
        ids = {"user_id": BOT, "bot_id": "B0BOT", "team_id": TEAM, "enterprise_id": self.enterprise}
        return {"user": "nodbot", "team": "Home", **ids}

    def _chat_postmessage(self, channel, thread_ts="", **message):
        assert message["unfurl_links"] is message["unfurl_media"] is message["mrkdwn"] is False
        channel = self._joined(direct(channel) if channel in self.users else channel)
        assert not any(m.ts == thread_ts and m.thread for m in self.messages), "not a thread's root"
        return {
            "channel": channel,
            "ts": self._add(channel, thread_ts, **self._content(message)).ts,
        }

    def _chat_postephemeral(self, channel, user, thread_ts="", **message):
        self._add(self._joined(channel), thread_ts, only_for=user, **self._content(message))
        return {}

    def _chat_update(self, channel, ts, **message):
        found = self._find(channel, ts)
        vars(found).update(self._content(message), updates=found.updates + 1)
        return {"channel": channel, "ts": ts}

    def _chat_delete(self, channel, ts):
        self.messages.remove(self._find(channel, ts))
        return {}

    def _views_open(self, trigger_id, view):
        if trigger_id not in self._triggers:
            raise No("exchanged_trigger_id")
        user, made = self._triggers.pop(trigger_id)
        if time.monotonic() - made > self.trigger_lifetime:
            raise No("expired_trigger_id")
        slack_blocks.check_modal(view)
        self.modals[user] = view
        return {}

    def _conversations_info(self, channel):
        if channel not in self.channels:
            raise No("channel_not_found")
        return {"channel": {"id": channel, "is_member": self.channels[channel]}}

    def _users_info(self, user):
        found = {"id": user, "name": self.users[user], "team_id": self.teams.get(user, TEAM)}
        if user in self.enterprise_users:
            found["enterprise_user"] = {"enterprise_id": self.enterprise}
        return {"user": found}

    def _usergroups_list(self):
        return {"usergroups": [{"id": id, "handle": g[0]} for id, g in self.groups.items()]}

    def _usergroups_users_list(self, usergroup):
        if usergroup not in self.groups:
            raise No("no_such_subteam")
        return {"users": list(self.groups[usergroup][1])}

    def _files_info(self, file):
        return {"file": self._files[file]["info"]}

    def _files_getuploadurlexternal(self, filename, length):
        if not int(length):
            raise No("missing_argument")
        self._files[id := self._id("F")] = {"name": filename, "length": int(length)}
        return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}

    def _files_completeuploadexternal(self, files, channel_id, thread_ts=""):
        for file in (self._files.pop(given["id"]) for given in json.loads(files)):
            self._add(self._joined(channel_id), thread_ts, file=(file["name"], file["content"]))
        return {}

    # Addresses outside the API

    def _upload(self, id, request):
        assert "Authorization" not in request.headers
        assert len(request.body) == self._files[id]["length"]
        self._files[id]["content"] = request.body
        return Response(200, b"OK")

    def _download(self, id, request):
        allowed = request.headers.get("Authorization") == f"Bearer {BOT_TOKEN}"
        if not allowed or "files:read" not in self.scopes:
            return Response(200, b"<html>Sign in</html>", {"Content-Type": "text/html"})
        file = self._files[id]
        return Response(200, file["content"], {"Content-Type": file["info"]["mimetype"]})

    def _hook(self, id, request):
        hook, message = self._hooks[id], request.json()
        assert "Authorization" not in request.headers
        assert message["replace_original"] is False and message["response_type"] == "ephemeral"
        if not hook["uses"]:
            return Response(404, {"ok": False, "error": "used_url"})
        hook["uses"] -= 1
        thread = message.get("thread_ts")
        self._add(hook["channel"], thread, only_for=hook["user"], **self._content(message))
        return Response(200, b"ok")
