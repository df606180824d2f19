"""Libraries are imported when first used, and so by several threads at once."""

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


PLUGINS = """
import importlib
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor() as pool:
    INNER = pool.submit(importlib.import_module, "twofold.inner").result().INNER
"""


def test_a_package_may_wait_for_a_thread_that_imports_a_module_of_it(site):
    (package := site.root / "libraries" / "twofold").mkdir(parents=True)
    (package / "__init__.py").write_text(PLUGINS)
    (package / "inner.py").write_text("INNER = 2\n")
    site.workflow("""
        import sys
        from nodbot import importing

        def use():
            importing.PATIENCE = 0.1
            sys.path.append("libraries")
            import twofold
            return twofold.INNER

        @workflow
        def plug():
            return (yield from Call(use))
    """)
    assert site("run", "plug", "--json").json["result"] == 2
