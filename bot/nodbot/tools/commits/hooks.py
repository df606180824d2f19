"""Runs the repository's hooks, as `git commit` would."""

import re
from pathlib import Path

from nodbot.tools.commits.checkout import Checkout, Env

HOOK_RUN_SINCE = (2, 36)


def run_hook(
    checkout: Checkout, name: str, *args: str, once: Path | None = None, env: Env | None = None
) -> None:
    """Raises `GitError` if it fails. It does not run if the folder `once` is already there.

    An alias gives us git's own shell, on Windows too. That shell makes `once`, so no kill of the
    bot can fall between making it and starting the hook.
    """
    env = {"GIT_EDITOR": ":", **(env or {})}
    version = tuple(map(int, re.findall(r"\d+", checkout.git("version"))[:2]))
    if version >= HOOK_RUN_SINCE:
        script = f"git hook run --ignore-missing {name} --"
    else:
        env["NODBOT_HOOK"] = checkout.own(f"hooks/{name}").as_posix()
        script = 'test ! -x "$NODBOT_HOOK" || "$NODBOT_HOOK" 1>&2'
    if once:
        env["NODBOT_ONCE"] = once.as_posix()
        script = f'mkdir "$NODBOT_ONCE" || exit 0; {script}'
    checkout.raw("-c", f"alias.nodbot-hook=!{script}", "nodbot-hook", *args, env=env)
