"""A file that is sent with no command."""

import gzip
import io
import zipfile

import pytest

from nodbot.cards import card_text
from nodbot.tools.recognising import workflow_for
from nodbot_handlers import holding
from nodbot_handlers.requests import in_memory
from tests.support import eventually
from tests.test_router import SETTINGS, chat  # noqa: F401
from tests.web.hosting import Web

LOG = b"2026-03-05 10:00:00 ERROR order 17 was declined\n2026-03-05 10:00:01 INFO done\n"
DIFF = b"diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-x = 1\n+x = 2\n"
TRACE = b'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    f()\nKeyError: 1\n'
CONTRACT = b"# for Friday\ntemplate: add-user\ninputs:\n  at: 10:00:00\n"


def zipped(*contents):
    with zipfile.ZipFile(made := io.BytesIO(), "w") as archive:
        for number, content in enumerate(contents):
            archive.writestr(str(number), content)
    return made.getvalue()


KINDS = {
    "logs": [
        LOG, gzip.compress(LOG), zipped(b"\x89PNG\0\0\0\rIHDR\0\0", b"Read me", LOG), TRACE,
        LOG.decode().encode("utf-16"), b"\x1b[31mERROR\x1b[0m no\n", b'{"level":"warn"}\n',
        b"[    0.120000] ACPI: found\n", LOG * 9 + DIFF, LOG + b"template: a\n",
    ],
    "review": [
        DIFF, DIFF.decode().encode("utf-16"), DIFF.partition(b"\n")[2], b"Please see:\n" + DIFF,
        DIFF + (b"+" + LOG[:48]) * 50,
    ],
    "contract": [CONTRACT, b"\xef\xbb\xbf" + CONTRACT.replace(b"\n", b"\r\n")],
    "dump": [b"MDMP\x93\xa7" + bytes(99), b"FAILURE_BUCKET_ID: NULL_POINTER\nSTACK_TEXT:\n"],
    None: [
        b"", b"Dear all,\nsee you at noon.\n", bytes(range(256)), zipped(b"<w:document/>"),
        b"kind: Deployment\nspec:\n  template:\n    a: b\n", gzip.compress(DIFF),
    ],
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_is_known_by_its_content(tmp_path, kind):
    for content in KINDS[kind]:
        (path := tmp_path / "misleading.log").write_bytes(content)
        assert workflow_for(path) == kind, content


@pytest.fixture
def send(chat):  # noqa: F811
    def send(files, text="", **options):
        return chat.type(text, uploads=[in_memory(*file) for file in files.items()], **options)

    send.chat, send.stored = chat, lambda: list(chat.app.store.root.glob("files/*/*"))
    return send


def test_each_file_goes_to_its_workflow_once_and_privately(send):
    files = {"a.txt": LOG, "b": DIFF, "c": TRACE, "d": DIFF.replace(b"a.py", b"d.py")}
    send(files, key="event"), send(files, key="event")
    runs = [send.chat.app.engine.advance(h.id).history for h in send.chat.app.store.histories()]
    assert sorted((run.workflow, run.status, run.private) for run in runs) == [
        ("logs", "done", True),
        ("review", "done", True),
        ("review", "done", True),
    ]
    [logs] = [run.end["result"] for run in runs if run.workflow == "logs"]
    assert [file["name"] for file in logs["files"]] == ["a.txt", "c"]


def test_a_dump_takes_its_executable_along_and_a_contract_needs_access(send, site):
    program = b"\x7fELF\2\1\1" + bytes(9) + b"\3\0" + bytes(46)
    reply = send({"a.out": program, "core": KINDS["dump"][0], "notes": b"Hello"})
    run = send.chat.history(reply)
    assert (run.workflow, "a.out" in run.start["command"]) == ("dump", True)
    assert reply.card.text.startswith("I have notes.")
    site.settings(SETTINGS.replace("[access]", '[access]\ncontract = ["bo"]'))
    assert send({"x": CONTRACT}).run is None
    reply = send({"x": CONTRACT}, by="U2")
    assert (send.chat.history(reply).workflow, reply.card) == ("contract", None)


def test_words_beside_a_log_are_the_question_but_a_slash_means_a_command(send):
    result = send.chat.history(send({"a": LOG}, "what's with order 17?")).end["result"]
    assert [line["line"] for line in result["matches"]] == [1]
    assert "There is no command" in card_text(send({"a": LOG}, "/lgos").card)


def test_the_buttons_are_for_what_they_may_start_and_name_the_file(send, site):
    site.settings(SETTINGS.replace("[access]", '[access]\nlogs = ["bo"]'))
    card = send({'my "odd" name': LOG}).card
    assert "may not start" in card.text and "What should I do" in card.text
    buttons = {button.label: button.command for button in card.buttons}
    assert {"read", "review"} <= set(buttons) and not {"logs", "echo"} & set(buttons)
    send({"later": b"other"})
    assert send.chat.type(buttons["read"], by="U2").run is None
    assert send.chat.result(buttons["read"]) == [LOG.decode()]
    assert send.chat.type(buttons["read"]).run is None
    assert send.chat.result("read") == ["other"]


def test_nothing_is_fetched_for_someone_who_may_start_nothing(send, site):
    names = [workflow.name for workflow in send.chat.app.setup().workflows.commands()]
    site.settings("[access]\n" + "".join(f'"{name}" = ["slack:U2"]\n' for name in names))
    never = [holding.Upload("a", pytest.fail)]
    assert "No workflow that you may start" in send.chat.says("", uploads=never)


def test_a_command_takes_the_held_files_that_it_has_a_place_for(send):
    send({"a": LOG}), send({"b": b"old"}), send({"b": b"new"}), send({"c": DIFF})
    assert send.chat.result("read logs/app.log") == ["a log"]
    assert send.chat.result("note fine") == "fine"
    assert send.chat.result("review")["target"] == "c"
    assert send.chat.result("read") == [LOG.decode(), "new"]
    send({"d": LOG})
    assert "--question" in send.chat.says("logs --qestion x")
    assert send.chat.result("logs")["lines"] == 2


def test_held_files_expire_and_are_limited(send, monkeypatch):
    monkeypatch.setattr(holding, "ROOM", 10)
    send({"a": b"first"}), send({"a": b"second"})
    assert "too many files" in send({"b": b"third"}, by="U2").card.text
    assert [path.read_bytes() for path in send.stored()] == [b"second"]
    later = send.chat.app.engine.clock() + 301
    monkeypatch.setattr(send.chat.app.engine, "clock", lambda: later)
    assert (send.chat.result("read"), send.stored()) == ([], [])


def test_a_server_deletes_a_held_file_when_its_time_is_up(send, site, monkeypatch):
    send({"a": b"kept"})
    monkeypatch.setattr(holding, "MINUTES", 0.001)
    send({"b": b"expired"})
    with Web(site, monkeypatch) as web:
        web()
        eventually(lambda: len(send.stored()) == 1)
        assert [path.read_bytes() for path in send.stored()] == [b"kept"]
        assert 0 < holding.sweep(web.app) - web.app.engine.clock() <= 300
