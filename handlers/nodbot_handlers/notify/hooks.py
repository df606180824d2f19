"""HTTP to an address that is itself a secret. Errors name only its host."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx

from nodbot.errors import SettingsError
from nodbot.i18n import t
from nodbot.network import Network, retry_after
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers.notify.notices import AFTER_TIMEOUT

TIMEOUT = httpx.Timeout(30, connect=10)
LONGEST_WAIT = 3600.0


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


@contextmanager
def call(
    network: Network, name: str, method: str, url: str, **options: Any
) -> Iterator[httpx.Response]:
    """The reply, with its body unread. Raises `Undelivered` if there is none."""
    # It logs each address, and in a terminal a workflow may have turned the root logger up.
    logging.getLogger("httpx").setLevel(logging.WARNING)
    try:
        with (
            network.client(origin(url), timeout=TIMEOUT) as client,
            client.stream(method, url, **options) as response,
        ):
            if response.status_code == 407:  # for plain HTTP, a proxy's refusal is a reply
                raise httpx.ProxyError("HTTP 407")
            yield response
    except SettingsError as error:
        raise Undelivered(str(error)) from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        why = network.explain(error, origin(url), f"channels.{name}.url")
        slow = isinstance(error, httpx.TimeoutException)
        raise Undelivered(why, AFTER_TIMEOUT if slow else None) from None


def refusal(response: httpx.Response, name: str, url: str) -> Undelivered:
    """The body and `Location` are left out, since either may repeat the address."""
    code = response.status_code
    names = {"host": origin(url), "status": code, "name": name}
    if code in (408, 429) or code >= 500:
        why = t("notify.busy", **names)
    elif 300 <= code < 400:
        why = t("notify.redirect", **names)
    else:
        why = t("notify.refused", **names)
    return Undelivered(why, min(retry_after(response.headers) or 0, LONGEST_WAIT) or None)
