"""Reads YAML 1.2 from the parser's events, so that no tag can make an object."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nodbot.i18n import phrase, t
from nodbot.textfiles import decode
from nodbot.tools.documents.nodes import (
    DEEPEST,
    LARGEST,
    MOST_VALUES,
    STREAM,
    DocumentError,
    Node,
    TooMuch,
    misread,
)
from nodbot.tools.documents.splicing import BLANKS, GAP, skip, starts_line

_CORE = "tag:yaml.org,2002:"
_RESOLVED = ("", "int", "float", "bool", "null")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,99})|0x[0-9a-fA-F]{1,99}|0o[0-7]{1,99}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))(?:[eE][-+]?[0-9]+)?")
_PROPERTIES = re.compile(r"(?:(?>\s|#[^\r\n]*+)*+[&!][^\s,\[\]{}]*)*")
TRUTHS = (("false", "true"), ("no", "yes"), ("off", "on"))


def load_yaml(raw: bytes) -> Node:
    """A contract, as people save them. Raises `DocumentError`. An empty one has the value None."""
    if len(raw) > LARGEST // 4:
        raise DocumentError(t("documents.too_large", limit=LARGEST >> 12))
    return parse(decode(raw), contract=True)


def parse(text: str, *, contract: bool = False) -> Node:
    """Another program's file may have tags, such as `!Ref`, and its bare `no` is false."""
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        return _Builder(text, contract).document()
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DocumentError(t("documents.not_text"), line) from None
    except MarkedYAMLError as error:
        raise _explain(text, error) from None
    except (AssertionError, ValueError, OverflowError) as error:  # %YAML 1.9, "\UFFFFFFFF"
        raise DocumentError(t("documents.bad_yaml", problem=phrase(error))) from None


def _explain(text: str, error: Any) -> DocumentError:
    mark = error.problem_mark
    if error.context_mark and re.search("quoted|simple key|flow", error.context or ""):
        mark = error.context_mark  # where it was opened, not where the parser gave up
    written = re.split(r"\r\n|\r|\n", text[mark.index - mark.column :], maxsplit=1)[0]
    if re.match(r" *\t", written):
        return DocumentError(t("documents.tab"), mark.line + 1)
    return misread(text, mark.line + 1, t("documents.bad_yaml", problem=phrase(error.problem)))


def _events(text: str) -> Iterator[Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.scanner import Scanner

    class Tabs(Scanner):
        """YAML allows a tab wherever it does not indent. The stock scanner allows almost none."""

        def scan_to_next_token(self) -> None:
            super().scan_to_next_token()
            while text.startswith("\t", at := self.reader.index):
                end = skip(BLANKS, text, at)
                if starts_line(text, at) and text[end : end + 1] not in "#\r\n":
                    return
                self.reader.forward(end - at)
                super().scan_to_next_token()

        def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
            at = self.reader.index
            if "\t" in (blanks := text[at : skip(BLANKS, text, at)]):
                self.reader.forward(len(blanks))
                if self.reader.peek() not in "\r\n":
                    return [blanks]
            return super().scan_plain_spaces(indent, start_mark)

    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = Tabs
    yield from yaml.parse(text)


def _cased(word: str) -> bool:
    return word in (word.lower(), word.upper(), word.title())


def resolve(text: str) -> Any:
    """Dates, 007 and .inf stay text: JSON has no such values, or readers differ about them."""
    if _cased(text) and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


class _Builder:
    def __init__(self, text: str, contract: bool) -> None:
        self.text, self.contract, self.events = text, contract, _events(text)
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.count = self.deepest = 0

    def document(self) -> Node:
        """Several documents, as Kubernetes has them, are a list."""
        found: list[Node] = []
        for event in self.events:
            if type(event).__name__ == "DocumentStartEvent":
                node = self.node(next(self.events), 0)
                if node.text != "" or node.style:  # not a stray ---
                    if found and self.contract:
                        raise DocumentError(t("documents.several"), event.start_mark.line + 1)
                    found.append(node)
        if len(found) > 1:
            return Node(found, 1, style=STREAM)
        return found[0] if found else Node(None, 1, "")

    def node(self, event: Any, depth: int) -> Node:
        kind, start = type(event).__name__, event.start_mark
        node = Node(None, start.line + 1, start=start.index, end=event.end_mark.index)
        if kind == "AliasEvent":
            if event.anchor not in self.anchors:
                raise DocumentError(t("documents.no_anchor", name=event.anchor), node.line)
            original, size, height = self.anchors[event.anchor]
            self._spend(size, depth + height, node)
            return replace(node, value=original.value, text=original.text, style="*")
        before, deepest, self.deepest = self.count, self.deepest, 0
        self._spend(1 + len(getattr(event, "value", "")) // 20, depth, node)
        node.tag = str(event.tag or "").removeprefix(_CORE)
        if self.contract and node.tag not in (*_RESOLVED, "str", "map", "seq", "!"):
            raise DocumentError(t("documents.tag", name=node.tag[:80]), node.line)
        if event.anchor or event.tag:
            node.lead = skip(_PROPERTIES, self.text, node.start)
            node.start = skip(GAP, self.text, node.lead)
        if kind == "ScalarEvent":
            self._scalar(node, event)
        else:
            self._collection(node, event, depth)
        if event.anchor:
            self.anchors[event.anchor] = node, self.count - before, self.deepest - depth
        self.deepest = max(deepest, self.deepest)
        return node

    def _spend(self, size: int, depth: int, node: Node) -> None:
        self.count, self.deepest = self.count + size, max(self.deepest, depth)
        if depth > DEEPEST:
            raise TooMuch(t("documents.too_deep", limit=DEEPEST), node.line)
        if self.count > MOST_VALUES:
            raise TooMuch(t("documents.too_many", limit=MOST_VALUES), node.line)

    def _scalar(self, node: Node, event: Any) -> None:
        node.style, node.text = event.style or "", event.value
        bare = not node.style and node.tag in _RESOLVED
        node.value = resolve(event.value) if bare else event.value
        if node.style in ("|", ">"):
            node.end = node.start + len(self.text[node.start : node.end].rstrip())
        elif bare and not self.contract and _cased(event.value):
            for pair in TRUTHS:
                if event.value.lower() in pair:
                    node.value = event.value.lower() == pair[1]

    def _collection(self, node: Node, event: Any, depth: int) -> None:
        children = []
        while not type(last := next(self.events)).__name__.endswith("EndEvent"):
            children.append(self.node(last, depth + 1))
        mapping = type(event).__name__ == "MappingStartEvent"
        node.style = ("{" if mapping else "[") if event.flow_style else ""
        if mapping:
            for key, value in zip(children[::2], children[1::2], strict=True):
                value.head, value.key_line = key.start, key.line
                self._follow(value, key.end, ":", key.line)
        else:
            at = node.start
            for item in children:
                item.head = skip(GAP, self.text, at)
                if node.style:  # past the bracket or comma
                    item.head = skip(GAP, self.text, item.head + 1)
                else:
                    self._follow(item, at, "-", item.line)
                at = item.end
        node.end = last.end_mark.index if node.style else children[-1].end
        node.value = self._mapping(children) if mapping else children

    def _follow(self, node: Node, at: int, sign: str, line: int) -> None:
        """Find what it comes after. The parser puts an empty value at the next token."""
        if self.text.startswith(sign, found := skip(GAP, self.text, at)):
            at = found + 1
        node.lead = node.lead or at
        if node.text == "" and not node.style:
            node.start = node.end = node.lead
            node.line = line

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if key.text is None:
                raise DocumentError(t("documents.odd_key"), key.line)
            if key.text == "<<" and not key.style:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise DocumentError(t("documents.bad_merge"), key.line)
                    merged = {k: replace(v, merged=True) for k, v in source.value.items()} | merged
            elif (first := own.setdefault(key.text, value)) is not value:
                raise DocumentError(
                    t("documents.twice", name=key.text[:80], first=first.key_line), key.line
                )
        return merged | own
