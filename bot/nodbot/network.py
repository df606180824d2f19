"""How every client reaches the outside: the proxy, and which certificates it trusts."""

from __future__ import annotations

import ssl
import urllib.request
from functools import cached_property
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from nodbot.errors import SettingsError
from nodbot.i18n import t

if TYPE_CHECKING:
    import httpx

    from nodbot.settings.schema import NetworkSettings


class Network:
    def __init__(self, settings: NetworkSettings) -> None:
        self._settings = settings

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Trusts the system's authorities, certifi's and `ca_file`. It always verifies."""
        import certifi

        context = ssl.create_default_context()
        context.load_verify_locations(certifi.where())  # python.org's macOS builds have no others
        if path := self._settings.ca_file:
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise SettingsError(t("settings.bad_ca", path=path, error=error.strerror)) from None
        return context

    def proxy_for(self, url: str) -> str | None:
        """`[network] proxy`, else the environment's, unless the host is listed as direct."""
        parts = urlsplit(url)
        environment = urllib.request.getproxies_environment()
        scheme = parts.scheme.replace("ws", "http")
        proxy = self._settings.proxy or environment.get(scheme) or environment.get("all")
        direct = list(self._settings.no_proxy)
        if not self._settings.proxy:
            direct += [environment.get("no", ""), "localhost,127.0.0.0/8,::1"]
        rules = [rule.strip().lower() for rule in ",".join(direct).split(",") if rule.strip()]
        if not proxy or any(_covers(rule, parts.hostname or "", parts.port) for rule in rules):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def client(self, url: str, **options: Any) -> httpx.Client:
        """A client for one service. It follows no redirect, so a token stays with its host."""
        import httpx

        options.setdefault("timeout", httpx.Timeout(60, connect=10))
        return httpx.Client(
            base_url=url, verify=self.tls, proxy=self.proxy_for(url), trust_env=False, **options
        )


def _covers(rule: str, host: str, port: int | None) -> bool:
    try:
        return ip_address(host) in ip_network(rule, strict=False)
    except ValueError:
        domain = rule.lstrip("*.")
        return rule == "*" or domain in (host, f"{host}:{port}") or host.endswith(f".{domain}")
