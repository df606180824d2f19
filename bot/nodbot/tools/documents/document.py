"""Reading and changing one key. No edit is trusted until its result has been parsed again."""

import codecs
import re
from functools import reduce
from operator import getitem
from pathlib import PurePath
from types import ModuleType
from typing import Any, NamedTuple

from nodbot.i18n import series, suggestion, t
from nodbot.textfiles import decode
from nodbot.tools.documents import jsons, keys, tomls, yaml_edits
from nodbot.tools.documents.nodes import LARGEST, STREAM, DocumentError, Node, same

Item = str | int | None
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
        route = self._route(key)
        if route and not keys.holds(reduce(getitem, route[:-1], self.data), route[-1]):
            return State(False)
        return State(True, reduce(getitem, route, self.data))

    def items(self, key: str) -> list[Any]:
        exists, found = self.get(key)
        if exists and found is None:  # as YAML and many services spell an empty list
            return []
        if isinstance(found, list) and all(type(one) in (str, int) for one in found):
            return found
        *above, last = self._route(key) or [""]
        parent = reduce(getitem, above, self.data)
        hint = suggestion(str(last), parent) if isinstance(parent, dict) and not exists else ""
        raise DocumentError(t("documents.not_list", name=key or t("documents.top"), hint=hint))

    def changed(self, key: str, new: State, item: Item = None) -> "Document":
        if item is not None and not (new.exists and isinstance(new.value, bool)):
            raise DocumentError(t("documents.item_value"))
        if self.get(key, item).equals(new):
            return self
        route = self._route(key)
        if item is not None:
            return self._with_item(route, self.items(key), item, new.value)
        if not route or (self._root.style == STREAM and len(route) == 1):
            raise DocumentError(t("documents.whole"))
        parent = reduce(getitem, route[:-1], self.data)
        if not new.exists and isinstance(parent, list) and route[-1] != len(parent) - 1:
            raise DocumentError(t("documents.shifts", name=key))
        return self._edit(route, new)

    def _route(self, key: str) -> keys.Route:
        if self._root.style == STREAM and not re.match(r"\s*(?:\.?\[?\s*\d|$)", key):
            raise DocumentError(t("documents.which", count=len(self.data), key=key[:80]))
        return keys.route(self.data, key)

    def _with_item(self, route: keys.Route, items: list[Any], item: Item, held: bool) -> "Document":
        if held:
            if items and all(type(one) is int for one in items) and str(item).isdecimal():
                item = int(str(item)[:100])
            if reduce(getitem, route, self.data) is None:
                return self._edit(route, State(True, [item]))
            return self._edit([*route, len(items)], State(True, item))
        for at in reversed(range(len(items))):
            if str(items[at]) == str(item):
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

    def _encoded(self, text: str) -> bytes:
        for mark, encoding in _ENCODINGS:
            if self.raw == mark + self._text.encode(encoding, "replace"):
                try:
                    return mark + text.encode(encoding)
                except UnicodeEncodeError:
                    raise DocumentError(t("documents.encoding", name=encoding.upper())) from None
        raise DocumentError(t("documents.not_text"))
