"""What can be done with runs: start, advance, answer, cancel and retry."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict
from itertools import islice, takewhile
from pathlib import Path

from nodbot import arguments
from nodbot.definition import AnyWorkflow
from nodbot.errors import Refused, TooMany, UsageError, WorkflowError
from nodbot.i18n import speaking, t
from nodbot.inputs import File, Scope
from nodbot.people import API, MCP, SCHEDULE, TERMINAL, Conversation, Person, distinct
from nodbot.replay.history import Entry, History, Json
from nodbot.replay.report import status_word
from nodbot.runtime import judge, posts, runner
from nodbot.runtime.looking import Looking
from nodbot.runtime.session import Session
from nodbot.runtime.setup import Listener, Setup
from nodbot.store import Conflict, Journal, RunFiles, Store
from nodbot.store.journal import Missing, Unreadable

MOST_STARTS, WITHIN = 1000, 600.0
_INHERITED = {"direct", "server", "uploads"}  # the notes that a run passes on to those it starts


class Engine(Looking):
    side_by_side = 4  # members of one `Parallel`

    def __init__(
        self, store: Store, setup: Callable[[], Setup], clock: Callable[[], float]
    ) -> None:
        super().__init__(store, setup, clock)
        self.listener = Listener()
        self.watchers: list[Callable[[History], None]] = []  # told each time a run comes to rest
        self.replaced: Mapping[str, Callable[..., object]] = {}  # by step name, in tests
        self.stopping = threading.Event()  # once set, no run begins another step
        self._effects = threading.Condition()
        self._effects_running = 0

    def scope(self, person: Person, conversation: Conversation, cwd: Path | None = None) -> Scope:
        setup = self.setup()
        by_program = person.unattended or conversation.kind == MCP
        person = setup.access.operator() if person.unattended else person
        repo = setup.access.channel_repo(conversation)
        return Scope(setup.settings, person, cwd, repo, engine=self, by_program=by_program)

    def start(
        self,
        workflow: AnyWorkflow,
        args: dict[str, Json],
        starter: Person,
        conversation: Conversation,
        *,
        key: str | None = None,
        command: str = "",
        files: str | None = None,
        parent: History | None = None,
        also: Sequence[Conversation] = (),
        notes: Mapping[str, Json] | None = None,
        named: Sequence[File] = (),
    ) -> Journal:
        """Record a new run; or, if one has this `key`, give that. The caller has checked access.

        Its messages go to `conversation`, and `also` to these. `notes` join its first entry.
        `named` are the files that it was given by path.
        """
        setup = self.setup()
        if secret := setup.masker.first_known(args):
            raise UsageError(t("usage.secret_argument", name=secret))
        key = setup.masker.known(key)
        trusted = starter.operator or conversation.kind == SCHEDULE
        if not trusted or (parent and parent.start["parent"]):
            self._require_pace(starter, key)
        files = files or self.store.files.new_owner()
        if parent:
            if parent.start["files"] in str(args):
                self.store.expect_run(files)
            args = self.store.files.hand_over(args, parent.start["files"], files)
            also = parent.audience
            inherited = {n: note for n, note in parent.start.items() if n in _INHERITED}
            notes = {**(notes or {}), **inherited}
        notes = {**(notes or {}), **self._take_along(workflow, args, named, files, parent)}
        places = distinct([conversation, *also])
        if workflow.personal:
            notes["personal"] = True
        quiet = starter.unattended or workflow.personal
        headed = [] if quiet else [c for c in places if c.kind not in (TERMINAL, API, MCP)]
        journal, created = self.store.create({
            "at": self.clock(),
            "workflow": workflow.name,
            "args": args,
            "command": setup.masker.text(command or workflow.name)[:500],
            "starter": asdict(starter),
            "conversation": asdict(conversation),
            "also": [asdict(place) for place in places[1:]],
            "to": [asdict(place) for place in headed],
            "language": setup.settings.language,
            "timezone": setup.settings.timezone,
            "key": key,
            "lane": arguments.lane(workflow, args),
            "files": files,
            "parent": parent and parent.id,
            **notes,
        })  # fmt: skip
        if created:
            self.listener.recorded(journal)
        else:
            self.store.files.delete(files)
        if journal.history.status == "running":
            self.listener.ready(journal.history.id)
        return journal

    def _require_pace(self, starter: Person, key: str | None) -> None:
        """A run counts for whoever started its parent, so this also ends runs that start runs."""
        index, now = self.store.index, self.clock()
        rows = index.rows(starters=[starter.id], before=(now, "zzzzzzz"))
        recent = takewhile(lambda row: row.started > now - WITHIN, rows)
        if next(islice(recent, MOST_STARTS - 1, None), None) and not (key and index.keyed(key)):
            minutes = int(WITHIN // 60)
            raise TooMany(
                t("limits.many_runs", name=starter.name, limit=MOST_STARTS, minutes=minutes)
            )

    def advance(self, run: str, *, wait: bool = True) -> Journal:
        """Drive the run until it ends or waits. With `wait=False`, raise `Busy` if another does."""
        with self.store.lock(run, "drive", wait=wait):
            journal = self.store.open(run)
            history, length = journal.history, len(journal.history.entries)
            if not history.ended:
                self._drive(journal)
            if len(history.entries) == length:
                journal.reindex()
        return self._came_to_rest(journal)

    def _came_to_rest(self, journal: Journal) -> Journal:
        history = journal.history
        self.listener.recorded(journal)
        self.rested(history)
        if history.ended and history.start["lane"]:
            for waiting in self.store.index.next_in_lane(history.start["lane"]):
                self.listener.ready(waiting)
        return journal

    def rested(self, history: History) -> None:
        for watch in self.watchers:
            watch(history)

    def _drive(self, journal: Journal) -> None:
        try:
            session = Session(self, journal)
        except WorkflowError:
            if not journal.history.cancel:
                raise  # the run stays as it is until its code is back
            with speaking(journal.history.language):
                note = t("run.no_clean_up")
            journal.append(
                {"type": "end", "at": self.clock(), "status": "cancelled", "error": note}
            )
            return
        with session.active():
            runner.drive(session)

    def answer(
        self,
        question: str,
        given: Json,
        person: Person,
        where: str,
        comment: str = "",
        how: str = "",
    ) -> judge.Verdict:
        return judge.judge(self, question, given, person, where, comment, how)

    def cancel(self, run: str, person: Person, why: str = "") -> Journal:
        """Ask the run to stop. It does so, through its clean-up, when it is next advanced."""

        def request(history: History) -> Entry | None:
            if history.status == "blocked":
                return {"type": "end", "status": "cancelled", "error": None}
            if history.ended:
                raise Refused(
                    t("run.already_ended", run=history.id, status=status_word(history.status))
                )
            cleaning = history.status == "running" and history.cancel_raised
            return None if history.cancel or cleaning else {"type": "cancel", "why": why}

        return self._order(run, person, request)

    def retry(self, run: str, person: Person) -> Journal:
        """Let a failed or blocked run go on from the step that failed."""

        def request(history: History) -> Entry:
            command = history.start["command"]
            if history.status not in ("failed", "blocked"):
                if history.ended:
                    raise Refused(
                        t(
                            "run.nothing_to_retry",
                            run=history.id,
                            status=status_word(history.status),
                            command=command,
                        )
                    )
                raise Refused(t("run.not_ended", run=history.id))
            if why := history.start.get("unstartable"):
                if not history.starter.unattended:
                    raise Refused(why)
                raise Refused(t("schedule.never_began", run=history.id, name=history.starter.name))
            if instead := posts.instead_of_retry(history):
                raise Refused(instead)
            setup = self.setup()
            workflow = setup.workflows.for_history(history)
            if not history.start["parent"]:
                setup.access.require_start(person, workflow)
            position, keep = history.end.get("redo", history.reach), history.end.get("keep", [])
            return {"type": "retry", "position": position, "keep": keep}

        return self._order(run, person, request)

    def show_again(self, run: str, person: Person, conversation: Conversation) -> Journal:
        """Put the run's open question, if it has one, into `conversation` once more."""
        journal = self.open(run, person)
        if (question := journal.history.question) and conversation.id:
            entry = {
                "type": "nudge",
                "at": self.clock(),
                "question": question.id,
                "why": "resume",
                "by": asdict(person),
                "to": [asdict(conversation)],
            }
            journal.append(entry)
            self.listener.recorded(journal)
        self.listener.ready(journal.history.id)
        return journal

    def _order(
        self, run: str, person: Person, request: Callable[[History], Entry | None]
    ) -> Journal:
        journal = self.open(run, person)
        history = journal.history
        if not self.may_order(history, person):
            raise Refused(t("run.not_yours", name=history.starter.name, run=history.id))
        while True:
            length = len(history.entries)
            with suppress(Conflict):
                if entry := request(history):
                    journal.append({**entry, "at": self.clock(), "by": asdict(person)}, length)
                self.listener.recorded(journal)
                self.listener.ready(history.id)
                return journal

    # For hosts. An engine whose steps run elsewhere replaces these, and `advance`.

    def set_going(self, run: str) -> History | None:
        """As `advance`, for a host that need not see it rest. None if the store will tell of it."""
        return self.advance(run, wait=False).history

    def overdue(self, now: float) -> list[str]:
        """The runs that a server must set going now."""
        return self.store.index.due(now)

    def working(self, queues: Sequence[str]) -> AbstractContextManager[Callable[[], None]]:
        """Take runs from these queues. Gives what to call each second; it raises if all is lost."""
        raise UsageError(t("cluster.no_section"))

    def checks(self) -> Iterator[tuple[str, Callable[[], str]]]:
        """For `doctor`, by name: each gives a few words, or raises."""
        return iter(())

    def files_of(self, history: History) -> RunFiles:
        return RunFiles(self.store.files)

    def _take_along(
        self,
        workflow: AnyWorkflow,
        args: Json,
        named: Sequence[File],
        owner: str,
        parent: History | None,
    ) -> dict[str, Json]:
        """Keep what other machines need of a new run's files. Gives notes for its first entry."""
        return {}

    # For the runner

    def ahead_of(self, history: History) -> str | None:
        """The run that must end before this one has its exclusive lane; None once it has it."""
        while ahead := self.store.index.take_turn(history.id, history.start["lane"]):
            try:
                other = self.store.open(ahead)
            except Missing:
                continue
            except Unreadable:
                return ahead
            if other.history.holds_lane:
                return ahead
            other.reindex()  # killed between its end and the index
        return None

    @contextmanager
    def effect_running(self) -> Iterator[None]:
        with self._effects:
            if self.stopping.is_set():
                raise Conflict  # the runner looks again, and sees that it must stop
            self._effects_running += 1
        try:
            yield
        finally:
            with self._effects:
                self._effects_running -= 1
                self._effects.notify_all()

    def stop(self, patience: float) -> bool:
        """Begin no more steps, and wait for running effects. False if one is still running."""
        with self._effects:
            self.stopping.set()
            return self._effects.wait_for(lambda: not self._effects_running, patience)
