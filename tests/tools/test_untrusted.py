"""The folder, the shell and the fetcher, given names, commands and addresses by a stranger."""

import gzip
import os
import socket
import ssl

import pytest
import trustme

from nodbot.errors import Refused, ServiceError
from nodbot.masking import Masker
from nodbot.network import Network
from nodbot.settings.schema import NetworkSettings
from nodbot.tools import shell, workspace
from nodbot.tools.browsing import addresses, fetching, markup
from nodbot.tools.browsing.markup import readable
from nodbot.tools.workspace import Workspace
from tests.fakes.http import Response
from tests.fakes.site import FakeSearxng, FakeSite, html

MASKER, NETWORK = Masker({}), Network(NetworkSettings())


@pytest.fixture
def folder(tmp_path):
    (root := tmp_path / "folder").mkdir()
    (outside := tmp_path / "outside").write_text("private")
    (root / "link").symlink_to(outside)
    (root / "up").symlink_to(tmp_path)
    (root / "dangling").symlink_to(tmp_path / "new")
    (root / "hard").hardlink_to(outside)
    os.mkfifo(root / "pipe")
    return Workspace(root, limit=2**20)


def refused(work, *args):
    try:
        work(*args)
    except Refused:
        return True
    return False


# The folder


def test_no_name_leads_out_of_the_folder(folder, tmp_path):
    names = ["../outside", "a/../../outside", "..\\outside", str(tmp_path / "outside"), "~/a", ""]
    names += [
        "link",
        "up/outside",
        "up/new",
        "dangling",
        "hard",
        "pipe",
        "pipe/a",
        "a\0",
        "a" * 300,
    ]
    names += [
        "C:a",
        "\\\\host\\a",
        "NUL",
        "con.txt",
        "a/COM1",
        "a:stream",
        "a.",
        ".. /a",
        "GIT~1/a",
    ]
    for name in names:
        assert refused(folder.read, name) and refused(folder.write, name, b"x"), name
        assert refused(folder.append, name, "x", "") and refused(folder.edit, name, "p", "x", "")
    assert (folder.files(), list(folder.search("private", "", str))) == ({}, [])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder", "outside"]
    assert (tmp_path / "outside").read_text() == "private"
    assert refused(Workspace(folder.root / "up").read, "outside")
    assert refused(folder.write, ".git/config", b"x")


def test_the_folder_has_a_limit_and_a_full_one_can_be_tidied(folder):
    folder.write("./a\\b", b"x" * 900_000)
    with pytest.raises(Refused, match="1 MB"):
        folder.write("c", b"x" * 200_000)
    folder.write("a/b", b"\0")
    assert folder.files() == {"a/b": 1} and refused(folder.read, "a/b")


def test_an_edit_needs_its_text_exactly_once(folder):
    folder.write("a", b"one one")
    for old in ("one", "two", ""):
        assert refused(folder.edit, "a", old, "x", folder.version("a"))
    assert refused(folder.edit, "a", "one one", "x", "an older version")


def test_a_search_cannot_hang(folder, monkeypatch):
    monkeypatch.setattr(workspace, "SEARCH_SECONDS", 0.02)
    folder.write("a", b"a" * 60 + b"!")
    for pattern, said in [("(a|aa)+$", "too long"), ("(", "no regular"), ("a{99999}", "repeats")]:
        with pytest.raises(Refused, match=said):
            list(folder.search(pattern, "", str))


# The shell


def test_only_plain_words_that_fit_a_pattern_are_allowed(folder):
    patterns = ["ls -l", "cat *", "git *", "find *", "python3 -m json.tool *"]
    for command in [
        "ls  -l\n",
        "'ls' \"-l\"",
        "cat",
        "cat a/b.txt '销量 1.csv'",
        "git log",
        "find .",
    ]:
        assert shell.allowed(command, patterns, folder), command
    for command in [
        *("ls", "ls -l a", "ls -la", "./ls -l", "/bin/ls -l", "X=1 ls -l", "catx", "cat 'a"),
        *(f"cat a{syntax}b" for syntax in (";", "&&", "|", "\n", ">", "<", "`", " #", "\\", "\r")),
        *("cat $HOME", 'cat "$(id)"', "cat *", "cat {a,b}", "cat ~/a", "cat a\u200b"),
        *("cat ../outside", f"cat {folder.root.parent}/outside", "cat link", "cat up/outside"),
        *("cat hard", "cat pipe", "cat .git/config", "cat @a", "cat if=/a", "git clone ext::x"),
        *("git -c core.pager=x log", "git log --output=a", "find . -exec x", "find . '-delete'"),
        "python3 -m other",
    ]:
        assert shell.allowed(command, patterns, folder) is None, command


def test_a_command_is_shown_with_nothing_hidden_or_not_at_all():
    shown = shell.shown("echo 你好\r\x1b\u200b\u3164\xa0\ufe0f⟨\nls", MASKER)
    codes = ("000D", "001B", "200B", "3164", "00A0", "FE0F", "27E8")
    assert shown == "echo 你好" + "".join(f"⟨U+{code}⟩" for code in codes) + "\nls"
    for command in (" ", "a\0", "a" * 3001, 'password="a1$(id)"'):
        assert refused(shell.shown, command, MASKER)


def test_nothing_planted_in_the_folder_is_run(folder, monkeypatch):
    (planted := folder.root / "planted").write_text("#!/bin/sh\n: > ran\n")
    planted.chmod(0o755)
    monkeypatch.setenv("PATH", f".::{os.environ['PATH']}")
    for words in (["planted"], ["env", "planted"]):
        assert shell.run(words, folder, MASKER, 60).status == 127
    config = "[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = ./planted\n"
    for name, text in {
        "HEAD": "ref: refs/heads/a\n",
        "objects/a": "",
        "refs/a": "",
        "config": config,
    }.items():
        folder.write(name, text.encode())
    assert shell.run(["git", "status"], folder, MASKER, 60).status == 128
    assert not (folder.root / "ran").exists()


@pytest.mark.parametrize(
    ("command", "said"),
    [("head -c 5000000 /dev/zero", "more than 4 MB"), ("head -c 2000000 /dev/zero > a", "is full")],
)
def test_a_command_that_passes_a_limit_is_stopped_with_what_it_printed(folder, command, said):
    ended = shell.run(shell.in_shell(f"echo begun; {command}; sleep 60"), folder, MASKER, 50)
    assert said in ended.stopped and ended.out.startswith("begun\n")


# Addresses. None of these is connected to.


def test_an_address_has_one_spelling_or_is_refused():
    for text, url in {
        " HTTP://Wiki.TEST.:80/a b#c": "http://wiki.test/a%20b",
        "https://例子。test": "https://xn--fsqu00a.test/",
        "https://wіki.test?q=\u202e": "https://xn--wki-jhd.test/?q=%E2%80%AE",
        "http://[0:0::1]:81": "http://[::1]:81/",
    }.items():
        assert addresses.parse(text).url == url
    for text in [
        *(
            "wiki.test",
            "file:///a",
            "ftp://wiki.test",
            "http://",
            "http://wiki.test:0",
            "http://a:b",
        ),
        *(
            "http://wiki.test@evil.test",
            "http://wiki.test\\@evil.test",
            "http://a.test\\.wiki.test",
        ),
        *(
            "http://2130706433",
            "http://0x7f.1",
            "http://127.1",
            "http://0177.0.0.1",
            "http://a%2eb",
        ),
        *(
            "http://[::1%25lo]",
            "http://a..test",
            "http://a.test/\n1",
            "http://a.test/" + "a" * 2000,
        ),
    ]:
        assert refused(addresses.parse, text), text


def test_which_hosts_are_listed():
    hosts = ["*.wiki.test", "in.wiki.test", "例子.test:8443", "[::1]", "*:444"]
    for url, how in {
        "https://A.b.Wiki.test.": "wildcard",
        "http://in.wiki.test": "named",
        "https://xn--fsqu00a.test:8443": "named",
        "http://[0::1]": "named",
        "https://other.test:444": "wildcard",
        **dict.fromkeys(["http://wiki.test", "http://awiki.test", "http://a.wiki.test.evil.test"]),
        **dict.fromkeys(
            ["http://in.wiki.test:22", "https://例子.test", "http://e.test/.wiki.test"]
        ),
    }.items():
        assert addresses.listed(addresses.parse(url), hosts) == how, url


def test_which_numbers_are_public():
    private = "127.0.0.1 0.0.0.0 10.1.1.1 169.254.1.1 100.64.0.1 224.0.0.1 ::1 fe80::1 fd00::1"
    wrapped = " ::ffff:127.0.0.1 64:ff9b::a00:1 2002:7f00:1:: ::127.0.0.1 fec0::1"
    assert [ip for ip in (private + wrapped).split() if addresses.public(ip)] == []
    assert all(map(addresses.public, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1"]))


# Fetching


def get(response):
    with FakeSite({"/": response}) as site:
        return fetching.fetch(NETWORK, addresses.parse(site.url))


def test_the_number_that_was_checked_is_connected_to_under_the_names_certificate(
    monkeypatch, tmp_path
):
    asked, real = [], socket.getaddrinfo

    def lookup(host, *rest, **options):
        asked.append(host)
        return real("127.0.0.1", *rest, **options)

    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("a.test").configure_cert(tls)
    network = Network(NetworkSettings())
    network.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(network.tls)
    with FakeSite({"/": html("Hello")}, tls) as site:
        monkeypatch.setattr(socket, "getaddrinfo", lookup)
        monkeypatch.setattr(addresses, "public", lambda number: True)
        named, other = (addresses.parse(f"https://{n}.test:{site.port}") for n in "ab")
        assert fetching.fetch(network, named, public_only=True).text == "Hello"
        assert (asked, site.requests[0].headers["Host"]) == (["a.test", "127.0.0.1"], named.site)
        with pytest.raises(ServiceError, match="not trusted"):
            fetching.fetch(network, other, public_only=True)


def test_pages_are_decoded_whatever_they_claim():
    text, meta = "朱镕基谈茶叶销量", '<meta charset="gb2312">'
    pages = [
        html(text, "gbk", "GB2312"),
        html(meta + text, "gbk", "iso-8859-1"),
        html(text, "utf-16"),
    ]
    pages += [html(text, "utf-8-sig", "iso-8859-1"), html(text * 3, "gbk", "nonsense")]
    with FakeSite({f"/{n}": page for n, page in enumerate(pages)}) as site:
        for path in site.pages:
            assert text in fetching.fetch(NETWORK, addresses.parse(site.url + path)).text, path


def test_a_page_is_bounded_and_must_be_text(monkeypatch):
    monkeypatch.setattr(fetching, "LARGEST", 1000)
    packed = gzip.compress("茶".encode() * 10**5)
    page = get(Response(body=packed, headers={"Content-Encoding": "gzip"}))
    assert (page.text, page.cut) == ("茶" * 333, True)
    for headers in ({"Content-Encoding": "gzip, gzip"}, {"Content-Type": "application/pdf"}):
        with pytest.raises(ServiceError, match="not text"):
            get(Response(body=packed, headers=headers))
    monkeypatch.setattr(fetching, "SECONDS", 1e-6)
    with pytest.raises(ServiceError, match="in time"):
        get(html("Slow"))


def test_html_becomes_text_with_its_links(monkeypatch):
    page = """<title>Tea</title><style>p {}</style><h2>Kinds &amp; <i>prices</i></h2>
    <ul><li><a href="../green?a=1&amp;b=2">Green</a><li><a href="javascript:x()">Black</a></ul>
    <pre>if a:\n    b</pre><svg><title>Icon</title></svg>Last   words"""
    assert readable(page, "http://a.test/x/y").split("\n") == [
        *("# Tea", "## Kinds & prices", "- Green <http://a.test/green?a=1&b=2>", "- Black"),
        *("if a:", "    b", "Last words"),
    ]
    assert readable("Kept<![x]>" + "<a " * 1000, "").startswith("Kept")
    monkeypatch.setattr(markup, "SECONDS", -1)
    assert "took too long" in readable(page, "")


def test_a_searxng_that_is_set_up_wrongly_says_what_to_change():
    with FakeSearxng(formats=["html"]) as searxng:
        with pytest.raises(ServiceError, match=r"search\.formats"):
            fetching.search(NETWORK, searxng.url, "tea")
        with pytest.raises(ServiceError, match="status 404"):
            fetching.search(NETWORK, f"{searxng.url}/wrong", "tea")
