"""The model's half of a review. Any workflow that has a `Change` can `yield from examine`."""

from dataclasses import dataclass, field

from nodbot import Context, Flow, Parallel, Prompt, StepFailed
from nodbot.tools import prompt_text
from nodbot.tools.changes import Change
from nodbot.tools.diffs import FileDiff
from nodbot.tools.rules import Finding

from .claims import Claims, checked, merged
from .parts import split


@dataclass(frozen=True)
class Examined:
    """`findings` are the rules' and the model's, ranked.

    `failed` gives the cause for each file that the model did not read to its end. `dropped` counts
    the model's findings about files that it was not shown. `answered` counts the parts it read.
    """

    change: Change
    findings: list[Finding]
    model: str | None = None
    failed: dict[str, str] = field(default_factory=dict)
    dropped: int = 0
    answered: int = 0

    @property
    def complete(self) -> bool:
        """Whether a model read all of the change."""
        return self.change.complete and all(map(self.reviewed, self.change.files))

    @property
    def model_failed(self) -> bool:
        """Whether it was asked, and read nothing at all."""
        return bool(self.failed) and not self.answered

    def reviewed(self, file: FileDiff) -> bool:
        """Whether a model read all of this file's change."""
        return self.model is not None and not file.skip and file.path not in self.failed


def examine(ctx: Context, change: Change) -> Flow[Examined]:
    """Have the model read the whole change. A part that fails is recorded, and raises nothing."""
    if not (model := ctx.model):
        return Examined(change, change.findings)
    if not (parts := split(change, model.context)):
        return Examined(change, change.findings, model.name)
    outcomes = yield from Parallel(
        Prompt(
            prompt_text("review", part=number, parts=len(parts)),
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
    return Examined(change, findings, model.name, failed, claimed.count(None), answered)
