"""Libraries are imported when first used, and so by several threads at once."""

import importlib

from nodbot import importing

PACKAGE = """
import threading, time
threading.main_thread().began.set()
time.sleep(0.2)  # for the other thread to reach the module inside
OUTER = 1
from twofold.inner import INNER
"""
FLOW = """
import sys, threading

def outer():
    import twofold
    return twofold.INNER

def inner():
    threading.main_thread().began.wait(30)
    from twofold.inner import INNER
    return INNER

@workflow
def both():
    threading.main_thread().began = threading.Event()
    sys.path.append("libraries")
    return (yield from Parallel([Call(outer), Call(inner)]))
"""


def test_two_threads_may_import_a_package_and_a_module_of_it_at_once(site):
    (package := site.root / "libraries" / "twofold").mkdir(parents=True)
    (package / "__init__.py").write_text(PACKAGE)
    (package / "inner.py").write_text("from twofold import OUTER\nINNER = OUTER + 1\n")
    site.workflow(FLOW)
    run = site("run", "both", "--json").json
    assert (run["error"], run["result"]) == (None, [2, 2])


WAITS_FOR_A_THREAD = """
from concurrent.futures import ThreadPoolExecutor
from nodbot import importing
with ThreadPoolExecutor() as pool:
    FREE = [importing._free("impatient"), pool.submit(importing._free, "impatient.inner").result()]
"""


def test_a_thread_gives_up_waiting_for_a_package_that_waits_for_it(tmp_path, monkeypatch):
    (tmp_path / "impatient.py").write_text(WAITS_FOR_A_THREAD)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(importing, "PATIENCE", 0.05)
    assert importlib.import_module("impatient").FREE == [True, False]
    assert importing._free("impatient.inner")
