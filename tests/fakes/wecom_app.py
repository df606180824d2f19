"""A strict WeCom on loopback, as a self-built app meets it, and the people who use it.

with FakeWeComApp() as wecom:
    site.settings(wecom.settings + "[web]\\nport = 0\\n")
    wecom.bot_url = address(site.spawn("serve"))     # from tests.web.hosting
    wecom.type("review MR-123")
    card = wecom.wait_for("[Post]")                  # a Message, which changes as it is updated
    wecom.click("Post")
    wecom.wait_for("Approved by mei")
"""

import email
import email.policy
import itertools
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlencode

from nodbot_handlers.wecom import crypto  # which is tested against Tencent's vectors
from tests.fakes import wecom_cards, wecom_crypto
from tests.fakes.http import Response, Server, call
from tests.fakes.wecom_cards import Invalid
from tests.support import eventually

CORP, AGENT = "ww0123456789abcdef", 1000002
SECRET, TOKEN, AES_KEY = "app-" + "s3cr3t" * 4, "callback" + "T0ken99", "abcdefg" * 6 + "A"
MEI, LEAD, KAI = "mei", "lead", "kai"
HOUR = 3600


@dataclass(eq=False)
class Message:
    user: str
    markdown: str = ""
    card: dict | None = None
    file: tuple | None = None  # its name and content
    image: bool = False

    @property
    def text(self):
        if self.card:
            return wecom_cards.card_text(self.card)
        return f"(file {self.file[0]})" if self.file else wecom_cards.words(self.markdown)

    @property
    def buttons(self):
        return list(wecom_cards.buttons(self.card or {}))


@dataclass
class Sent:
    """Something that a person did. `status` is the bot's answer to WeCom, or 0 for none."""

    wecom: "FakeWeComApp"
    user: str
    xml: str
    request: tuple  # the query and the body, to replay with `post`
    seen: frozenset = field(repr=False)
    status: int = 0
    seconds: float = 0

    @property
    def replies(self):
        """All that has since been sent to this person."""
        return [m for m in self.wecom.messages[:] if m not in self.seen and m.user == self.user]

    @property
    def reply(self):
        """Waits for the first of them, and gives its text."""
        return eventually(lambda: self.replies)[0].text

    def again(self):
        """Deliver it once more, signed anew, as WeCom does when it gets no 200."""
        return self.wecom.deliver(self.xml, self.user)


def _require(condition, code, why):
    if not condition:
        raise Invalid(code, why)


class FakeWeComApp(Server):
    """Leaving it fails if the bot made `mistakes`, or sent what WeCom has `dropped` in silence."""

    def __init__(self, tls=None):
        super().__init__(tls)
        self.bot_url = None
        self.messages, self.dropped, self.mistakes = [], [], []
        self.members, self.unlicensed = {MEI, LEAD, KAI}, set()
        self.tokens, self.codes = {}, {}  # each: when it ends; for a code, also its card
        self.down, self.trusted, self.enabled = False, True, True
        self.faults = {}  # path: for each next call, an errcode, or "lost" to act and not answer
        self.later = 0  # seconds to put WeCom's clock forward by
        self._media, self._tasks, self._times, self._checked = {}, set(), {}, {}
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        self.settings = (
            f'[wecom.app]\ncorp_id = "{CORP}"\nagent_id = {AGENT}\nsecret = "{SECRET}"\n'
            f'token = "{TOKEN}"\naes_key = "{AES_KEY}"\nurl = "{self.url}/cgi-bin"\n'
        )

    def __exit__(self, *exception):
        super().__exit__(*exception)
        assert exception[0] or (self.mistakes, self.dropped) == ([], []), (
            self.mistakes,
            self.dropped,
        )

    @property
    def now(self):
        return time.time() + self.later

    def called(self, path):
        return [request for request in self.requests if request.path == f"/cgi-bin/{path}"]

    def drop(self):
        """Forget the bot's address. Call it after killing a bot."""
        self.bot_url = None

    # The API

    def respond(self, request):
        path = request.path.removeprefix("/cgi-bin/")
        if self.down:
            return Response(502, b"Bad Gateway")
        with self._lock:
            fault = self.faults[path].pop(0) if self.faults.get(path) else None
            if isinstance(fault, int):
                return Response(200, {"errcode": fault, "errmsg": f"refused {request.query}"})
            try:
                found = self._serve_path(path, request)
            except Invalid as error:
                if error.code in (40008, 40033, 40058, 44004, 45002) or 42014 <= error.code < 43000:
                    self.mistakes.append(str(error))
                found = {"errcode": error.code, "errmsg": error.why}
        if fault or isinstance(found, Response):
            return Response(0) if fault else found
        return Response(200, {"errcode": 0, "errmsg": "ok"} | found)

    def _serve_path(self, path, request):
        if path != "gettoken":
            _require((token := request.query.get("access_token")) in self.tokens, 40014, "token")
            _require(self.tokens[token] > self.now, 42001, "access_token expired")
            _require(self.trusted, 60020, "not allow to access, from ip: 203.0.113.7, more info")
        if path.startswith("message/"):
            _require(b"\\u" not in request.body.replace(b"\\\\", b""), 40033, "an escape")
            _require(request.json().get("agentid") == AGENT, 40056, "invalid agentid")
        return getattr(self, "_" + path.replace("/", "_"))(request)

    def _gettoken(self, request):
        _require(request.query["corpid"] == CORP, 40013, "invalid corpid")
        _require(request.query["corpsecret"] == SECRET, 40001, "invalid credential")
        self.tokens[token := f"accesstoken{next(self._numbers)}"] = self.now + 2 * HOUR
        return {"access_token": token, "expires_in": 2 * HOUR}

    def _agent_get(self, request):
        _require(request.query["agentid"] == str(AGENT), 40056, "invalid agentid")
        return {"name": "Ops", "close": int(not self.enabled)}

    def _user_get(self, request):
        _require(request.query["userid"].lower() in self.members, 60111, "userid not found")
        return {}

    def _media_upload(self, request):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        [part] = email.message_from_bytes(
            head + request.body, policy=email.policy.HTTP
        ).iter_parts()
        name, content = part.get_filename(), part.get_payload(decode=True)
        _require(
            name and part.get_param("name", header="content-disposition") == "media", 40058, "field"
        )
        most = {"file": 20, "image": 10}.get(kind := request.query["type"], 0)
        _require(5 < len(content) <= most * 2**20, 40058, "size")
        self._media[id := f"{kind}{next(self._numbers)}"] = (name, content)
        return {"media_id": id}

    def _media_get(self, request):
        _require(request.query["media_id"] in self._media, 40007, "invalid media_id")
        name, content = self._media[request.query["media_id"]]
        return Response(200, content, {"Content-disposition": f'attachment; filename="{name}"'})

    def _message_send(self, request):
        body = request.json()
        user, kind = body["touser"].lower(), body["msgtype"]
        _require(user != "@all" and "|" not in user, 40058, "sent to several")
        _require(user in self.members, 81013, "user & party & tag all invalid")
        if user in self.unlicensed:
            return {"unlicenseduser": user}
        content = repr([user, body[kind]])  # the harshest reading: unchecked messages count too
        if body.get("enable_duplicate_check") and self._checked.get(content, 0) > self.now:
            return {}
        message, times = self._message(user, kind, body[kind]), self._times.setdefault(user, [])
        self._checked[content] = self.now + body.get("duplicate_check_interval", 1800)
        if any(sum(at > self.now - s for at in times) >= n for n, s in ((30, 60), (1000, HOUR))):
            self.dropped.append(message)
        else:
            times.append(self.now)
            self.messages.append(message)
        return {"response_code": self._code(message)} if message.card else {}

    def _message(self, user, kind, content):
        if kind == "markdown":
            wecom_cards.check_markdown(content["content"], 2048, "basic")
            return Message(user, content["content"])
        if kind == "template_card":
            wecom_cards.check_card(content, "app", self._tasks)
            return Message(user, card=content)
        _require(kind in ("file", "image"), 40008, "invalid message type")
        _require(content["media_id"].startswith(kind), 40007, "invalid media_id")
        return Message(user, file=self._media[content["media_id"]], image=kind == "image")

    def _message_update_template_card(self, request):
        body = request.json()
        ends, message = self.codes.pop(body["response_code"], (0, None))
        _require(ends > self.now, 60140, "invalid response_code")
        _require(body.get("atall") or message.user in body.get("userids", ()), 40058, "for nobody")
        wecom_cards.check_card(body["template_card"], "app")
        message.card = body["template_card"] | {"task_id": message.card["task_id"]}
        return {}

    def _code(self, message):
        self.codes[code := f"responsecode{next(self._numbers)}"] = (self.now + 72 * HOUR, message)
        return code

    # Callbacks

    def sealed(self, plain, at=None, token=TOKEN, key=AES_KEY, corp=CORP):
        """The query and the body of a callback."""
        encrypted = wecom_crypto.encrypt(plain.encode(), corp, key)
        at, nonce = str(int(time.time()) if at is None else at), str(next(self._numbers))
        query = {"msg_signature": crypto.signature(token, at, nonce, encrypted)}
        body = _xml(ToUserName=corp, AgentID=AGENT, Encrypt=encrypted)
        return query | {"timestamp": at, "nonce": nonce}, f"<xml>{body}</xml>".encode()

    def post(self, query, body, headers=None):
        return call("POST", self._hook(query), body, headers)

    def verify(self, echo, **wrong):
        """Check the address, as the admin console does when it is saved."""
        query, body = self.sealed(echo, **wrong)
        encrypted = body.decode().rpartition("CDATA[")[2].partition("]")[0]
        return call("GET", self._hook(query | {"echostr": encrypted}))

    def _hook(self, query):
        return f"{eventually(lambda: self.bot_url)}/hooks/wecom?{urlencode(query)}"

    def xml(self, user=MEI, more="", **fields):
        """Each gets a second of its own, unless `CreateTime` is given."""
        number = next(self._numbers)
        head = {"ToUserName": CORP, "FromUserName": user, "CreateTime": 1700000000 + number}
        id = {} if "Event" in fields else {"MsgId": 7 * 10**18 + number}
        return f"<xml>{_xml(**head | id | {'AgentID': AGENT} | fields)}{more}</xml>"

    def deliver(self, xml, user=MEI):
        """Returns once the bot has answered WeCom."""
        eventually(lambda: self.bot_url)
        sent = Sent(self, user.lower(), xml, self.sealed(xml), frozenset(self.messages[:]))
        began = time.monotonic()
        sent.status, sent.seconds = self.post(*sent.request).status, time.monotonic() - began
        return sent

    # What people do

    def send(self, kind, user=MEI, **fields):
        return self.deliver(self.xml(user, MsgType=kind, **fields), user)

    def type(self, text, user=MEI):
        return self.send("text", user, Content=text)

    def image(self, content, user=MEI):
        self._media[id := f"media{next(self._numbers)}"] = ("image", content)
        return self.send("image", user, MediaId=id)

    def click(self, label, user=MEI, on=None, tick=None, **fields):
        """Click a button on this person's newest card that has it. `tick` lists options' labels.

        For a card as it was before an update, pass `on=copy.copy(message)`, taken at that time.
        """

        def mine():
            return [m for m in self.messages[:] if m.user == user.lower()]

        card = (on or self._waited(lambda: [m for m in mine() if label in m.buttons], label)).card
        assert "replace_text" not in card, "a greyed button cannot be clicked"
        [live] = [m for m in mine() if m.card and m.card["task_id"] == card["task_id"]]
        items = "".join(
            f"<SelectedItem>{_xml(QuestionKey=key)}<OptionIds>"
            f"{''.join(_xml(OptionId=id) for id in ids)}</OptionIds></SelectedItem>"
            for key, ids in wecom_cards.selection(card, tick).items()
        )
        return self.send(
            "event",
            user,
            more=items and f"<SelectedItems>{items}</SelectedItems>",
            Event="template_card_event",
            EventKey=wecom_cards.buttons(card)[label],
            TaskId=card["task_id"],
            CardType=card["card_type"],
            ResponseCode=self._code(live),
            **fields,
        )

    # What they see

    def find(self, text, user=None):
        return [m for m in self.messages[:] if text in m.text and user in (None, m.user)]

    def wait_for(self, text, user=None):
        """The newest message that has this text, once there is one."""
        return self._waited(lambda: self.find(text, user), text)

    def _waited(self, search, what):
        with suppress(AssertionError):
            eventually(lambda: self.crashes or self.mistakes or search())
        assert not (self.crashes or self.mistakes), self.crashes + self.mistakes
        found = search()
        assert found, f"no {what!r} in:\n{self.transcript}"
        return found[-1]

    @property
    def transcript(self):
        return "\n".join(f"--- {m.user}\n{m.text}" for m in self.messages)


def _xml(**fields):
    def text(value):
        if isinstance(value, int):
            return value
        return "<![CDATA[{}]]>".format(value.replace("]]>", "]]]]><![CDATA[>"))

    return "".join(f"<{name}>{text(value)}</{name}>" for name, value in fields.items())
