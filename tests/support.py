"""A bot installed for one test, real git repositories, and waiting."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import forking

NODBOT = [sys.executable, "-m", "nodbot_handlers.cli"]
IMPORTS = "from nodbot import *\n"


def eventually(condition, seconds=30):
    """Wait for a true value, and give it. The limit only ends a test that has already failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        """All that was printed, with line breaks and runs of spaces made one space."""
        return " ".join((self.out + self.err).split())


class Site:
    """Settings, a workflows folder and a state folder, and the real command run against them."""

    cold = not forking.AVAILABLE  # whether each command starts from nothing, as a user's does

    def __init__(self, root):
        self.root = root
        self.config, self.state, self.flows = root / "nodbot.toml", root / "state", root / "flows"
        self.flows.mkdir(parents=True)
        self.env = {
            **os.environ,
            "NODBOT_CONFIG": str(self.config),
            "NODBOT_STATE": str(self.state),
        }
        self._processes = []
        self.settings("")

    def settings(self, toml):
        temporary = self.config.with_suffix(".new")
        temporary.write_text('workflows = ["flows"]\n' + textwrap.dedent(toml), "utf-8")
        temporary.replace(self.config)

    def workflow(self, source, name="flow"):
        (self.flows / f"{name}.py").write_text(IMPORTS + textwrap.dedent(source), "utf-8")

    def __call__(self, *args, cwd=None, env=None, **options):
        """Run `nodbot ARGS` with no terminal."""
        args, cwd, env = list(map(str, args)), cwd or self.root, self.env | (env or {})
        if self.cold or options:
            options = {"input": "", "capture_output": True, "encoding": "utf-8"} | options
            ran = subprocess.run([*NODBOT, *args], cwd=cwd, env=env, timeout=100, **options)
            done = Done(ran.returncode, ran.stdout, ran.stderr)
        else:
            with TemporaryDirectory() as folder:
                outputs = Path(folder, "out"), Path(folder, "err")
                process = forking.Forked(args, cwd, env, *outputs)
                try:
                    done = Done(process.wait(), *(path.read_text("utf-8") for path in outputs))
                finally:
                    process.kill()
        assert "Traceback (most recent" not in done.err, done.err
        return done

    def spawn(self, *args, cwd=None, env=None):
        """Start `nodbot ARGS`. All that it prints goes to the file `process.log`."""
        log = self.root / f"process-{len(self._processes)}.log"
        args, cwd, env = list(map(str, args)), cwd or self.root, self.env | (env or {})
        with log.open("wb") as file:
            if self.cold:
                streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
                process = subprocess.Popen(
                    [*NODBOT, *args], cwd=cwd, env=env, start_new_session=True, **streams
                )
            else:
                process = forking.Forked(args, cwd, env, log, log)
        process.log = log
        self._processes.append(process)
        return process

    def stored(self):
        """Every byte in the state folder, to look for what must not be there."""
        return b"".join(p.read_bytes() for p in sorted(self.state.rglob("*")) if p.is_file())

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


class Checkout:
    """A real git repository, on the branch main."""

    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.com")

    def git(self, *args, **options):
        done = subprocess.run(["git", *args], cwd=self.path, capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="surrogateescape").rstrip("\n")

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, message="change", files=None):
        for name, content in (files or {}).items():
            self.write(name, content)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")
