import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from nodbot.errors import StoreError, WorkflowError
from nodbot.store import Conflict, LocalStore
from nodbot.store.disk import Busy
from nodbot.store.journal import Missing, Unreadable


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def reports():
    return []


@pytest.fixture
def reopen(tmp_path, clock, reports):
    opened = []

    def reopen(*, without_index=False):
        for store in opened:
            store.close()
        for path in (tmp_path / "state").glob("index.sqlite*") if without_index else ():
            path.unlink()
        opened.append(LocalStore(tmp_path / "state", clock, reports.append))
        return opened[-1]

    yield reopen
    opened[-1].close()


@pytest.fixture
def store(reopen):
    return reopen()


BARE = {
    "at": 1.0, "workflow": "w", "args": {}, "key": None, "lane": None, "language": "en", "to": [],
    "starter": {"id": "login:a", "name": "a"}, "conversation": {"kind": "terminal"}, "also": [],
}  # fmt: skip


def begin(store, **given):
    return store.create(BARE | {"files": store.files.new_owner()} | given)[0]


def end(journal, status="done"):
    journal.append({"type": "end", "at": 1000.0, "status": status})
    return journal.history.id


def ids(store, **filters):
    return [history.id for history in store.histories(**filters)]


def test_an_append_on_a_stale_view_conflicts_and_overwrites_nothing(store):
    one = begin(store)
    other = store.open(one.history.id)
    other.append({"type": "cancel", "at": 2}, 1)
    with pytest.raises(Conflict):
        one.append({"type": "wait", "at": 3, "due": None}, 1)
    one.append({"type": "steady", "at": 3})
    types = [entry["type"] for entry in store.open(one.history.id).history.entries]
    assert types == ["start", "cancel", "steady"]


def test_threads_append_without_losing_an_entry(store):
    run = begin(store).history.id

    def work(thread):
        journal = store.open(run)
        for n in range(20):
            journal.append({"type": "steady", "at": thread * 100 + n})

    list(ThreadPoolExecutor(8).map(work, range(8)))
    assert len({entry["at"] for entry in store.open(run).history.entries[1:]}) == 160


def test_one_key_gives_one_run_even_at_once(store):
    runs = ThreadPoolExecutor(8).map(lambda _: begin(store, key="k").history.id, range(16))
    assert len(set(runs)) == 1


def test_a_key_whose_journal_was_never_written_is_free(store):
    store.index.new_run(BARE | {"key": "k"})
    assert ids(store) == []
    store.index.new_run(BARE | {"key": "k"})
    assert [begin(store, key="k").history.id] == ids(store)


def test_an_ended_run_moves_to_the_archive_and_an_open_view_follows_it(store):
    journal = begin(store)
    view = store.open(journal.history.id)
    run = end(journal)
    assert [p.name for p in store.root.glob("archive/*/*")] == [f"{run}.json"]
    assert not list(store.root.glob("runs/*"))
    view.refresh()
    assert view.history.status == "done"


@pytest.mark.parametrize("how", ["deleted", "garbage"])
def test_the_index_is_rebuilt_from_the_journals(store, reopen, how):
    done, waiting = begin(store, key="k", at=1), begin(store, at=2, workflow="other")
    end(done)
    waiting.append({"type": "wait", "at": 2, "due": 5000})
    if how == "garbage":
        store.close()
        (store.root / "index.sqlite").write_bytes(b"not a database" * 100)
    store = reopen(without_index=how == "deleted")
    assert ids(store) == [waiting.history.id, done.history.id]
    assert ids(store, status="done") == ids(store, workflow="w") == [done.history.id]
    assert store.index.keyed("k") == done.history.id
    assert (store.index.due(4999), store.index.due(5000)) == ([], [waiting.history.id])


def test_a_kill_between_the_journal_and_the_index_hides_nothing(store, monkeypatch):
    journal = begin(store)
    with monkeypatch.context() as patch:
        patch.setattr(type(journal), "_file", lambda self: None)
        journal.append({"type": "wait", "at": 2, "due": None})
    assert store.index.due(0) == [journal.history.id]
    assert ids(store, status="waiting") == [journal.history.id]
    assert store.index.due(0) == []


def test_listing_pages_through_runs_that_started_at_the_same_time(store):
    made = {store.index.new_run(BARE) for _ in range(450)}
    assert sorted(row.id for row in store.index.rows()) == sorted(made)


def test_a_damaged_journal_is_set_aside_and_reported_and_stops_no_other(store, reports):
    bad, good = begin(store), begin(store)
    bad.append({"type": "steady", "at": 2})
    path = store.root / "runs" / f"{bad.history.id}.json"
    path.write_bytes(damaged := path.read_bytes().replace(b'"workflow"', b"\xff"))
    assert ids(store) == [good.history.id]
    assert "damaged at line 2" in reports[0]
    assert [p.read_bytes() for p in store.damaged()] == [damaged]
    with pytest.raises(Unreadable, match="was moved to"):
        store.open(bad.history.id)


def test_a_newer_format_is_refused_untouched(store, reopen, reports):
    run = begin(store).history.id
    path = store.root / "runs" / f"{run}.json"
    path.write_bytes(
        newer := path.read_bytes().replace(b'"format":1', b'"format":2') + b"new kind of tail"
    )
    with pytest.raises(Unreadable, match=r"format 2.*Upgrade"):
        store.open(run)
    assert ids(reopen(without_index=True)) == []
    assert path.read_bytes() == newer
    assert "format 2" in reports[0]


def test_retention_deletes_old_ended_runs_with_their_files_and_nothing_else(store, clock):
    old = begin(store)
    file = store.files.save(old.history.start["files"], "a.txt", [b"x"])
    end(old)
    kept = {end(begin(store), "blocked"), begin(store).history.id}
    clock.now += 50
    store.prune(100)
    assert len(ids(store)) == 3
    clock.now += 51
    store.prune(100)
    assert set(ids(store)) == kept
    assert not store.files.locate(file.location).exists()
    assert store.index.owner(old.history.id), "an old id must never be given out again"


@pytest.mark.parametrize("id", ["../index", "", "a/b", "A" * 500, "x\0"])
def test_an_id_is_never_a_path(store, id):
    with pytest.raises(Missing):
        store.open(id)


def test_everything_is_private_to_its_owner(store):
    journal = begin(store)
    store.memory.set("k", 1)
    store.files.save("owner", "a", [b"x"])
    end(journal)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in [store.root, *store.root.rglob("*")]}
    assert modes == {0o700, 0o600}


def test_the_driver_lock_excludes_and_leaves_no_file(store):
    with store.lock("a1", "drive"), pytest.raises(Busy), store.lock("a1", "drive", wait=False):
        pass
    with store.lock("a1", "drive", wait=False):
        pass
    assert not list(store.root.glob("locks/drive-*"))


def test_a_file_name_cannot_leave_its_folder(store):
    file = store.files.save("owner", "../../日志.txt", [b"a", b"b"])
    path = store.files.locate(file.location)
    assert (file.name, path.parent.name, path.read_bytes()) == ("../../日志.txt", "owner", b"ab")


def test_memory_outlives_the_process_until_it_expires(store, reopen, clock):
    store.memory.set("k", {"a": [1]}, 10)
    store = reopen()
    assert store.memory.get("k") == {"a": [1]}
    [path] = store.root.glob("memory/*/*")
    assert json.loads(path.read_text())["memory"]["1"]["key"] == "k"
    clock.now += 10
    assert store.memory.get("k", "gone") == "gone"
    store.memory.prune()
    assert not path.exists()


def test_one_of_many_gets_a_claim_and_keeps_it(store, clock):
    won = list(
        ThreadPoolExecutor(16).map(lambda n: store.memory.claim("mr", f"run{n}", 10), range(32))
    )
    assert won.count(True) == 1
    assert store.memory.claim("mr", f"run{won.index(True)}", 10)
    clock.now += 10
    assert store.memory.claim("mr", "late")


@pytest.mark.parametrize("value", [{1: "a"}, float("nan"), b"x", (1, 2), "x" * 2**21], ids=type)
def test_memory_refuses_what_would_not_come_back(store, value):
    with pytest.raises(WorkflowError, match="plain JSON"):
        store.memory.set("k", value)


def test_damaged_memory_is_reported_once_not_read_as_unset(store):
    store.memory.set("k", 1)
    [path] = store.root.glob("memory/*/*")
    path.write_text("garbage")
    with pytest.raises(StoreError, match="damaged"):
        store.memory.claim("k", "run")
    assert store.memory.claim("k", "run")
