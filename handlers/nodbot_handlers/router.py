"""The commands, for every surface. A handler says who typed what and where, and shows the reply.

Nothing here does slow work or talks to a platform: a command that is accepted is on disk when it
returns, and the engine's listener takes it from there.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from nodbot.app import App
from nodbot.cards import Card, Section
from nodbot.definition import command_name
from nodbot.errors import NodbotError, UsageError
from nodbot.i18n import speaking, t
from nodbot.replay.history import Json
from nodbot_handlers import holding, pasting, replies, schedules, signing_in, starting, words
from nodbot_handlers.answering import Answering
from nodbot_handlers.outgoing import digest
from nodbot_handlers.requests import Reply, Request, Upload, why_not

__all__ = ["Reply", "Request", "Router", "Upload"]

LONGEST = 25_000
REMEMBER_EVENTS = 3600.0  # Slack's last retry comes after five minutes


class Router:
    def __init__(self, app: App, own_commands: Sequence[str] = ()) -> None:
        """`own_commands` are the surface's, which a typo may have meant."""
        self._app, self._engine, self._own_commands = app, app.engine, own_commands
        self._answers = Answering(app)
        self._commands: dict[str, Callable[[Request, list[str]], Reply]] = {
            "run": self._run,
            "runs": self._runs,
            "show": self._show,
            "resume": self._resume,
            "retry": self._retry,
            "cancel": self._cancel,
            "schedules": partial(schedules.command, app),
            "login": partial(signing_in.command, app),
            "whoami": self._whoami,
            "help": self._help,
        }

    @property
    def command_names(self) -> list[str]:
        return [*self._commands, "answer", "approve", "reject", *self._own_commands]

    def handle(self, request: Request, text: str) -> Reply:
        """A line as it was typed, or a button's command."""
        return self._guarded(request, lambda: self._line(request, text))

    def command(self, request: Request, name: str, rest: Sequence[str]) -> Reply:
        """A command that a shell has split already."""
        return self._guarded(
            request,
            lambda: self._commands[name](
                request, [words.tidy(w) if w.startswith("<") else w for w in rest]
            ),
        )

    def answer(self, request: Request, question: str, value: Json, comment: str = "") -> Reply:
        """`value` is typed text, or the JSON from a control."""
        return self._guarded(
            request, lambda: self._answers.give(request, words.keyword(question), value, comment)
        )

    def decide(self, request: Request, question: str, yes: bool, comment: str = "") -> Reply:
        """`approve` or `reject`."""
        id = words.keyword(question)
        return self._guarded(request, lambda: self._answers.decide(request, id, yes, comment))

    def begin_form(self, request: Request, question: str) -> Reply:
        """Ask for the answer in conversation, a field at a time, where cards have no fields."""
        return self._guarded(request, lambda: self._answers.begin(request, words.keyword(question)))

    def _guarded(self, request: Request, work: Callable[[], Reply]) -> Reply:
        setup = self._app.setup()
        with speaking(setup.settings.language):
            try:
                return self._once(request.key, work) if request.key else work()
            except NodbotError as error:
                card = Card(text=setup.masker.text(why_not(error)), tone="warning")
                return Reply(card, "usage" if isinstance(error, UsageError) else "refused")

    def _once(self, key: str, work: Callable[[], Reply]) -> Reply:
        """The mark is made after the work, so that a delivery cut short by a kill is done again.

        A copy that comes meanwhile, to any server, waits: its acknowledgement would stand for the
        first one too.
        """
        store, mark = self._app.store, f"nodbot:event:{key}"
        with store.lock("bot", f"event-{digest(key)}"):
            if store.memory.get(mark) or starting.started(self._app, f"event:{key}"):
                return Reply()
            try:
                return work()
            finally:
                with suppress(NodbotError):
                    if not store.index.keyed(f"event:{key}"):  # a run is its own mark
                        store.memory.set(mark, True, REMEMBER_EVENTS)

    def _line(self, request: Request, text: str) -> Reply:
        request, text = pasting.pasted(request, text)
        if len(text) > LONGEST:
            raise UsageError(t("usage.too_long", limit=LONGEST))
        text = words.tidy(text)
        workflows = self._app.setup().workflows
        found = words.command_words(
            text, lambda word: workflows.get(command_name(word)) is not None
        )
        if not found:
            return (
                holding.take(self._app, request, "") if request.uploads else self._help(request, [])
            )
        typed, rest = words.keyword(found[0].text), found[1:]
        name = self._meaning(typed)
        is_command = name in (*self._commands, "answer") or bool(workflows.get(command_name(name)))
        reply = None
        if rest:
            tail = text[rest[1].start :] if rest[1:] else ""
            reply = self._answers.typed(request, typed, name, words.keyword(rest[0].text), tail)
        elif name == "answer":
            raise UsageError(t("usage.answer"))
        # Alone, "cancel" and "retry" are no commands, and may well be a question's options.
        if not reply and (not is_command or (not rest and name in ("cancel", "retry"))):
            reply = self._answers.bare(request, text, only_options=is_command)
        if reply:
            return reply
        if request.uploads and not is_command and text[0] not in "/／":
            return holding.take(self._app, request, text)
        if name in self._commands:
            return self._commands[name](request, [word.text for word in rest])
        return self._run(request, [name, *(word.text for word in rest)])

    def _meaning(self, word: str) -> str:
        """The command that a word stands for. A workflow of that very name comes first."""
        word = words.keyword(word)
        own = self._app.setup().workflows.get(command_name(word))
        return word if own else words.ALIASES.get(word, word)

    # Runs

    def _run(self, request: Request, rest: list[str]) -> Reply:
        rest, to = starting.take_places(rest)
        if not rest:
            raise UsageError(t("usage.run"))
        if (name := words.keyword(rest[0])) in self._own_commands:
            raise UsageError(t("usage.shell_only", name=name))
        workflow = self._app.setup().workflows.for_command(
            self._meaning(rest[0]), also=self.command_names
        )
        if "--help" in rest[1:]:
            return self._help(request, [workflow.name])
        return Reply(run=holding.start(self._app, request, workflow, rest[1:], to))

    def _runs(self, request: Request, rest: list[str]) -> Reply:
        return Reply(
            replies.runs(
                self._engine,
                request.person,
                *replies.filters(self._engine, [self._meaning(word) for word in rest]),
            ),
            private=True,
        )

    def _show(self, request: Request, rest: list[str]) -> Reply:
        ids = [word for word in rest if word.casefold() != "--yaml"]
        history = self._engine.open(_one_id("show", ids), request.person).history
        if ids != rest:
            from nodbot.tools.contracts import audit

            record = audit.as_yaml(history, self._app.setup().masker)
            return Reply(Card(sections=[Section(code=record)]), private=True)
        return Reply(replies.receipt(history, self._app.setup(), request.prefix), private=True)

    def _resume(self, request: Request, rest: list[str]) -> Reply:
        history = self._engine.show_again(
            _one_id("resume", rest), request.person, request.conversation
        ).history
        return Reply(
            None if history.question else Card(text=replies.standing(history)), run=history.id
        )

    def _retry(self, request: Request, rest: list[str]) -> Reply:
        run = self._engine.retry(_one_id("retry", rest), request.person).history.id
        return Reply(Card(text=t("reply.retrying", run=run)), run=run)

    def _cancel(self, request: Request, rest: list[str]) -> Reply:
        run = self._engine.cancel(_one_id("cancel", rest), request.person).history.id
        return Reply(Card(text=t("reply.cancelling", run=run)), run=run)

    def _whoami(self, request: Request, rest: list[str]) -> Reply:
        return Reply(replies.whoami(self._app.setup(), request.person, request.conversation))

    def _help(self, request: Request, rest: list[str]) -> Reply:
        setup = self._app.setup()
        if rest and (name := self._meaning(rest[0])) not in self.command_names:
            return Reply(replies.workflow_help(setup.workflows.for_command(name)))
        line = replies.command_help(name) if rest else None
        return Reply(line or replies.overview(setup, request.person))


def _one_id(command: str, rest: list[str]) -> str:
    if len(rest) != 1:
        raise UsageError(t("usage.one_run", command=command))
    return words.keyword(rest[0])
