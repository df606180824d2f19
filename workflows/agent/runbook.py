"""An agent for open-ended work: the model picks each action, and code decides whether it runs."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from nodbot import Call, Context, File, Flow, Prompt, Say, StepFailed, workflow
from nodbot.tools import (
    Refused,
    UsageError,
    functions,
    prompt_text,
    setting,
    shell,
    spent,
    t,
    vetted,
)

from . import showing
from .acting import Failed, Hands
from .actions import Finish, Item, Todo, offer
from .discipline import Broken, Circling, Discipline
from .transcript import SMALLEST, Transcript, cut, disarmed, room_for

USUAL_CONTEXT = 32768


@dataclass(frozen=True)
class Result:
    answer: str
    plan: list[Item]
    files: list[File]
    rounds: int
    reason: str


def _require_task(task: str) -> None:
    if not task.strip():
        raise UsageError(t("agent.no_task"))


@vetted(lambda args, scope: _require_task(args["task"]))
@workflow
def agent(ctx: Context, task: str, *, files: list[File] | None = None) -> Flow[Result]:
    """Have a model plan a task and carry it out, asking before it runs a command.

    TASK is all the words that you type. Attached files, and those named with --files, are copied
    into its folder.
    """
    return (yield from work(ctx, task, files, ()))


def work(
    ctx: Context, task: str, files: Sequence[File] | None, tools: Sequence[Callable[..., Any]]
) -> Flow[Result]:
    """Unless `files` is None, the folder may have some already, from an earlier call."""
    job, finish, made = Job(ctx, task, tools), None, list[File]()
    if files is not None:
        job.given = yield from Call(job.hands.desk.copy_in, list(files))
    try:
        finish = yield from job.take_rounds()
    finally:
        if job.rules.plan:  # otherwise nothing has run
            made = yield from job.hand_over(finish)
    reason = finish.reason if job.rules.open_items else ""
    return Result(finish.answer, job.rules.plan, made, job.round, reason)


class Job:
    def __init__(self, ctx: Context, task: str, tools: Sequence[Callable[..., Any]]) -> None:
        _require_task(task)
        self.ctx, self.task, self.settings = ctx, disarmed(task.strip()), setting(ctx, "agent")
        named = [
            functions.named(ctx.tools.settings.workflows, name) for name in self.settings["tools"]
        ]
        self.schema, own = offer(bool(self.settings["searxng"]), *named, *tools)
        context = model.context if (model := ctx.model) else USUAL_CONTEXT
        if (room := room_for(context, self.task, len(own))) < SMALLEST:
            raise Refused(t("agent.no_room", context=context))
        self.rules, self.seen = Discipline(), Transcript(room)
        self.hands = Hands(ctx, self.settings, own, self.seen)
        self.round, self.given = 0, dict[str, str]()
        # A run may call the agent more than once, and each call has its own card.
        self._card = "plan:" + hashlib.sha256(ascii((task, str(ctx.now))).encode()).hexdigest()[:8]

    def take_rounds(self) -> Flow[Finish]:
        while self.round < self.settings["rounds"]:
            self.round += 1
            action, before = (yield from self._next_action()), self.rules.plan
            try:
                self.rules.admit(action)
                if isinstance(action, Finish):
                    return action
                if not isinstance(action, Todo):
                    result = yield from self.hands.act(action)
                elif self.rules.plan != before:
                    yield from Say(showing.plan(self.rules.plan), key=self._card)
                    result = "The plan is updated."
                else:
                    result = "The plan is as it was."
                self.rules.ran(action)
            except Broken as rule:
                result = f"Refused: {rule}"
            except (Failed, Refused) as error:
                result = f"Failed: {cut(str(error), self.seen.head)}"
            except Circling:
                raise _stop(t("agent.circling", tool=action.tool)) from None
            self.seen.add(action, result)
        raise _stop(t("agent.out_of_rounds", count=self.round))

    def _next_action(self) -> Flow[Any]:
        while True:
            text = prompt_text(
                "agent",
                task=self.task,
                answers=self.seen.answers(),
                round=self.round,
                rounds=self.settings["rounds"],
                today=f"{self.ctx.now:%Y-%m-%d}",
                shell=shell.name(),
                search=bool(self.settings["searxng"]),
                reminder=self.rules.reminder_due,
            )
            files = dict.fromkeys([*reversed(self.hands.written), *self.given])
            data = self.seen.data(self.rules.plan, files)
            try:  # fresh, or a task that went wrong would go the same way when it is given again
                reply = yield from Prompt(text, self.schema, data=data, name="agent", fresh=True)
            except StepFailed as failure:
                if failure.type != "Overflow" or self.seen.room // 2 < SMALLEST:
                    raise
                self.seen.room //= 2
            else:
                return reply.action

    def hand_over(self, finish: Finish | None) -> Flow[list[File]]:
        written = self.hands.written
        delivery = yield from Call(self.hands.desk.deliver, list(written), self.given)
        left = self.rules.open_items
        yield from Say(showing.ending(finish, left, delivery, written, spent(self.ctx)))
        return delivery.files


def _stop(why: str) -> StepFailed:
    """The same kind of failure as a model's or a budget's, so that a caller catches only one."""
    return StepFailed(why, type="Stopped", step="agent")
