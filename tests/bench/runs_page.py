"""The runs page over HTTP, from a real server with 100 finished runs and one with 100,000."""

import json
import random
import sqlite3
import time
from contextlib import ExitStack, closing
from statistics import median

import httpx

from nodbot.store import LocalStore
from tests.support import Site
from tests.web.hosting import ANY_PORT, LEAD, MEI, OPERATOR, PEOPLE, address

SMALL, LARGE, ROUNDS = 100, 100_000, 60
WORKFLOWS = ("review", "commit", "deploy", "digest", "release")
CASES = {
    "the operator": (OPERATOR, "/runs"),
    "a workflow and a rare status": (OPERATOR, "/runs?workflow=review&status=failed"),
    "a person who sees many": (MEI, "/runs"),
    "one who sees only 30, far apart": (LEAD, "/runs"),
}


def seed(state, count):
    """Real journals, written without a sync each, and their rows in the index.

    There are 30 failed reviews and 30 commits by lead, whatever the count, so every page is full.
    """
    LocalStore(state, time.time, print).close()
    dice, first, rows = random.Random(1), time.time() - 86400, []
    rare = dice.sample(range(count), 60)
    for number in range(count):
        id, at = f"{number % 256:02x}x{number}", first + number / 2
        workflow, starter, status = dice.choice(WORKFLOWS), f"slack:U{dice.randrange(20)}", "done"
        if number in rare[:30]:
            workflow, status = "review", "failed"
        elif number in rare[30:]:
            workflow, starter = "commit", "web:lead"
        rows.append((id, workflow, status, at, starter, at + 1))
        _write(state / "archive" / id[0] / f"{id}.json", _entries(*rows[-1]))
    with closing(sqlite3.connect(state / "index.sqlite")) as db, db:
        db.executemany(
            "INSERT INTO runs (id, workflow, status, started, starter, ended, approvers)"
            " VALUES (?, ?, ?, ?, ?, ?, '')", rows,
        )  # fmt: skip


def _entries(id, workflow, status, at, starter, ended):
    yield {
        "type": "start", "format": 1, "id": id, "at": at, "workflow": workflow, "args": {},
        "command": workflow, "starter": {"id": starter, "name": starter}, "also": [], "to": [],
        "conversation": {"kind": "api"}, "language": "en", "timezone": None, "key": None,
        "lane": None, "files": id, "parent": None,
    }  # fmt: skip
    step = {"kind": "call", "name": "work", "fingerprint": "", "input": "", "position": 0}
    yield {"type": "outcome", "at": at, "status": "done", "value": 1, **step}
    yield {"type": "end", "at": ended, "status": status, "result": "Finished"}


def _write(path, entries):
    lines = [f'"{number}": {json.dumps(entry)}\n' for number, entry in enumerate(entries, 1)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{"journal": {\n' + ",".join(lines) + "}}\n")


def measure(folder):
    """For each case, the median seconds with few runs and with many. The servers take turns."""
    access = '[access]\nreview = ["mei"]\ncommit = ["mei"]\n'
    with ExitStack() as stack:
        client, urls = stack.enter_context(httpx.Client(trust_env=False)), []
        for count in (SMALL, LARGE):
            site = stack.enter_context(closing(Site(folder / f"runs-{count}")))
            site.settings(f'{ANY_PORT}token = "{OPERATOR}"\n{PEOPLE}{access}')
            seed(site.state, count)
            urls.append(address(site.spawn("serve")))
        for name, (token, path) in CASES.items():
            seconds = {url: [] for url in urls}
            for _ in range(ROUNDS):
                for url in urls:
                    began = time.perf_counter()
                    page = client.get(url + path, headers={"Authorization": f"Bearer {token}"})
                    seconds[url].append(time.perf_counter() - began)
                    assert page.text.count('<tr id="r-') == 25, page.text
            yield name, *map(median, seconds.values())
