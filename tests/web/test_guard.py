"""Who gets past the guard, with routes that are no page's."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from starlette.responses import JSONResponse, StreamingResponse

from nodbot.errors import SettingsError, StoreError
from nodbot.people import Person
from nodbot.settings.reading import validate
from nodbot.settings.web import WebSettings
from nodbot_handlers import serve
from nodbot_handlers.router import Router
from nodbot_handlers.web import hooks, server, strangers, visits
from nodbot_handlers.web.guard import Guarded
from tests.web.hosting import LEAD, MEI, OPERATOR, PEOPLE, Web

URL = "https://bot.example.com"


def echo(visit):
    if trouble := visit.query.get("raise"):
        raise {"store": StoreError, "bug": KeyError}[trouble](f"<b>{OPERATOR}")
    files = {upload.name: sum(map(len, upload.fetch())) for upload in visit.uploads}
    return JSONResponse({"id": visit.person.id, "text": visit.form.get("text"), "files": files})


def ticks(visit):
    async def events():
        yield "data: first\n\n"
        while True:
            await asyncio.sleep(0.01 if visit.query else 600)
            yield "data: more\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


def extra(app, router):
    echoes = [Guarded(app, path, echo, ("GET", "POST")) for path in ("/echo", "/api/echo")]
    return [*echoes, Guarded(app, "/ticks", ticks)]


@pytest.fixture
def web(site, monkeypatch):
    with Web(site, monkeypatch, extra) as made:
        yield made()


def test_every_route_but_the_sign_in_page_and_its_files_turns_a_stranger_away(web):
    stranger, found = web.client(None), {}
    for route in serve._routes(web.app, Router(web.app), []):
        path = route.path_format.format_map(dict.fromkeys(route.param_convertors, 1))
        for method in route.methods:
            found[method, path] = stranger.request(method, path)
    assert len(found) > 15
    for (_, path), response in found.items():
        if path.startswith(("/api/", "/mcp", "/metrics")):
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        elif not path.startswith(("/login", "/static/", "/hooks/")):
            assert response.status_code == 303 and response.headers["location"][:6] == "/login"
    assert stranger.get("/api/nothing").status_code == 401
    assert stranger.get("/echo", headers={"Accept": "text/event-stream"}).status_code == 401
    assert stranger.get("/echo", params={"token": OPERATOR}).status_code == 303
    for response in (*found.values(), stranger.get("/healthz"), stranger.get("/hooks/none")):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"


def test_a_token_is_its_person_until_the_settings_say_otherwise(web):
    def who(token, scheme="Bearer"):
        got = client.get("/api/echo", headers={"Authorization": f"{scheme} {token}"})
        return got.json().get("id", got.status_code)

    client = web.client(None)
    assert [who(OPERATOR), who(MEI, "bearer "), who(LEAD)] == [
        "login:tester",
        "web:mei",
        "web:lead",
    ]
    assert [who(MEI[:-1]), who(MEI + "0"), who(MEI.upper()), who(MEI, "Basic")] == [401] * 4
    web.edit(f'[people.lead]\ntoken = "{LEAD}"\n[people.nobody]\ntoken = ""', token="another")
    assert [who(OPERATOR), who(MEI), who("another")] == [401, 401, "login:tester"]
    assert client.post("/login", data={"token": " "}).status_code == 401


def test_a_session_must_prove_that_its_own_page_sent_a_post(web):
    mei, lead = web.browser(MEI), web.browser(LEAD)

    def post(csrf=mei.csrf, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return mei.post("/echo", data={"csrf": csrf, "text": "你 &"}, headers=headers)

    assert post(origin=web.url).json() == {"id": "web:mei", "text": "你 &", "files": {}}
    assert post("", x_csrf_token=mei.csrf).status_code == 200
    assert [post(csrf).status_code for csrf in ("", "对", lead.csrf)] == [403] * 3
    for origin in ("null", "https://other.example", "http://127.0.0.1:1", f"{web.url}.example"):
        assert post(origin=origin).status_code == 403
        signing_in = mei.post("/login", data={"token": LEAD}, headers={"Origin": origin})
        assert signing_in.status_code == 403
    assert post(sec_fetch_site="same-site").status_code == 403
    assert mei.post("/api/runs", json={"workflow": "digit-sum"}).status_code == 403


def test_a_host_name_must_be_known_except_to_hooks_and_health_checks(web):
    def status(host, path="/echo"):
        return client.get(path, headers={"Host": host}).status_code

    client = web.client()
    assert {status(host) for host in ("localhost:1", "LOCALHOST.", "[::1]:80", "127.0.0.1")} == {
        200
    }
    for host in ("bot.example.com", "localhost.example", "127.0.0.1.example", "a@localhost", ""):
        assert [status(host, p) for p in ("/echo", "/login", "/healthz")] == [403, 403, 200]
    assert "[web] url" in client.get("/api/echo", headers={"Host": "other"}).json()["error"]
    web.edit(f'url = "{URL}/"\n{PEOPLE}')
    assert [status("bot.example.com"), status("example.com")] == [200, 403]
    proxied = web.client(None).post("/login", data={"token": MEI}, headers={"Origin": URL})
    assert "; Secure" in proxied.headers["set-cookie"]


def test_a_server_open_to_the_network_lets_only_tokens_use_any_name():
    settings = WebSettings(host="0.0.0.0")
    strangers.check_host(settings, {"host": "nodbot:8765"}, by_token=True)
    with pytest.raises(hooks.Rejection):
        strangers.check_host(settings, {"host": "nodbot:8765"}, by_token=False)


def test_an_address_with_a_path_is_refused_with_the_reason(tmp_path):
    with pytest.raises(SettingsError, match="cannot be served under a path"):
        validate({"web": {"url": f"{URL}/bot"}}, tmp_path)


def test_guessing_slows_short_tokens_from_that_address_alone(monkeypatch):
    pauses, guesses, mei = [], strangers.Guesses(), Person("web:mei", "mei")

    async def pause(seconds):
        pauses.append(seconds)

    async def attempt(address, token, person=None):
        async def check():
            return person

        pauses.clear()
        assert await guesses.attempt(address, token, check) == person
        return bool(pauses)

    async def story():
        assert [await attempt("a", "guess") for _ in range(11)] == [False] * 10 + [True]
        assert await attempt("a", "right", mei)  # or no wait would mean "right"
        assert not await attempt("a", MEI, mei)
        assert not await attempt("b", "right", mei)
        monkeypatch.setattr(strangers, "FORGET", -1)
        assert not await attempt("a", "right", mei)

    monkeypatch.setattr(asyncio, "sleep", pause)
    with ThreadPoolExecutor() as pool:  # Playwright may have a loop running in this thread
        pool.submit(asyncio.run, story()).result()


def test_bodies_and_uploads_are_bounded(web, monkeypatch):
    def status(head, body=b""):
        """For a request that is never finished."""
        with socket.create_connection(("127.0.0.1", urlsplit(web.url).port), 30) as connection:
            start = f"POST /api/echo HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n"
            connection.sendall(start.encode() + body)
            return connection.recv(12).decode()[-3:]

    monkeypatch.setattr(visits, "LARGEST_UPLOAD_MB", 2)
    files = [("f", ("C:\\logs\\日志.txt", bytes(2**21))), ("f", ("../empty", b""))]
    got = web.client().post("/echo", data={"text": "hi"}, files=files).json()
    assert (got["text"], got["files"]) == ("hi", {"日志.txt": 2**21, "empty": 0})
    bearer, form = f"Authorization: Bearer {MEI}\r\n", "Content-Type: multipart/form-data"
    assert status(f"{bearer}Content-Length: {2**20 + 1}") == "413"
    assert status(f"{bearer}{form}; boundary=b\r\nContent-Length: {3 << 20}") == "413"
    assert status(f"{bearer}{form}; boundary=b\r\nContent-Length: 9", b"not parts") == "400"
    assert status(f"{bearer}{form}\r\nContent-Length: 9") == "400"
    assert status(f"{form}; boundary=b\r\nContent-Length: 9") == "401"


def test_an_error_is_masked_text_and_a_bug_tells_nothing(web, caplog):
    client = web.client()
    got = client.get("/api/echo?raise=store")
    assert (got.status_code, got.json()) == (503, {"error": "<b>[secret web.token]"})
    assert "&lt;b&gt;[secret web.token]" in client.get("/echo?raise=store").text
    got = client.get("/api/echo?raise=bug")
    assert (got.status_code, "<b>" in got.text, "KeyError" in caplog.text) == (500, False, True)
    assert [client.get("/nothing").status_code, client.put("/api/runs").status_code] == [404, 405]


def test_a_stream_ends_when_its_reader_is_removed_and_delays_no_stop(web, monkeypatch):
    with web.browser(MEI).stream("GET", "/ticks?busy=1") as busy:
        lines = busy.iter_lines()
        assert next(lines) == "data: first"
        web.edit("")
        assert set(lines) <= {"", "data: more"}
    monkeypatch.setattr(server, "GRACE", 600)
    with web.client().stream("GET", "/ticks") as quiet:
        lines = quiet.iter_lines()
        assert next(lines) == "data: first"
        web.stop()
        assert list(lines) == [""]  # a stream that was cut off would raise


def test_an_edit_with_a_mistake_still_takes_away_what_it_removes(web, site):
    def admitted():
        return [client.get("/api/echo").status_code == 200 for client in clients]

    env = site.config.with_name(".env")
    env.write_text(f"MEI={MEI}")
    mei, rule = '[People.mei]\nToken = "${MEI}"\n', '[access]\nreview = ["leads", "mei"]'
    lead = f'[People.lead]\ntoken = "{LEAD}"\n'
    web.edit(mei + lead + 'groups = "leads"\n' + rule)
    clients = [web.client(), web.client(MEI), web.browser(MEI), web.client(LEAD)]
    web.edit(mei + lead + 'groups = "leads"\n' + rule + "\n[typo]")
    assert admitted() == [True] * 4 and web.app.setup().access.members("leads") == {"lead"}
    web.edit(mei + lead + rule)
    assert admitted() == [True] * 4
    assert not web.app.setup().access.among(Person("web:lead", ""), ["leads"])
    env.write_text("")
    assert admitted() == [True, False, False, True]
    web.edit(rule, token="another")
    assert admitted() == [False] * 4 and not web.app.settings.people
