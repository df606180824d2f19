"""What goes beside a message as a file: the card's own files, and whatever is too long for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from nodbot.cards import Card, card_text
from nodbot.i18n import phrase, t
from nodbot.inputs import File

MB = 2**20
INLINE_LINES, INLINE_BYTES = 40, 3000
LONGEST_NAME = 200  # bytes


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


Source = tuple[str, str | File]


def detach(card: Card, longest: int, *, diff: bool = True) -> tuple[Card, list[Source]]:
    """The card with about `longest` bytes of text at most, and the files that go with it."""
    sources: list[Source] = [(file.name, file) for file in card.files]
    card = replace(card, files=(), buttons=())
    long = card.diff.count("\n") > INLINE_LINES or len(_bytes(card.diff)) > INLINE_BYTES
    if long and (diff or len(_bytes(card_text(card))) > longest):
        sources.insert(0, ("changes.diff", card.diff))
        card = replace(card, diff="")
    if len(_bytes(whole := card_text(card))) > longest:
        sources.insert(0, ("message.txt", whole))
        title = card.title[:200]
        start = _bytes(whole.removeprefix(title).lstrip("\n"))[: longest // 4].decode(
            errors="ignore"
        )
        card = Card(title, f"{start}…", footer=t("notify.cut"), tone=card.tone)
    return card, sources


def load(sources: Sequence[Source], room: int, mask: Callable[[str], str]) -> list[Attachment]:
    """Together they hold at most `room` bytes. One that cannot go holds up nothing else."""
    found, limit = [], room // MB
    for name, source in sources:
        file = Attachment(file_name(name))
        try:
            size, content = _read(source, room, mask)
        except OSError as error:
            found.append(file.without(t("notify.unreadable", reason=phrase(error.strerror))))
            continue
        file = replace(file, size=size, content=content)
        if size > room:
            file = file.without(t("notify.too_large", limit=limit))
        found.append(file)
        room -= len(file.content)
    return found


def note(file: Attachment) -> str:
    if file.trouble:
        return t("notify.not_attached", name=file.name, why=file.trouble)
    return t("notify.attached", name=file.name)


def file_name(name: str) -> str:
    """Fit for a header, and for saving: one line, no folder, and short, with its ending kept."""
    name = "".join(c if c.isprintable() and c not in '/\\"' else "_" for c in name)
    return name.encode()[-LONGEST_NAME:].decode(errors="ignore").replace("=?", "=_") or "file"


def _read(source: str | File, room: int, mask: Callable[[str], str]) -> tuple[int, bytes]:
    if isinstance(source, str):
        content = _bytes(source)
    elif (size := source.path.stat().st_size) > room:
        return size, b""
    elif b"\0" not in (content := source.read_bytes()):
        content = mask(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return len(content), content


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
