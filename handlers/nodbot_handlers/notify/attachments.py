"""What goes beside a message as a file: the card's own files, and whatever is too long for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from nodbot.cards import Card, card_text
from nodbot.i18n import phrase, t
from nodbot_handlers.outgoing import MB, Source, is_long, size, sources

INLINE_BYTES = 3000


@dataclass(frozen=True)
class Attachment:
    """`trouble` says why there is no `content`."""

    name: str
    size: int = 0
    content: bytes = b""
    trouble: str = ""

    @property
    def image(self) -> str | None:
        """The format, by the content: a name could pass anything off as a picture."""
        if self.content.startswith(b"\x89PNG\r\n\x1a\n"):
            return "png"
        return "jpeg" if self.content.startswith(b"\xff\xd8\xff") else None

    def without(self, why: str) -> "Attachment":
        return replace(self, content=b"", trouble=self.trouble or why)


def detach(card: Card, longest: int, *, diff: bool = True) -> tuple[Card, list[Source]]:
    """The card with about `longest` bytes of text at most, and the files that go with it."""
    diff = is_long(card.diff, INLINE_BYTES) and (
        diff or size(card_text(replace(card, files=(), buttons=()))) > longest
    )
    files = sources(card, diff=diff)
    card = replace(card, files=(), buttons=(), diff="" if diff else card.diff)
    if size(whole := card_text(card)) > longest:
        files.insert(0, Source("message.txt", whole))
        title = card.title[:200]
        rest = whole.removeprefix(title).lstrip("\n").encode(errors="replace")
        start = rest[: longest // 4].decode(errors="ignore")
        card = Card(title, f"{start}…", footer=t("notify.cut"), tone=card.tone)
    return card, files


def load(files: Sequence[Source], room: int, mask: Callable[[str], str]) -> list[Attachment]:
    """Together they hold at most `room` bytes. One that cannot go holds up nothing else."""
    found, limit = [], room // MB
    for source in files:
        try:
            file = Attachment(source.name, *source.read(room, mask))
        except OSError as error:
            why = t("notify.unreadable", reason=phrase(error.strerror))
            file = Attachment(source.name, trouble=why)
        found.append(file.without(t("notify.too_large", limit=limit)) if file.size > room else file)
        room -= len(file.content)
    return found


def note(file: Attachment) -> str:
    if file.trouble:
        return t("notify.not_attached", name=file.name, why=file.trouble)
    return t("notify.attached", name=file.name)
