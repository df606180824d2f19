"""JSON, also with comments and trailing commas. The standard parser keeps no positions."""

import json
import math
import re
from typing import Any, NoReturn

from nodbot.i18n import t
from nodbot.tools.documents import splicing
from nodbot.tools.documents.nodes import DEEPEST, DocumentError, Node, misread
from nodbot.tools.documents.splicing import indent, put, skip, starts_line

_GAP = re.compile(r"(?>\s|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCALAR = re.compile(r'"(?>[^"\\\r\n]|\\.)*+"|true|false|null|-?[0-9][0-9.eE+-]*')


def parse(text: str) -> Node:
    root = _value(text, skip(_GAP, text, 0), 0)
    if (end := skip(_GAP, text, root.end)) < len(text):
        _fail(text, end)
    return root


def _line(text: str, at: int) -> int:
    return text.count("\n", 0, at) + 1


def _fail(text: str, at: int) -> NoReturn:
    raise misread(text, _line(text, at), t("documents.bad_json"))


def _value(text: str, at: int, depth: int) -> Node:
    if depth > DEEPEST:
        raise DocumentError(t("documents.too_deep", limit=DEEPEST), _line(text, at))
    if text.startswith(("{", "["), at):
        return _collection(text, at, depth)
    end = skip(_SCALAR, text, at)
    try:
        value = json.loads(text[at:end], strict=False)
    except ValueError:
        _fail(text, at)
    return Node(text[at:end] if value in (math.inf, -math.inf) else value, start=at, end=end)


def _collection(text: str, at: int, depth: int) -> Node:
    node = Node({} if text[at] == "{" else [], style=text[at], start=at)
    close, at = "}" if text[at] == "{" else "]", skip(_GAP, text, at + 1)
    while not text.startswith(close, at):
        child = _value(text, at, depth + 1)
        if isinstance(node.value, dict):
            key, colon = child.value, skip(_GAP, text, child.end)
            if text[at] != '"' or not text.startswith(":", colon):
                _fail(text, at)
            child = _value(text, skip(_GAP, text, colon + 1), depth + 1)
            if (first := node.value.setdefault(key, child)) is not child:
                problem = t("documents.twice", name=key[:80], first=_line(text, first.head))
                raise DocumentError(problem, _line(text, at))
        else:
            node.value.append(child)
        child.head, at = at, skip(_GAP, text, child.end)
        if text.startswith(",", at):
            at = skip(_GAP, text, at + 1)
        elif not text.startswith(close, at):
            _fail(text, child.end)
    node.end = at + 1
    return node


def replace(text: str, parent: Node, node: Node, value: Any) -> str:
    tall = "\n" in text[node.start : node.end]
    return put(text, node.start, node.end, _dump(text, value, tall), indent(text, node.head))


def add(text: str, parent: Node, key: str | int, value: Any) -> str:
    nodes = splicing.entries(parent)
    entry = _dump(text, value, bool(nodes) and starts_line(text, nodes[-1].head))
    if isinstance(key, str):
        tight = nodes and text[nodes[-1].start - 1] == ":"
        entry = f"{_dump(text, key, False)}:{'' if tight else ' '}{entry}"
    return splicing.add_inside(text, parent, entry, _GAP)


def remove(text: str, parent: Node, node: Node) -> str:
    return splicing.remove_inside(text, parent, node, _GAP)


def _dump(text: str, value: Any, tall: bool) -> str:
    escaped = text.isascii() and "\\u" in text
    return json.dumps(value, ensure_ascii=escaped, indent=splicing.step(text) if tall else None)
