"""Which merge requests need a review. Call these inside a step, but for `start_review`.

A run's key is the record that it was started, so any number of polls and hooks may look at once,
and a kill leaves nothing to put right.
"""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from nodbot.context import Context
from nodbot.errors import StoreError
from nodbot.inputs import Repo
from nodbot.people import SCHEDULE, Person
from nodbot.replay.history import History
from nodbot.settings.watch import WatchSettings
from nodbot.steps import Start
from nodbot.tools.forges.base import Listed
from nodbot.tools.reviews import ledger

PAUSES = (0, 0, 0, 3600, 6 * 3600)  # before each try, from the end of the last
QUICK_TRIES = PAUSES.count(0)
REMEMBERED = "730d"


class Behind(Exception):
    """The forge's list does not show the commit that its hook told of yet."""


@dataclass(frozen=True)
class Due:
    """`key` is the same for whoever finds this try at this head due."""

    target: str
    key: str


@dataclass(frozen=True)
class Stuck:
    target: str
    error: str


@dataclass
class _Tries:
    """Those that ended and left a head unreviewed. They are remembered, since runs are pruned."""

    count: int = 0
    ended: float = 0
    error: str = ""
    told: bool = False

    def add(self, run: History) -> None:
        theirs = run.status != "done" and any(
            "by" in entry and not Person(**entry["by"]).unattended for entry in run.entries
        )  # a person has cancelled, stopped or retried it
        self.count, self.ended = len(PAUSES) if theirs else self.count + 1, run.end["at"]
        self.error = (run.end.get("error") or self.error)[:500]
        self.told |= theirs or bool(run.end.get("error") and not run.end.get("quiet"))


@dataclass
class Found:
    """`due` has the latest change first. `stuck` and `left` are each given to one run only.

    `left` counts those that were open before the watch began, and wait for their next push.
    """

    open: int = 0
    due: list[Due] = field(default_factory=list)
    stuck: list[Stuck] = field(default_factory=list)
    left: int = 0


def forge_repos(ctx: Context) -> list[Repo]:
    repos = ctx.tools.settings.repos
    return [Repo(name, None, r.forge, r.project) for name, r in repos.items() if r.forge]


def list_due(ctx: Context, repo: Repo) -> Found:
    sign, listed = _list(ctx, repo)
    wanted = [mr for mr in listed if passes(ctx.tools.settings.watch, mr)]
    wanted.sort(key=lambda mr: (mr.updated, mr.number), reverse=True)
    old, first = _backlog(ctx, repo, wanted)
    found = Found(len(listed), left=len(old) if first else 0)
    for mr in wanted:
        if old.get(str(mr.number)) != mr.head[:12]:
            _consider(ctx, repo, f"{repo.name}{sign}{mr.number}", mr, found)
    return found


def find_due(ctx: Context, repo: Repo, number: int, head: str) -> Found:
    """The same for one merge request. Given a `head`, it raises `Behind` unless the list agrees."""
    sign, listed = _list(ctx, repo)
    mr = next((mr for mr in listed if mr.number == number), None)
    if head and not (mr and mr.head.startswith(head)):
        raise Behind
    found = Found(len(listed))
    if mr and passes(ctx.tools.settings.watch, mr):
        _consider(ctx, repo, f"{repo.name}{sign}{number}", mr, found)
    return found


def start_review(ctx: Context, due: Due) -> Start:
    """Nobody asked for it, whoever started the watch. A schedule's tells of failures itself."""
    step = Start("review", due.target, key=due.key)
    step._starter = ctx.starter if ctx.starter.unattended else Person(f"{SCHEDULE}:watch", "watch")
    step._quiet = ctx.starter.id.startswith(f"{SCHEDULE}:")
    return step


def failing_too(ctx: Context, names: list[str]) -> list[str]:
    """Of all that fail in this poll, the new ones, if the poll before it had failures too."""
    key = f"nodbot:failing:{ctx.starter.id}"
    kept = ctx.memory.get(key, {"run": "", "before": [], "now": []})
    before = kept["before" if kept["run"] == ctx.run.id else "now"]  # this step may be taken again
    if names != kept["now"]:
        ctx.memory.set(key, {"run": ctx.run.id, "before": before, "now": names})
    return [name for name in names if before and name not in before]


def passes(rules: WatchSettings, mr: Listed) -> bool:
    return (
        bool(mr.head)
        and (rules.drafts or not mr.draft)
        and _admits([re.sub(r"^(!?)@", r"\1", name) for name in rules.authors], [mr.author])
        and _admits(rules.labels, mr.labels)
        and _admits(rules.branches, [mr.target])
    )


def _admits(patterns: list[str], values: Iterable[str]) -> bool:
    def matches(pattern: str) -> bool:
        # Not fnmatch: "dependabot[bot]" is a name.
        shape = ".*".join(map(re.escape, pattern.strip().split("*")))
        return any(re.fullmatch(shape, value, re.I) for value in values)

    wanted = [pattern for pattern in patterns if not pattern.startswith("!")]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return (not wanted or any(map(matches, wanted))) and not any(map(matches, unwanted))


def _list(ctx: Context, repo: Repo) -> tuple[str, list[Listed]]:
    with ctx.tools.forge(repo.forge or "") as forge:
        return forge.sign, forge.open_requests(repo.project or "")


def _place(repo: Repo) -> str:
    return f"{repo.forge}:{repo.project}".casefold()


def _backlog(ctx: Context, repo: Repo, wanted: list[Listed]) -> tuple[dict[str, str], bool]:
    """The heads that the first look at this repository passed over, and whether this run did."""
    memory, key = ctx._session.store.memory, f"nodbot:backlog:{_place(repo)}"
    old = {str(mr.number): mr.head[:12] for mr in wanted[ctx.tools.settings.watch.backlog :]}
    kept = memory.get(key) or memory.update(key, lambda k: k or {"run": ctx.run.id, "heads": old})
    return kept["heads"], kept["run"] == ctx.run.id


def _consider(ctx: Context, repo: Repo, target: str, mr: Listed, found: Found) -> None:
    subject = ledger.key_of(repo.forge or "", repo.project or "", mr.number)
    reviewed = ledger.reviewed(ctx, subject, mr.head)
    if reviewed == mr.head:
        return
    # With the reviewed head in it, a push back to an earlier commit is news too.
    key = f"{_place(repo)}:{mr.number}:{reviewed}:{mr.head}"
    tries = _Tries(**ctx.memory.get(f"nodbot:tries:{key}", {}))
    while (run := _keyed(ctx, f"{key}:{tries.count}")) and run.ended:
        if ledger.reviewed(ctx, subject, mr.head) != reviewed:
            return  # it has only just ended
        tries.add(run)  # even if it is done: it may have left the head to a run that then failed
        ctx.memory.set(f"nodbot:tries:{key}", asdict(tries), expires=REMEMBERED)
    untold = tries.count >= QUICK_TRIES and tries.error and not tries.told
    if untold and ctx.memory.claim(f"nodbot:stuck:{key}", expires=REMEMBERED):
        found.stuck.append(Stuck(target, tries.error))
    pause = PAUSES[tries.count] if tries.count < len(PAUSES) else math.inf
    if run is None and tries.ended + pause <= ctx._session.clock():
        found.due.append(Due(target, f"{key}:{tries.count}"))


def _keyed(ctx: Context, key: str) -> History | None:
    store = ctx._session.store
    with suppress(StoreError):
        if run := store.index.keyed(f"workflow:review:{key}"):
            return store.open(run).history
    return None
