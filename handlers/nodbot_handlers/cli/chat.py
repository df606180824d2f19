"""`nodbot chat`: the commands and cards of a chat platform, in a terminal."""

import os
import sys
from collections.abc import Callable

from nodbot.errors import NodbotError, UsageError
from nodbot.i18n import speaking, t
from nodbot.people import TERMINAL, Conversation
from nodbot_handlers import replies, words
from nodbot_handlers.cli.output import BAD_USAGE, DONE, INTERRUPTED, terminated
from nodbot_handlers.cli.terminal import Terminal
from nodbot_handlers.router import LONGEST


class _Endless(Exception):
    """The rest of the line must not be read as commands, and may never end."""


def run(terminal: Terminal) -> int:
    if terminal.options.json:
        raise UsageError(t("usage.chat_json"))
    # A conversation of its own, so that a bare "yes" answers only what was asked in this chat.
    terminal.conversation = Conversation(TERMINAL, os.urandom(4).hex())
    terminal.options.in_chat = True
    read = _keyboard(terminal) if terminal.options.interactive else _piped
    with speaking(terminal.app.settings.language):
        terminal.screen.line(t("terminal.welcome"), "dim")
        if count := sum(1 for _ in terminal.engine.waiting_for(terminal.request.person)):
            terminal.screen.line(t("terminal.waiting", count=count), "yellow")
        while not terminated.is_set():
            try:
                line = read()
                if words.keyword(line.strip()) in ("quit", "exit", "退出"):
                    return DONE
                if line.strip():
                    _obey(terminal, line)
            except _Endless:
                terminal.options.complain(t("usage.too_long", limit=LONGEST))
                return BAD_USAGE
            except EOFError:
                return DONE
            except KeyboardInterrupt:
                continue
            except NodbotError as error:
                terminal.options.complain(terminal.app.masker.text(str(error)))
    return INTERRUPTED


def _obey(terminal: Terminal, line: str) -> None:
    terminal.forget_shown()
    history = terminal.follow(terminal.router.handle(terminal.request, line))
    if history and not history.question:
        terminal.screen.line(replies.standing(history), "dim")


def _piped() -> str:
    if not (line := sys.stdin.readline(LONGEST + 2)):
        raise EOFError
    if len(line := line.rstrip("\r\n")) > LONGEST:
        raise _Endless
    return line


def _keyboard(terminal: Terminal) -> Callable[[], str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter

    def names() -> list[str]:
        workflows = [workflow.name for workflow in terminal.app.setup().workflows.commands()]
        return [*workflows, *terminal.router.command_names]

    session: PromptSession[str] = PromptSession(
        [("bold", "nodbot> ")],
        completer=WordCompleter(names, ignore_case=True, sentence=True),
        complete_while_typing=False,
    )
    return session.prompt
