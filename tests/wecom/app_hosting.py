"""Fixtures for the self-built app's tests."""

import pytest

from tests.fakes.wecom_app import FakeWeComApp
from tests.web.hosting import Served

PEOPLE = """
[people.mei]
wecom = "mei"
[people.lead]
wecom = "Lead"
groups = ["leads"]
[people.kai]
wecom = "kai"
groups = ["leads"]
"""


@pytest.fixture(name="wecom")
def fake_app():
    with FakeWeComApp() as fake:
        yield fake


@pytest.fixture(name="bot")
def served_app(site, wecom, monkeypatch):
    made = Served(site, wecom, monkeypatch)
    yield made
    made.stop()
