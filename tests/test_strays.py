"""A kill leaves no copy of a person's file behind for good."""

import subprocess
import sys
from pathlib import Path

import pytest

from nodbot.people import Conversation, Person
from nodbot.temporary import private_folder
from nodbot_handlers import platforms
from nodbot_handlers.requests import Request, in_memory
from nodbot_handlers.router import Router
from tests.support import eventually

FLOWS = """
@workflow(open=True)
def keep(file: File):
    yield from AskUser("Keep it?")

@workflow(open=True)
def pass_on(file: File):
    yield from Start(keep, file)
"""


class Killed(BaseException):
    pass


@pytest.fixture
def app(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    site.workflow(FLOWS)
    made = platforms.make_app(site.config, pytest.fail)
    yield made
    made.store.close()


def send(app, line, name):
    files = [in_memory(name, b"\0 private")]
    request = Request(Person("slack:U1", "mei"), Conversation("slack", "D1"), uploads=files)
    return Router(app).handle(request, line).run


def stored(app, monkeypatch, minutes):
    """The files that are left after a tidying so much later."""
    with monkeypatch.context() as patch:
        patch.setattr(app.store, "_clock", lambda: app.engine.clock() + minutes * 60)
        app.store.prune(86400)
    return sorted(path.name.partition("-")[2] for path in app.store.root.glob("files/*/*"))


def test_files_of_a_run_that_was_never_recorded_go_after_an_hour(app, monkeypatch):
    def die(entry):
        raise Killed

    send(app, "keep", "kept.bin")
    parent = send(app, "pass-on", "copied.bin")
    with monkeypatch.context() as patch:
        patch.setattr(app.store, "create", die)
        patch.setattr(app.store.files, "delete", lambda owner: None)
        for cut_short in (
            lambda: send(app, "keep", "lost.bin"),
            lambda: app.engine.advance(parent),
        ):
            with pytest.raises(Killed):
                cut_short()
    assert stored(app, monkeypatch, 59) == ["copied.bin", "copied.bin", "kept.bin", "lost.bin"]
    assert stored(app, monkeypatch, 61) == ["copied.bin", "kept.bin"]
    assert app.store.memory.get("nodbot:expected") == {}


def test_a_run_that_is_erased_meanwhile_does_not_put_off_the_tidying(app, monkeypatch):
    send(app, "", "held.bin")
    run = send(app, "keep", "kept.bin")
    gone = [row._replace(id="x2gone") for row in app.store.rows() if row.id == run]
    monkeypatch.setattr(app.store, "rows", lambda rows=app.store.rows: [*gone, *rows()])
    assert stored(app, monkeypatch, 61) == ["kept.bin"]


def test_held_file_goes_though_nobody_sends_another(app, monkeypatch):
    assert send(app, "", "held.bin") is None
    assert (stored(app, monkeypatch, 1), stored(app, monkeypatch, 61)) == (["held.bin"], [])


def test_files_of_a_damaged_journal_stay_for_whoever_restores_it(app, monkeypatch):
    journal = app.store.root / "runs" / f"{send(app, 'keep', 'kept.bin')}.json"
    journal.write_bytes(journal.read_bytes().replace(b'"type"', b"damage"))
    monkeypatch.setattr(app.store, "_report", lambda text: None)
    assert stored(app, monkeypatch, 61) == stored(app, monkeypatch, 122) == ["kept.bin"]


def test_private_folder_is_gone_before_its_watcher(monkeypatch):
    kill, there = subprocess.Popen.kill, []
    monkeypatch.setattr(
        subprocess.Popen, "kill", lambda p: (there.append(folder.exists()), kill(p))
    )
    with private_folder() as folder:
        (folder / "core").write_text("private")
    assert there == [False]


def test_private_folder_goes_when_the_process_is_killed():
    script = "from nodbot.temporary import private_folder\nwith private_folder() as folder:\n"
    script += "    (folder / 'core').touch()\n    print(folder, flush=True)\n    input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as process:
        folder = Path(process.stdout.readline().strip())
        assert (folder / "core").exists()
        process.kill()
    assert eventually(lambda: not folder.exists())
