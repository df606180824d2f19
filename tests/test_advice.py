"""What an error offers must work, and work where it is shown."""

import re

import pytest

from nodbot.bundled import DATA
from nodbot.i18n import LANGUAGES, catalogue, speaking, t
from nodbot_handlers.spelling import FOR_API, FOR_MCP, spelt
from tests.mcp.conftest import server  # noqa: F401
from tests.review_support import TAX, bot, forge, model, mr, no_pauses  # noqa: F401
from tests.web.hosting import MEI, Web

FLOWS = """
    @workflow(open=True)
    def flaky(refund: bool = False):
        try:
            yield Call(int, "x")
        finally:
            if refund:
                yield Effect(int).named("refund")

    @workflow
    def cat(mark: str, file: File):
        return mark + (yield Call(file.read_text))

    @workflow
    def count():
        yield AskUser("How many?", int)
"""


def test_the_terminal_offers_a_retry_only_where_it_can_help(site):
    site.workflow(FLOWS)
    assert "Retry: nodbot retry" in site("flaky").text
    refunded = site("flaky", "--refund").text
    assert "Retry" not in refunded
    assert "refund has run since. Start a new run instead: `nodbot run flaky --refund`" in refunded
    (site.root / "notes").write_text("No crash")
    assert "Retry" in site("dump", "notes").text  # the file may yet be mended
    piped = site("dump", "-").text  # an upload cannot
    assert "not a crash dump" in piped and "Retry" not in piped
    backwards = site("logs", "notes", "--since", "1h", "--until", "2h").text
    assert "logs failed" in backwards and "Retry" not in backwards


def test_a_merge_of_a_head_that_has_moved_offers_no_retry(bot, mr):  # noqa: F811
    old = mr.head
    asked = bot.start("merge", "123", old)
    mr.push({"tax.py": TAX})
    asked.answer("yes")
    for run in (asked, bot.start("merge", "123", old)):
        assert run.status == "failed" and not bot._engine.store.open(run.id).history.worth_retrying


def test_the_terminal_names_commands_as_they_are_typed_there(site):
    site.workflow(FLOWS)
    assert "`nodbot help` lists them" in site("nothing").err
    question = site("count", "--json").json["question"]["id"]
    for command in ("show", "approve"):
        assert f"To answer: nodbot answer {question} NUMBER" in site(command, question).text


def test_a_dash_is_standard_input_only_where_a_file_is_taken(site):
    site.workflow(FLOWS)
    assert site("cat", "-", "-", "--json", input="piped").json["result"] == "-piped"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("merge", "TARGET is missing. Usage: merge TARGET COMMIT"),
        ("approve-mr main..next 0123456789ab", "only on a merge request"),
        ("agent ' '", "There is no task"),
        ("dump flows nodbot.toml", "folders or files, not both"),
    ],
)
def test_wrong_arguments_make_no_run(site, line, said):
    done = site(*(word.strip("'") or " " for word in line.split()))
    assert (done.code, said in done.text) == (2, True)
    assert not list(site.state.glob("archive/**/*.json"))


def test_the_api_names_its_routes(site, monkeypatch):
    with Web(site, monkeypatch) as web:
        mei = web(FLOWS) and web.client(MEI)
        error = mei.post("/api/runs", json={"workflow": "flakey"}).json()["error"]
        assert "Did you mean flaky? You may start: digest," in error and "cat" not in error
        assert "`GET /api/runs` lists them" in mei.get("/api/runs/k7m2xq").json()["error"]


def test_mcp_names_its_tools(server):  # noqa: F811
    host = server(FLOWS)
    assert "`tools/list` lists them" in host("nothing").error
    assert host("run_status", run_id="k7m2xq").error == "There is no run k7m2xq."
    assert host("logs", file="nodbot.toml", labels="labels.txt").run_id is None
    assert "nodbot retry" in host("flaky").text
    assert "retry" not in host("flaky", refund=True).text


@pytest.mark.parametrize(
    ("language", "kept"), [("en", "Run k7m2xq has not failed."), ("zh", "运行 k7m2xq 并没有失败。")]
)
def test_advice_that_a_surface_cannot_follow_is_left_out(language, kept):
    with speaking(language):
        assert spelt(t("run.not_ended", run="k7m2xq"), own=FOR_API) == kept
    foreign = "Column `login` is missing. Table `runs` is locked: try `help` or `run npm audit`."
    assert spelt(foreign) == spelt(foreign, own=FOR_MCP) == foreign


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_command_in_the_bots_own_texts_is_spelt(language):
    named = re.compile(r"`(?:help`|runs`|schedules|(?:run|show|resume|retry|cancel|revert) )")
    with speaking(language):
        areas = [catalogue(path.stem) for path in (DATA / "text" / "en").iterdir()]
    for text in filter(named.search, (text for area in areas for text in area.values())):
        filled = re.sub(r"\{\w+\}", "go a.txt. Now", text)
        assert not named.search(found := spelt(filled)), text
        assert found.replace("`nodbot ", "`") == filled.replace("`nodbot ", "`")
