"""The agent's cards."""

from collections.abc import Mapping

from nodbot import Card, Section
from nodbot.tools import series, t

from .actions import Finish, Item
from .desk import Delivery
from .discipline import checklist

SHORT_COMMAND = 200


def plan(items: list[Item]) -> Card:
    done = sum(item.status == "done" for item in items)
    return Card(t("agent.plan", done=done, total=len(items)), "\n".join(checklist(items)))


def command(shown: str) -> tuple[str, Card]:
    """A short one is in the question too, which is all that `--json` and a receipt have."""
    short = len(shown) <= SHORT_COMMAND and "\n" not in shown
    question = t("agent.run_short", command=shown) if short else t("agent.run")
    lines = shown.strip("\n").count("\n") + 1  # so that blank ones cannot push the last from view
    return question, Card(
        t("agent.command", count=lines),
        sections=[Section(code=shown)],
        footer=t("agent.no_sandbox"),
        tone="warning",
    )


def address(url: str, source: str, *, private: bool) -> Card:
    sections = [Section(code=url)]
    sections += [Section(text=t("agent.redirected"), code=source)] if source else []
    return Card(
        t("agent.address"),
        t("agent.private") if private else "",
        sections=sections,
        footer=t("agent.whole_site"),
        tone="warning" if private else "plain",
    )


def ending(
    finish: Finish | None,
    left: list[Item],
    delivery: Delivery,
    keys: Mapping[str, Mapping[str, str]],
    cost: str,
) -> Card:
    """With no `finish`, the run was stopped."""
    notes = [
        t("agent.chart_key", name=name, key=series(f"{mark} {text}" for mark, text in key.items()))
        for name, key in keys.items()
        if key
    ]
    notes += [t("agent.left_out", count=delivery.left_out)] if delivery.left_out else []
    sections = [Section(t("agent.open"), "\n".join(checklist(left)))] if left else []
    if finish is None:
        title, text = t("agent.stopped"), t("agent.so_far") if delivery.files else ""
    else:
        title, text = t("agent.partly") if left else t("agent.finished"), finish.answer
        sections += [Section(t("agent.why"), finish.reason)] if left else []
    return Card(
        title,
        text,
        sections=sections,
        files=delivery.files,
        footer="\n".join(filter(None, [*notes, cost])),
        tone="good" if finish and not left else "warning",
    )
