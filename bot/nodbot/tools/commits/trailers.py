"""The `Approved-by` trailer, which only the bot may write."""

import re
import unicodedata
from collections.abc import Sequence

from nodbot.masking import mask_shapes
from nodbot.people import Person
from nodbot.settings import Settings

_APPROVAL = re.compile(r"\s*approved-by\s*:", re.I)
_TRAILER = re.compile(r"[A-Za-z0-9-]+: \S")


def one_line(text: str) -> str:
    """Without line breaks, control characters or marks that turn the direction of text."""
    visible = (" " if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in text)
    return " ".join("".join(visible).split())


def is_approval(line: str) -> bool:
    """Also for a line that would only look like one to a reader."""
    seen = (c for c in unicodedata.normalize("NFKC", line) if unicodedata.category(c) != "Cf")
    return any(map(_APPROVAL.match, "".join(seen).splitlines()))


def without_approvals(message: str) -> str:
    """And without secrets: a card masks them, so nobody has approved one."""
    lines = mask_shapes(message.replace("\r\n", "\n").replace("\0", "")).split("\n")
    return "\n".join(line for line in lines if not is_approval(line)).strip()


def with_approvals(message: str, approvers: Sequence[Person], settings: Settings) -> str:
    message = without_approvals(message)
    _, *body = message.split("\n\n")
    # Git reads trailers from the last paragraph only, so a person's own must stay in it.
    joined = body and all(map(_TRAILER.match, body[-1].strip().split("\n")))
    trailers = "".join(f"Approved-by: {_name(person, settings)}\n" for person in approvers)
    return message + ("\n" if joined else "\n\n") + trailers


def _name(person: Person, settings: Settings) -> str:
    """Anyone can change their nickname in chat, so one never stands alone."""
    name, known = one_line(person.name)[:100], settings.people.get(person.name)
    if person.operator or (known and person.id in known.ids(person.name)):
        return name
    return one_line(f"{name} ({person.id})")
