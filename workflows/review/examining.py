"""The models' half of a review. Any workflow that has a `Change` can `yield from examine`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from nodbot import Context, Flow, StepFailed
from nodbot.tools import Refused, model_named, setting, t
from nodbot.tools.changes import Change
from nodbot.tools.diffs import FileDiff
from nodbot.tools.findings import Finding, rank, ranked
from nodbot.tools.reviews import reading
from nodbot.tools.reviews.tracking import Tracked, track

from .agreeing import Vote, combined, groups
from .claims import Sighting, confidence
from .readers import Reader, read_all
from .refuting import challenge


@dataclass(frozen=True)
class Examined:
    """`findings` are the rules' and the models', ranked. Those under `threshold` are `folded`.

    `judge` made the second pass. With `earlier`, the `readers` were spared what had been read.
    """

    change: Change
    findings: list[Finding]
    folded: list[Finding] = field(default_factory=list)
    threshold: float = 0
    readers: list[Reader] = field(default_factory=list)
    judge: Reader | None = None
    earlier: bool = False

    @property
    def model(self) -> str | None:
        return ", ".join(dict.fromkeys(reader.model.name for reader in self.readers)) or None

    @property
    def answered(self) -> int:
        return sum(reader.answered for reader in self.readers)

    @property
    def dropped(self) -> int:
        return sum(reader.dropped for reader in self.readers)

    @cached_property
    def failed(self) -> dict[str, StepFailed]:
        """The cause for each file that no model read to its end."""
        causes = {path: why for one in self.readers for path, why in one.failed.items()}
        return {p: why for p, why in causes.items() if all(p in r.failed for r in self.readers)}

    @property
    def complete(self) -> bool:
        """Whether a model read all of the change, and every rule ran."""
        change = self.change
        return change.complete and not change.problems and all(map(self.reviewed, change.files))

    @property
    def model_failed(self) -> bool:
        """Whether they were asked, and read nothing at all."""
        return bool(self.failed) and not self.answered

    @property
    def over_budget(self) -> bool:
        return any(why.type == "OverBudget" for r in self.readers for why in r.failed.values())

    @property
    def worth_retrying(self) -> bool:
        """Not after a no to spending more, since that would only ask again."""
        return self.model_failed and not self.over_budget

    def reviewed(self, file: FileDiff) -> bool:
        """Whether a model read all of this file's change."""
        return bool(self.readers) and not file.skip and file.path not in self.failed

    def tracked(self, earlier: Sequence[Tracked] = ()) -> list[Tracked]:
        """All the findings, with ids. What was folded `earlier` lasts until all is read again."""
        whole = self.answered and not (self.earlier or self.failed)
        kept = [one for one in earlier if not (whole and one.state == "folded")]
        unread = {file.path for file in self.change.files if not self.reviewed(file)}
        return track(self.change, self.findings + self.folded, kept, self.threshold, unread)


def examine(
    ctx: Context,
    change: Change,
    read: reading.Read | None = None,
    *,
    must_answer: bool = False,
    fresh: bool = False,
    models: Sequence[str] | None = None,
) -> Flow[Examined]:
    """Have the models read the change, but for what has been `read`, and score what they find.

    `models` stand in for those of `[review]`. `fresh` passes the cache by. A part that fails is
    recorded. Only with `must_answer` is it an error that all of them do.
    """
    terms = setting(ctx, "review.scoring")
    names = terms["models"] if models is None else models
    examined = Examined(change, change.findings, threshold=terms["threshold"])
    if not (names or ctx.model):
        return examined
    readers = [_reader(ctx, name) for name in names or [None]]
    unread = reading.unread(change, read or {})
    earlier = [f for f in unread.files if not f.skip] != [f for f in change.files if not f.skip]
    yield from read_all(ctx, readers, unread, earlier=earlier, fresh=fresh)
    examined = replace(examined, readers=readers, earlier=earlier)
    if must_answer and examined.worth_retrying:
        raise next(iter(examined.failed.values()))

    found, judge = _scored(_merged(readers, change)), None
    if terms["refute"]:
        named = terms["refute"] if isinstance(terms["refute"], str) else readers[0].name
        judge, files = _reader(ctx, named), {file.path: file for file in change.files}
        found = _scored((yield from challenge(judge, found, files, fresh=fresh)))
    sure = [f for f, _ in found if f.confidence >= examined.threshold]
    folded = [replace(f, state="folded") for f, _ in found if f.confidence < examined.threshold]
    return replace(examined, findings=ranked(change.findings + sure), folded=folded, judge=judge)


def _reader(ctx: Context, name: str | None) -> Reader:
    if not (model := model_named(ctx, name)):
        raise Refused(t("model.unknown", name=name, hint=""))
    return Reader(name, model)


def _merged(readers: list[Reader], change: Change) -> list[Sighting]:
    def having_read(path: str) -> set[int]:
        return {n for n, reader in enumerate(readers) if path not in reader.failed}

    votes = (Vote(n, seen) for n, reader in enumerate(readers) for seen in reader.seen)
    return [
        combined(group, having_read(group[0].seen.finding.path))
        for group in groups(votes, change.findings)
    ]


def _scored(found: list[Sighting]) -> list[Sighting]:
    scored = (Sighting(replace(s.finding, confidence=confidence(s)), s.line) for s in found)
    return sorted(scored, key=lambda seen: rank(seen.finding))
