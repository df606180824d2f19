"""The same soak on PostgreSQL and Temporal. Each life is a server and two workers.

The fuse burns at transactions, and kills only the process that it ends in. The others go on until
the life is over. Meanwhile PostgreSQL ends sessions.
"""

import importlib
import io
import json
import random
import tarfile
from contextlib import closing

import psycopg

from nodbot.replay.history import History
from tests import forking
from tests.cluster.postgres_server import PostgresServer
from tests.cluster.temporal_server import TemporalServer
from tests.soak import process
from tests.soak.journals import Journals
from tests.soak.world import World

MACHINES = ("east", "west", "north")


class Cluster(World):
    target, slow = "soak-cluster", 3

    def _host(self):
        self._postgres = self.enter_context(PostgresServer())
        self._temporal = self.enter_context(TemporalServer(self.folder))
        self._database, self._dice = self._postgres.database(), random.Random(self.folder.name)
        self.db = self.enter_context(closing(psycopg.connect(self._database, autocommit=True)))
        return Processes(self.site, self.db), Rows(self.db)

    def _settings(self):
        cluster = f'postgres = "{self._database}"\ntemporal = "{self._temporal.address}"\n'
        return f"{super()._settings()}[cluster]\n{cluster}"

    def is_upload(self, data):
        """A file that a command names goes with its run too."""
        named = (path for path in self.shared.iterdir() if path.stat().st_size == len(data))
        return super().is_upload(data) or any(path.read_bytes() == data for path in named)

    def write_down(self):
        (folder := self.folder / "rows").mkdir()
        for number, (where, data) in enumerate(self.journals.rows()):
            (folder / f"{number} {where.replace('/', ' ')[:80]}").write_bytes(data)
        (self.folder / "temporal.txt").write_text(self._temporal.describe_open())

    def disturb(self):
        if self._dice.random() < self.weather.storm / 3:
            self.weather.tally["ended database sessions"] += self.db.execute(
                "SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity"
                " WHERE application_name = 'nodbot' ORDER BY random() LIMIT 1) AS one"
            ).rowcount


class Processes(process.Process):
    def __init__(self, site, db):
        super().__init__(site)
        self._db = db

    def _fork(self, env, log):
        """The workers move from machine to machine, so a cache may be cold or out of date."""
        workers = [("worker", MACHINES[(len(self.lives) + n) % len(MACHINES)]) for n in range(2)]
        return [
            forking.Forked(
                [command],
                self.site.root,
                env | {"NODBOT_STATE": self.site.state / machine, "SOAK_MACHINE": machine},
                *(log, log, __name__),
            )
            for command, machine in [("serve", "front"), *workers]
        ]

    def _wake(self):
        self._db.execute("NOTIFY nodbot")


class Rows(Journals):
    def __init__(self, db):
        self.runs, self._db = {}, db

    def _select(self, sql, *values):
        try:
            return self._db.execute(f"SELECT {sql}", values, binary=True).fetchall()
        except psycopg.errors.UndefinedTable:  # the first life was too short
            return []

    def kept(self):
        return {id for (id,) in self._select("id FROM nodbot.journals")}

    def stored_files(self):
        return dict(self._select("owner, array_agg(name) FROM nodbot.chunks GROUP BY owner"))

    def rows(self):
        files = "owner, name, string_agg(data, '' ORDER BY number) FROM nodbot.chunks GROUP BY 1, 2"
        for owner, name, data in self._select(files):
            if name.startswith("/"):  # a working folder
                with tarfile.open(fileobj=io.BytesIO(data)) as archive:
                    for member in filter(tarfile.TarInfo.isfile, archive):
                        yield f"file {owner}/{member.name}", archive.extractfile(member).read()
            else:
                yield f"file {owner}/{name}", data
        runs = "run, string_agg(entry, E'\\n' ORDER BY number) FROM nodbot.entries GROUP BY 1"
        for run, entries in self._select(runs):
            yield f"journal {run}", entries.encode()
        for (table,) in self._select("tablename::text FROM pg_tables WHERE schemaname = 'nodbot'"):
            if table not in ("chunks", "entries"):
                rows = self._select(f"t::text FROM nodbot.{table} AS t")
                yield f"table {table}", "\n".join(row for (row,) in rows).encode()

    def read(self):
        known = json.dumps({id: len(run.entries) for id, run in self.runs.items()})
        new = "run, entry FROM nodbot.entries WHERE number > coalesce((%s::jsonb -> run)::int, 0)"
        for run, entry in self._select(f"{new} ORDER BY number", known):
            self.runs.setdefault(run, History()).apply(json.loads(entry))
        kept = self.kept()
        for run in self.unfinished:
            if run.starter.unattended and run.id not in kept:  # it was quiet: ended, and deleted
                del self.runs[run.id]
        return self.runs


def _rig(env):
    """Workers take over and timers are found within two seconds, and not five or ten."""
    from nodbot.cluster import engine, loop
    from nodbot.cluster.postgres import PostgresStore
    from nodbot.cluster.postgres.database import Database
    from nodbot.runtime import survivors

    burn, transact, write = process.rig(env), Database.transact, PostgresStore.write

    def fused_transact(*args, **options):
        burn()
        result = transact(*args, **options)
        burn()
        return result

    def fused_write(store, history, texts):
        write(store, history, texts)
        burn(texts[-1].encode())

    Database.transact, PostgresStore.write = fused_transact, fused_write
    survivors._machine = lambda: env["SOAK_MACHINE"]
    loop.HEARTBEAT, engine.MEND_EVERY = 2.0, 1.5


if __name__ == "__main__":
    for name in ("postgres", "worker", "temporal"):
        importlib.import_module(f"nodbot.cluster.{name}")
    process.fork_from_here(_rig)
