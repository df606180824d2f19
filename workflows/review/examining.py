"""The model's half of a review. Any workflow that has a `Change` can `yield from examine`."""

from dataclasses import dataclass, field

from nodbot import Context, Flow, Parallel, Prompt, StepFailed
from nodbot.tools import prompt_text
from nodbot.tools.changes import Change
from nodbot.tools.diffs import FileDiff
from nodbot.tools.reviews import reading
from nodbot.tools.rules import Finding

from .claims import Claims, checked, merged
from .parts import BYTES_PER_TOKEN, split


@dataclass(frozen=True)
class Examined:
    """`findings` are the rules' and the model's, ranked.

    `failed` gives the cause for each file that the model did not read to its end. `dropped` counts
    the model's findings about files that it was not shown. `answered` counts the parts it read.
    With `earlier`, it was spared what it had read before.
    """

    change: Change
    findings: list[Finding]
    model: str | None = None
    failed: dict[str, str] = field(default_factory=dict)
    dropped: int = 0
    answered: int = 0
    earlier: bool = False

    @property
    def complete(self) -> bool:
        """Whether a model read all of the change, and every rule ran."""
        change = self.change
        return change.complete and not change.problems and all(map(self.reviewed, change.files))

    @property
    def model_failed(self) -> bool:
        """Whether it was asked, and read nothing at all."""
        return bool(self.failed) and not self.answered

    def reviewed(self, file: FileDiff) -> bool:
        """Whether a model read all of this file's change."""
        return self.model is not None and not file.skip and file.path not in self.failed


def examine(
    ctx: Context, change: Change, read: reading.Read | None = None, *, must_answer: bool = False
) -> Flow[Examined]:
    """Have the model read the change, but for what it has `read`.

    A part that fails is recorded. Only with `must_answer` is it an error that all of them do.
    """
    if not (model := ctx.model):
        return Examined(change, change.findings)
    unread = reading.unread(change, read or {})
    earlier = [f for f in unread.files if not f.skip] != [f for f in change.files if not f.skip]
    # Guidelines are repeated in every part, so they get a tenth of the window at most.
    most = model.context * BYTES_PER_TOKEN // 10
    guidelines = change.guidelines.strip().encode()[:most].decode(errors="ignore")
    context = model.context - len(guidelines.encode()) // BYTES_PER_TOKEN
    if not (parts := split(unread, context)):
        return Examined(change, change.findings, model.name, earlier=earlier)
    outcomes = yield from Parallel(
        Prompt(
            prompt_text(
                "review", part=number, parts=len(parts), earlier=earlier, guidelines=guidelines
            ),
            Claims,
            data=part.text,
            name="review",
        )
        for number, part in enumerate(parts, 1)
    ).outcomes()

    files = {file.path: file for file in change.files}
    failed: dict[str, str] = {}
    claimed: list[Finding | None] = []
    for part, outcome in zip(parts, outcomes, strict=True):
        if isinstance(outcome, StepFailed):
            failed |= dict.fromkeys(part.paths, str(outcome))
        else:
            claimed += [checked(claim, part, files) for claim in outcome.findings]
    findings = merged([*change.findings, *filter(None, claimed)])
    answered = sum(not isinstance(outcome, StepFailed) for outcome in outcomes)
    if must_answer and not answered and isinstance(outcomes[0], StepFailed):
        raise outcomes[0]
    return Examined(change, findings, model.name, failed, claimed.count(None), answered, earlier)
