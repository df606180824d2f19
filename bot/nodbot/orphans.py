"""Has the system end a program, and its children, if the bot dies while it runs."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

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
        """By a watcher on a pipe, which closes however the bot ends. `pid` leads its own group."""
        with subprocess.Popen(
            ["/bin/sh", "-c", f"read line; kill -s KILL -- -{pid:d}"],
            cwd="/",
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as watcher:
            try:
                yield
            finally:
                watcher.kill()
