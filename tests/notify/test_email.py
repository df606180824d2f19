from contextlib import ExitStack

import pytest

from nodbot.settings.platforms import Email
from nodbot_handlers.notify import smtp
from tests.fakes.smtp import PASSWORD, USER, MailServer

MEI, LEI = "mei@example.com", "lei@example.com"


@pytest.fixture
def serving(bot, authority):
    with ExitStack() as stack:

        def serving(more="", name="127.0.0.1", **options):
            server = stack.enter_context(MailServer(authority.context(name), **options))
            bot.configure(server.settings + more + authority.trust)
            return server

        yield serving


def body(letter, kind):
    return letter.get_body([kind]).get_content().replace("\r\n", "\n")


def test_chinese_arrives_whole_in_every_place(bot, serving, png):
    server, title = (
        serving(),
        "今日摘要：3 个合并请求等待评审，其中 2 个已经超过一周 no reviewer 没有人处理",
    )
    name = "很长的周报名称" * 5 + ".csv"
    table = bot.file(name, "一,二".encode())
    bot.say(f"Card({title!r}, '正文', files=[{bot.file('图.png', png)}, {table}])")
    [letter], [envelope] = server.letters, server.envelopes
    assert (envelope.mail_from, envelope.rcpt_tos) == ("bot@example.com", [MEI, LEI])
    assert envelope.content.isascii()
    assert (letter["Subject"], letter["To"]) == (title, f"{MEI}, 李雷 <{LEI}>")
    assert letter["From"].addresses[0].display_name == "运维, 机器人"
    assert letter["Date"].datetime.timestamp() == pytest.approx(bot.history.started, abs=60)
    assert body(letter, "plain").startswith(f"{title}\n正文\nAttached: 图.png")
    [image] = letter.get_body(["related"]).iter_attachments()
    assert f'src="cid:{image["Content-ID"][1:-1]}"' in body(letter, "html")
    assert (image.get_content_type(), image.get_content()) == ("image/png", png)
    assert [(a.get_filename(), a.get_content()) for a in letter.iter_attachments()] == [
        (name, "一,二")
    ]


@pytest.mark.parametrize(
    "text", ["x\r\nBcc: eve@example.com", "=?utf-8?q?x=0D=0ABcc:_eve@example.com?=", "长" * 999]
)
def test_a_title_or_a_file_name_starts_no_header(bot, serving, text):
    server = serving()
    assert bot.say(f"Card({text!r}, files=[{bot.file(text, b'x')}])") == []
    [letter] = server.letters
    assert [part["Bcc"] for part in letter.walk() if part["Bcc"] or part.defects] == []
    assert letter["Subject"][:100] == " ".join(text.split())[:100]
    assert [part.get_content() for part in letter.iter_attachments()] in (["x"], [b"x"])


def test_everything_in_the_html_stays_text(bot, serving, png):
    server = serving()
    bot.run(
        "x = '\"><script>&amp;'",
        f"files = [File(x, {bot.file('', png)}.location), File(x, {bot.file('', b'1')}.location)]",
        "url, link = 'javascript:' + x, 'https://x.test/\"'",
        "linked = Section(text='!1', links={'!1': link})",
        "sections = [Section(x, x, code=x, links={x: url}), linked]",
        "parts = dict(fields={x: x}, sections=sections, files=files, buttons=[Button(x, x)])",
        "card = Card(x, x, diff=x, footer=x, url=url, **parts)",
        "yield from AskUser(x, details=card, to='team')",
    )
    html = body(server.letters[0], "html")
    assert ("<script" in html, html.count("href")) == (False, 1)
    assert '<a href="https://x.test/&#34;" style="color:#0969da">!1</a>' in html
    assert html.count("&gt;&lt;script&gt;&amp;amp;") == 15


def test_the_outcome_joins_the_thread_and_a_retry_keeps_its_id(bot, serving):
    server = serving()
    server.replies = [None]
    assert bot.run("yield from AskUser('Ship?', details=Card(diff='+new\\n' * 99), to='team')")
    assert bot.later(5) + bot.type(f"reject {bot.question}") == []
    lost, asked, closed = server.letters
    assert lost["Message-ID"] == asked["Message-ID"] != closed["Message-ID"]
    assert closed["In-Reply-To"] == closed["References"] == asked["Message-ID"]
    assert closed["Subject"] == f"Re: {asked['Subject']}" == f"Re: Ship? [{bot.question}]"
    [diff] = asked.iter_attachments()
    assert (diff.get_filename(), diff.get_payload(decode=True)) == ("changes.diff", b"+new\n" * 99)
    assert "+new" not in body(asked, "plain")
    assert body(closed, "plain").startswith(f"Ship? ({bot.question})\nDeclined by tester: No\n")


def test_a_refused_recipient_is_reported_and_the_others_get_it_once(bot, serving):
    server = serving()
    server.refuse = {MEI: "550 no such user", LEI: "550 no such user"}
    assert "channels.team.to" in str(bot.say("'hello'")[0])
    del server.refuse[MEI]
    assert bot.later(0) + bot.later(0) == []
    assert [envelope.rcpt_tos for envelope in server.envelopes] == [[MEI]]
    [report] = bot.reports
    assert f"did not go to {LEI} (550 no such user)" in report


@pytest.mark.parametrize("relents", [True, False])
def test_a_recipient_who_is_put_off_is_tried_alone_for_a_while(bot, serving, relents):
    server = serving()
    server.refuse = {LEI: "451 greylisted"}
    assert "451 greylisted" in str(bot.say("'hello'")[0])
    if relents:
        server.refuse.clear()
    bot.restart()
    assert bot.later(smtp.PATIENCE) == []
    assert [e.rcpt_tos for e in server.envelopes] == ([[MEI], [LEI]] if relents else [[MEI]])
    assert bool(bot.reports) != relents


def test_a_server_that_takes_nothing_so_large_gets_the_words(bot, serving):
    server = serving(data_size_limit=20_000)
    assert bot.say(f"Card('Dump', files=[{bot.file('heap.bin', bytes(30_000))}])") == []
    assert "heap.bin is not attached" in body(server.letters[0], "plain")


def test_implicit_tls_and_a_password_in_chinese(bot, serving):
    server = serving('tls = "implicit"\n', mode="implicit", password="口令" + PASSWORD)
    assert (bot.say("'hello'"), server.logins) == ([], [(USER, server.password)])
    table = {"kind": "email", "host": "mail.test", "sender": MEI, "to": MEI}
    assert [Email(**table, port=port).implicit_tls for port in (465, 587, 25)] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"mode": "plain"}, "offers no STARTTLS"),
        ({"name": "other.test"}, "is not trusted"),
        (
            {"name": "other.test", "mode": "implicit", "more": 'tls = "implicit"\n'},
            "is not trusted",
        ),
        ({"more": 'tls = "implicit"\n'}, 'needs tls = "starttls"'),
        ({"mode": "implicit"}, 'needs tls = "implicit"'),
    ],
)
def test_no_password_is_sent_without_verified_tls(bot, serving, options, fix, monkeypatch):
    if options == {"mode": "implicit"}:
        monkeypatch.setattr(smtp, "GREETING", 0.1)
    server = serving(**options)
    [trouble] = bot.say("'hello'")
    assert (fix in str(trouble), server.logins, server.envelopes) == (True, [], [])


def test_a_wrong_password_is_not_tried_again_until_the_settings_change(bot, serving, authority):
    server = serving()
    bot.configure(server.settings.replace(PASSWORD, "wrong-one") + authority.trust)
    assert "channels.team.user and password" in str(bot.say("'hello'")[0])
    server.logins.clear()
    assert (len(bot.later(60)), server.logins) == (1, [])
    bot.configure(server.settings + authority.trust)
    assert (bot.later(0), len(server.letters)) == ([], 1)


def test_doctor_logs_in_and_sends_nothing(bot, serving):
    server = serving()
    assert f"channels.team is fine: Logged in to 127.0.0.1:{server.port} as bot" in bot.check()
    assert (server.logins, server.envelopes) == ([(USER, PASSWORD)], [])
    server.password = "changed"
    assert "has a problem" in bot.check()


def test_bytes_that_were_no_text_stop_nothing(bot, serving):
    server = serving()
    odd = "caf\udce9"
    assert bot.say(f"Card({odd!r}, {odd!r}, files=[{bot.file(odd, b'x')}])") == []
    assert body(server.letters[0], "plain").startswith("caf")


def test_a_run_in_chinese_is_mailed_in_chinese(bot, authority):
    with MailServer(authority.context()) as server:
        bot.configure('language = "zh"\n' + server.settings + authority.trust)
        bot.run("yield from AskUser('发布吗？', to='team')")
    assert "请使用机器人所在机器上的终端" in body(server.letters[0], "html")
