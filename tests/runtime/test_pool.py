import threading
from unittest.mock import Mock

import pytest

from nodbot.runtime.pool import Pool


def test_a_thread_that_the_system_refuses_costs_neither_the_item_nor_a_place(monkeypatch):
    done = []
    pool = Pool(1, done.append)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError))
        pool.submit("run")
    pool.submit("run")
    assert pool.join(30) and done == ["run"]
