"""What a journal means. Every change to a run's state is one entry, and is made here.

Entries are only ever added. Each has `type` and `at` (seconds since 1970). Those about a step have
its `position`, `kind`, `name`, `fingerprint` and a short `input`.

    start     the run: format, id, workflow, args, starter, conversation, also, language, key, lane
    turn      its turn in an exclusive lane has come
    read      a setting that the run has read, and keeps
    survey    it has looked at other runs, with its starter's rights
    intent    an effect is about to run; until more is recorded its outcome is unknown
    attempt   a try failed; `unknown` if an effect may have happened all the same
    budget    a person has `allowed` it to spend past some limits, or has refused
    offer     the step waits for the run's MCP host, whose `reply` follows; see `runtime/hosting.py`
    told      the host has been shown the messages `upto` this entry
    timer     the step waits until `due`
    outcome   the step ended, with `value` or `error`
    ask       a question; `answer` counts towards it, `close` ends it unanswered
    verdict   what the team's server made of a question that was handed to it
    nudge     a reminder, an escalation, or a request to show the question again
    say       a message; `sent` records that some or all of a message arrived somewhere
    rewind    the code no longer matches: steps from `position` on are set aside
    steady    a replay matched again after a rewind
    wait      nothing to do until `due`, until someone answers, or until its `queue` has a worker
    taken     such a worker has come
    cancel    someone asked to stop; `retry`, to go on after the end
    end       done, failed, blocked or cancelled

Invariants:
- A `Say` has no position, so adding or removing one moves no other step.
- A question that is closed stays closed, and a run that has ended has none open.
- A step that may have changed the world is never set aside. The runtime checks before it rewinds.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nodbot.people import API, HOOK, MCP, SCHEDULE, TERMINAL, Conversation, Person

FORMAT = 1
ENDED = ("done", "failed", "blocked", "cancelled")
Entry = dict[str, Any]
Json = Any


def tokens(usage: Counter[str]) -> int:
    """In all. The other kinds are parts of these two."""
    return usage["input"] + usage["output"]


class Figure(NamedTuple):
    """Something to count: a kind of token, a `cost`, seconds `waited` for an answer, an ending."""

    at: float
    kind: str
    amount: float


@dataclass(eq=False)
class Question:
    id: str
    slot: "Slot"
    asked: float
    shown: Json  # text, schema, details and the control; see `questions.describe`
    policy: Json
    answers: list[Entry] = field(default_factory=list)
    state: str = "open"  # then settled, expired or withdrawn
    value: Json = None
    reason: str = ""
    why: str = ""  # in words, where a cancel gave some
    reminded: float = 0
    escalated: bool = False
    pinned: bool = False  # others look the same, so only its own position can take it back
    used: bool = False  # the run has taken a step since it was settled
    handed: Json = None  # set if the team's server asks and judges it; see `runtime/handing.py`
    verdict: Json = None
    number: int | None = None  # set if a host may relay the answer; no `Offer` has the same

    @property
    def open(self) -> bool:
        return self.state == "open"

    @property
    def away(self) -> bool:
        """Whether it waits for the server's verdict."""
        return self.open and self.handed is not None and self.verdict is None

    @property
    def title(self) -> str:
        """Its first line, for lists."""
        return str(self.shown["text"]).strip().partition("\n")[0][:80]

    @property
    def expires(self) -> float | None:
        lifetime: float | None = self.policy["expires"]
        return None if lifetime is None or self.handed else self.asked + lifetime


@dataclass(eq=False)
class Slot:
    """One step's place in the run, and what has become of it."""

    position: int
    kind: str
    name: str
    fingerprint: str
    input: str
    status: str = "pending"
    value: Json = None
    error: Json = None
    ended: float = 0
    seconds: float = 0
    failures: int = 0
    due: float | None = None
    intent: Entry | None = None  # the attempt whose outcome is unknown
    question: Question | None = None
    usage: Counter[str] = field(default_factory=Counter)
    cost: float = 0
    tab: Entry = field(default_factory=dict)  # of a prompt's last try; see `models.costs.Tab`
    note: str = ""

    @property
    def finished(self) -> bool:
        return self.status in ("done", "failed", "skipped")

    @property
    def cancelled(self) -> bool:
        return self.status == "skipped"

    @property
    def changed_world(self) -> bool:
        happened = self.status == "done" and self.kind in ("effect", "delegate", "start")
        return happened or self.intent is not None


@dataclass(eq=False)
class Offer:
    """One request to the host. Only one that asks again for a value has the same `number`."""

    number: int
    slot: Slot
    entry: Entry
    due: float
    reply: Entry | None = None


@dataclass(eq=False)
class Message:
    """Something to deliver. `version` is the number of the entry that last changed it."""

    key: str
    entry: Entry
    to: list[Conversation]
    created: int
    version: int
    receipts: dict[Conversation, Entry] = field(default_factory=dict)

    def owed(self, conversation: Conversation) -> bool:
        sent = self.receipts.get(conversation)
        return sent is None or not sent["whole"] or sent["version"] < self.version


class History:
    """The state of one run: its entries, folded."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self.status = "running"
        self.due: float | None = None
        self.end: Entry = {}
        self._ending = ""  # the key of its message
        self._queue = ""
        self.slots: dict[int, Slot] = {}
        self.reach = 0  # one past the furthest step
        self.questions: dict[str, Question] = {}
        self.loose: list[Question] = []  # set aside by a rewind; an identical step takes them back
        self.messages: dict[str, Message] = {}
        self._owing: dict[Message, None] = {}  # those that some conversation may still lack
        self.said: Counter[int] = Counter()  # how many `Say`s came before each position
        self.reads: dict[str, Entry] = {}
        self.cancel: Entry | None = None  # asked for, and not yet raised in the workflow
        self.masked = False  # a configured secret was taken out of a step's result
        self.said_before_retry: dict[int, list[Json]] = {}
        self.has_turn = self.surveyed = False
        self.figures: list[Figure] = []
        self.usage: Counter[str] = Counter()  # all that it has spent, in steps set aside too
        self.cost = 0.0
        self.allowed: dict[str, float] = {}  # past a limit: what it may spend in all, by its name
        self.spending_refused = False
        self.redone: set[int] = set()  # the positions of prompts whose answer a retry threw away
        self.differences = (0, 0)  # a position, and how many replays running differed there
        self.offer: Offer | None = None  # until its step moves on
        self.numbered = 0  # offers, and questions that may be relayed
        self.told = 0
        self.abandoned = ""  # in words, once its host has left it for too long
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        self.entries.append(entry)
        getattr(self, f"_on_{entry['type']}")(entry)

    @property
    def ended(self) -> bool:
        return self.status in ENDED

    @property
    def needs_worker(self) -> str:
        """The queue that had no worker when the run last had something to do."""
        return self._queue if self.status == "waiting" else ""

    @property
    def holds_lane(self) -> bool:
        """A blocked run keeps its place: it may have stopped half-way."""
        return not self.ended or self.status == "blocked"

    @property
    def private(self) -> bool:
        """Whether it may hold what others could not have got by starting the same workflow.

        That is the operator's paths, someone's files, or what the starter sees of other runs.
        """
        own = "personal" in self.start or "uploads" in self.start
        return own or self.starter.operator or self.surveyed

    @property
    def effect_since_failure(self) -> Slot | None:
        """A refund or an unlock, say, after which the run cannot go on."""
        return self.effect_from(self.end.get("after", self.reach))

    @property
    def worth_retrying(self) -> bool:
        if self.status not in ("failed", "blocked") or self.start.get("unstartable"):
            return False
        slot = self.slots.get(self.end.get("redo", self.reach))
        return not (self.effect_since_failure or (slot and slot.error and "futile" in slot.error))

    @property
    def cancel_raised(self) -> bool:
        return any(slot.cancelled for slot in self.slots.values())

    @property
    def question(self) -> Question | None:
        """The question that the run waits for."""
        return next((q for q in reversed(self.questions.values()) if q.open), None)

    def steps(self) -> list[Slot]:
        return [self.slots[position] for position in sorted(self.slots)]

    def twin(self, position: int, fingerprint: str) -> Question | None:
        """The question that was set aside, and that this step asks again."""
        same = (q for q in self.loose if q.slot.fingerprint == fingerprint)
        return next((q for q in same if not q.pinned or q.slot.position == position), None)

    def effect_from(self, position: int) -> Slot | None:
        return next((s for s in self.steps() if s.position >= position and s.changed_world), None)

    def first_card(self, question: Question) -> Message:
        """Its entry is the `ask`."""
        return self.messages[f"question:{question.id}"]

    def shown_at(self, question: Question) -> list[Conversation]:
        """Where its cards have arrived whole, and the terminal that it began in."""
        found = [self.conversation] if self.conversation.kind == TERMINAL else []
        for key, message in self.messages.items():
            if key.startswith(f"question:{question.id}"):
                for to, sent in message.receipts.items():
                    if sent["whole"] and (landed := sent["receipt"]) and "id" in landed:
                        found.append(Conversation(to.kind, landed["id"], landed.get("thread", "")))
        return found

    def undelivered(self) -> Iterator[tuple[Message, Conversation]]:
        for message in sorted(self._owing, key=lambda message: message.created):
            yield from ((message, to) for to in message.to if message.owed(to))

    # The run

    def _on_start(self, entry: Entry) -> None:
        self.start = entry
        self.id: str = entry["id"]
        self.workflow: str = entry["workflow"]
        self.language: str = entry["language"]
        self.started: float = entry["at"]
        self.starter = Person(**entry["starter"])
        self.conversation = Conversation(**entry["conversation"])
        self.hosted: bool = entry.get("hosted", False)
        here = [] if self.conversation.kind in (API, SCHEDULE, HOOK, MCP) else [self.conversation]
        self.audience = here + [Conversation(**place) for place in entry["also"]]
        self._post("run", entry)

    def _on_turn(self, entry: Entry) -> None:
        self.has_turn = True
        self._run()

    def _on_read(self, entry: Entry) -> None:
        self.reads.setdefault(entry["name"], entry)

    def _on_survey(self, entry: Entry) -> None:
        self.surveyed = True

    def _on_wait(self, entry: Entry) -> None:
        self.status, self.due, self._queue = "waiting", entry["due"], entry.get("queue", "")

    def _on_taken(self, entry: Entry) -> None:
        self._run()

    def _on_cancel(self, entry: Entry) -> None:
        self.cancel = entry
        if entry.get("abandoned"):
            self.abandoned = entry["why"]
        if question := self.question:
            question.why = entry.get("why", "")
        self._run()

    def _on_end(self, entry: Entry) -> None:
        if self.ended:  # a blocked run is cancelled
            self._touch(self._ending)
        self.status, self.due, self.end = entry["status"], None, entry
        self.cancel, self.has_turn = None, self.has_turn and self.holds_lane
        if self.offer and not self.offer.reply:
            self.offer = None
        for question in self.questions.values():
            if question.open or (question in self.loose and self.status != "blocked"):
                self._close(
                    question, "withdrawn", "changed" if question in self.loose else self.status
                )
        self.figures.append(Figure(entry["at"], self.status, 1))
        self._ending = f"end:{len(self.entries)}"
        self._post(self._ending, entry)
        self._touch("run")

    def _on_retry(self, entry: Entry) -> None:
        position = entry["position"]
        for slot in self.steps():
            if slot.position in entry["keep"] or slot.position < position:
                continue
            if slot.intent:  # still unknown, so it must be settled again
                slot.status, slot.question, slot.failures = "running", None, 0
            else:
                self.redone |= {slot.position} if slot.status == "done" else set()
                del self.slots[slot.position]
        self._shorten(position)
        if position >= self.reach:  # the code may now take another way, and say other things
            said = [e for e in self.entries if e["type"] == "say" and e.get("position") == position]
            self.said_before_retry = {position: [e["card"] for e in said if "card" in e]}
            del self.said[position]
        self.reads = {name: e for name, e in self.reads.items() if e["position"] < position}
        self.end, self.differences, self.spending_refused = {}, (0, 0), False
        self.abandoned = ""
        self._run()
        self._touch(self._ending)
        self._touch("run")

    def _on_rewind(self, entry: Entry) -> None:
        position = entry["position"]
        dropped = [self.slots.pop(s.position) for s in self.steps() if s.position >= position]
        for slot in dropped:
            if slot.kind == "prompt" and slot.question and slot.question.open:
                self._close(slot.question, "withdrawn", "changed")
        asked = [slot.question for slot in dropped if slot.kind == "ask" and slot.question]
        alike = Counter(question.slot.fingerprint for question in asked)
        for question in asked:
            question.pinned |= alike[question.slot.fingerprint] > 1
        self.loose[:0] = [question for question in asked if question.state in ("open", "settled")]
        if any(slot.cancelled for slot in dropped):  # it must be raised again
            self.cancel = next(e for e in reversed(self.entries) if e["type"] == "cancel")
        self._shorten(position)
        last, count = self.differences
        self.differences = (position, count + 1 if last == position else 1)
        self._run()

    def _on_steady(self, entry: Entry) -> None:
        self.differences = (0, 0)

    def _shorten(self, position: int) -> None:
        self.reach = max(self.slots, default=-1) + 1
        if self.offer and self.offer.slot.position not in self.slots:
            self.offer = None
        self.said = Counter({at: count for at, count in self.said.items() if at <= position})

    def _run(self) -> None:
        self.status, self.due = "running", None

    # Steps

    def _slot(self, entry: Entry) -> Slot:
        position = entry["position"]
        if position not in self.slots:
            self.slots[position] = Slot(
                position, entry["kind"], entry["name"], entry["fingerprint"], entry["input"]
            )
            self.reach = max(self.reach, position + 1)
            if (before := self.slots.get(position - 1)) and before.question:
                before.question.used = True
        slot = self.slots[position]
        slot.seconds += entry.get("seconds", 0)
        if "model" in entry:
            self._spend(slot, entry)
        self._run()
        return slot

    def _spend(self, slot: Slot, entry: Entry) -> None:
        usage, cost = entry.get("usage", {}), entry.get("cost", 0)
        slot.usage.update(usage)
        slot.cost, slot.tab = slot.cost + cost, entry
        self.usage.update(usage)
        self.cost += cost
        figures = [*usage.items(), ("cost", cost)]
        self.figures += [Figure(entry["at"], kind, amount) for kind, amount in figures if amount]

    def _on_budget(self, entry: Entry) -> None:
        self._slot(entry).question = None
        self.allowed |= entry["allowed"] or {}
        self.spending_refused = entry["allowed"] is None

    def _on_intent(self, entry: Entry) -> None:
        slot = self.offer.slot if self.offer else self._slot(entry)  # with a host, it waits on
        slot.status, slot.intent, slot.error, slot.due = "running", entry, None, None

    def _on_offer(self, entry: Entry) -> None:
        slot = self._slot(entry)
        slot.due = None
        if self.offer and entry["wrong"]:
            number = self.offer.number
        else:
            number = self.numbered = self.numbered + 1
        self.offer = Offer(number, slot, entry, entry["due"])

    def _on_reply(self, entry: Entry) -> None:
        if self.offer:
            self.offer.reply = entry
        self._run()

    def _on_told(self, entry: Entry) -> None:
        self.told = max(self.told, entry["upto"])

    def _end_offer(self, slot: Slot) -> None:
        if self.offer and (self.offer.slot is slot or slot.cancelled):
            self.offer = None

    def _on_attempt(self, entry: Entry) -> None:
        slot = self._slot(entry)
        slot.failures += entry.get("counts", True)
        slot.error, slot.due, slot.question = entry["error"], entry["due"], None
        slot.status = "pending"
        self._end_offer(slot)
        if not entry.get("unknown"):
            slot.intent = None
        elif slot.intent and entry.get("over"):
            slot.intent = {**slot.intent, "over": True, "gone": entry.get("gone", False)}

    def _on_timer(self, entry: Entry) -> None:
        self._slot(entry).due = entry["due"]

    def _on_outcome(self, entry: Entry) -> None:
        slot = self._slot(entry)
        slot.status, slot.ended, slot.due = entry["status"], entry["at"], None
        slot.value, slot.error = entry.get("value"), entry.get("error")
        slot.note = entry.get("note", "")
        self._end_offer(slot)
        self.masked |= entry.get("masked", False)
        if not entry.get("unknown"):
            slot.intent = None
        if "closes" in entry and slot.question:
            self._close(slot.question, entry["closes"], "failed")
        if slot.cancelled:
            self.cancel = None
            for question in [q for q in self.questions.values() if q.open]:
                self._close(question, "withdrawn", "cancelled")

    # Questions

    def _on_ask(self, entry: Entry) -> None:
        slot = self._slot(entry)
        slot.status = "pending"
        if kept := self.questions.get(entry["question"]):
            self.loose.remove(kept)
            kept.slot, slot.question = slot, kept
            self._settle(kept)
            return
        slot.question = Question(
            entry["question"], slot, entry["at"], entry["shown"], entry["policy"]
        )
        slot.question.handed = entry.get("handed")
        if entry.get("relay"):
            slot.question.number = self.numbered = self.numbered + 1
        self.questions[slot.question.id] = slot.question
        self._post(f"question:{slot.question.id}", entry)

    def _on_answer(self, entry: Entry) -> None:
        question = self.questions[entry["question"]]
        question.answers.append(entry)
        if entry["settles"]:
            question.state, question.value = "settled", entry["value"]
            self.figures.append(Figure(entry["at"], "waited", entry["at"] - question.asked))
            self._settle(question)
            self._run()
        self._touch_question(question)

    def _on_verdict(self, entry: Entry) -> None:
        self.questions[entry["question"]].verdict = entry
        self._run()

    def _settle(self, question: Question) -> None:
        slot = question.slot
        if question.state == "settled" and slot.kind == "ask":
            slot.status, slot.value, slot.ended = "done", question.value, question.answers[-1]["at"]
            slot.seconds = slot.ended - question.asked

    def _on_close(self, entry: Entry) -> None:
        question = self.questions[entry["question"]]
        self._close(question, entry["state"], entry["reason"])
        question.why = entry.get("why", question.why)
        if not self.ended:  # a laptop may void an answer after the run that asked for it has ended
            self._run()

    def _close(self, question: Question, state: str, reason: str) -> None:
        question.state, question.reason = state, reason
        if question in self.loose:
            self.loose.remove(question)
        self._touch_question(question)

    def _on_nudge(self, entry: Entry) -> None:
        question = self.questions[entry["question"]]
        if entry["why"] == "remind":
            question.reminded = entry["at"]
            self._post(f"reminder:{len(self.entries)}", entry)
            return
        if entry["why"] == "escalate":
            question.escalated = True
            self._touch_question(question)
        self._post(f"question:{question.id}:{len(self.entries)}", entry)

    # Messages

    def _on_say(self, entry: Entry) -> None:
        if "position" in entry:  # the engine's own notices have none
            self.said[entry["position"]] += 1
        if not entry.get("repeat"):
            key = entry.get("key")
            self._post(f"say:{len(self.entries)}" if key is None else f"key:{key}", entry)

    def _on_sent(self, entry: Entry) -> None:
        message = self.messages[entry["message"]]
        message.receipts[Conversation(**entry["to"])] = entry
        if any(map(message.owed, message.to)):
            self._owing[message] = None
        else:
            self._owing.pop(message, None)

    def _post(self, key: str, entry: Entry) -> None:
        to = [Conversation(**place) for place in entry["to"]] if "to" in entry else self.audience
        number = len(self.entries)
        message = self.messages.setdefault(key, Message(key, entry, [], number, number))
        message.entry = entry
        message.to += [place for place in dict.fromkeys(to) if place not in message.to]
        self._touch(key)

    def _touch(self, key: str) -> None:
        message = self.messages[key]
        message.version = len(self.entries)
        if message.to:
            self._owing[message] = None

    def _touch_question(self, question: Question) -> None:
        for key in self.messages:
            if key.startswith(f"question:{question.id}"):
                self._touch(key)
