"""A crash: code finds what happened and where, and a model may say why."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from nodbot import Call, Context, Flow, Folder, Prompt, Say, Start, StepFailed, workflow
from nodbot.tools import Scope, UsageError, labelled, prompt_text, sentences, spent, t, vetted
from nodbot.tools.dumps.crash import Crash
from nodbot.tools.dumps.folders import find_dumps, mark_seen
from nodbot.tools.dumps.reading import Source, examine, split
from nodbot.tools.dumps.seen import Explanation, count_crash, recall, remember

from .showing import Triage, card, evidence

LONGEST, MOST_STEPS = 800, 5


@dataclass(frozen=True)
class Started:
    """The ids of the runs that each read one dump, and how many are left for the next look."""

    started: list[str]
    waiting: int = 0


def _all_of_a_kind(args: dict[str, Any], scope: Scope) -> None:
    if len({source["is_folder"] for source in args["file"]}) > 1:
        raise UsageError(t("dump.folder_or_files"))


@vetted(_all_of_a_kind)
@workflow(open=True)
def dump(ctx: Context, file: list[Source]) -> Flow[Triage | Started | None]:
    """Say where and why a program crashed.

    FILE is a Windows dump, a core file and its executable, or a debugger's output, which you can
    also paste. Given a folder, it reads each dump that is new there.
    """
    if any(source.is_folder for source in file):
        return (yield from _look_in(ctx, file))
    if len(file) > 1 and len(groups := (yield from Call(split, file))) > 1:
        started = []
        for group in groups:
            started.append((yield from Start(dump, group)))
        return Started(started)

    crash = yield from Call(examine, ctx, file)
    found = Triage(**vars(crash))
    if crash.signature:
        seen = yield from Call(count_crash, ctx, crash.signature)
        found.seen, found.since = seen.count, seen.since
    if crash.exception or crash.signature:
        yield from _explain(ctx, crash, found)
    yield from Say(card(found, spent(ctx)))
    return found


def _explain(ctx: Context, crash: Crash, found: Triage) -> Flow[None]:
    model = ctx.model
    if crash.signature:
        # It fails while another run asks about the same crash. The pauses outlast that run's claim.
        with suppress(StepFailed):
            found.explanation = yield from Call(recall, ctx, crash.signature, bool(model)).retry(8)
    if found.explanation or not model:
        return
    try:
        asking = Prompt(prompt_text("dump"), Explanation, data=evidence(crash), name="dump")
        said = yield from asking.timeout("5m")
        steps = [step.strip()[:LONGEST] for step in said.next_steps if step.strip()]
        found.explanation = Explanation(said.cause.strip()[:LONGEST], steps[:MOST_STEPS])
        found.model = model.name
    except StepFailed as error:
        found.model_error = str(error)
    if crash.signature:
        yield from Call(remember, ctx, crash.signature, found.explanation)


def _look_in(ctx: Context, sources: list[Source]) -> Flow[Started | None]:
    started, waiting = [], 0
    for folder in (Folder(source.name, source.path) for source in sources):
        found = yield from Call(find_dumps, ctx, folder)
        for key, file in found.ready.items():
            try:
                started.append((yield from Start(dump, [file], key=key)))
            except StepFailed as error:
                yield from Say(labelled(file.name, error))
        if keys := [*found.ready, *found.ignored]:
            yield from Call(mark_seen, ctx, folder, keys)
        waiting += found.waiting
    if ctx.starter.unattended:
        return None  # each dump's run speaks for itself
    summary = t("dump.started", count=len(started)) if started else t("dump.nothing_new")
    yield from Say(sentences([summary, t("dump.waiting", count=waiting)]) if waiting else summary)
    return Started(started, waiting)
