"""The cards that commands reply with: help, lists of runs, and receipts."""

import itertools
import json
import re
import unicodedata
from collections.abc import Iterator

from nodbot import arguments
from nodbot.cards import Card, Section
from nodbot.definition import AnyWorkflow, command_name
from nodbot.durations import spell
from nodbot.errors import UsageError
from nodbot.i18n import aside, labelled, phrase, series, shortened, suggestion, t
from nodbot.people import Conversation, Person
from nodbot.replay import questions
from nodbot.replay.history import ENDED, History, Json, Question, Slot
from nodbot.replay.report import bill, manner, status_word, step_status, whole_bill
from nodbot.runtime import posts
from nodbot.runtime.engine import Engine
from nodbot.runtime.judge import elsewhere, withdrawal
from nodbot.runtime.setup import Setup
from nodbot.settings.schema import EVERYONE
from nodbot_handlers import starting

STATUSES = ("running", "waiting", *ENDED)
MOST_RUNS, MOST_STEPS = 15, 60
_MARKS = {
    "done": "✓",
    "failed": "✗",
    "blocked": "!",
    "skipped": "-",
    "running": "▶",
    "pending": "…",
}


def overview(setup: Setup, person: Person) -> Card:
    allowed, closed = [], []
    for workflow in setup.workflows.commands():
        if starting.offered(setup, person, workflow):
            allowed.append(f"{arguments.usage(workflow)}\n    {workflow.summary}".rstrip())
        else:
            closed.append(workflow.name)
    commands = t("help.commands")
    return Card(
        sections=[
            Section(t("help.workflows"), code="\n".join(allowed) or t("common.none")),
            Section(t("help.commands_title"), code=commands),
        ],
        footer=t("help.closed", names=series(closed)) if closed else "",
    )


def command_help(name: str) -> Card | None:
    """Its line of the overview, where a translation may stand before it."""
    line = re.search(rf"^(?:[^\x00-\x7f]+ )?{name} .*", t("help.commands"), re.M)
    return Card(sections=[Section(code=re.sub("  +", "  ", line[0]))]) if line else None


def workflow_help(workflow: AnyWorkflow) -> Card:
    lines = [
        t("help.default", name=p.name.upper(), value=p.default)
        for p in workflow.parameters
        # A switch's default shows in the usage, as --tag or --no-tag.
        if not p.required and not p.variadic and p.default and p.default is not True
    ]
    return Card(arguments.usage(workflow), workflow.help, footer="\n".join(lines))


def whoami(setup: Setup, person: Person, conversation: Conversation) -> Card:
    way, _, id = person.id.partition(":")
    people, channels = setup.settings.people, setup.settings.channels
    fields = {
        t("reply.id"): person.id,
        t("reply.groups"): series(setup.access.groups(person)) or t("common.none"),
    }
    blocks = []
    if setup.access.key(person.id) not in people:
        groups = [group for other in people.values() for group in other.groups]
        name = re.sub(r"[^A-Za-z0-9_-]", "", person.name).lower() or "me"
        name = _unused(name, [*people, *groups, *channels, EVERYONE])
        blocks.append(f"[people.{name}]\n{way} = {json.dumps(id)}\ngroups = []")
    if conversation.kind in ("slack", "wecom") and all(
        getattr(c, "id", None) != conversation.id for c in channels.values()
    ):
        name = _unused("team", [*channels, *people])
        blocks.append(
            f'[channels.{name}]\nkind = "{conversation.kind}"\nid = {json.dumps(conversation.id)}'
        )
    return Card(
        t("reply.you_are", name=person.name),
        t("reply.operator") if person.operator else "",
        fields=fields,
        sections=[Section(text=t("reply.paste"), code="\n\n".join(blocks))] if blocks else [],
    )


def _unused(name: str, taken: list[str]) -> str:
    names = itertools.chain([name], (f"{name}{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def filters(engine: Engine, words: list[str]) -> tuple[str | None, str | None]:
    """A workflow and a status, from words in any order."""
    workflow = next(
        (command_name(word) for word in words if word not in STATUSES and word[:2] != "--"), None
    )
    if workflow and not any(engine.store.index.rows(workflow=workflow)):
        known = [found.name for found in engine.setup().workflows.commands()]
        if workflow not in known:
            hint = suggestion(workflow, [*STATUSES, *known])
            raise UsageError(t("usage.bad_filter", name=workflow[:60], hint=hint))
    return workflow, next((word for word in words if word in STATUSES), None)


def runs(
    engine: Engine, person: Person, workflow: str | None, status: str | None, limit: int = MOST_RUNS
) -> Card:
    now, sections = engine.clock(), []
    mine = [
        (h, q)
        for h, q in engine.waiting_for(person)
        if workflow in (None, h.workflow) and status in (None, "waiting")
    ]
    if mine:
        rows = [[q.id, q.title, _command(h), ago(now - q.asked)] for h, q in mine[:limit]]
        sections.append(
            Section(
                t("reply.waiting_for_you", count=len(mine)), code=_columns(rows), tone="warning"
            )
        )
    recent = list(
        itertools.islice(engine.runs(person, workflow=workflow, status=status), limit + 1)
    )
    if not recent:
        return Card(text=t("reply.no_runs"))
    rows = [
        [h.id, status_word(h.status), _command(h), h.starter.name, ago(now - h.started)]
        for h in recent[:limit]
    ]
    sections.append(Section(t("reply.recent"), code=_columns(rows)))
    notes = [t("reply.more")] if recent[limit:] else []
    if person.operator and any(_may_be_stranded(history, now) for history in recent[:limit]):
        notes.append(t("reply.stranded"))
    return Card(sections=sections, footer="\n".join(notes))


def _command(history: History) -> str:
    return shortened(history.start["command"], 40)


def _may_be_stranded(history: History, now: float) -> bool:
    return history.status == "running" or (history.due is not None and history.due < now - 1)


def ago(seconds: float) -> str:
    return t("reply.ago", time=re.sub(r"\.\d", "", spell(max(1, seconds))))


def _columns(rows: list[list[str]]) -> str:
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(_padded, row, widths)).rstrip() for row in rows)


def width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _padded(text: str, columns: int) -> str:
    return text + " " * (columns - width(text))


def standing(history: History) -> str:
    """Where a run is, in a sentence."""
    if history.needs_worker:
        return t("cluster.standing", run=history.id, queue=history.needs_worker)
    if history.status == "waiting" and history.offer:
        return t("mcp.standing", run=history.id)
    if history.status == "waiting" and not history.question and history.due:
        return t(
            "reply.sleeps",
            run=history.id,
            time=posts.clock_time(history.due, history.start["timezone"]),
        )
    if history.status == "waiting" and history.start["lane"] and not history.has_turn:
        return t("reply.queued", run=history.id, lane=history.start["lane"])
    status = t("reply.status", run=history.id, status=status_word(history.status))
    return aside(status, whole_bill(history))


def how_to_answer(id: str, control: Json, prefix: str = "") -> str:
    """What to type. `prefix` is how a command begins on this surface, such as "nodbot "."""
    values = [_to_type(control, option["value"]) for option in control.get("options", ())]
    if control["kind"] == "choice" and values[:2] == ["True", "False"]:
        values[:2] = ["yes", "no"]
    if len(", ".join(values)) > 80:
        values = []
    example = {
        "choice": "|".join(values) or phrase("OPTION"),
        "many": ", ".join(values) or phrase("OPTION, OPTION"),
        "list": phrase("ONE, TWO"),
        "number": phrase("NUMBER"),
        "json": "JSON",
        "form": questions.form_example(control) if "fields" in control else "",
    }.get(control["kind"], phrase("TEXT"))
    return t("reply.how_to_answer", prefix=prefix, id=id, example=example)


def _to_type(control: Json, value: Json) -> str:
    """An option's value, or its label where that is one word in a script such as Chinese."""
    label = questions.label(control, value)
    return label if label.isalnum() and not label.isascii() else str(value)


def receipt(history: History, setup: Setup, prefix: str = "") -> Card:
    """What was asked for, what ran, who answered what, and how it ended."""
    zone = history.start["timezone"]
    fields = {
        t("receipt.run"): history.id,
        t("receipt.status"): status_word(history.status),
        t("receipt.started"): t(
            "receipt.by",
            time=posts.clock_time(history.started, zone),
            name=history.starter.name,
            where=phrase(history.conversation.kind),
        ),
    }
    if history.ended:
        fields[t("receipt.ended")] = posts.clock_time(history.end["at"], zone)
    if spent := history.usage:
        fields[t("receipt.tokens")] = t(
            "receipt.in_out", input=spent["input"], output=spent["output"]
        )
    if cost := bill(history.steps(), models=True):
        fields[t("receipt.cost") if bill(history.steps()) else t("receipt.model")] = cost
    steps = [_step(history, slot) for slot in history.steps()]
    if len(steps) > MOST_STEPS:
        half = MOST_STEPS // 2
        steps[half:-half] = [t("receipt.more_steps", count=len(steps) - MOST_STEPS)]
    sections = [Section(t("receipt.steps"), code="\n".join(steps))] if steps else []
    sections += [
        _question(question, zone, setup, prefix)
        for question in list(history.questions.values())[-MOST_STEPS // 2 :]
    ]
    if events := list(_events(history, zone)):
        sections.append(Section(t("receipt.events"), "\n".join(events[-MOST_STEPS // 2 :])))
    if error := history.end.get("error"):
        sections.append(Section(t("receipt.error"), error, tone="bad"))
    if (result := history.end.get("result")) is not None:
        text = (
            setup.masker.text(result)
            if isinstance(result, str)
            else posts.brief_json(result, setup)
        )
        sections.append(Section(t("receipt.result"), code=text))
    return Card(
        history.start["command"],
        fields=fields,
        sections=sections,
        footer=t("reply.stranded") if history.status == "running" else "",
        tone=posts.TONES.get(history.status, "plain"),
    )


def _step(history: History, slot: Slot) -> str:
    status = step_status(history, slot)
    notes = [spell(slot.seconds)] if status == "done" and slot.seconds else []
    notes += [status_word(status)] if status != "done" else []
    notes += [t("receipt.failures", count=slot.failures)] if slot.failures else []
    notes += [t("receipt.unknown")] if slot.intent and status != "running" else []
    kind, name = _padded(phrase(slot.kind), 6), aside(slot.name, series(notes))
    line = f"{_MARKS[status]} {slot.position + 1:>2} {kind} {name}"
    detail = slot.note or (slot.error["message"] if slot.error and status != "done" else "")
    return f"{line}\n       {detail.splitlines()[0][:200]}" if detail.strip() else line


def _question(question: Question, zone: str | None, setup: Setup, prefix: str) -> Section:
    control, lines = question.shown["control"], []
    for answer in question.answers:
        label = setup.masker.text(questions.label(control, answer["value"]))[:500]
        line = t(
            "receipt.answer",
            name=answer["by"]["name"],
            answer=label,
            where=phrase(answer["where"]),
            time=posts.clock_time(answer["at"], zone),
        )
        lines.append(
            aside(line, manner(answer))
            + (t("common.labelled", name="", value=answer["comment"]) if answer["comment"] else "")
        )
    if question.open:
        away = question.handed and elsewhere(setup, question)
        lines.append(away or how_to_answer(question.id, control, prefix))
    elif question.state != "settled":
        lines.append(t("card.expired") if question.state == "expired" else withdrawal(question))
    return Section(f"{question.shown['text'][:200]} ({question.id})", "\n".join(lines))


def _events(history: History, zone: str | None) -> Iterator[str]:
    for entry in history.entries:
        if entry["type"] == "rewind":
            text = t("receipt.rewound", number=entry["position"] + 1)
        elif entry["type"] == "retry":
            text = t("receipt.retried", name=entry["by"]["name"])
        elif entry["type"] in ("cancel", "end") and "by" in entry:
            text = t("receipt.cancelled", name=entry["by"]["name"])
        elif entry.get("why") == "escalate":
            text = t("receipt.escalated", id=entry["question"])
        else:
            continue
        yield labelled(posts.clock_time(entry["at"], zone), text)
