"""Where a contract's run stands: its live card, which also carries the audit record."""

from dataclasses import asdict, dataclass
from typing import Any

from nodbot import Context, Flow, Say
from nodbot.tools.contracts import using
from nodbot.tools.contracts.opening import Contract
from nodbot.tools.contracts.rehearsing import Rehearsal
from nodbot.tools.documents import State

from . import showing

_NEAR = 8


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
        self.seen = Rehearsal()
        self.approvers: list[str] = []
        self.before: dict[str, Any] = {}
        self.written, self.moved = False, ""
        self._kept = contract.model_dump(mode="json", by_alias=True)
        self._recorded: dict[str, Any] = {}

    def mark(self, status: str, note: str = "") -> None:
        self.rows[self.at] = Row(self.rows[self.at].id, status, note)

    def begin(self, *, waits: bool) -> Flow[None]:
        self.mark("running")
        yield from self._show(passing=not waits)

    def preview(
        self, query: using.Use, found: Any, old: State, new: State, seen: Rehearsal
    ) -> None:
        if self.old:
            self.moved = showing.moved(query, self.seen, seen)
        self.old, self.new, self.seen = old, new, seen
        self.target = showing.target(query, seen)
        self.question = showing.question(query, old, new, seen)
        self.diff = showing.diff(query, found, old, new, seen)
        self.mark("done")

    def start_over(self, first: int) -> None:
        self.rows[first:] = [Row(row.id) for row in self.rows[first:]]
        self.approvers = []

    def stop(self, status: str, why: str) -> Flow[None]:
        self.mark(status, why)
        yield from self.end("cancelled") if status == "skipped" else self._show()

    def end(self, outcome: str, why: str = "") -> Flow[None]:
        self.outcome = outcome
        self.rows = [Row(r.id, "skipped", why) if r.status == "pending" else r for r in self.rows]
        yield from self._show()

    def _show(self, *, passing: bool = False) -> Flow[None]:
        """A version that soon passes has only the steps nearby, or a long run's would add up."""
        rows = self.rows[max(0, self.at - _NEAR) : self.at + _NEAR] if passing else self.rows
        large = {
            "contract": self._kept,
            "old": self.old and self.old._asdict(),
            "new": self.new and self.new._asdict(),
            "before": self.before,
            "seen": asdict(self.seen),
        }
        record = {name: part for name, part in large.items() if part != self._recorded.get(name)}
        record |= {k: getattr(self, k) for k in ("target", "approvers", "written", "outcome")}
        record |= {f"step {row.id}": {"status": row.status, "note": row.note} for row in rows}
        self._recorded = large
        say = Say(showing.progress(self, rows), key="contract")
        yield from using.recording(say, record, passing=passing)
