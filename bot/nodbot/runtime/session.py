"""One replay of one run, and the way from it to the journal."""

from __future__ import annotations

import copy
import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, tzinfo
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from pydantic_core import to_jsonable_python

from nodbot import arguments, log, unyielded
from nodbot.cards import Card, card_to_json
from nodbot.context import Context
from nodbot.definition import AnyWorkflow, Workflow
from nodbot.errors import NodbotError, NotDone, Overflow, WorkflowError
from nodbot.i18n import shortened, speaking, t
from nodbot.inputs import File
from nodbot.people import distinct
from nodbot.replay.history import Entry, Json
from nodbot.replay.replayer import Differ, Next, Replay, Task
from nodbot.replay.report import report
from nodbot.replay.values import Unstorable
from nodbot.steps import Flow
from nodbot.store import Journal

if TYPE_CHECKING:
    from nodbot.runtime.engine import Engine

LARGEST, SMALL = 256 * 2**20, 1024  # a journal is held in memory while its run is driven


def stand_in(name: str, error: str) -> AnyWorkflow:
    """For a run that exists only to say why the workflow of this name could not be started."""

    def unstartable() -> Flow[None]:
        yield from ()
        raise NodbotError(error)

    workflow = Workflow(unstartable, open=False, exclusive=None)
    workflow.name = name
    return workflow


def _size(value: Json) -> int:
    if isinstance(value, list | dict):
        return len(json.dumps(value, ensure_ascii=False))
    return len(value) if isinstance(value, str) else 0


class Session:
    """A `dry` session records nothing, so it needs no lock."""

    def __init__(self, engine: Engine, journal: Journal, *, dry: bool = False) -> None:
        self.engine, self.journal, self.history = engine, journal, journal.history
        self.store, self.clock, self.setup = engine.store, engine.clock, engine.setup()
        name, error = self.history.workflow, self.history.start.get("unstartable")
        workflow = (
            stand_in(name, error) if error else self.setup.workflows.for_history(self.history)
        )
        self.seen = len(self.history.entries)  # the length at which the last decision was made
        self.files = engine.files_of(self.history)
        self._dry, self._fresh = dry, True
        self._names: dict[str, str] = {}  # steps' names, masked once
        context, args = Context(self), self.history.start["args"]
        self.replay = Replay(
            lambda: arguments.begin(workflow, args, context), self.history, self.setup.masker
        )

    @contextmanager
    def active(self) -> Iterator[None]:
        with self.files.active():
            try:
                with speaking(self.history.language), log.about(self.history.id):
                    yield
            finally:
                self.replay.close()

    def next(self) -> Next:
        """What has to happen now. Decisions about it hold only while the journal stays as it is."""
        move, history = self.replay.next(), self.history
        self.seen = len(history.entries)
        position, count = history.differences
        if count and self._fresh and position in history.slots and not isinstance(move, Differ):
            self.decide("steady")
        self._fresh = False
        return move

    def record(self, type: str, task: Task | None = None, /, **fields: Json) -> None:
        """Add a fact, whatever else has happened meanwhile."""
        self.journal.append(self._entry(type, task, fields))

    def decide(self, type: str, task: Task | None = None, /, **fields: Json) -> None:
        """Add a decision, unless the journal has grown since it was made: then raise `Conflict`."""
        self.journal.append(self._entry(type, task, fields), self.seen)
        self.seen += 1

    def make_room(self, value: Json) -> None:
        """Count a result or a card. A small one always fits, so that clean-up can go on."""
        if (size := _size(value)) > SMALL:
            if self._held + size > LARGEST:
                raise Unstorable(t("limits.full_run", limit=LARGEST >> 20))
            self._held += size

    @cached_property
    def _held(self) -> int:
        return sum(_size(e.get("value") or e.get("card")) for e in self.history.entries)

    def _entry(self, type: str, task: Task | None, fields: dict[str, Json]) -> Entry:
        entry = {"type": type, "at": self.clock()}
        if task is not None:
            kind, name, fingerprint, given = task.identity
            if name not in self._names:
                self._names[name] = self._brief(name, 80)
            entry |= {"position": task.position, "kind": kind, "fingerprint": fingerprint}
            entry |= {"name": self._names[name], "input": self._brief(given, 200)}
        return entry | fields

    def _brief(self, text: str, length: int) -> str:
        return shortened(self.setup.masker.text(text[: length + 1000]), length)

    def failure(self, error: BaseException) -> Json:
        plain = isinstance(error, NodbotError) and not isinstance(error, Overflow)
        kind = "NodbotError" if plain else type(error).__name__
        failure: Json = {"type": kind, "message": self._brief(str(error), 4000)}
        if not isinstance(error, NodbotError | NotDone) and (where := unyielded.raised_at(error)):
            failure["place"] = where
        if isinstance(error, NodbotError) and error.futile:
            failure["futile"] = True
        return failure

    def say(self, content: Card | str, **fields: Json) -> None:
        self.record("say", card=self.setup.masker.shown(card_to_json(content)), **fields)
        self.engine.listener.recorded(self.journal)

    def places(self, names: list[str], *, here: bool) -> list[Json]:
        named = [place for name in names for place in self.setup.access.conversations(name)]
        return [asdict(c) for c in distinct([*(self.history.audience if here else ()), *named])]

    # What `Context` asks for

    def read(self, name: str) -> Json:
        """A setting as this run first saw it. That it was absent is kept too."""
        if name not in self.history.reads:
            value = to_jsonable_python(self._setting(name), inf_nan_mode="null")
            if secret := self.setup.masker.first_known(value):
                raise WorkflowError(t("workflow.secret_in_setting", name=name, secret=secret))
            if self._dry:
                return value
            self.record("read", name=name, value=value, position=self.replay.position)
        return copy.deepcopy(self.history.reads[name]["value"])

    def _setting(self, name: str) -> Any:
        settings = self.setup.settings
        models, (first, *workflows) = self.setup.models, name.split(" ")
        if first == "model":
            return models.describe(models.choose(workflows))
        if name.startswith("models."):
            return models.describe(name.removeprefix("models."))
        if name == "vars":
            return list(settings.vars)
        if name.startswith("vars."):
            return settings.vars.get(name.removeprefix("vars."))
        return attrgetter(name)(settings)

    @cached_property
    def zone(self) -> tzinfo:
        name = self.history.start["timezone"]
        return ZoneInfo(name) if name else UTC

    def save(self, name: str, content: str | bytes) -> File:
        if isinstance(content, str):
            content = self.setup.masker.known(content).encode(errors="replace")
        return self.store.files.save(self.history.start["files"], name, [content])

    def survey(self) -> None:
        """Call it before looking at other runs. This one is private from then on."""
        if not self.history.surveyed:
            self.record("survey")

    def find_run(self, id: str) -> dict[str, Any] | None:
        self.survey()
        try:
            return copy.deepcopy(report(self.engine.open(id, self.history.starter).history))
        except NodbotError:
            return None

    def list_runs(
        self, workflow: str | None, status: str | None, limit: int
    ) -> list[dict[str, Any]]:
        self.survey()
        found = self.engine.runs(self.history.starter, workflow=workflow, status=status)
        return [report(history, steps=False) for history in itertools.islice(found, limit)]
