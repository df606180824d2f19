"""`make soak KILLS=1000 SEED=7`: the long run, in rounds. A round that fails keeps its folder."""

import argparse
import importlib
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.soak.rounds import Round, table
from tests.soak.world import World

ROUND = 50  # kills. The fakes search their lists, and a short round is quicker to repeat


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--keep", action="store_true", help="keep the rounds that pass too")
    parser.add_argument("--cluster", action="store_true", help="on PostgreSQL and Temporal")
    given, total, failed = parser.parse_args(), Counter(), []
    began, top = time.monotonic(), Path(tempfile.mkdtemp(prefix="nodbot-soak-")).resolve()
    keep_apart(top)
    kind = importlib.import_module("tests.soak.cluster").Cluster if given.cluster else World
    for seed, done in enumerate(range(0, given.kills, ROUND), given.seed):
        folder = top / f"seed-{seed}"
        if not play(kind(folder, seed), seed, min(ROUND, given.kills - done), total):
            failed.append(seed)
        elif not given.keep:
            shutil.rmtree(folder)
    if not (failed or given.keep):
        shutil.rmtree(top)
    print(table(total))
    print(f"Failed: seeds {failed}." if failed else "Passed.", f"{time.monotonic() - began:.0f} s")
    return bool(failed)


def play(world, seed, kills, total):
    with world:
        round = Round(world, seed)
        try:
            found = round.play(kills)
        except Exception:
            found = [traceback.format_exc()]
        total.update(round.figures())
        print(f"Seed {seed}: {kills} kills, {len(found)} violations", flush=True)
        if found:
            print(round.report(found, kills), flush=True)
        return not found


def keep_apart(home):
    """Nothing sees the settings, proxies or git configuration of whoever runs it."""
    own = ("NODBOT_", "SLACK_", "XDG_", "GIT_")
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(own):
            del os.environ[name]
    os.environ.update(HOME=str(home), LOGNAME="tester", GIT_CONFIG_NOSYSTEM="1")


sys.exit(main())
