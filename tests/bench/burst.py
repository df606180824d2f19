"""500 Slack commands at once, each of which starts a run that waits for a slow model."""

import time
from contextlib import closing

from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.support import Site, eventually
from tests.web.hosting import ANY_PORT, address

COMMANDS, MODEL_TAKES = 500, 1.0
FLOW = """
@workflow(open=True)
def ponder(number: int):
    return f"{number} {(yield from Prompt(f'Think of {number}.'))}"
"""


def measure(folder):
    """The seconds that each acknowledgement took, and how many commands have not one result."""

    def slowly(chat):
        time.sleep(MODEL_TAKES)
        return "pondered"

    with FakeSlack() as slack, FakeModel(slowly) as model, closing(Site(folder / "burst")) as site:
        site.cold = True
        site.workflow(FLOW)
        site.settings(ANY_PORT + slack.settings + model.toml())
        address(site.spawn("serve"))
        sent = [slack.command(f"/nodbot ponder {number}") for number in range(COMMANDS)]
        seconds = [one.ack_seconds for one in sent]
        eventually(lambda: len(model.chats) >= COMMANDS, 300)
        eventually(lambda: not site("runs", "running", "--json").json, 300)
        results = [run["result"] for run in site("runs", "--json").json]
    return seconds, sum(results.count(f"{number} pondered") != 1 for number in range(COMMANDS))
