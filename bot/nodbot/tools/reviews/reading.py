"""What a model has read of a change, and what is left for it after a push.

A changed line is known by its text and that of the changed line before it. So no line number,
commit or unchanged line counts, and taking a line out of a block shows as plainly as adding one.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from nodbot.tools.changes import Change
from nodbot.tools.diffs import HUNK, FileDiff, Line
from nodbot.tools.reviews.spots import digest

# By the digest of a file's path: its tokens, end to end. A large file has one digest of them all.
Read = Mapping[str, str]

AROUND = 10  # lines shown on either side of one that is new
ROOM = 400_000  # characters that are kept of one merge request
_WIDTH = 6


def unread(change: Change, read: Read) -> Change:
    """The change without what was read, but for a few lines around what was not."""
    if not read:
        return change
    left = (_left(file, _earlier(change, file, read)) for file in change.files if not file.skip)
    return replace(change, files=[file for file in left if file])


def note(change: Change, read: Read, reviewed: Callable[[FileDiff], bool]) -> dict[str, str]:
    """What has been read now. Of a file that was not `reviewed`, it is what had been before."""
    noted, room = {}, ROOM
    for file in change.files:
        tokens = _joined(file) if reviewed(file) else read.get(_key(file.path), "")
        if len(tokens) > max(room, 2 * _WIDTH):
            tokens = _whole(tokens)
        if tokens:
            noted[_key(file.path)] = tokens
            room -= len(tokens)
    return noted


def content(change: Change) -> str:
    """The same after a rebase, and different after any other push that a diff shows."""
    return digest("\n".join(sorted(f"{file.path} {_joined(file)}" for file in change.files)), 20)


def _key(path: str) -> str:
    return digest(path, 10)


def _whole(tokens: str) -> str:
    return "=" + digest(tokens, 2 * _WIDTH - 1)


def _joined(file: FileDiff) -> str:
    return "".join(token for _, token in _tokens(file, list(file.lines())))


def _tokens(file: FileDiff, lines: list[Line]) -> Iterator[tuple[int | None, str]]:
    """Each with its place in `lines`. The first is for the file as a whole."""
    kind = (file.status == "D", file.mode_changed and file.new_mode, file.new_mode == "120000")
    yield None, digest(str(kind), _WIDTH)
    before = ""
    for at, line in enumerate([*lines, Line(" ", "", 0)]):
        if line.mark != "\\":
            row = line.mark + line.text if line.mark in ("+", "-") else ""
            if row or before:
                yield at - (not row), digest(f"{before}\n{row}", _WIDTH)
            before = row


def _split(tokens: str) -> list[str]:
    return [tokens[at : at + _WIDTH] for at in range(0, len(tokens), _WIDTH)]


def _earlier(change: Change, file: FileDiff, read: Read) -> str:
    """Its tokens as they were read, perhaps under another name."""
    if (key := _key(file.path)) in read or file.status not in "AR":
        return read.get(key, "")
    vanished = read.keys() - {_key(other.path) for other in change.files}
    mine = set(_split(joined := _joined(file))) if vanished else set()

    def shared(tokens: str) -> int:
        return len(mine) if tokens == _whole(joined) else len(mine.intersection(_split(tokens)))

    best = max((read[key] for key in sorted(vanished)[:100]), key=shared, default="")
    return best if best and 2 * shared(best) > len(mine) else ""


def _left(file: FileDiff, earlier: str) -> FileDiff | None:
    lines = list(file.lines())
    tokens = list(_tokens(file, lines))
    if not earlier or earlier.startswith("="):
        return None if earlier == _whole("".join(token for _, token in tokens)) else file
    # Of two equal lines nobody can tell which is the new one, so both are read.
    new = Counter(token for _, token in tokens) - Counter(_split(earlier))
    if not new:
        return None
    wanted = {at for at, token in tokens if token in new and at is not None}
    return replace(file, patch="".join(_windows(lines, wanted)))


def _windows(lines: list[Line], wanted: set[int]) -> Iterator[str]:
    """Hunks of their own, with true line numbers, each within one of the file's."""
    starts = [at for at, line in enumerate(lines) if line.mark.startswith("@")]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        here = wanted.intersection(range(start, end))
        shown = {near for at in here for near in range(at - AROUND, at + AROUND + 1)}
        header = HUNK.match(lines[start].mark)
        old, rows = int(header[1]) if header else 0, list[Line]()
        for at in range(start + 1, end + 1):
            if at < end and at in shown:
                rows.append(lines[at])
            elif rows:
                olds = sum(row.mark in " -" for row in rows)
                news = sum(row.in_new_file for row in rows)
                yield f"@@ -{old - olds},{olds} +{rows[0].number},{news} @@{lines[start].text}\n"
                yield from (f"{row.mark}{row.text}\n" for row in rows)
                rows = []
            old += at < end and lines[at].mark in " -"
