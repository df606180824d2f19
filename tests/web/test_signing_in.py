"""Sign-in links, sessions, and the first start."""

import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from nodbot.errors import ServiceError
from nodbot.people import TERMINAL, Conversation
from nodbot_handlers import serve, signing_in
from nodbot_handlers.router import Request, Router
from tests.fakes.slack import MEI as SLACK_MEI
from tests.fakes.slack import FakeSlack, direct
from tests.fakes.wecom_app import FakeWeComApp
from tests.fakes.wecom_robot import MEI as ROBOT_MEI
from tests.fakes.wecom_robot import FakeRobot
from tests.support import Site
from tests.web.hosting import LEAD, MEI, PEOPLE, Served, Web


@pytest.fixture
def web(site, monkeypatch):
    with Web(site, monkeypatch) as made:
        yield made


def code_in(text):
    return re.search(r"http\S+/login\?code=(\w+)", text)[1]


def signed_in(client):
    return client.get("/api/runs").status_code == 200


def login(app):
    request = Request(app.setup().access.operator(), Conversation(TERMINAL))
    return Router(app).handle(request, "login").card.text


def test_a_link_survives_previews_and_works_once(web, site, caplog):
    caplog.set_level("INFO", "nodbot")
    link, clients = web().link("web:mei"), [web.client(None) for _ in range(4)]
    for _ in range(2):
        page = clients[0].get(link)
        assert "signs you in as mei" in page.text and not clients[0].cookies
    assert page.headers["referrer-policy"] == "strict-origin"
    assert page.headers["cache-control"] == "no-store"
    with ThreadPoolExecutor() as pool:
        found = list(pool.map(lambda c: c.post("/login", data={"code": code_in(link)}), clients))
    assert sorted(response.status_code for response in found) == [303, 401, 401, 401]
    [cookie] = [r.headers["set-cookie"] for r in found if r.status_code == 303]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "Secure" not in cookie
    assert "expired or has been used" in clients[0].get(link).text
    [session] = [secret for client in clients for secret in client.cookies.values()]
    for secret in (session, code_in(link), MEI):
        assert secret.encode() not in site.stored() + caplog.text.encode()


def test_links_and_sessions_expire_and_neither_is_the_other(web, monkeypatch):
    def later(seconds):
        monkeypatch.setattr(web.app.store.memory, "_clock", lambda: time.time() + seconds)

    code, browser = code_in(web().link()), web.browser()
    assert signing_in.signed_in(web.app, code) is None
    assert signing_in.invited(web.app, *browser.cookies.values()) is None
    later(590)
    assert signing_in.invited(web.app, code).operator
    later(601)
    assert (signing_in.redeem(web.app, code), signed_in(browser)) == (None, True)
    later(signing_in.SESSION_LASTS)
    assert not signed_in(browser)


def test_a_session_outlives_a_restart_and_not_a_sign_out(web):
    before = web().browser(MEI)
    web.restart()
    browser, thief = web.client(None), web.client(None)
    browser.cookies = thief.cookies = before.cookies
    assert browser.get("/logout").status_code == 405
    assert browser.post("/logout").status_code == 403
    assert signed_in(thief)
    assert browser.post("/logout", data={"csrf": before.csrf}).headers["location"] == "/login"
    assert not browser.cookies and not signed_in(thief)


def test_an_edit_ends_the_sessions_and_links_of_those_whom_it_concerns(web):
    web(settings=PEOPLE + '[people.kai]\nslack = "U1"')
    kai, unlisted, unused = web.client(None), web.client(None), code_in(web.link("web:mei"))
    for client, id in ((kai, "slack:U1"), (unlisted, "slack:U2")):
        client.post("/login", data={"code": code_in(web.link(id))})
    browsers = [web.browser(), web.browser(MEI), web.browser(LEAD), kai, unlisted]
    assert all(map(signed_in, browsers))
    web.edit(PEOPLE.replace(MEI, MEI + "x"))
    assert list(map(signed_in, browsers)) == [True, False, True, False, True]
    assert signing_in.invited(web.app, unused) is None
    web.edit(PEOPLE.replace(MEI, MEI + "x"), token="a-new-token-for-the-operator")
    assert list(map(signed_in, browsers)) == [False, False, True, False, False]


def test_signing_in_leads_back_but_never_to_another_site(web):
    client = web().client(None)
    asked = client.get(client.get("/runs?status=done&x=%26").headers["location"])
    assert 'value="/runs?status=done&amp;x=%26"' in asked.text

    def after(back):
        return client.post("/login", data={"token": MEI, "next": back}).headers["location"]

    assert after("/runs?status=done&x=%26") == "/runs?status=done&x=%26"
    for back in ("//a.example", "/\\a.example", "/\t/a.example", "https://a.example", "/\r\nA: b"):
        assert after(back) == "/"


def test_two_bots_on_one_host_do_not_sign_each_other_out(web, tmp_path):
    browser = web().browser()
    with pytest.MonkeyPatch.context() as patch, Web(Site(tmp_path / "other"), patch) as other:
        browser.post(f"{other().url}/login", data={"token": MEI})
        assert browser.get(f"{other.url}/api/runs").status_code == 200
    assert signed_in(browser)


@pytest.mark.parametrize("kind", [FakeSlack, FakeRobot, FakeWeComApp])
def test_chat_gives_a_link_only_in_a_direct_message(kind, site, monkeypatch):
    with kind() as chat, ExitStack() as stack:
        bot = Served(site, chat, monkeypatch)
        stack.callback(bot.stop)
        bot()
        if kind is not FakeWeComApp:  # nobody can write to the app from a group
            assert "in a direct message" in chat.mention("login").reply
        reply = (chat.type if kind is FakeWeComApp else chat.dm)("login").reply
        person = signing_in.invited(bot.app, code_in(reply))
        assert person.id in (f"slack:{SLACK_MEI}", "wecom:mei", f"wecom:{ROBOT_MEI}")
        assert f"{bot.url}/login" in reply and "must set [web] url" in reply
        if kind is FakeSlack:
            assert code_in(chat.command("/nodbot login", channel=direct(SLACK_MEI)).reply)


def test_login_names_the_public_address_or_says_that_nothing_is_serving(web):
    assert f"{web().url}/login?code=" in login(web.app)
    web.stop()
    assert "Start `nodbot serve`" in login(web._open())
    web.edit('url = "https://bot.example.com"')
    assert "https://bot.example.com/login?code=" in login(web.app)


def test_the_first_start_makes_a_private_masked_token_and_prints_no_secret(
    web, site, capsys, monkeypatch
):
    Served.__call__(web)
    token = (site.state / "web-token").read_text().strip()
    assert (site.state / "web-token").stat().st_mode & 0o077 == 0
    assert capsys.readouterr().out == f"nodbot is at {web.url} (to sign in, run `nodbot login`).\n"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    web.restart()
    assert web.app.masker.text(token) == "[secret web.token]" and signed_in(web.client(token))
    assert signing_in.invited(web.app, code_in(capsys.readouterr().out)).operator
    web.edit("", token="short")
    assert not signed_in(web.client(token)) and signed_in(web.client("short"))
    assert "The token in [web] has fewer than 16" in signing_in.warnings(web.app)[0]


def test_a_taken_port_is_given_up_only_if_nothing_relies_on_it(web, site, caplog):
    def start(settings):
        web.stop()
        site.settings(settings)
        app = web._open()
        vars(app.settings.web)["port"] = taken.getsockname()[1]  # as if it were the usual one
        serve._start(app, web._running)

    forge = '[forges.work]\nkind = "gitlab"\nurl = "http://127.0.0.1:1"\ntoken = "token"\n'
    with socket.create_server(("127.0.0.1", 0)) as taken:
        start(forge)
        assert "is taken, so this server has port" in caplog.text
        assert web.client(None).get(login(web.app).split()[-1]).status_code == 200
        for settings in ("[web]\nport = 1", f'{forge}webhook_secret = "secret"'):
            with pytest.raises(ServiceError, match="Another program"):
                start(settings)
