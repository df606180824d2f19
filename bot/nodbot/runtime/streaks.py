"""Runs that a schedule or a hook starts again and again: which endings are news, and which runs
are worth keeping.

The verdict joins the `end` entry, so it is delivered as surely as any message:

    failing     the first failure in a row, which is reported
    recovered   the first success after that, with the count of `failures` and `since` when
    quiet       a further failure, or a success that did nothing: no channel hears of it

The streak is written before the entry. It names the ending that turned it, so a run that is killed
between the two comes to the same verdict again.
"""

from dataclasses import asdict, dataclass, field

from nodbot.errors import StoreError
from nodbot.people import HOOK, SCHEDULE, TERMINAL, Person
from nodbot.replay.history import Entry, History, Json, Slot
from nodbot.store import Store


@dataclass
class Streak:
    failing: bool = False
    failures: int = 0
    since: float = 0
    turned_by: str = ""
    last: str = ""
    spare: dict[str, bool] = field(default_factory=dict)  # runs to delete: whether each failed


def _key(starter: Person) -> str:
    return f"nodbot:streak:{starter.id}"


def streak_of(store: Store, starter: Person) -> Streak:
    return Streak(**store.memory.get(_key(starter), {}))


def recurring(history: History) -> bool:
    """Whether a schedule or a hook started it directly."""
    return history.conversation.kind in (SCHEDULE, HOOK) and not history.start["parent"]


def note_ending(store: Store, history: History, status: str, result: Json, now: float) -> Entry:
    """Count an ending that is about to be recorded, and give the fields to add to its entry."""
    if history.start.get("quiet") and status == "failed" and not _touched(history):
        return {"quiet": True, "to": []}  # the run that started it tries again, and tells
    if not recurring(history) or status == "cancelled":
        return {}
    failed = status != "done"
    fields: Entry = {}

    def count(stored: Json) -> Json:
        streak = Streak(**stored or {})
        if _extend(streak, history, failed, now):
            summary = {"failures": streak.failures, "since": streak.since}
            fields.update({"failing": True} if failed else {"recovered": summary})
        elif _no_news(store, history, status, result):
            watching = [asdict(place) for place in history.audience if place.kind == TERMINAL]
            fields.update({"quiet": True, "to": watching if failed else []})
        _tidy(store, streak, history.id, failed)
        if fields.get("quiet") and _did_nothing(store, history):
            streak.spare[history.id] = failed
        return asdict(streak)

    store.memory.update(_key(history.starter), count)
    return fields


def _extend(streak: Streak, history: History, failed: bool, now: float) -> bool:
    """Whether this ending turns the streak."""
    ending = f"{history.id}:{history.started}:{_retries(history)}"
    if failed != streak.failing:
        streak.failing, streak.turned_by = failed, ending
        if failed:
            streak.failures, streak.since = 1, now
    elif failed and ending not in (streak.last, streak.turned_by):
        streak.failures += 1
    streak.last = ending
    return streak.turned_by == ending


def _no_news(store: Store, history: History, status: str, result: Json) -> bool:
    if _retries(history):  # someone waits to hear
        return False
    if status == "done":
        return result in (None, "", [], {}) and _did_nothing(store, history)
    return not (status == "blocked" and history.start["lane"])  # that holds up every other


def _tidy(store: Store, streak: Streak, ending: str, failed: bool) -> None:
    for run, that_failed in list(streak.spare.items()):
        last_failure = that_failed and not failed
        first = streak.turned_by.partition(":")[0] if that_failed else None
        if run == ending or last_failure or store.erase(run, _touched, heir=first):
            del streak.spare[run]


def _retries(history: History) -> int:
    return sum(entry["type"] == "retry" for entry in history.entries)


def _touched(history: History) -> bool:
    """Whether a person has answered, retried or cancelled it."""
    return any("by" in entry for entry in history.entries)


def _did_nothing(store: Store, history: History) -> bool:
    def harmless(slot: Slot) -> bool:
        if slot.kind != "start":
            return slot.kind in ("call", "sleep")
        try:  # its key may have been taken long ago
            return not slot.value or store.open(slot.value).history.start["parent"] != history.id
        except StoreError:
            return False

    spoke = history.questions or any(entry["type"] == "say" for entry in history.entries)
    return not spoke and all(map(harmless, history.steps()))
