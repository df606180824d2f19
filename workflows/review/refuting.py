"""The second pass: a model tries to refute each finding. It can only change a score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from nodbot import Flow, Parallel, Prompt, StepFailed
from nodbot.tools import prompt_text
from nodbot.tools.diffs import FileDiff
from nodbot.tools.findings import Finding

from .claims import Sighting, cut
from .parts import around
from .readers import Reader

MOST = 20  # findings in one review
REACH = 40  # lines of the diff on either side


class Ruling(BaseModel):
    reason: Annotated[str, Field(max_length=400), cut(400)] = ""
    verdict: Literal["upheld", "refuted", "unknown"]


def challenge(
    judge: Reader, found: Sequence[Sighting], files: Mapping[str, FileDiff], *, fresh: bool
) -> Flow[list[Sighting]]:
    """The same findings, of which the first that have a line are judged. `judge` notes failures."""
    prompts: dict[int, Prompt[Ruling]] = {}
    for at, (finding, line) in enumerate(found):
        if line and finding.evidence != "not_found" and len(prompts) < MOST:
            case = _case(finding, around(files[finding.path], line, judge.model.context, REACH))
            prompts[at] = Prompt(
                prompt_text("refute"),
                Ruling,
                data=case,
                name="refute",
                model=judge.name,
                fresh=fresh,
            )
    outcomes = (yield from Parallel(prompts.values()).outcomes()) if prompts else []
    judged = list(found)
    for at, ruling in zip(prompts, outcomes, strict=True):
        finding, line = found[at]
        if isinstance(ruling, StepFailed):
            judge.failed[finding.path], ruling = ruling, Ruling(verdict="unknown")
        rebuttal = " ".join(ruling.reason.split()) if ruling.verdict == "refuted" else ""
        judged[at] = Sighting(replace(finding, second_pass=ruling.verdict, rebuttal=rebuttal), line)
    return judged


def _case(finding: Finding, code: str) -> str:
    where = f"line {finding.line}" if finding.line else "a removed line"
    return f"{code}\n\nThe claim, about {where}: {finding.quote}\n{finding.title}\n{finding.detail}"
