import pytest

from tests.mcp.hosts import REVISIONS, InMemory


@pytest.fixture
def server(site, monkeypatch):
    made = InMemory(site, monkeypatch)
    yield made
    made.stop()


@pytest.fixture(params=REVISIONS, ids=REVISIONS.get)
def mode(request):
    return request.param
