"""`serve` with 10,000 waiting and 100,000 finished runs, beside one with none."""

import json
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from tests.bench import runs_page
from tests.fakes.slack import FakeSlack
from tests.support import Site, eventually
from tests.web.hosting import ANY_PORT, address

WAITING, FINISHED, STARTS, IDLE = 10_000, 100_000, 5, 31  # `serve` looks for work every 30 s
FLOWS = Path(__file__).with_name("flows")


class Server(NamedTuple):
    ready: float
    megabytes: float
    threads: int
    idle: float  # the share of a core


def _site(folder, slack):
    site = Site(folder)
    site.cold = True
    shutil.copytree(FLOWS, site.flows, dirs_exist_ok=True)
    site.settings(f'{ANY_PORT}{slack.settings}[access]\nhuman = ["everyone"]\n')
    return site


def _crowd(site, slack):
    """One run is started in Slack and waits at its card. The others are copies with new ids."""
    runs_page.seed(site.state, FINISHED)
    server = site.spawn("serve")
    slack.command("/nodbot human")
    slack.wait_for("How many?")
    server.terminate()
    server.wait()
    slack.drop()
    [path] = site.state.glob("runs/*.json")
    journal, run = path.read_text(), path.stem
    question = site("show", run, "--json").json["question"]["id"]
    key = json.loads(journal)["journal"]["1"]["key"]
    with closing(sqlite3.connect(site.state / "index.sqlite")) as db, db:
        [row] = db.execute("SELECT * FROM runs WHERE id = ?", [run])
        for number in range(1, WAITING):
            new = {run: f"r{number}", question: f"q{number}", key: f"event:{number}"}
            text = journal
            for old in new:
                text = text.replace(old, new[old])
            path.with_stem(new[run]).write_text(text)
            values = [new.get(value, value) for value in row]
            db.execute(f"INSERT INTO runs VALUES ({', '.join('?' * len(row))})", values)
            db.executemany(
                "INSERT INTO ids VALUES (?, ?)", [(new[i], new[run]) for i in (run, question)]
            )


def _start(site):
    began = time.perf_counter()
    address(process := site.spawn("serve"))
    return process, time.perf_counter() - began


def measure(folder):
    """The empty server's figures, and the crowded one's. Each is connected to a Slack."""
    with ExitStack() as stack:
        slacks = [stack.enter_context(FakeSlack()) for _ in range(2)]
        sites = [
            stack.enter_context(closing(_site(folder / name, slack)))
            for name, slack in zip(("empty", "crowded"), slacks, strict=True)
        ]
        _crowd(sites[1], slacks[1])
        ready, running = ([], []), []
        for last in [False] * (STARTS - 1) + [True]:
            for site, slack, seconds in zip(sites, slacks, ready, strict=True):
                process, took = _start(site)
                seconds.append(took)
                if last:
                    running.append(psutil.Process(process.pid))
                else:
                    process.kill()
                    process.wait()
                    slack.drop()
        time.sleep(2)
        before = [sum(process.cpu_times()[:2]) for process in running]
        time.sleep(IDLE)
        found = [
            Server(
                median(seconds),
                process.memory_info().rss / 1e6,
                process.num_threads(),
                (sum(process.cpu_times()[:2]) - used) / IDLE,
            )
            for process, seconds, used in zip(running, ready, before, strict=True)
        ]
        slacks[1].dm("answer q77 5")  # the copies are runs like any other
        eventually(lambda: sites[1]("show", "r77", "--json").json["result"] == 7)
        return found
