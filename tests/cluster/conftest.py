import pytest

from tests.cluster.postgres_server import PostgresServer
from tests.cluster.team import cluster, temporal  # noqa: F401


def pytest_collection_modifyitems(items):
    """The longest begin first, so that the others run beside them."""
    items.sort(key=lambda item: item.path.name not in ("test_kills.py", "test_soak.py"))


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The server, running, whatever the last test did to it."""
    postgres_server.start()
    return postgres_server


@pytest.fixture
def database(postgres):
    """The address of an empty database."""
    return postgres.database()
