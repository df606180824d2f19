"""`nodbot worker`: runs steps for a cluster, until it is told to stop."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from nodbot import log
from nodbot_handlers import serve


def work(config: Path | None, queues: Sequence[str]) -> int:
    """Call it from the main thread, and end the process when it returns."""
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        app = serve.begin(config, stack)
        stack.callback(serve.let_effects_finish, app)  # once it takes no more runs
        look = stack.enter_context(app.engine.working(queues))
        while True:
            look()
            time.sleep(1)
    log.get().info("stopped")
    serve.exit_soon()
    return 0
