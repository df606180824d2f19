import pytest

from nodbot_handlers.wecom.app import callbacks
from nodbot_handlers.wecom.robot import connection
from tests.fakes.wecom_robot import FakeRobot
from tests.wecom.hosting import Bot


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    """These waits end on an event. Their limits must not decide a test on a busy machine."""
    monkeypatch.setattr(connection, "FIRST_LOOK", 60)
    monkeypatch.setattr(callbacks, "PATIENCE", 60)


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
