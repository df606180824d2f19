"""The questions that are open to a person, and for the operator those open to others."""

import itertools
from collections.abc import Iterator, Set
from typing import NamedTuple

from nodbot.replay.history import History, Question
from nodbot_handlers.web.pages import cards
from nodbot_handlers.web.pages.looking import Look, Page, cursor

PAGE = 10


class Entry(NamedTuple):
    run: History
    command: str
    shown: cards.Shown | None


def show(look: Look) -> Page:
    others = look.person.operator and look.visit.query.get("for") == "others"
    audiences = list(look.engine.audiences(look.person))
    wanted = {row.audience for row, _, mine in audiences if mine != others}
    found = list(itertools.islice(_open(look, wanted, others), PAGE + 1)) if wanted else []
    listed = {q.id: (h, q) for h, q in _arranged(look, found[:PAGE])[-3 * PAGE :]}
    entries = [
        Entry(
            history,
            look.brief(history.start["command"]),
            cards.message(look, history, f"question:{question.id}", cards.LARGE),
        )
        for history, question in listed.values()
    ]
    return Page(
        "inbox.html",
        {
            "entries": entries,
            "others": others,
            "for_others": sum(number for _, number, mine in audiences if not mine),
            "older": found[PAGE:] and look.address(before=cursor(found[PAGE - 1][0]), shown=""),
            "newest": look.before and look.address(before="", shown=""),
            "follows": "runs",
            "refresh": look.address(shown=".".join(listed)),
        },
    )


def _open(look: Look, wanted: Set[object], others: bool) -> Iterator[tuple[History, Question]]:
    store = look.app.store
    rows = store.rows(status="waiting", before=look.before)
    for history in store.opened(row for row in rows if row.audience in wanted):
        if (asked := history.question) and look.engine.awaits(
            history, asked, look.person
        ) != others:
            yield history, asked


def _arranged(look: Look, found: list[tuple[History, Question]]) -> list[tuple[History, Question]]:
    """What is on the screen keeps its place, or another card's button could slide under a click.

    So new questions go last, but for one that follows from the person's own answer.
    """
    listed = list(_on_screen(look))
    for history, question in found:
        if all(question.id != shown.id for _, shown in listed):
            mine = [
                at
                for at, (run, shown) in enumerate(listed, 1)
                if run.id == history.id and look.person.id in [a["by"]["id"] for a in shown.answers]
            ]
            listed.insert(mine[-1] if mine else len(listed), (history, question))
    return listed


def _on_screen(look: Look) -> Iterator[tuple[History, Question]]:
    for id in look.visit.query.get("shown", "").split(".")[: 3 * PAGE]:
        history = look.visible(look.app.store.index.owner(id))
        if history and id in history.questions:
            yield history, history.questions[id]
