"""The one Temporal workflow. Each run that has not ended has one, which knows only its id.

Temporal replays this code against the history of each that is open. Change what it does only under
a new `NAME`: the old ones are then never served, and a look at the index replaces them.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

NAME, ADVANCE, READY = "nodbot-run-1", "advance", "ready"
HEARTBEAT = 5.0  # when a worker is silent for this long, another tries to take the run
_LONGEST_HISTORY = 100  # events; no worker keeps a workflow in memory, so each turn replays them


@dataclass
class Rest:
    """`seconds` is how long until the run's timer, so Temporal's clock need not agree with ours."""

    over: bool = False
    seconds: float | None = None


@workflow.defn(name=NAME, sandboxed=False)
class Loop:
    def __init__(self) -> None:
        self._ready = False

    @workflow.signal(name=READY)
    def ready(self) -> None:
        self._ready = True

    @workflow.run
    async def run(self, run: str) -> None:
        while workflow.info().get_current_history_length() < _LONGEST_HISTORY:
            self._ready = False
            rest: Rest = await workflow.execute_activity(
                ADVANCE,
                run,
                result_type=Rest,
                start_to_close_timeout=timedelta(days=365),  # steps have their own limits
                heartbeat_timeout=timedelta(seconds=HEARTBEAT),
                retry_policy=RetryPolicy(timedelta(seconds=1), backoff_coefficient=1),
            )
            # Temporal refuses to close a workflow that has a signal still to see, so none is lost.
            if rest.over and not self._ready:
                return
            with suppress(TimeoutError):
                await workflow.wait_condition(lambda: self._ready, timeout=rest.seconds)
        workflow.continue_as_new(run)  # which begins with an advance, as a signal would
