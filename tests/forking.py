"""Real `nodbot` processes that skip the imports: each is forked from one that has done them.

Such a process has its own session, environment and folder, gets real signals, and ends as Python
does. It cannot show what the command imports by itself: for that, set `site.cold`.
"""

import atexit
import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

AVAILABLE = sys.platform == "linux"  # macOS's own libraries do not survive a fork
# Not `cli.commands`, whose help texts are made in the reader's language as it is imported.
IMPORTED = """
    httpcore httpx jinja2.sandbox stamina structlog typer websockets.sync.client
    uvicorn.lifespan.on uvicorn.protocols.http.h11_impl anyio._backends._asyncio
    nodbot.models.openai nodbot_handlers.cli.screen nodbot_handlers.cli.terminal
    nodbot_handlers.serve nodbot_handlers.slack.connection nodbot_handlers.slack.listening
    nodbot_handlers.web.api nodbot_handlers.web.pages nodbot_handlers.web.server
    nodbot_handlers.wecom
"""
_turn = threading.Lock()


class Forked:
    """As much of `subprocess.Popen` as tests use. `out` and `err` are files to append to.

    `server` is the module to fork from: this one, or another that calls its `main`.
    """

    def __init__(self, args, cwd, env, out, err, server=__name__):
        self.returncode, self._server = None, server
        env = {name: str(value) for name, value in env.items()}
        self.pid = _ask(server, [args, str(cwd), env, str(out), str(err)])

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask(self._server, self.pid)
        return self.returncode

    def wait(self, timeout=100):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("nodbot", timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:  # until it is reaped, no other process can have its id
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _parent(server):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-m", server]
    parent = subprocess.Popen(command, cwd=Path(__file__).parent.parent, text=True, **pipes)
    atexit.register(parent.communicate)
    return parent


def _ask(server, request):
    with _turn:
        print(json.dumps(request), file=_parent(server).stdin, flush=True)
        return json.loads(_parent(server).stdout.readline())


def _warm_up():
    from nodbot import app, settings
    from nodbot.network import Network

    for name in IMPORTED.split():
        importlib.import_module(name)
    app.built_in_workflows()
    Network(settings.Settings().network).tls  # noqa: B018
    gc.freeze()


def _serve():
    """Answers an id with its exit code, and a command with an id. A new child returns its own."""
    ended = {}
    with open(0, closefd=False) as requests:
        for request in map(json.loads, requests):
            if isinstance(request, list):
                if not (pid := os.fork()):
                    return request
                reply, ended[pid] = pid, None
            else:
                if ended[request] is None and (found := os.waitpid(request, os.WNOHANG))[0]:
                    ended[request] = os.waitstatus_to_exitcode(found[1])
                reply = ended[request]
            os.write(1, f"{json.dumps(reply)}\n".encode())
    sys.exit()


def _become(args, cwd, env, out, err):
    from nodbot_handlers.cli import main

    os.setsid()
    for number, path in enumerate([os.devnull, out, err]):
        with Path(path).open("ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    tempfile.tempdir, sys.argv[1:], sys.path[0] = None, args, cwd
    main()


def main(prepare=lambda env: None):
    """`prepare` is called in each child, before it becomes `nodbot`."""
    _warm_up()
    args, cwd, env, out, err = _serve()
    prepare(env)
    _become(args, cwd, env, out, err)


if __name__ == "__main__":
    main()
