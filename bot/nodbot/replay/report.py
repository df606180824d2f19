"""A run as `--json` prints it."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

from nodbot.i18n import t
from nodbot.replay.history import History, Question, Slot


def report(history: History, *, steps: bool = True) -> dict[str, Any]:
    question = history.question
    run = {
        "id": history.id,
        "workflow": history.workflow,
        "status": history.status,
        "result": history.end.get("result"),
        "error": history.end.get("error"),
        "question": question and _question(question),
        "starter": history.starter.name,
        "started": _time(history.started),
    }
    if steps:
        run["steps"] = [_step(history, slot) for slot in history.steps()]
    return run


def step_status(history: History, slot: Slot) -> str:
    if slot.finished or not history.ended:
        return slot.status
    return "blocked" if history.status == "blocked" else "skipped"


def status_word(status: str) -> str:
    return {
        "running": t("status.running"),
        "waiting": t("status.waiting"),
        "done": t("status.done"),
        "failed": t("status.failed"),
        "blocked": t("status.blocked"),
        "cancelled": t("status.cancelled"),
        "pending": t("status.pending"),
        "skipped": t("status.skipped"),
    }[status]


def tokens(history: History) -> Counter[str]:
    """All that the run has spent, in steps that were set aside too."""
    return sum((Counter(e["usage"]) for e in history.entries if "usage" in e), Counter())


def _question(question: Question) -> dict[str, Any]:
    return {"id": question.id, "text": question.shown["text"], "schema": question.shown["schema"]}


def _step(history: History, slot: Slot) -> dict[str, Any]:
    step: dict[str, Any] = {
        "kind": slot.kind,
        "name": slot.name,
        "status": step_status(history, slot),
    }
    if slot.error and slot.status != "done":
        step["error"] = slot.error["message"]
    if slot.usage:
        step["usage"] = dict(slot.usage)
    if slot.question and slot.question.answers:
        step["answers"] = [
            {
                "person": a["by"]["name"],
                "value": a["value"],
                "at": _time(a["at"]),
                "where": a["where"],
                "comment": a["comment"],
            }
            for a in slot.question.answers
        ]
    return step


def _time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")
