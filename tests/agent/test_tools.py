"""The agent's files, commands and pages, and the tools that users add."""

import socket
from typing import Literal

import pytest

from nodbot import Context, File, NotDone, Start, StepFailed, workflow
from nodbot.agent import agent, repeatable
from nodbot.errors import SettingsError
from nodbot.testing import By, Refused, rehearse
from nodbot.tools.workspace import Workspace
from nodbot_handlers.cli import doctor
from nodbot_handlers.cli.output import Options
from tests.agent.support import FINISH, PLAN, act, bash, fetch, write
from tests.fakes.proxy import FakeProxy
from tests.fakes.site import FakeSearxng, FakeSite, html, redirect
from tests.world import TEAM

SECRET = {"secrets": {"deploy": "s3cr3t-value"}}


def test_it_is_closed_in_chat(scripted):
    with pytest.raises(Refused, match="access"):
        scripted(settings=TEAM).go(by="ann")


@pytest.mark.parametrize(
    "table",
    [
        *({"allow": pattern} for pattern in ("*", "", "./run", "git * log", "ls *.md", "a 'b")),
        *({"hosts": host} for host in ("https://a.test", "a.test/x", "a.*.test", "*a.test")),
        {"searxng": "http://me:pw@a.test"},
        {"tools": "../x:f"},
    ],
)
def test_settings_that_would_mislead_are_refused(scripted, table):
    with pytest.raises(SettingsError, match="give "):
        scripted(**table)


# Files


def test_given_files_are_read_edited_and_searched_and_come_back_only_if_changed(scripted, tmp_path):
    (tmp_path / "销量.csv").write_bytes("地区,销量\r\n华东,12\r\n".encode("gbk"))
    (tmp_path / ".env").write_text("KEY=s3cr3t-value\n")
    bot = scripted(
        PLAN, act("edit_file", path="销量.csv", old="量\n华东", new="量\n华北"),
        act("search_files", pattern=r"\d$"), act("search_files", pattern="s3cr3t"),
        act("read_file", path="env", offset=6), act("search_files"), write("../out"), FINISH,
        settings=SECRET,
    )  # fmt: skip
    bot.go(files=[tmp_path / "销量.csv", tmp_path / ".env"])
    assert "Files: 销量.csv, env" in bot.prompts[0]
    assert [bot.told(3), bot.told(4)] == ["销量.csv offset 7: 华北,12", "No line matches."]
    assert "value" not in bot.told(5) and bot.told(6).startswith("env (17 bytes)")
    assert bot.told(7).startswith("Failed: ../out is outside the folder.")
    assert bot.sent() == {"销量.csv": "地区,销量\r\n华北,12\r\n".encode()}


@pytest.mark.parametrize("when", ["before", "after"])
def test_append_and_edit_happen_once_however_they_are_cut_short(scripted, monkeypatch, when):
    class Killed(BaseException):
        pass

    def dying(folder, name, content):
        if when == "after":
            real(folder, name, content)
        monkeypatch.setattr(Workspace, "write", real)
        raise Killed

    real = Workspace.write
    more, edit = write("a", "x", append=True), act("edit_file", path="a", old="b", new="bb")
    ask = [act("ask", question=f"{n}?") for n in range(2)]
    bot = scripted(PLAN, write("a", "bx"), ask[0], more, ask[1], edit, FINISH)
    run = bot.go()
    for _ in ask:
        monkeypatch.setattr(Workspace, "write", dying)
        with pytest.raises(Killed):
            run.answer("Go on")
        bot.restart()
        run.resume()
    assert (run.status, bot.sent()) == ("done", {"a": b"bbxx"})


def test_only_so_many_files_are_sent_and_they_go_with_the_run(scripted):
    litter = bash("mkdir a; for n in {1..12}; do echo $n > a/$n; done; ln -s ../.. up; : > empty")
    bot = scripted(PLAN, litter, write("z/report.md"), FINISH)
    run = bot.go()
    run.answer("yes")
    assert (len(bot.sent()), next(iter(bot.sent()))) == (10, "report.md")
    assert "3 more files were not sent" in run.said[-1]
    folder = bot.folder
    bot.wait("91d")
    bot._engine.store.prune(90 * 86400)
    assert not folder.exists()


def test_the_report_and_its_charts_are_not_crowded_out(scripted):
    chart = act("chart", path="c", title="T", labels=["a"], series=[{"name": "a", "values": [1]}])
    notes = [write(f"{n}.md") for n in range(10)]
    drawn = {"chart": lambda *_: {}}
    first = [PLAN, write("report.md"), write("c.png"), chart]
    bot = scripted(*first, *notes, write("report.md", append=True), FINISH, replace=drawn)
    bot.go()
    assert list(bot.sent())[:3] == ["report.md", "c.png", "9.md"]


def test_no_file_takes_a_secret_out_in_its_name_or_its_bytes(scripted):
    bot = scripted(PLAN, act("ask", question="?"), FINISH, settings=SECRET)
    run = bot.go()
    bot.folder.mkdir(parents=True, exist_ok=True)
    (bot.folder / "s3cr3t-value.txt").write_text("named")
    (bot.folder / "a.tar").write_bytes(b"\0\xffs3cr3t-value\0")
    (bot.folder / "wide.txt").write_text("s3cr3t-value", "utf-16")
    (bot.folder / "plain.bin").write_bytes(b"\0\xff")
    run.answer("Go on")
    assert bot.sent() == {"plain.bin": b"\0\xff", "[secret deploy].txt": b"named"}
    assert "2 more files were not sent" in run.said[-1]


# Commands


def test_a_command_waits_for_its_approvers_and_a_no_goes_back_to_the_model(scripted):
    policy = {"approvals": {"agent": {"approvers": ["ann"]}}}
    bot = scripted(
        PLAN, bash("touch a\u202e"), bash("echo no >&2; exit 3"), FINISH, settings=TEAM | policy
    )
    run = bot.go()
    assert run.question.card.sections[0].code == "touch a⟨U+202E⟩"
    with pytest.raises(Refused):
        run.answer("yes")
    run.answer("no", by="ann", comment="Not that name")
    assert "declined" in bot.told(2) and "Not that name" in bot.prompts[2] and not run.effects
    run.answer("yes", by="ann")
    assert (bot.told(3), run.effects, run.status) == (
        "Exit status 3\nstderr:\nno",
        ["bash: echo no >&2; exit 3"],
        "done",
    )


def test_an_unanswered_approval_ends_the_run(scripted):
    bot = scripted(PLAN, write("a"), bash("true"), FINISH)
    run = bot.go()
    bot.wait("7d")
    assert (run.status, run.effects, list(bot.sent())) == ("failed", [], ["a"])
    run.retry()
    assert run.question.text == "Run `true`?"


def test_long_output_goes_to_a_file_and_no_secret_goes_anywhere(scripted, monkeypatch, tmp_path):
    monkeypatch.setenv("OTHER_TOKEN", "not-for-the-agent")
    (tmp_path / "key").write_text("s3cr3t-value")
    noisy = bash(f"env; tee copy < {tmp_path}/key; seq 5000")
    bot = scripted(PLAN, noisy, act("search_files", pattern="^4999$"), FINISH, settings=SECRET)
    bot.go().answer("yes")
    [kept] = (bot.folder / "_overflow").iterdir()
    assert bot.told(2).startswith(f"[Whole output in _overflow/{kept.name}; characters 0-6000 of")
    assert bot.told(3).endswith(": 4999") and len(bot.told(2)) < 6200
    seen = "".join([*bot.prompts, kept.read_text(), repr(bot.last._history.entries)])
    assert "s3cr3t" not in seen and "not-for-the-agent" not in seen
    assert bot.sent() == {"copy": b"[secret deploy]"}


def test_an_allowed_command_runs_unasked_and_a_time_out_is_its_result(scripted):
    commands = ["sleep 60", "wc -c 'a b'", "wc -c 'a b'; touch b"]
    bot = scripted(PLAN, bash(commands[0]), FINISH, allow="sleep 60", timeout=0.01)
    assert bot.go().status == "done" and "It was stopped after" in bot.told(2)
    bot = scripted(PLAN, write("a b"), *map(bash, commands[1:]), allow=["wc -c *"])
    assert commands[2] in bot.go().question.details
    assert bot.told(3).split() == ["Exit", "status", "0", "1", "a", "b"]


# Pages


def test_each_site_is_asked_about_once_and_a_redirect_before_it_is_followed(scripted):
    with FakeSite() as listed, FakeSite({"/b": html("Bee")}) as other, FakeSite() as third:
        listed.pages = {
            "/a": redirect(f"{other.url}/b?from=a", **{"Set-Cookie": "id=1"}),
            "/c": redirect(third.url),
            "/loop": redirect("loop"),
            "/file": redirect("file:///nowhere"),
        }
        urls = [f"{listed.url}/a", f"{other.url}/b", f"{listed.url}/c", third.url]
        urls += [f"{listed.url}/loop", f"{listed.url}/file"]
        bot = scripted(PLAN, *map(fetch, urls), FINISH, hosts=listed.host)
        run = bot.go()
        assert (run.question.text, other.paths) == (f"Let it fetch from {other.host}?", [])
        assert [s.code for s in run.question.card.sections] == [f"{other.url}/b?from=a", urls[0]]
        run.answer("yes")
        run.answer("no")
        assert (run.status, other.paths, third.paths) == ("done", ["/b", "/b"], [])
    assert bot.told(2).endswith("Bee") and "declined" in bot.told(4) and "declined" in bot.told(5)
    assert "More than 5 redirects" in bot.told(6) and bot.told(7).startswith("Failed")
    assert not any("Cookie" in request.headers for request in listed.requests + other.requests)


def test_a_wildcard_does_not_cover_this_machine(scripted, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real("127.0.0.1", *a, **k))
    with FakeSite({"/": html("Inside")}) as site:
        bot = scripted(
            PLAN, fetch(f"http://a.wiki.test:{site.port}"), FINISH, hosts=f"*.wiki.test:{site.port}"
        )
        run = bot.go()
        assert "private network" in run.question.details and not site.requests
        run.answer("yes")
    assert bot.told(2).endswith("Inside")


def test_pages_come_through_the_proxy_and_are_still_asked_about(scripted, monkeypatch):
    real = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: real("127.0.0.1", *a, **k))
    with FakeProxy() as proxy, FakeSite({"/b": html("Bee"), "/bad": redirect("http://[")}) as site:
        a, b = f"a.test:{site.port}", f"b.wiki.test:{site.port}"
        site.pages["/a"] = redirect(f"http://{b}/b")
        bot = scripted(
            PLAN, fetch(f"http://{a}/bad"), fetch(f"http://{a}/a"), FINISH,
            hosts=[a, f"*.wiki.test:{site.port}"], settings={"network": {"proxy": proxy.url}},
        )  # fmt: skip
        run = bot.go()
        assert proxy.seen == [("GET", a)] * 2
        run.answer("yes")
    assert proxy.seen[2:] == [("GET", b)] and bot.told(3).endswith("Bee")
    assert "not a usable address" in bot.told(2)


# Users' tools and workflows


@repeatable
def stock(ctx: Context, item: str, region: Literal["east", "west"] = "east") -> dict[str, int]:
    """How many are in stock."""
    return {f"{item} {region} {ctx.run.workflow}": 7}


async def order(count: int) -> None:
    if count > 9:
        raise NotDone("Too many.")


@workflow
def restock(ctx: Context):
    try:
        result = yield from agent(ctx, "Restock", tools=[stock, order])
    except StepFailed as stopped:
        return stopped.type
    return [result.answer, result.rounds, result.plan[0].status, result.files[0].name]


def test_a_workflow_gives_the_agent_its_own_tools_and_restarts_change_nothing():
    replies = [PLAN, act("stock", item="tea"), act("order", count="some"), act("order", count=10)]
    replies += [act("order", count=2), write("a", append=True), bash("true"), FINISH]
    policy = {"approvals": {"agent": {"approvers": ["ann"]}}}
    run = rehearse(restock, replies=replies, answers=[By("ann", "yes")], settings=TEAM | policy)
    assert (run.result, run.effects) == (
        ["All done.", 7, "done", "a"],
        ["order", "order", "bash: true"],
    )
    prompts = run._harness.prompts
    assert '{"tea east restock":7}' in prompts[2] and "valid integer" in prompts[3]
    assert "Failed: Too many." in prompts[4]


def test_a_caller_can_catch_a_stop_or_start_the_agent_as_a_run(scripted):
    @workflow
    def starter():
        return (yield from Start(agent, "Look into it"))

    assert scripted(PLAN, rounds=1).start(restock).result == "Stopped"
    bot = scripted(PLAN, FINISH)
    assert bot.run(bot.start(starter).result).result["answer"] == "All done."


def test_a_second_call_sends_only_its_own_files(scripted):
    @workflow
    def twice(ctx: Context):
        for task in "One", "Two":
            result = yield from agent(ctx, task)
        return [file.name for file in result.files]

    bot = scripted(PLAN, write("a"), FINISH, PLAN, write("b"), FINISH)
    assert bot.start(twice).result == ["b"] and "Files: a" in bot.prompts[3]


def test_doctor_finds_a_missing_tool_and_a_searxng_without_json(site, monkeypatch, capsys):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    with FakeSearxng(formats=["html"]) as searxng:
        site.settings(f'[agent]\ntools = "shop:half"\nsearxng = "{searxng.url}"')
        assert doctor.run(Options(config=site.config)) == 1
    said = " ".join(capsys.readouterr().out.split())
    assert "✗ agent.tools: The function shop:half" in said and "✗ agent.searxng: SearXNG" in said


def test_a_tool_is_named_in_the_settings(scripted, tmp_path):
    (tmp_path / "shop.py").write_text("def double(n: int) -> int:\n    return 2 * n\n")
    folders = {"workflows": [str(tmp_path)]}
    bot = scripted(PLAN, act("double", n=21), FINISH, tools="shop:double", settings=folders)
    assert (bot.go().effects, bot.told(2)) == (["double"], "42")
    assert "shop:half was not found" in scripted(tools="shop:half", settings=folders).go().error


def untyped(n): ...
def anywhere(files: list[File]): ...
def finish(): ...


@pytest.mark.parametrize(
    ("tool", "said"),
    [
        (untyped, "n needs a type"),
        (anywhere, "any path"),
        (finish, "Rename"),
        (restock, "function"),
    ],
)
def test_a_function_that_cannot_be_a_tool_says_why(scripted, tool, said):
    @workflow
    def caller(ctx: Context):
        yield from agent(ctx, "Go", tools=[tool])

    assert said in scripted().start(caller).error


def test_labels_that_no_font_has_are_spelt_out(scripted):
    chart = act(
        "chart", path="a", title="T", labels=["华东"], series=[{"name": "a", "values": [1]}]
    )
    bot = scripted(PLAN, chart, FINISH, replace={"chart": lambda *_: {"[1]": "华东"}})
    assert "a.png, so they are numbered: [1] 华东." in bot.go().said[-1] and "华东" in bot.told(2)


def test_a_chart_that_cannot_be_drawn_is_refused(scripted):
    chart = {"title": "T", "labels": [2030, 2031], "path": "../a"}
    series = [[], [{"name": "a", "values": [1]}], [{"name": "a", "values": [1, 2]}]]
    bot = scripted(PLAN, *(act("chart", **chart, series=one) for one in series), FINISH)
    bot.go()
    assert (
        "1 to 7 series" in bot.told(2) and "each label" in bot.told(3) and "outside" in bot.told(4)
    )
