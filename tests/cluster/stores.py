"""Fixtures that put PostgreSQL where the tests of one machine have a folder."""

import pytest

from nodbot.cluster.postgres import PostgresStore
from tests.store.conftest import clock, reports  # noqa: F401


class Databases:
    """Making a database and its tables takes longer than most tests, so used ones are emptied."""

    def __init__(self, server):
        self._server, self.urls = server, {}
        self._free = server.__dict__.setdefault("spare", [])
        self._stores = []

    def open(self, name, *arguments):
        """Stores with one `name` share a database."""
        if name not in self.urls:
            self.urls[name] = self._free.pop() if self._free else self._server.database()
        self._stores.append(PostgresStore(self.urls[name], *arguments))
        return self._stores[-1]

    def close(self):
        for store in self._stores:
            store.close()
        tables = ["runs", "ids", "figures", "journals", "entries", "memory", "chunks", "migrated"]
        for url in self.urls.values():
            self._server.sql(";".join(f"DELETE FROM nodbot.{table}" for table in tables), url)
            self._free.append(url)


@pytest.fixture
def databases(postgres):
    made = Databases(postgres)
    yield made
    postgres.start()
    made.close()


@pytest.fixture
def another(databases, tmp_path_factory, clock, reports):  # noqa: F811
    """Opens the same store once more, as a process on another machine would."""
    return lambda: databases.open("", tmp_path_factory.mktemp("machine"), clock, reports.append)


@pytest.fixture
def store(another):
    return another()
