import pytest

from nodbot_handlers.wecom.robot import connection
from tests.fakes.wecom_robot import FakeRobot
from tests.wecom.hosting import Bot


@pytest.fixture
def wecom():
    with FakeRobot() as fake:
        yield fake


@pytest.fixture
def robot(site, wecom, monkeypatch):
    """Call it with a workflow's source, and any settings, to serve them in this process."""
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    monkeypatch.setattr(connection, "FIRST_PAUSE", 0.02)
    made = Bot(site, wecom)
    yield made
    made.stop()
