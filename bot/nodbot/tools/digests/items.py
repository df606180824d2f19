"""What a digest lists."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from nodbot.masking import Masker
from nodbot.zones import zone_named

KEPT = 200  # items of one list; its count is of all
LONGEST = 200


@dataclass(frozen=True)
class Item:
    """A merge request, a commit or a pipeline. `name` is short, such as "shop!123"."""

    name: str
    title: str
    author: str
    at: datetime
    url: str = ""


@dataclass(frozen=True)
class Listing:
    """`days` has the count for each day that has any."""

    count: int = 0
    items: list[Item] = field(default_factory=list)
    days: dict[date, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Landed:
    """What was merged or committed, newest first. `head` marks the last that it covers."""

    listing: Listing
    head: str = ""


def listing(masker: Masker, items: Sequence[Item], days: Sequence[date] = ()) -> Listing:
    """The first of these items, fit to be stored and shown."""
    kept = [
        replace(item, title=line(masker, item.title), author=line(masker, item.author))
        for item in items[:KEPT]
    ]
    return Listing(len(items), kept, dict(sorted(Counter(days).items())))


def line(masker: Masker, text: str, longest: int = LONGEST) -> str:
    """Masked first, or half of a secret would show."""
    return brief(" ".join(masker.text(text[:5000]).split()), longest)


def brief(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1].rstrip() + "…"


def local(moment: datetime, zone: str | None) -> datetime:
    return moment.astimezone(zone_named(zone))
