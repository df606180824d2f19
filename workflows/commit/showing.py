"""The card that is approved. It holds all that the approval is bound to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nodbot import Card, Context, Section
from nodbot.tools import Tone, aside, marks, spent, t
from nodbot.tools.changes import Change
from nodbot.tools.commits import Destination, Snapshot
from nodbot.tools.commits.trailers import one_line
from nodbot.tools.findings import Finding

from ..review import showing as review
from ..review.examining import Examined
from ..review.verdicts import listed
from .messages import Message, listing

MOST_FILES = 50
MOST_FINDINGS = 20


@dataclass(frozen=True)
class Proposal:
    """`findings` are those of `examined`, with their ids."""

    repo: str
    snapshot: Snapshot
    change: Change
    destination: Destination | None
    examined: Examined | None
    findings: list[Finding]


def question(proposal: Proposal) -> str:
    about = {"repo": proposal.repo, "branch": proposal.snapshot.branch}
    if proposal.destination:
        return t("commit.question_push", **about)
    return t("commit.question", **about)


def card(ctx: Context, proposal: Proposal, message: Message, why_again: str) -> Card:
    snapshot, change, to = proposal.snapshot, proposal.change, proposal.destination
    serious = [finding for finding in change.findings if finding.severity == "high"]
    examined, findings = proposal.examined, proposal.findings
    fields = {t("commit.branch"): snapshot.branch, t("commit.push"): _push(to)}
    ids = t("commit.ids", tree=snapshot.tree, parent=snapshot.parent or t("commit.no_parent"))
    sections = [
        *_findings(t("commit.serious"), serious, "bad"),
        *(review.sections(examined, findings) if examined else _by_rules_alone(change)),
        *_nested(change),
        *(_publishing(snapshot, to) if to else ()),
        Section(_files_title(snapshot), code=listing(change.files, MOST_FILES)),
        Section(t("commit.message"), message.note, code=message.text),
    ]
    return Card(
        title=t("commit.title", repo=proposal.repo),
        text=why_again,
        fields=fields | (review.risk_field(examined, findings) if examined else {}),
        sections=sections,
        diff=change.diff,
        footer="\n".join(filter(None, [ids, spent(ctx)])),
        buttons=marks.buttons(ctx, findings),
        tone="bad" if any(section.tone == "bad" for section in sections) else "plain",
    )


def _findings(title: str, findings: Sequence[Finding], tone: Tone) -> Iterator[Section]:
    if rows := [one_line(aside(finding.title, finding.place)) for finding in findings]:
        yield Section(title, listed(rows, "\n", MOST_FINDINGS), tone=tone)


def _by_rules_alone(change: Change) -> Iterator[Section]:
    if unread := [f for f in change.files if f.binary and not f.patch and f.status != "D"]:
        yield Section(t("commit.unread"), listing(unread, MOST_FINDINGS), tone="warning")
    if change.problems:
        yield Section(t("review.not_reviewed"), "\n".join(change.problems), tone="warning")
    lesser = [finding for finding in change.findings if finding.severity != "high"]
    yield from _findings(t("commit.findings"), lesser, "warning")


def _nested(change: Change) -> Iterator[Section]:
    """`git add` takes a clone in the checkout for a submodule, with a warning that nobody sees."""
    links = [f for f in change.files if f.status == "A" and f.new_mode == "160000"]
    if links and not any(file.path == ".gitmodules" for file in change.files):
        rows = [one_line(file.path) for file in links]
        yield Section(t("commit.nested"), listed(rows, "\n", MOST_FINDINGS), tone="warning")


def _files_title(snapshot: Snapshot) -> str:
    if snapshot.hooked:
        return t("commit.files_hooked")
    if snapshot.staged:
        return t("commit.files_staged")
    return t("commit.files_all")


def _push(to: Destination | None) -> str:
    if to is None:
        return t("commit.no_push")
    addresses = ", ".join(to.addresses)
    if to.becomes_upstream:
        return t("commit.push_new", to=to, addresses=addresses)
    return t("commit.push_to", to=to, addresses=addresses)


def _publishing(snapshot: Snapshot, to: Destination) -> Iterator[Section]:
    if to.branch != snapshot.branch:
        yield Section(
            t("commit.other_name"),
            t("commit.upstream_is", branch=snapshot.branch, to=to),
            tone="warning",
        )
    if to.unpushed:
        rows = [one_line(line)[:100] for line in to.newest_unpushed]
        if more := to.unpushed - len(rows):
            rows += [t("review.and_more", count=more)]
        title = t("commit.also_publishes", count=to.unpushed)
        yield Section(title, code="\n".join(rows), tone="warning")
