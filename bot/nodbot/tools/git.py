"""Runs git: argument lists in, bytes out, and never a question on the terminal."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.temporary import private_folder
from nodbot.textfiles import decode

UNCONFIGURED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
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
    def __init__(self, message: str, status: int, said: str = "") -> None:
        super().__init__(message)
        self.status, self.said = status, said


def environment(extra: Mapping[str, str | None] | None = None) -> dict[str, str]:
    """A variable that is None in `extra` is left out."""
    kept = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    merged = {**kept, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", **(extra or {})}
    return {name: value for name, value in merged.items() if value is not None}


def git(
    repo: Path,
    *args: str,
    input: bytes = b"",
    env: Mapping[str, str | None] | None = None,
    timeout: float = 600,
    enough: int | None = None,
) -> bytes:
    """Standard output. Raises `GitError`, with what git said, unless it exits with 0.

    Once it has written `enough` bytes git is stopped, and those are the output.
    """
    command = ["git", "-C", str(repo), "--no-pager", "-c", "core.quotepath=false", *args]
    try:
        done = _run(command, input, environment(env), timeout, enough)
    except FileNotFoundError:
        raise ServiceError(t("git.missing")) from None
    except subprocess.TimeoutExpired:
        name = next((arg for arg in args if not arg.startswith("-") and "=" not in arg), args[0])
        raise ServiceError(t("git.timed_out", command=name, seconds=timeout)) from None
    if done.returncode:
        said = decode(done.stderr or done.stdout).strip()
        printed = decode((done.stdout + done.stderr)[-100_000:]).strip()  # hooks use either
        raise GitError(t("git.failed", path=repo, said=said[-2000:]), done.returncode, printed)
    return done.stdout


def commit_id(repo: Path, revision: str) -> str | None:
    """The commit that `revision` names, or None. It is never read as an option."""
    if revision.startswith(("-", "^")) or not revision.isprintable():
        return None
    try:
        return git(repo, "rev-parse", "-q", "--verify", f"{revision}^{{commit}}").decode().strip()
    except GitError as error:
        if error.status != 1:
            raise
        return None


def empty_tree(repo: Path) -> str:
    """What an unborn branch is compared with. Its id depends on the repository's hash."""
    return git(repo, "hash-object", "-t", "tree", "--stdin").decode().strip()


def compare(old: bytes, new: bytes) -> bytes:
    """The diff between two contents, as git would make it in any repository."""
    with private_folder() as folder:
        (folder / "old").write_bytes(old)
        (folder / "new").write_bytes(new)
        try:
            options = ("--no-index", "--no-ext-diff", "--output=diff")
            git(folder, "diff", *options, "old", "new", env=UNCONFIGURED)
        except GitError as error:
            if error.status != 1:  # which only says that they differ
                raise
        return (folder / "diff").read_bytes()


def _run(
    command: list[str], input: bytes, env: dict[str, str], timeout: float, enough: int | None
) -> "subprocess.CompletedProcess[bytes]":
    """With a session of its own and files for pipes, git outlives a kill of the bot.

    So it leaves no lock behind, and what a hook starts in the background holds nothing up.
    """
    with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
        given.write(input)
        given.seek(0)
        process = subprocess.Popen(
            command, stdin=given, stdout=out, stderr=err, env=env, start_new_session=True
        )
        try:
            status = _wait(process, timeout, out, enough) if enough else process.wait(timeout)
        except BaseException:
            _stop(process)
            raise
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(command, status, out.read(enough or -1), err.read())


def _wait(process: "subprocess.Popen[bytes]", timeout: float, out: IO[bytes], enough: int) -> int:
    deadline = time.monotonic() + timeout
    while os.fstat(out.fileno()).st_size < enough:
        try:
            return process.wait(0.05)
        except subprocess.TimeoutExpired:
            if time.monotonic() > deadline:
                raise
    _stop(process)
    return 0


def _stop(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform != "win32":
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)  # git removes its locks, and hooks end too
            process.wait(5)
    process.kill()
    process.wait()
