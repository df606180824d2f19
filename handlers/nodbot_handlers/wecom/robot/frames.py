"""Reads what the gateway pushes: who wrote or clicked, where, and the files that came with it."""

from collections.abc import Iterator
from email.message import Message
from functools import partial
from urllib.parse import unquote, urlsplit

from nodbot.errors import Refused, ServiceError
from nodbot.i18n import t
from nodbot.network import Network
from nodbot.replay.history import Json
from nodbot_handlers.requests import in_memory
from nodbot_handlers.router import Upload
from nodbot_handlers.wecom import crypto
from nodbot_handlers.wecom.robot.calls import Robot
from nodbot_handlers.wecom.transport import Click, Typed

LARGEST_MB = 50
_PADDING = 32
_UNNAMED = {"file": "file", "image": "image.png", "video": "video.mp4"}


def event(frame: Json, robot: Robot, network: Network) -> Typed | Click | None:
    """None for what needs nothing from the bot, such as someone opening its chat."""
    body, id = frame.get("body") or {}, frame["headers"]["req_id"]
    if not (user := (body.get("from") or {}).get("userid")):
        return None
    chat = body["chatid"] if body.get("chattype") == "group" else user
    origin = {"mode": "robot", "key": body.get("msgid") or id, "user": user, "chat": chat}
    if frame["cmd"] == "aibot_msg_callback":
        robot.last_heard[chat] = id
        parts = list(_parts(body))
        # Quoting a file is the only way to give one in a group. Quoted words are no command.
        files = [p for p in (*parts, *_parts(body.get("quote") or {})) if p[0] in _UNNAMED]
        return Typed(
            **origin,
            text=" ".join(p.get("content", "") for kind, p in parts if kind in ("text", "voice")),
            files=[partial(_download, network, kind, file) for kind, file in files],
            respond=partial(robot.respond, id, chat),
        )
    happened = body.get("event") or {}
    if happened.get("eventtype") != "template_card_event":
        return None
    click = happened.get("template_card_event") or happened  # the SDK's types have it flat
    items = (click.get("selected_items") or {}).get("selected_item") or ()
    return Click(
        **origin,
        task_id=click.get("task_id", ""),
        button=click.get("event_key", ""),
        selected=[
            o for item in items for o in (item.get("option_ids") or {}).get("option_id") or ()
        ],
        update=partial(robot.update, id, chat),
    )


def _parts(message: Json) -> Iterator[tuple[str, Json]]:
    kind = message.get("msgtype", "")
    content = message.get(kind) or {}
    if kind == "mixed":
        for item in content.get("msg_item") or ():
            yield from _parts(item)
    else:
        yield kind, content


def _download(network: Network, kind: str, file: Json) -> Upload:
    """The address and the key together are the file, so no error names more than the host."""
    import httpx

    url, content = file.get("url", ""), bytearray()
    site = "{0.scheme}://{0.netloc}".format(urlsplit(url))
    try:
        with network.client(site) as client, client.stream("GET", url) as response:
            if response.status_code != 200:
                raise ServiceError(t("wecom.no_download", status=response.status_code))
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > LARGEST_MB * 2**20 + _PADDING:
                    raise Refused(t("wecom.too_large", limit=LARGEST_MB))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ServiceError(network.explain(error, site, "[network]")) from None
    header = Message()
    header["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    name = unquote(header.get_filename() or _UNNAMED[kind])
    try:
        return in_memory(name, crypto.decrypt_media(bytes(content), file.get("aeskey", "")))
    except crypto.Unreadable:
        raise ServiceError(t("wecom.damaged", name=name)) from None
