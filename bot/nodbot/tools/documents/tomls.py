"""TOML. `tomllib` judges it, and a scan finds where its values stand.

docs/architecture.md says why this is not `tomlkit`.
"""

import math
import re
import tomllib
from typing import Any

from nodbot.i18n import phrase, t
from nodbot.nesting import TooDeep, from_toml
from nodbot.tools.documents import splicing
from nodbot.tools.documents.nodes import DEEPEST, DocumentError, Node, misread
from nodbot.tools.documents.splicing import BLANKS, GAP, put, quoted, skip

_STRING = r"""\"(?>[^"\\]|\\.)*+"|'[^']*'"""
_PART = re.compile(rf"{_STRING}|[A-Za-z0-9_-]+")
_KEY = re.compile(rf"(?>{_PART.pattern}|[ \t.])++")
_SCALAR = re.compile(
    rf"""\"{{3}}(?:[^\\]|\\.)*?"{{3,5}}|'{{3}}.*?'{{3,5}}|{_STRING}|"""
    r"[^\s,\]}#]+(?: \d[^\s,\]}#]+)?",
    re.DOTALL,
)


def parse(text: str) -> Node:
    try:
        data = from_toml(text)
    except TooDeep:
        raise DocumentError(t("documents.too_deep", limit=DEEPEST)) from None
    except ValueError as error:
        problem, _, place = str(error).partition(" (at ")
        line = int(found[0]) if (found := re.search(r"\d+", place)) else 0
        raise misread(text, line, t("documents.bad_toml", problem=phrase(problem))) from None
    table = root = Node({}, prefix="")
    at = skip(GAP, text, 0)
    while at < len(text):
        if text[at] == "[":
            table = _header(text, at, root)
            root.lead = root.lead or at + 1
        else:
            _pair(text, at, table, 0)
        at = skip(GAP, text, table.end)
    _fill(text, root, data, 0)
    return root


def _names(written: str) -> list[str]:
    return [
        tomllib.loads(f"v = {part}")["v"] if part[0] in "\"'" else part
        for part in _PART.findall(written)
    ]


def _header(text: str, at: int, table: Node) -> Node:
    brackets = 2 if text.startswith("[[", at) else 1
    end = skip(_KEY, text, at + brackets)
    *above, last = names = _names(text[at + brackets : end])
    for count, name in enumerate(above, 1):
        table = table.value.setdefault(name, Node({}, text=".".join(map(_key, names[:count]))))
        table = table.value[-1] if isinstance(table.value, list) else table
    table = table.value.setdefault(last, Node([] if brackets == 2 else {}))
    if brackets == 2:
        table.value.append(table := Node({}))
    table.head, table.end, table.prefix = at, end + brackets, ""
    return table


def _pair(text: str, at: int, table: Node, depth: int) -> Node:
    end = skip(_KEY, text, at)
    node = _value(text, skip(BLANKS, text, end + 1), depth)
    *above, last = _names(text[at:end])
    node.head, table.head, table.end = at, at, node.end
    for count, name in enumerate(above, 1):
        table = table.value.setdefault(name, Node({}))
        table.head, table.end = at, node.end
        table.prefix = "".join(f"{_key(name)}." for name in above[:count])
    table.value[last] = node
    return node


def _value(text: str, start: int, depth: int) -> Node:
    if depth > DEEPEST:
        raise DocumentError(t("documents.too_deep", limit=DEEPEST))
    if text[start] not in "[{":
        return Node(None, style=text[start], start=start, end=skip(_SCALAR, text, start))
    node = Node({} if text[start] == "{" else [], style=text[start], start=start)
    at = skip(GAP, text, start + 1)
    while text[at] not in "]}":
        if isinstance(node.value, dict):
            child = _pair(text, at, node, depth + 1)
        else:
            node.value.append(child := _value(text, at, depth + 1))
            child.head = at
        at = skip(GAP, text, child.end)
        at = skip(GAP, text, at + 1) if text[at] == "," else at
    node.end = at + 1
    return node


def _fill(text: str, node: Node, data: Any, depth: int) -> None:
    """What JSON has no value for, such as a date, is the text that was written."""
    if depth > DEEPEST:
        raise DocumentError(t("documents.too_deep", limit=DEEPEST))
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            _fill(text, node.value[key], data[key], depth + 1)
    elif isinstance(data, str | int) or (isinstance(data, float) and math.isfinite(data)):
        node.value = data
    else:
        node.value = text[node.start : node.end]


def replace(text: str, parent: Node, node: Node, value: Any) -> str:
    _written_as_value(node)
    new = _dump(value)
    if isinstance(value, str) and node.style == "'" and value.isprintable() and "'" not in value:
        new = f"'{value}'"
    elif isinstance(value, str) and isinstance(node.value, str) and node.style not in "'\"":
        new = value if re.fullmatch(r"\d\d(?:\d\d-|:)\d[\d:.TZtz +-]+", value) else new  # a date
    elif isinstance(node.value, float) and type(value) is int and float(str(value)) == value:
        new = _dump(float(value))  # to a typed reader, 1 is no float
    return put(text, node.start, node.end, new)


def add(text: str, parent: Node, key: str | int, value: Any) -> str:
    entry = _dump(value) if isinstance(key, int) else f"{_key(key)} = {_dump(value)}"
    if parent.style:
        return splicing.add_inside(text, parent, entry)
    if parent.prefix is None:  # only its tables have headers
        if parent.text is None:
            _written_as_value(parent)
        return splicing.append(text, f"\n[{parent.text}]\n{entry}")
    if _in_braces(text, parent):
        return put(text, parent.end, parent.end, f", {parent.prefix}{entry}")
    if parent.end:
        margin = splicing.indent(text, parent.head)
        return splicing.below(text, parent.end, parent.prefix + entry, margin)
    return put(text, 0, 0, f"{entry}\n") if parent.lead else splicing.append(text, entry)


def remove(text: str, parent: Node, node: Node) -> str:
    _written_as_value(node)
    if parent.prefix and len(parent.value) == 1:  # or its table would go with it
        return put(text, node.head, node.end, f"{parent.prefix[:-1]} = {{}}")
    if parent.style or _in_braces(text, parent):
        return splicing.remove_inside(text, parent, node)
    return splicing.cut(text, node.head, node.end)


def _in_braces(text: str, table: Node) -> bool:
    """As `a` is in `{ a.b = 1 }`."""
    return not splicing.starts_line(text, table.head)


def _written_as_value(node: Node) -> None:
    if not node.style:
        raise DocumentError(t("documents.toml_table"))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name)


def _dump(value: Any) -> str:
    if value is None:
        raise DocumentError(t("documents.toml_null"))
    if isinstance(value, dict):
        pairs = ", ".join(f"{_key(key)} = {_dump(item)}" for key, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_dump, value))}]"
    return quoted(value) if isinstance(value, str) else repr(value).lower()
