"""Gets a draft message: from the model if there is one and it answers, else from code."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nodbot import Context, Flow, Prompt, StepFailed
from nodbot.tools import prompt_text, sentences, setting, t
from nodbot.tools.changes import Change

from ..review.parts import BYTES_PER_TOKEN, INSTRUCTIONS, split
from . import messages
from .messages import Message


def draft(ctx: Context, change: Change, earlier: Sequence[str] = ()) -> Flow[Message]:
    """`earlier` are the messages that were turned down. The draft differs from them."""
    types = setting(ctx, "commit")["types"]

    def plain(note: str) -> Message:
        return Message(messages.plain(change.files, types, earlier), "code", note)

    if not (model := ctx.model):
        return plain(t("commit.no_model"))
    try:
        reply, partial = yield from _ask(change, model.context, types, earlier)
    except StepFailed as error:
        return plain(t("commit.model_failed", cause=str(error)[:500]))
    text = messages.from_draft(reply, types)
    if not text or text in earlier:
        return plain(t("commit.nothing_new"))
    notes = [t("commit.by_model")]
    if partial:
        notes += [t("commit.saw_part")]
    if count := sum(bool(file.skip) for file in change.files):
        notes += [t("commit.saw_names", count=count)]
    return Message(text, "model", sentences(notes))


def _ask(
    change: Change, context: int, types: list[str], earlier: Sequence[str]
) -> Flow[tuple[Any, bool]]:
    """The reply, and whether the model saw only a part. If it is too much, it gets a quarter."""

    def prompt(data: str, partial: bool) -> Prompt[Any]:
        text = prompt_text("commit", types=types, partial=partial, earlier=bool(earlier))
        schema = messages.draft_schema(types)
        return Prompt(text, schema, data=data, name="draft_message", fresh=bool(earlier))

    data, partial = _material(change, context, earlier)
    try:
        return (yield from prompt(data, partial)), partial
    except StepFailed as error:
        quarter = len(data.encode()) // BYTES_PER_TOKEN // 4
        less, partial = _material(change, min(context, (quarter + INSTRUCTIONS) * 3 // 2), earlier)
        if error.type != "Overflow" or len(less) >= len(data):
            raise
    return (yield from prompt(less, partial)), partial


def _material(change: Change, context: int, earlier: Sequence[str]) -> tuple[str, bool]:
    """What the model is shown, and whether some of the diff did not fit."""
    room = context * 3 // 4  # the rest is for the list of files and the earlier drafts
    parts = split(change, room)
    if partial := len(parts) > 1:
        parts = split(_openings(change, max(part.size for part in parts) * 3 // 4), room)
    pieces = [messages.listing(change.files, context // 150), *(part.text for part in parts[:1])]
    pieces += [f"A draft that was turned down:\n{text[: context // 30]}" for text in earlier[-3:]]
    return "\n\n".join(pieces), partial


def _openings(change: Change, size: int) -> Change:
    """The first lines of each file's diff, so that one large file does not crowd out the rest."""
    files = [file for file in change.files if not file.skip]
    share = max(size // len(files), 300)
    cut = [replace(f, patch=f.patch[: f.patch.rfind("\n", 0, share) + 1]) for f in files]
    return replace(change, files=cut)
