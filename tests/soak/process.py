"""The real `nodbot serve`, with dials that the soak turns from outside.

AHEAD   seconds by which its clock is put forward, so that timers and rate limits cost no time
FUSE    it sends itself SIGKILL just before or after so many more writes to disk
DELAY   or so many milliseconds into its next effect on git, a file or a shell
"""

import importlib
import mmap
import os
import re
import signal
import socket
import threading
import time
from types import SimpleNamespace

from tests import forking

AHEAD, FUSE, DELAY = range(3)
LOCAL_EFFECT = re.compile(rb'"intent".*"name":"(move_branch|push_commit|bash|modify|sync|tag)')
IMPORTED = """
    psutil matplotlib.figure matplotlib.backends.backend_agg nodbot.tools.charts.drawing
    nodbot.tools.forges.github nodbot.tools.forges.gitlab nodbot_handlers.slack.hook
    nodbot_handlers.web.forges nodbot_handlers.web.metrics nodbot_handlers.web.relay
    nodbot_handlers.mcp.route nodbot_handlers.wecom.inbox nodbot_handlers.wecom.app.callbacks
    nodbot_handlers.wecom.robot.connection
"""


def _dials(path):
    with open(path, "r+b") as file:  # noqa: PTH123
        return memoryview(mmap.mmap(file.fileno(), 0)).cast("q")


class Process:
    """One life after another, on one state folder."""

    def __init__(self, site):
        self.site, self.lives, self._lock = site, [], threading.Lock()
        self._processes = []  # of this life
        (site.root / "dials").write_bytes(bytes(24))
        self.dials = _dials(site.root / "dials")
        for folder in ("logs", "tmp"):
            (site.root / folder).mkdir()

    def start(self):
        root, self.dials[FUSE], self.dials[DELAY] = self.site.root, 0, 0
        log = root / "logs" / f"life-{len(self.lives) + 1:03}.log"
        log.touch()
        env = self.site.env | {"SOAK_DIALS": root / "dials", "TMPDIR": root / "tmp"}
        with self._lock:
            self._processes = self._fork(env, log)
            self.lives.append(SimpleNamespace(log=log))

    def _fork(self, env, log):
        return [forking.Forked(["serve"], self.site.root, env, log, log, __name__)]

    @property
    def address(self):
        """Its web server's, once it is ready."""
        found = re.search(r"event=ready .*address=(\S+)", self.lives[-1].log.read_text("utf-8"))
        return found and found[1]

    @property
    def alive(self):
        with self._lock:
            return any(process.poll() is None for process in self._processes)

    def end(self, number=signal.SIGKILL):
        """Gives the exit codes. Its children live on, as they do when the kernel kills it."""
        with self._lock:
            for process in self._processes:
                process.send_signal(number)
            return {process.wait() for process in self._processes}

    def skip(self, seconds):
        self.dials[AHEAD] += seconds
        if self.alive:
            self._wake()

    def _wake(self):
        """As the end of its longest sleep would have."""
        with socket.socket(type=socket.SOCK_DGRAM) as bell:
            bell.sendto(b" ", ("127.0.0.1", int((self.site.state / "wake").read_text())))


def rig(env):
    """Gives what to call at each write, with its bytes if they are known."""
    from nodbot import app, stores
    from nodbot.runtime import survivors
    from nodbot_handlers.wecom.pace import Pace

    importlib.reload(survivors)  # each process has a mark of its own, made on import
    dials = _dials(env["SOAK_DIALS"])

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def burn(written=b""):
        if dials[DELAY] and LOCAL_EFFECT.search(written):
            threading.Timer(dials[DELAY] / 1000, die).start()
        if (left := dials[FUSE]) > 0:
            dials[FUSE] = left - 1
            if left == 1:
                die()

    assert app.time is time and Pace.__init__.__defaults__ == (time.monotonic,)
    app.time = stores.time = SimpleNamespace(time=lambda: time.time() + dials[AHEAD])
    Pace.__init__.__defaults__ = (lambda: time.monotonic() + dials[AHEAD],)
    return burn


def _rig_disk(env):
    burn = rig(env)

    def fused(function):
        def burning(*args):
            burn(*args[1:])
            return function(*args)

        return burning

    os.write, os.fsync, os.fdatasync = map(fused, (os.write, os.fsync, os.fdatasync))


def fork_from_here(prepare):
    for name in IMPORTED.split():
        importlib.import_module(name)
    forking.main(prepare)


if __name__ == "__main__":
    fork_from_here(_rig_disk)
