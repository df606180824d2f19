"""The rules that the model is held to. Nothing here takes a step.

- Nothing runs before there is a plan, and at most one of its items is in progress.
- After `PATIENCE` rounds with no update of the plan, a reminder is due.
- Finishing with open items needs a reason.
- The same call runs `REPEATS` times, is refused once, and then ends the run. The count starts
  again when a new call may have changed something, so running the tests after each edit is fine.
  One that failed or was refused has not, nor has a plan with no more items done than before.
"""

from collections import deque

from .actions import Fetch, Finish, Item, ReadFile, SearchFiles, Shape, Todo, WebSearch

PATIENCE, REPEATS, REMEMBERED = 3, 3, 50
MOST_ITEMS, LONGEST_ITEM, LONGEST_ANSWER = 30, 200, 8000
_LOOKING = (ReadFile, SearchFiles, Fetch, WebSearch)


class Broken(Exception):
    """A rule. The text is the round's result, for the model."""


class Circling(Exception):
    """The model went on repeating itself after it was told."""


class Discipline:
    def __init__(self) -> None:
        self.plan: list[Item] = []
        self._since_update = self._most_done = 0
        self._seen: set[str] = set()
        self._ran: set[str] = set()
        self._recent: deque[tuple[type, str]] = deque(maxlen=REMEMBERED)

    @property
    def reminder_due(self) -> bool:
        return self._since_update >= PATIENCE

    @property
    def open_items(self) -> list[Item]:
        return [item for item in self.plan if item.status != "done"]

    def admit(self, action: Shape) -> None:
        """Count a round. Raises unless its action may go ahead."""
        self._since_update += 1
        self._count(action)
        if isinstance(action, Todo):
            self.plan, self._since_update = _checked(action.items), 0
        elif not self.plan:
            raise Broken("There is no plan yet. Make one with todo first.")
        elif isinstance(action, Finish):
            self._may_finish(action)

    def ran(self, action: Shape) -> None:
        """The action that was last admitted has been carried out."""
        _, call = last = self._recent[-1]
        done = len(self.plan) - len(self.open_items)
        changes = done > self._most_done if isinstance(action, Todo) else call not in self._ran
        if changes and not isinstance(action, _LOOKING):
            self._recent = deque([last], REMEMBERED)
        self._ran.add(call)
        self._most_done = max(done, self._most_done)

    def _count(self, action: Shape) -> None:
        call = action.model_dump_json()
        if call not in self._seen and not isinstance(action, Todo):
            self._seen.add(call)  # confirming an unchanged plan is fair after any new attempt
            self._recent = deque((c for c in self._recent if c[0] is not Todo), REMEMBERED)
        self._recent.append((type(action), call))
        times = self._recent.count(self._recent[-1])
        if times > REPEATS + 1:
            raise Circling
        if times > REPEATS:
            raise Broken(
                f"You have made this very call {REPEATS} times. Do something else: "
                "if you repeat it again, the run is stopped."
            )

    def _may_finish(self, action: Finish) -> None:
        if self.open_items and not any(map(str.isalnum, action.reason)):
            raise Broken(
                f"The plan has open items ({len(self.open_items)}). Do them and mark them done "
                "with todo, or give finish a reason why they stay open."
            )
        if not action.answer.strip() or len(action.answer + action.reason) > LONGEST_ANSWER:
            raise Broken(
                f"Give an answer of 1 to {LONGEST_ANSWER} characters. More goes in a file."
            )


def _checked(items: list[Item]) -> list[Item]:
    plan = [Item(text=" ".join(item.text.split()), status=item.status) for item in items]
    if not 0 < len(plan) <= MOST_ITEMS or not all(0 < len(i.text) <= LONGEST_ITEM for i in plan):
        raise Broken(f"A plan has 1 to {MOST_ITEMS} items, of 1 to {LONGEST_ITEM} characters each.")
    if sum(item.status == "in_progress" for item in plan) > 1:
        raise Broken("At most one item may be in_progress. The plan is unchanged.")
    return plan


def checklist(plan: list[Item]) -> list[str]:
    marks = {"done": "[x]", "in_progress": "[>]", "pending": "[ ]"}
    return [f"{marks[item.status]} {item.text}" for item in plan]
