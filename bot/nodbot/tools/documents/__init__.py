"""One key of a YAML, JSON or TOML file, read or changed with every other byte left alone."""

from nodbot.tools.documents.document import Document, Patch, State
from nodbot.tools.documents.nodes import DocumentError, Node, same
from nodbot.tools.documents.yamls import load_yaml

__all__ = ["Document", "DocumentError", "Node", "Patch", "State", "load_yaml", "same"]
