"""What every store promises. tests/cluster runs the same tests on PostgreSQL."""

import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from nodbot.errors import SettingsError, WorkflowError
from nodbot.people import Conversation
from nodbot.store import Busy, Conflict, Missing, index
from nodbot.store import store as base
from tests.store.runs import BARE, begin, end, ids
from tests.support import eventually

ODD = "nul\0 lone\ud800 日志 ? %s ' \\"
LONG = random.Random(1).randbytes(6000).hex()  # it does not compress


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


def test_listing_pages_through_runs_that_started_at_the_same_time(store):
    made = {store.index.new_run(BARE) for _ in range(450)}
    assert sorted(row.id for row in store.index.rows()) == sorted(made)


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


def test_a_file_name_cannot_leave_its_folder(store):
    file = store.files.save("owner", "../../日志.txt", [b"a", b"b"])
    path = store.files.locate(file.location)
    assert (file.name, path.parent.name, path.read_bytes()) == ("../../日志.txt", "owner", b"ab")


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


def test_an_entry_comes_back_exactly(store, another):
    entry = {"type": "steady", "at": 2.0, "z": ODD, "a": [1, 1.0, 2**70, None], "big": LONG * 300}
    journal = begin(store)
    journal.append(entry)
    assert repr(another().open(journal.history.id).history.entries[1]) == repr(entry)


def test_of_many_who_expect_one_length_one_appends(store, another):
    run, other = begin(store).history.id, another()

    def cancel(journal):
        with suppress(Conflict):
            journal.append({"type": "cancel", "at": 2}, 1)
            return True

    views = [each.open(run) for each in (store, other) * 4]
    assert list(ThreadPoolExecutor(8).map(cancel, views)).count(True) == 1
    assert {len(view.history.entries) for view in views} == {2}


@pytest.mark.parametrize("text", [ODD, LONG], ids=["odd", "long"])
def test_keys_and_lanes_may_be_any_text(store, text):
    first, second = (begin(store, key=text + end, lane=text).history.id for end in "12")
    assert begin(store, key=text + "1").history.id == store.index.keyed(text + "1") == first
    assert [store.index.take_turn(run, text) for run in (second, first)] == [first, None]
    store.memory.set(text, {text: text})
    assert (store.memory.get(text), store.memory.get(text + "1")) == ({text: text}, None)


def test_a_lane_goes_to_one_run_at_a_time_in_order(store):
    first, second, third = (begin(store, lane="prod") for _ in range(3))
    runs = [journal.history.id for journal in (first, second, third)]
    ahead = list(ThreadPoolExecutor(3).map(lambda run: store.index.take_turn(run, "prod"), runs))
    assert ahead == [None, runs[0], runs[0]]
    assert store.index.next_in_lane("prod") == []
    end(first)
    assert store.index.next_in_lane("prod") == store.index.next_in_lane() == [runs[1]]


def test_a_run_that_is_killed_as_it_takes_its_turn_is_due(store):
    journal = begin(store, lane="prod")
    journal.append({"type": "wait", "at": 2, "due": None})
    assert store.index.take_turn(run := journal.history.id, "prod") is None
    assert store.index.due(3) == [run]
    journal.reindex()
    assert store.index.due(3) == [run]
    journal.append({"type": "turn", "at": 3})
    journal.append({"type": "wait", "at": 3, "due": None})
    assert store.index.due(4) == []


def test_a_late_request_for_a_run_that_has_ended_does_not_take_the_lane(store):
    late = end(begin(store, lane="prod"))
    store.index.take_turn(late, "prod")
    assert store.index.take_turn(begin(store, lane="prod").history.id, "prod") is None


def test_the_index_knows_timers_counts_figures_and_changes(store, another):
    other, done, waiting = another(), begin(store), begin(store, workflow="x")
    before = other.index.version()
    assert other.index.version() == before
    run = end(done)
    waiting.append({"type": "wait", "at": 2, "due": 5000.25})
    assert other.index.version() != before
    assert (other.index.due(5000), other.index.next_timer(0)) == ([], 5000.25)
    assert other.index.due(5000.25) == [waiting.history.id]
    assert repr(other.index.counts()) == repr([("w", "done", 1), ("x", "waiting", 1)])
    assert [found[:2] for found in other.index.figures("done", 0, 2**53)] == [(run, 1000.0)]
    assert other.index.totals("done", 0, 2000)["w"][0] == 1
    assert other.index.asking_at(Conversation("slack", ODD[:4])) == []


def test_a_message_is_owed_until_it_is_sent(store):
    team = {"kind": "slack", "id": "C1"}
    journal = begin(store, to=[team])
    run = end(journal)
    assert store.index.unsent() == [run]
    for message, _ in list(journal.history.undelivered()):
        sent = {"message": message.key, "version": message.version, "to": team, "receipt": 1}
        journal.append({"type": "sent", "at": 2, "whole": True, **sent})
    assert store.index.unsent() == []


def test_an_erased_run_leaves_its_figures_to_its_heir(store):
    heir, journal = end(begin(store)), begin(store)
    run = end(journal)
    assert store.erase(run, lambda history: False, heir)
    assert (ids(store), store.index.owner(run)) == ([heir], None)
    assert [found[0] for found in store.index.figures("done", 0, 2000)] == [heir, heir]
    with pytest.raises(Missing):
        journal.append({"type": "steady", "at": 2})


def test_a_list_is_the_same_however_it_is_filtered(store, monkeypatch):
    monkeypatch.setattr(index, "_PAGE", 7)
    dice = random.Random(1)
    for _ in range(40):
        start = {"workflow": dice.choice(["a", "B", "a-b"]), "at": dice.randrange(9)}
        store.index.new_run(BARE | start | {"starter": {"id": dice.choice("xyZ")}})
    rows = list(store.rows())
    assert rows == sorted(rows, key=lambda row: (row.started, row.id), reverse=True)
    assert list(store.rows(keep=lambda row: True)) == rows
    found = store.rows(workflow="a", starters=["x", "Z"])
    assert list(found) == [row for row in rows if row.workflow == "a" and row.starter != "y"]


def test_updates_of_one_value_take_turns(store, another):
    stores = [store, another()] * 20
    list(ThreadPoolExecutor(8).map(lambda s: s.memory.update("n", lambda n: (n or 0) + 1), stores))
    assert store.memory.get("n") == 40


def test_an_update_that_raises_changes_nothing(store):
    store.memory.set("n", 1)
    with pytest.raises(ZeroDivisionError):
        store.memory.update("n", lambda n: n / 0)
    assert store.memory.get("n") == 1


def test_a_value_lasts_until_it_expires_or_is_deleted(store, another, clock):
    other = another()
    for key, lifetime in [("brief", 10), ("long", 11), ("deleted", None), ("lasting", None)]:
        store.memory.set(key, key, lifetime)
    assert other.memory.get("brief") == "brief"
    clock.now += 10
    store.memory.delete("deleted")
    store.memory.prune()
    found = [other.memory.get(key) for key in ("brief", "long", "deleted", "lasting")]
    assert found == [None, "long", None, "lasting"]


@pytest.mark.parametrize("size", [0, 2**20, 2**21 + 1])
def test_a_file_reaches_another_process_and_an_heir(store, another, size):
    content, other = random.Random(1).randbytes(size), another()
    file = store.files.save("owner", "a.dmp", [content[:5], content[5:]])
    assert store.files.save("owner", "a.dmp", [content]) == file
    [location, text] = other.files.hand_over([file.location, "owner/none"], "owner", "heir")
    store.files.delete("owner")
    assert (store.files.locate(location).read_bytes(), text) == (content, "owner/none")
    assert not another().files.locate(file.location).exists()


def test_the_working_folder_follows_its_run(store, another):
    run, other = begin(store).history.id, another()

    def step(driver, change):
        with driver.lock(run, "drive"):
            journal = driver.open(run)
            folder = driver.files.folder(journal.history.start["files"])
            found = {p.name: p.is_file() and p.read_text() for p in folder.rglob("*")}
            change(folder)
            journal.append({"type": "steady", "at": 2})
            return found

    def fill(folder):
        (folder / "out" / "empty").mkdir(parents=True)
        (folder / "out" / "报告.md").write_text("one")
        (folder / "run.sh").write_text("two")
        (folder / "run.sh").chmod(0o700)

    def tidy(folder):
        assert (folder / "run.sh").stat().st_mode & 0o100
        (folder / "run.sh").unlink()
        (folder / "out" / "报告.md").write_text("1st")

    folders = {"out": False, "empty": False}
    assert step(store, fill) == {}
    assert step(other, tidy) == {**folders, "报告.md": "one", "run.sh": "two"}
    assert step(store, str) == step(other, str) == {**folders, "报告.md": "1st"}


def test_a_lock_excludes_threads_and_processes_for_its_job_only(store, another):
    other, run = another(), begin(store).history.id
    with store.lock(run, "drive"):
        store.open(run).confirm()
        for rival in (store, other):
            assert rival.held(run, "drive") and not rival.held(run, "send")
            with pytest.raises(Busy), rival.lock(run, "drive", wait=False):
                pass
        with other.lock(run, "send", wait=False), other.lock("b2", "drive", wait=False):
            pass
    assert not other.held(run, "drive")


def test_those_who_wait_for_a_lock_each_have_it_alone(store, another):
    inside, run = [], begin(store).history.id

    def work(each):
        with each.lock(run, "drive"):
            inside.append(1)
            each.open(run).append({"type": "steady", "at": 2})
            return len(inside) + inside.pop()

    assert set(ThreadPoolExecutor(6).map(work, [store, another()] * 6)) == {2}


def test_asking_about_a_lock_never_turns_away_its_taker(store, another):
    other, done = another(), threading.Event()

    def ask():
        while not done.is_set():
            other.held("bot", "serve")

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(done.set)
        pool.submit(ask)
        for _ in range(200):
            with store.serving():
                pass
    with store.serving():
        assert other.held("bot", "serve")


def test_a_shared_lock_is_held_until_its_last_holder_leaves(store, another):
    other = another()
    with store.lock("bot", "queue-a", shared=True):
        for each in (store, other):
            with each.lock("bot", "queue-a", wait=False, shared=True):
                pass
        assert other.held("bot", "queue-a") and not other.held("bot", "queue")
    assert not other.held("bot", "queue-a")


def test_one_leads_and_another_takes_over(store, another, monkeypatch):
    monkeypatch.setattr(base, "STANDING_BY", 0.01)
    events = []

    def lead(each, name):
        return each.lead("robot", lambda: events.append(name) or (lambda: events.append("end")))

    with pytest.raises(SettingsError):
        store.lead("robot", lambda: (_ for _ in ()).throw(SettingsError("bad secret")))
    first, second = lead(store, "first"), lead(another(), "second")
    assert events == ["first"]
    first()
    eventually(lambda: "second" in events)
    second()
    assert events == ["first", "end", "second", "end"]
    assert not store.held("bot", "robot")


def test_news_reaches_a_listener(store, another):
    other, heard = another(), queue.Queue()
    other.tell(["unheard"])
    stop = store.listen(heard.put)
    other.tell(["a1", "b2"])
    assert list(heard.get(timeout=30)) == ["a1", "b2"]
    store.tell()
    assert not heard.get(timeout=30)
    stop()
