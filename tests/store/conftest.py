import pytest

from nodbot.store import LocalStore
from tests.store.runs import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def reports():
    return []


@pytest.fixture
def reopen(tmp_path, clock, reports):
    opened = []

    def reopen(*, without_index=False):
        for store in opened:
            store.close()
        for path in (tmp_path / "state").glob("index.sqlite*") if without_index else ():
            path.unlink()
        opened.append(LocalStore(tmp_path / "state", clock, reports.append))
        return opened[-1]

    yield reopen
    opened[-1].close()


@pytest.fixture
def another(tmp_path, clock, reports):
    """Opens the same store once more, as another process would."""
    opened = []
    yield lambda: opened.append(LocalStore(tmp_path / "state", clock, reports.append)) or opened[-1]
    for store in opened:
        store.close()


@pytest.fixture
def store(reopen):
    return reopen()
