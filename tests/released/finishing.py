"""What this release must do with a stored state, whichever store holds it."""

import json
import math
from collections import Counter

from nodbot_handlers.schedules.ticker import Ticker
from tests.released.stories import OWN, STORIES, play
from tests.released.world import FOLDER
from tests.support import eventually


def finish(world):
    store = world.app.store
    before = {name: store.open(run).history for name, run in world.runs.items()}
    assert Ticker(world.app).tick() == math.inf, "the schedule was paused"
    with world.serving():
        for name, old in before.items():
            try:
                _finish(world, name, old)
            except AssertionError as error:
                end = store.open(old.id).history.end
                error.add_note(f"This breaks a promise, in the stored run {name}: {end}")
                raise
        eventually(lambda: not store.index.unsent())
    others = [h for h in store.histories() if h.status != "done" and h.workflow != "cancelled"]
    assert [(h.workflow, h.status) for h in others] == []
    deeds = Counter((FOLDER / "deeds.txt").read_text("utf-8").splitlines())
    assert {deed: count for deed, count in deeds.items() if count != 1} == {}, "done twice"
    assert (deeds["filed"], deeds["followed up"], world.reports) == (1, 1, [])


def _finish(world, name, old):
    story, app = STORIES[name], world.app
    assert old.status == story.status, f"it is {old.status}"
    if (asked := old.question) and not asked.verdict:
        assert _buttons(world, asked) or not _in_slack(old, asked), "it has no card"
        app.engine.advance(old.id)
        assert world.rested(old.id).questions[asked.id].open, "its question was withdrawn"
    run = play(world, story.later, old.id, world.runs)
    eventually(lambda: (found := world.rested(run)).ended or found.question)
    new = world.rested(run)
    fresh = [q.title for id, q in new.questions.items() if id not in old.questions]
    assert len(fresh) == story.asks, f"it asks {fresh}"
    assert new.status == story.ends, f"it is {new.status}"
    if name in OWN:  # their code is the same, so only the engine could tell a step from itself
        added = new.entries[len(old.entries) :]
        assert "rewind" not in [entry["type"] for entry in added], "it was rewound"
    if name == "undelivered":
        eventually(lambda: world.hook.events)
    seen = story.sees(world, new.end.get("result"))
    assert seen == story.outcome, f"it gave {seen!r}"
    assert not (asked and _buttons(world, asked)), "its old card still has buttons"


def _in_slack(history, question):
    return any(to.kind == "slack" for to in history.first_card(question).to)


def _buttons(world, question):
    return [m for m in world.slack.messages if question.id in json.dumps(m.controls)]
