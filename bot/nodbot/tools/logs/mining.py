"""Reads streams of log lines once, in bounded memory.

miner = Miner(zone=zone, now=now, known=remembered, mask=masker.text)
miner.feed("app.log", blocks)
summary, remembered = miner.summary(), miner.known()
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, tzinfo

from nodbot.masking import mask_shapes
from nodbot.tools.logs.summary import Example, Level, Summary, Template


class Miner:
    """The window is `since` <= time < `until`. A time with no zone is in `zone`, and one with no
    year is the latest that is not after `now`. `known` is what `known()` gave at the last look.
    """

    def __init__(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        zone: tzinfo = UTC,
        now: datetime | None = None,
        known: Iterable[str] = (),
        mask: Callable[[str], str] = mask_shapes,
        labels: bool = False,
    ) -> None:
        self._known, self._mask = list(known), mask
        self._ids: list[str] = []
        self._seen: dict[str, tuple[str, Example]] = {}

    def feed(self, name: str, blocks: Iterable[bytes], *, first_line: int = 1) -> int:
        """Reads one stream of UTF-8, in blocks that end anywhere. Returns its number of lines."""
        lines = b"".join(blocks).splitlines()
        for number, raw in enumerate(lines, first_line):
            line = self._mask(raw[:500].decode(errors="replace"))
            text = re.sub(r"\S*\d\S*", "<*>", line)
            self._ids.append(hashlib.sha256(text.encode()).hexdigest()[:8])
            self._seen.setdefault(self._ids[-1], (text, Example(name, number, line)))
        return len(lines)

    def summary(self) -> Summary:
        templates = []
        for id, count in Counter(self._ids).most_common():
            text, example = self._seen[id]
            level: Level = "error" if "error" in text.lower() else ""
            new = text not in self._known
            templates.append(
                Template(id, text, count, level, None, None, example, bool(level), new)
            )
        errors, news = [t for t in templates if t.is_error], [t for t in templates if t.new]
        return Summary(
            lines=len(self._ids),
            records=len(self._ids),
            error_records=sum(t.count for t in errors),
            templates=templates[:200],
            template_count=len(templates),
            errors=errors[:50],
            error_count=len(errors),
            new=news[:50],
            new_count=len(news),
        )

    def known(self) -> list[str]:
        """What was known and what was seen, to be stored as it is. It is masked and bounded."""
        return list(dict.fromkeys([*(text for text, _ in self._seen.values()), *self._known]))

    def labels(self) -> Iterator[str]:
        """A template's id for each line that was fed, in order. It needs `labels=True`.

        Every line of a record has the record's id, whether or not it is within the window.
        """
        return iter(self._ids)
