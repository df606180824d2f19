"""Has an effect's earlier attempt surely ended?

It has not while its thread lives on after a time-out, or while a program that it started outlives
the bot. Such a program is known by a mark in its environment or, where the environment was
replaced, as an orphan in the bot's session. `programs.run` replaces both, and so sets a mark of its
own. Of another machine nothing can be seen, so there it has ended only if that machine said so. A
wrong "maybe" only means that a person is asked.
"""

import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from nodbot import programs
from nodbot.replay.history import Entry, Json

GRACE = 3.0  # seconds to wait for survivors to end
_SLACK = 1.5  # a process's start time is only known to the second
_MARK = f"NODBOT_PROCESS_{os.urandom(6).hex().upper()}"
_running: set[str] = set()  # the attempts whose code is still running in this process


def new_attempt(among_machines: bool) -> Json:
    """What the intent records, to find this attempt's remains later."""
    os.environ[_MARK] = "1"
    return {
        **({"machine": _machine()} if among_machines else {}),
        "id": os.urandom(6).hex(),
        "pid": os.getpid(),
        "session": _session(0),
        "mark": _MARK,
        "time": time.time(),
    }


def watched(attempt: Json, work: Callable[..., object]) -> object:
    """`work` is given what to call when its code has really returned, which may be much later."""
    _running.add(attempt["id"])
    token = programs.attempt.set(attempt["id"])
    try:
        return work(partial(_running.discard, attempt["id"]))
    finally:
        programs.attempt.reset(token)


def running_here(attempt: Json) -> bool:
    return attempt["id"] in _running


def remains(attempt: Json) -> dict[str, bool]:
    """What a failed attempt records: its code is `over`, and its programs are `gone` too."""
    over = not running_here(attempt)
    looked = over and "machine" in attempt and ended({"attempt": attempt, "over": True})
    return {"over": over, "gone": looked}


def elsewhere(intent: Entry) -> bool:
    return bool(intent["attempt"].get("machine") not in (None, _machine()))


def ended(intent: Entry, *, patient: bool = True) -> bool:
    if intent.get("gone") or elsewhere(intent):
        return bool(intent.get("gone"))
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
                left_behind = orphan and session and session == attempt["session"]
                if left_behind or _marked(attempt, process.environ()):
                    return True
    return False


def _marked(attempt: Json, environment: dict[str, str]) -> bool:
    return attempt["mark"] in environment or environment.get(programs.ATTEMPT) == attempt["id"]


@cache
def _machine() -> str:
    """Equal for those who see the same processes. Clones and containers may share a name."""
    name = socket.gethostname()
    with suppress(OSError):
        name += " " + Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        name += " " + Path("/proc/self/ns/pid").readlink().name
    return name


def _session(pid: int) -> int | None:
    if sys.platform == "win32":
        return None
    else:  # noqa: RET505  (mypy reads platform checks only in this form)
        return os.getsid(pid)
