"""One schedule: what it starts, where that speaks, and what is remembered of it."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass
from typing import Any

from nodbot import arguments
from nodbot.app import App
from nodbot.definition import AnyWorkflow, command_name
from nodbot.errors import NodbotError, UsageError, WorkflowError
from nodbot.i18n import t
from nodbot.people import SCHEDULE, Conversation, Person
from nodbot.replay.history import History, Json
from nodbot.runtime.endings import explain
from nodbot.runtime.session import stand_in
from nodbot.runtime.setup import Setup
from nodbot.runtime.streaks import recurring
from nodbot.store import Store
from nodbot_handlers import words
from nodbot_handlers.schedules.rules import Rule, rule_of


@dataclass
class Mark:
    """Change it only while `locked`."""

    rule: str = ""  # the id of the rule that a server last saw
    since: float = 0  # ticks up to here are dealt with
    phase: float = 0  # an interval counts from here
    paused_by: str = ""
    paused_at: float = 0

    @classmethod
    def load(cls, store: Store, name: str) -> "Mark":
        return cls(**store.memory.get(f"nodbot:schedule:{name}", {}))

    def save(self, store: Store, name: str) -> None:
        store.memory.set(f"nodbot:schedule:{name}", asdict(self))


def locked(store: Store) -> AbstractContextManager[None]:
    return store.lock("bot", "schedules")


class Schedule:
    """As the settings have it at one moment. It can be made however wrong they are."""

    def __init__(self, app: App, setup: Setup, name: str) -> None:
        self._app, self._setup, self.name = app, setup, name
        self.settings = given = setup.settings.schedules[name]
        self.starter = Person(f"{SCHEDULE}:{name}", name)
        self._conversation = Conversation(SCHEDULE, name)
        line = f"{given.run} {given.args}" if isinstance(given.args, str) else given.run
        first, *self._words = [word.text for word in words.split(line)] or [""]
        self._words += given.args if isinstance(given.args, list) else []
        table = given.args if isinstance(given.args, dict) else {}
        self._table = {key.replace("-", "_"): value for key, value in table.items()}
        self.workflow = command_name(words.keyword(first))
        if not setup.workflows.get(self.workflow):
            self.workflow = words.ALIASES.get(self.workflow, self.workflow)

    @property
    def command(self) -> str:
        typed = [*self._words, *self._named_words()]
        return self._setup.masker.text(arguments.as_typed(self.workflow, typed, {}))

    def rule(self) -> Rule:
        """Raises `SettingsError`."""
        return rule_of(self.settings, self._setup.settings.timezone)

    def problem(self) -> str:
        """Why it could not start now, if it could not."""
        try:
            self.rule()
            self.call()
        except NodbotError as error:
            return self._setup.masker.text(str(error))
        return ""

    def allows(self, person: Person) -> bool:
        """Raises `ServiceError` if a group cannot be looked up."""
        found = self._setup.workflows.get(self.workflow)
        return self._setup.access.may_start(person, self.workflow, found)

    def runs(self, status: str | None = None) -> Iterator[History]:
        """Newest first, without those that they started."""
        store = self._app.store
        rows = store.index.rows(workflow=self.workflow, status=status, starters=[self.starter.id])
        return filter(recurring, store.opened(rows))

    def busy(self) -> History | None:
        """A run that has not ended, and does not wait for a person."""
        # A timer may wake one between two looks.
        found = (run for status in ("running", "waiting", "running") for run in self.runs(status))
        return next((run for run in found if not run.ended and not run.question), None)

    def start(self, tick: float, key: str | None, *also: Conversation, **notes: Json) -> str:
        """Gives the run's id. Raises `NodbotError` if it cannot start."""
        return self._record(*self.call(), tick, key, *also, **notes)

    def fail(self, tick: float, key: str, error: NodbotError) -> None:
        """Record a run that fails at once, so that it is reported as any failure is."""
        text = self._setup.masker.text(str(error))
        self._record(stand_in(self.workflow, text), {}, tick, key, unstartable=text)

    def _record(
        self,
        workflow: AnyWorkflow,
        args: dict[str, Json],
        tick: float,
        key: str | None,
        *also: Conversation,
        **notes: Json,
    ) -> str:
        zone, places = self._setup.settings.timezone, []
        with suppress(UsageError):
            zone = self.rule().zone
        for name in self.settings.to:
            with suppress(WorkflowError):  # the others must hear of it
                places += self._setup.access.conversations(name)
        about = {"name": self.name, "tick": tick, "timezone": zone}
        return self._app.engine.start(
            workflow,
            args,
            self.starter,
            self._conversation,
            key=key and f"{self.starter.id}:{key}",
            command=self.command,
            also=[*places, *also],
            notes={"schedule": about, "timezone": zone, **notes},
        ).history.id

    def call(self) -> tuple[AnyWorkflow, dict[str, Json]]:
        """Its workflow and arguments. Raises `NodbotError`."""
        app, setup = self._app, self._setup
        for name in self.settings.to:
            setup.access.conversations(name)
        workflow = setup.workflows.for_command(self.workflow)
        scope = app.engine.scope(self.starter, self._conversation, app.config.parent)
        try:
            if self._table and not self._words:
                args = arguments.bind(workflow, (), self._table, scope)
            else:
                args = arguments.parse(workflow, [*self._named_words(), *self._words], scope)
        except NodbotError:
            raise
        except Exception as error:  # from a parameter's own validator
            raise UsageError(explain(error)) from None
        if secret := setup.masker.first_known(args):
            raise UsageError(t("usage.secret_argument", name=secret))
        return workflow, args

    def _named_words(self) -> list[str]:
        return [
            f"--{name.replace('_', '-')}={_word(item)}"
            for name, value in self._table.items()
            for item in (value if isinstance(value, list) else [value])
        ]


def every_schedule(app: App) -> list[Schedule]:
    setup = app.setup()
    return [Schedule(app, setup, name) for name in setup.settings.schedules]


def _word(value: Any) -> str:
    if isinstance(value, bool | dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)
