"""From a run's messages to what a channel shows. Nothing here knows any platform."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nodbot.cards import Button, Card, Section, Tone, card_from_json
from nodbot.errors import NodbotError
from nodbot.i18n import shortened, t
from nodbot.people import MOST_NAMED, RELAYED, TERMINAL, Person
from nodbot.replay import questions
from nodbot.replay.history import History, Json, Message, Question
from nodbot.replay.report import manner, status_word, whole_bill
from nodbot.runtime.judge import elsewhere, owners, withdrawal
from nodbot.runtime.setup import Setup
from nodbot.settings.schema import EVERYONE
from nodbot.zones import local_time

# Plain text with people in it. A channel shows a person as a mention where it can.
Line = tuple[str | Person, ...]
TONES: dict[str, Tone] = {"done": "good", "failed": "bad", "blocked": "warning"}
_WHO = "\0"
_LONGEST_RESULT, _LONGEST_ANSWER = 3000, 1000


@dataclass(frozen=True)
class Asked:
    """A question as it stands. Only an `open` one gets controls; see `questions` for `control`."""

    id: str
    text: str
    control: Json
    open: bool


@dataclass(frozen=True)
class Post:
    """Shown in this order: the card, the question, its controls, the lines.

    A `header` is a run's first message in a chat conversation, under which the rest is threaded.
    The last part of its line says how the run ended, for channels that can edit it.
    """

    kind: Literal["header", "say", "question", "reminder", "end"]
    run: str
    starter: Person
    card: Card
    question: Asked | None = None
    lines: Sequence[Line] = ()
    fallback: Person | None = None  # asked for it here, and gets it directly if here is closed
    workflow: str = ""
    id: str = ""  # the same for every version of one message, and for no other message
    at: float = 0  # when it last changed
    passing: bool = False  # worth only an edit, so a channel that cannot edit skips it


def plain(line: Line) -> str:
    return "".join(map(str, line))


def clock_time(timestamp: float, zone: str | None) -> str:
    moment = local_time(timestamp, zone)
    return moment.strftime("%Y-%m-%d %H:%M %Z")


def post_for(history: History, message: Message, setup: Setup) -> Post | None:
    """None when there is nothing worth showing."""
    entry = message.entry
    post = Post("say", history.id, history.starter, Card())
    if entry["type"] == "start":
        return replace(post, kind="header", card=Card(entry["command"]), lines=[_header(history)])
    if entry["type"] == "say":
        said, passing = card_from_json(entry["card"]), entry.get("passing", False)
        post = replace(post, card=said, lines=_mentions(said, setup), passing=passing)
        return post if entry["card"] else None
    if entry["type"] == "end":
        if not (card := ending(history, entry, setup)):
            return None
        cost = "" if history.conversation.kind == TERMINAL else whole_bill(history)
        footer = " · ".join(filter(None, [card.footer, cost]))
        return replace(post, kind="end", card=replace(card, footer=footer))
    question = history.questions[entry["question"]]
    if entry.get("why") != "remind":
        return question_post(history, question, setup)
    if not question.open:
        return None
    text = t("card.reminder", who=_WHO, question=question.title.replace(_WHO, ""), id=question.id)
    return replace(post, kind="reminder", lines=[_line(text, awaited(history, question, setup))])


def question_post(history: History, question: Question, setup: Setup) -> Post:
    shown = question.shown
    lines = [_answer_line(question, answer, setup) for answer in question.answers]
    if question.open and question.handed:
        lines.append((elsewhere(setup, question),))
    elif question.open:
        lines.append(_open_line(history, question, setup))
    elif question.state == "expired":
        lines.append((t("card.expired"),))
    elif question.state == "withdrawn":
        void = [_line(t("card.void", who=_WHO), [Person(**a["by"])]) for a in question.answers]
        lines = [(withdrawal(question),), *void]
    asked = Asked(question.id, shown["text"], shown["control"], question.open)
    card = card_from_json(shown["details"])
    lines = _origin(history) + _mentions(card, setup) + lines
    return Post("question", history.id, history.starter, card, asked, lines)


def _origin(history: History) -> list[Line]:
    """Whose machine asks. It stands outside the card, all of which that machine wrote."""
    if not (laptop := history.start.get("laptop")):
        return []
    about = {name: laptop[name].replace(_WHO, "")[:200] for name in ("host", "run", "command")}
    return [_line(t("laptop.from_machine", who=_WHO, **about), [history.starter])]


def _mentions(card: Card, setup: Setup) -> list[Line]:
    """Only people from the settings, so that no text from outside can call on a channel."""
    known = [name for name in card.mention if name in setup.settings.people]
    people = [Person([*setup.access.ids(name), name][0], name) for name in known]
    return [_line(t("card.mention", who=_WHO), people)] if people else []


def ending(history: History, end: Json, setup: Setup) -> Card | None:
    card, name = _outcome(history, end, setup), history.starter.name
    if card and history.start.get("unstartable"):
        card = Card(t("schedule.cannot_start", name=name), card.text, tone="bad")
    if card and end.get("failing"):
        return replace(card, footer=t("schedule.failing_note", name=name))
    if streak := end.get("recovered"):
        since = clock_time(streak["since"], history.start["timezone"])
        return replace(
            card or Card(tone="good"),
            title=t("schedule.recovered", name=name),
            footer=t("schedule.recovered_note", count=streak["failures"], time=since),
        )
    return card


def _outcome(history: History, end: Json, setup: Setup) -> Card | None:
    status, result, error = end["status"], end.get("result"), end.get("error") or ""
    if status == "cancelled":
        if _superseded(history) and not error:
            return None
        return Card(t("card.cancelled", workflow=history.workflow), error)
    if status != "done":
        title = (
            t("card.failed", workflow=history.workflow)
            if status == "failed"
            else t("card.blocked", workflow=history.workflow)
        )
        card = Card(title, error, tone=TONES[status])
        if end is not history.end:  # it has been retried or cancelled
            return card
        if history.worth_retrying:
            return replace(card, buttons=[Button(t("card.retry"), f"retry {history.id}")])
        return replace(card, footer=instead_of_retry(history))
    if result in (None, ""):
        return None
    if not isinstance(result, dict | list):
        return Card(text=setup.masker.text(str(result)), tone="good")
    if history.said:  # the workflow has put it in its own words
        return None
    return Card(sections=[Section(code=brief_json(result, setup))], tone="good")


def instead_of_retry(history: History) -> str:
    """What to do, if an effect has run since the step that failed."""
    if not (effect := history.effect_since_failure):
        return ""
    command = history.start["command"]
    return t("run.effect_since", run=history.id, effect=effect.name, command=command)


def _superseded(history: History) -> bool:
    """Whether the bot itself cancelled it, and its question's card has said why."""
    cancel = next((e for e in reversed(history.entries) if e["type"] == "cancel"), None)
    told = any(question.why for question in history.questions.values())
    return bool(cancel and told and Person(**cancel["by"]).unattended)


def brief_json(value: Json, setup: Setup) -> str:
    text = setup.masker.text(json.dumps(value, indent=2, ensure_ascii=False))
    return text if len(text) <= _LONGEST_RESULT else text[:_LONGEST_RESULT] + "\n" + t("card.cut")


def _header(history: History) -> Line:
    text = t("card.header", run=history.id, who=_WHO)
    parts = [status_word(history.status), whole_bill(history)] if history.ended else []
    ended = "".join(f" · {part}" for part in parts if part)
    return (*_line(text, [history.starter]), ended)


def _answer_line(question: Question, answer: Json, setup: Setup) -> Line:
    control = question.shown["control"]
    label = setup.masker.text(questions.label(control, answer["value"])).replace(_WHO, "")
    label, comment = (shortened(text, _LONGEST_ANSWER) for text in (label, answer["comment"]))
    if questions.affirms(control, answer["value"]):
        text = t("card.approved", who=_WHO, answer=label)
    elif "no" in control and answer["value"] == control["no"]:
        text = t("card.declined", who=_WHO, answer=label)
    else:
        text = t("card.answered", who=_WHO, answer=label)
    line = _line(text, [Person(**answer["by"])])
    if answer.get("how") == RELAYED:
        line = (*line, f" · {manner(answer)}")
    return (*line, f" · “{comment}”") if comment else line


def _open_line(history: History, question: Question, setup: Setup) -> Line:
    policy = question.policy
    parts = [t("card.for", id=question.id, who=_WHO)]
    if policy["quorum"] > 1:
        parts.append(t("card.quorum", count=len(question.answers), quorum=policy["quorum"]))
    if question.escalated:
        parts.append(t("card.escalated"))
    if question.expires is not None:
        parts.append(t("card.until", time=clock_time(question.expires, history.start["timezone"])))
    return _line(" · ".join(parts), awaited(history, question, setup))


def awaited(history: History, question: Question, setup: Setup) -> list[str | Person]:
    """Whom the question waits for: each person, or a group's name where that would be many."""
    access, policy = setup.access, question.policy
    skip = {access.key(answer["by"]["id"]) for answer in question.answers}
    if not policy["allow_starter"]:
        skip.add(access.key(history.starter.id))
    names = policy["approvers"] or (owners(setup, history) if history.starter.unattended else [])
    found: list[str | Person] = [] if names or not policy["allow_starter"] else [history.starter]
    for name in names + (policy["escalate_to"] if question.escalated else []):
        try:
            keys = sorted(access.members(name) - skip) if name != EVERYONE else None
        except NodbotError:
            keys = None
        if keys is None or len(keys) > MOST_NAMED:
            found.append(name)
        else:
            found += [access.person(ids[0]) if (ids := access.ids(key)) else key for key in keys]
    return list(dict.fromkeys(found)) or [*names]


def _line(text: str, who: Sequence[str | Person]) -> Line:
    before, _, after = text.partition(_WHO)
    listed = [part for person in who for part in (t("common.comma"), person)][1:]
    return (before, *listed, after)
