"""200 runs, while each kind of process is killed in turn."""

import time
from collections import Counter

import httpx
import pytest

from nodbot.cluster.worker import SLOTS
from tests.cluster.temporal_server import TemporalServer
from tests.fakes.slack import FakeSlack
from tests.slack.hosting import PEOPLE
from tests.support import eventually

RUNS, TOKEN = 200, "operator-0123456789abcdef"
# A run stops at its wave's gate, before or after its first effect has changed the world.
# Messages and timers cost the most, so only every fifth run has them.
JOB = """
def pay(deed: str, gate: str, early: bool) -> str:
    if early:
        do(deed)
    hold(f"{gate}-{early}")
    return deed if early else do(deed)

@workflow
def job(number: int, gate: str):
    yield from Call(str, number)
    yield from Effect(pay, f"pay-{number}", gate, number % 2 == 0)
    if number % 5 == 0:
        yield from Say(f"Paid {number}.")
        yield from Sleep(0.1)
    return (yield from Effect(do, f"ship-{number}").check(was_done))
"""


@pytest.mark.timeout(600)
def test_no_effect_is_doubled_and_every_run_ends(cluster, postgres, tmp_path):
    cluster.workflow(JOB)
    with TemporalServer(tmp_path, tmp_path / "temporal.db") as temporal, FakeSlack() as slack:
        cluster.temporal = temporal
        cluster.settings(slack.settings + PEOPLE, web=f'token = "{TOKEN}"')
        workers, servers = [cluster.worker(), cluster.worker()], [cluster.serve(), cluster.serve()]
        # A kept connection may be used at the very moment when the server closes it as idle.
        headers = {"Authorization": f"Bearer {TOKEN}", "Connection": "close"}
        api = httpx.Client(base_url=f"{servers[1].url}/api", headers=headers, timeout=100)

        victims = [
            (workers[0], cluster.worker),
            (servers[0], cluster.serve),
            (temporal, temporal.start),
            (postgres, postgres.start),
            (workers[1], cluster.worker),
        ]
        size = RUNS // len(victims)
        assert size > 2 * SLOTS  # so each kill meets effects under way, and runs in the queue
        for wave, (victim, start_again) in enumerate(victims):
            for number in range(wave * size, (wave + 1) * size):
                args = {"number": number, "gate": f"wave{wave}"}
                body = {"workflow": "job", "args": args, "to": [] if number % 5 else ["ops"]}
                assert api.post("/runs", json=body).status_code == 201
            for gate in (gates := [f"wave{wave}-True", f"wave{wave}-False"]):
                cluster.reached(gate, 2)
            victim.kill()
            for gate in gates:
                cluster.open(gate)
            start_again()

        asked = set()

        def settled():
            """Whoever is asked about an effect looks at the world, and tells the truth."""
            for run in cluster.runs("waiting"):
                if question := run.question:
                    step = "pay" if question.slot.name == "pay" else "ship"
                    deed = f"{step}-{run.start['args']['number']}"
                    value = "happened" if deed in cluster.deeds else "again"
                    api.post(f"/questions/{question.id}", json={"value": value})
                    asked.add(value)
            time.sleep(1)
            return {status: n for _, status, n in cluster.store.index.counts()} == {"done": RUNS}

        eventually(settled, 400)
        expected = [f"{deed}-{number}" for number in range(RUNS) for deed in ("pay", "ship")]
        assert (Counter(cluster.deeds), asked) == (Counter(expected), {"happened", "again"})
        eventually(lambda: not cluster.store.index.unsent(), 100)
        assert {m.text for m in slack.messages} >= {f"Paid {n}." for n in range(0, RUNS, 5)}
        api.close()
        cluster.site.close()
