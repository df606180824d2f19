"""How every client reaches the outside: the proxy, the certificates it trusts, and retries."""

from __future__ import annotations

import copy
import socket
import ssl
import time
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from nodbot.errors import SettingsError
from nodbot.i18n import phrase, t
from nodbot.settingsfile import LARGEST
from nodbot.textfiles import read_at_most

if TYPE_CHECKING:
    import httpx
    import stamina

    from nodbot.settings.schema import NetworkSettings

E = TypeVar("E", bound=BaseException)
Note = Callable[[str, str], None]  # is told a connection's name, and its trouble or nothing


class Network:
    def __init__(self, settings: NetworkSettings, note: Note | None = None) -> None:
        self._settings, self._note = settings, note
        self._whole, self._table = self, ""

    def watching(self, table: str) -> Network:
        """The same, with clients that note how the service in this table of settings answers."""
        watching = copy.copy(self)
        watching._table = table
        return watching

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Trusts the system's authorities, certifi's and `ca_file`. It always verifies."""
        if self._whole is not self:
            return self._whole.tls
        import certifi

        if not (path := self._settings.ca_file):
            return _trusting(certifi.where())
        context = _trusting.__wrapped__(certifi.where())  # its own, since it gains an authority
        try:
            if (content := read_at_most(path, LARGEST)) is None:
                raise SettingsError(t("limits.large_file", path=path, limit=LARGEST >> 20))
            if content.startswith(b"\x30\x82"):  # DER, as Windows exports
                context.load_verify_locations(cadata=content)
            else:
                context.load_verify_locations(path)
        except OSError as error:
            raise SettingsError(
                t("settings.bad_ca", path=path, error=phrase(error.strerror))
            ) from None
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
        port = parts.port or (443 if scheme == "https" else 80)
        if not proxy or any(_covers(rule, parts.hostname or "", port) for rule in rules):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def variables(self, scratch: Path) -> dict[str, str]:
        """The same proxy and authorities for another program, with a file made in `scratch`."""
        settings, found = self._settings, urllib.request.getproxies_environment()
        if settings.proxy:
            found = {"http": settings.proxy, "https": settings.proxy}
        found["no"] = ",".join(filter(None, [found.get("no"), *settings.no_proxy]))
        env = {f"{k}_proxy": found[k] for k in ("http", "https", "all", "no") if found.get(k)}
        env |= {name.upper(): value for name, value in env.items()}
        if settings.ca_file:  # most programs trust only the file that they are given
            trusted = map(ssl.DER_cert_to_PEM_cert, self.tls.get_ca_certs(binary_form=True))
            (bundle := scratch / "authorities.pem").write_text("".join(trusted))
            names = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
            env |= dict.fromkeys(names, str(bundle))
        return env

    def client(self, url: str, **options: Any) -> httpx.Client:
        """A client for one service. It follows no redirect, so a token stays with its host."""
        import httpx

        from nodbot import receiving

        options.setdefault("event_hooks", receiving.HOOKS)
        options.setdefault("timeout", httpx.Timeout(60, connect=10))
        kind = self._watched(url, self._note) if self._table and self._note else httpx.Client
        return kind(
            base_url=url, verify=self.tls, proxy=self._proxy(url), trust_env=False, **options
        )

    def _watched(self, url: str, note: Note) -> type[httpx.Client]:
        import httpx

        table, explain = self._table, self.explain

        class Watched(httpx.Client):
            def send(self, *args: Any, **options: Any) -> httpx.Response:
                try:
                    response = super().send(*args, **options)
                except httpx.TransportError as error:
                    note(table, explain(error, url, f"[{table}] url"))
                    raise
                failed = response.is_server_error or response.status_code == 401
                note(table, t("web.answered", status=response.status_code) if failed else "")
                return response

        return Watched

    def _proxy(self, url: str) -> httpx.Proxy | None:
        import httpx

        if not (proxy := self.proxy_for(url)):
            return None
        with suppress(ValueError, httpx.InvalidURL):
            if (scheme := httpx.URL(proxy).scheme) in ("http", "https"):
                return httpx.Proxy(proxy, ssl_context=self.tls if scheme == "https" else None)
        raise SettingsError(t("network.bad_proxy", proxy=shown(proxy), host=urlsplit(url).hostname))

    def explain(self, error: BaseException, url: str, setting: str) -> str:
        """Why a request to `url` got no reply, and the fix. `setting` names where `url` is set.

        The error's own text is left out wherever it may quote a header.
        """
        import httpx

        from nodbot import receiving

        proxy, host = self.proxy_for(url), urlsplit(url).hostname
        names = {"url": shown(url), "setting": setting, "host": host, "proxy": shown(proxy or "")}
        if isinstance(error, receiving.TooLarge):
            return t("limits.large_reply", limit=receiving.LARGEST >> 20, **names)
        if isinstance(error, receiving.OddPacking):
            return t("limits.odd_packing", **names)
        if untrusted := _cause(error, ssl.SSLCertVerificationError):
            reason = str(getattr(untrusted, "verify_message", untrusted)).rstrip(".")
            return t("network.untrusted", reason=reason, **names)
        if (tls := _cause(error, ssl.SSLError)) and not transient(error):
            return t("network.no_tls", reason=getattr(tls, "reason", None) or "SSL", **names)
        if isinstance(error, httpx.ProxyError):
            return t("network.proxy_refused", reason=str(error)[:100], **names)
        if isinstance(
            error,
            httpx.ConnectError | httpx.ConnectTimeout | ConnectionRefusedError | socket.gaierror,
        ):
            if proxy:
                return t("network.proxy_down", **names)
            if _cause(error, socket.gaierror):
                return t("network.no_such_host", **names)
            if _cause(error, ConnectionRefusedError):
                return t("network.refused", **names)
            return t("network.unreachable", **names)
        if isinstance(error, httpx.TimeoutException | TimeoutError):
            return t("network.slow", **names)
        return t("network.broken", reason=type(error).__name__, **names)


@lru_cache(1)
def _trusting(bundle: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(bundle)  # python.org's macOS builds have no others
    return context


def shown(url: str) -> str:
    """An address without its login and query, which may be secret."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"


def transient(error: BaseException) -> bool:
    """Whether a request that got no reply may get one in a moment. Wrong settings never mend."""
    import httpx

    if lookup := _cause(error, socket.gaierror):
        return lookup.errno == socket.EAI_AGAIN
    if isinstance(error, httpx.ConnectError) and (tls := _cause(error, ssl.SSLError)):
        return isinstance(tls, ssl.SSLEOFError | ssl.SSLZeroReturnError)
    broke = httpx.NetworkError | httpx.RemoteProtocolError | httpx.ConnectTimeout
    return isinstance(error, broke) and not _cause(error, ConnectionRefusedError)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks us to wait, if it says. The caller sets the bound."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if (wait := float(headers.get(name, "")) * unit) >= 0:
                return wait
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None


def retrying(
    on: Callable[[BaseException], bool | float], attempts: int = 4
) -> Iterable[stamina.Attempt]:
    """Use as `for attempt in retrying(on): with attempt: ...`.

    `on` says whether to try again after an error, or gives the seconds to wait first.
    """
    import stamina

    # By default stamina prints each error on standard output: unmasked, and into `--json`.
    stamina.instrumentation.set_on_retry_hooks([])
    return stamina.retry_context(
        on, attempts=attempts, timeout=None, wait_initial=0.5, wait_max=8, wait_jitter=0.25
    )


def _cause(error: BaseException | None, kind: type[E]) -> E | None:
    while error is not None:
        if isinstance(error, kind):
            return error
        error = error.__cause__ or error.__context__
    return None


def _covers(rule: str, host: str, port: int) -> bool:
    if rule.startswith("[") or rule.count(":") == 1:  # in a bare IPv6 address, :80 is no port
        rule = rule.removesuffix(f":{port}").strip("[]")
    try:
        return ip_address(host) in ip_network(rule, strict=False)
    except ValueError:
        domain = rule.removeprefix("*.").lstrip(".")
        return fnmatchcase(host, domain) or host.endswith(f".{domain}")
