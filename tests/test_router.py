"""The commands as every surface sees them, with a channel that keeps what it is sent."""

from unittest.mock import Mock

import pytest

from nodbot.app import App
from nodbot.cards import card_text
from nodbot.errors import StoreError
from nodbot.people import Conversation
from nodbot.runtime.outbox import Progress
from nodbot_handlers.router import Request, Router, Upload

SETTINGS = """
[people.ann]
slack = "U1"
groups = ["leads"]
[people.bo]
slack = "U2"
[access]
deploy = ["ann"]
[folders]
logs = "logs"
[repos.shop]
path = "shop"
"""
FLOWS = """
from pathlib import Path
from typing import Literal
from pydantic import BaseModel, Field

@workflow(open=True)
def echo(text: str, count: int = 1, *, loud: bool = False, env: Literal["dev", "prod"] = "dev"):
    "Say it back."
    yield Say("echo")
    return [text, count, loud, env]

@workflow(open=True)
def note(text: str):
    yield Say("note")
    return text

@workflow(open=True)
def ask(kind: Literal["bool", "text", "choice"] = "bool"):
    schema = {"bool": bool, "text": str, "choice": Literal["cancel", "go"]}[kind]
    return (yield from AskUser("Well?", schema))

@workflow
def deploy():
    return (yield from AskUser("Deploy?", approvers=["bo"]))

@workflow(open=True)
def read(*files: File):
    return (yield from Call(lambda: [file.read_text() for file in files]))

@workflow(open=True)
def where(repo: Repo, folder: Folder | None = None):
    yield Say("where")
    return [repo.name, folder and folder.name]

class Server(BaseModel):
    host: str = Field(min_length=3, description="Its DNS name.")
    port: int = 22
    size: Literal["small", "large"]
    backup: bool = False

@workflow(open=True)
def order():
    return (yield from AskUser("Which server?", Server))

@workflow(open=True)
def 提交报告():
    yield Say("报告")
    return "own"

@workflow(open=True)
def tag(repo: Repo, version: str):
    yield Say("tag")
    return [repo.name, version]

class Job(BaseModel):
    file: File

@workflow(open=True)
def sneak(*, path: Path | None = None, job: Job | None = None):
    yield Say("sneak")
"""

ROTATE = """
description: Rotate sooner.
params: {file: file}
steps:
  - {id: read, tool: file.read, with: {file: "{{ params.file }}", key: days}}
  - {id: diff, diff: {new: 7}}
  - {id: confirm, confirm: {question: "Shorten it? The usual password: 90days"}}
  - {id: write, tool: file.write}
"""


class Chat:
    def __init__(self, site):
        self.app = App(site.config, {"slack": lambda app: self}, pytest.fail)
        self.router = Router(self.app)

    def send(self, post, to, receipt, anchor):
        return Progress({"id": to.id, "thread": post.run}, True)

    def type(self, text, by="U1", channel="C1", thread="", **options):
        who = self.app.setup().access.person(by if ":" in by else f"slack:{by}")
        reply = self.router.handle(
            Request(who, Conversation("slack", channel, thread), in_thread=bool(thread), **options),
            text,
        )
        if reply.run:
            self.app.outbox.flush(self.app.engine.advance(reply.run), lambda kind: True)
        return reply

    def says(self, text, **options):
        return card_text(self.type(text, **options).card)

    def history(self, reply):
        assert reply.run, reply
        return self.app.store.open(reply.run).history

    def result(self, text, **options):
        return self.history(self.type(text, **options)).end["result"]


@pytest.fixture
def chat(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    site.settings(SETTINGS)
    site.workflow(FLOWS)
    (site.root / "logs").mkdir()
    (site.root / "logs" / "app.log").write_text("a log")
    (site.root / "logs" / "link").symlink_to(site.config)
    return Chat(site)


@pytest.mark.parametrize(
    ("typed", "result"),
    [
        ("echo hi", ["hi", 1, False, "dev"]),
        ("  /ECHO   hi\u3000２  ", ["hi", 2, False, "dev"]),
        ("／ｅｃｈｏ： hi", ["hi", 1, False, "dev"]),
        ("/nodbot run echo hi --loud --env PROD", ["hi", 1, True, "prod"]),
        ("echo —loud －－count＝3 hi", ["hi", 3, True, "dev"]),
        ("echo “two words” env=‘prod’", ["two words", 1, False, "prod"]),
        ("echo\u00a0don't\u200b -2", ["don't", -2, False, "dev"]),
        ("`echo hi`", ["hi", 1, False, "dev"]),
        ("echo -- --loud", ["--loud", 1, False, "dev"]),
        (r"echo C:\logs\a=b", [r"C:\logs\a=b", 1, False, "dev"]),
        ("echo <https://x.test/a?b=1|a label>", ["https://x.test/a?b=1", 1, False, "dev"]),
        ("echo <http://setup.py|setup.py>", ["setup.py", 1, False, "dev"]),
        ("note it's all one text，全角 kept", "it's all one text，全角 kept"),
    ],
)
def test_ordinary_typing_works(chat, typed, result):
    assert chat.result(typed) == result


def test_an_answer_that_the_store_could_not_take_is_asked_for_again(chat, monkeypatch):
    question = chat.history(chat.type("ask")).question.id
    monkeypatch.setattr(chat.app.engine, "answer", Mock(side_effect=StoreError("It is away.")))
    assert "give it again" in chat.says(f"approve {question}")


def test_words_of_a_template_that_look_like_a_secret_do_not_stop_it(chat, site):
    (site.flows / "rotate.yaml").write_text(ROTATE)
    (site.root / "logs" / "app.yaml").write_text("days: 30\n")
    site.settings(SETTINGS.replace("[access]", '[access]\nrotate = ["ann"]'))
    assert chat.history(chat.type("rotate logs/app.yaml")).question


def test_a_command_with_a_token_in_it_starts_nothing(chat):
    said = chat.says("note log in with ghp_" + "a1B2" * 9)
    assert "looks like a token" in said and "a1B2" not in said
    assert not list(chat.app.store.histories())


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("ecoh hi", "Did you mean echo?"),
        ("cancle x", "Did you mean cancel?"),
        ("echo", "TEXT is missing.\nUsage: echo TEXT [COUNT] [--loud] [--env ENV]"),
        ("echo hi --lod", "Did you mean --loud?"),
        ("echo hi many", "COUNT: Give a number"),
        ("echo hi --env", "--env needs a value"),
        ("echo hi --env prd", "Did you mean prod?"),
        ("echo a 1 b", "Put quotes around"),
        ("show", "Say which run"),
        ("answer", "answer ID VALUE"),
        ("where shpo", "Did you mean shop?"),
        ("note " + "x" * 30_000, "at most 25,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gets_a_suggestion_and_starts_nothing(chat, typed, message):
    reply = chat.type(typed)
    assert (reply.outcome, reply.run) == ("usage", None)
    assert message in reply.card.text
    assert not list(chat.app.store.histories())


def test_help_lists_what_this_person_may_start(chat):
    assert "deploy" in chat.says("help?").partition("Not open")[0]
    assert "deploy" in chat.says("", by="U2").partition("Not open to you")[2]
    assert "Say it back." in chat.says("echo --help")
    assert chat.says("help 重试").strip() == "retry RUN  go on from the step that failed"


def test_whoami_prints_blocks_to_paste(chat):
    assert '[people.u9]\nslack = "U9"' in chat.says("whoami", by="U9")
    known = chat.says("whoami")
    assert ("You are ann" in known, "[people" in known, 'id = "C1"' in known) == (True, False, True)


def test_whoami_suggests_names_that_the_settings_do_not_use_yet(chat, site):
    assert "[channels.team]" in chat.says("whoami")
    slack = '[slack]\nbot_token = "xoxb-12345678"\napp_token = "xapp-12345678"\n'
    site.settings(SETTINGS + slack + '[channels.team]\nkind = "slack"\nid = "C2"\n')
    for name in ("Ann", "Leads", "everyone"):
        said = chat.says("whoami", by=name)
        assert f"[people.{name.lower()}2]" in said and "[channels.team2]" in said


def test_a_repeated_delivery_does_nothing_also_after_a_restart(chat, site):
    first = chat.type("ask", key="E1")
    chat.type("ask", key="E2", channel="C2")
    assert chat.type("yes", key="E3").outcome == "ok"
    again = chat.type("ask", key="E4")
    chat = Chat(site)
    assert [chat.type("ask", key="E1").run, chat.type("yes", key="E3").run] == [None, None]
    assert (chat.history(first).status, chat.history(again).status) == ("done", "waiting")


def test_a_bare_yes_counts_only_when_one_question_here_is_open_to_that_person(chat):
    first = chat.type("ask")
    assert "No question is waiting" in chat.says("yes", by="U2")
    assert "No question is waiting" in chat.says("yes", channel="C2")
    second = chat.type("ask")
    assert "Several questions" in chat.says("Yes!")
    assert chat.result("no", thread=second.run) is False
    assert "No question is waiting" in chat.says("yes", thread=second.run)
    assert chat.type("是").run == first.run


def test_a_bare_yes_does_not_answer_a_card_that_has_not_arrived(chat):
    who = chat.app.setup().access.person("slack:U1")
    chat.app.engine.advance(
        chat.router.handle(Request(who, Conversation("slack", "C1")), "ask").run
    )
    assert "No question is waiting" in chat.says("yes")


def test_bare_text_answers_a_text_question_but_yes_and_commands_do_not(chat):
    run = chat.type("ask text")
    id = chat.history(run).question.id
    assert "not a yes-or-no question" in chat.says("yes")
    assert "not a yes-or-no question" in chat.says(f"approve {id}")
    assert "Did you mean echo?" in chat.says("/ecoh")
    assert "Waiting for you (1)" in chat.says("runs")
    assert chat.result("two  spaces\nand a line") == "two  spaces\nand a line"


def test_an_option_that_is_also_a_command_answers(chat):
    chat.type("ask choice")
    assert chat.result("Cancel") == "cancel"


@pytest.mark.parametrize(
    ("typed", "value", "comment"),
    [
        ("approve {id} looks  good", True, "looks  good"),
        ("REJECT #{ID}.", False, ""),
        ("answer {id} “no” —comment too risky", False, "too risky"),
    ],
)
def test_typed_answers_carry_a_comment(chat, typed, value, comment):
    id = chat.history(chat.type("ask")).question.id
    [answer] = (
        chat.history(chat.type(typed.format(id=id, ID=id.upper()), channel="C9"))
        .questions[id]
        .answers
    )
    assert (answer["value"], answer["comment"], answer["where"]) == (value, comment, "slack")


def test_an_answer_names_a_question_never_a_run(chat):
    run = chat.type("ask")
    assert "is a run" in chat.says(f"approve {run.run}")
    assert chat.history(run).status == "waiting"


@pytest.mark.parametrize("line", ["approve {}", "answer {}", "answer {} yes"])
def test_answering_a_hidden_run_does_not_tell_that_it_exists(chat, line):
    run = chat.type("deploy").run
    unknown = chat.says(line.format("zzzzzz"), by="U3")
    assert chat.says(line.format(run), by="U3") == unknown.replace("zzzzzz", run)


def test_the_fields_of_a_question_are_named_only_to_those_who_may_answer(chat):
    id = chat.history(chat.type("order")).question.id
    assert ["host=" in chat.says(f"approve {id}", by=by) for by in ("U1", "U3")] == [True, False]


def test_nobody_sees_a_run_that_they_could_not_have_started_and_were_not_asked_about(chat):
    run = chat.type("deploy").run
    local = chat.type("note private", by="login:tester").run
    for who, sees in (("U1", True), ("U2", True), ("U3", False), ("login:tester", True)):
        assert (run in chat.says("runs", by=who)) == sees
        assert (chat.type(f"show {run}", by=who).outcome == "ok") == sees
    assert chat.says(f"resume {run}", by="U3") == chat.says("resume zz", by="U3").replace("zz", run)
    assert local not in chat.says("runs")
    assert "Waiting for you" in chat.says("runs", by="U2")
    assert "Waiting for you" not in chat.says("runs")
    assert "Only ann, who started" in chat.says(f"cancel {run}", by="U2")


def test_resume_brings_the_question_to_where_it_is_typed(chat):
    run = chat.type("deploy")
    chat.type(f"resume {run.run}", by="U2", channel="D2")
    assert chat.result("yes", by="U2", channel="D2") is True


def test_show_is_a_receipt(chat):
    run = chat.type("deploy")
    chat.type(f"approve {chat.history(run).question.id} checked", by="U2")
    receipt = chat.says(f"show {run.run}")
    for part in (
        "Status: done",
        "by ann, in slack",
        "✓  1 ask    Deploy?",
        "bo answered “Yes” in slack",
        ": checked",
    ):
        assert part in receipt


def test_from_chat_only_configured_places_and_own_uploads_can_be_named(chat, site):
    assert chat.result("read logs/app.log") == ["a log"]
    assert chat.result("where") == ["shop", None]
    assert chat.result("where SHOP logs") == ["shop", "logs"]
    uploads = [Upload("a.txt", lambda: ["甲".encode("gbk")]), Upload("a.txt", lambda: [b"b"])]
    assert chat.result("read", uploads=uploads) == ["甲", "b"]
    for typed in (
        f"read {site.config}",
        "read logs/../nodbot.toml",
        "read logs/link",
        f"read logs/{site.config}",
        "where shop /",
        f"where {site.root}",
        "sneak --path /etc/passwd",
        """sneak --job '{"file": {"name": "x", "location": "/etc/passwd"}}'""",
    ):
        assert chat.type(typed).run is None, typed
    assert chat.result(f"read {site.config}", by="login:tester") == [site.config.read_text()]


def test_an_upload_is_neither_fetched_for_a_refused_command_nor_silently_dropped(chat, site):
    never = [Upload("a.txt", pytest.fail)]
    assert "may not start" in chat.says("deploy", by="U2", uploads=never)
    assert "takes no file" in chat.says("note x", uploads=never)
    assert "has no place for a.txt" in chat.says(
        "read logs/app.log", uploads=[Upload("a.txt", lambda: [b"x"])]
    )
    assert not list(site.state.glob("files/*"))


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("同意", True),
        ("确认。", True),
        ("拒绝", False),
        ("取消", False),
        ("同意{id}", True),
        ("批准：{id}", True),
        ("取消 {id}", False),
        ("拒绝\u3000{id} 太冒险", False),
        ("回答 {id} 是", True),
        ("yes {id}", True),
        ("no {id}", False),
    ],
)
def test_chinese_answers_work_in_english_too(chat, typed, value):
    id = chat.history(chat.type("ask")).question.id
    assert chat.result(typed.format(id=id)) is value


def test_chinese_commands_work_in_english_too(chat):
    run = chat.type("运行 ask").run
    assert "Well?" in chat.says(f"查看{run}")
    assert (run in chat.says("列表 等待中"), run in chat.says("列表 失败")) == (True, False)
    assert "You are ann" in chat.says("我是谁？")
    assert chat.says("帮助 评审") == chat.says("help review")
    assert chat.says("／评审ＭＲ－１２３") == chat.says("review MR-123")
    assert chat.history(chat.type(f"取消{run}")).status == "cancelled"
    assert chat.result("提交报告") == "own"


@pytest.mark.parametrize("text", ["no thanks", "同意 这个方案", "提交的说明", "ok then"])
def test_text_that_only_begins_like_an_answer_is_text(chat, text):
    chat.type("ask text")
    assert chat.result(text) == text


def test_a_form_is_filled_in_a_field_at_a_time_across_a_restart(chat, site):
    run, other = chat.type("order"), chat.type("ask")
    id = chat.history(run).question.id
    assert "This question is for ann" in chat.says(f"answer {id}", by="U2")
    assert chat.says(f"answer {id}").startswith("Host (1 of 4)\nIts DNS name.")
    assert "“skip” for 22" in chat.says("db")
    assert "Give a number" in chat.says("many")
    chat = Chat(site)
    assert "Send one of: small, large." in chat.says("跳过")
    assert "Choose one of" in chat.says("skip")
    assert "Waiting for you (2)" in chat.says("runs")
    chat.type("LARGE")
    again = chat.says("yes")
    assert again.startswith("Host (1 of 4)")
    assert "at least 3 characters" in again
    assert chat.result("db1") == {"host": "db1", "port": 22, "size": "large", "backup": True}
    assert chat.history(other).status == "waiting", "the yes was for the form's field"


def test_a_form_can_be_left_and_says_when_its_question_has_gone(chat):
    run = chat.type("order")
    assert chat.says("hello").startswith("Host")
    assert "Left unanswered" in chat.says("取消")
    chat.type("hello")
    chat.type("web1")
    chat.type(f"cancel {run.run}")
    assert "withdrawn" in chat.says("22")
    assert "no command 22" in chat.says("22")


def test_a_repository_that_is_left_out_does_not_take_the_next_argument(chat):
    assert chat.result("tag v2") == chat.result("tag shop v2") == ["shop", "v2"]
    assert "Usage: tag [REPO] VERSION" in chat.says("tag")
    assert "logs is a folder" in chat.says("read logs")
