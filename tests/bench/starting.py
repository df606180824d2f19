"""`nodbot runs --json` from the start of its process, beside importing LangGraph."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from statistics import median
from time import perf_counter

from tests.support import Site

RUNS, ROUNDS = 20, 15


def measure(folder):
    """The median seconds of each. They take turns, after a first round that warms the bytecode."""
    with closing(Site(folder / "starting")) as site:
        shutil.copytree(Path(__file__).with_name("flows"), site.flows, dirs_exist_ok=True)
        for _ in range(RUNS):
            site("run", "chain", 3)
        ours = (str(Path(sys.executable).with_name("nodbot")), "runs", "--json")
        seconds = {ours: [], (sys.executable, "-c", "import langgraph.graph"): []}
        env = {k: v for k, v in site.env.items() if k != "PYTHONDONTWRITEBYTECODE"}
        for _ in range(ROUNDS + 1):
            for command, times in seconds.items():
                began = perf_counter()
                done = subprocess.run(command, env=env, capture_output=True, check=True)
                times.append(perf_counter() - began)
                assert command != ours or done.stdout.count(b'"chain"') >= RUNS
    return [median(times[1:]) for times in seconds.values()]
