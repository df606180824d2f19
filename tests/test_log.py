import subprocess
import sys

SCRIPT = r"""
import logging, warnings
from nodbot import log

log.configure(lambda text: text.replace("hunter2", "[masked]"))
log.get().info("two\nlines \x1b[2J hunter2", run="hunter2", empty="")
logging.getLogger("library").warning("token %s", "hunter2")
warnings.warn("hunter2")
try:
    raise ValueError("hunter2")
except ValueError:
    log.get().exception("failed")
logging.getLogger().setLevel(logging.DEBUG)
logging.getLogger("httpx").info("POST to a secret address")
"""


def test_every_event_is_one_masked_line():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    assert [line.split()[1] for line in lines] == [
        f"level={level}" for level in ("info", "warning", "warning", "error")
    ]
    assert all("[masked]" in line and line.isprintable() for line in lines)
    assert "hunter2" not in done.stderr
    assert "ValueError" in lines[-1]
