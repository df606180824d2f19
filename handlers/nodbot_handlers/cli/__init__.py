"""The `nodbot` command."""

import atexit
import gc
import io
import signal
import sys
from pathlib import Path

from nodbot.errors import NodbotError, UsageError
from nodbot.i18n import speak, t
from nodbot.settingsfile import locate, peek_language
from nodbot_handlers.cli.output import INTERRUPTED, Options, exit_code, terminated


def main() -> None:
    # Most objects are made by imports and stay. Searching them for garbage slows start and exit.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a legacy console cannot show every character
    try:
        signal.signal(signal.SIGTERM, _terminate)
        speak(peek_language(locate()))
        options, words = _take_options(sys.argv[1:])
        if options.config:
            speak(peek_language(locate(options.config)))
        # Only now: its help texts are made as it is imported.
        from nodbot_handlers.cli.commands import dispatch

        dispatch(options, words)
    except NodbotError as error:
        Options().complain(str(error))
        sys.exit(exit_code(error))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _terminate(*_: object) -> None:
    """Stop as for Ctrl-C, which ends a step's programs and says how to go on."""
    terminated.set()
    raise KeyboardInterrupt


def _take_options(words: list[str]) -> tuple[Options, list[str]]:
    """`--json` and `--config` may stand anywhere before a bare `--`."""
    options, rest = Options(), []
    while words and words[0] != "--":
        word = words.pop(0)
        flag, equals, value = word.partition("=")
        if word.lower() == "--json":
            options.json = True
        elif flag.lower() == "--config":
            if not (value := value if equals else (words and words.pop(0)) or ""):
                raise UsageError(t("usage.needs_value", flag="--config"))
            options.config = Path(value)
        else:
            rest.append(word)
    return options, rest + words
