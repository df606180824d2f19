"""Text as people save it: with a BOM, in UTF-16, in GBK, or in an older Western encoding."""

import codecs
from pathlib import Path

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read_at_most(path: Path, most: int) -> bytes | None:
    """None if it has more. It may be a pipe or a device, which tells no size and need not end."""
    if path.stat().st_size > most:
        return None
    content = bytearray()
    with path.open("rb") as file:
        while len(content) <= most and (piece := file.read(2**20)):
            content += piece
    return bytes(content) if len(content) <= most else None


def decode(raw: bytes) -> str:
    """Never fails, and leaves line ends as they are."""
    for mark, encoding in _MARKS.items():
        if raw.startswith(mark):
            return raw.decode(encoding, "replace")
    # GB2312 comes first because it is strict: Western text almost never passes for it.
    for encoding in ("utf-8", "gb2312"):
        try:
            return raw.decode(encoding)
        except UnicodeDecodeError:
            continue
    from charset_normalizer import from_bytes

    guess = from_bytes(raw, cp_isolation=["gb18030", "cp1252"]).best()
    return raw.decode(guess.encoding if guess else "cp1252", "replace")
