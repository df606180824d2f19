"""What the agent is told. Some hosts show it only the text, and some only the fields."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from nodbot.app import App
from nodbot.cards import Card, card_text
from nodbot.i18n import speaking, t
from nodbot.inputs import File
from nodbot.people import distinct
from nodbot.replay.history import History, Json, Offer, Question
from nodbot.runtime import hosting, posts
from nodbot.steps import Delegate
from nodbot_handlers import replies
from nodbot_handlers.mcp import tools
from nodbot_handlers.mcp.desk import Caller, Turn
from nodbot_handlers.spelling import FOR_MCP, spelt

LONGEST = 20_000  # characters: of the messages together, of a question's card, and of a result
_ALWAYS = ("run_id", "status", "step", "task", "schema", "result")
_ORDER = ("run_id", "status", "step", "error", "note", "messages", "question", "task", "schema")


@dataclass(frozen=True)
class Reply:
    given: dict[str, Json]
    is_error: bool

    @property
    def fields(self) -> dict[str, Json]:
        return dict.fromkeys(_ALWAYS) | self.given

    @property
    def text(self) -> str:
        """A line for each field. One that has several lines begins on the next."""
        lines = []
        for name in (name for name in (*_ORDER, "result") if name in self.given):
            value = self.given[name]
            if name == "messages":
                value = "\n\n".join(value)
            elif name == "question":
                value = value["card"]
            text = value if isinstance(value, str) else _compact(value)
            lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
        return "\n".join(lines)


def refusal(text: str) -> Reply:
    return Reply({"status": "error", "error": text}, is_error=True)


def reply(app: App, turn: Turn) -> Reply:
    """It records what the host has been shown."""
    history, masker = turn.journal.history, app.setup().masker
    with speaking(history.language):
        offer, begun = hosting.hand_out(app.engine, turn.journal) if turn.own else (None, False)
        problems = [*turn.problems, *_rejection(turn, offer)]
        if offer:
            given = _task(turn, offer, begun)
        elif history.ended:
            given = _ending(app, turn)
        else:
            given = _pause(app, turn)
        if turn.own and (messages := _news(app, turn)):
            given["messages"] = messages
        if problems:
            given["error"] = masker.text("\n".join([*problems, given.get("error", "")]).strip())
    as_asked = turn.tool == tools.CANCEL and history.status == "cancelled"
    is_error = "error" in given and not as_asked and history.status != "done"
    return Reply({"run_id": history.id, **given}, is_error)


def _rejection(turn: Turn, offer: Offer | None) -> list[str]:
    if offer and offer.entry["problem"]:
        return [t("mcp.misfit", problem=offer.entry["problem"])]
    last, history = turn.answered, turn.journal.history
    if last and not history.ended and history.slots.get(last.slot.position) is not last.slot:
        return [t("mcp.changed")]
    if last and last.reply and not last.reply["error"] and last.slot.error:
        said = last.slot.error["message"]
        if last.slot.status != "done" and said not in (history.end.get("error") or ""):
            return [said]  # the workflow goes on without it
    return []


def _task(turn: Turn, offer: Offer, begun: bool) -> dict[str, Json]:
    entry = offer.entry
    given = {"step": offer.number, "task": entry["text"], "schema": entry["schema"]}
    notes = [t("mcp.cleaning_up")] if turn.journal.history.cancel_raised else []
    if offer.slot.kind == Delegate.kind:
        again = t("mcp.value_only") if entry["problem"] else t("mcp.maybe_begun")
        notes.append(again if begun else t("mcp.do_it"))
    elif turn.tool not in tools.FOR_RUNS:
        notes.append(t("mcp.send_it"))
    return {"status": "processing", **given, **({"note": "\n".join(notes)} if notes else {})}


def _ending(app: App, turn: Turn) -> dict[str, Json]:
    history, setup = turn.journal.history, app.setup()
    if history.status == "done":
        result = setup.masker.shown(history.end.get("result"))
        text = result if isinstance(result, str) else _compact(result)
        return {"status": "done", "result": result if len(text) <= LONGEST else _cut(text, history)}
    instead = "" if history.status == "cancelled" else posts.instead_of_retry(history)
    parts = [replies.standing(history), history.end.get("error"), instead]
    error = spelt("\n".join(filter(None, parts)), turn.caller.prefix, FOR_MCP)
    if not history.worth_retrying:
        return {"status": "error", "error": error}
    note = t("mcp.tell_failure", prefix=turn.caller.prefix, run=history.id)
    return {"status": "error", "error": error, "note": note}


def _pause(app: App, turn: Turn) -> dict[str, Json]:
    history = turn.journal.history
    question = history.question
    if history.status == "running" or (history.offer and turn.own):
        return {"status": "processing", "note": t("mcp.working")}
    if not (question and turn.own):
        return {"status": "waiting", "note": f"{replies.standing(history)}\n{t('mcp.look_later')}"}
    card = _cut(question_text(app, turn.caller, history, question), history)
    text, schema = question.shown["text"], question.shown["schema"]
    given = {"status": "waiting", "question": {"id": question.id, "text": text, "card": card}}
    if question.handed:
        return given | {"note": t("mcp.needs_person")}
    how = replies.how_to_answer(question.id, question.shown["control"], turn.caller.prefix)
    where = t("mcp.where") if turn.caller.cwd else t("mcp.where_served")
    if question.number is None or not app.engine.awaits(history, question, turn.caller.person):
        return given | {"note": f"{t('mcp.needs_person')}\n{where}\n{how}"}
    relay = {"step": question.number, "task": text, "schema": schema}
    return given | relay | {"note": f"{t('mcp.may_relay')}\n{where}\n{how}"}


def question_text(app: App, caller: Caller, history: History, question: Question) -> str:
    """All that its card shows."""
    post = posts.question_post(history, question, app.setup())
    parts = [_card(app, caller, post.card), question.shown["text"], *map(posts.plain, post.lines)]
    return "\n".join(filter(None, parts))


def _news(app: App, turn: Turn) -> list[str]:
    """What was said here since the last reply. Where it is too much, the oldest goes."""
    history, setup = turn.journal.history, app.setup()
    since = history.told if turn.since is None else min(turn.since, history.told)
    here = [asdict(place) for place in distinct(history.audience)]
    new = [m for m in history.messages.values() if m.entry["type"] == "say" and m.version > since]
    found = [posts.post_for(history, m, setup) for m in new if m.entry.get("to", here) == here]
    texts = [_card(app, turn.caller, post.card) for post in found if post]
    if (upto := max((m.version for m in new), default=0)) > history.told:
        turn.journal.append({"type": "told", "at": app.engine.clock(), "upto": upto})
    kept, room = [_cut(text, history) for text in texts[-1:]], LONGEST
    for text in reversed(texts[:-1]):
        if (room := room - len(kept[0])) < len(text):
            return [t("mcp.left_out", count=len(texts) - len(kept)), *kept]
        kept.insert(0, text)
    return kept


def _card(app: App, caller: Caller, card: Card) -> str:
    """A host on this machine can read a file, so it is given the path."""

    def path(file: File) -> File:
        place = Path(file.location)
        kept = place if place.is_absolute() else app.store.files.locate(file.location)
        return replace(file, name=str(kept))

    return card_text(replace(card, files=[*map(path, card.files)]) if caller.cwd else card)


def _cut(text: str, history: History) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}\n{t('mcp.cut', run=history.id)}"


def _compact(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
