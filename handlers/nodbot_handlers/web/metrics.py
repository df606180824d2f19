"""Figures for Prometheus, in its text format. They come from the index, not from the journals."""

import math
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from starlette.responses import Response
from starlette.routing import Route

from nodbot.app import App
from nodbot.errors import StoreError
from nodbot.people import TERMINAL
from nodbot.replay.history import ENDED
from nodbot.runtime.metering import day_limits
from nodbot_handlers import health
from nodbot_handlers.router import Router
from nodbot_handlers.web.guard import Guarded, Visit

TOKENS = ("input", "output")
SETTLES = 3600.0  # by then a figure has surely reached the index
Sample = tuple[str, Mapping[str, str], float]  # the end of its name, its labels and its value
Totals = Counter[tuple[str, str, str]]  # by kind, workflow, and "count" or "sum"


def routes(app: App, router: Router) -> list[Route]:
    return [Guarded(app, "/metrics", _Metrics(app).handle)]


class _Metrics:
    """Counters begin at the server's start. They carry old figures, so pruning lowers none."""

    def __init__(self, app: App) -> None:
        self._app, self._lock = app, threading.Lock()
        self._carried: Totals = Counter()
        self._since = app.engine.clock()

    def handle(self, visit: Visit) -> Response:
        self._app.store.catch_up()
        text = "".join(line for family in self._families() for line in family)
        return Response(text.encode(errors="replace"), media_type="text/plain; version=0.0.4")

    def _families(self) -> Iterator[Iterator[str]]:
        app, store, totals = self._app, self._app.store, self._totals()
        # Prometheus misses the first event of a series that did not begin at zero.
        names = sorted({w.name for w in app.setup().workflows.commands()} | {k[1] for k in totals})
        yield _family(
            "runs", "gauge", "Runs that are kept.",
            [("", {"workflow": w, "status": s}, count) for w, s, count in store.index.counts()],
        )  # fmt: skip
        yield _family(
            "runs_ended_total", "counter", "Times that a run has ended.",
            [("", {"workflow": w, "status": s}, totals[s, w, "count"])
             for w in names for s in ENDED],
        )  # fmt: skip
        yield _family(
            "tokens_total", "counter", "Tokens that models have read and written.",
            [("", {"workflow": w, "kind": k}, totals[k, w, "sum"]) for w in names for k in TOKENS],
        )  # fmt: skip
        yield _family(
            "cost_total", "counter", "Money that models have cost, in the currency of [budget].",
            [("", {"workflow": w}, totals["cost", w, "sum"]) for w in names],
        )  # fmt: skip
        today = day_limits(store, app.settings, app.engine.clock()).items()
        yield _family(
            "budget_spent", "gauge", "What all runs have spent today, for each limit on a day.",
            [("", {"limit": name}, spent) for name, (spent, _) in today],
        )  # fmt: skip
        yield _family(
            "budget_limit", "gauge", "The limits that [budget] sets on a day.",
            [("", {"limit": name}, limit) for name, (_, limit) in today],
        )  # fmt: skip
        yield _family(
            "answer_wait_seconds", "summary", "Time from a question to the answer that settled it.",
            [(f"_{part}", {"workflow": w}, totals["waited", w, part])
             for w in names for part in ("count", "sum")],
        )  # fmt: skip
        yield _family(
            "open_questions", "gauge", "Questions that wait for an answer.",
            [("", {}, store.index.count_asking())],
        )  # fmt: skip
        yield _family(
            "undelivered_messages", "gauge", "Messages that have not arrived yet.",
            [("", {}, self._undelivered())],
        )  # fmt: skip
        yield _family(
            "connection_up", "gauge", "0 if the connection failed at its last use, else 1.",
            [("", {"connection": c.name}, int(c.state != "down")) for c in health.connections(app)],
        )  # fmt: skip

    def _totals(self) -> Totals:
        with self._lock:
            if (settled := self._app.engine.clock() - SETTLES) > self._since:
                self._carried += self._between(self._since, settled)
                self._since = settled
            return self._carried + self._between(self._since, math.inf)

    def _between(self, start: float, end: float) -> Totals:
        found: dict[tuple[str, str, str], float] = {}
        for kind in (*ENDED, *TOKENS, "cost", "waited"):
            for workflow, (count, total) in self._app.store.index.totals(kind, start, end).items():
                found |= {(kind, workflow, "count"): count, (kind, workflow, "sum"): total}
        return Counter(found)

    def _undelivered(self) -> int:
        count, store = 0, self._app.store
        for run in store.index.unsent():
            with suppress(StoreError):
                count += sum(to.kind != TERMINAL for _, to in store.open(run).history.undelivered())
        return count


def _family(name: str, kind: str, about: str, samples: Iterable[Sample]) -> Iterator[str]:
    yield f"# HELP nodbot_{name} {about}\n# TYPE nodbot_{name} {kind}\n"
    for ending, labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        yield f"nodbot_{name}{ending}{pairs and '{' + pairs + '}'} {value:.15g}\n"


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
