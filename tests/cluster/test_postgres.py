"""What only many machines and a database can suffer: pauses, outages and races."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from nodbot.cluster.postgres import PostgresStore, database, files
from nodbot.errors import SettingsError, StoreError
from nodbot.settings.reading import validate
from nodbot.store import Busy, Deposed, Unreadable
from nodbot.store import store as base
from tests.cluster.postgres_server import PASSWORD
from tests.cluster.stores import *  # noqa: F403
from tests.store.runs import begin, end, ids
from tests.support import eventually

STEP = {"type": "steady", "at": 2}
PRELUDE = """
import json, sys, time
from pathlib import Path
from nodbot.cluster.postgres import PostgresStore, database
from nodbot.store import *
from tests.store.runs import begin, end

def say(value):
    print(json.dumps(value), flush=True)

def attempt(work):
    try:
        work()
    except (Deposed, Conflict) as error:
        return type(error).__name__

def connect():
    return PostgresStore(sys.argv[1], Path(sys.argv[2]), time.time, print)
"""


@pytest.fixture
def url(databases, store):
    return databases.urls[""]


@pytest.fixture
def spawn(tmp_path):
    """Runs a script in a process of its own. `.hear()` reads what it says, and `.go()` a line."""
    processes = []

    def spawn(url, script):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-c", PRELUDE + script, url, tmp_path / str(len(processes))]
        processes.append(child := subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes))
        child.hear = lambda: json.loads(child.stdout.readline())
        child.go = lambda: print(file=child.stdin, flush=True)
        return child

    yield spawn
    for process in processes:
        process.kill()
        process.communicate()


class Wire:
    """Stands before the server. It can lose a commit or its reply, or go silent."""

    def __init__(self, port):
        self._port, self.lose, self.silent = port, [], False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self.port = [self._listener], self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                self._sockets += [near, far := socket.create_connection(("127.0.0.1", self._port))]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                lost = self.lose and b"COMMIT" in data and self.lose.pop()
                if lost:
                    source.shutdown(socket.SHUT_RDWR)
                if lost != "commit" and not self.silent:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def wired(postgres, url, tmp_path):
    with ExitStack() as stack:
        wire = stack.enter_context(closing(Wire(postgres.port)))
        address = url.replace(f":{postgres.port}/", f":{wire.port}/")
        store = PostgresStore(address, tmp_path, time.time, print)
        stack.callback(store.close)
        yield wire, store


@pytest.mark.parametrize("lost", ["commit", "reply"])
def test_a_commit_that_is_cut_off_is_neither_lost_nor_doubled(wired, store, lost):
    wire, cut = wired
    wire.lose.append(lost)
    journal = begin(cut)
    wire.lose.append(lost)
    journal.append(STEP, 1)
    wire.lose.append(lost)
    assert cut.memory.update("spent", lambda n: (n or 0) + 5) == store.memory.get("spent") == 5
    assert (wire.lose, ids(store)) == ([], [journal.history.id])
    assert store.open(journal.history.id).history.entries == journal.history.entries
    assert len(journal.history.entries) == 2


def test_a_leader_that_is_cut_off_ends_by_its_own_clock_before_another_begins(
    wired, store, monkeypatch, capsys
):
    monkeypatch.setattr(database, "LEASE", 2.0)
    monkeypatch.setattr(base, "STANDING_BY", 0.01)
    (wire, cut), events = wired, []

    def lead(each, name):
        return each.lead("robot", lambda: events.append(name) or (lambda: events.append("end")))

    stops = lead(cut, "first"), lead(store, "second")
    wire.silent = True
    eventually(lambda: "second" in events)
    assert events == ["first", "end", "second"]
    assert eventually(lambda: "lost its lock for robot" in capsys.readouterr().out)
    wire.close()
    cut.close()
    for stop in stops:
        stop()


def test_a_paused_holder_loses_its_locks_and_then_cannot_append_or_confirm(spawn, store, url):
    first, second, third = (begin(store).history.id for _ in range(3))
    child = spawn(url, f"""
database.LEASE = 1.0
store = connect()
with store.lock("{first}", "drive"), store.lock("{second}", "send"), store.lock("{third}", "drive"):
    one, two, three = map(store.open, {[first, second, third]})
    one.confirm()
    calls = []
    def change(value):
        calls.append(value)
        if len(calls) == 1:
            say("holding")
            input()
        return (value or 0) + 1
    store.memory.update("n", change)
    works = [lambda: one.append({STEP}), one.confirm, lambda: two.append({STEP})]
    say([*map(attempt, [*works, three.confirm, lambda: three.append({STEP})])])
    input()
""")  # fmt: skip
    assert child.hear() == "holding"
    child.send_signal(signal.SIGSTOP)
    with store.lock(first, "drive"), store.lock(second, "send"):
        assert store.memory.update("n", lambda n: (n or 0) + 10) == 10
    child.send_signal(signal.SIGCONT)
    child.go()
    assert child.hear() == ["Deposed", "Deposed", "Deposed", None, None]
    assert [len(store.open(run).history.entries) for run in (first, second, third)] == [1, 1, 2]
    assert [store.held(run, "drive") for run in (first, third)] == [False, True]
    assert store.memory.get("n") == 11
    child.kill()
    eventually(lambda: not store.held(third, "drive"))


def test_a_deposed_drivers_other_threads_and_its_folder_are_refused_too(store, another, postgres):
    other, run = another(), begin(store).history.id
    with store.lock(run, "drive"):
        journal = store.open(run)
        owner = journal.history.start["files"]
        (store.files.folder(owner) / "late.txt").write_text("x")
        with store.locks._turn:  # so that it cannot take the lock back first
            pid = store.locks._session.info.backend_pid
            postgres.sql(f"SELECT pg_terminate_backend({pid})")
            with other.lock(run, "drive"):
                pass
        with pytest.raises(Deposed, match=f"lost its lock on run {run}"):
            ThreadPoolExecutor().submit(journal.append, STEP).result()
    assert list(other.files.folder(owner).iterdir()) == []
    journal.append({"type": "cancel", "at": 3})  # anyone may, and it is a driver no more
    with pytest.raises(Deposed):
        journal.confirm()


def test_sigkill_of_postgres_during_appends_only_delays(store, another, postgres):
    other, heard, enough, made = another(), [], threading.Event(), [0] * 3
    runs = [begin(store).history.id for _ in made]
    stop = other.listen(heard.append)

    def drive(number):
        with store.lock(runs[number], "drive"):
            journal = store.open(runs[number])
            while not enough.is_set():
                journal.append({"type": "steady", "at": made[number]}, made[number] + 1)
                store.memory.update("total", lambda n: (n or 0) + 1)
                made[number] += 1
            journal.confirm()

    with ThreadPoolExecutor() as pool, store.serving(), ExitStack() as stack:
        stack.callback(enough.set)
        drivers = [pool.submit(drive, number) for number in range(3)]
        for _ in range(3):
            goal = max(made) + 10
            eventually(lambda goal=goal: min(made) > goal or any(d.done() for d in drivers))
            postgres.kill()
            store.tell(["lost"])
            postgres.start()
        enough.set()
        assert [driver.result() for driver in drivers] == [None] * 3
        assert other.held("bot", "serve")
    for run, count in zip(runs, made, strict=True):
        assert [entry["at"] for entry in other.open(run).history.entries[1:]] == [*range(count)]
    assert other.memory.get("total") == sum(made)
    eventually(lambda: store.tell(["back"]) or ["back"] in heard)
    assert heard[0] == ()
    stop()


def test_an_outage_that_lasts_is_an_error_and_changes_no_view(wired, store, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.1)
    wire, cut = wired
    journal = begin(cut)
    wire.close()
    with pytest.raises(StoreError, match=r"Cannot connect to postgresql://127.*is lost"):
        end(journal)
    assert journal.history.status == "running"
    with pytest.raises(StoreError), cut.lock("a1", "drive"):
        pass
    assert cut.locks.find("a1", "drive") is None


def test_processes_that_start_at_once_race_for_tables_keys_claims_lanes_and_lengths(
    spawn, postgres
):
    script = """
say("imported")
input()
store, won = connect(), []
for n in range(15):
    journal = begin(store, key=f"key{n}")
    own = begin(store, lane=f"lane{n}", at=-time.time()).history.id
    won.append([
        journal.history.id,
        attempt(lambda: journal.append({"type": "cancel", "at": 2}, 1)) is None,
        store.memory.claim(f"claim{n}", own),
        store.index.take_turn(own, f"lane{n}") is None,
    ])
say(won)
"""
    url = postgres.database()
    children = [spawn(url, script) for _ in range(3)]
    assert [child.hear() for child in children] == ["imported"] * 3
    for child in children:
        child.go()
    for round in zip(*[child.hear() for child in children], strict=True):
        runs, *winners = zip(*round, strict=True)
        assert (len(set(runs)), *map(sum, winners)) == (1, 1, 1, 1)


def test_locks_belong_to_one_database(store, databases, tmp_path):
    apart = databases.open("apart", tmp_path, time.time, print)
    with store.lock("a1", "drive"):
        assert not apart.held("a1", "drive")
        with apart.lock("a1", "drive", wait=False), pytest.raises(Busy):
            apart.lock("a1", "drive", wait=False).__enter__()


def test_a_newer_format_is_refused_untouched(store, another, postgres, url, reports):
    run = begin(store).history.id
    postgres.sql("""UPDATE nodbot.entries SET entry = '{"format":2}'""", url)
    with pytest.raises(Unreadable, match=rf"{run}\) has format 2.*Upgrade"):
        store.open(run)
    assert (store.damaged(), store.index.due(0)) == ([], [run])
    postgres.sql("UPDATE nodbot.format SET version = 2", url)
    try:
        with pytest.raises(Unreadable, match=r"format 2.*Upgrade"):
            another()
    finally:
        postgres.sql("UPDATE nodbot.format SET version = 1", url)


@pytest.mark.parametrize(
    "damage", ["UPDATE nodbot.entries SET entry = '{'", "DELETE FROM nodbot.entries"]
)
def test_a_damaged_journal_is_reported_and_stops_no_other(store, postgres, url, reports, damage):
    bad, good = begin(store, lane="x"), begin(store, lane="x").history.id
    bad.append(STEP)
    bad.append(STEP)
    postgres.sql(f"{damage} WHERE number = 2", url)
    assert (ids(store), store.index.take_turn(good, "x")) == ([good], None)
    assert "damaged at entry 2" in reports[0]
    assert store.damaged() == [f"nodbot.entries ({bad.history.id})"]


def test_a_question_may_name_any_number_of_approvers(store):
    names = [f"slack:U{database.lock_number(str(n)):x}" for n in range(600)]
    history, policy = begin(store).history, {"approvers": names, "escalate_to": []}
    history.questions["q"] = SimpleNamespace(open=False, policy=policy)
    store.index.put(history)
    [row] = store.index._sorts()
    assert row.approvers.split() == sorted(names)


def test_a_large_file_passes_in_flat_memory_and_the_cache_is_swept(store, another, monkeypatch):
    other = another()
    tracemalloc.start()
    file = store.files.save("owner", "big", (bytes([n]) * 2**20 for n in range(24)))
    path = other.files.locate(file.location)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (path.stat().st_size, peak < 12 * 2**20) == (24 * 2**20, True)
    monkeypatch.setattr(files, "CACHED", -1)
    other.files.locate("someone/else")
    assert list(other.root.glob("files/*")) == []
    monkeypatch.undo()
    assert other.files.locate(file.location).stat().st_size == 24 * 2**20


def test_links_in_the_working_folder_stay_behind(store, another, tmp_path):
    (outside := tmp_path / "outside").write_text("private")
    run = begin(store).history.id
    with store.lock(run, "drive"):
        journal = store.open(run)
        folder = store.files.folder(owner := journal.history.start["files"])
        (folder / "soft").symlink_to(outside)
        (folder / "hard").hardlink_to(outside)
        (folder / "plain").touch()
        journal.append(STEP)
    assert [path.name for path in another().files.folder(owner).iterdir()] == ["plain"]


@pytest.mark.parametrize(
    ("old", "new", "error", "words"),
    [
        (PASSWORD, "wrong-Secret", StoreError, "password authentication failed"),
        ("/postgres", "/absent", StoreError, 'database "absent" does not exist'),
        ("postgresql:", "mysql:", SettingsError, "must look like"),
        (PASSWORD, "a@Secret", SettingsError, "percent-encoded"),
        (PASSWORD, "Secret/a", SettingsError, "percent-encoded"),
        (PASSWORD, "Secret%zz", SettingsError, "percent-encoded"),
    ],
)
def test_a_wrong_address_is_explained_without_its_password(
    postgres, tmp_path, old, new, error, words
):
    address = new.join(postgres.url().rsplit(old, 1))
    with pytest.raises(error, match=words) as raised:
        PostgresStore(address, tmp_path, time.time, print)
    assert "Secret" not in str(raised.value)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://bot:my%20Secret@db/nodbot",
        "postgres://db/nodbot?user=bot&password=my%20Secret&sslmode=require",
        "host=db password = 'my Secret' dbname=nodbot",
    ],
)
def test_the_password_is_a_secret_however_it_is_written(address, tmp_path):
    found = validate({"cluster": {"temporal": "a:1", "postgres": address}}, tmp_path / "x.toml")
    assert {address, "my Secret"} <= set(found.secret_values().values())
    assert "Secret" not in repr(found).replace("SecretStr", "")
