"""From a notice to an email.

It is built with the older MIME classes, which write a header as they are given it. `EmailMessage`
decodes any `=?…?=` in a value first, and so lets a title start a header of its own.
"""

import mimetypes
import re
from collections.abc import Sequence
from email import encoders
from email.header import Header
from email.message import Message
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.policy import compat32
from email.utils import formataddr, formatdate
from functools import cache
from typing import Any

from nodbot.bundled import DATA
from nodbot.cards import Card, card_text, linked
from nodbot.i18n import one_line, shortened, t
from nodbot.runtime.posts import plain
from nodbot.settings.platforms import Email, mailbox
from nodbot_handlers.notify.attachments import Attachment, note
from nodbot_handlers.notify.notices import Notice
from nodbot_handlers.outgoing import encodable

LONGEST_SUBJECT = 120


def compose(notice: Notice, card: Card, files: Sequence[Attachment], settings: Email) -> bytes:
    domain = mailbox(settings.sender)[1].rpartition("@")[2]
    images = {f"{n}.{notice.id}@{domain}": file for n, file in enumerate(files) if file.image}
    others = [file for file in files if not file.image]
    footer = t("notify.about", workflow=notice.post.workflow, run=notice.post.run)
    html = _template().render(
        card=card,
        linked=linked,
        link=card.url if re.fullmatch(r"https?://\S+", card.url, re.I) else "",
        images=images,
        notes=[note(file) for file in others],
        question=notice.asked,
        lines=[plain(line) for line in notice.post.lines],
        hints=notice.hints,
        footer=footer,
    )
    text = f"{notice.text(card, [note(file) for file in files])}\n\n{footer}\n"
    rich = _holding("related", _text(html, "html"), [_file(f, id) for id, f in images.items()])
    both = _holding("alternative", _text(text, "plain"), [rich])
    letter = _holding("mixed", both, [_file(file) for file in others if not file.trouble])
    letter["From"] = _names([settings.sender])
    letter["To"] = _names(settings.to)
    letter["Subject"] = _subject(notice, card, footer)
    letter["Date"] = formatdate(notice.post.at, localtime=True)
    letter["Message-ID"] = f"<{notice.id}@{domain}>"
    if notice.follows:
        letter["In-Reply-To"] = letter["References"] = f"<{notice.follows}@{domain}>"
    letter["Auto-Submitted"] = "auto-generated"  # no out-of-office replies
    return letter.as_bytes(policy=compat32.clone(linesep="\r\n"))


def _subject(notice: Notice, card: Card, otherwise: str) -> Any:
    """Some mail programs thread by subject, so all the mail about a question has the same one."""
    if question := notice.question:
        text, ending = question.shown["text"], f" [{question.id}]"
    else:
        text, ending = card.title or card_text(card).strip().partition("\n")[0], ""
    text = shortened(one_line(text) or otherwise, LONGEST_SUBJECT)
    text = ("Re: " if notice.follows else "") + text + ending
    as_is = text.isascii() and "=?" not in text
    return Header(text, "us-ascii" if as_is else "utf-8", header_name="Subject")


def _names(mailboxes: Sequence[str]) -> str:
    return ", ".join(formataddr(mailbox(text)) for text in mailboxes)


def _holding(kind: str, first: Message, more: Sequence[Message]) -> Message:
    root = {"type": first.get_content_type()} if kind == "related" else {}
    return MIMEMultipart(kind, None, [first, *more], policy=None, **root) if more else first


def _text(text: str, kind: str) -> Message:
    return MIMEText(re.sub(r"\r?\n", "\r\n", encodable(text)), kind, "utf-8")


def _file(file: Attachment, id: str = "") -> Message:
    kind, packed = (f"image/{file.image}", None) if id else mimetypes.guess_type(f"/{file.name}")
    if not kind or packed or kind.startswith(("message/", "multipart/")):  # these take no base64
        kind = "application/octet-stream"
    # Older programs know only an encoded `name`; the standard is `filename*`.
    as_is = file.name.isascii()
    name = file.name if as_is else Header(file.name, "utf-8").encode(maxlinelen=900)
    part = MIMEBase(*kind.split("/", 1), name=name)
    if kind.startswith("text/") and file.content.decode(errors="ignore").encode() == file.content:
        part.set_param("charset", "utf-8")
    part.set_payload(file.content)
    encoders.encode_base64(part)
    part.add_header("Content-Disposition", "inline" if id else "attachment", filename=file.name)
    if id:
        part["Content-ID"] = f"<{id}>"
    return part


@cache
def _template() -> Any:
    from jinja2 import StrictUndefined, Template

    source = (DATA / "email" / "notice.html").read_text("utf-8")
    return Template(
        source, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
