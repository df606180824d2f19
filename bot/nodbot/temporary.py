"""A folder for what nothing has masked, such as an unpacked dump. It does not outlive the bot."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from nodbot.orphans import if_the_bot_dies


@contextmanager
def private_folder() -> Iterator[Path]:
    """After a kill, a watcher on a pipe removes it. On Windows it is then left to the system."""
    folder = TemporaryDirectory(prefix="nodbot-", ignore_cleanup_errors=True)
    path = Path(folder.name).resolve()
    with ExitStack() as stack:
        stack.enter_context(folder)
        if sys.platform != "win32":
            stack.enter_context(if_the_bot_dies('command -p rm -rf -- "$0"', str(path)))
            stack.callback(folder.cleanup)  # first, while it is still watched
        yield path
