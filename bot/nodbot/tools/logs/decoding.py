"""Turns a stream into UTF-8 with LF line ends, a block at a time.

Text of one byte or more a character is judged line by line, since a log may be ASCII for a
gigabyte and then GBK, or be written by two programs that disagree.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from nodbot.textfiles import decode
from nodbot.tools.logs.opening import BLOCK, HEAD, Reader

MARK = 256  # so many bytes before an offset show that it is still the same place
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Not those that terminals and delimited formats use.
_CONTROL = re.compile("[\0\x02-\x06\x0e-\x1a\x1c\x1d]")
_HOLE = re.compile("\0{64,}")  # left by a crash, or by truncating a file that is being written
_CHINESE = re.compile("[\u4e00-\u9fff]{2}")


class Text:
    """`offset` is how many of the stream's bytes have been given, and `mark` is the last few."""

    def __init__(self, reader: Reader) -> None:
        self._reader, head = reader, reader.head
        self.offset, self.mark, self.finished = 0, b"", False
        reader.seek(len(head))
        while head and not head.strip(b"\0") and (more := reader.read(HEAD)):
            head = more
        self._wide = _wide_encoding(head)
        self._width = len("\n".encode(self._wide or "ascii"))
        sample = head.decode(self._wide or "latin-1", "replace")
        sample = _HOLE.sub("", sample)
        odd = len(_CONTROL.findall(sample)) + sample.count("\ufffd")
        self.binary = odd > 1 + len(sample) / 32 or (bool(head) and not sample)
        # Among LFs, a lone CR is a progress bar's, and editors count no line for it.
        self._ends = "\r\n" if "\n" not in sample and "\r" in sample[:-1] else "\n"

    def blocks(self, complete: Callable[[], bool] = lambda: True) -> Iterator[bytes]:
        """From `offset` on. A last line with no line end is left, unless it is `complete`."""
        self._reader.seek(self.offset)
        pending = b""
        while raw := self._reader.read(BLOCK):
            pending += raw
            if cut := self._after_last_line(pending) or self._within_long_line(pending):
                yield self._take(pending[:cut])
                pending = pending[cut:]
        self.finished = not pending or complete()
        if pending and self.finished:
            yield self._take(pending)

    def _after_last_line(self, raw: bytes) -> int:
        found = 0
        for end in (character.encode(self._wide or "ascii") for character in self._ends):
            at = raw.rfind(end)
            while at > 0 and at % self._width:
                at = raw.rfind(end, 0, at + self._width - 1)
            found = max(found, at + self._width if at >= 0 else 0)
        return found

    def _within_long_line(self, raw: bytes) -> int:
        """Far past where a line is cut anyway, so it may split a character."""
        return len(raw) - len(raw) % 4 if len(raw) > BLOCK else 0

    def _take(self, raw: bytes) -> bytes:
        self.offset, self.mark = self.offset + len(raw), (self.mark + raw[-MARK:])[-MARK:]
        if self._wide:
            raw = raw.decode(self._wide, "replace").encode()
        if b"\r" in raw:
            raw = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n" if "\r" in self._ends else b" ")
        if b"\0" in raw:
            raw = raw.replace(b"\0", b"")
        if raw.isascii():
            return raw
        bom = codecs.BOM_UTF8  # files that were joined have one each
        raw = _utf8(raw.removeprefix(bom).replace(b"\n" + bom, b"\n"))
        return raw.replace("\u00a0".encode(), b" ")  # from a copy out of a web page


def _wide_encoding(head: bytes) -> str:
    """With no BOM, UTF-16 shows in the zeros beside its digits, spaces and line ends."""
    for mark, encoding in _BOMS.items():
        if head.startswith(mark):
            return encoding
    head = head.replace(b"\0\0\0\0", b"")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 10, 1) and min(even, odd) < max(even, odd) / 5:
        return "utf-16-le" if odd > even else "utf-16-be"
    return ""


def _utf8(raw: bytes) -> bytes:
    for encoding in ("utf-8", "gb2312"):  # GB2312 is strict: little else passes for it
        with suppress(UnicodeDecodeError):
            text = raw.decode(encoding)
            return raw if encoding == "utf-8" else text.encode()
    lines, doubtful, chinese = raw.split(b"\n"), [], False
    for at, line in enumerate(lines):
        if not line.isascii():
            text = line.decode(errors="replace")
            if "\ufffd" not in text or (text.count("\ufffd") <= 2 and _CHINESE.search(text)):
                lines[at] = text.encode()  # a logger may have cut it in a character
            else:
                doubtful.append(at)
                chinese = chinese or bool(_CHINESE.search(line.decode("gb2312", "replace")))
    joined = b"".join(b"\n" + lines[at] for at in doubtful)
    text = joined.decode("gb18030", "replace") if chinese else decode(joined)
    for at, part in zip(doubtful, text.split("\n")[1:], strict=False):
        lines[at] = part.encode()
    return b"\n".join(lines)
