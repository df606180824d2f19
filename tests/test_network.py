"""Proxies and certificates, against real sockets on loopback."""

import socket
import ssl
import time
from email.utils import formatdate
from pathlib import Path

import httpx
import pytest
import trustme

from nodbot import receiving
from nodbot.errors import SettingsError
from nodbot.network import Network, retry_after, transient
from nodbot.settings.reading import validate
from nodbot.testing import Harness
from tests.fakes.model import FakeModel, in_turn
from tests.fakes.proxy import FakeProxy

AUTHORITY = trustme.CA()
PROXY = "http://proxy.test:3128"


def network(**settings):
    return Network(validate({"network": settings}, Path("nodbot.toml")).network)


def certified(*names):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert(*names).configure_cert(context)
    return context


def reaches(net, url):
    with net.client(url) as client:
        return client.get("/").text == "404 page not found"


def failure(net, url):
    """The explanation, and whether another try could help."""
    with net.client(url) as client, pytest.raises(httpx.HTTPError) as caught:
        client.get("/")
    return net.explain(caught.value, url, "[x] url"), transient(caught.value)


@pytest.fixture(autouse=True)
def no_lookups(monkeypatch):
    """Every name is unknown, and no name server is asked."""
    real = socket.getaddrinfo

    def lookup(host, *args, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", lookup)


@pytest.fixture
def ca_file(tmp_path):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem")


@pytest.fixture
def closed_url():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


def test_certificates_are_verified_by_default():
    with FakeModel(tls=certified("127.0.0.1"), key="open-sesame") as server:
        with Harness(settings=server.settings()) as bot:
            assert "set [network] ca_file" in bot.start("digit-sum", 1).error
        assert not server.requests


def test_a_private_authority_is_trusted_beside_the_public_ones(ca_file):
    net = network(ca_file=ca_file)
    with FakeModel(tls=certified("127.0.0.1")) as server:
        assert reaches(net, server.url)
    assert len(net.tls.get_ca_certs()) > 50


def test_a_trusted_certificate_for_another_host_is_refused(ca_file):
    with FakeModel(tls=certified("other.test")) as server:
        message, again = failure(network(ca_file=ca_file), server.url)
    assert "mismatch" in message and not again


@pytest.mark.parametrize("content", [None, b"", b"not a certificate"])
def test_an_unusable_ca_file_is_named(tmp_path, content):
    path = tmp_path / "ca.pem"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SettingsError, match=r"ca_file: .*ca\.pem"):
        network(ca_file=str(path)).client("https://model.test")


@pytest.mark.parametrize(
    "save",
    [
        lambda pem: b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n"),
        lambda pem: "# 公司根证书\n".encode("gbk") + pem,
        lambda pem: ssl.PEM_cert_to_DER_cert(pem.decode()),
    ],
    ids=["BOM and CRLF", "GBK comment", "DER"],
)
def test_a_ca_file_as_windows_saves_it_works(tmp_path, save):
    (path := tmp_path / "ca.cer").write_bytes(save(AUTHORITY.cert_pem.bytes()))
    with FakeModel(tls=certified("127.0.0.1")) as server:
        assert reaches(network(ca_file=str(path)), server.url)


@pytest.mark.parametrize(("scheme", "method"), [("http", "POST"), ("https", "CONNECT")])
def test_a_prompt_goes_through_the_proxy_with_its_login(ca_file, scheme, method):
    tls = certified("model.test") if scheme == "https" else None
    with FakeProxy("me:p@ss") as proxy, FakeModel(in_turn("false"), tls=tls) as server:
        settings = server.settings(url=f"{scheme}://model.test:{server.port}/v1")
        address = proxy.url.replace("//", "//me:p%40ss@")
        with Harness(
            settings=settings | {"network": {"proxy": address, "ca_file": ca_file}}
        ) as bot:
            assert bot.start("digit-sum", 1).result == 1
    assert proxy.seen == [(method, f"model.test:{server.port}")]
    assert "Proxy-Authorization" not in server.requests[0].headers


def test_the_private_authority_also_vouches_for_an_https_proxy(ca_file):
    with FakeProxy(tls=certified("127.0.0.1")) as proxy, FakeModel() as server:
        url = f"http://model.test:{server.port}"
        assert reaches(network(proxy=proxy.url, ca_file=ca_file), url)
        assert "ca_file" in failure(network(proxy=proxy.url), url)[0]


def test_a_host_in_no_proxy_is_reached_directly():
    with FakeProxy() as proxy, FakeModel() as server:
        assert reaches(network(proxy=proxy.url, no_proxy="127.0.0.1"), server.url)
        assert not proxy.seen
        assert reaches(network(proxy=proxy.url), server.url)
        assert proxy.seen


def test_the_environments_proxy_is_used_but_not_for_loopback(monkeypatch):
    with FakeProxy() as proxy, FakeModel() as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removeprefix("http://"))
        net = network()
        assert reaches(net, server.url) and reaches(net, f"http://model.test:{server.port}")
    assert proxy.seen == [("GET", f"model.test:{server.port}")]


def test_the_settings_win_over_the_environment(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://other.test:1")
    monkeypatch.setenv("NO_PROXY", "git.test")
    assert network().proxy_for("wss://chat.test") == "http://other.test:1"
    assert network().proxy_for("https://git.test") is None
    assert network(proxy=PROXY).proxy_for("https://git.test") == PROXY


@pytest.mark.parametrize(
    ("rule", "url", "direct"),
    [
        ("corp.test", "https://GIT.corp.test", True),
        (".Corp.test", "https://corp.test", True),
        ("*.corp.test", "https://git.corp.test", True),
        ("corp.test", "https://notcorp.test", False),
        ("a.test, b.test", "https://b.test", True),
        ("a.test:8443", "https://a.test:8443", True),
        ("a.test:8443", "https://a.test", False),
        ("a.test:443", "https://git.a.test", True),
        ("192.0.2.0/24", "http://192.0.2.9:8000", True),
        ("192.0.2.0/24", "http://198.51.100.1", False),
        ("192.0.2.*", "http://192.0.2.9", True),
        ("192.0.2.9:8000", "http://192.0.2.9:8000", True),
        ("::1", "http://[::1]:8000", True),
        ("[::1]", "http://[::1]:8000", True),
        ("*", "https://a.test", True),
    ],
)
def test_no_proxy_rules(rule, url, direct):
    assert network(proxy=PROXY, no_proxy=rule).proxy_for(url) == (None if direct else PROXY)


@pytest.mark.parametrize(
    "proxy", ["socks5://me:hunter2@127.0.0.1:1", "http://me:hunter2@a:b", "a:b"]
)
def test_a_proxy_in_the_environment_that_cannot_be_used_is_explained(monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy)
    with pytest.raises(SettingsError, match=r"\[network\] proxy") as caught:
        network().client("https://model.test")
    assert "hunter2" not in str(caught.value)


def test_a_wrong_proxy_login_is_explained_and_not_shown():
    with FakeProxy("me:right") as proxy:
        net = network(proxy=proxy.url.replace("//", "//me:hunter2@"))
        message, again = failure(net, "https://model.test:1")
    assert "407" in message and "[network] proxy" in message
    assert "hunter2" not in message and not again


def test_a_proxy_that_is_down_is_blamed_and_not_the_server(closed_url):
    message, _ = failure(network(proxy=closed_url), "https://model.test")
    assert message.startswith(f"The proxy {closed_url} cannot be reached")


def test_wrong_addresses_each_get_their_own_fix_and_no_retry(closed_url):
    net = network()
    with FakeModel() as plain:
        for url, words in [
            (closed_url, "Start the server, or correct [x] url"),
            ("https://model.test", "model.test was not found"),
            (plain.url.replace("http:", "https:"), "write http:// in [x] url"),
        ]:
            message, again = failure(net, url)
            assert words in message and not again


def test_an_error_that_quotes_a_header_is_not_repeated():
    error = httpx.LocalProtocolError("Illegal header value b'Bearer open-sesame '")
    assert "sesame" not in network().explain(error, "https://model.test", "[x] url")


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "2", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": formatdate(1_000_030, usegmt=True)}, 30),
        ({"Retry-After": formatdate(1_000_030)}, 30),
        ({"Retry-After": formatdate(5, usegmt=True)}, 0),
        *(({"Retry-After": junk}, None) for junk in ("soon", "-1", "nan", "")),
        ({}, None),
    ],
)
def test_retry_after_in_each_form(monkeypatch, headers, wait):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    assert retry_after(httpx.Headers(headers)) == wait


def test_a_reply_that_only_drips_is_given_up(monkeypatch):
    monkeypatch.setattr(receiving, "SLOWEST", -1)
    with FakeModel(print) as server, pytest.raises(httpx.ReadTimeout):
        reaches(network(), server.url)
