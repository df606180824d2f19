"""The process that `apart` starts: it takes a job's files through the miner."""

import json
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from datetime import UTC
from functools import partial
from itertools import accumulate
from pathlib import Path

from nodbot.errors import NodbotError, Refused
from nodbot.i18n import speak, t
from nodbot.masking import MASK, looks_encoded
from nodbot.tools.logs.apart import Job, Scan, Stream
from nodbot.tools.logs.cursors import Cursor, Follower
from nodbot.tools.logs.decoding import Text
from nodbot.tools.logs.mining import Miner
from nodbot.tools.logs.opening import Opener
from nodbot.tools.logs.searching import Finder
from nodbot.tools.logs.sources import Found, unreadable
from nodbot.tools.logs.times import Calendar

MOST_NOTES, KNOWN = 20, 700_000
# In code a telling name is seldom given a secret, so `masking` is cautious. In a log it often is.
_TOLD = re.compile(
    r"""((?:pass(?:word|wd|phrase)|\bpwd|secret|token|(?:api|access|private)[_-]?key|session_?id
        |密码)\\?["']?[ ]?(?:=>|[=：]|:(?=[\\"'\S]|[ ]["']|[ ]\S*[\d!@#$%]))[ ]?
      |(?:authorization|cookie)\\?["']?[ ]?[=:][ ]?|--password[ ])
    (?!\\?["']?(?:\[(?:masked|secret)|<\*>|(?:null|none|true|false|yes|no)\b))
    (?:\\?"[^"\n]{1,2000}"|'[^'\n]{1,2000}'
      |(?:(?:bearer|basic|token)[ ])?[^\s"'&,;]+(?:;[ ]?[\w.-]{1,50}=[^\s"'&,;]+)*)""",
    re.I | re.X,
)
_KEY_LINE = re.compile(r"(?<!\S)[\w+/]{64}(?:[\w+/]{6})?(?!\S)", re.A)  # apart from its BEGIN line


def scan(job: Job) -> Scan:
    since, until, now, zone = job.since, job.until, job.now, job.now.tzinfo or UTC
    mask, labels = partial(_masked, job.masker.text), bool(job.labels)
    miner = Miner(
        since=since, until=until, zone=zone, now=now, known=job.known, mask=mask, labels=labels
    )
    finder = Finder(job.question, since, until, Calendar(zone, now))
    opener, follower, streams = Opener(), None, []
    opener.notes = dict.fromkeys(job.notes)
    if job.cursors is not None:
        follower = Follower([Cursor(**cursor) for cursor in job.cursors], now.timestamp())
    for name, line, blocks in _streams(job.files, opener, follower):
        name = mask(_printable(name.removeprefix(job.folder)))[-200:]
        if count := miner.feed(name, finder.watch(name, blocks, line), first_line=line):
            streams.append(Stream(name, count, line))
    notes = [mask(_printable(note)) for note in opener.notes]
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [t("logs.more_notes", count=len(notes) - MOST_NOTES)]
    if job.labels and streams:
        _write(job.labels, miner.labels())
    summary = miner.summary()
    summary = replace(summary, cuts=[*notes, *summary.cuts])
    cursors = [*map(asdict, follower.cursors)] if follower else []
    return Scan(summary, streams, finder.best(mask), _fitted(miner.known()), cursors)


def _streams(
    files: list[Found], opener: Opener, follower: Follower | None
) -> Iterator[tuple[str, int, Iterator[bytes]]]:
    """Each stream of text, with the number of the first line that is to be read."""
    closed = 0
    for file in files:
        if follower and follower.unchanged(file):
            continue
        try:
            content = file.open()
        except OSError as error:
            opener.note(why := unreadable(file.name, error))
            closed += not isinstance(error, FileNotFoundError)  # else it was rotated just now
            if closed == len(files):  # a schedule's silence would pass for good news
                raise Refused(why) from None
            continue
        with content:
            noted, found = len(opener.notes), False
            for reader in opener.streams(file.name, content, file.status.st_size):
                if (text := Text(reader)).binary:
                    opener.note(t("logs.binary", name=reader.name))
                elif follower:
                    lines, blocks = follower.added(file, reader, text)
                    yield reader.name, lines + 1, blocks
                else:
                    yield reader.name, 1, text.blocks()
                found |= bool(text.offset)
            if not (found or follower or len(opener.notes) > noted):
                opener.note(t("logs.empty", name=file.name))


def _fitted(known: list[str]) -> list[str]:
    """A value in memory may have 1 MB of JSON, where a Chinese character takes six bytes."""
    sizes = accumulate(len(json.dumps(text)) + 2 for text in known)
    return [text for text, size in zip(known, sizes, strict=True) if size <= KNOWN]


def _masked(usual: Callable[[str], str], text: str) -> str:
    text = _KEY_LINE.sub(lambda line: MASK if looks_encoded(line[0]) else line[0], usual(text))
    return _TOLD.sub(rf"\1{MASK}", text)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def _write(path: Path, labels: Iterable[str]) -> None:
    try:
        with path.open("w", encoding="ascii", newline="\n") as file:
            file.writelines(f"{label}\n" for label in labels)
    except OSError as error:
        raise Refused(unreadable(str(path), error)) from None


def main(output: str) -> None:
    job: Job = pickle.loads(bytes.fromhex(sys.stdin.read()))
    speak(job.language)
    try:
        result: Scan | NodbotError = scan(job)
    except NodbotError as error:
        result = error
    Path(output).write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1])
