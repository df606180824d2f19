"""`nodbot runs --json`. Scripts poll it, so with no filter it loads the store and nothing more."""

import itertools
from collections.abc import Iterator

from nodbot import settings
from nodbot.i18n import speak, t
from nodbot.replay.history import History
from nodbot.replay.report import report
from nodbot.stores import open_store
from nodbot_handlers.cli.output import DONE, Options

MOST = 1000


def every_run(options: Options, limit: int | None) -> int:
    found = settings.load(settings.locate(options.config))
    speak(found.language)
    return emit(options, open_store(found, options.complain).histories(), limit)


def emit(options: Options, found: Iterator[History], limit: int | None) -> int:
    options.emit([report(run, steps=False) for run in itertools.islice(found, limit or MOST)])
    if next(found, None):
        options.complain(t("terminal.more_runs"))
    return DONE
