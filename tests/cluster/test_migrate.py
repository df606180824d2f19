"""`nodbot migrate`, from a state that the real commands have made."""

import time
from contextlib import ExitStack, closing

import psycopg
import pytest

from nodbot.app import App
from nodbot.cluster.postgres.migration import Migration
from nodbot.errors import Refused
from nodbot.runtime.engine import Engine
from nodbot.store import LocalStore, Missing
from nodbot_handlers import signing_in
from tests.cluster.postgres_server import PASSWORD
from tests.cluster.stores import *  # noqa: F403
from tests.store.runs import begin, end, ids
from tests.support import eventually

FLOW = """
    def keep(ctx) -> File:
        ctx.memory.set("reviewed", "abc")
        return ctx.save("notes.txt", "saved")

    def note(*files):
        with open("world.log", "a") as log:
            log.write(" ".join(file.read_text() for file in files) + "\\n")

    @workflow
    def ship(ctx: Context, plan: File):
        saved = yield from Call(keep, ctx)
        yield from Effect(note, plan)
        if (yield from AskUser("Ship?")):
            yield from Effect(note, saved)
        return (yield from Call(ctx.memory.get, "reviewed"))
"""


def snapshot(root):
    paths = [root, *root.rglob("*")]
    return {p: (p.is_file() and p.read_bytes(), p.stat().st_mtime_ns) for p in paths}


def join(site, url):
    """No test here starts a run through Temporal, so its address is never used."""
    site.settings(f'[cluster]\ntemporal = "127.0.0.1:1"\npostgres = "{url}"\n')


@pytest.fixture
def machine(site, monkeypatch, tmp_path_factory):
    """An app on a machine with an empty state folder. Its plain engine drives as a worker does."""
    with ExitStack() as stack:

        def machine(state=None):
            monkeypatch.setenv("NODBOT_STATE", str(state or tmp_path_factory.mktemp("state")))
            monkeypatch.chdir(site.root)
            app = App(site.config, {}, pytest.fail)
            stack.callback(app.store.close)
            return app, Engine(app.store, app.setup, time.time)

        yield machine


@pytest.fixture
def source(tmp_path, clock):
    with closing(LocalStore(tmp_path / "state", clock, print)) as made:
        yield made


@pytest.fixture
def migrate(source, store, clock):
    def migrate():
        before, migration = snapshot(source.root), Migration(source.root, store, clock())
        migration.run()
        assert snapshot(source.root) == before
        return migration

    return migrate


def test_a_question_asked_before_is_answered_after_and_people_stay_signed_in(
    site, database, machine
):
    site.workflow(FLOW)
    (site.root / "plan.txt").write_text("plan")
    run = site("run", "ship", "plan.txt", "--json").json
    old, _ = machine(site.state)
    signing_in.make_token(old)
    session = signing_in.begin(old, operator := old.setup().access.operator())
    join(site, database)
    assert "is not in the cluster" in site("doctor").text
    before = snapshot(site.state)

    done = site("migrate")
    assert (done.code, PASSWORD in done.text) == (0, False), done.text
    assert "Runs: 1 copied, 0 already there." in done.text
    assert "Files: 1 copied" in done.text

    app, engine = machine()
    assert signing_in.signed_in(app, session) == operator
    assert engine.answer(run["question"]["id"], True, operator, "test").counted
    assert engine.advance(run["id"]).history.end["result"] == "abc"
    assert (site.root / "world.log").read_text() == "plan\nsaved\n"

    again = site("migrate", "--json")
    assert (again.code, again.json["runs"]) == (0, {"copied": 0, "kept": 1})
    assert app.store.open(run["id"]).history.status == "done"
    assert snapshot(site.state) == before
    assert "is not in the cluster" not in site("doctor").text


def test_it_says_what_it_lacks(site, database):
    done = site("migrate")
    assert (done.code, "Add a [cluster] section" in done.text) == (2, True)
    join(site, database)
    done = site("migrate")
    assert (done.code, "has no state to copy" in done.text) == (2, True)
    assert not site.state.exists()


@pytest.mark.parametrize("earlier", ["", "made-before-the-cluster"])
def test_servers_share_the_token_that_was_made(site, database, machine, earlier):
    join(site, database)
    site.state.mkdir()
    (site.state / "web-token").write_text(earlier)
    (one, _), (other, _) = machine(site.state), machine()
    session = signing_in.begin(one, operator := one.setup().access.operator())
    assert signing_in.signed_in(other, session) == operator
    token = (one.store.root / "web-token").read_text().strip()
    assert token == earlier or (not earlier and len(token) == 64)
    assert token not in other.masker.text(f"saw {token} here")


def test_everything_arrives(source, store, migrate, clock):
    heir, erased = end(begin(source, key="k")), end(begin(source))
    source.erase(erased, lambda history: False, heir)
    old_card = source.index.new_id("pruned")
    first, second = (begin(source, lane="prod", at=at) for at in (1, 2))
    first.append({"type": "wait", "at": 2, "due": 5000})
    owner = first.history.start["files"]
    (source.files.folder(owner) / "my-notes.md").write_text("draft")
    file = source.files.save("held", "日志.txt", [b"abc"])
    source.memory.set("mark", {"nul": "\0"}, 10)

    assert migrate().problems == []
    assert list(store.rows()) == list(source.rows())
    for run in ids(source):
        assert store.open(run).history.entries == source.open(run).history.entries
    assert store.index.figures("done", 0, 2000) == source.index.figures("done", 0, 2000)
    assert (store.index.keyed("k"), store.index.owner(old_card)) == (heir, "pruned")
    assert store.index.take_turn(second.history.id, "prod") == first.history.id
    assert store.index.next_timer(0) == 5000
    assert (store.files.folder(owner) / "my-notes.md").read_text() == "draft"
    assert store.files.locate(file.location).read_bytes() == b"abc"
    assert store.memory.get("mark") == {"nul": "\0"}
    clock.now += 10
    assert store.memory.get("mark") is None


def test_a_second_pass_brings_what_moved_here_and_keeps_what_moved_there(source, store, migrate):
    names = ("here", "there", "both", "gone here", "gone there")
    runs = {name: begin(source).history.id for name in names[:3]}
    pruned = end(begin(source))
    for name in names:
        source.memory.set(name, "old")
    migrate()
    for side, mine, at in ((source, "here", 10), (store, "there", 20)):
        for name in (mine, "both"):
            side.open(runs[name]).append({"type": "steady", "at": at})
            side.memory.set(name, mine)
        side.memory.delete(f"gone {mine}")
        side.memory.set("new on both", mine)
    store.prune(-1)

    problems = "\n".join(migrate().problems)
    assert [store.open(run).history.entries[-1]["at"] for run in runs.values()] == [10, 20, 20]
    assert [*map(store.memory.get, names)] == ["here", "there", "there", None, None]
    assert problems.count("both here and in the cluster") == 3
    assert all(name in problems for name in (runs["both"], "'both'", "'new on both'"))
    with pytest.raises(Missing):
        store.open(pruned)
    assert "\n".join(migrate().problems) == problems


def test_a_run_that_the_cluster_has_begun_by_the_same_key_is_not_run_twice(source, store, migrate):
    ours, theirs = (begin(side, key="tick").history.id for side in (source, store))
    [problem] = migrate().problems
    assert (ours in problem, theirs in problem, ids(store)) == (True, True, [theirs])


def test_damage_is_reported_and_left_where_it_is(source, store, migrate):
    bad, newer, torn = (begin(source).history.id for _ in range(3))
    source.memory.set("k", 1)
    [value] = source.root.glob("memory/*/*")
    value.write_text("garbage")
    (source.root / "damaged").mkdir()
    (source.root / "damaged" / "earlier.json").touch()
    changes = {bad: (b'"workflow"', b"\xff"), newer: (b'"format":1', b'"format":2')}
    for run, change in {**changes, torn: (b"\n}}\n", b'\n,"2": {"ty')}.items():
        path = source.root / "runs" / f"{run}.json"
        path.write_bytes(path.read_bytes().replace(*change))
    source.close()
    (source.root / "index.sqlite").write_bytes(b"not a database" * 100)

    problems = "\n".join(migrate().problems)
    assert all(
        name in problems for name in (bad, f"{newer}.json has format 2", value.name, "earlier")
    )
    assert (ids(store), store.index.owner(torn)) == ([torn], torn)


def test_it_refuses_while_the_source_is_in_use(source, store, migrate):
    run = begin(source).history.id
    for using in (source.serving(), source.lock(run, "drive")):
        with using, pytest.raises(Refused, match="still using"):
            migrate()
    assert ids(store) == []
    (source.root / "locks" / "serve-bot").touch()  # left by a kill
    assert migrate().counts["run", "copied"] == 1


def test_after_sigkill_it_finishes_the_job(site, postgres, databases, store):
    with closing(LocalStore(site.state, time.time, print)) as source:
        done, waiting = {end(begin(source)) for _ in range(5)}, begin(source).history.id
        source.memory.set("k", 1)
    join(site, url := databases.urls[""])
    with psycopg.connect(url) as blocker:  # holds it up in the middle of its last transaction
        blocker.execute("INSERT INTO nodbot.ids VALUES (%s, '')", [waiting])
        process = site.spawn("migrate")
        eventually(lambda: postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        process.kill()
        process.wait()
        blocker.rollback()
    assert set(ids(store)) == done
    again = site("migrate", "--json")
    assert (again.code, again.json["runs"]) == (0, {"copied": 1, "kept": 5})
    assert (set(ids(store)), store.memory.get("k")) == ({*done, waiting}, 1)
