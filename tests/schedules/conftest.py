import pytest

from nodbot.store import disk
from tests import world
from tests.schedules.hosting import Host


@pytest.fixture
def host(site, monkeypatch):
    for name in ("sync", "sync_folder"):  # only a loss of power could tell
        monkeypatch.setattr(disk, name, lambda *_: None)
    world.done.clear()
    world.troubles.clear()
    made = Host(site)
    yield made
    made.close()
