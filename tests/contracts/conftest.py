import pytest

from tests.contracts.support import RESOURCES, Office
from tests.fakes.admin import Admin


@pytest.fixture
def office(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Office(tmp_path) as made:
        yield made


@pytest.fixture
def admin(office):
    with Admin(RESOURCES) as made:
        office.set(services={"admin": made.settings})
        yield made
