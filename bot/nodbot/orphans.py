"""Has the system end a program, and its children, if the bot dies while it runs."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nodbot import forks


@contextmanager
def if_the_bot_dies(script: str, *arguments: str) -> Iterator[None]:
    """Has sh run `script`, by a watcher on a pipe that closes however the bot ends."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read line; {script}", *arguments],
        cwd="/",
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        assert watcher.stdin
        try:
            forks.withheld.add(watcher.stdin.fileno())
            yield
        finally:
            watcher.kill()
            forks.withheld.discard(watcher.stdin.fileno())


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    @contextmanager
    def tied(pid: int) -> Iterator[None]:
        """By a job object, whose processes end when its last handle is closed."""
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = wintypes.HANDLE
        job = wintypes.HANDLE(kernel.CreateJobObjectW(None, None))
        process = wintypes.HANDLE(kernel.OpenProcess(0x0101, False, pid))  # SET_QUOTA, TERMINATE
        limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
        limits[4] = 0x2000  # LimitFlags = KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))  # extended limits
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)
        try:
            yield
        finally:
            kernel.CloseHandle(job)

else:

    @contextmanager
    def tied(pid: int) -> Iterator[None]:
        """`pid` leads its own group."""
        with if_the_bot_dies(f"kill -s KILL -- -{pid:d}"):
            yield
