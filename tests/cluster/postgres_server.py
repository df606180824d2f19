"""A real PostgreSQL on loopback, which tests may kill."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from tests.support import eventually

PASSWORD = "pg-Secret-4u"
USUAL = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")


def _programs():
    folders = [str(path) for pattern in USUAL for path in sorted(Path("/").glob(pattern))[::-1]]
    found = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *folders]))
    assert found, "PostgreSQL's `initdb` is not on PATH: see docs/cluster.md#tests"
    return Path(found).resolve().parent


class PostgresServer:
    def __init__(self):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._programs, self._numbers, self._process = _programs(), itertools.count(), None
        # PostgreSQL refuses to run as root, and another user cannot enter pytest's folders.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        self._folder = Path(tempfile.mkdtemp(prefix="nodbot-postgres-"))

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        for path in (self._folder, self._folder / "password") if self._as else ():
            shutil.chown(path, self._as["user"])
        options = "-D data -U nodbot --pwfile password -A md5 -E UTF8 --no-locale --no-sync"
        assert self._run("initdb", options).wait() == 0, self._log()
        self.start()
        return self

    def __exit__(self, *exception):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self._folder)

    def start(self):
        """Unless it is running. Only a loss of power could tell that it does not sync."""
        if self._process and self._process.poll() is None:
            return
        options = f"-D data -h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        options += " -c dynamic_shared_memory_type=mmap -c max_connections=200"
        self._process = self._run("postgres", options)

        def up():
            assert self._process.poll() is None, self._log()
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1")

        eventually(up, 100)

    def kill(self):
        """SIGKILL for each of its processes."""
        self._process.send_signal(signal.SIGSTOP)  # so that it starts no more
        children = psutil.Process(self._process.pid).children()
        for process in [*children, self._process]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        eventually(lambda: all(map(_gone, children)))

    def url(self, database="postgres"):
        return f"postgresql://nodbot:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def database(self):
        """The address of a new, empty one."""
        name = f"test{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True, connect_timeout=20) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def _run(self, program, options):
        with (self._folder / "log").open("ab") as log:
            command, streams = [self._programs / program, *options.split()], {"stdout": log}
            return subprocess.Popen(
                command, cwd=self._folder, env={"LC_ALL": "C"}, stderr=log, **streams, **self._as
            )

    def _log(self):
        return (self._folder / "log").read_text()[-2000:]


def _gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
