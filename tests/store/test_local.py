"""What only the store in a folder does."""

import errno
import json
import stat
from unittest.mock import Mock

import pytest

from nodbot.errors import Refused, StoreError
from nodbot.store import Busy, Unreadable, disk
from tests.store.runs import BARE, begin, end, ids


def test_a_key_whose_journal_was_never_written_is_free(store):
    store.index.new_run(BARE | {"key": "k"})
    assert ids(store) == []
    store.index.new_run(BARE | {"key": "k"})
    assert [begin(store, key="k").history.id] == ids(store)


def test_a_start_that_was_refused_leaves_no_run_for_a_rebuilt_index(store, reopen, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(disk, "sync_folder", Mock(side_effect=OSError(errno.EIO, "I/O error")))
        begin(store, key="k")
    run = begin(store, key="k").history.id
    assert ids(reopen(without_index=True)) == [run]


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


def test_damaged_memory_is_reported_once_not_read_as_unset(store):
    store.memory.set("k", 1)
    [path] = store.root.glob("memory/*/*")
    path.write_text("garbage")
    with pytest.raises(StoreError, match="damaged"):
        store.memory.claim("k", "run")
    assert store.memory.claim("k", "run")


def test_a_second_server_is_refused(store, another):
    with (
        store.serving(),
        pytest.raises(Refused, match="Another `nodbot serve`"),
        another().serving(),
    ):
        pass


def test_the_file_of_a_driver_lock_stays_until_its_run_has_ended(store):
    journal = begin(store)
    with store.lock(journal.history.id, "drive"):
        pass
    assert len(list(store.root.glob("locks/drive-*"))) == 1
    with store.lock(journal.history.id, "drive", wait=False):
        end(journal)
    assert not list(store.root.glob("locks/drive-*"))
