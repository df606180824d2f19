"""The list of runs."""

import itertools
from typing import NamedTuple

from nodbot.i18n import t
from nodbot.replay.history import History
from nodbot.replay.report import status_word
from nodbot_handlers.replies import STATUSES
from nodbot_handlers.web.pages.looking import Look, Page, cursor

PAGE = 25


class Line(NamedTuple):
    run: History
    command: str
    note: str


def show(look: Look) -> Page:
    access, query = look.setup.access, look.visit.query
    chosen = {name: query.get(name, "").strip()[:100] for name in ("workflow", "status", "person")}
    person = chosen["person"]
    runs = look.engine.runs(
        look.person,
        workflow=chosen["workflow"] or None,
        status=chosen["status"] or None,
        starters=(access.ids(access.key(person)) or [person]) if person else (),
        before=look.before,
    )
    found = list(itertools.islice(runs, PAGE + 1))
    page = found[:PAGE]
    # The choices come from the settings and this page, so that they tell of no run that is hidden.
    workflows = {w.name for w in look.setup.workflows.commands()} | {h.workflow for h in page}
    people = {name: name for name in [*look.setup.settings.people, person] if name}
    people |= {access.key(h.starter.id): h.starter.name for h in page}
    people.pop(me := access.key(look.person.id), None)
    return Page(
        "runs.html",
        {
            "lines": [Line(h, look.brief(h.start["command"]), _note(look, h)) for h in page],
            "chosen": chosen,
            "workflows": [
                (name, name) for name in sorted(workflows | {chosen["workflow"]}) if name
            ],
            "statuses": [(status, status_word(status).capitalize()) for status in STATUSES],
            "people": [(me, t("page.me")), *sorted(people.items(), key=lambda pair: pair[1])],
            "older": found[PAGE:] and look.address(before=cursor(page[-1])),
            "newest": look.before and look.address(before=""),
            "follows": "runs",
        },
    )


def _note(look: Look, history: History) -> str:
    said = history.end.get("error") or history.end.get("result")
    if history.question:
        said = history.question.shown["text"]
    shown = look.brief(str(said), 200) if isinstance(said, str | int | float) else ""
    return shown.strip().partition("\n")[0]
