"""A crash on a card, and as the text that a model reads."""

import re
from dataclasses import dataclass
from datetime import datetime

from nodbot import Card, Section
from nodbot.tools import aside, labelled, sentences, speaking, t
from nodbot.tools.dumps.crash import Crash, Frame, base_name
from nodbot.tools.dumps.seen import Explanation
from nodbot.tools.dumps.signatures import nameless, own

SHOWN, SENT = 12, 30  # lines of the stack
_LONGEST_CYCLE, _NEAR_NULL = 8, 0x10000


@dataclass
class Triage(Crash):
    """`model` is the one that this run asked: None for an explanation from an earlier run."""

    seen: int = 0
    since: datetime | None = None
    explanation: Explanation | None = None
    model: str | None = None
    model_error: str | None = None


def card(found: Triage, cost: str) -> Card:
    text, sections = _meaning(found), []
    if found.seen > 1 and found.since:
        text.insert(0, t("dump.seen", count=found.seen, since=f"{found.since:%Y-%m-%d %H:%M}"))
    if said := found.explanation:
        steps = "\n".join(f"{n}. {step}" for n, step in enumerate(said.next_steps, 1))
        sections += [Section(t("dump.cause"), said.cause)]
        sections += [Section(t("dump.next_steps"), steps)] if steps else []
    if culprit := _culprit(found):
        shown = min(max(SHOWN, found.frames.index(culprit) + 5), SENT)
        sections.append(Section(t("dump.stack"), code=_stack(found.frames, shown)))
    if found.notes:
        sections.append(Section(t("dump.notes"), "\n".join(found.notes), tone="warning"))
    if not (found.exception or found.signature):
        title = t("dump.no_crash", name=found.file)
        return Card(title, t("dump.no_crash_text"), fields=_facts(found), sections=sections)
    if found.model_error:
        how = labelled(t("dump.model_failed"), found.model_error)
    elif found.model:
        how = t("dump.by_model", name=cost or found.model)
    else:
        how = t("dump.reused") if said else t("dump.no_model")
    footer = " · ".join(filter(None, [found.file, found.debugger, how]))
    facts = _facts(found) | ({t("dump.signature"): found.signature} if found.signature else {})
    return Card(
        _title(found), sentences(text), fields=facts, sections=sections, footer=footer, tone="bad"
    )


def evidence(crash: Crash) -> str:
    """In English, as the prompt is."""
    with speaking("en"):
        facts = [labelled(name, value) for name, value in _facts(crash).items()]
        lines = [_title(crash), *_meaning(crash), *facts, "", _stack(crash.frames, SENT)]
    return "\n".join([*lines, "", *crash.notes]).strip()


def _title(crash: Crash) -> str:
    what = crash.exception or t("dump.a_crash")
    if crash.kernel:
        what = t("dump.bugcheck", code=what)
    frame = _culprit(crash)
    where = frame.symbol if frame else crash.blamed or crash.module
    return t("dump.title", what=what, where=where[:100]) if where else what


def _culprit(crash: Crash) -> Frame | None:
    blamed = (frame for frame in crash.frames if frame.symbol == crash.blamed)
    sure = [frame for frame in own(crash.frames) if not frame.guessed]
    return next(iter([*blamed, *sure, *crash.frames]), None)


def _meaning(crash: Crash) -> list[str]:
    """In plain words. The tables have a code and its meaning on each line."""
    table = t("dump.bugchecks") if crash.kernel else t("dump.exceptions")
    known = dict(line.split(" = ", 1) for line in table.strip().splitlines())
    code = crash.exception or ""
    said = [known[key] for key in (code, crash.reason or "") if key in known]
    if code and code not in known:
        said.append(t("dump.unknown_code", code=code))
    if crash.address:
        said.append(
            {
                "read": t("dump.read", address=crash.address),
                "write": t("dump.write", address=crash.address),
                "execute": t("dump.execute", address=crash.address),
            }.get(crash.access or "", t("dump.touch", address=crash.address))
        )
        if re.fullmatch(r"0x[0-9a-f]+", crash.address) and int(crash.address, 16) < _NEAR_NULL:
            said.append(t("dump.null"))
    if crash.overflow and code != "c00000fd":
        said.append(t("dump.overflow"))
    return said


def _facts(crash: Crash) -> dict[str, str]:
    frame = _culprit(crash)
    facts = {
        t("dump.process"): crash.process,
        t("dump.module"): crash.module if crash.module != crash.process else None,
        t("dump.source"): frame and frame.source,
        t("dump.reason"): crash.reason,
        t("dump.message"): crash.message,
        t("dump.instruction"): crash.instruction,
        **{t("dump.parameter", number=n): value for n, value in enumerate(crash.parameters, 1)},
        t("dump.bucket"): crash.bucket,
    }
    return {name: value for name, value in facts.items() if value}


def _stack(frames: list[Frame], most: int) -> str:
    """With each recursion folded."""
    texts, lines, at = [_line(frame) for frame in frames], list[str](), 0
    while at < len(texts) and len(lines) < most:
        cycles = (
            n
            for n in range(1, _LONGEST_CYCLE + 1)
            if texts[at : at + n] * 3 == texts[at : at + 3 * n]
        )
        length = next(cycles, 0)
        cycle = texts[at : at + (length or 1)]
        lines += [f"{number:>2} {text}" for number, text in enumerate(cycle, at)]
        at += len(cycle)
        if length:
            lines.append(f"   {t('dump.repeated', count=length)}")
            while at < len(texts) and texts[at] in cycle:
                at += 1
    return "\n".join([*lines, "   …"] if at < len(texts) else lines)


def _line(frame: Frame) -> str:
    name = frame.symbol if len(frame.symbol) <= 120 else f"{frame.symbol[:119]}…"
    if frame.source:
        name += f"  {base_name(frame.source)}"
    elif frame.module and not nameless(frame) and not name.startswith(f"{frame.module}!"):
        name += f"  {frame.module}"
    return aside(name, t("dump.guessed") if frame.guessed else "")
