"""Where a contract's run stands: its live card, which also carries the audit record."""

from dataclasses import asdict, dataclass
from typing import Any

from nodbot import Context, Flow, Say
from nodbot.tools.contracts import using
from nodbot.tools.contracts.opening import Contract
from nodbot.tools.documents import State

from . import showing


@dataclass
class Row:
    id: str
    status: str = "pending"
    note: str = ""


class Board:
    """`at` is the present step. `before` has the results of those that found the target."""

    def __init__(self, ctx: Context, contract: Contract) -> None:
        self.run, self.contract = ctx.run.id, contract
        self.rows, self.at = [Row(step.id) for step in contract.steps], 0
        self.target = self.diff = self.question = self.outcome = ""
        self.old: State | None = None
        self.new: State | None = None
        self.approvers: list[str] = []
        self.before: dict[str, Any] = {}
        self.written = self.moved = False
        self._recorded: dict[str, Any] = {}

    def mark(self, status: str, note: str = "") -> None:
        self.rows[self.at] = Row(self.rows[self.at].id, status, note)

    def begin(self, *, waits: bool) -> Flow[None]:
        self.mark("running")
        yield from self._show(passing=not waits)

    def preview(self, query: using.Use, found: Any, old: State, new: State) -> None:
        self.target, self.old, self.new = showing.target(query), old, new
        self.question = showing.question(query, old, new)
        self.diff = showing.diff(query, found, old, new)
        self.mark("done")

    def start_over(self, first: int) -> None:
        self.rows[first:] = [Row(row.id) for row in self.rows[first:]]
        self.approvers, self.moved = [], True

    def stop(self, status: str, why: str) -> Flow[None]:
        self.mark(status, why)
        yield from self.end("cancelled") if status == "skipped" else self._show()

    def end(self, outcome: str, why: str = "") -> Flow[None]:
        self.outcome = outcome
        self.rows = [Row(r.id, "skipped", why) if r.status == "pending" else r for r in self.rows]
        yield from self._show()

    def _show(self, *, passing: bool = False) -> Flow[None]:
        record = {
            "contract": self._recorded.get("contract")
            or self.contract.model_dump(mode="json", by_alias=True),
            "steps": [asdict(row) for row in self.rows],
            "old": self.old and self.old._asdict(),
            "new": self.new and self.new._asdict(),
            **{
                k: getattr(self, k) for k in ("target", "approvers", "before", "written", "outcome")
            },
        }
        # The small parts are repeated each time, since a retry takes back no entry.
        large = [
            k for k in ("contract", "old", "new", "before") if record[k] == self._recorded.get(k)
        ]
        news, self._recorded = {k: v for k, v in record.items() if k not in large}, record
        say = Say(showing.progress(self), key="contract")
        yield from using.recording(say, news, passing=passing)
