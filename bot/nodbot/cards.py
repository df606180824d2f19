"""What a workflow shows, in no platform's terms.

Every string is plain text. Each channel lays a card out and escapes it, so no text on a card can
mention a person, hide a link or move a terminal's cursor.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import Any, Literal

from nodbot.inputs import File

Tone = Literal["plain", "good", "warning", "bad"]
LARGEST, MOST_PARTS = 32 * 2**20, 1000
_ADDRESS = re.compile(r"https?://[!-;=?-{}~]{1,500}", re.I | re.A)  # ASCII, but for <, > and |


@dataclass(frozen=True)
class Section:
    """A titled paragraph of a card. `code` keeps its spacing.

    `links` gives words of `text` an address, where a channel can show one: `{"shop!12": url}`.
    """

    title: str = ""
    text: str = ""
    _: KW_ONLY
    code: str = ""
    tone: Tone = "plain"
    links: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Button:
    """Runs `command`, such as "review MR-123", as the person who clicks it."""

    label: str
    command: str


@dataclass(frozen=True)
class Card:
    """A message, shown in this order. The title links to `url`. A long diff is attached.

    `mention` has names from `[people]`, who are mentioned under it.
    """

    title: str = ""
    text: str = ""
    _: KW_ONLY
    fields: Mapping[str, str] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    diff: str = ""
    files: Sequence[File] = ()
    footer: str = ""
    buttons: Sequence[Button] = ()
    url: str = ""
    tone: Tone = "plain"
    mention: Sequence[str] = ()


def fits(content: Card | str) -> bool:
    card = content if isinstance(content, Card) else Card(text=str(content))
    if sum(map(len, (card.fields, card.sections, card.buttons, card.files))) > MOST_PARTS:
        return False
    texts = [card.title, card.text, card.diff, card.footer, *card.fields, *card.fields.values()]
    texts += [text for part in (*card.sections, *card.buttons) for text in vars(part).values()]
    return sum(len(str(text)) for text in texts) <= LARGEST


def card_to_json(content: Card | str) -> dict[str, Any]:
    """Only what is set, so that a field added to `Card` changes no question's fingerprint."""
    card = content if isinstance(content, Card) else Card(text=str(content))
    data = {
        **vars(card),
        "fields": [[str(name), str(value)] for name, value in card.fields.items()],
        "sections": [_section_to_json(section) for section in card.sections],
        "buttons": [_texts(vars(button)) for button in card.buttons],
        "files": [asdict(file) for file in card.files],
        "mention": [card.mention] if isinstance(card.mention, str) else [*map(str, card.mention)],
    }
    return _texts(data, keep=("fields", "sections", "buttons", "files", "mention"))


def _section_to_json(section: Section) -> dict[str, Any]:
    links = [[str(words), str(url)] for words, url in section.links.items()]  # keys go unmasked
    return _texts({**vars(section), "links": links}, keep=("links",))


def _texts(data: dict[str, Any], keep: tuple[str, ...] = ()) -> dict[str, Any]:
    return {
        name: value if name in keep else str(value)
        for name, value in data.items()
        if value not in ("", None, [], {}) and (name, value) != ("tone", "plain")
    }


def card_from_json(data: Mapping[str, Any]) -> Card:
    parts: dict[str, Any] = {
        "fields": dict(data.get("fields", ())),
        "sections": tuple(
            Section(**{**s, "links": dict(s.get("links", ()))}) for s in data.get("sections", ())
        ),
        "buttons": tuple(
            Button(**{"label": "", "command": "", **b}) for b in data.get("buttons", ())
        ),
        "files": tuple(File(**file) for file in data.get("files", ())),
        "mention": tuple(data.get("mention", ())),
    }
    return Card(**{**data, **parts})


def linked(text: str, links: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The text in stretches, each with its web address, or with none."""
    usable = [words for words, url in links.items() if words.strip() and _ADDRESS.fullmatch(url)]
    choice = "|".join(map(re.escape, sorted(usable, key=len, reverse=True)))
    parts = re.split(rf"(?<!\w)({choice})(?!\w)", text, flags=re.A) if usable else [text]
    return ((part, links[part] if at % 2 else "") for at, part in enumerate(parts) if part)


def card_text(card: Card) -> str:
    """The whole card as plain lines."""
    lines = [card.title, card.url, card.text, *(f"{k}: {v}" for k, v in card.fields.items())]
    for section in card.sections:
        lines += [section.title, section.text, section.code]
    lines += [card.diff, *(file.name for file in card.files), card.footer]
    return "\n".join(line for line in lines if line)
