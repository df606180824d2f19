"""One GET, with no credentials or cookies and within limits. A redirect is given, not followed."""

import codecs
import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlencode, urljoin

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.nesting import from_json
from nodbot.network import Network
from nodbot.textfiles import decode
from nodbot.tools.browsing import addresses
from nodbot.tools.browsing.addresses import Address
from nodbot.tools.browsing.markup import readable

LARGEST, SECONDS = 4 * 2**20, 30
_HEADERS = {"User-Agent": "nodbot", "Accept-Encoding": "gzip"}
_TEXT = re.compile(r"^text/|json|xml$|javascript|yaml|csv|octet-stream")
_META = re.compile(rb"""<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=\s*["']?([\w-]+)""", re.I)
_CHARSET = re.compile(r"big5|euc|gb|iso|koi8|shift|utf-?(?:8|16)|windows")
# As browsers do, since pages use more characters than the set that they name has.
_WIDER = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252", "shift_jis": "cp932"}


class NotPublic(Exception):
    """The host is on this machine or a private network, or that cannot be ruled out."""


@dataclass(frozen=True)
class Page:
    status: int
    text: str = ""
    redirect: str = ""
    cut: bool = False


@dataclass(frozen=True)
class Found:
    title: str
    url: str
    summary: str


def fetch(network: Network, address: Address, *, public_only: bool = False) -> Page:
    """Raises `ServiceError` or `NotPublic`. HTML comes as readable text. Nothing is masked."""
    import httpx

    hosts = _public_hosts(network, address) if public_only else [address.host]
    for host in hosts:
        try:
            return _get(network, address, host)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            problem = network.explain(error, address.url, t("tool.the_address"))
            if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                break
    raise ServiceError(problem)


def search(network: Network, searxng: str, query: str) -> list[Found]:
    """https://docs.searxng.org/dev/search_api.html"""
    url = f"{searxng.removesuffix('/search')}/search?{urlencode({'q': query, 'format': 'json'})}"
    page = fetch(network, addresses.parse(url))
    if page.status == 403:
        raise ServiceError(t("tool.searxng_no_json"))
    try:
        return [
            Found(
                *(" ".join(str(one.get(key) or "").split()) for key in ("title", "url", "content"))
            )
            for one in from_json(page.text)["results"]
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ServiceError(t("tool.searxng_failed", url=searxng, status=page.status)) from None


def _public_hosts(network: Network, address: Address) -> Sequence[str]:
    """The numbers that were checked are connected to, since a second look-up could give others."""
    proxied = network.proxy_for(address.url)
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except OSError:
        if not proxied:
            raise ServiceError(t("tool.no_such_host", host=address.host)) from None
        found = []
    numbers = list(dict.fromkeys(str(place[4][0]) for place in found))
    if not numbers or not all(map(addresses.public, numbers)):
        raise NotPublic(address.host)
    return [address.host] if proxied else numbers[:4]


def _get(network: Network, address: Address, host: str) -> Page:
    import httpx

    deadline, body = time.monotonic() + SECONDS, bytearray()
    with (
        network.client(address.url, timeout=httpx.Timeout(SECONDS, connect=10)) as client,
        client.stream(
            "GET",
            httpx.URL(address.url).copy_with(host=host),
            headers={"Host": address.site, **_HEADERS},
            extensions={"sni_hostname": address.host} if host != address.host else {},
        ) as response,
    ):
        if response.has_redirect_location:
            target = response.headers["Location"]
            with suppress(ValueError):  # it is refused as any bad address is
                target = urljoin(address.url, target)
            return Page(response.status_code, redirect=target[: addresses.LONGEST + 1])
        about = Message()
        about["Content-Type"] = response.headers.get("Content-Type", "")
        kind = about.get_content_type()
        packing = response.headers.get("Content-Encoding", "").lower()
        if not _TEXT.search(kind) or packing not in ("", "identity", "gzip", "deflate", "utf-8"):
            raise ServiceError(t("tool.not_a_page", kind=f"{kind} {packing}".strip()[:100]))
        for chunk in response.iter_bytes():
            body += chunk[: LARGEST + 1 - len(body)]
            if len(body) > LARGEST:
                break
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
    if "\0" in (text := _decoded(bytes(body[:LARGEST]), about.get_content_charset())):
        raise ServiceError(t("tool.not_a_page", kind=kind[:100]))
    if "html" in kind or re.match(r"\s*<(?:!doctype )?html", text, re.I):
        text = readable(text, address.url)
    return Page(response.status_code, text, cut=len(body) > LARGEST)


def _decoded(raw: bytes, declared: str | None) -> str:
    """UTF-8 goes first, and then the page's own word, as servers often name a default."""
    meta = _META.search(raw[:4096])
    names = [meta[1].decode().lower() if meta else "", declared or ""]
    usable = [_WIDER.get(name, name) for name in names if _CHARSET.match(name)]
    for name in ["utf-8-sig", *usable]:
        with suppress(LookupError, UnicodeError):  # the last character may have been cut in two
            return codecs.getincrementaldecoder(name)().decode(raw)
    if usable and not raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(LookupError):
            text = raw.decode(usable[0], "replace")
            if text.count("\ufffd") <= len(text) // 200:  # a stray byte, not another encoding
                return text
    return decode(raw)
