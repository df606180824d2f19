"""The list of schedules, and when their ticks will come."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from nodbot.app import App
from nodbot.cards import Card, Section, Tone
from nodbot.errors import ServiceError, SettingsError
from nodbot.i18n import aside, labelled, series, t
from nodbot.people import Person
from nodbot.replay.report import status_word
from nodbot.runtime.posts import clock_time
from nodbot.runtime.streaks import streak_of
from nodbot.zones import local_time, zone_named
from nodbot_handlers import platforms
from nodbot_handlers.schedules.rules import Every, Rule
from nodbot_handlers.schedules.schedule import Mark, Schedule, every_schedule

END_OF_TIME = 221845392000  # the year 9000


@dataclass(frozen=True)
class Listed:
    """`next` is in the past when a tick is due. Arguments, `problem` and the last run are shown
    only to those who `may_order` it, and that run's id only if they may open it.
    """

    name: str
    command: str
    rule: str
    to: list[str]
    paused: bool
    paused_by: str
    paused_at: float
    next: float | None
    timezone: str | None
    last_run: str | None
    last_status: str | None
    failing: bool
    problem: str
    may_order: bool


def listing(app: App, person: Person) -> list[Listed]:
    return [_listed(app, schedule, person) for schedule in every_schedule(app)]


def _listed(app: App, schedule: Schedule, person: Person) -> Listed:
    mark, rule, allowed = Mark.load(app.store, schedule.name), None, False
    with suppress(SettingsError):
        rule = schedule.rule()
    with suppress(ServiceError):
        allowed = schedule.allows(person)
    last, problem = next(schedule.runs(), None) if allowed else None, schedule.problem()
    return Listed(
        name=schedule.name,
        command=schedule.command if allowed else schedule.workflow,
        rule=rule.words if rule else "",
        to=schedule.settings.to,
        paused=bool(mark.paused_by),
        paused_by=mark.paused_by,
        paused_at=mark.paused_at,
        next=next_tick(rule, mark, app.engine.clock()) if rule else None,
        timezone=rule.zone if rule else app.settings.timezone,
        last_run=last.id if last and app.engine.visible(last, person) else None,
        last_status=last.status if last else None,
        failing=bool(problem) or streak_of(app.store, schedule.starter).failing,
        problem=problem if allowed else "",
        may_order=allowed,
    )


def next_tick(rule: Rule, mark: Mark, now: float) -> float | None:
    if mark.paused_by:
        return None
    if mark.rule != rule.id:
        return now if isinstance(rule.calendar, Every) else rule.calendar.after(now, 0)
    due = rule.latest(mark.since, now, mark.phase)
    return due or rule.calendar.after(max(mark.since, now), mark.phase)


def times_after(app: App, schedule: Schedule, after: datetime) -> Iterator[datetime]:
    """Its ticks strictly after this time, which is in the schedule's zone unless it has its own."""
    rule, mark = schedule.rule(), Mark.load(app.store, schedule.name)
    zone = zone_named(rule.zone)
    moment = (after if after.tzinfo else after.replace(tzinfo=zone)).timestamp()
    phase = mark.phase if mark.rule == rule.id else moment
    while not mark.paused_by and (moment := rule.calendar.after(moment, phase)) < END_OF_TIME:
        yield local_time(moment, rule.zone)


def card(app: App, person: Person, found: Sequence[Listed]) -> Card:
    if not found:
        return Card(text=t("schedule.none"))
    notes = [t("schedule.how")] if any(listed.may_order for listed in found) else []
    if person.operator and not platforms.serving(app):
        notes.append(t("schedule.no_server"))
    now = app.engine.clock()
    return Card(sections=[_section(listed, now) for listed in found], footer="\n".join(notes))


def _section(listed: Listed, now: float) -> Section:
    to = t("schedule.to", names=series(listed.to)) if listed.to else t("schedule.to_nobody")
    state = []
    if listed.paused:
        time = clock_time(listed.paused_at, listed.timezone)
        state.append(t("schedule.paused_by", who=listed.paused_by, time=time))
    elif listed.next is not None:
        time = t("schedule.now") if listed.next <= now else clock_time(listed.next, listed.timezone)
        state.append(labelled(t("schedule.next"), time))
    if listed.last_status:
        status = status_word(listed.last_status)
        last = aside(listed.last_run, status) if listed.last_run else status
        state.append(labelled(t("schedule.last"), last))
    lines = [[listed.command, listed.rule, to], state, [listed.problem]]
    tone: Tone = "bad" if listed.failing else "warning" if listed.paused else "plain"
    return Section(
        aside(listed.name, t("schedule.failing") if listed.failing else ""),
        "\n".join(" · ".join(filter(None, parts)) for parts in lines if any(parts)),
        tone=tone,
    )
