"""WeCom's calls to the app: the check of its address, messages and clicks."""

from functools import partial
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import ParseError, fromstring
from starlette.responses import PlainTextResponse, Response

from nodbot.app import App
from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.settings.schema import Settings
from nodbot_handlers.outgoing import digest
from nodbot_handlers.requests import in_memory
from nodbot_handlers.router import Upload
from nodbot_handlers.web.hooks import Delivery, Rejection, once, verify
from nodbot_handlers.wecom import crypto
from nodbot_handlers.wecom.app.sending import AppTransport
from nodbot_handlers.wecom.inbox import Inbox
from nodbot_handlers.wecom.transport import Click, Typed

PATIENCE = 4.0  # WeCom waits for five seconds, and then tries again, three times
_IMAGES = {b"\x89PNG": "png", b"GIF8": "gif", b"RIFF": "webp"}


class Callbacks:
    def __init__(self, app: App, inbox: Inbox, transport: AppTransport) -> None:
        self._app, self._inbox, self._transport = app, inbox, transport
        self._settings = transport.api.settings

    def handle(self, delivery: Delivery) -> Response:
        if delivery.method != "POST":
            echo = delivery.query.get("echostr", "").replace(" ", "+")  # a proxy may undo "%2B"
            return PlainTextResponse(self._opened(delivery, echo))
        xml = _parsed(self._opened(delivery, _parsed(delivery.body).findtext("Encrypt", "")))
        if xml.findtext("AgentID", "").strip() != str(self._settings.agent_id):
            raise Rejection(403, t("wecomapp.other_agent"))
        if event := self._event(xml):
            return once(self._app, f"wecom:{event.key}", partial(self._take, event))
        return Response()

    def _opened(self, delivery: Delivery, encrypted: str) -> bytes:
        query, settings = delivery.query, self._settings
        timestamp, token = query.get("timestamp", ""), settings.token.get_secret_value()
        expected = crypto.signature(token, timestamp, query.get("nonce", ""), encrypted)
        verify(query.get("msg_signature", ""), expected, timestamp, "[wecom.app] token")
        try:
            message, corp = crypto.decrypt(encrypted, settings.aes_key.get_secret_value())
        except crypto.Unreadable:
            raise Rejection(400, t("wecomapp.bad_key")) from None
        if corp != settings.corp_id:
            raise Rejection(403, t("wecomapp.other_corp"))
        return message

    def _take(self, event: Typed | Click) -> Response:
        """200 means "on disk". Slower work goes on, and WeCom's retry waits for it in turn."""
        return Response(status_code=200 if self._inbox.take(event).wait(PATIENCE) else 503)

    def _event(self, xml: Element) -> Typed | Click | None:
        """None for the events that need nothing, such as someone opening the chat."""
        kind, user = xml.findtext("MsgType"), xml.findtext("FromUserName", "")
        if kind == "event" and xml.findtext("Event") != "template_card_event":
            return None
        if not user or not (kind == "event" or xml.findtext("MsgId")):
            raise Rejection(400, t("web.malformed"))
        user = _spelled(self._app.setup().settings, user)
        if kind == "event":
            return self._click(xml, user)
        id = xml.findtext("MsgId", "")
        typed = partial(Typed, mode="app", key=id, user=user, chat=user)
        if kind == "text":
            return typed(text=xml.findtext("Content", ""))
        if kind == "image":
            return typed(files=[partial(self._image, xml.findtext("MediaId", ""), id)])
        return typed(files=[_cannot_take])

    def _click(self, xml: Element, user: str) -> Click:
        task_id, button = xml.findtext("TaskId", ""), xml.findtext("EventKey", "")
        selected = [option.text or "" for option in xml.iterfind("SelectedItems/*/OptionIds/*")]
        return Click(
            mode="app",
            # An event has no id, and one person can click twice in a second.
            key=digest([user.lower(), xml.findtext("CreateTime"), task_id, button, selected]),
            user=user,
            chat=user,
            task_id=task_id,
            button=button,
            selected=selected,
            update=partial(self._transport.update, user, xml.findtext("ResponseCode", "")),
        )

    def _image(self, media: str, id: str) -> Upload:
        content = self._transport.api.download(media)
        return in_memory(f"image-{id[-4:]}.{_IMAGES.get(content[:4], 'jpg')}", content)


def _cannot_take() -> Upload:
    raise Refused(t("wecomapp.cannot_take"))


def _parsed(content: bytes) -> Element:
    try:
        return fromstring(content, forbid_dtd=True)
    except (ParseError, ValueError, LookupError):  # the last two: a DTD, or an odd encoding
        raise Rejection(400, t("web.malformed")) from None


def _spelled(settings: Settings, user: str) -> str:
    """WeCom ignores the case of an id and nodbot does not, so the settings' spelling stands in."""
    names = [
        *(id for name, person in settings.people.items() for id in person.ids(name)),
        *(f"wecom:{c.id}" for c in settings.channels.values() if c.kind == "wecom"),
        *(name for names in settings.access.values() for name in names),
    ]
    same = (name for name in names if name.lower() == f"wecom:{user}".lower())
    return next(same, f"wecom:{user}").removeprefix("wecom:")
