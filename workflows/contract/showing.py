"""A contract's cards."""

from __future__ import annotations

import difflib
import json
import re
import textwrap
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from nodbot import Button, Card, Section
from nodbot.tools import Tone, aside, labelled, series, t
from nodbot.tools.contracts.audit import status_word
from nodbot.tools.contracts.expressions import alone, as_text
from nodbot.tools.contracts.format import TOOLS, AnyStep, ConfirmStep, ToolStep
from nodbot.tools.contracts.reading import is_number
from nodbot.tools.contracts.rehearsing import Rehearsal
from nodbot.tools.contracts.using import Use
from nodbot.tools.documents import State

if TYPE_CHECKING:
    from .board import Board, Row

_MARKS = {
    "pending": "…",
    "running": "▶",
    "done": "✓",
    "failed": "✗",
    "blocked": "!",
    "skipped": "-",
}
_TONES: dict[str, Tone] = {"failed": "bad", "blocked": "warning"}
_CONTEXT, _MOST_COMPARED = 3, 500


def _json(value: Any, indent: int | None = None) -> str:
    return _visible(json.dumps(value, ensure_ascii=False, indent=indent))


def _visible(text: str) -> str:
    """With whatever cannot be seen spelt out, so that a value cannot pass for another."""
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def _word(value: Any) -> str:
    plain = isinstance(value, str) and value.isprintable() and value and " " not in value
    return value if plain else _json(value)


def _lines(state: State, spelling: str) -> list[str]:
    """As the document spells it, unless that is a list or mapping on one long line."""
    packed = isinstance(state.value, dict | list) and "\n" not in spelling and len(spelling) > 80
    if spelling and not packed:
        if spelling.startswith("- "):  # or its dashes would pass for the diff's
            spelling = textwrap.indent(spelling, "  ")
        return _visible(re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), spelling)).split("\n")
    return _json(state.value, 2).split("\n") if state.exists else []


def _brief(state: State, spelling: str) -> str:
    text = " ↵ ".join(_visible(line.strip(" \t")) for line in spelling[:200].split("\n"))
    text = (text or _json(state.value)) if state.exists else t("contract.unset")
    return text if len(text) <= 80 else text[:79] + "…"


def _pairs(arguments: dict[str, Any]) -> list[str]:
    return [f"{name}={_word(value)}" for name, value in arguments.items()]


def target(query: Use, seen: Rehearsal, *, brief: bool = False) -> str:
    given = {k: v for k, v in query.arguments.items() if v not in (None, "", {})}
    if query.tool not in TOOLS:
        return " ".join([query.tool, *_pairs(given)])
    if isinstance(path := given.get("path"), list):
        given["path"] = "/".join(as_text(part).replace("/", "%2F") for part in path)
    if "file" in given:
        given["file"] = PurePath(seen.name).name if brief else seen.name
    order = ("file", "service", "path", "query", "key", *(() if brief else ("item",)))
    where = " › ".join(_word(given[name]) for name in order if name in given)
    return aside(where, _visible(seen.label).replace("\n", "\\n"))


def diff(query: Use, found: Any, old: State, new: State, seen: Rehearsal) -> str:
    if query.tool in TOOLS and "items" in found:
        item, items = query.arguments["item"], found["items"]
        rest = [one for one in items if as_text(one) != as_text(item)]
        before, after = [*map(_json, items)], [*map(_json, [*items, item] if new.value else rest)]
    else:
        before, after = _lines(old, seen.old), _lines(new, seen.new)
    return "".join(f"{line}\n" for line in _changes(before, after))


def _changes(before: list[str], after: list[str]) -> list[str]:
    """`difflib` can take quadratic time, so it gets only what differs, if that is short."""
    pairs = list(zip(before, after, strict=False))
    head = next((n for n, (a, b) in enumerate(pairs) if a != b), len(pairs))
    backwards = enumerate(zip(before[head:][::-1], after[head:][::-1], strict=False))
    tail = next((n for n, (a, b) in backwards if a != b), len(pairs) - head)
    gone, come = before[head : len(before) - tail], after[head : len(after) - tail]
    middle = [f"-{line}" for line in gone] + [f"+{line}" for line in come]
    if 0 < len(middle) <= _MOST_COMPARED:
        middle = list(difflib.unified_diff(gone, come, n=_MOST_COMPARED, lineterm=""))[3:]
    above, below = before[max(0, head - _CONTEXT) : head], before[len(before) - tail :][:_CONTEXT]
    return [*(f" {line}" for line in above), *middle, *(f" {line}" for line in below)]


def call(step: ToolStep, arguments: dict[str, Any]) -> str:
    words = [step.tool]
    for name, value in arguments.items():
        tree = (alone(value) or ()) if value == step.with_[name] else ()  # not known yet
        later = tree[1:2] == ("steps",) and t("contract.from_step", step=tree[2])
        words.append(f"{name}={later or _word(value)}")
    return labelled(step.id, " ".join(words))


def question(query: Use, old: State, new: State, seen: Rehearsal) -> str:
    where = target(query, seen, brief=True)
    if query.tool not in TOOLS or (item := query.arguments.get("item")) is None:
        if "\n" in seen.old + seen.new:
            return t("contract.ask_shown", target=where)
        return t("contract.ask", target=where, old=_brief(old, seen.old), new=_brief(new, seen.new))
    names = {"item": _word(item), "target": where}
    return t("contract.ask_add", **names) if new.value else t("contract.ask_remove", **names)


def moved(query: Use, before: Rehearsal, now: Rehearsal) -> str:
    if before.within == now.within:
        return t("contract.asked_again")
    return t("contract.other_item", target=target(query, before, brief=True))


def lost(query: Use, new: State, meant: Rehearsal, spelling: str) -> str:
    return t("contract.lost", target=target(query, meant, brief=True), value=_brief(new, spelling))


def preview(board: Board, to_come: list[str]) -> Card:
    assert board.old and board.new
    undo, warnings = board.contract.undo, [board.moved] * bool(board.moved)
    if undo and not board.old.equals(undo.new):
        left = _brief(undo.new, undo.seen.new)
        warnings.append(t("contract.changed_since", run=undo.run, value=left))
    if not board.old.exists and not undo:
        warnings.append(t("contract.new_key"))
    if len({_sort(s.value) for s in (board.old, board.new) if s.value is not None}) > 1:
        warnings.append(t("contract.other_type"))
    sections = [Section(text=warning, tone="warning") for warning in warnings]
    sections += [Section(t("contract.to_come"), code="\n".join(to_come))] * bool(to_come)
    fields = {t("contract.target"): board.target}
    text = t("contract.reverts", run=undo.run) if undo else ""
    return Card(
        t("contract.preview", name=board.contract.template),
        text,
        fields=fields,
        sections=sections,
        diff=board.diff,
    )


def _sort(value: Any) -> type:
    return float if is_number(value) else type(value)


def progress(board: Board, rows: list[Row]) -> Card:
    lines, notes = [], [""]
    for row in rows:
        notes.append(row.note.partition("\n")[0][:200])
        line = aside(f"{_MARKS[row.status]} {row.id}", status_word(row.status))
        lines.append(labelled(line, notes[-1]) if notes[-1] not in ("", notes[-2]) else line)
    fields = {t("contract.target"): board.target} if board.target else {}
    if board.old and board.new:
        fields[t("contract.old")] = _brief(board.old, board.seen.old)
        fields[t("contract.new")] = _brief(board.new, board.seen.new)
    tone = _TONES.get(board.rows[board.at].status, "plain")
    changed = board.outcome == "changed"
    return Card(
        board.contract.template,
        fields=fields,
        sections=[Section(code="\n".join(lines))],
        buttons=[Button(t("contract.revert"), f"revert {board.run}")] * changed,
        tone="good" if changed else tone,
    )


def how_it_went(step: AnyStep, result: Any) -> tuple[str, str]:
    """Its status, and a note."""
    if isinstance(step, ConfirmStep):
        return "done", t("contract.approved_by", names=series(result["approvers"]))
    if isinstance(step, ToolStep) and step.tool in ("git.commit", "git.tag") and result:
        made = result[step.tool.removeprefix("git.")]
        short = made[:10] if made and step.tool == "git.commit" else made
        return ("done", aside(short, result.get("note"))) if made else ("skipped", result["note"])
    return "done", ""


def stopped(board: Board, why: str) -> str:
    text = labelled(board.rows[board.at].id, why)
    return f"{text}\n{t('contract.already_written', run=board.run)}" if board.written else text
