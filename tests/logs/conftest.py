import pickle

import pytest

from nodbot.tools.logs import apart, scanning


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """A process for each look would take a minute in all. test_apart.py has the real ones."""

    def sent(value):
        return pickle.loads(pickle.dumps(value))

    monkeypatch.setattr(apart, "scan", lambda job: sent(scanning.scan(sent(job))))
