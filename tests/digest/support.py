"""A bot whose clock stands at a known morning, and commits made at given hours from it."""

import os
from datetime import UTC, datetime, timedelta

from nodbot import arguments
from nodbot.cards import card_from_json
from nodbot.people import SCHEDULE, Conversation
from nodbot.testing import Harness, Run

MORNING = datetime(2026, 3, 2, 9, 5, tzinfo=UTC)  # a Monday


def at(hours):
    return MORNING + timedelta(hours=hours)


def commit(checkout, title, hours):
    when = at(hours).isoformat()
    dates = {"GIT_AUTHOR_DATE": when, "GIT_COMMITTER_DATE": when}
    checkout.git("commit", "-q", "--allow-empty", "-m", title, env=os.environ | dates)


def no_chart(ctx, chart, spare):
    return ctx.save("digest.png", b"png"), {}


class Bot(Harness):
    def __init__(self, settings=None, replace=None, **options):
        super().__init__(
            settings={"timezone": "UTC"} | (settings or {}),
            replace={"draw_chart": no_chart} | (replace or {}),
            **options,
        )
        self._now = MORNING.timestamp()

    def until(self, hours):
        self.wait(at(hours).timestamp() - self._now)

    def begin(self, *words, by=None, where=None, settle=True, **options):
        """As if the words were typed there."""
        workflow, person = self._setup.workflows.for_run("digest"), self._person(by)
        where = where or Conversation("terminal")
        args = arguments.parse(workflow, words, self._engine.scope(person, where))
        run = Run(
            self, self._engine.start(workflow, args, person, where, **options).history.id, None
        )
        if settle:
            self._settle()
        return run

    def tick(self, hours, *words, name="morning", to=(), **options):
        """A schedule fires for that time; late, if the clock is past it."""
        if at(hours).timestamp() > self._now:
            self.until(hours)
        notes = {"schedule": {"name": name, "tick": at(hours).timestamp(), "timezone": "UTC"}}
        where = Conversation(SCHEDULE, name)
        return self.begin(
            *words, by=f"schedule:{name}", where=where, also=to, notes=notes, **options
        )


def card(run):
    [said] = [entry["card"] for entry in run._history.entries if entry["type"] == "say"]
    return card_from_json(said)


def sections(run):
    return {section.title: section.text.split("\n") for section in card(run).sections}


def titles(run, part="commits"):
    """In the order in which they happened."""
    found = [repo[part] or {"items": []} for repo in run.result["repos"]]
    return [item["title"] for listing in found for item in reversed(listing["items"])]


def window(run):
    """In hours from the morning."""
    ends = (datetime.fromisoformat(run.result[end]) for end in ("start", "end"))
    return tuple((end - MORNING) / timedelta(hours=1) for end in ends)
