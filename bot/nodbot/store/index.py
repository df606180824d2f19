"""Finds runs without opening their journals. It holds nothing that they do not, bar `bequeath`.

Its SQL is what SQLite and PostgreSQL both understand.
"""

import hashlib
import heapq
import itertools
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from nodbot.people import TERMINAL, Conversation
from nodbot.replay.history import Entry, History, Question

T = TypeVar("T")
TABLES = (
    """runs (id TEXT PRIMARY KEY, workflow TEXT, status TEXT, started FLOAT, starter TEXT,
        approvers TEXT, shown TEXT, due FLOAT, ended FLOAT, unsent BOOLEAN, key TEXT,
        lane TEXT, turn BOOLEAN, asking TEXT)""",
    "ids (id TEXT PRIMARY KEY, run TEXT)",
    """figures (run TEXT, number BIGINT, at FLOAT, workflow TEXT, kind TEXT, amount FLOAT,
        PRIMARY KEY (run, number))""",
)
INDEXES = (
    "runs (started, id)",
    "runs (status, started, id)",
    "runs (workflow, started, id)",
    "runs (starter, started, id)",
    "runs (workflow, starter, approvers, status, started, id)",
    "runs (status, workflow, starter, asking) WHERE asking IS NOT NULL",
    "figures (kind, at, amount, workflow)",
    "runs (due) WHERE due IS NOT NULL",
    "runs (ended) WHERE ended IS NOT NULL",
    "runs (unsent) WHERE unsent",
    "runs (key) WHERE key IS NOT NULL",
    "runs (lane, started) WHERE lane IS NOT NULL",
)
_NEXT_IN_LANE = """NOT turn AND NOT EXISTS (SELECT 1 FROM runs other WHERE other.lane = runs.lane
    AND (other.turn OR (other.started, other.rowid) < (runs.started, runs.rowid)))"""
_LETTERS, _DIGITS = "abcdefghjkmnpqrstuvwxyz", "23456789"  # none that look alike on a phone
_TIMERS = ("expires", "remind", "escalate_after")
_PAGE = 200


class Row(NamedTuple):
    id: str
    status: str
    started: float
    workflow: str
    starter: str  # a person's id
    approvers: str  # the names that its questions give, one a line
    asking: str | None = None  # what decides who may answer its open question; only for comparing

    @property
    def audience(self) -> tuple[str, str, str | None]:
        """Open questions that agree in this await the same people."""
        return self.workflow, self.starter, self.asking


def _asking(question: Question) -> str:
    policy = {name: value for name, value in question.policy.items() if name not in _TIMERS}
    return json.dumps([policy, question.escalated, [a["by"]["id"] for a in question.answers]])


def _place(conversation: Conversation) -> str:
    return f"<{conversation.kind}:{conversation.id}>"


def _brief(text: str | None) -> str | None:
    """For what is only compared: an index cannot hold just any text, of any length."""
    if text is None or (len(text) < 200 and text.isprintable()):
        return text
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class Index(ABC):
    @abstractmethod
    def _query(self, sql: str, *values: object) -> list[Any]: ...

    @abstractmethod
    def _atomically(self, work: Callable[[], T], lock: str = "") -> T:
        """One transaction, on disk when it ends. Those with the same `lock` take turns."""

    @abstractmethod
    def version(self) -> str:
        """It differs after any change, by this process or another."""

    def _sortable(self, column: str, sql: str) -> str:
        """What stands in an index for this value of the column."""
        return sql

    # Writing

    def new_id(self, run: str) -> str:
        """Reserve an id for one of a run's questions."""
        return self._atomically(lambda: self._reserve(run))

    def new_run(self, start: Entry) -> str:
        def work() -> str:
            id = self._reserve(None)
            self._query(
                "INSERT INTO runs"
                " VALUES (?, ?, 'running', ?, ?, '', NULL, 0, NULL, FALSE, ?, ?, FALSE, NULL)",
                id, start["workflow"], start["at"], start["starter"]["id"],
                _brief(start["key"]), _brief(start["lane"]),
            )  # fmt: skip
            return id

        return self._atomically(work)

    def _reserve(self, run: str | None) -> str:
        while True:
            # The digit keeps an id from spelling a word.
            id = "".join(map(secrets.choice, [_LETTERS, _DIGITS, *[_LETTERS + _DIGITS] * 4]))
            if not self.owner(id):
                self.put_ids([(id, run or id)])
                if self.owner(id) == (run or id):
                    return id

    def put_ids(self, ids: Iterable[tuple[str, str]]) -> None:
        """Give each id to its run, unless another has it."""
        for id, run in ids:
            self._query("INSERT INTO ids VALUES (?, ?) ON CONFLICT DO NOTHING", id, run)

    def put_figure(self, *values: object) -> None:
        self._query("INSERT INTO figures VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *values)

    def put(self, history: History) -> None:
        question = history.question
        policies = [asked.policy for asked in history.questions.values()]
        if figures := history.figures:  # first: once the row is at rest, nobody looks again
            last = self._query("SELECT max(number) FROM figures WHERE run = ?", history.id)[0][0]
            for number, (at, kind, amount) in list(enumerate(figures, 1))[max(last or 0, 0) :]:
                self.put_figure(history.id, number, at, history.workflow, kind, amount)
        row = {
            "id": history.id,
            "workflow": history.workflow,
            "status": history.status,
            "started": history.started,
            "starter": history.starter.id,
            "approvers": "\n".join(
                sorted({name for p in policies for name in p["approvers"] + p["escalate_to"]})
            ),
            "shown": question and "".join(map(_place, history.shown_at(question))),
            "due": 0 if history.status == "running" or history.needs_worker else history.due,
            "ended": history.end["at"] if history.ended and history.status != "blocked" else None,
            "unsent": any(to.kind != TERMINAL for _, to in history.undelivered()),
            "key": _brief(history.start["key"]),
            "lane": _brief(history.start["lane"]) if history.holds_lane else None,
            "turn": history.has_turn,
            "asking": question and _brief(_asking(question)),
        }
        updates = ", ".join(
            f"{name} = excluded.{name}" for name in row if name not in ("id", "turn", "due")
        )
        self._query(
            f"INSERT INTO runs ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
            f" ON CONFLICT (id) DO UPDATE SET {updates},"
            # A turn is taken here first, and the run is due until its journal has that too.
            " turn = excluded.lane IS NOT NULL AND (runs.turn OR excluded.turn),"
            " due = CASE WHEN excluded.lane IS NOT NULL AND runs.turn AND NOT excluded.turn"
            " THEN 0 ELSE excluded.due END",
            *row.values(),
        )

    def take_turn(self, run: str, lane: str) -> str | None:
        """Give the run its lane if it is next. Otherwise, the id of a run that is ahead of it."""
        name = _brief(lane)

        def work() -> str | None:
            # A driver that was paused may ask for a run that another has finished since.
            this = "id = ? AND status IN ('running', 'waiting')"
            self._query(f"UPDATE runs SET lane = ? WHERE {this}", name, run)
            taken = "turn = TRUE, due = 0"
            self._query(f"UPDATE runs SET {taken} WHERE {this} AND {_NEXT_IN_LANE}", run)
            first = self._query(
                "SELECT id FROM runs WHERE lane = ? ORDER BY turn DESC, started, rowid LIMIT 1",
                name,
            )
            return next((other for (other,) in first if other != run), None)

        return self._atomically(work, f"lane {name}")

    def forget(self, run: str) -> None:
        """Its ids stay taken, so that an old card can never answer a new question."""
        self._query("DELETE FROM figures WHERE run = ?", run)
        self._query("DELETE FROM runs WHERE id = ?", run)

    def bequeath(self, run: str, heir: str) -> None:
        """Count its figures as the heir's. They are all that a rebuilt index lacks."""
        self._query(
            "INSERT INTO figures SELECT runs.id, -CAST(at * 1e6 AS BIGINT) - number, at,"
            " figures.workflow, kind, amount FROM figures, runs WHERE run = ? AND runs.id = ?"
            " ON CONFLICT DO NOTHING",
            run, heir,
        )  # fmt: skip

    def release(self, run: str) -> None:
        """Free the id of a forgotten run, which no message has named."""
        self._query("DELETE FROM ids WHERE id = ?", run)

    # Reading

    def _ids(self, condition: str, *values: object) -> list[str]:
        return [id for (id,) in self._query(f"SELECT id FROM runs WHERE {condition}", *values)]

    def owner(self, id: str) -> str | None:
        """The run that has this id, or that asked the question that has it."""
        return next((run for (run,) in self._query("SELECT run FROM ids WHERE id = ?", id)), None)

    def keyed(self, key: str) -> str | None:
        return next(iter(self._ids("key = ?", _brief(key))), None)

    def due(self, now: float) -> list[str]:
        """Runs with something to do: interrupted, woken by a timer, or next in their lane."""
        return self._ids("due <= ? ORDER BY due", now) + self.next_in_lane()

    def next_in_lane(self, lane: str | None = None) -> list[str]:
        if lane is None:
            return self._ids(f"lane IS NOT NULL AND {_NEXT_IN_LANE}")
        return self._ids(f"lane = ? AND {_NEXT_IN_LANE}", _brief(lane))

    def next_timer(self, now: float) -> float | None:
        due: float | None = self._query("SELECT min(due) FROM runs WHERE due > ?", now)[0][0]
        return due

    def asking_at(self, conversation: Conversation) -> list[str]:
        """Runs that may have an open question there."""
        return self._ids(
            "status = 'running' OR (status = 'waiting' AND replace(shown, ?, '') != shown)",
            _place(conversation),
        )

    def count_asking(self) -> int:
        """How many runs wait at a question."""
        return len(self._ids("status = 'waiting' AND shown IS NOT NULL"))

    def unsent(self) -> list[str]:
        return self._ids("unsent")

    def ended_before(self, time: float, limit: int) -> list[str]:
        return self._ids("ended < ? AND NOT unsent LIMIT ?", time, limit)

    def rows(
        self,
        *,
        workflow: str | None = None,
        status: str | None = None,
        starters: Sequence[str] = (),
        before: tuple[float, str] | None = None,
        keep: Callable[[Row], bool] | None = None,
    ) -> Iterator[Row]:
        """Newest first. `starters` are people's ids, and `before` is a run's start and its id.

        `keep` may judge by the workflow, starter, approvers and status, and by nothing else.
        """
        given = {"workflow": (workflow,), "status": (status,), "starter": tuple(starters)}
        filters = {name: values for name, values in given.items() if any(values)}
        last = before or (float("inf"), "")
        if keep is None and sum(map(len, filters.values())) <= 1:
            yield from self._newest(filters, last)
            return

        def wanted(row: Row) -> bool:
            fits = all(getattr(row, name) in values for name, values in filters.items())
            return fits and (keep is None or keep(row))

        # Most lists are filled from the latest runs. One that is not must not read all the rest.
        latest = list(itertools.islice(self._newest({}, last), _PAGE))
        yield from filter(wanted, latest)
        if len(latest) == _PAGE:
            last = (latest[-1].started, latest[-1].id)
            columns = ("workflow", "starter", "approvers", "status")
            sorts = [{c: [getattr(r, c)] for c in columns} for r in self._sorts() if wanted(r)]
            lists = [self._newest(sort, last, first=4) for sort in sorts]
            yield from heapq.merge(*lists, key=lambda row: (row.started, row.id), reverse=True)

    def _newest(
        self, filters: Mapping[str, Sequence[object]], last: tuple[float, str], first: int = _PAGE
    ) -> Iterator[Row]:
        where = "".join(
            f" AND {self._sortable(name, name)} IN"
            f" ({', '.join([self._sortable(name, '?')] * len(values))})"
            for name, values in filters.items()
        )
        limit = first
        while page := self._query(
            f"SELECT {', '.join(Row._fields)} FROM runs"
            f" WHERE started <= ? AND (started, id) < (?, ?){where}"
            " ORDER BY started DESC, id DESC LIMIT ?",
            last[0], *last, *itertools.chain(*filters.values()), limit,
        ):  # fmt: skip
            rows = [Row(*row) for row in page]
            yield from rows
            last, limit = (rows[-1].started, rows[-1].id), min(4 * limit, _PAGE)

    def _sorts(self) -> Iterator[Row]:
        """A run for each workflow, starter, approvers and status. Each takes one seek."""
        after = ("", "", "", "")
        columns = f"workflow, starter, {self._sortable('approvers', 'approvers')}, status"
        while found := self._query(
            f"SELECT {', '.join(Row._fields)} FROM runs"
            f" WHERE ({columns}) >= (?, ?, {self._sortable('approvers', '?')}, ?)"
            f" ORDER BY {columns} LIMIT 1", *after,
        ):  # fmt: skip
            yield (row := Row(*found[0]))
            # With ">", SQLite would step over each run that is equal.
            after = (row.workflow, row.starter, row.approvers, row.status + "+")

    def audiences(self) -> list[tuple[Row, int]]:
        """For each `audience` of open questions, one of its runs, and how many there are."""
        found = self._query(
            f"SELECT {', '.join(Row._fields)}, number FROM runs JOIN"
            " (SELECT max(rowid) AS one, count(*) AS number FROM runs"
            "  WHERE status = 'waiting' AND asking IS NOT NULL GROUP BY workflow, starter, asking)"
            " AS alike ON runs.rowid = one"
        )
        return [(Row(*row), number) for *row, number in found]

    def counts(self) -> list[tuple[str, str, int]]:
        """How many runs are kept, by workflow and status."""
        # The inner groups are an index's own, which spares a sort of every run.
        return self._query(
            "SELECT workflow, status, CAST(sum(n) AS BIGINT)"
            " FROM (SELECT workflow, status, count(*) n FROM runs"
            " GROUP BY workflow, starter, approvers, status) AS sorts GROUP BY 1, 2 ORDER BY 1, 2"
        )

    def figures(self, kind: str, start: float, end: float) -> list[tuple[str, float, float]]:
        """The run, time and amount of each `Figure` of this kind, from `start` to before `end`."""
        return self._query(
            "SELECT run, at, amount FROM figures WHERE kind = ? AND at >= ? AND at < ? ORDER BY at",
            kind, start, end,
        )  # fmt: skip

    def totals(self, kind: str, start: float, end: float) -> dict[str, tuple[int, float]]:
        """The same as their count and sum, by workflow."""
        found = self._query(
            "SELECT workflow, count(*), sum(amount) FROM figures"
            " WHERE kind = ? AND at >= ? AND at < ? GROUP BY 1", kind, start, end,
        )  # fmt: skip
        return {workflow: (count, total) for workflow, count, total in found}
