"""The server and the guards of its hooks, with a hook that is no platform's."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from starlette.responses import Response

from nodbot.errors import ServiceError, StoreError
from nodbot.people import Conversation, Person
from nodbot.settings.web import WebSettings
from nodbot_handlers import platforms, serve
from nodbot_handlers.router import Reply, Request, Router
from nodbot_handlers.web import hooks
from nodbot_handlers.web.server import Server
from tests.fakes.http import call
from tests.support import eventually


@pytest.fixture
def app(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    site.settings("[web]\nport = 0")
    made = platforms.make_app(site.config, print)
    yield made
    made.store.close()


@pytest.fixture
def server(app):
    made = Server(
        app.settings.web, [hooks.Hook(app, "/size", lambda d: Response(f"{len(d.body)}"))]
    )
    yield made
    made.stop()


def raw(server, head, body=b""):
    """The status line for a request that may never be finished."""
    with socket.create_connection(("127.0.0.1", urlsplit(server.address).port), 30) as connection:
        connection.sendall(f"POST /size HTTP/1.1\r\nHost: bot\r\n{head}\r\n\r\n".encode() + body)
        return connection.recv(12).decode()


def test_it_serves_its_routes_on_loopback_and_logs_no_query(server, caplog):
    caplog.set_level("INFO")
    assert server.address.startswith("http://127.0.0.1:")
    assert call("GET", f"{server.address}/healthz?token=hush").body == b"ok\n"
    assert [call("GET", server.address + p).status for p in ("/", "/size", "/size/")] == [
        404,
        405,
        404,
    ]
    assert "hush" not in caplog.text


def test_a_port_in_use_names_the_setting(server):
    with pytest.raises(ServiceError, match=r"Another program .* \[web\] port"):
        Server(WebSettings(port=urlsplit(server.address).port), [])


def test_a_body_over_the_limit_is_refused_before_it_ends(server, caplog):
    assert call("POST", f"{server.address}/size", bytes(hooks.LARGEST)).body == b"1048576"
    assert raw(server, f"Content-Length: {hooks.LARGEST + 1}") == "HTTP/1.1 413"
    chunk = b"200000\r\n" + bytes(hooks.LARGEST + 1)
    assert raw(server, "Transfer-Encoding: chunked", chunk) == "HTTP/1.1 413"
    assert caplog.text.count("more than 1 MB") == 1


def test_a_body_that_never_ends_is_refused(server, monkeypatch):
    monkeypatch.setattr(hooks, "READ_WITHIN", 0.05)
    assert raw(server, "Content-Length: 10", b"half") == "HTTP/1.1 408"


def test_stopping_finishes_a_request_and_then_frees_the_port(app):
    begun, release, order = threading.Event(), threading.Event(), []

    def handle(delivery):
        begun.set()
        release.wait()
        order.append("handled")
        return Response("done")

    server = Server(
        app.settings.web, [hooks.Hook(app, "/slow", handle, lambda: order.append("end"))]
    )
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(call, "POST", f"{server.address}/slow")
        begun.wait()
        pool.submit(server.stop)
        eventually(lambda: call("GET", f"{server.address}/healthz").status == 0)
        release.set()
    assert (answer.result().body, order) == (b"done", ["handled", "end"])
    Server(WebSettings(port=urlsplit(server.address).port), []).stop()


@pytest.mark.parametrize("given", ["", "wrong", "对", "right\ud800"])
def test_any_other_signature_is_refused(given):
    with pytest.raises(hooks.Rejection, match="check the setting"):
        hooks.verify(given, "right", str(int(time.time())), "the setting")


@pytest.mark.parametrize("stamp", [-400, 400, "", "nan", "²", "9" * 5000], ids=lambda s: str(s)[:4])
def test_a_time_that_is_not_about_now_is_refused(stamp):
    stamp = stamp if isinstance(stamp, str) else str(int(time.time()) + stamp)
    with pytest.raises(hooks.Rejection, match="clock"):
        hooks.verify("right", "right", stamp, "")


def test_a_delivery_is_done_again_only_until_it_has_succeeded(app):
    outcomes = [StoreError("full"), Response(status_code=503), Response("done"), Response("twice")]

    def work():
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    with pytest.raises(StoreError):
        hooks.once(app, "key", work)
    found = [hooks.once(app, "key", work) for _ in range(3)]
    assert [(r.status_code, r.body) for r in found] == [(503, b""), (200, b"done"), (200, b"")]
    assert hooks.REMEMBER > 2 * hooks.FRESH


@pytest.mark.parametrize("guard", ["hook", "router"])
def test_copies_that_come_together_are_done_once_whichever_server_gets_them(app, site, guard):
    began, again, done = threading.Event(), threading.Event(), []

    def work(*_):
        (again if began.is_set() else began).set()
        again.wait(0.2)  # time for a copy that is not kept out
        done.append(1)
        return Response() if guard == "hook" else Reply()

    def deliver(server):
        if guard == "hook":
            return hooks.once(server, "a/b", work)
        router = Router(server)
        router._commands["help"] = work
        return router.handle(Request(Person("slack:U1", ""), Conversation("slack"), "a/b"), "help")

    other = platforms.make_app(site.config, print)
    with closing(other.store), ThreadPoolExecutor(4) as pool:
        list(pool.map(deliver, [app, other] * 2))
    assert done == [1]
    assert not list(site.state.glob(f"locks/{'hook' if guard == 'hook' else 'event'}-*"))


def test_a_platform_that_is_down_holds_up_no_other_and_all_are_stopped(app, monkeypatch):
    up, seen = threading.Event(), []

    def connecting(name, wait):
        def connect(app, router):
            wait()
            seen.append(name)
            return lambda: seen.append(f"{name} stopped")

        return connect

    found = {
        "down": SimpleNamespace(connect=connecting("down", lambda: up.wait(30))),
        "up": SimpleNamespace(connect=connecting("up", lambda: None), routes=lambda *_: []),
        "sends only": SimpleNamespace(),
    }
    monkeypatch.setattr(platforms, "configured", lambda app: found)
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        starting = pool.submit(serve._start, app, stack)
        assert eventually(lambda: seen) == ["up"]
        up.set()
        starting.result()
    assert sorted(seen) == ["down", "down stopped", "up", "up stopped"]
