"""All of what a page has shown a part of: one message, its attachments, and a step's result."""

from urllib.parse import quote

from starlette.responses import Response

from nodbot.i18n import t
from nodbot.replay.history import History
from nodbot.runtime.posts import post_for
from nodbot_handlers import outgoing
from nodbot_handlers.requests import LARGEST_UPLOAD_MB
from nodbot_handlers.web.guard import Rejection
from nodbot_handlers.web.pages import cards, text
from nodbot_handlers.web.pages.looking import Look, Page


def message(look: Look) -> Page:
    history, key = _message(look)
    if not (shown := cards.message(look, history, key, cards.WHOLE)):
        raise Rejection(404, t("web.not_found"))
    values = {"shown": shown, "run": look.visible(history.id), "whole": True}
    return Page("message.html", values)


def attachment(look: Look) -> Response:
    """Part 0 is the diff, and the card's files follow."""
    history, key = _message(look)
    post, part = (
        post_for(history, history.messages[key], look.setup),
        int(look.visit.params["part"]),
    )
    sources = outgoing.sources(post.card, diff=True) if post else []
    if part >= len(sources):
        raise Rejection(404, t("web.not_found"))
    source, most = sources[part], LARGEST_UPLOAD_MB * outgoing.MB
    if isinstance(source.content, str):
        return _saved(source.name, look.masker.text(source.content).encode(errors="replace"))
    try:
        with look.engine.files_of(history).active():
            size, data = source.read(most, look.masker.text)
    except OSError:
        raise Rejection(404, t("page.file_gone", name=source.name)) from None
    if size > most:
        raise Rejection(409, t("page.file_too_large", name=source.name, limit=LARGEST_UPLOAD_MB))
    return _saved(source.name, data)


def value(look: Look) -> Response:
    history, number = look.run(), int(look.visit.params["entry"])
    entry = history.entries[number] if number < len(history.entries) else {}
    if entry.get("type") not in ("outcome", "end"):
        raise Rejection(404, t("web.not_found"))
    found = entry.get("value", entry.get("result"))
    name = f"{history.id}-{number}.{'txt' if isinstance(found, str) else 'json'}"
    return _saved(name, text.spelt(found, look.masker).text.encode(errors="replace"))


def _message(look: Look) -> tuple[History, str]:
    """One that was sent to them is theirs to read, as in any chat, even if its run is not."""
    key, history = look.visit.query.get("key", ""), look.history(look.visit.params["run"])
    found = history and history.messages.get(key)
    if not (history and found and look.conversation in found.to):
        history = look.run()
    if key not in history.messages:
        raise Rejection(404, t("web.not_found"))
    return history, key


def _saved(name: str, data: bytes) -> Response:
    """Never opened as a page, whatever it holds. A card may show a PNG as a picture."""
    kind = "image/png" if data.startswith(b"\x89PNG") else "application/octet-stream"
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "default-src 'none'; sandbox",
    }
    return Response(data, headers=headers, media_type=kind)
