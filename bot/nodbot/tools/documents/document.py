"""Reading and changing one key. No edit is trusted until its result has been parsed again."""

import codecs
import re
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import PurePath
from types import ModuleType
from typing import Any, NamedTuple

from nodbot.i18n import series, suggestion, t
from nodbot.textfiles import decode
from nodbot.tools.documents import items, jsons, keys, splicing, tomls, yaml_edits
from nodbot.tools.documents.nodes import LARGEST, STREAM, DocumentError, Node, same

Item = str | int | None
# The text before a value and after it, what replaces all three, and the encoding that it had.
Patch = tuple[str, str, str, str]
_FORMATS = {
    ".yaml": yaml_edits,
    ".yml": yaml_edits,
    ".json": jsons,
    ".jsonc": jsons,
    ".toml": tomls,
}
_ENCODINGS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    *((b"", name) for name in ("utf-8", "gbk", "gb2312", "gb18030", "cp1252")),
)


class State(NamedTuple):
    """A key that is missing differs from one that is null."""

    exists: bool
    value: Any = None

    def equals(self, other: "State") -> bool:
        return self.exists == other.exists and (not self.exists or same(self.value, other.value))


def syntax_of(name: str) -> ModuleType:
    if found := _FORMATS.get(PurePath(name).suffix.lower()):
        return found
    raise DocumentError(t("documents.format", known=series(_FORMATS)))


class Document:
    """With an `item`, a key's value is whether the list there holds it. Raises `DocumentError`."""

    def __init__(self, name: str, raw: bytes) -> None:
        self.name, self.raw, self._syntax = name, raw, syntax_of(name)
        if len(raw) > LARGEST:
            raise DocumentError(t("limits.large_document", limit=LARGEST >> 20))
        self._text = decode(raw)
        self._root: Node = self._syntax.parse(self._text)
        if self._root.value is None and not self._root.end:  # nothing but comments
            self._root = Node({})
        self.data = self._root.plain()

    def get(self, key: str, item: Item = None) -> State:
        if item is not None:
            return State(True, any(str(one) == str(item) for one in self.items(key)))
        route = self.route(key)
        if route and not keys.holds(reduce(getitem, route[:-1], self.data), route[-1]):
            return State(False)
        return State(True, reduce(getitem, route, self.data))

    def items(self, key: str) -> list[Any]:
        exists, found = self.get(key)
        if exists and found is None:  # as YAML and many services spell an empty list
            return []
        if isinstance(found, list) and all(type(one) in (str, int) for one in found):
            return found
        *above, last = self.route(key) or [""]
        parent = reduce(getitem, above, self.data)
        hint = suggestion(str(last), parent) if isinstance(parent, dict) and not exists else ""
        raise DocumentError(t("documents.not_list", name=key or t("documents.top"), hint=hint))

    def identity(self, key: str) -> str:
        return items.identity(self.data, self.route(key))

    def spelling(self, key: str) -> str:
        """The value's own text. Empty if it has none, as a missing key or an alias."""
        if not (node := self._node(key)) or node.style == "*":
            return ""
        block = not node.style and node.text is None
        margin = node.start - splicing.line_start(self._text, node.start)
        margin = margin if block else len(splicing.indent(self._text, node.head))
        return re.sub(rf"(?:\r\n|\r|\n)[ \t]{{,{margin}}}", "\n", self._text[node.start : node.end])

    def undo(self, before: "Document", key: str, item: Item = None) -> Patch | None:
        """What turns this back into `before`, wherever the key stands by then."""
        if not (node := self._node(key)):
            return None
        old, new = before._text, self._text
        start = splicing.shared(old, new[: node.head])
        kept = splicing.shared(old[start:][::-1], new[node.end :][::-1])
        end = node.end if item is None else node.start  # other items are not ours to replace
        was, (_, encoding) = old[start : len(old) - kept], before._encoding()
        return new[start : node.start], new[end : len(new) - kept], was, encoding

    def changed(
        self, key: str, new: State, item: Item = None, patch: Patch | None = None
    ) -> "Document":
        """`patch` is used if it still fits, and makes just this change."""
        if item is not None and not (new.exists and isinstance(new.value, bool)):
            raise DocumentError(t("documents.item_value"))
        if self.get(key, item).equals(new):
            return self
        route = self.route(key)
        with suppress(DocumentError):
            if patch and (patched := self._patched(key, new, item, patch)):
                return patched
        if item is not None:
            return self._with_item(route, self.items(key), item, new.value)
        if not route or (self._root.style == STREAM and len(route) == 1):
            raise DocumentError(t("documents.whole"))
        parent = reduce(getitem, route[:-1], self.data)
        if not new.exists and isinstance(parent, list) and route[-1] != len(parent) - 1:
            raise DocumentError(t("documents.shifts", name=key))
        return self._edit(route, new)

    def route(self, key: str) -> keys.Route:
        if self._root.style == STREAM and not re.match(r"\s*(?:\.?\[?\s*\d|$)", key):
            raise DocumentError(t("documents.which", count=len(self.data), key=key[:80]))
        return keys.route(self.data, key)

    def _node(self, key: str) -> Node | None:
        node = self._root
        for part in self.route(key):
            if not keys.holds(node.value, part):
                return None
            node = node.value[part]
        return node

    def _patched(self, key: str, new: State, item: Item, patch: Patch) -> "Document | None":
        text, node = self._text, self._node(key)
        lead, tail, was = (splicing.with_line_ends(part, text) for part in patch[:3])
        if not node:
            return None
        head, rest = text[: node.start], text[node.end if item is None else node.start :]
        if not (head.endswith(lead) and rest.startswith(tail)):
            return None
        text = head.removesuffix(lead) + was + rest[len(tail) :]
        made, route = Document(self.name, self._encoded(text, patch[3])), self.route(key)
        alone = same(made._others(route, key, item), self._others(route, key, item))
        return made if alone and made.get(key, item).equals(new) else None

    def _others(self, route: keys.Route, key: str, item: Item) -> Any:
        held = [] if item is None else [one for one in self.items(key) if str(one) != str(item)]
        return [items.without(self.data, route), held]

    def _with_item(self, route: keys.Route, now: list[Any], item: Item, held: bool) -> "Document":
        if held:
            if now and all(type(one) is int for one in now) and str(item).isdecimal():
                item = int(str(item)[:100])
            if reduce(getitem, route, self.data) is None:
                return self._edit(route, State(True, [item]))
            return self._edit([*route, len(now)], State(True, item))
        for at in reversed(range(len(now))):
            if str(now[at]) == str(item):
                self = self._edit([*route, at], State(False))
        return self

    def _edit(self, route: keys.Route, new: State) -> "Document":
        *above, last = route
        parent, name, expected = self._root, keys.spell(route), self._root.plain()
        for part in above:
            parent = parent.value[part]
            if parent.style == "*" or parent.merged:
                raise DocumentError(t("documents.shared", name=name))
        node = parent.value[last] if keys.holds(parent.value, last) else None
        inside = reduce(getitem, above, expected)
        if node and (tag := node.tagged()) and not (node.tag == "str" and type(new.value) is str):
            raise DocumentError(t("documents.tagged", name=name, tag=tag[:80]))
        if not new.exists:
            if node and node.merged:
                raise DocumentError(t("documents.shared", name=name))
            del inside[last]
            text = self._syntax.remove(self._text, parent, node)
        elif node and not node.merged:
            inside[last] = new.value
            text = self._syntax.replace(self._text, parent, node, new.value)
        else:
            if isinstance(inside, list):
                inside.append(None)
            inside[last] = new.value
            text = self._syntax.add(self._text, parent, last, new.value)
        return self._verified(self._encoded(text), expected, name)

    def _verified(self, raw: bytes, expected: Any, name: str) -> "Document":
        try:
            edited = Document(self.name, raw)
        except DocumentError as error:
            raise DocumentError(t("documents.spoiled", name=name, problem=error.problem)) from None
        if same(edited.data, expected):
            return edited
        if self._syntax is yaml_edits and "*" in self._text:
            raise DocumentError(t("documents.shared", name=name))
        raise DocumentError(t("documents.not_alone", name=name))

    def _encoded(self, text: str, earlier: str = "utf-8") -> bytes:
        """A GBK file that has lost its last Chinese word no longer shows its `earlier` encoding."""
        mark, encoding = self._encoding()
        encoding = earlier if self.raw.isascii() else encoding
        try:
            return mark + text.encode(encoding)
        except UnicodeEncodeError:
            raise DocumentError(t("documents.encoding", name=encoding.upper())) from None

    def _encoding(self) -> tuple[bytes, str]:
        for mark, encoding in _ENCODINGS:
            if self.raw == mark + self._text.encode(encoding, "replace"):
                return mark, encoding
        raise DocumentError(t("documents.not_text"))
