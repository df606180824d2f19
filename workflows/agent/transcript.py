"""What the model is shown of its work so far, in a room that never grows.

Sizes are bytes of UTF-8, three to a token: that holds for Chinese, and errs safely for English.
"""

import re
from collections import deque
from collections.abc import Iterable, Sequence

from .actions import Item, Shape
from .discipline import checklist

# In tokens. They are not measured, or rewording a template would rewind the runs that wait.
INSTRUCTIONS, EACH_TOOL = 1450, 150
SMALLEST, LARGEST = 600, 36_000
LONGEST_HEAD, IN_FULL, IN_BRIEF, LOG_LINE = 6000, 4, 30, 80
_REMINDER = re.compile(r"<(?=/?reminder)", re.I)


def room_for(context: int, task: str, tools: int) -> int:
    """Of what the instructions and the task leave, two fifths stay free for the reply."""
    left = 3 * (context - INSTRUCTIONS - EACH_TOOL * tools) - size(task)
    return min(LARGEST, left * 3 // 5)


def size(text: str) -> int:
    return len(text.encode(errors="replace"))


def head(text: str, most: int) -> str:
    return text[:most].encode(errors="replace")[:most].decode(errors="ignore")


def cut(text: str, most: int) -> str:
    return text if len(start := head(text, most)) == len(text) else head(start, most - 3) + "…"


def disarmed(text: str) -> str:
    """Only the template gives reminders."""
    return _REMINDER.sub("‹", text)


class Transcript:
    def __init__(self, room: int) -> None:
        self.room = room
        self._log: list[str] = []
        self._last: deque[tuple[str, str]] = deque(maxlen=IN_FULL)
        self._answers: list[str] = []

    @property
    def head(self) -> int:
        """How much of a tool's output is shown."""
        return min(LONGEST_HEAD, self.room // 4)

    def add(self, action: Shape, result: str) -> None:
        call = f"Round {len(self._log) + 1}: {action.model_dump_json(exclude_defaults=True)}"
        self._last.append((call, result))
        brief = " ".join(result[: 2 * LOG_LINE].split())
        self._log.append(f"{cut(call, LOG_LINE + 40)} -> {cut(brief, LOG_LINE)}")

    def heard(self, words: str) -> None:
        """The person's own words, which outlast the round that they answered."""
        self._answers.append(f"Round {len(self._log) + 1}: {words}")

    def answers(self) -> str:
        most = self.room // 8
        return disarmed("\n".join(_newest([cut(a, most - 1) for a in self._answers], most)))

    def data(self, plan: list[Item], files: Iterable[str]) -> str:
        parts = [f"Plan:\n{_plan(plan, self.room // 5)}"]
        if names := ", ".join(files):
            parts.append(f"Files: {cut(names, self.room // 16)}")
        left = self.room - size(self.answers()) - sum(map(size, parts)) - 80  # the joins, headings
        rounds = [f"{cut(call, self.head // 2)}\nResult:\n{result}" for call, result in self._last]
        full = _newest(rounds, left * 4 // 5) or [cut(last, left) for last in rounds[-1:]]
        older = self._log[: len(self._log) - len(full)]
        if older:
            log = _newest(older[-IN_BRIEF:], left - sum(map(size, full)))
            gone = f" ({len(older) - len(log)} not shown)" * (len(log) < len(older))
            parts.append("\n".join([f"Earlier rounds{gone}:", *log]))
        return disarmed("\n\n".join([*parts, *full]))


def _plan(plan: list[Item], most: int) -> str:
    lines = checklist(plan)
    if size(whole := "\n".join(lines)) <= most:
        return whole or "(none yet)"
    left = [line for line in lines if not line.startswith("[x]")]
    return cut("\n".join([f"({len(lines) - len(left)} done, not shown)", *left]), most)


def _newest(texts: Sequence[str], most: int) -> list[str]:
    kept = []
    for text in reversed(texts):
        if (most := most - size(text) - 1) < 0:
            break
        kept.append(text)
    return kept[::-1]
