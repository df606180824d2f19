"""An address in its one spelling, so that what is checked and shown is what is connected to."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal

from nodbot.errors import Refused
from nodbot.i18n import t

LONGEST = 2000
_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"[a-z\d_-]{1,63}(?:\.[a-z\d_-]{1,63})*")
_NUMERIC = re.compile(r"(?:^|\.)(?:\d+|0x[\da-f]*)$")  # resolvers read 0x7f.1 as 127.0.0.1
_NAT64 = ip_network("64:ff9b::/96")


@dataclass(frozen=True)
class Address:
    """All in ASCII, so that no letter can pass for another."""

    scheme: str
    host: str
    port: int
    path: str  # with the query

    @property
    def site(self) -> str:
        """The host, and the port unless it is the usual one."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.site}{self.path}"


def parse(text: str) -> Address:
    """Raises `Refused`."""
    import httpx

    if len(text) > LONGEST:
        raise Refused(t("limits.long_address", limit=LONGEST))
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(text.strip())
        if url.userinfo:
            raise Refused(t("tool.login_in_address"))
        port = _PORTS.get(url.scheme, 0) if url.port is None else url.port
        if url.scheme in _PORTS and 0 < port < 2**16 and len(str(url)) <= LONGEST:
            return Address(url.scheme, _host(url.raw_host.decode()), port, url.raw_path.decode())
    raise Refused(t("tool.bad_address", address=repr(text[:200])))


def _host(host: str) -> str:
    host = host.lower().removesuffix(".")
    if "%" not in host and (":" in host or _NUMERIC.search(host)):
        return str(ip_address(host))
    if not _NAME.fullmatch(host):
        raise ValueError(host)
    return host


def listed(address: Address, hosts: Sequence[str]) -> Literal["named", "wildcard"] | None:
    """How `hosts` covers it. One that has no port stands for the usual ports only."""
    found: Literal["wildcard"] | None = None
    for pattern in hosts:
        with suppress(Refused):
            rule = parse(f"{address.scheme}://{pattern.replace('*', 'any')}")
            if rule.port != address.port:
                continue
            if not pattern.startswith("*"):
                if rule.host == address.host:
                    return "named"
            elif address.host.endswith(rule.host.removeprefix("any")):
                found = "wildcard"
    return found


def public(number: str) -> bool:
    ip = ip_address(number)
    if isinstance(ip, IPv6Address):
        translated = IPv4Address(int(ip) % 2**32) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    old_private = isinstance(ip, IPv6Address) and ip.is_site_local
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or old_private)
