"""What reading a webhook delivery takes on every forge."""

import hashlib
import hmac
import json
import re
from collections.abc import Callable
from typing import Any

from nodbot.i18n import t
from nodbot.tools.forges.base import Event, Malformed


def same(given: str, expected: str) -> bool:
    """In constant time, whatever characters a header holds. Nothing matches an empty secret."""
    one, other = (text.encode(errors="replace") for text in (given, expected))
    return bool(expected) and hmac.compare_digest(one, other)


def read_event(
    body: bytes, delivery: str | None, pick: Callable[[Any], tuple[Any, Any, Any, Any] | None]
) -> Event | None:
    """`pick` gives the project's path and id, the number and the head, or None to pass it over."""
    try:
        if (found := pick(json.loads(body))) is None:
            return None
        path, id, number, head = found
        project, head = path or str(id or ""), head or ""
        if not (
            re.fullmatch(r"[\w./-]{1,1000}", project, re.A)
            and type(number) is int
            and 0 < number < 10**10
            and re.fullmatch(r"\w{0,64}", head, re.A)
        ):
            raise ValueError(found)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise Malformed(t("forge.malformed")) from None
    delivery = (delivery or hashlib.sha256(body).hexdigest())[:200]
    return Event(project, number, head, delivery, str(id or ""))
