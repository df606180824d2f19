"""A process for each case, forked from a warm one, that dies if it takes too much memory or CPU."""

import json
import os
import resource
import sys
import traceback
from pathlib import Path

from tests import forking

MEMORY, SECONDS = 400 * 2**20, 20  # a hang or a blow-up passes them by far; a slow machine does not


def run(case, folder):
    """All that the case of this name yielded."""
    env = {**os.environ, "CASE": case, "TMPDIR": folder, "NODBOT_STATE": folder / "state"}
    env["NODBOT_CONFIG"], log = folder / "nodbot.toml", folder / "log"
    env["NODBOT_CONFIG"].touch()
    process = forking.Forked([], folder, env, log, log, server=__name__)
    try:
        assert process.wait() == 0, log.read_text()[-3000:]
    finally:
        process.kill()
    return json.loads((folder / "said").read_text())


def _try_case():
    # Not RLIMIT_AS, which counts the addresses that each thread reserves and never uses.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.fsync = os.fdatasync = os.fstat
    try:
        Path("said").write_text(json.dumps(list(getattr(cases, os.environ["CASE"])())))
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    import nodbot_handlers.cli
    from tests.limits import cases

    nodbot_handlers.cli.main = _try_case
    forking.main()
