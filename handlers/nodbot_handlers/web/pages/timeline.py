"""A run's page: its journal, as one event for each step, message and turn of fate."""

from dataclasses import dataclass, field

from nodbot.i18n import t
from nodbot.replay import questions
from nodbot.replay.history import Entry, History, Json, Question, Slot
from nodbot.replay.report import manner, status_word, step_status
from nodbot_handlers import replies
from nodbot_handlers.web.pages import cards, text
from nodbot_handlers.web.pages.looking import Look, Page

PAGE, LONGEST_VALUE, MOST_TRIES = 100, 3000, 10


@dataclass
class Event:
    """`number` is its first entry's place in the journal, and `valued` that of its result."""

    number: int
    entry: Entry
    slot: Slot | None = None
    message: str = ""
    tries: list[Entry] = field(default_factory=list)
    asked: list[Question] = field(default_factory=list)
    valued: int = 0


def show(look: Look) -> Page:
    history, events = _events(look.run())
    end = min(look.number("upto") or len(events), len(events))
    start = max(0, end - PAGE)
    may_order = look.engine.may_order(history, look.person)
    stoppable = not (history.ended or history.cancel) or history.status == "blocked"
    resting = history.status == "waiting" and not history.question
    return Page(
        "run.html",
        {
            "run": history,
            "command": look.brief(history.start["command"], 500),
            "events": [_described(look, history, event) for event in events[start:end]],
            "earlier": start and look.address(upto=start),
            "earlier_count": start,
            "later": end < len(events) and look.address(upto=end + PAGE),
            "tokens": history.usage,
            "currency": _currency(look, history),
            "error": look.masker.text(history.end.get("error") or ""),
            "standing": look.masker.text(replies.standing(history)) if resting else "",
            "parent": look.visible(history.start["parent"]),
            "may_retry": may_order and history.worth_retrying,
            "may_cancel": may_order and stoppable,
            "follows": "runs",
            "busy": history.status == "running",
        },
    )


def _currency(look: Look, history: History) -> str:
    """As it was when the money was spent."""
    paid = (entry["currency"] for entry in history.entries if "currency" in entry)
    return str(next(paid, look.setup.settings.budget.currency))


def _events(source: History) -> tuple[History, list[Event]]:
    """The journal is folded once more: only the folding sees the steps that were set aside."""
    history, events = History(), []
    steps: dict[Slot, Event] = {}
    for number, entry in enumerate(source.entries):
        messages = len(history.messages)
        history.apply(entry)
        if "fingerprint" in entry:
            if (slot := history.slots[entry["position"]]) not in steps:
                events.append(steps.setdefault(slot, Event(number, entry, slot)))
            _extend(steps[slot], history, number, entry)
        elif entry["type"] == "say" and len(history.messages) > messages:
            events.append(Event(number, entry, message=next(reversed(history.messages))))
        elif _happening(entry):
            events.append(Event(number, entry, valued=number))
    return history, events


def _extend(event: Event, history: History, number: int, entry: Entry) -> None:
    if entry["type"] == "attempt" and entry.get("counts", True):
        event.tries.append(entry)
    elif entry["type"] == "offer" and entry["problem"]:
        event.tries.append({"at": entry["at"], "error": {"message": entry["problem"]}})
    elif entry["type"] == "ask":
        event.asked.append(history.questions[entry["question"]])
    elif entry["type"] == "outcome":
        event.valued = number


def _happening(entry: Entry) -> str:
    kind = entry["type"]
    if kind == "start":
        return t("page.started_by", name=entry["starter"]["name"])
    if kind == "rewind":
        return t("page.rewound", number=entry["position"] + 1)
    if kind == "retry":
        return t("page.retried", name=entry["by"]["name"])
    if kind in ("cancel", "end") and "by" in entry:
        return t("page.cancelled", name=entry["by"]["name"])
    if kind == "nudge" and entry["why"] == "escalate":
        return t("page.escalated", id=entry["question"])
    return t("page.ended", status=status_word(entry["status"])) if kind == "end" else ""


def _described(look: Look, history: History, event: Event) -> dict[str, Json]:
    entry, slot = event.entry, event.slot
    about = {"number": event.number, "at": entry["at"], "slot": slot}
    if event.message:
        return about | {"shown": cards.message(look, history, event.message)}
    value = slot.value if slot else entry.get("result")
    if value is not None and not (slot and slot.kind == "ask"):
        about["value"] = text.spelt(value, look.masker, LONGEST_VALUE)
        about["whole"] = f"/runs/{history.id}/values/{event.valued}"
    if not slot:
        note = entry.get("error") or (entry.get("why") if entry["type"] == "cancel" else "")
        status = entry.get("status", "")
        return about | {
            "text": _happening(entry),
            "status": status,
            "note": look.brief(note or "", 6000),
        }
    aside = history.slots.get(slot.position) is not slot
    failure = slot.error["message"] if slot.error and slot.status != "done" else ""
    return about | {
        "name": look.masker.text(slot.name),
        "status": "skipped" if aside and not slot.finished else step_status(history, slot),
        "aside": aside,
        "seconds": (slot.seconds or slot.ended - entry["at"]) if slot.finished else None,
        "input": "" if slot.kind == "ask" else look.masker.text(slot.input),
        "note": look.masker.text(slot.note),
        "error": look.masker.text(failure),
        "fell_back": [look.brief(why, 1000) for why in slot.tab.get("failed", ())],
        "attempts": len(event.tries) + (slot.status in ("done", "failed", "running")),
        "tries": [
            (e["at"], look.brief(e["error"]["message"]))
            for e in event.tries[-MOST_TRIES:]
            if e["error"]
        ],
        "asked": [_asked(look, history, q) for q in event.asked[-MOST_TRIES:] if q.slot is slot],
        "child": look.visible(slot.value) if slot.kind == "start" else None,
    }


def _asked(look: Look, history: History, question: Question) -> dict[str, Json]:
    answers = [
        answer
        | {
            "label": look.brief(questions.label(question.shown["control"], answer["value"])),
            "comment": look.brief(answer["comment"], 1000),
            "manner": manner(answer),
        }
        for answer in question.answers
    ]
    return {"shown": cards.message(look, history, f"question:{question.id}"), "answers": answers}
