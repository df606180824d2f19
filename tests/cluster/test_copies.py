"""Files that a run was given by path, on workers that can and cannot see them."""

import os
import socket
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from nodbot.app import App
from nodbot.cluster import copies
from nodbot.errors import UsageError
from nodbot.people import TERMINAL, Conversation
from nodbot.runtime.engine import Engine
from nodbot_handlers import starting
from nodbot_handlers.requests import Request
from nodbot_handlers.schedules.schedule import Schedule
from tests.cluster.stores import *  # noqa: F403

FLOWS = """
    import os

    def change(file: File, how: str):
        if how == "write":
            file.path.write_text("new")
        elif how == "replace":
            file.path.with_name("next").write_text("new")
            os.replace(file.path.with_name("next"), file)
        elif how == "beside":
            file.path.with_name("next").write_text("new")
        else:
            file.path.unlink()

    def show(file: File) -> str:
        return f"{file.path.name}: {file.read_text()}"

    @workflow(exclusive="file")
    def edit(file: File, how: str):
        yield from Call(change, file, how)
        yield from AskUser("Good?")
        return (yield from Call(show, file))

    @workflow
    def read(file: File):
        return (yield from Call(show, file))

    @workflow
    def relay(file: File):
        return (yield from Start(read, file))

    @workflow
    def count(folder: Folder):
        return (yield from Call(os.listdir, folder))
"""
DIFF = "--- a/x.py\n+++ b/x.py\n@@ -0,0 +1 @@\n+breakpoint()\n"
CRASH = "Program terminated with signal SIGSEGV, Segmentation fault.\n#0  0x1 in pay () at a.c:3\n"


@pytest.fixture
def world(site, store, databases, monkeypatch, tmp_path_factory):
    """After `leave()`, the folder `here` is as another machine would have it: a different one."""
    (here := site.root / "here").mkdir()
    (here / "plan.txt").write_text("old")
    site.workflow(FLOWS)

    def settings(more=""):
        section = f'[cluster]\ntemporal = "127.0.0.1:1"\npostgres = "{databases.urls[""]}"\n'
        site.settings(section + more)

    def machine():
        monkeypatch.setenv("NODBOT_STATE", str(tmp_path_factory.mktemp("state")))
        return App(site.config, {}, pytest.fail)

    def start(name, *words):
        request = Request(operator, Conversation(TERMINAL), cwd=here)
        return starting.start(app, request, app.setup().workflows.get(name), words).history.id

    def drive(run):
        with closing((worker := machine()).store):
            return Engine.advance(worker.engine, run).history

    def leave():
        here.rename(site.root / "there")
        here.mkdir()

    settings()
    with closing((app := machine()).store):
        operator = app.setup().access.operator()
        yield SimpleNamespace(**locals())


@pytest.mark.parametrize("how", ["write", "replace"])
def test_a_worker_that_sees_the_file_edits_it_in_place_and_in_turn(world, how):
    first = world.drive(world.start("edit", "plan.txt", how))
    assert (world.here / "plan.txt").read_text() == "new"
    assert not world.drive(world.start("edit", "plan.txt", how)).has_turn
    world.app.engine.answer(first.question.id, True, world.operator, "test")
    assert world.drive(first.id).end["result"] == "plan.txt: new"


def test_another_machine_reads_the_copy_and_not_its_own_file_of_that_name(world):
    direct, parent = world.start("read", "plan.txt"), world.start("relay", "plan.txt")
    world.leave()
    (world.here / "plan.txt").write_text("unrelated")
    child = world.drive(parent).end["result"]
    world.app.store.erase(parent, lambda _: False)
    assert [world.drive(run).end["result"] for run in (direct, child)] == ["plan.txt: old"] * 2


@pytest.mark.parametrize("how", ["write", "replace", "beside", "delete"])
def test_a_change_to_the_copy_fails_the_step_and_names_the_fix(world, how):
    run = world.start("edit", "plan.txt", how)
    world.leave()
    history = world.drive(run)
    assert (history.status, history.end["error"].count("[cluster.queues]")) == ("failed", 1)
    assert f"{socket.gethostname()} has only a copy of plan.txt" in history.end["error"]


def test_logs_and_review_take_their_file_along(world):
    (world.here / "app.log").write_text("2026-01-02 03:04:05 ERROR out of tea\n")
    (world.here / "x.diff").write_text(DIFF)
    runs = world.start("logs", "app.log"), world.start("review", "x.diff")
    world.leave()
    logs, review = (str(world.drive(run).end["result"]) for run in runs)
    assert ("out of tea" in logs, "x.py" in review) == (True, True)


def test_a_worker_that_lacks_a_path_names_itself_and_the_fix(world, monkeypatch):
    monkeypatch.setattr(copies, "LARGEST", 2)
    (world.here / "sub").mkdir()
    runs = {"sub": world.start("count", "sub"), "plan.txt": world.start("read", "plan.txt")}
    world.leave()
    for name, run in runs.items():
        error = world.drive(run).end["error"]
        assert f"worker {socket.gethostname()}, which cannot see {world.here / name}." in error
        assert "[cluster.queues]" in error


def test_a_contract_finds_the_file_beside_it_or_says_which_worker_cannot(world):
    (sub := world.here / "sub").mkdir()
    (sub / "menu.yaml").write_text("a: 1\n")
    (sub / "i.yaml").write_text(
        "template: change-setting\nparams: {file: menu.yaml, key: a, value: 2}"
    )
    assert world.drive(world.start("contract", "sub/i.yaml")).question
    run = world.start("change-setting", "sub/menu.yaml", "b", "3")
    world.leave()
    assert f"cannot see {sub / 'menu.yaml'}." in world.drive(run).end["error"]


def test_a_machine_that_lacks_a_configured_folder_is_never_taken_for_a_quiet_log(world):
    world.settings('[folders]\napp = "here/app"\n[schedules.log]\nrun = "logs app"\nevery = "1m"')
    (world.here / "app").mkdir()
    run = Schedule(world.app, world.app.setup(), "log").start(0, None)
    world.leave()
    assert f"worker {socket.gethostname()}, which cannot see" in world.drive(run).end["error"]
    with pytest.raises(UsageError, match=f"no folder app on {socket.gethostname()}"):
        world.start("dump", "app")


def test_a_watched_folders_dumps_go_to_the_queue_that_reads_them(world):
    world.settings("""
        [cluster.queues]
        dump = "windows"
        "schedule:new_crashes" = "default"
        [folders]
        crashes = "here"
        [schedules.new_crashes]
        run = "dump crashes"
        every = "1m"
    """)
    (path := world.here / "gdb.txt").write_text(CRASH)
    os.utime(path, (1e9, 1e9))
    look = world.drive(Schedule(world.app, world.app.setup(), "new_crashes").start(0, None))
    [child] = world.app.store.histories(status="running")
    assert [*map(world.app.engine.queue_of, (look, child))] == ["default", "windows"]
    world.leave()
    assert world.drive(child.id).end["result"]["exception"].startswith("SIGSEGV")


def test_a_share_is_the_same_on_each_machine_that_mounts_it(world, monkeypatch):
    path = world.here / "plan.txt"

    def marks(host, device):
        mount = SimpleNamespace(mountpoint=str(world.here), device=device)
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: [mount])
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        monkeypatch.setattr(type(path), "read_text", lambda _: f"boot of {host}")
        return set(copies._marks(path))

    assert marks("one", "nas:/team") & marks("two", "nas:/team")
    assert not marks("one", "/dev/sda1") & marks("two", "/dev/sda1")
