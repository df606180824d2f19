"""Programs as models. PATH holds only stand-ins, so that no real agent can be found."""

import json
import shutil
import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import certifi
import psutil
import pytest

from nodbot import Prompt
from nodbot.errors import Overflow, ServiceError, SettingsError
from nodbot.masking import Masker
from nodbot.models import Models
from nodbot.models.command import AT_ONCE
from nodbot.models.costs import Tab
from nodbot.network import Network
from nodbot.settings.reading import validate
from tests.fakes import agent
from tests.support import eventually

PROGRAMS = {"cursor": "cursor-agent", "claude": "claude", "codex": "codex"}
KEYS = {"cursor": "CURSOR_API_KEY", "claude": "ANTHROPIC_API_KEY", "codex": "CODEX_API_KEY"}
TOOLS = {name: shutil.which(name) for name in ("cat", "sleep", "yes", "ls", "rm")}
SECRET = "the-bots-own-secret"


class Desk:
    def __init__(self, folder):
        self.folder, self.tab = folder, Tab()

    def install(self, name, source):
        (self.folder / name).write_text(source)
        (self.folder / name).chmod(0o755)

    def models(self, settings=None, **table):
        data = {"models": {"default": table}, "secrets": {"deploy": SECRET}, **(settings or {})}
        found = validate(data, self.folder / "nodbot.toml")
        return Models(found, Network(found.network), Masker(found.secret_values()))

    def script(self, lines, **table):
        self.install("ask.sh", f"#!/bin/sh\nHERE='{self.folder}'\n{lines}\n")
        return self.models(**{"kind": "command", "command": "./ask.sh"} | table)

    def agent(self, kind, plan, name=None, **table):
        self.install(
            name or PROGRAMS[kind], f"#!{sys.executable} -SE\n{Path(agent.__file__).read_text()}"
        )
        (self.folder / "plan.json").write_text(json.dumps(plan))
        return self.models(kind=kind, **table)

    def ask(self, models, schema=str, data=None):
        return models.ask(Prompt("Judge this.", schema, data=data), "en", self.tab)

    def fails(self, models, kind=ServiceError, **options):
        with pytest.raises(kind) as caught:
            self.ask(models, **options)
        return str(caught.value)

    def read(self, name):
        return (self.folder / name).read_text()

    def all_end(self):
        def alive(pid):
            with suppress(psutil.NoSuchProcess):
                return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE

        pids = self.read("pids").split()
        return pids and eventually(lambda: not any(map(alive, pids)))


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    (folder := tmp_path / "my programs").mkdir()
    for name, path in TOOLS.items():
        (folder / name).symlink_to(path)
    monkeypatch.setenv("PATH", str(folder))
    return Desk(folder)


@pytest.mark.parametrize("kind", PROGRAMS)
def test_an_agent_answers_in_an_empty_folder_with_a_login_and_no_secret(desk, monkeypatch, kind):
    folders = dict.fromkeys(("CURSOR_CONFIG_DIR", "CLAUDE_CONFIG_DIR", "CODEX_HOME"), "/srv/login")
    keys = dict.fromkeys([*KEYS.values(), "OPENAI_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"], "found-key")
    for name, value in (folders | keys | {"XDG_DATA_HOME": SECRET}).items():
        monkeypatch.setenv(name, value)
    models = desk.agent(kind, {"reply": '```json\n{"value": ["好\u2028"]}\n```'}, model="big")
    assert desk.ask(models, list[str], f"一 diff with {SECRET}") == ["好\u2028"]
    assert desk.tab.usage == {"input": 130, "cached": 100, "output": 7}
    seen = json.loads(desk.read("seen.json"))
    assert ("一 diff" in seen["prompt"], "JSON Schema" in seen["prompt"]) == (True, True)
    assert (seen["files"], Path(seen["folder"]).exists(), "big" in seen["args"]) == (
        [],
        False,
        True,
    )
    assert ("HOME" in seen["env"], len(folders.keys() & seen["env"].keys())) == (True, 1)
    assert not any(word in json.dumps(seen) for word in (SECRET, "found-key"))


@pytest.mark.parametrize(
    ("kind", "key", "variable"),
    [
        *((kind, "its-own-key", variable) for kind, variable in KEYS.items()),
        ("claude", "sk-ant-oat01-example", "CLAUDE_CODE_OAUTH_TOKEN"),
    ],
)
def test_a_key_goes_to_the_agents_own_variable_and_is_never_shown(desk, kind, key, variable):
    said = desk.fails(desk.agent(kind, {"failure": f"Invalid API key {key[:9]}..."}, key=key))
    assert ("[models.default] key" in said, key[:9] in said) == (True, False)
    env = json.loads(desk.read("seen.json"))["env"]
    assert [name for name, value in env.items() if value == key] == [variable]


@pytest.mark.parametrize(
    ("kind", "failure", "words"),
    [
        ("claude", "Not logged in · Please run /login", "Run `claude auth login`"),
        ("cursor", "Authentication required.", "Run `cursor-agent login`"),
        ("codex", "unexpected status 401 Unauthorized", "Run `codex login`"),
        ("claude", "You've hit your limit · resets 3pm", "resets 3pm). Retry the run"),
        ("codex", "You've hit your usage limit.", "fallback"),
        ("claude", "Prompt is too long", "[models.default] context"),
        ("codex", "Codex ran out of room in the model's context window.", "too long"),
        ("cursor", "unknown option '--trust'", "Update it"),
        ("cursor", f"It broke near {SECRET}", "Error: It broke near [secret deploy])"),
        ("codex", None, "printed no reply"),
    ],
)
def test_an_agent_that_fails_names_the_fix(desk, kind, failure, words):
    models = desk.agent(kind, {"failure": failure} if failure else {})
    assert words in desk.fails(
        models, Overflow if "context" in f"{words}{failure}" else ServiceError
    )
    assert bool(desk.tab.usage) == (not failure)


def test_an_agent_is_found_by_its_other_name_or_its_path_and_keeps_its_flags(desk):
    assert "no program cursor-agent. Install it" in desk.fails(desk.models(kind="cursor"))
    assert desk.ask(desk.agent("cursor", {"reply": "ok"}, "agent")) == "ok"
    models = desk.agent("codex", {"reply": "ok"}, command="./codex")
    assert models.backend(None).check() == f"{desk.folder / 'codex'} answers"
    desk.install("claude", "#!/bin/sh\necho Welcome")
    assert "Welcome). Update it" in desk.fails(desk.models(kind="claude"))


def printing(desk, kind, output, status=0):
    (desk.folder / "output").write_text(output)
    desk.install(PROGRAMS[kind], f"#!/bin/sh\ncat '{desk.folder}/output'; exit {status}")
    return desk.models(kind=kind)


@pytest.mark.parametrize(
    ("kind", "output"),
    [
        ("codex", '{"type": "fix"}\n'),  # the final message alone, as without --json
        ("codex", 'Here it is:\n```json\n{"type": "fix"}\n```\n'),
        ("claude", json.dumps({"result": '{"type": "fix"}', "is_error": False})),
        ("claude", json.dumps({"result": "", "structured_output": {"type": "fix"}})),
        ("cursor", json.dumps({"result": '{"type": "fix"}'})),
    ],
)
def test_an_agents_barest_output_is_read(desk, kind, output):
    assert desk.ask(printing(desk, kind, output), dict[str, str]) == {"type": "fix"}


@pytest.mark.parametrize(
    ("kind", "output", "status", "words"),
    [
        ("codex", "Not logged in", 1, "Run `codex login`"),
        ("codex", '{"type": "turn.started"}\n{"type": "item.comp', 0, "Update it"),
        ("codex", '{"type": "turn.failed", "error": "gone"}', 0, "Update it"),
        ("claude", '{"is_error": true, "result": "It broke"}', 0, "It broke"),
        ("claude", '{"result": "Half", "stop_reason": "max_tokens"}', 0, "max_tokens"),
        ("claude", '{"type": "result", "result": "Half", "stop_reason": "pause_turn"}', 0, "pause"),
    ],
)
def test_what_an_agent_did_not_finish_is_no_answer(desk, kind, output, status, words):
    assert words in desk.fails(printing(desk, kind, output, status))


def test_a_reply_that_filled_an_agents_window_is_an_overflow(desk):
    result = {"type": "result", "result": "Half", "stop_reason": "model_context_window_exceeded"}
    assert "context" in desk.fails(printing(desk, "claude", json.dumps(result)), Overflow)


def test_a_command_gets_its_words_unexpanded_and_a_wrong_answer_back(desk):
    lines = """printf '%s|' "$@" > "$HERE/words"; cat > "$HERE/prompt"
        case $(cat "$HERE/prompt") in *'cannot be used'*) echo 7;; *) echo seven;; esac"""
    models = desk.script(lines, command="/bin/sh ask.sh 'two words' $HOME * #1 a/b ;")
    assert (desk.ask(models, int), desk.tab.estimated) == (7, True)
    assert desk.read("words") == "two words|$HOME|*|#1|a/b|;|"
    assert "<your-reply>\nseven\n" in desk.read("prompt")


def test_a_program_that_reads_nothing_and_leaves_a_child_does_not_hang(desk):
    models = desk.script('sleep 600 & echo $! > "$HERE/pids"; echo "Not logged in, it says."')
    assert desk.ask(models, data="word " * 30_000) == "Not logged in, it says."
    assert desk.all_end()


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("yes", "printed more than 4 MB"),
        ("yes >&2", "printed more than 4 MB"),
        ("echo ' '", "printed no reply (exit status 0)"),
        ("echo half; echo broken >&2; exit 3", "failed (exit status 3: broken)"),
        ("echo 'Not logged in'; exit 1", "Log it in"),
    ],
)
def test_a_command_that_fails_says_how(desk, lines, words):
    assert words in desk.fails(desk.script(lines))


def test_a_script_that_cannot_be_run_says_why(desk):
    models = desk.script("echo ok")
    (desk.folder / "ask.sh").chmod(0o644)
    assert "chmod +x" in desk.fails(models)


FAMILY = 'sleep 600 & echo $! $$ > "$HERE/pids"; wait'


def test_the_time_limit_ends_the_whole_tree(desk):
    def begun():  # a loaded machine may not get as far in one try
        assert "raise [models.default] timeout" in desk.fails(desk.script(FAMILY, timeout=0.2))
        return (desk.folder / "pids").exists() and desk.read("pids")

    assert eventually(begun) and desk.all_end()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_tree_ends_with_the_bot_and_the_step_is_not_failed(desk, site, stop):
    desk.script(FAMILY)
    command = json.dumps([str(desk.folder / "ask.sh")])
    site.settings(f'[models.default]\nkind = "command"\ncommand = {command}')
    site.workflow("@workflow\ndef ask():\n    yield from Prompt('Hello?').timeout(500)")
    process = site.spawn("run", "ask", env={"PATH": str(desk.folder), "TMPDIR": str(site.root)})
    eventually(lambda: (desk.folder / "pids").exists() and desk.read("pids"))
    eventually(lambda: len(psutil.Process(process.pid).children()) == 2)  # with its watcher
    process.send_signal(stop)
    process.wait(60)
    journals = b"".join(p.read_bytes() for p in site.state.rglob("*.json"))
    assert desk.all_end() and b'"start"' in journals and b'"outcome"' not in journals


def test_only_so_many_run_at_once(desk):
    (desk.folder / "running").mkdir()
    models = desk.script('cd "$HERE/running"; : > $$; sleep 0.2; ls; rm $$')
    with ThreadPoolExecutor(10) as pool:
        seen = list(pool.map(lambda _: len(desk.ask(models).split()), range(10)))
    assert max(seen) <= AT_ONCE


def test_a_program_is_given_the_proxy_and_the_authorities(desk):
    last = "-----BEGIN" + Path(certifi.where()).read_text("utf-8").rpartition("-----BEGIN")[2]
    der = ssl.PEM_cert_to_DER_cert(last)
    (desk.folder / "root.cer").write_bytes(der)
    network = {
        "proxy": "http://127.0.0.1:9",
        "no_proxy": ["a.test", "b.test"],
        "ca_file": "root.cer",
    }
    lines = 'cat "$NODE_EXTRA_CA_CERTS" > "$HERE/trusted"; echo $HTTPS_PROXY $no_proxy $(ls)'
    models = desk.script(lines, settings={"network": network})
    assert desk.ask(models) == "http://127.0.0.1:9 a.test,b.test"
    assert ssl.DER_cert_to_PEM_cert(der) in desk.read("trusted")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({}, 'kind = "openai" needs url, model'),
        ({"command": "llm"}, "does not use command. Remove that, or change kind"),
        ({"kind": "anthropic"}, "needs model, key"),
        ({"kind": "command", "command": " "}, "needs command"),
        ({"kind": "command", "command": [""]}, "begin with a program"),
        ({"kind": "command", "command": "llm 'open"}, "not closed"),
        ({"kind": "command", "command": "llm", "key": "k"}, "does not use key"),
        (
            {"kind": "codex", "url": "http://a.test", "max_tokens": 9},
            "does not use url, max_tokens",
        ),
    ],
)
def test_each_kind_demands_its_keys_and_refuses_the_others(desk, table, words):
    with pytest.raises(SettingsError, match=words):
        desk.models(**table)
