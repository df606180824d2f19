"""The steps that approve or merge a merge request, at one commit and no other."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from nodbot.context import Context
from nodbot.errors import Futile, NotDone, Refused, UsageError
from nodbot.i18n import t
from nodbot.tools import rules, screening
from nodbot.tools.forges.base import MergeRequest, checking
from nodbot.tools.reviews import ledger
from nodbot.tools.targets import Target


def _commit(text: str) -> str:
    # A shorter id could be forged for another commit.
    if not re.fullmatch("[0-9a-f]{12,64}", commit := text.strip().lower()):
        raise UsageError(t("review.needs_commit"))
    return commit


CommitId = Annotated[str, AfterValidator(_commit)]


@dataclass(frozen=True)
class Standing:
    mr: MergeRequest
    name: str
    title: str
    merged: bool


def look_at_mr(ctx: Context, target: Target, commit: str) -> Standing:
    """Refuses unless it is at `commit`, and merged there or open with the reviewed target."""
    with ctx.tools.forge(target.forge) as forge:
        found = forge.fetch(target.project, target.number)
    if not found.mr.head.startswith(_commit(commit)):
        raise Futile(t("review.head_moved", target=target.name, old=commit[:8]))
    if found.state == "closed":
        raise Refused(t("review.closed", target=target.name))
    # With another target, the same commit can bring in changes that no review has shown.
    reviewed = ledger.load(ctx, ledger.key_of(target.forge, target.project, target.number)).target
    if found.state == "open" and reviewed not in ("", found.mr.target):
        raise Futile(t("forge.retargeted", name=target.name, old=reviewed, new=found.mr.target))
    title = screening.mask(found.title, rules.load(ctx.tools.settings.review), ctx.tools.masker)
    return Standing(found.mr, target.name, title, found.state == "merged")


def approve_head(ctx: Context, standing: Standing) -> None:
    with ctx.tools.forge(standing.mr.forge) as forge:
        forge.approve(standing.mr)


def head_approved(ctx: Context, standing: Standing) -> None:
    with checking(), ctx.tools.forge(standing.mr.forge) as forge:
        if not forge.approved(standing.mr):
            raise NotDone


def merge_head(ctx: Context, standing: Standing) -> None:
    with ctx.tools.forge(standing.mr.forge) as forge:
        forge.merge(standing.mr)


def head_merged(ctx: Context, standing: Standing) -> None:
    with checking(), ctx.tools.forge(standing.mr.forge) as forge:
        if not forge.is_merged(standing.mr):
            raise NotDone
