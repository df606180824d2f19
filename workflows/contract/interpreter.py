"""Takes a contract's steps: query, preview, confirm, modify, read back, sync."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from nodbot import AskUser, Blocked, Call, Cancelled, Context, Effect, Flow, Say, StepFailed
from nodbot.tools import Refused, t
from nodbot.tools.approvals import approvers
from nodbot.tools.contracts import checking, expressions, reading, rules, sealing, using
from nodbot.tools.contracts.actions import failures
from nodbot.tools.contracts.expressions import NotYet, Unusable
from nodbot.tools.contracts.format import TOOLS, AnyStep, ConfirmStep, DiffStep, ModelStep, ToolStep
from nodbot.tools.contracts.opening import Contract
from nodbot.tools.contracts.rehearsing import Rehearsal, Trial
from nodbot.tools.contracts.using import Change, Use
from nodbot.tools.documents import State

from . import showing
from .board import Board
from .delegating import delegate

_COUNTED = ("network", "refused", "failed")  # by the circuit breaker


@dataclass(frozen=True)
class Result:
    """`outcome` is changed, unchanged, previewed, declined, or read if the steps only read."""

    template: str
    outcome: str
    target: str
    old: Any
    new: Any
    approvers: list[str]


class Over(Exception):
    """No later step is needed."""

    def __init__(self, outcome: str, why: str) -> None:
        self.outcome, self.why = outcome, why


class Lost(Exception):
    """The key no longer leads to the item that was meant."""


def carry_out(ctx: Context, contract: Contract) -> Flow[Result]:
    job = Job(ctx, contract)
    board = job.board
    try:
        yield from job.take_steps()
    except Over as over:
        yield from board.end(over.outcome, over.why)
    except Cancelled:
        yield from board.stop("skipped", t("contract.cancelled"))
        raise
    except (Unusable, reading.Misfit, Refused) as error:
        yield from board.stop("failed", str(error))
        raise
    except Blocked as error:
        yield from board.stop("blocked", str(error))
        raise
    except StepFailed as failure:
        yield from job.fail(failure)
    else:
        yield from board.end("changed" if board.written else "read")
    old, new = (state and state.value for state in (board.old, board.new))
    return Result(contract.template, board.outcome, board.target, old, new, board.approvers)


class Job:
    query: Use  # these are set by its step, which comes before any that needs them
    shown: Use  # the query, with its files as people call them

    def __init__(self, ctx: Context, contract: Contract) -> None:
        self.ctx, self.contract, self.steps = ctx, contract, contract.steps
        self.role, self.board = checking.roles(self.steps), Board(ctx, contract)
        self.results: dict[str, Any] = {}
        run = {"id": ctx.run.id, "starter": ctx.starter.name}
        self.known = {"params": contract.params, "steps": self.results}
        self.known["run"] = run | {"reverts": contract.undo and contract.undo.run}
        self.previews = 0
        self.using: Use | None = None  # whose failure the circuit breaker would count
        self.wrong = {
            at: why
            for at, step in enumerate(self.steps)
            if isinstance(step, ToolStep) and (why := rules.objection(contract.rules, step.tool))
        }

    def take_steps(self) -> Flow[None]:
        at = 0
        while at < len(self.steps):
            yield from self.refuse_wrong_tools(at)
            self.board.at = at
            try:
                self.results[self.steps[at].id] = yield from self.take(at)
                at += 1
            except StepFailed as failure:
                if at != self.role.modify or failures.kind(failure.type) != "conflict":
                    raise
                at = yield from self.start_over()
            except Lost as lost:  # a retry looks afresh
                yield from Call(using.give_up, self.ctx, str(lost)).named(self.steps[at].id)
                at = yield from self.start_over()

    def take(self, at: int) -> Flow[Any]:
        step, undo = self.steps[at], self.contract.undo
        if not self.applies(step):
            return self.board.mark("skipped", self.why_skipped(step))
        if undo and at < self.role.query:  # the same target, whatever a model would say today
            self.board.mark("skipped", t("contract.as_before", run=undo.run))
            return undo.before[step.id]
        if isinstance(step, DiffStep):
            return (yield from self.preview(step))
        yield from self.board.begin(waits=isinstance(step, ConfirmStep))
        if isinstance(step, ConfirmStep):
            result = yield from self.confirm(step)
        elif isinstance(step, ModelStep):
            data, real = self.fill(step.with_), self.fill(step.with_, real=True)
            result = yield from delegate(self.ctx, self.contract, step, data, real)
        elif at >= self.role.modify and self.contract.tools[step.tool].changes:
            result = yield from self.change(step, at == self.role.modify)
        else:
            result = yield from self.read(step, at == self.role.query)
        self.board.mark(*showing.how_it_went(step, result))
        return result

    def read(self, step: ToolStep, is_query: bool) -> Flow[Any]:
        use = Use(self.ctx, step.id, step.tool, self.arguments(step), self.contract.source)
        if is_query:
            self.query, self.board.before = use, dict(self.results)
            self.shown = replace(use, arguments=self.fill(step.with_))
        return (yield from self.attempt(use, Call(use.read).named(step.id)))

    def preview(self, step: DiffStep) -> Flow[Any]:
        board, found = self.board, self.results[self.query.step]
        old = using.state_of(self.query.tool, found)
        new = undo.old if (undo := self.contract.undo) else State(True, self.new_value(step, old))
        at_hand = [old.value, self.contract.params if self.contract.source else None]
        if sealing.marks(new.value) - sealing.marks(at_hand):
            raise Refused(t("contract.secret_gone"))
        board.preview(self.shown, found, old, new, (yield from self.rehearse(step, old, new)))
        self.previews += 1
        if old.equals(new):
            raise Over("unchanged", t("contract.same"))
        if self.contract.dry_run or not self.steps[self.role.modify :]:
            yield from Say(showing.preview(board, self.to_come()))
        if self.contract.dry_run:
            raise Over("previewed", t("contract.dry_run"))
        return {"old": old.value, "new": new.value}

    def rehearse(self, step: DiffStep, old: State, new: State) -> Flow[Rehearsal]:
        undo = self.contract.undo
        meant = undo.seen if undo else self.board.seen
        if self.query.tool not in TOOLS:
            return Rehearsal()
        writes = any(tool.writes for tool in self.contract.tools.values())
        trial = Trial(old, new, meant.undo if undo else None, writes)
        call = Call(self.query.rehearse, trial).named(step.id)
        seen: Rehearsal = yield from self.attempt(self.query, call)
        # Otherwise the new question shows the other item.
        if seen.within != meant.within and (undo or (meant.within and old.equals(new))):
            raise Lost(showing.lost(self.shown, new, meant, meant.old if undo else meant.new))
        return seen

    def new_value(self, step: DiffStep, old: State) -> Any:
        value = self.fill(step.diff.new, real=True)
        spelling = self.contract.spellings.get(expressions.parameter(step.diff.new))
        if self.query.tool.startswith("shell."):  # a command can only give text back
            return (spelling or expressions.as_text(value)).strip()
        return value if spelling is None else reading.like(old.value, value, spelling)

    def confirm(self, step: ConfirmStep) -> Flow[Any]:
        own, board = step.confirm, self.board
        agreed = yield from AskUser(
            expressions.as_text(self.fill(own.question)) or board.question,
            details=showing.preview(board, self.to_come()),
            approvers=own.approvers,
            quorum=own.quorum,
            allow_starter=own.allow_starter,
            expires=own.expires,
            remind=own.remind,
            escalate=(own.escalate_after, own.escalate_to) if own.escalate_after else None,
            to=own.to,
        )
        names = [person.name for person in approvers(self.ctx)]
        if not agreed:
            board.approvers = []
            board.mark("done", t("contract.declined_by", name=names[-1]))
            raise Over("declined", t("contract.declined_by", name=names[-1]))
        board.approvers = list(dict.fromkeys(board.approvers + names))
        return {"approvers": names}

    def change(self, step: ToolStep, previewed: bool) -> Flow[Any]:
        board, tool = self.board, self.contract.tools[step.tool]
        assert board.old and board.new
        state = {"value": board.new.value, "remove": not board.new.exists}
        state |= {"old": board.old.value, "existed": board.old.exists}
        names = self.contract.inherited[step.id]
        given = {k: v for k, v in (self.query.arguments | state).items() if k in names}
        change = Change(
            self.ctx,
            f"{step.id}/{self.previews}",
            step.tool,
            self.arguments(step) | given,
            self.contract.source,
            self.query,
            board.new,
            board.old if previewed else None,
            board.seen,
            undo.seen.undo if (undo := self.contract.undo) else None,
        )
        effect = Effect(change.make).named(step.id)
        if tool.checked or previewed:
            effect.check(change.check)
        try:
            result = yield from self.attempt(change, effect)
        except Cancelled:
            if tool.tidies:
                yield from Call(change.tidy).named(f"{step.id}: tidy")
            raise
        if previewed:
            board.written = True
            yield from self.attempt(change, Call(change.read_back).named(f"{step.id}: read-back"))
        return result

    def attempt(self, use: Use, step: Call[Any] | Effect[Any]) -> Flow[Any]:
        self.using = use
        result = yield from using.under(self.contract.rules, step)
        self.using = None
        return result

    def start_over(self) -> Flow[int]:
        """The target has changed since its preview, so the approval is void."""
        self.using = None
        if self.previews >= rules.attempts(self.contract.rules, "conflict"):
            why = t("contract.keeps_moving", count=self.previews)
            stop = Call(using.give_up, self.ctx, why, conflict=True)
            yield from stop.named(self.steps[self.role.modify].id)
        for step in self.steps[self.role.query :]:
            self.results.pop(step.id, None)
        self.board.start_over(self.role.query)
        return self.role.query

    def refuse_wrong_tools(self, start: int) -> Flow[None]:
        """As soon as it is sure that a step would need one, so that nothing is left half done."""
        for at, why in self.wrong.items():
            self.board.at, step = at, self.steps[at]
            with suppress(NotYet):
                if at >= start and self.applies(step):
                    stop = Call(using.wrong_tool, t("contract.step_blocked", why=why))
                    yield from stop.named(step.id)

    def fail(self, failure: StepFailed) -> Flow[None]:
        kind, why = failures.kind(failure.type), failures.cause(failure)
        if self.using and kind in _COUNTED:
            yield from Call(self.using.count_failure).named("circuit-breaker")
        blocked = failure.type in failures.BLOCKS or rules.blocks(self.contract.rules, kind)
        yield from self.board.stop("blocked" if blocked else "failed", why)
        raise (Blocked if blocked else Refused)(showing.stopped(self.board, why)) from failure

    def fill(self, value: Any, *, real: bool = False) -> Any:
        params = self.contract.params | (self.contract.paths if real else {})
        return expressions.fill(value, self.known | {"params": params})

    def arguments(self, step: ToolStep) -> dict[str, Any]:
        """Whatever opens a file gets its real path. A message or a request gets its name."""
        own = step.tool not in TOOLS
        return {k: self.fill(v, real=own or k == "file") for k, v in step.with_.items()}

    def applies(self, step: AnyStep) -> bool:
        return bool(self.fill(expressions.as_value(step.if_)))

    def why_skipped(self, step: AnyStep) -> str:
        """If it depends on a step that was skipped, for the same reason."""
        named = [name[:2] for name in expressions.names(expressions.as_value(step.if_))]
        rows = (r for r in self.board.rows if ("steps", r.id) in named and r.status == "skipped")
        own = t("contract.condition_false", condition=expressions.as_text(step.if_))
        return next((row.note for row in rows), own)

    def to_come(self) -> list[str]:
        """What a yes allows, with the arguments as far as they are known."""
        assert self.board.old and self.board.new
        change = {"old": self.board.old.value, "new": self.board.new.value}
        known = self.known | {"steps": self.results | {self.steps[self.role.diff].id: change}}
        lines = []
        for step in self.steps[self.role.modify :]:
            assert isinstance(step, ToolStep)
            if expressions.fill(expressions.as_value(step.if_), known, early=True):
                lines.append(showing.call(step, expressions.fill(step.with_, known, early=True)))
        return lines
