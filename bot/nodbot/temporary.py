"""A folder for what nothing has masked, such as an unpacked dump. It does not outlive the bot."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def private_folder() -> Iterator[Path]:
    """After a kill, a watcher on a pipe removes it. On Windows it is then left to the system."""
    folder = TemporaryDirectory(prefix="nodbot-", ignore_cleanup_errors=True)
    path = Path(folder.name).resolve()
    with ExitStack() as stack:
        stack.enter_context(folder)
        if sys.platform != "win32":
            watcher = subprocess.Popen(
                ["/bin/sh", "-c", 'read line; command -p rm -rf -- "$0"', path],
                cwd="/",
                env={},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            stack.callback(stack.enter_context(watcher).kill)
            stack.callback(folder.cleanup)  # first, while it is still watched
        yield path
