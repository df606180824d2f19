import pytest

from tests.fakes.slack import FakeSlack
from tests.slack.hosting import Bot


@pytest.fixture
def slack():
    with FakeSlack() as fake:
        yield fake


@pytest.fixture
def bot(site, slack, monkeypatch):
    """Call it with a workflow's source, and any settings, to serve them in this process."""
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    made = Bot(site, slack)
    yield made
    made.stop()
