"""Takes runs from Temporal's queues, and drives each as a single machine would."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial

from temporalio import activity, worker
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from nodbot import log
from nodbot.cluster import loop
from nodbot.cluster.engine import MEND_EVERY, ClusterEngine, trouble_key
from nodbot.errors import NodbotError, ServiceError, StoreError, UsageError
from nodbot.i18n import series, suggestion, t
from nodbot.runtime.engine import Engine
from nodbot.runtime.execution import in_thread
from nodbot.runtime.pool import Pool
from nodbot.runtime.scheduler import log_rest
from nodbot.runtime.setup import Listener
from nodbot.settings.cluster import DEFAULT_QUEUE
from nodbot.store import Busy, Journal, Missing, Unreadable

SLOTS = 16  # runs at once, for each queue


@contextmanager
def working(engine: ClusterEngine, names: Sequence[str]) -> Iterator[Callable[[], None]]:
    known = list(dict.fromkeys([DEFAULT_QUEUE, *engine.queues.values()]))
    queues = list(dict.fromkeys(name.strip().lower() for name in names)) or [DEFAULT_QUEUE]
    for name in queues:
        if name not in known:
            hint = suggestion(name, known)
            raise UsageError(t("cluster.no_queue", name=name[:60], known=series(known), hint=hint))
    engine.listener = host = _Host(engine)
    client = _admitted(engine)
    with ExitStack() as stack:
        polling = [stack.enter_context(host.polling(client, queue)) for queue in queues]
        for queue in queues:
            stack.enter_context(engine.store.lock("bot", f"queue-{queue}", shared=True))
        stack.callback(engine.stopping.set)
        log.get().info("ready", queues=", ".join(queues), state=engine.store.describe())

        def look() -> None:
            engine.overdue(engine.clock())
            for ended in filter(Future.done, polling):
                error = ended.exception() or RuntimeError()
                raise engine.temporal.explain(error.__cause__ or error)

        yield look


def _admitted(engine: ClusterEngine) -> Client:
    """Wrong settings stop a worker at once. An outage only keeps it waiting."""
    said = ""
    while True:
        try:
            return engine.temporal.check()
        except ServiceError as error:
            if said != (said := str(error)):
                log.get().warning(said)
        engine.stopping.wait(1)


class _Host(Listener):
    def __init__(self, engine: ClusterEngine) -> None:
        self._engine, self._handing = engine, Pool(4, self._hand_over)
        self._said: dict[str, str] = {}

    def ready(self, run: str) -> None:
        self._handing.submit(run)

    def recorded(self, journal: Journal) -> None:
        self._engine.store.tell([journal.history.id])  # servers send the messages

    def _hand_over(self, run: str) -> None:
        with suppress(NodbotError):  # it is due in the index
            self._engine.set_going(run)

    @contextmanager
    def polling(self, client: Client, queue: str) -> Iterator["Future[None]"]:
        temporal = self._engine.temporal

        @activity.defn(name=loop.ADVANCE)
        async def advance(run: str) -> loop.Rest:
            # If Temporal gives up on us, the thread goes on: it is the driver's lock that decides.
            driving = asyncio.wrap_future(in_thread(partial(self._advance, run, queue)))
            with suppress(asyncio.CancelledError):
                while not (await asyncio.wait([driving], timeout=1))[0]:
                    activity.heartbeat()
                if rest := driving.result():
                    return rest
            raise ApplicationError("not now", category=ApplicationErrorCategory.BENIGN)

        async def make() -> worker.Worker:
            return worker.Worker(
                client,
                task_queue=temporal.task_queue(queue),
                workflows=[loop.Loop],
                activities=[advance],
                workflow_runner=worker.UnsandboxedWorkflowRunner(),
                max_cached_workflows=0,  # waiting is free, and no run is tied to one worker
                max_concurrent_activities=SLOTS,
                # Each open poll of a paused worker swallows a task until that times out.
                max_concurrent_workflow_task_polls=1,
                max_concurrent_activity_task_polls=1,
                max_heartbeat_throttle_interval=timedelta(seconds=loop.HEARTBEAT / 4),
            )

        made = temporal.submit(make()).result()
        polling = temporal.submit(made.run())
        try:
            yield polling
        finally:
            temporal.submit(made.shutdown())
            wait([polling], 5)  # during an outage it would never end

    def _advance(self, run: str, queue: str) -> loop.Rest | None:
        """None if Temporal is to try again soon. No error leaves here: Temporal would store it."""
        engine, began = self._engine, self._engine.clock()
        try:
            history = engine.store.open(run).history
            if (right := engine.queue_of(history)) != queue:
                self._trouble(run, t("cluster.other_queue", workflow=history.workflow, queue=right))
                return loop.Rest(over=True)
            history = Engine.advance(engine, run, wait=False).history
        except Busy:
            return None
        except (Missing, Unreadable):
            return loop.Rest(over=True)
        except StoreError as error:
            self._log_once(run, str(error))
            return None
        except Exception as error:
            if not isinstance(error, NodbotError):
                log.get().exception("unexpected error", run=run)
            self._trouble(run, str(error))
            return loop.Rest()  # while it is due, each look at the index tries again
        if engine.stopping.is_set() and not history.ended:
            return None
        self._said.pop(run, None)
        log_rest(history, began)
        due = history.due
        return loop.Rest(history.ended, None if due is None else max(due - engine.clock(), 0.001))

    def _trouble(self, run: str, text: str) -> None:
        text = t("cluster.on_worker", host=socket.gethostname(), error=text)
        with suppress(NodbotError):
            masked = self._engine.setup().masker.text(text)[:4000]
            self._engine.store.memory.set(trouble_key(run), masked, 6 * MEND_EVERY)
        self._log_once(run, text)

    def _log_once(self, run: str, text: str) -> None:
        if self._said.get(run) != text:
            self._said[run] = text
            log.get().warning(text, run=run)
