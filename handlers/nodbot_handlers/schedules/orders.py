"""The `schedules` command: list, pause, resume and fire."""

import re

from nodbot.app import App
from nodbot.cards import Card
from nodbot.errors import Refused, SettingsError, UsageError
from nodbot.i18n import labelled, sentences, series, suggestion, t
from nodbot.people import TERMINAL, Person
from nodbot.runtime.posts import clock_time
from nodbot_handlers import words
from nodbot_handlers.requests import Reply, Request
from nodbot_handlers.schedules import looking
from nodbot_handlers.schedules.schedule import Mark, Schedule, locked
from nodbot_handlers.starting import started

_VERBS = {
    "pause": "pause", "resume": "resume", "fire": "fire",
    "暂停": "pause", "恢复": "resume", "继续": "resume", "触发": "fire",
}  # fmt: skip
_GLUED = re.compile(r"(暂停|恢复|继续|触发)[:：]?(.+)")


def lists(rest: list[str]) -> bool:
    return [words.keyword(word) for word in rest] in ([], ["list"], ["列表"])


def command(app: App, request: Request, rest: list[str]) -> Reply:
    if lists(rest):
        found = looking.listing(app, request.person)
        return Reply(looking.card(app, request.person, found), private=True)
    if len(rest) == 1 and (glued := _GLUED.fullmatch(rest[0])):
        rest = list(glued.groups())
    readings = [
        (_VERBS[words.keyword(verb)], " ".join(name))
        for verb, name in [(rest[0], rest[1:]), (rest[-1], rest[:-1])]
        if name and words.keyword(verb) in _VERBS
    ]
    if not readings:
        raise UsageError(t("schedule.usage"))
    verb, name = next((r for r in readings if _spelt(app, r[1])), readings[0])
    return _carry_out(app, request, name, verb)


def _spelt(app: App, name: str) -> str | None:
    known = app.setup().settings.schedules
    alike = (other for other in known if words.keyword(other) == words.keyword(name))
    return name if name in known else next(alike, None)


def _carry_out(app: App, request: Request, name: str, verb: str) -> Reply:
    setup = app.setup()
    if (spelt := _spelt(app, name)) is None or spelt not in setup.settings.schedules:
        hint = suggestion(name, setup.settings.schedules)
        raise UsageError(t("schedule.unknown", name=name[:60], hint=hint))
    schedule = Schedule(app, setup, spelt)
    if not schedule.allows(request.person):
        if workflow := setup.workflows.get(schedule.workflow):
            setup.access.require_start(request.person, workflow)
        raise Refused(t("schedule.not_yours", name=spelt, workflow=schedule.workflow))
    with locked(app.store):
        if verb == "fire":
            return _fire(app, request, schedule)
        text = _pause(app, request.person, schedule) if verb == "pause" else _resume(app, schedule)
    app.store.tell()
    return Reply(Card(text=text))


def _pause(app: App, person: Person, schedule: Schedule) -> str:
    mark = Mark.load(app.store, schedule.name)
    if mark.paused_by:
        return t("schedule.already_paused", name=schedule.name, who=mark.paused_by)
    mark.paused_by, mark.paused_at = person.name or person.id, app.engine.clock()
    mark.save(app.store, schedule.name)
    text = t("schedule.paused", name=schedule.name, who=mark.paused_by)
    busy = schedule.busy()
    return sentences([text, t("schedule.goes_on", run=busy.id)]) if busy else text


def _resume(app: App, schedule: Schedule) -> str:
    mark, now = Mark.load(app.store, schedule.name), app.engine.clock()
    if not mark.paused_by:
        return t("schedule.not_paused", name=schedule.name)
    mark.paused_by, mark.paused_at, mark.since = "", 0, max(mark.since, now)
    mark.save(app.store, schedule.name)
    text = t("schedule.resumed", name=schedule.name)
    if problem := schedule.problem():
        return f"{text}\n{problem}"
    rule = schedule.rule()
    time = clock_time(looking.next_tick(rule, mark, now) or now, rule.zone)
    return sentences([text, t("schedule.next_is", time=time)])


def _fire(app: App, request: Request, schedule: Schedule) -> Reply:
    if problem := schedule.problem():
        raise SettingsError(labelled(f"schedules.{schedule.name}", problem))
    key = request.key and f"fired:{request.key}"
    # A chat delivers a command again if the server was killed before it replied.
    run = started(app, f"{schedule.starter.id}:{key}") if key else None
    if not run:
        if busy := schedule.busy():
            raise Refused(t("schedule.busy", name=schedule.name, run=busy.id))
        here = [request.conversation] if request.conversation.kind == TERMINAL else []
        run = schedule.start(app.engine.clock(), key, *here, fired_by=request.person.name)
    text = t("schedule.fired_unseen", name=schedule.name)
    if request.person.operator:  # from others, the run may yet be hidden by what it reads
        text = t("schedule.fired", name=schedule.name, run=run)
    if to := schedule.settings.to:
        text = sentences([text, t("schedule.speaks_in", names=series(to))])
    return Reply(Card(text=text), run=run)
