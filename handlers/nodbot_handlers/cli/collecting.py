"""A command's wait for a question that the team's server asks."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from nodbot.i18n import t
from nodbot.people import SERVER
from nodbot.replay.history import Question
from nodbot.runtime.outbox import Undelivered
from nodbot.store import Journal
from nodbot_handlers import laptop

if TYPE_CHECKING:
    from nodbot_handlers.cli.terminal import Terminal


def attend(terminal: "Terminal", journal: Journal, question: Question) -> bool:
    """Hand it over and fetch its verdict; on a terminal, wait for one. True if the run may move."""
    with suppress(KeyboardInterrupt):
        if _collect(terminal, journal, question):
            return True
    terminal.screen.line(t("laptop.go_on", prefix=terminal.screen.prefix, run=journal.history.id))
    return False


def _collect(terminal: "Terminal", journal: Journal, question: Question) -> bool:
    app, history, patient = terminal.app, journal.history, terminal.options.interactive
    pause, where, said = 0.0, "", ""
    while True:
        trouble = _exchange(terminal, journal, wait=bool(pause))
        if not question.away or (history.due or float("inf")) <= app.engine.clock():
            return True
        terminal.show_question(history, question)
        if not where and (where := laptop.whereabouts(app, history, question)):
            terminal.screen.line(where)
        if trouble and trouble != said:
            terminal.screen.rest()
            terminal.options.complain(_explained(trouble, patient=patient, handed=bool(where)))
        if not patient:
            return False
        pause = min(2 * pause or laptop.PAUSE, laptop.LONGEST_PAUSE) if trouble else laptop.PAUSE
        said = trouble
        terminal.screen.working(t("laptop.waiting"))
        time.sleep(pause)


def _exchange(terminal: "Terminal", journal: Journal, *, wait: bool) -> str:
    """Gives what went wrong, if anything did."""
    app = terminal.app
    troubles = app.outbox.flush(journal, lambda kind: kind == SERVER)
    if not troubles:
        try:
            laptop.collect(app, [journal], wait=wait)
        except Undelivered as error:
            troubles = [error]
    journal.refresh()  # another command may have cancelled it, or `serve` collected
    return app.masker.text(str(troubles[0])) if troubles else ""


def _explained(trouble: str, *, patient: bool, handed: bool) -> str:
    if patient:
        return t("laptop.trying", error=trouble)
    return trouble if handed else t("terminal.undelivered", error=trouble)
