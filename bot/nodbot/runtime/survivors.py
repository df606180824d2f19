"""Has an effect's earlier attempt surely ended?

It has not while its thread lives on after a time-out, or while a program that it started outlives
the bot. Such a program is known by a mark in its environment or, where the environment was
replaced, as an orphan in the bot's session. A wrong "maybe" only means that a person is asked.
"""

import os
import sys
import time
from contextlib import suppress

from nodbot.replay.history import Entry, Json

GRACE = 3.0  # seconds to wait for survivors to end
_SLACK = 1.5  # a process's start time is only known to the second
_MARK = f"NODBOT_PROCESS_{os.urandom(6).hex().upper()}"
_running: set[str] = set()  # the attempts whose code is still running in this process


def new_attempt() -> Json:
    """What the intent records, to find this attempt's remains later."""
    os.environ[_MARK] = "1"
    return {
        "id": os.urandom(6).hex(),
        "pid": os.getpid(),
        "session": _session(0),
        "mark": _MARK,
        "time": time.time(),
    }


def began(attempt: Json) -> None:
    _running.add(attempt["id"])


def returned(attempt: Json) -> None:
    _running.discard(attempt["id"])


def running_here(attempt: Json) -> bool:
    return attempt["id"] in _running


def ended(intent: Entry, *, patient: bool = True) -> bool:
    deadline = time.monotonic() + (GRACE if patient else 0)
    while _alive(intent):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def _alive(intent: Entry) -> bool:
    import psutil

    attempt = intent["attempt"]
    if running_here(attempt):
        return True
    ours = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid in ours or process.status() == psutil.STATUS_ZOMBIE:
                continue
            if process.pid == attempt["pid"]:
                if not intent.get("over") and process.create_time() < attempt["time"] + _SLACK:
                    return True
            elif process.create_time() > attempt["time"] - _SLACK:
                session = _session(process.pid)
                orphan = process.ppid() == 1 or _session(process.ppid()) != session
                if (session and session == attempt["session"] and orphan) or attempt[
                    "mark"
                ] in process.environ():
                    return True
    return False


def _session(pid: int) -> int | None:
    if sys.platform == "win32":
        return None
    else:  # noqa: RET505  (mypy reads platform checks only in this form)
        return os.getsid(pid)
