"""Has each of a review's models read the change, all side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from nodbot import Context, Flow, Parallel, Prompt, StepFailed
from nodbot.tools import Model, answerers, prompt_text
from nodbot.tools.changes import Change

from .claims import Claims, Sighting, checked
from .parts import BYTES_PER_TOKEN, Part, split

HALVINGS = 4  # of a part that is too long for its model


@dataclass
class Reader:
    """One model's reading. `name` is under `[models]`, or None for the workflow's own model.

    `failed` has the cause for each file that it did not read to its end. `dropped` counts its
    findings about files that it was not shown, and `answered` the parts that it read.
    """

    name: str | None
    model: Model
    seen: list[Sighting] = field(default_factory=list)
    failed: dict[str, StepFailed] = field(default_factory=dict)
    dropped: int = 0
    answered: int = 0


def read_all(
    ctx: Context, readers: Sequence[Reader], change: Change, *, earlier: bool, fresh: bool
) -> Flow[None]:
    """Fills in the readers. With `earlier`, the change is what is new since a review."""
    files = {file.path: file for file in change.files}
    layouts = {size: _lay_out(change, size) for size in {r.model.context for r in readers}}
    todo = [(reader, part) for reader in readers for part in layouts[reader.model.context][1]]
    halvings = 0

    def prompt(reader: Reader, part: Part) -> Prompt[Claims]:
        guidelines, parts = layouts[reader.model.context]
        partial = len(parts) > 1 or halvings > 0
        text = prompt_text("review", partial=partial, earlier=earlier, guidelines=guidelines)
        return Prompt(text, Claims, data=part.text, name="review", model=reader.name, fresh=fresh)

    while asked := todo:
        outcomes = yield from Parallel(prompt(*pair) for pair in asked).outcomes()
        todo = []
        for (reader, part), outcome, by in zip(
            asked, outcomes, answerers(ctx, len(asked)), strict=True
        ):
            if not isinstance(outcome, StepFailed):
                seen = [checked(claim, part, files) for claim in outcome.findings]
                _note(reader, seen, by.name, by.templates.get("review"))
            elif outcome.type == "Overflow" and halvings < HALVINGS and (halves := part.halves()):
                todo += [(reader, half) for half in halves]
            else:
                reader.failed |= dict.fromkeys(part.paths, outcome)
        halvings += 1


def _lay_out(change: Change, context: int) -> tuple[str, list[Part]]:
    """Guidelines are repeated in every part, so they get a tenth of the window at most."""
    guidelines = change.guidelines.strip().encode()[: context * BYTES_PER_TOKEN // 10]
    parts = split(change, context - len(guidelines) // BYTES_PER_TOKEN)
    return guidelines.decode(errors="ignore"), parts


def _note(reader: Reader, seen: list[Sighting | None], by: str, template: str | None) -> None:
    reader.answered += 1
    reader.dropped += seen.count(None)
    for finding, line in filter(None, seen):
        reader.seen.append(Sighting(replace(finding, models=(by,), template=template), line))
