"""Edits of text by position: lines, and the bracketed lists and mappings of every format."""

import json
import re

from nodbot.tools.documents.nodes import Node

BLANKS = re.compile(r"[ \t]*")
GAP = re.compile(r"(?>\s|#[^\r\n]*)*+")
_REST = re.compile(r"[^\r\n]*")
_BREAK = re.compile(r"\r\n|\r|\n")


def skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def newline(text: str) -> str:
    return found[0] if (found := _BREAK.search(text)) else "\n"


def with_line_ends(new: str, text: str) -> str:
    """Those of `text`, unless it mixes them. Git's copy of a file may have others than the file."""
    ends = set(_BREAK.findall(text))
    return _BREAK.sub(ends.pop(), new) if len(ends) == 1 else new


def shared(one: str, other: str) -> int:
    """How many characters both begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def line_start(text: str, at: int) -> int:
    start = text.rfind("\n", 0, at) + 1
    return max(start, text.rfind("\r", start, at) + 1)


def line_end(text: str, at: int) -> int:
    return skip(_REST, text, at)


def starts_line(text: str, at: int) -> bool:
    return not text[line_start(text, at) : at].strip(" \t")


def indent(text: str, at: int) -> str:
    start = line_start(text, at)
    return text[start : skip(BLANKS, text, start)]


def step(text: str) -> str:
    """One level of the file's indentation."""
    return found[1] if (found := re.search(r"[\r\n]([ \t]+)[^\s#/*]", text)) else "  "


def quoted(value: str) -> str:
    """In double quotes, as all three formats read them, with nothing unseen left bare."""
    return re.sub(
        r"[\x7f-\xa0\u2028\u2029\ufeff\ufffe\uffff]",
        lambda found: f"\\u{ord(found[0]):04x}",
        json.dumps(value, ensure_ascii=False),
    )


def put(text: str, start: int, end: int, new: str, margin: str = "") -> str:
    """Further lines of `new` get the file's line ends, and `margin`."""
    first, *others = new.split("\n")
    lines = [first, *(line and margin + line for line in others)]
    return text[:start] + newline(text).join(lines) + text[end:]


def below(text: str, at: int, new: str, margin: str) -> str:
    end = line_end(text, at)
    return put(text, end, end, f"\n{new}", margin)


def append(text: str, new: str) -> str:
    gap = "\n" if text and text[-1] not in "\r\n" else ""
    return put(text, len(text), len(text), f"{gap}{new}\n")


def cut(text: str, start: int, end: int) -> str:
    """With its line, if nothing else is on that. A comment stays."""
    after = skip(BLANKS, text, end)
    if not starts_line(text, start):
        return text[:start] + text[end:]
    if after < line_end(text, end):
        return text[:start] + text[after:]
    before = text[: line_start(text, start)]
    if after == len(text):
        return before.removesuffix("\n").removesuffix("\r")
    return before + text[skip(_BREAK, text, after) :]


def entries(parent: Node) -> list[Node]:
    nodes = parent.value.values() if isinstance(parent.value, dict) else parent.value
    return [node for node in nodes if not node.merged]


def add_inside(text: str, parent: Node, entry: str, gap: re.Pattern[str] = GAP) -> str:
    if not (nodes := entries(parent)):
        at = parent.start + 1
        return put(text, at, at, entry + (", " if parent.value else ""), indent(text, at))
    last, margin = nodes[-1], indent(text, nodes[-1].head)
    comma = skip(gap, text, last.end)
    trailing = text[comma] == ","
    if not starts_line(text, last.head):
        tight = len(nodes) > 1 and text[last.head - 1] == ","
        return put(text, last.end, last.end, ("," if tight else ", ") + entry, margin)
    end = line_end(text, comma if trailing else last.end)
    if end >= parent.end or "/*" in text[last.end : end].rpartition("*/")[2]:
        return put(text, last.end, last.end, f",\n{entry}", margin)
    if trailing:
        return below(text, end, f"{entry},", margin)
    return put(below(text, end, entry, margin), last.end, last.end, ",")


def remove_inside(text: str, parent: Node, node: Node, gap: re.Pattern[str] = GAP) -> str:
    nodes, comma = entries(parent), skip(gap, text, node.end)
    before = [other.end for other in nodes if other.end <= node.head]
    earlier = skip(gap, text, before[-1]) if before else None
    if text[comma] == "," and (node is not nodes[-1] or starts_line(text, node.head)):
        after = skip(BLANKS, text, comma + 1)
        after = after if skip(gap, text, after) == after else comma + 1
        return cut(text[:comma] + text[after:], node.head, node.end)
    if earlier is None:
        return cut(text, node.head, comma + 1 if text[comma] == "," else node.end)
    if not text[earlier + 1 : node.head].strip(" \t"):
        return text[:earlier] + text[node.end :]
    return put(cut(text, node.head, node.end), earlier, earlier + 1, "")
