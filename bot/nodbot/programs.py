"""Runs another program: no shell, none of the bot's secrets, limits, and nothing left over."""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

from nodbot import orphans
from nodbot.durations import spell
from nodbot.errors import ServiceError, TooSlow
from nodbot.i18n import phrase, t
from nodbot.masking import Masker
from nodbot.textfiles import decode

MOST_OUTPUT = 4 * 2**20
# Only these are passed on, because the bot cannot know which of the others hold a secret.
_PASSED = frozenset({
    "APPDATA", "COMSPEC", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOCALAPPDATA", "PATH", "PATHEXT",
    "SYSTEMROOT", "TEMP", "TMP", "TMPDIR", "USERPROFILE",
})  # fmt: skip
# The effect's attempt that is running, by which its programs are known if they outlive it.
ATTEMPT, attempt = "NODBOT_ATTEMPT", ContextVar("attempt", default="")
_running: set["subprocess.Popen[bytes]"] = set()
_changing = threading.Lock()


class Ended(NamedTuple):
    status: int
    out: str
    err: str
    stopped: str = ""  # why, if a limit ended it


def inherited(names: Collection[str], masker: Masker) -> dict[str, str]:
    """These of the bot's own variables, less any that holds a secret."""
    return {k: v for k, v in os.environ.items() if k in names and not masker.first_known(v)}


def run(
    command: Sequence[str],
    folder: Path,
    masker: Masker,
    timeout: float,
    *,
    input: str | None = None,
    env: Mapping[str, str] | None = None,
    watch: Callable[[], None] | None = None,
) -> Ended:
    """Raises `ServiceError` if it cannot start or passes a limit. Its output is not masked.

    `watch` is called while it runs, and raises `ServiceError` at a limit of the caller's own. With
    one, passing any limit is a result, with what had been printed by then.
    """
    if not (program := shutil.which(command[0])):
        raise ServiceError(t("rules.no_program", name=command[0]))
    # Or `python -m NAME` would prefer a NAME.py in the folder.
    env = {**inherited(_PASSED, masker), "PYTHONSAFEPATH": "1", "NO_COLOR": "1", **(env or {})}
    env |= {ATTEMPT: attempt.get()} if attempt.get() else {}
    with TemporaryFile() as out, TemporaryFile() as err:
        try:
            process = subprocess.Popen(
                [Path(program).absolute(), *command[1:]],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        except OSError as error:
            raise ServiceError(t("common.sentence", text=phrase(error.strerror))) from None
        try:
            with _changing:
                _running.add(process)
            with orphans.tied(process.pid):
                if process.stdin:  # in a thread, since the program may never read it
                    threading.Thread(target=_feed, args=(process.stdin, input), daemon=True).start()
                status, stopped = _wait(process, timeout, (out, err), watch), ""
        except ServiceError as error:
            if watch is None:
                raise
            status, stopped = -1, str(error)
        finally:
            _end_tree(process)
            with _changing:
                _running.discard(process)
        return Ended(status, _text(out), _text(err), stopped)


@atexit.register
def _end_all() -> None:
    # Never released: or a step would record this end as its program's failure, and not run again.
    _changing.acquire()
    for process in _running:
        _end_tree(process)


def _feed(pipe: IO[bytes], text: str) -> None:
    with suppress(OSError), pipe:
        pipe.write(text.encode(errors="replace"))


def _wait(
    process: "subprocess.Popen[bytes]",
    timeout: float,
    outputs: Sequence[IO[bytes]],
    watch: Callable[[], None] | None,
) -> int:
    deadline = time.monotonic() + timeout
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.05)
        if sum(os.fstat(output.fileno()).st_size for output in outputs) > MOST_OUTPUT:
            raise ServiceError(t("rules.too_much_output", limit=MOST_OUTPUT >> 20))
        if process.returncode is not None:
            return process.returncode
        if time.monotonic() > deadline:
            raise TooSlow(t("rules.timed_out", time=spell(timeout)))
        if watch:
            watch()


def _end_tree(process: "subprocess.Popen[bytes]") -> None:
    """By parentage, for those in a session of their own; and by group, for orphans."""
    if process.returncode is None:
        import psutil

        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    child.kill()
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def _text(output: IO[bytes]) -> str:
    output.seek(0)
    return decode(output.read(MOST_OUTPUT))
