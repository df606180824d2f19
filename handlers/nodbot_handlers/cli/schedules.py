"""`nodbot schedules`: the list, the coming ticks, and orders. None of it needs a server."""

import itertools
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from nodbot.errors import SettingsError, UsageError
from nodbot.i18n import labelled, t
from nodbot_handlers.cli.output import DONE
from nodbot_handlers.cli.terminal import Terminal
from nodbot_handlers.requests import Reply
from nodbot_handlers.schedules import looking, orders
from nodbot_handlers.schedules.schedule import every_schedule

MOST_TIMES = 10_000


def run(terminal: Terminal, words: list[str], after: str | None, count: int | None) -> int:
    app, asks_times = terminal.app, after is not None or count is not None
    if not orders.lists(words):
        if asks_times:
            raise UsageError(t("schedule.usage"))
        return terminal.command("schedules", words)
    if count is not None and not 1 <= count <= MOST_TIMES:
        raise UsageError(t("schedule.bad_count", limit=MOST_TIMES))
    now = datetime.fromtimestamp(int(app.engine.clock()), UTC)
    begin, person = now if after is None else _time(after), terminal.request.person
    found = looking.listing(app, person)
    if not (found and asks_times) and not terminal.options.json:
        terminal.tell(Reply(looking.card(app, person, [replace(s, problem="") for s in found])))
    if problems := [labelled(f"schedules.{s.name}", s.problem) for s in found if s.problem]:
        raise SettingsError("\n".join(problems))
    if asks_times or terminal.options.json:
        _print_times(terminal, begin, count or 1)
    return DONE


def _print_times(terminal: Terminal, after: datetime, count: int) -> None:
    found = {}
    for schedule in every_schedule(terminal.app):
        times = itertools.islice(looking.times_after(terminal.app, schedule, after), count)
        found[schedule.name] = [time.isoformat() for time in times]
    if terminal.options.json:
        terminal.options.emit([{"name": name, "next": texts} for name, texts in found.items()])
        return
    for name, texts in found.items():
        terminal.screen.line(name, "bold")
        terminal.screen.line("\n".join(f"  {text}" for text in texts or [t("schedule.no_ticks")]))


def _time(text: str) -> datetime:
    with suppress(ValueError):
        found = datetime.fromisoformat(" ".join(text.upper().replace("/", "-").split()))
        if 1970 <= found.year < 9000:
            return found
    raise UsageError(t("schedule.bad_time", text=repr(text[:60])))
