"""Runs git: argument lists in, bytes out, and never a question on the terminal."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.textfiles import decode

# These are set inside a git hook, and would point every command at that hook's repository.
_INHERITED = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_DIFF_OPTS",
)


class GitError(ServiceError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    return {**kept, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **(extra or {})}


def git(
    repo: Path,
    *args: str,
    input: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float = 600,
) -> bytes:
    """Standard output. Raises `GitError`, with what git said, unless it exits with 0."""
    command = ["git", "-C", str(repo), "--no-pager", "-c", "core.quotepath=false", *args]
    try:
        done = subprocess.run(
            command, input=input, capture_output=True, env=environment(env), timeout=timeout
        )
    except FileNotFoundError:
        raise ServiceError(t("git.missing")) from None
    except subprocess.TimeoutExpired:
        raise ServiceError(t("git.timed_out", command=args[0], seconds=timeout)) from None
    if done.returncode:
        said = decode(done.stderr or done.stdout).strip()[-2000:]
        raise GitError(t("git.failed", path=repo, said=said), done.returncode)
    return done.stdout
