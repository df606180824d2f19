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
    body: bytes, delivery: str | None, pick: Callable[[Any], tuple[Any, Any, Any] | None]
) -> Event | None:
    """`pick` gives the project, number and head in the parsed body, or None to pass it over."""
    try:
        if (found := pick(json.loads(body))) is None:
            return None
        project, number, head = found
        if not (
            re.fullmatch(r"[\w./-]{1,1000}", project, re.A)
            and type(number) is int
            and 0 < number < 10**10
            and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", head)
        ):
            raise ValueError(found)
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
        raise Malformed(t("forge.malformed")) from None
    return Event(project, number, head, (delivery or hashlib.sha256(body).hexdigest())[:200])
