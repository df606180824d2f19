"""`nodbot demo`: the real `review` and `commit`, on a scratch repository."""

import os
import shlex

from nodbot import arguments
from nodbot.i18n import t
from nodbot.tools import scratch
from nodbot_handlers.cli.output import DONE, WAITING
from nodbot_handlers.cli.terminal import Terminal

WORKFLOW = "demo-run"


def run(terminal: Terminal) -> int:
    app, screen, request = terminal.app, terminal.screen, terminal.request
    if state := os.environ.get("NODBOT_STATE"):  # `make run` sets it, and the next command needs it
        screen.prefix = f"NODBOT_STATE={shlex.quote(state)} {screen.prefix}"
    repo = scratch.make(app.store.root / "demo" / os.urandom(3).hex() / "shop")
    screen.line(t("terminal.demo", path=repo), "dim")
    workflow = app.setup().workflows.for_run(WORKFLOW)
    scope = app.engine.scope(request.person, request.conversation, repo)
    args = arguments.parse(workflow, [], scope)
    started = app.engine.start(workflow, args, request.person, request.conversation, command="demo")
    history = terminal.carry(started.history.id)
    code = terminal.finish(history)
    if history.ended:
        screen.line(
            t(
                "terminal.demo_next",
                prefix=screen.prefix,
                run=history.id,
                program=terminal.options.prefix,
            )
        )
    return DONE if code == WAITING else code
