"""A first workflow. Run it with `nodbot run hello`, or `/nodbot hello` in Slack.

Stop nodbot while it waits for your answer, and answer later: the run goes on where it was.
"""

import shutil
from pathlib import Path

from nodbot import AskUser, Call, Flow, Say, workflow


def free_gigabytes() -> int:
    return shutil.disk_usage(Path.home()).free // 2**30


@workflow
def hello(name: str = "there") -> Flow[str]:
    """Say hello, and offer to look at the disk."""
    yield from Say(f"Hello, {name}.")
    if not (yield from AskUser("Shall I check how much disk space is free?")):
        return "Another time."
    # Whatever reads the world goes in a Call, and whatever changes it in an Effect.
    free = yield from Call(free_gigabytes)
    return f"{free} GB are free."
