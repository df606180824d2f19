"""`python -m tests.bench.workers`: how many runs one worker finishes, and how many four do."""

import os
import random
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from nodbot.people import API, Conversation
from tests.cluster.postgres_server import PostgresServer
from tests.cluster.team import Team
from tests.cluster.temporal_server import TemporalServer
from tests.fakes.model import FakeModel
from tests.support import Site

WARM_UP, WINDOW, BACKLOG, TARGET = 6, 24, 110, 3  # seconds, seconds, runs for each worker, ratio
FLOW = """
@workflow
def think(number: int):
    draft = yield from Prompt(f"Draft number {number}.")
    return (yield from Prompt(f"Check number {number}.", data=draft))
"""


def slowly(chat):
    """Uneven, so that runs do not end in waves."""
    time.sleep(random.Random(chat.prompt).uniform(2, 4))
    return "Fine."


def finished(team, count):
    with team.app() as app:
        workflow, operator = app.setup().workflows.for_run("think"), app.setup().access.operator()
        for number in range(BACKLOG * count):
            run = app.engine.start(workflow, {"number": number}, operator, Conversation(API))
            app.engine.temporal.wake(run.history.id, "default")
    for _ in range(count):
        team.worker()
    began = time.time() + WARM_UP
    time.sleep(WARM_UP + WINDOW)
    assert team.runs("running") and not team.runs("failed"), "the workers must never lack work"
    return sum(began <= run.end["at"] < began + WINDOW for run in team.runs("done"))


def main():
    Site.cold, found = True, {}
    with (
        tempfile.TemporaryDirectory() as folder,
        PostgresServer() as postgres,
        TemporalServer(Path(folder)) as temporal,
        FakeModel(slowly) as model,
    ):
        for count in (1, 4):
            team = Team(Site(Path(folder, str(count))), temporal, postgres.database())
            os.environ["NODBOT_STATE"] = str(team.site.state)
            team.settings(model.toml())
            team.workflow(FLOW)
            with closing(team.site), closing(team.store):
                found[count] = finished(team, count)
            print(f"{f'Runs finished in {WINDOW} s, workers: {count}':<48}{found[count]:>12}")
    ratio = found[4] / found[1]
    verdict = "ok" if ratio >= TARGET else "MISSED"
    print(f"{'  four workers / one':<48}{ratio:>12.2f}   at least {TARGET:<5}{verdict}")
    return int(ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
