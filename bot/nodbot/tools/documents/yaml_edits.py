"""Writes YAML in the style of what it replaces, so that readers of 1.1 and 1.2 agree about it."""

import re
from functools import lru_cache
from typing import Any

from nodbot.tools.documents import splicing, yamls
from nodbot.tools.documents.nodes import Node
from nodbot.tools.documents.splicing import line_end, line_start, put, skip, starts_line
from nodbot.tools.documents.yamls import TRUTHS, resolve

# It is slow, and one change reads the same two texts seven times. Nothing alters a parsed node.
parse = lru_cache(maxsize=2)(yamls.parse)

_PLAIN = re.compile(r"(?:[^\W\d_]|/)(?:[\w./@+()=-]|[ :](?=[\w/(]))*")
_RESERVED = {"y", "n", "null", *(word for pair in TRUTHS for word in pair)}


def replace(text: str, parent: Node, node: Node, value: Any) -> str:
    if node.text is None and not node.style:
        return _replace_block(text, node, value)
    if node.style in ("|", ">") and (lines := _literal(value)):
        content = re.search(r"[\r\n]( +)\S", text[node.start : node.end])
        margin = content[1] if content else _margin(text, node.head) + "  "
        return put(text, node.start, line_end(text, node.end), lines, margin)
    new = _inline(value, node, bool(parent.style))
    if node.start == node.end:
        new = (
            f" {new}" if text[node.head : node.start].count(":") or not parent.style else f": {new}"
        )
    return put(text, node.start, node.end, new)


def add(text: str, parent: Node, key: str | int, value: Any) -> str:
    nodes = splicing.entries(parent)
    like = nodes[-1] if nodes and isinstance(key, int) and nodes[-1].style in ("'", '"') else None
    if parent.style:
        name = f"{_inline(key, None, True)}: " if isinstance(key, str) else ""
        return splicing.add_inside(text, parent, name + _inline(value, like, True))
    if like and isinstance(value, str):
        entry = f"- {_inline(value, like)}"
    else:
        entry = block({key: value} if isinstance(key, str) else [value], splicing.step(text))
    if not parent.end:
        return splicing.append(text, entry)
    return splicing.below(text, parent.end, entry, _margin(text, parent.start))


def remove(text: str, parent: Node, node: Node) -> str:
    if parent.style:
        return splicing.remove_inside(text, parent, node)
    if len(parent.value) == 1:
        return _replace_block(text, parent, type(parent.value)())
    if not starts_line(text, node.head):  # the first after a dash
        after = skip(re.compile(r"\s*"), text, node.end)
        return put(text, node.head, after, "")
    return splicing.cut(text, node.head, node.end)


def _margin(text: str, at: int) -> str:
    return " " * (at - line_start(text, at))


def _replace_block(text: str, node: Node, value: Any) -> str:
    if value and type(value) is type(node.value):
        new = block(value, splicing.step(text))
        return put(text, node.start, node.end, new, _margin(text, node.start))
    if not node.lead or not starts_line(text, node.start):
        return put(text, node.start, node.end, _inline(value))
    # It moves up beside its key: a list may be indented no further than that, and a value must be.
    return put(splicing.cut(text, node.start, node.end), node.lead, node.lead, f" {_inline(value)}")


def block(value: Any, step: str) -> str:
    if not (value and isinstance(value, dict | list)):
        return _inline(value)
    if isinstance(value, list):
        return "\n".join("- " + block(item, step).replace("\n", "\n  ") for item in value)
    lines = []
    for key, item in value.items():
        gap = "\n" if item and isinstance(item, dict | list) else " "
        lines.append(f"{_inline(key)}:{gap}{block(item, step)}".replace("\n", f"\n{step}"))
    return "\n".join(lines)


def _literal(value: Any) -> str | None:
    if not isinstance(value, str) or "\n" not in value or value[0].isspace():
        return None
    body = value.removesuffix("\n")
    if body[-1].isspace() or not body.replace("\n", "").isprintable():
        return None
    return f"|{'-' if body == value else ''}\n{body}"


def _inline(value: Any, old: Node | None = None, flow: bool = False) -> str:
    was = (old.text or "") if old and not old.style else ""
    if isinstance(value, dict):
        pairs = (f"{_inline(k, None, True)}: {_inline(v, None, True)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_inline(item, None, True) for item in value)}]"
    if isinstance(value, bool):
        word = next((pair for pair in TRUTHS if was.lower() in pair), TRUTHS[0])[value]
        if old and isinstance(old.value, bool):
            return word.upper() if was.isupper() else word.title() if was.istitle() else word
        return TRUTHS[0][value]
    if isinstance(value, str):
        return _string(value, old, flow)
    # To YAML 1.1, 1e+20 is text.
    return "null" if value is None else re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))


def _string(value: str, old: Node | None, flow: bool) -> str:
    style = old.style if old else ""
    if style == "'" and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    plain = bool(_PLAIN.fullmatch(value)) and value.lower() not in _RESERVED
    if old and not style and isinstance(old.value, str) and re.search(r"\d", value):
        # A date or a mode such as 0644 in place of another keeps whatever type its readers gave it.
        plain |= _shape(value) == _shape(old.value) and resolve(value) == value
    bare = plain and style != '"' and not (flow and ":" in value)
    return value if bare else splicing.quoted(value)


def _shape(text: str) -> str:
    return re.sub(r"[0-9]+", "0", text)
