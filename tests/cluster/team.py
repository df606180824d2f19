"""One bot as real processes. In a cluster each has a state folder of its own, as on a machine."""

import itertools
import textwrap
import time
from contextlib import closing, contextmanager
from functools import cached_property, partial

import pytest

from nodbot.app import App
from nodbot.cluster.postgres import PostgresStore
from nodbot.store import LocalStore
from tests import forking
from tests.cluster.temporal_server import TemporalServer
from tests.support import eventually
from tests.test_serve import logged
from tests.web.hosting import ANY_PORT, address

# Processes share only their current folder, which stands for the outside world.
WORLD = """
import os, time
from pathlib import Path

def do(deed: str) -> str:
    with Path("deeds").open("a") as file:
        file.write(deed + "\\n")
    return deed

def was_done(deed: str) -> str:
    if deed not in (Path("deeds").read_text().split() if Path("deeds").exists() else ()):
        raise NotDone
    return deed

def hold(gate: str) -> int:
    Path(f"{gate}.{os.getpid()}.reached").touch()
    while not Path(gate).exists():
        time.sleep(0.1)
    return os.getpid()

def held_deed(deed: str) -> str:
    hold(deed)
    return do(deed)
"""


class Team:
    """With no `database`, it is one machine and has no workers."""

    def __init__(self, site, temporal=None, database=None):
        self.site, self.temporal, self.database = site, temporal, database
        self._machines = itertools.count()
        self.settings()

    def __call__(self, *args, **options):
        return self.site(*args, **options)

    def settings(self, toml="", cluster="", web=""):
        section = f'[cluster]\npostgres = "{self.database}"\n' if self.database else ""
        if section and not cluster.startswith("temporal"):
            section += f'temporal = "{self.temporal.address}"\n'
        self.site.settings(f"{textwrap.dedent(toml)}\n{ANY_PORT}{web}\n{section}{cluster}")

    def workflow(self, source):
        self.site.workflow(WORLD + textwrap.dedent(source))

    def spawn(self, *args, **env):
        if self.database:
            env["NODBOT_STATE"] = str(self.site.root / f"machine-{next(self._machines)}")
        return self.site.spawn(*args, env=env)

    def worker(self, *queues, **env):
        process = self.spawn("worker", *(f"--queue={queue}" for queue in queues), **env)
        logged(process, "event=ready")
        return process

    def serve(self, **env):
        process = self.spawn("serve", **env)
        process.url = address(process)
        return process

    @contextmanager
    def app(self):
        """In this process, as a command has it."""
        app = App(self.site.config, {}, print)
        with closing(app.store):
            yield app

    @cached_property
    def store(self):
        if self.database:
            return PostgresStore(self.database, self.site.root / "reader", time.time, print)
        return LocalStore(self.site.state, time.time, print)

    @property
    def deeds(self):
        path = self.site.root / "deeds"
        return path.read_text().split() if path.exists() else []

    def runs(self, status=None):
        """Oldest first."""
        return list(self.store.histories(status=status))[::-1]

    def when(self, run, condition, seconds=90):
        return eventually(lambda: condition(h := self.store.open(run).history) and h, seconds)

    def ended(self, run):
        return self.when(run, lambda history: history.ended)

    def reached(self, gate, count=1):
        """The ids of the processes that have come to `hold(gate)`."""

        def found():
            pids = {int(p.name.split(".")[1]) for p in self.site.root.glob(f"{gate}.*.reached")}
            return len(pids) >= count and pids

        return eventually(found, 90)

    def open(self, gate):
        (self.site.root / gate).touch()

    def close(self):
        self.site.close()
        if "store" in vars(self):
            self.store.close()
        for log in sorted(self.site.root.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()[-6000:]}")  # shown if the test has failed
            assert "Traceback" not in log.read_text()


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """Every test's cluster is in its one namespace."""
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def cluster(site, temporal, database, monkeypatch):
    monkeypatch.setattr(forking, "Forked", partial(forking.Forked, server="tests.cluster.forking"))
    team = Team(site, temporal, database)
    yield team
    team.close()
