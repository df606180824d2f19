"""How often a signature has been seen, and the explanation that it was given."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nodbot.context import Context
from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.masking import map_texts
from nodbot.tools.approvals import by_agent

LIFETIME = 365 * 86400  # since it was last seen
ASKING = 120  # seconds for which other runs wait for the one that asks the model
_REMEMBERED_RUNS = 1000


@dataclass(frozen=True)
class Explanation:
    cause: str
    next_steps: list[str]


@dataclass(frozen=True)
class Seen:
    count: int
    since: datetime


def count_crash(ctx: Context, signature: str) -> Seen:
    """The count is kept with the runs that made it, so a step that is repeated adds nothing."""
    run, now = ctx.run.id, ctx.now

    def add(kept: Any) -> Any:
        kept = kept or {"count": 0, "since": now.timestamp(), "runs": {}}
        if run not in kept["runs"]:
            kept["count"] += 1
            kept["runs"] = dict([*kept["runs"].items(), (run, kept["count"])][-_REMEMBERED_RUNS:])
        return kept

    kept = ctx._session.store.memory.update(f"nodbot:crash:{signature}", add, LIFETIME)
    return Seen(kept["runs"][run], datetime.fromtimestamp(kept["since"], now.tzinfo))


def recall(ctx: Context, signature: str, may_ask: bool) -> Explanation | None:
    """The earlier explanation, if there is one. Raises while another run is asking for it."""
    key = _key(ctx, signature)
    # Claimed first: the asker stores its answer and then lets go, so none can slip between.
    busy = may_ask and not by_agent(ctx) and not ctx.memory.claim(f"{key}:asking", expires=ASKING)
    if kept := ctx.memory.get(key):
        return Explanation(**kept)
    if busy:
        raise ServiceError(t("dump.being_explained"))
    return None


def remember(ctx: Context, signature: str, said: Explanation | None) -> None:
    """What an MCP host's own model said is for that host alone."""
    key = _key(ctx, signature)
    if by_agent(ctx):
        return
    if said:
        ctx.memory.set(key, map_texts(vars(said), ctx.tools.masker.text), expires=LIFETIME)
    ctx.memory.delete(f"{key}:asking")


def _key(ctx: Context, signature: str) -> str:
    return f"nodbot:crash:{signature}:{ctx.language}"
