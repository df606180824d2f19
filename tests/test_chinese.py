"""The Chinese texts are complete, and no English gets past them."""

import json
import re
import string
import threading
import tomllib
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import pytest
import typer
from pydantic import AfterValidator, BaseModel, Field, HttpUrl, TypeAdapter, ValidationError
from pydantic_core import PydanticCustomError
from pydantic_core._pydantic_core import list_all_errors
from ruamel.yaml import YAML

from nodbot import masking, settings, steps
from nodbot.app import built_in_workflows
from nodbot.bundled import DATA
from nodbot.cards import card_text
from nodbot.durations import seconds, spell
from nodbot.errors import SettingsError
from nodbot.i18n import phrase, speaking, t
from nodbot.people import TERMINAL, Conversation
from nodbot.replay import values
from nodbot.settingsfile import peek_language
from nodbot_handlers import platforms, replies, words
from nodbot_handlers.cli import commands
from nodbot_handlers.cli.output import Options
from nodbot_handlers.router import Request, Router
from tests.fakes.gitlab import FakeGitLab
from tests.fakes.model import FakeModel
from tests.fakes.slack import KAI, FakeSlack
from tests.slack.hosting import PEOPLE, Bot

WEB_KEYS = ("host", "port", "url", "token")
ZH = 'language = "zh"\n'
HAN = re.compile("[\u4e00-\u9fff]")
# What a Chinese engineer writes in English too, and what has to be typed as it is.
NAMES = {
    *("nodbot", "git", "slack", "gitlab", "json", "toml", "id", "mb", "utc", "cst", "ca"),
    *("approve-mr", "merge", "agent", "task", "logs", "dump", "file", "migrate", "worker"),
    *("contract", "revert", "change-setting", "change-api", "grant-permission", "yaml"),
    *("service", "path", "key", "value", "user", "permission"),
    *("review", "commit", "watch", "digit-sum", "shop", "main", "tester", *words.ALIASES.values()),
}
NOT_PROSE = re.compile(
    r"MR-\d+|`[^`]*`|\[[^]\n]*\]|(?<!\w)--?[a-z-]+|[\w!=-]*[/_.!=][\w/.=-]+|\b(?=[a-z]*\d)[a-z\d]+\b",
    re.A,
)
TEXTS = {
    language: {
        f"{path.stem}.{name}": text
        for path in (DATA / "text" / language).glob("*.toml")
        for name, text in tomllib.loads(path.read_text("utf-8")).items()
    }
    for language in ("en", "zh")
}
ENGLISH = {
    key: text
    for key, text in TEXTS["en"].items()
    if not (key.endswith("_one") and key.removesuffix("_one") in TEXTS["en"])
}
CHINESE = {k: v for k, v in TEXTS["zh"].items() if not k.startswith(("phrases.", "validation."))}


def placeholders(text):
    return {name for _, name, _, _ in string.Formatter().parse(text) if name}


def english(text, *also):
    """The English words in it, but for names, paths, ids and what stands in code marks."""
    found = re.findall(r"[a-z][a-z-]+", NOT_PROSE.sub(" ", text).lower())
    return set(found) - NAMES - set(also)


def area(name):
    return {k.partition(".")[2]: v for k, v in TEXTS["zh"].items() if k.startswith(f"{name}.")}


# The catalogue


def test_every_text_is_translated_and_none_is_left_over():
    assert sorted(set(ENGLISH) ^ set(CHINESE)) == []


def test_a_translation_has_the_same_placeholders():
    assert [
        key
        for key, text in CHINESE.items()
        if key in ENGLISH and placeholders(text) != placeholders(ENGLISH[key])
    ] == []
    assert [k for k, v in area("phrases").items() if not placeholders(v) <= placeholders(k)] == []


def test_no_translation_is_english():
    def prose(text):
        return re.sub(r"`[^`]*`|\{\w+\}", "", text)

    sentence = re.compile(r"\b(?:the|is|was|are|of|not|and|it|you)\b(?![-_=])")
    assert [
        key
        for key, text in TEXTS["zh"].items()
        if sentence.search(prose(text)) or (english(prose(text)) and not HAN.search(text))
    ] == []


def test_chinese_sentences_have_chinese_punctuation():
    narrow = re.compile(rf"{HAN.pattern}[,;:?!.](?: |$)", re.M)
    assert [key for key, text in TEXTS["zh"].items() if narrow.search(text)] == []


def test_a_path_or_an_address_can_be_selected_without_the_text_after_it():
    glued = re.compile(r"\{(?:url|path|env|top|lock|proxy|host|command)\}[^\x00-\x7f]")
    assert [key for key, text in CHINESE.items() if glued.search(text)] == []


def test_built_in_docstrings_rules_secrets_and_kinds_of_step_are_in_the_phrasebook():
    rules = YAML(typ="safe").load(DATA / "rules" / "checks.yaml")["rules"]
    assigned = masking.find_secrets('password = "hunter2!x"\napi_key = "k3Jd9k3Jd9k3Jd9k3Jd9"')
    own = masking.Masker({"deploy": "known-value"}).find("known-value")
    needed = {
        *(workflow.help for workflow in built_in_workflows().commands()),
        *(rule[part] for rule in rules for part in ("title", "advice")),
        *masking._SHAPES,
        *(found.kind for found in [*assigned, *own]),
        "private key",
        *(c.kind for c in vars(steps).values() if isinstance(c, type) and getattr(c, "kind", "")),
    }
    assert {"password", "key or token", "parallel"} < needed
    with speaking("zh"):
        assert [text for text in needed if not HAN.search(phrase(text))] == []


def test_the_help_shows_every_chinese_command_and_a_status_can_be_typed_as_it_is_shown():
    statuses = {CHINESE[f"status.{status}"]: status for status in replies.STATUSES}
    assert statuses.items() <= words.ALIASES.items()
    for word, name in words.ALIASES.items():
        assert name in replies.STATUSES or word in CHINESE["help.commands"]


def test_other_text_passes_through_the_phrasebook_untouched():
    with speaking("zh"):
        assert phrase("Deploy  {it}\n\nnow") == "Deploy  {it}\n\nnow"
        assert phrase("No such option: {x}") == "没有 {x} 这个选项。"


# Pydantic


def test_the_texts_for_pydantic_fit_its_errors():
    texts, used = area("validation"), set()
    for error in list_all_errors():
        key = error["type"] if error["type"] in texts else error["type"].partition("_")[0]
        used.add(key)
        assert placeholders(texts.get(key, "")) <= set(error["example_context"] or ()), key
    assert set(texts) - used <= {"fraction", "string_not_ascii"}  # in newer releases


def refuse(error):
    def validator(value):
        raise error

    return Annotated[str, AfterValidator(validator)]


class Form(BaseModel):
    region: Literal["east", "west", "north"]
    minutes: int


@pytest.mark.parametrize(
    ("kind", "value", "said"),
    [
        (int, "s3cret", "必须是整数"),
        (Annotated[float, Field(gt=0)], 0, "必须大于 0"),
        (Annotated[Decimal, Field(decimal_places=2)], "1.234", "最多 2 位小数"),
        (Annotated[list[int], Field(min_length=1)], [], "至少需要 1 项"),
        (date, "soon", "必须是日期，例如 2025-01-31"),
        (HttpUrl, "here", "必须是完整的网址"),
        (Path, 1, "必须是路径"),
        (Form, {"region": ""}, "region：只能是 'east'、'west' 或 'north'；minutes：此项必填"),
        (refuse(ValueError("不能在周五")), "", "不能在周五"),
        (refuse(PydanticCustomError("date_taken", "那天已排满")), "", "那天已排满"),
    ],
)
def test_what_is_wrong_with_a_value(kind, value, said):
    with pytest.raises(ValidationError) as error, speaking("zh"):
        TypeAdapter(kind).validate_python(value)
    with speaking("zh"):
        assert values.explain(error.value) == said


def test_lengths_of_time():
    lengths = [0.04, 12, 90, 3 * 3600, 7 * 86400]
    with speaking("zh"):
        spelled = [spell(length) for length in lengths]
    assert spelled == ["40 毫秒", "12 秒", "1.5 分钟", "3 小时", "7 天"]
    assert [seconds(text) for text in spelled] == lengths


# Settings


@pytest.mark.parametrize(
    ("content", "language"),
    [
        (b'language = "zh"\n[broken', "zh"),
        ("# 注释\r\nLanguage = ' ZH '".encode("gbk"), "zh"),
        ("language = “zh”".encode("utf-16"), "zh"),
        (b'language = "${BOT_LANGUAGE}"', "zh"),
        (b'# language = "zh"', "en"),
        (b'[vars]\nlanguage = "zh"', "en"),
        (b'language = "../zh"', "en"),
    ],
)
def test_the_language_is_found_before_the_settings_are_loaded(
    tmp_path, monkeypatch, content, language
):
    monkeypatch.setenv("BOT_LANGUAGE", "zh")
    (tmp_path / "nodbot.toml").write_bytes(content)
    assert peek_language(tmp_path / "nodbot.toml") == language
    assert peek_language(tmp_path) == peek_language(tmp_path / "missing") == "en"


@pytest.mark.parametrize(
    "toml",
    [
        "state = 某处",
        'state = "C:\\Users"',
        'state = "a',
        "[web",
        "[web]\n[web]",
        "state",
        "state = 1\nstate = 2",
        "state = 1",
        "web = 1",
        "[web]\nport = 70000\nhost = []",
        "[web]\nprot = 1",
        "[web]\n'某项' = 1",
        "[slack]",
    ],
)
def test_wrong_settings(site, toml):
    site.settings(ZH + toml)
    with speaking("zh"), pytest.raises(SettingsError) as error:
        settings.load(site.config)
    assert english(str(error.value), "windows", "repos", "state", "web", *WEB_KEYS) <= {"prot"}


# The command line


@pytest.mark.parametrize(
    "line",
    ["show", "show 1 2", "runs --limit x", "runs --limit", "runs --limt", "runs --zz", "-- 某某"],
)
def test_wrong_usage(line):
    with speaking("zh"), pytest.raises(commands.UsageError) as error:
        commands.dispatch(Options(), line.split())
    assert english(str(error.value)) == set()


def test_the_help_of_every_command_has_none_of_typers_words(capsys):
    """Our own words in it are made at import, so a process checks those, below."""
    ours = english(" ".join(v for k, v in ENGLISH.items() if k.startswith("cli.")))
    for name in typer.main.get_command(commands.cli).commands:
        with speaking("zh"), pytest.raises(SystemExit):
            commands.dispatch(Options(), [name, "--help"])
        out = capsys.readouterr().out
        assert (out[:3], "显示这段帮助" in out) == ("用法：", True)
        assert english(out, name, "text", *ours) == set()
        assert not re.search(r"\b(?!TEXT|JSON|MCP)[A-Z]{3,}\b|Options|Arguments|required", out)


def test_a_newcomer_goes_from_init_through_the_demo(site):
    site.config.unlink()
    assert english(site("init", "--language", "zh-CN").out, "hello", "doctor") == set()
    found = settings.load(site.config)
    assert (found.language, found.timezone) == ("zh", "Asia/Shanghai")
    own = ("demo", "init", "doctor", "check", "chat", "serve", "mcp", "prompts", "eval")
    assert english(site("--help").out, *own, "worker", "migrate") == set()

    shown = site("demo").out
    prose = re.sub(r"(?m)^(?:[-+@ ]|diff ).*", "", shown)
    assert english(prose, "secret", "debug-python", "tls-off", "useful", "wrong") == set()
    assert "高风险：代码中有密钥：GitLab 令牌" in shown
    assert "发现 3 处问题：高风险 1 处、中风险 2 处。未使用模型" in shown

    question = re.search(r"answer (\w+) 提交\|", shown)[1]
    run = site("回答", question, "提交", "--json").json
    assert (run["status"], run["steps"][0]["kind"]) == ("done", "call")


def test_settings_that_cannot_be_loaded_are_explained_in_their_language(site):
    (other := site.root / "other.toml").write_text(ZH + "state = \n")
    done = site("runs", "--config", other)
    assert (done.code, "第 2 行第 9 列，值的写法不对" in done.err) == (2, True)


# In conversation

FLOW = """
from pydantic import BaseModel, Field

class Plan(BaseModel):
    minutes: int = Field(title="分钟数", ge=1)

@workflow(open=True)
def ship(n: int = 1):
    plan = yield from AskUser("停机多久？", Plan)
    yield from AskUser("现在开始吗？")
"""


@pytest.fixture
def chat(site, monkeypatch):
    """Type a line to a Chinese bot, and read its reply."""
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    site.settings(ZH)
    site.workflow(FLOW)
    app = platforms.make_app(site.config, print)
    request = Request(app.setup().access.operator(), Conversation(TERMINAL), cwd=site.root)

    def chat(line):
        reply = Router(app).handle(request, line)
        if reply.run:
            chat.history = app.engine.advance(reply.run).history
        return card_text(reply.card) if reply.card else ""

    chat.app = app
    yield chat
    app.store.close()


def test_replies_and_errors(chat):
    chat("ship")
    run, question = chat.history.id, chat.history.question.id
    for line in [
        *("帮助", "help commit", "help digit-sum", "列表", "某某", "查看", "查看 a2aaaa", "同意"),
        *("ship 一", "ship 1 2", "ship --zz", "digit-sum 0", "review", "commit", f"重试 {run}"),
        *(f"回答 {question} {value}" for value in ("很久", "minutes=0", "{}", "minutes=5")),
        *(f"查看 {run}", f"取消 {run}", f"取消 {run}", f"回答 {question} minutes=1"),
    ]:
        assert english(reply := chat(line), "ship", "minutes", "target", "verdict") == set(), line
        assert HAN.search(reply), line


def test_columns_line_up_around_wide_characters():
    assert replies._columns([["失败", "a", "x"], ["已完成", "部署", "y"]]).splitlines() == [
        "失败    a     x",
        "已完成  部署  y",
    ]


def test_a_new_thread_speaks_the_language_that_the_settings_have_now(chat, site):
    def in_a_thread():
        said = []
        (thread := threading.Thread(target=lambda: said.append(t("card.retry")))).start()
        thread.join()
        return said

    assert in_a_thread() == ["重试"]
    site.settings("")
    chat.app.setup()
    assert in_a_thread() == ["Retry"]


def test_a_run_keeps_the_language_that_it_started_with(chat, site):
    chat("digit-sum")
    asked = chat.history.question
    site.settings("")
    assert chat(f"answer {asked.id} 5") == "已记录：5"
    assert (asked.shown["text"], chat.history.end["result"]) == ("要加到几？", 10)
    assert "未使用模型" in json.dumps(chat.history.entries, ensure_ascii=False)


def test_a_posted_review(chat, site, checkout):
    with FakeGitLab() as gitlab, FakeModel(lambda chat: '{"findings": []}') as model:
        checkout.commit("base", {"README.md": "Shop\n"})
        site.settings(ZH + gitlab.toml + model.toml())
        mr = gitlab.open_mr(checkout, {"pay.py": "breakpoint()\n", "uv.lock": "x\n"})
        chat("评审 MR-123")
        assert chat(f"回答 {chat.history.question.id} 发布") == "已记录：发布"
    [note] = mr.notes
    prose = re.sub(r"<!--.*|```[^`]*```|\(http\S*", "", note.body)
    assert english(prose, "debug-python", "test-model") == set()
    assert "中风险：残留的调试断点" in prose


def test_the_model_is_told_to_answer_in_chinese(chat, site):
    with FakeModel(lambda chat: "false") as model:
        site.settings(ZH + model.toml())
        chat("digit-sum 1")
        assert "Simplified Chinese" in model.chats[0].text


def test_slack_cards_forms_and_refusals(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    with FakeSlack() as slack:
        bot, write = Bot(site, slack), site.settings
        monkeypatch.setattr(site, "settings", lambda toml: write(ZH + toml))
        try:
            bot(FLOW, PEOPLE)
            slack.command("/nodbot ship")
            slack.wait_for("停机多久？")
            slack.click("回答…")
            wrong = slack.submit({"分钟数": "0"})
            assert list(slack.errors(wrong).values()) == ["不能小于 1"]
            slack.submit({"分钟数": "5"})
            slack.wait_for("现在开始吗？")
            assert "没有计入" in slack.click("是", user=KAI).reply
            slack.click("是")
            slack.wait_for("已批准：是")
            shown = "\n".join(message.text for message in slack.find(""))
            assert english(shown, "ship", "mei") == set()
        finally:
            bot.stop()
