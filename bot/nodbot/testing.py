"""Run workflows in pytest: the real engine and store, with a scripted model and a clock you move.

    def test_release(tmp_path):
        with Harness(replies=[Notes(version="v2", text="...")]) as bot:
            run = bot.start(release, "shop")
            assert run.question.text == "Tag v2?"
            run.answer("yes")
            assert (run.result, run.effects) == ("Tagged v2", ["push_tag"])

`rehearse` does all that in one call, and then again with a restart after every step.
"""

from __future__ import annotations

import json
import shutil
import sys
import tempfile
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic_core import to_jsonable_python

from nodbot import app, arguments, loader
from nodbot.cards import Card, card_from_json, card_text
from nodbot.context import Model
from nodbot.definition import AnyWorkflow, Workflow
from nodbot.durations import Duration, seconds
from nodbot.errors import Refused, ServiceError, WorkflowError
from nodbot.models import Models
from nodbot.models.backend import Backend, Reply, Turn
from nodbot.network import Network
from nodbot.people import TERMINAL, Conversation, Person
from nodbot.replay import questions
from nodbot.replay.history import History
from nodbot.replay.report import report
from nodbot.runtime import hosting
from nodbot.runtime.engine import Engine
from nodbot.runtime.setup import Listener, Setup
from nodbot.settings.models import ModelSettings
from nodbot.settings.reading import validate
from nodbot.store import Journal, LocalStore

__all__ = ["By", "Harness", "Question", "Refused", "Run", "rehearse"]

Replies = Iterable[Any] | Callable[[str], Any]


@dataclass(frozen=True)
class Question:
    """An open question. `details` is its `card` as plain text, and `options` are the labels."""

    id: str
    text: str
    details: str
    options: list[str]
    card: Card
    default: str


@dataclass(frozen=True)
class By:
    """In `rehearse`'s answers: this person gives this value."""

    person: str
    value: Any


def _next_reply(replies: Replies, prompt: str) -> Any:
    if callable(replies):
        return replies(prompt)
    return next(iter(replies), ServiceError("The test has no scripted reply left for this prompt."))


class _Script(Models):
    """Stands in for the back end only, so replies are validated as real ones are."""

    def __init__(self, setup: Setup, replies: Replies, prompts: list[str]) -> None:
        super().__init__(setup.settings, Network(setup.settings.network), setup.masker)
        self._replies, self._prompts = replies, prompts

    def choose(self, workflows: Sequence[str] = ()) -> str:
        return super().choose(workflows) or "scripted"

    def describe(self, name: str | None) -> Model:
        return super().describe(name) or Model("scripted", 32768)

    def _named(self, name: str | None) -> ModelSettings:
        unset = ModelSettings.model_construct(model="scripted")
        return self._settings.models.get(name or "", unset).model_copy(update={"cache": False})

    def _backend(self, name: str | None) -> Backend:
        return self

    def check(self) -> str:
        return "scripted"

    def complete(self, turns: list[Turn], schema: dict[str, Any] | None) -> Reply:
        self._prompts.append(prompt := "\n\n".join(turn.text for turn in turns[1:]))
        reply = _next_reply(self._replies, prompt)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str) and (
            schema is None or reply.lstrip().startswith(("{", "[", "`"))
        ):
            return Reply(reply)
        return Reply(json.dumps(to_jsonable_python(reply)))


class _Host(Listener):
    def __init__(self) -> None:
        self.waiting: deque[str] = deque()
        self.after_step: Callable[[], None] = lambda: None

    def ready(self, run: str) -> None:
        self.waiting.append(run)

    def stepped(self) -> None:
        self.after_step()


class Harness:
    """A bot of its own, in a temporary folder.

    `replies` are the model's, in order, or a function from the prompt to its reply; an exception is
    raised. With none, there is no model. `settings` is the settings file as a dict. `replace` maps
    the name or function of a `Call` or `Effect` to the function that runs in its place. With
    `hosted`, runs start as an MCP host starts them, and `replies` answer each `Delegate` too.
    """

    def __init__(
        self,
        *,
        replies: Replies | None = None,
        settings: Mapping[str, Any] | None = None,
        replace: Mapping[Any, Callable[..., Any]] | None = None,
        hosted: bool = False,
    ) -> None:
        self.prompts: list[str] = []
        self._notes = {"hosted": True} if hosted else None
        self._folder = Path(tempfile.mkdtemp(prefix="nodbot-"))
        self._remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._now = time.time()
        self._replies = replies if replies is None or callable(replies) else iter(replies)
        self._replaced = {getattr(key, "__name__", key): fn for key, fn in (replace or {}).items()}
        self._host = _Host()
        self._driving: set[tuple[int, str]] = set()
        self._own: dict[str, AnyWorkflow] = {}
        self._engine = self._boot()
        self.configure(settings or {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._engine.store.close()
        self._remove()

    def configure(self, settings: Mapping[str, Any]) -> None:
        """Replace the settings, as an edit of the file would."""
        found = validate(settings, Path.cwd() / "nodbot.toml")
        self._loaded = loader.load(found.workflows, found).over(app.built_in_workflows())
        self._setup = app.make_setup(found, self._loaded, self._no_groups)
        if self._replies is not None:
            self._setup = replace(
                self._setup, models=_Script(self._setup, self._replies, self.prompts)
            )
        self.load()

    def load(self, *workflows: AnyWorkflow) -> None:
        """Add workflows. One with a known name replaces it, as an edit of its file would."""
        for workflow in workflows:
            module = sys.modules.get(workflow.fn.__module__)
            beside = [w for w in vars(module).values() if isinstance(w, Workflow)] if module else []
            self._own = {w.name: w for w in beside} | self._own | {workflow.name: workflow}
        self._setup = replace(self._setup, workflows=loader.Library(self._own).over(self._loaded))

    def start(
        self, workflow: AnyWorkflow | str, /, *args: Any, by: str | None = None, **kwargs: Any
    ) -> Run:
        """Start a run, as the operator or as the person `by`, and drive it until it rests."""
        if not isinstance(workflow, str):
            self.load(workflow)
        found = self._setup.workflows.for_run(
            workflow if isinstance(workflow, str) else workflow.name
        )
        person, here = self._person(by), Conversation(TERMINAL)
        self._setup.access.require_start(person, found)
        scope = self._engine.scope(person, here, Path.cwd())
        scope.by_program |= bool(self._notes)
        stored = arguments.bind(found, args, kwargs, scope)
        journal = self._engine.start(found, stored, person, here, notes=self._notes)
        run = Run(self, journal.history.id, by)
        self._settle()
        return run

    def run(self, id: str) -> Run:
        """A run that another one started."""
        return Run(self, id, None)

    def wait(self, duration: Duration) -> None:
        """Move the clock on. Each timer on the way fires at its own time."""
        end = self._now + seconds(duration)
        while True:
            self._host.waiting += self._engine.store.index.due(self._now)
            self._settle()
            due = self._engine.store.index.next_timer(self._now)
            if due is None or due > end:
                break
            self._now = due
        self._now = end

    def restart(self) -> None:
        """Forget all but the state folder."""
        self._engine.store.close()
        self._engine = self._boot()

    def _boot(self) -> Engine:
        store = LocalStore(self._folder, lambda: self._now, print)
        engine = Engine(store, lambda: self._setup, lambda: self._now)
        engine.side_by_side = 1  # so that scripted replies come in list order
        engine.listener, engine.replaced = self._host, self._replaced
        return engine

    def _person(self, name: str | None) -> Person:
        if name is None:
            return self._setup.access.operator()
        if ":" in name:
            return self._setup.access.person(name)
        known = self._setup.settings.people.get(name)
        return self._setup.access.person([*(known.ids(name) if known else ()), f"slack:{name}"][0])

    @staticmethod
    def _no_groups(group: str) -> Set[str]:
        raise WorkflowError(
            f"{group} is a Slack user group. In a test, use a group from the settings."
        )

    def _settle(self) -> None:
        while self._host.waiting:
            run = self._host.waiting.popleft()
            if (driver := (threading.get_ident(), run)) in self._driving:
                continue  # an order from inside one of its steps, which it sees when that ends
            self._driving.add(driver)
            try:
                self._play_host(self._engine.advance(run))
            finally:
                self._driving.remove(driver)
            if self._engine.stopping.is_set():
                self.restart()
                self._host.waiting.appendleft(run)

    def _play_host(self, journal: Journal) -> None:
        """With no `replies`, the host never comes back."""
        offer, _ = hosting.hand_out(self._engine, journal)
        if offer and self._replies is not None:
            self.prompts.append(offer.entry["text"])
            reply = _next_reply(self._replies, offer.entry["text"])
            failed = isinstance(reply, Exception)
            given = (None, str(reply) or repr(reply)) if failed else (to_jsonable_python(reply), "")
            hosting.give(self._engine, journal, offer.number, *given)

    def _restart_after_each_step(self) -> None:
        self._host.after_step = lambda: self._engine.stopping.set()


class Run:
    """A run under test. Each property reads its journal afresh."""

    def __init__(self, harness: Harness, id: str, starter: str | None) -> None:
        self._harness, self.id, self._starter = harness, id, starter

    @property
    def _history(self) -> History:
        return self._harness._engine.store.open(self.id).history

    @property
    def status(self) -> str:
        return self._history.status

    @property
    def result(self) -> Any:
        """What the workflow returned, as JSON. Fails the test if the run is not done."""
        assert self.status == "done", repr(self)
        return self._history.end["result"]

    @property
    def error(self) -> str | None:
        return self._history.end.get("error")

    @property
    def question(self) -> Question:
        """Fails the test if none is open."""
        asked = self._history.question
        assert asked is not None, f"No question is open: {self!r}"
        control = asked.shown["control"]
        options = [
            questions.label(control, option["value"]) for option in control.get("options", ())
        ]
        card = card_from_json(asked.shown["details"])
        return Question(
            asked.id,
            asked.shown["text"],
            card_text(card),
            options,
            card,
            control.get("default", ""),
        )

    @property
    def said(self) -> list[str]:
        """Each message as plain text. One that was updated appears once, as it now is."""
        entries = (message.entry for message in self._history.messages.values())
        return [card_text(card_from_json(e["card"])) for e in entries if e["type"] == "say"]

    @property
    def steps(self) -> list[dict[str, Any]]:
        """As `--json` prints them."""
        return list(report(self._history)["steps"])

    @property
    def effects(self) -> list[str]:
        """The name of the effect, for each time that one was begun."""
        return [e["name"] for e in self._history.entries if e["type"] == "intent"]

    def answer(
        self, value: Any, *, by: str | None = None, comment: str = "", question: str | None = None
    ) -> None:
        """Answer as the starter, or as `by`. Raises `Refused` if it does not count."""
        harness, person = self._harness, self._harness._person(by or self._starter)
        verdict = harness._engine.answer(
            question or self.question.id, to_jsonable_python(value), person, "test", comment
        )
        harness._settle()
        if not verdict.counted:
            raise Refused(verdict.text)

    def cancel(self) -> None:
        self._order(self._harness._engine.cancel)

    def retry(self) -> None:
        self._order(self._harness._engine.retry)

    def resume(self) -> None:
        self._order(lambda run, person: self._harness._host.ready(run))

    def _order(self, order: Callable[[str, Person], object]) -> None:
        order(self.id, self._harness._person(self._starter))
        self._harness._settle()

    def __repr__(self) -> str:
        history = self._history
        detail = history.end.get("error") or (history.question and history.question.shown["text"])
        return f"<Run of {history.workflow}: {history.status}{f', {detail}' if detail else ''}>"


def rehearse(
    workflow: AnyWorkflow | str,
    /,
    *args: Any,
    by: str | None = None,
    answers: Sequence[Any] = (),
    replies: Sequence[Any] | Callable[[str], Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    replace: Mapping[Any, Callable[..., Any]] | None = None,
    reset: Callable[[], object] | None = None,
    hosted: bool = False,
    **kwargs: Any,
) -> Run:
    """Run the workflow to its end twice: straight through, then with a restart after every step.

    Fails the test unless both have the same outcome, messages, steps and effects. An answer may be
    a function of the `Question`. When the answers run out, the clock moves on to each timer.
    `reset` is called before each pass, to put back what the effects change. Gives the second run.
    """
    now, passes = time.time(), []
    for restarts in (False, True):
        if reset:
            reset()
        harness = Harness(replies=replies, settings=settings, replace=replace, hosted=hosted)
        harness._now = now
        if restarts:
            harness._restart_after_each_step()
        run = harness.start(workflow, *args, by=by, **kwargs)
        _play(harness, run, deque(answers))
        passes.append(_outcome(run))
    for name, straight in passes[0].items():
        restarted = passes[1][name]
        assert straight == restarted, (
            f"With restarts, the run's {name} differed.\n"
            f"Straight through: {straight}\nWith restarts:    {restarted}"
        )
    return run


def _play(harness: Harness, run: Run, answers: deque[Any]) -> None:
    for _ in range(100_000):
        history = run._history
        if history.question and answers:
            given = answers.popleft()
            given = given(run.question) if callable(given) else given
            if isinstance(given, By):
                run.answer(given.value, by=given.person)
            else:
                run.answer(given)
        elif history.status == "waiting" and history.due is not None:
            harness.wait(max(0, history.due - harness._now) + 0.001)
        else:
            break
    assert run._history.ended, f"The run did not end: {run!r}"
    assert not answers, f"These answers were never asked for: {list(answers)}. {run!r}"


def _outcome(run: Run) -> dict[str, str]:
    history = run._history
    found = {
        "rewinds": [e["position"] + 1 for e in history.entries if e["type"] == "rewind"],
        "status": (history.status, history.end.get("error")),
        "steps": [(s.kind, s.name, s.status) for s in history.steps()],
        "effects": [(e["name"], e["input"]) for e in history.entries if e["type"] == "intent"],
        "messages": run.said,
        "result": history.end.get("result"),
    }
    # Ids are new on each pass.
    started = [s.value for s in history.steps() if s.kind == "start" and s.value]
    texts = {name: repr(value) for name, value in found.items()}
    for id in (history.id, history.start["files"], *history.questions, *started):
        texts = {name: text.replace(id, "ID") for name, text in texts.items()}
    return texts
