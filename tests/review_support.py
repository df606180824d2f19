"""A merge request, a bot, and a model that reports each line that says what its bug is."""

import re

import pytest

from nodbot import arguments
from nodbot.cards import card_from_json
from nodbot.people import Conversation
from nodbot.testing import Harness
from tests.fakes.github import FakeGitHub
from tests.fakes.gitlab import FakeGitLab
from tests.tools.support import no_pauses  # noqa: F401

WATCH = "schedule:watch"
PEOPLE = {
    "mei": {"slack": "U1", "gitlab": "Mei", "github": "@MEI"},
    "ann": {"slack": "U2", "gitlab": "ann.li", "github": "ann-li", "groups": ["leads"]},
    "bo": {"slack": "U3", "groups": ["leads"]},
}
PAY = "def pay(order):\n    share = order.total / 0  # BUG Divides by zero\n    return share\n"
TAX = "def tax(order):\n    return order.price * 19  # BUG Rate is not a fraction\n"
on_both = pytest.mark.parametrize("forge", [FakeGitLab, FakeGitHub], indirect=True)


class Model:
    """`words` is put before each title, `extra` joins each finding, and `error` is raised."""

    def __init__(self):
        self.words, self.extra, self.error, self.blind = "", {}, None, False

    def __call__(self, prompt):
        found, path = [], None
        for row in prompt.split("\n"):
            if heading := re.match(r"=== (\S+)", row):
                path = heading[1]
            elif (bug := re.match(r"(?:(\d+):\+|-)(.*# BUG (.*))", row)) and not self.blind:
                place = {"path": path, "line": bug[1], "quote": bug[2].strip()}
                said = {"title": self.words + bug[3], "detail": "Mend it.", "severity": "high"}
                found.append(place | said | self.extra)
        return self.error or {"findings": found}


class Bot(Harness):
    def __init__(self, forge, model, **settings):
        self.forge = forge
        super().__init__(replies=model)
        self.set(**settings)

    def set(self, post=None, **more):
        settings = self.forge.settings | {"people": PEOPLE} | more
        settings["repos"]["shop"] |= {"post": post} if post else {}
        self.configure(settings)

    def review(self, by="mei", **flags):
        return self.start("review", "123", by=by, **flags)

    def click(self, run, label, by="ann"):
        """Through the same parser as a chat's button."""
        [button] = [b for card in cards(run) for b in card.buttons if b.label == label]
        name, *words = button.command.split()
        person, here = self._person(by), Conversation("terminal")
        flow = self._setup.workflows.for_run(name)
        self._setup.access.require_start(person, flow)
        given = arguments.parse(flow, words, self._engine.scope(person, here))
        started = self._engine.start(flow, given, person, here).history.id
        self._settle()
        clicked = self.run(started)
        clicked._starter = by
        return clicked


def cards(run):
    entries = (message.entry for message in run._history.messages.values())
    return [card_from_json(e["card"]) for e in entries if e["type"] == "say" and e["card"]]


def states(run):
    return {finding["title"]: finding["state"] for finding in run.result["findings"]}


def visible(note):
    return re.sub(r"<!-- .* -->|\u2060", "", note.body)


@pytest.fixture
def forge(request, no_pauses):  # noqa: F811
    with getattr(request, "param", FakeGitLab)() as server:
        yield server


@pytest.fixture
def mr(forge):
    return forge.open_mr(files={"pay.py": PAY})


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def bot(forge, mr, model):
    with Bot(forge, model) as made:
        yield made
