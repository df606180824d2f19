"""Each release opens and finishes the runs that every earlier one left waiting."""

import ast
from contextlib import closing

import pytest

from nodbot import bundled
from nodbot.app import built_in_workflows
from nodbot.replay import replayer
from nodbot.replay.history import FORMAT, History
from nodbot.runtime.forecast import forecast
from nodbot.store import LocalStore
from tests.released import state
from tests.released.finishing import finish
from tests.released.stories import BUILT_IN, STORIES
from tests.released.world import FOLDER

NEVER_ASK = {"digest", "dump", "logs", "review-case", "watch", "watch-hook"}
ADVICE = f"Add a story to tests/released/stories.py, and run: {state.COMMAND}"
NEWEST = state.stored()[-len(state.LANGUAGES) :]
every = pytest.mark.parametrize("path", state.stored(), ids=lambda path: path.name)


@every
def test_every_run_is_finished_and_no_question_is_asked_again(path, monkeypatch):
    with state.unpacked(state.contents(path), monkeypatch) as world:
        if state.LANGUAGES[-1] in path.name:  # as from a backup, which leaves the index out
            (FOLDER / "state/index.sqlite").unlink()
        world.open()
        finish(world)


def places_of(step):
    for path in bundled.WORKFLOWS.rglob("*.py"):
        if f"{step}(".encode() in (code := path.read_bytes()):
            for node in ast.walk(ast.parse(code)):
                if isinstance(node, ast.Call) and getattr(node.func, "id", "") == step:
                    yield str(path), node.lineno


def test_the_newest_state_waits_at_every_question_of_every_built_in(monkeypatch):
    with state.unpacked(state.contents(NEWEST[0]), monkeypatch) as world:
        app = world.open()
        journals = [app.store.open(run) for name, run in world.runs.items() if name in BUILT_IN]
        asking = [journal for journal in journals if journal.history.question]
        tasks = filter(None, [forecast(app.engine, journal).task for journal in asking])
        reached = {(task.step._note.file, task.step._note.line) for task in tasks}
    waiting = {journal.history.workflow for journal in asking}
    assert set(built_in_workflows().workflows) - waiting == NEVER_ASK, ADVICE
    assert set(places_of("AskUser")) - reached == set(), ADVICE


@every
def test_a_run_that_stopped_at_any_effect_is_not_blocked(path, monkeypatch):
    """A run that is killed at an effect, or in doubt there, has the start of a finished journal."""
    reached, identify = set(), replayer.identify

    def noting(step, masker):
        reached.add((step._note.file, step._note.line))
        return identify(step, masker)

    monkeypatch.setattr(replayer, "identify", noting)
    with state.unpacked(state.contents(path), monkeypatch) as world:
        engine = world.open().engine
        with closing(LocalStore(FOLDER / "finished", engine.clock, pytest.fail)) as store:
            found = [
                (h.start["command"], forecast(engine, store.open(h.id))) for h in store.histories()
            ]
    blocked = [(run, one.reason) for run, one in found if one.outcome in ("blocks", "raises")]
    assert (blocked, len(found) >= len(world.runs)) == ([], True), "This breaks a promise."
    assert path not in NEWEST or set(places_of("Effect")) - reached == set(), ADVICE


def test_the_newest_state_has_every_type_of_entry(monkeypatch):
    with state.unpacked(state.contents(NEWEST[0]), monkeypatch) as world:
        store = world.open().store
        stored = {e["type"] for run in world.runs.values() for e in store.open(run).history.entries}
    assert {name[4:] for name in vars(History) if name[:4] == "_on_"} - stored == set(), ADVICE


def test_the_newest_state_has_this_format_and_every_story():
    found = [state.about(path) for path in NEWEST]
    assert [(a["format"], set(a["runs"])) for a in found] == [(FORMAT, set(STORIES))] * 2, ADVICE


@every
def test_a_state_is_small_and_has_nothing_of_the_machine_that_made_it(path):
    assert (path.stat().st_size < 100_000, state.strays(state.contents(path))) == (True, set())


def test_a_path_a_port_a_login_or_a_host_name_is_found():
    own = [b"/home/mei/x", b"/tmp/tmp1/x", b"127.0.0.1:4321", b"login:mei", b"build-7"]
    files = {"run": b" ".join([*own, b"/tmp/nodbot-released/east login:operator"])}
    assert state.strays(files, "build-7") == {("run", text) for text in own}


def test_a_stored_state_is_replaced_only_when_that_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "STATES", tmp_path)
    monkeypatch.setattr(state, "make", lambda language: {"made": b"first", "empty": None})
    state.main([])
    monkeypatch.setattr(state, "make", lambda language: {"made": b"second"})
    with pytest.raises(SystemExit, match="--replace"):
        state.main([])
    assert state.contents(state.stored()[0]) == {"made": b"first", "empty": None}
    state.main(["--replace"])
    assert state.contents(state.stored()[0]) == {"made": b"second"}
