"""A run as `--json` prints it."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from nodbot.cards import card_from_json, card_text
from nodbot.i18n import series, t
from nodbot.people import DIALOGUE, NO_TERMINAL, RELAYED
from nodbot.replay.history import Entry, History, Question, Slot, tokens


def report(history: History, *, steps: bool = True) -> dict[str, Any]:
    question = history.question
    run: dict[str, Any] = {
        "id": history.id,
        "workflow": history.workflow,
        "status": history.status,
        "result": history.end.get("result"),
        "error": history.end.get("error"),
        "question": question and _question(question),
        "starter": history.starter.name,
        "started": _time(history.started),
        "usage": dict(history.usage),
        "cost": round(history.cost, 8),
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


def manner(answer: Entry) -> str:
    """How an answer came, in words. It is empty for the usual ways."""
    return {
        DIALOGUE: t("mcp.dialogue"),
        RELAYED: t("mcp.relayed"),
        NO_TERMINAL: t("mcp.no_terminal"),
    }.get(answer.get("how", ""), "")


def bill(slots: Sequence[Slot], *, models: bool = False) -> str:
    """What these steps have cost, in words. It is empty if no model was asked."""
    count = sum(tokens(slot.usage) for slot in slots)
    return _bill(count, sum(slot.cost for slot in slots), slots, models)


def whole_bill(history: History) -> str:
    """The same for a run, with the steps that were set aside."""
    return _bill(tokens(history.usage), history.cost, history.steps(), models=False)


def _bill(count: int, cost: float, slots: Sequence[Slot], models: bool) -> str:
    tabs = [slot.tab for slot in slots if slot.tab]
    answered = [slot.tab["model"] for slot in slots if slot.tab and slot.status == "done"]
    parts = [series(dict.fromkeys(answered))] if models and answered else []
    if count and any(tab.get("estimated") for tab in tabs):
        parts.append(t("budget.about_tokens", count=f"{count:,}"))
    elif count:
        parts.append(t("budget.tokens", count=f"{count:,}"))
    if cost:
        parts.append(money(cost, next((tab["currency"] for tab in tabs if "currency" in tab), "")))
    if cached := sum(bool(tab.get("cached")) for tab in tabs):
        parts.append(t("budget.cached", count=cached))
    return " · ".join(parts)


def money(amount: float, currency: str) -> str:
    """To the cent, or to two significant digits where that would show little."""
    places = 2 if amount >= 0.1 or amount <= 0 else 1 - math.floor(math.log10(amount))
    number = f"{amount:,.{places}f}"
    number = number[:-1] if places > 2 and number.endswith("0") else number
    return f"{number} {currency}" if currency[-1:].isalpha() else currency + number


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
    if slot.cost:
        step["cost"] = round(slot.cost, 8)
    step |= {name: slot.tab[name] for name in ("model", "templates", "cached") if name in slot.tab}
    if slot.question and slot.question.open and slot.question.shown["details"]:
        step["details"] = card_text(card_from_json(slot.question.shown["details"]))
    if slot.question and slot.question.answers:
        step["answers"] = [
            {
                "person": a["by"]["name"],
                "value": a["value"],
                "at": _time(a["at"]),
                "where": a["where"],
                "comment": a["comment"],
                **({"how": a["how"]} if a.get("how") else {}),
            }
            for a in slot.question.answers
        ]
    return step


def _time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")
