"""The commands, for every surface. A handler says who typed what and where, and shows the reply.

Nothing here does slow work or talks to a platform: a command that is accepted is on disk when it
returns, and the engine's listener takes it from there.
"""

import re
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nodbot import arguments
from nodbot.app import App
from nodbot.cards import Card
from nodbot.definition import command_name
from nodbot.errors import NodbotError, UsageError
from nodbot.i18n import speaking, t
from nodbot.people import TERMINAL, Conversation, Person
from nodbot.replay import questions
from nodbot.replay.history import History, Json, Question
from nodbot_handlers import replies, words

LONGEST = 25_000
REMEMBER_EVENTS = 3600.0  # Slack's last retry comes after five minutes
_COMMENT = re.compile(r"(?:^|\s)(?:--|[—–])comment[=\s]\s*", re.I)


@dataclass(frozen=True)
class Upload:
    """A file that came with a message. `fetch` is called only if a run is to have it."""

    name: str
    fetch: Callable[[], Iterable[bytes]]


@dataclass(frozen=True)
class Request:
    """`key` is the platform's id for this delivery: a second one with the same key does nothing.

    `in_thread` is set when it was typed inside `conversation.thread`, not as that thread's root.
    """

    person: Person
    conversation: Conversation
    key: str | None = None
    in_thread: bool = False
    cwd: Path | None = None
    uploads: Sequence[Upload] = ()


@dataclass(frozen=True)
class Reply:
    """For the person who asked. With no `card`, the run's own messages are reply enough.

    `run` is the run that may now have work to do. `problems` is by field, for a form.
    """

    card: Card | None = None
    outcome: Literal["ok", "refused", "usage"] = "ok"
    run: str | None = None
    problems: dict[str, str] = field(default_factory=dict)


class Router:
    def __init__(self, app: App, own_commands: Sequence[str] = ()) -> None:
        """`own_commands` are the surface's, which a typo may have meant."""
        self._app, self._engine, self._own_commands = app, app.engine, own_commands
        self._in_flight: set[str] = set()
        self._lock = threading.Lock()
        self._commands: dict[str, Callable[[Request, list[str]], Reply]] = {
            "run": self._run,
            "runs": self._runs,
            "show": self._show,
            "resume": self._resume,
            "retry": self._retry,
            "cancel": self._cancel,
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
            request, lambda: self._answer(request, words.keyword(question), value, comment)
        )

    def decide(self, request: Request, question: str, yes: bool, comment: str = "") -> Reply:
        """`approve` or `reject`."""
        return self._guarded(
            request,
            lambda: self._yes_or_no(
                request, self._engine.question(words.keyword(question))[1], yes, comment
            ),
        )

    def _guarded(self, request: Request, work: Callable[[], Reply]) -> Reply:
        setup = self._app.setup()
        with speaking(setup.settings.language):
            try:
                return self._once(request.key, work) if request.key else work()
            except NodbotError as error:
                card = Card(text=setup.masker.text(str(error)), tone="warning")
                return Reply(card, "usage" if isinstance(error, UsageError) else "refused")

    def _once(self, key: str, work: Callable[[], Reply]) -> Reply:
        """The mark is made after the work, so that a delivery cut short by a kill is done again."""
        memory, mark = self._app.store.memory, f"nodbot:event:{key}"
        with self._lock:
            if key in self._in_flight:
                return Reply()
            self._in_flight.add(key)
        try:
            if memory.get(mark) or self._app.store.index.keyed(f"event:{key}"):
                return Reply()
            try:
                return work()
            finally:
                with suppress(NodbotError):
                    if not self._app.store.index.keyed(f"event:{key}"):  # a run is its own mark
                        memory.set(mark, True, REMEMBER_EVENTS)
        finally:
            self._in_flight.discard(key)

    def _line(self, request: Request, text: str) -> Reply:
        if len(text) > LONGEST:
            raise UsageError(t("usage.too_long", limit=LONGEST))
        text = words.tidy(text)
        found = words.split(text)
        while found and words.keyword(found[0].text) in ("nodbot", ""):
            found.pop(0)
        if not found:
            return self._help(request, [])
        name, rest = words.keyword(found[0].text), found[1:]
        if name in ("answer", "approve", "reject") and rest:
            return self._typed_answer(
                request,
                name,
                words.keyword(rest[0].text),
                text[rest[1].start :] if rest[1:] else "",
            )
        is_command = (
            name in self._commands
            or name == "answer"
            or self._app.setup().workflows.get(command_name(name))
        )
        if (not is_command or (not rest and name in ("cancel", "retry"))) and (
            reply := self._bare_answer(
                request, text, only_options=bool(is_command) or text[0] in "/／"
            )
        ):
            return reply
        if name == "answer":
            raise UsageError(t("usage.answer"))
        if name in self._commands:
            return self._commands[name](request, [word.text for word in rest])
        return self._run(request, [name, *(word.text for word in rest)])

    # Runs

    def _run(self, request: Request, rest: list[str]) -> Reply:
        if not rest:
            raise UsageError(t("usage.run"))
        setup, files = self._app.setup(), self._app.store.files
        workflow = setup.workflows.for_command(words.keyword(rest[0]), also=self.command_names)
        if "--help" in rest[1:]:
            return self._help(request, [workflow.name])
        setup.access.require_start(request.person, workflow)
        scope = self._engine.scope(request.person, request.conversation, request.cwd)
        owner = files.new_owner()
        try:
            if request.uploads and not arguments.takes_files(workflow):
                raise UsageError(t("usage.no_files", workflow=workflow.name))
            scope.uploads = [
                files.save(owner, upload.name, upload.fetch()) for upload in request.uploads
            ]
            args = arguments.parse(workflow, rest[1:], scope)
            if scope.uploads:
                raise UsageError(
                    t("usage.spare_file", workflow=workflow.name, name=scope.uploads[0].name)
                )
            command = " ".join(
                [workflow.name, *(f'"{w}"' if not w or " " in w else w for w in rest[1:])]
            )
            journal = self._engine.start(
                workflow,
                args,
                request.person,
                request.conversation,
                key=request.key and f"event:{request.key}",
                command=command,
                files=owner,
            )
        except BaseException:
            files.delete(owner)
            raise
        return Reply(run=journal.history.id)

    def _runs(self, request: Request, rest: list[str]) -> Reply:
        return Reply(
            replies.runs(
                self._engine, request.person, *replies.filters([words.keyword(w) for w in rest])
            )
        )

    def _show(self, request: Request, rest: list[str]) -> Reply:
        history = self._engine.open(_one_id("show", rest), request.person).history
        return Reply(replies.receipt(history, self._app.setup()))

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
        if rest and words.keyword(rest[0]) not in self.command_names:
            return Reply(replies.workflow_help(setup.workflows.for_command(words.keyword(rest[0]))))
        return Reply(replies.overview(setup, request.person))

    # Answers

    def _answer(self, request: Request, question: str, value: Json, comment: str = "") -> Reply:
        verdict = self._engine.answer(
            question, value, request.person, request.conversation.kind, comment
        )
        card = Card(text=verdict.text, tone="plain" if verdict.counted else "warning")
        return Reply(card, "ok" if verdict.counted else "refused", verdict.run, verdict.problems)

    def _typed_answer(self, request: Request, verb: str, id: str, text: str) -> Reply:
        value, *comment = _COMMENT.split(text, maxsplit=1)
        if verb != "answer":
            _, question = self._engine.question(id)
            return self._yes_or_no(
                request, question, verb == "approve", _unquoted(" ".join([value, *comment]))
            )
        if not value.strip():
            raise UsageError(t("usage.answer"))
        return self._answer(request, id, _unquoted(value), _unquoted("".join(comment)))

    def _yes_or_no(
        self, request: Request, question: Question, yes: bool, comment: str = ""
    ) -> Reply:
        control, word = question.shown["control"], "yes" if yes else "no"
        if word not in control and question.open:
            raise UsageError(
                t(
                    "usage.not_yes_or_no",
                    id=question.id,
                    how=replies.how_to_answer(question.id, control),
                )
            )
        return self._answer(request, question.id, control.get(word), comment)

    def _bare_answer(self, request: Request, text: str, *, only_options: bool) -> Reply | None:
        """Text with no command counts only when one question here is open to this person."""
        word = questions.fold(text.lstrip("/／"))
        yes_or_no = word in questions.YES or word in questions.NO
        here = [
            q
            for history, q in self._engine.waiting_for(request.person)
            if _shown_at(history, q, request)
        ]
        fitting = [q for q in here if _is_option(q, word)]
        if len(here) > 1 and (yes_or_no or fitting):
            listed = "\n".join(f"{q.id}: {q.slot.name}" for q in here[:10])
            raise UsageError(t("usage.which_question", questions=listed))
        if len(here) != 1:
            if yes_or_no:
                raise UsageError(t("usage.nothing_open"))
            return None
        [question] = here
        if fitting:
            return self._answer(request, question.id, word)
        if yes_or_no:
            return self._yes_or_no(request, question, word in questions.YES)
        if only_options or question.shown["control"]["kind"] == "choice":
            return None
        return self._answer(request, question.id, _unquoted(text))


def _one_id(command: str, rest: list[str]) -> str:
    if len(rest) != 1:
        raise UsageError(t("usage.one_run", command=command))
    return words.keyword(rest[0])


def _unquoted(text: str) -> str:
    found = words.split(text := text.strip())
    return found[0].text if len(found) == 1 and not text.startswith(("—", "–", "－")) else text


def _is_option(question: Question, word: str) -> bool:
    if question.shown["control"]["kind"] == "choice":
        with suppress(questions.Misfit):
            questions.read(question.shown["control"], word)
            return True
    return False


def _shown_at(history: History, question: Question, request: Request) -> bool:
    """Whether a card for it has arrived where this was typed. A receipt says where it landed."""
    here = request.conversation
    if here.kind == TERMINAL:
        return history.conversation == here
    for key, message in history.messages.items():
        for to, sent in (
            message.receipts.items() if key.startswith(f"question:{question.id}") else ()
        ):
            landed = sent["receipt"] or {}
            if (to.kind, landed.get("id")) == (here.kind, here.id) and (
                not request.in_thread or landed.get("thread") == here.thread
            ):
                return True
    return False
